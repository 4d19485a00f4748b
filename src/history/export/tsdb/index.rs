//! A block's index, in version 2 of Prometheus's format: symbols, series, postings, and where each of these is.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::chunks::Chunk;
use super::{push_checked, push_uvarint, push_varint};
use crate::model::Labels;

/// A magic number, and the version.
const HEADER: [u8; 5] = [0xba, 0xaa, 0xd7, 0x00, 2];

/// A series is known by its offset divided by this.
const SERIES_ALIGNMENT: usize = 16;
const POSTINGS_ALIGNMENT: usize = 4;

/// Every series is listed under this name and value.
const ALL_SERIES: (&str, &str) = ("", "");

pub struct IndexedSeries<'a> {
    /// With `__name__`.
    pub labels: Labels<'a>,
    pub chunks: Vec<Chunk>,
}

/// For each label name and value, the series that have it.
type Postings<'a> = BTreeMap<(&'a str, &'a str), Vec<u32>>;

/// `all` is in the order of the labels.
pub fn encode(all: &[IndexedSeries]) -> Result<Vec<u8>> {
    let pairs = all.iter().flat_map(|series| series.labels.iter()).chain([ALL_SERIES]);
    let mut symbols = BTreeSet::new();
    symbols.extend(pairs.flat_map(|(name, value)| [name, value]));
    let symbols = Vec::from_iter(symbols);
    let mut out = HEADER.to_vec();

    let symbols_start = out.len();
    let mut entries = Vec::new();
    symbols.iter().for_each(|symbol| push_text(&mut entries, symbol));
    push_list(&mut out, symbols.len(), &entries)?;

    let series_start = out.len();
    let postings = push_series(&mut out, all, &symbols)?;

    let postings_start = out.len();
    let mut offsets = Vec::new();
    for ((name, value), ids) in &postings {
        out.resize(out.len().next_multiple_of(POSTINGS_ALIGNMENT), 0);
        // The number of texts that follow.
        offsets.push(2);
        push_text(&mut offsets, name);
        push_text(&mut offsets, value);
        push_uvarint(&mut offsets, out.len() as u64);
        push_list(&mut out, ids.len(), &Vec::from_iter(ids.iter().flat_map(|id| id.to_be_bytes())))?;
    }
    let offsets_start = out.len();
    push_list(&mut out, postings.len(), &offsets)?;

    // The two zeros are for label indices and their offsets, which Prometheus no longer reads.
    let contents = [symbols_start, series_start, 0, 0, postings_start, offsets_start];
    push_checked(&mut out, contents.map(|start| (start as u64).to_be_bytes()).as_flattened());
    Ok(out)
}

fn push_series<'a>(out: &mut Vec<u8>, all: &'a [IndexedSeries], symbols: &[&str]) -> Result<Postings<'a>> {
    let mut postings = Postings::new();
    for series in all {
        out.resize(out.len().next_multiple_of(SERIES_ALIGNMENT), 0);
        let id = to_u32(out.len() / SERIES_ALIGNMENT)?;
        for pair in series.labels.iter().chain([ALL_SERIES]) {
            postings.entry(pair).or_default().push(id);
        }

        let mut entry = Vec::new();
        push_uvarint(&mut entry, series.labels.len() as u64);
        for text in series.labels.iter().flat_map(|(name, value)| [name, value]) {
            push_uvarint(&mut entry, symbols.partition_point(|symbol| *symbol < text) as u64);
        }
        push_chunks(&mut entry, &series.chunks);
        push_uvarint(out, entry.len() as u64);
        push_checked(out, &entry);
    }
    Ok(postings)
}

/// Each chunk but the first is given by how it differs from the one before.
fn push_chunks(out: &mut Vec<u8>, chunks: &[Chunk]) {
    let span = |chunk: &Chunk| chunk.range.end.0.abs_diff(chunk.range.start.0);
    push_uvarint(out, chunks.len() as u64);
    if let Some(first) = chunks.first() {
        push_varint(out, first.range.start.0);
        push_uvarint(out, span(first));
        push_uvarint(out, first.offset.into());
    }
    for pair in chunks.windows(2) {
        push_uvarint(out, pair[1].range.start.0.abs_diff(pair[0].range.end.0));
        push_uvarint(out, span(&pair[1]));
        push_varint(out, (pair[1].offset - pair[0].offset).into());
    }
}

/// Its length in bytes, the number of its entries, the entries, and a checksum.
fn push_list(out: &mut Vec<u8>, count: usize, entries: &[u8]) -> Result<()> {
    let list = [&to_u32(count)?.to_be_bytes(), entries].concat();
    out.extend(to_u32(list.len())?.to_be_bytes());
    push_checked(out, &list);
    Ok(())
}

fn push_text(out: &mut Vec<u8>, text: &str) {
    push_uvarint(out, text.len() as u64);
    out.extend(text.as_bytes());
}

fn to_u32(number: usize) -> Result<u32> {
    u32::try_from(number).ok().context("the labels take over 4 GiB: select fewer series")
}
