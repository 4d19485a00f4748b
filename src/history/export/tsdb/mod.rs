//! Series as one block of Prometheus's storage, which Prometheus 2 and 3 open.
//!
//! A block is a folder that is named by a ULID. It has the samples in `chunks/000001`, the labels in `index`, and a
//! summary in `meta.json`. Prometheus describes them in `tsdb/docs/format`.

mod chunks;
mod index;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use self::chunks::ChunkFile;
use self::index::IndexedSeries;
use crate::history::query::merge_streams;
use crate::history::series::{Sample, Series};
use crate::history::time::Timestamp;
use crate::model::{Labels, NAME_LABEL, normalized_bound, parse_bound};

const MILLISECOND: Duration = Duration::from_millis(1);

/// Adds a block to `data_directory`, and gives its path. `all` must have a sample.
///
/// Every series goes stale just after `end`, since what it did then is not known.
pub fn write_tsdb_block(
    data_directory: &Path,
    all: &[Series],
    end: Timestamp,
    now: Timestamp,
) -> Result<PathBuf> {
    let mut chunk_file = ChunkFile::new();
    let mut indexed = Vec::new();
    let mut sample_count = 0;
    for (labels, spellings) in by_stored_labels(all) {
        let mut samples =
            spellings.iter().fold(Vec::new(), |merged, series| merge_streams(&merged, &series.samples));
        let Some(&last) = samples.last() else { continue };
        if last.value().is_some() {
            samples.push(Sample::stale(last.time.max(end) + MILLISECOND));
        }
        sample_count += samples.len();
        indexed.push(IndexedSeries { labels, chunks: chunk_file.add(&samples)? });
    }

    let chunks = indexed.iter().flat_map(|series| &series.chunks);
    let first = chunks.clone().map(|chunk| chunk.range.start).min();
    let last = chunks.clone().map(|chunk| chunk.range.end).max();
    let (first, last) = first.zip(last).context("there is no sample to write")?;
    let ulid = ulid(now, fastrand::u128(..));
    let meta = json!({
        "version": 1,
        "ulid": ulid,
        "minTime": first.0,
        "maxTime": (last + MILLISECOND).0,
        "stats": {"numSamples": sample_count, "numSeries": indexed.len(), "numChunks": chunks.count()},
        "compaction": {"level": 1, "sources": [ulid]},
    });
    let files = [
        ("chunks/000001", chunk_file.into_bytes()),
        ("index", index::encode(&indexed)?),
        ("meta.json", format!("{meta:#}\n").into_bytes()),
    ];
    let block = data_directory.join(ulid);
    write_folder(&block, &files).with_context(|| format!("cannot write to {}", data_directory.display()))?;
    Ok(block)
}

/// The labels that Prometheus 3 would have stored. It makes one series of `le="1"` and `le="1.0"`.
fn by_stored_labels(all: &[Series]) -> BTreeMap<Labels<'_>, Vec<&Series>> {
    let mut by_labels = BTreeMap::<_, Vec<_>>::new();
    for series in all {
        let mut labels = series.labels();
        labels.set(NAME_LABEL, &*series.metric.name);
        if let Some(label) = series.metric.bound_label()
            && let Some(bound) = parse_bound(labels.get(label))
        {
            labels.set(label, normalized_bound(bound));
        }
        by_labels.entry(labels).or_default().push(series);
    }
    by_labels
}

/// The folder appears whole or not at all.
fn write_folder(block: &Path, files: &[(&str, Vec<u8>)]) -> std::io::Result<()> {
    // Prometheus deletes a folder with this ending when it starts.
    let unfinished = block.with_extension("tmp-for-creation");
    let write = || {
        fs::create_dir_all(unfinished.join("chunks"))?;
        for (name, bytes) in files {
            let mut file = File::create(unfinished.join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        fs::rename(&unfinished, block)
    };
    write().inspect_err(|_| drop(fs::remove_dir_all(&unfinished)))
}

/// 48 bits of the time and 80 random ones, in Crockford's base 32.
fn ulid(time: Timestamp, random: u128) -> String {
    const DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    let bits = (time.0 as u128) << 80 | random >> 48;
    (0..26).rev().map(|place| char::from(DIGITS[(bits >> (5 * place)) as usize % 32])).collect()
}

fn push_uvarint(out: &mut Vec<u8>, number: u64) {
    prost::encoding::encode_varint(number, out);
}

/// As Go writes a signed number: the sign is its lowest bit.
fn push_varint(out: &mut Vec<u8>, number: i64) {
    push_uvarint(out, (number << 1 ^ number >> 63) as u64);
}

/// `bytes`, followed by their CRC-32C.
fn push_checked(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes);
    out.extend(crc_fast::crc32_iscsi(bytes).to_be_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ulid_starts_with_its_time() {
        assert_eq!(ulid(Timestamp(33), 0), "00000000110000000000000000");
        assert_eq!(ulid(Timestamp((1 << 48) - 1), u128::MAX), "7ZZZZZZZZZZZZZZZZZZZZZZZZZ");
    }
}
