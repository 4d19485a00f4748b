//! The body of a Parquet data page: repetition levels, definition levels and values, all under zstd.
//!
//! The parquet crate handles a level for each value. Here levels are runs, so a list costs the same at any length.

use std::cell::RefCell;
use std::io::Write;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use zstd::Encoder;
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx, ResetDirective};

use super::delta::{self, read_varint, take, write_varint};

const ZSTD_LEVEL: i32 = 1;
/// A shorter part of a frame gains less from codes of its own than they take.
const MIN_PART_BYTES: usize = 2048;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

pub fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    compress_parts(bytes, &[])
}

/// Makes one frame, in which zstd chooses its codes anew at each of `cuts`.
fn compress_parts(bytes: &[u8], cuts: &[usize]) -> Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|context| {
        context.reset(ResetDirective::SessionOnly).map_err(zstd_error)?;
        let mut encoder = Encoder::with_context(Vec::new(), context);
        encoder.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL))?;
        encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
        let mut start = 0;
        for &cut in cuts {
            if cut - start >= MIN_PART_BYTES {
                encoder.write_all(&bytes[start..cut])?;
                encoder.flush()?;
                start = cut;
            }
        }
        encoder.write_all(&bytes[start..])?;
        let mut frame = encoder.finish()?;
        frame.shrink_to_fit();
        Ok(frame)
    })
}

fn content_size(frame: &[u8]) -> Result<usize> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten();
    Ok(size.context("it is not zstd")?.try_into()?)
}

pub fn decompress(frame: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    let size = content_size(frame)?;
    ensure!(size <= max_bytes, "it claims to have {size} bytes");
    let mut out = Vec::with_capacity(size);
    DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut out, frame)).map_err(zstd_error)?;
    Ok(out)
}

fn zstd_error(code: usize) -> anyhow::Error {
    anyhow!("zstd: {}", zstd_safe::get_error_name(code))
}

#[derive(Clone, Copy)]
pub struct Run {
    pub level: u8,
    pub count: usize,
}

/// Of Parquet's two forms for levels, we write and read only the runs.
#[derive(Default)]
pub struct Levels(pub Vec<Run>);

impl Levels {
    pub fn push(&mut self, level: u8, count: usize) {
        match self.0.last_mut() {
            Some(last) if last.level == level => last.count += count,
            _ if count > 0 => self.0.push(Run { level, count }),
            _ => {}
        }
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|run| run.count).sum()
    }

    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; 4]);
        for run in &self.0 {
            write_varint(out, (run.count as u64) << 1);
            out.push(run.level);
        }
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    pub fn read(input: &mut &[u8], max_count: usize) -> Result<Levels> {
        let length = u32::from_le_bytes(take(input, 4)?.try_into()?);
        let mut runs = take(input, length as usize)?;
        let mut levels = Levels(Vec::with_capacity(runs.len() / 2));
        let mut room = max_count;
        while !runs.is_empty() {
            let count = usize::try_from(read_varint(&mut runs)? >> 1)?;
            room = room.checked_sub(count).context("a page has too many values")?;
            levels.push(take(&mut runs, 1)?[0], count);
        }
        Ok(levels)
    }
}

/// A page before compression.
pub struct Body {
    /// The levels, after which the values belong.
    pub bytes: Vec<u8>,
    /// Places where the bytes change in kind, ascending.
    pub cuts: Vec<usize>,
    /// Nulls count too.
    pub values: usize,
}

impl Body {
    /// A column that is not a list has no repetition levels.
    pub fn new(repetition: &Levels, definition: &Levels) -> Body {
        let mut bytes = Vec::with_capacity(1024);
        if !repetition.0.is_empty() {
            repetition.write(&mut bytes);
        }
        definition.write(&mut bytes);
        Body { bytes, cuts: Vec::new(), values: definition.count() }
    }

    pub fn compress(&self) -> Result<Page> {
        Ok(Page { body: compress_parts(&self.bytes, &self.cuts)?.into(), values: self.values })
    }
}

/// A compressed body, with what its header must say.
#[derive(Clone)]
pub struct Page {
    pub body: Bytes,
    /// Nulls count too.
    pub values: usize,
}

impl Page {
    pub fn new(repetition: &Levels, definition: &Levels, values: impl FnOnce(&mut Vec<u8>)) -> Result<Page> {
        let mut body = Body::new(repetition, definition);
        values(&mut body.bytes);
        body.compress()
    }

    /// One value in each row.
    pub fn of_scalars(rows: usize, values: impl FnOnce(&mut Vec<u8>)) -> Result<Page> {
        Page::new(&Levels::default(), &Levels(vec![Run { level: 1, count: rows }]), values)
    }

    /// One list in each row.
    pub fn of_lists(lengths: &[usize], values: impl FnOnce(&mut Vec<u8>)) -> Result<Page> {
        let mut repetition = Levels::default();
        let mut definition = Levels::default();
        for &length in lengths {
            repetition.push(0, 1);
            repetition.push(1, length.saturating_sub(1));
            definition.push(if length == 0 { 1 } else { IN_LIST }, length.max(1));
        }
        Page::new(&repetition, &definition, values)
    }

    pub fn uncompressed_bytes(&self) -> Result<usize> {
        content_size(&self.body)
    }
}

/// The definition level of a list's element. An empty list has 1.
const IN_LIST: u8 = 2;

/// Reads the levels of [`Page::of_lists`], and gives each list's place among the values. No list may be empty.
pub fn read_lists(input: &mut &[u8], max_values: usize) -> Result<Vec<Range<usize>>> {
    let mut lists: Vec<Range<usize>> = Vec::new();
    let mut end = 0;
    for run in Levels::read(input, max_values)?.0 {
        if run.level == 0 {
            lists.extend((end..end + run.count).map(|start| start..start + 1));
        } else {
            lists.last_mut().context("a page starts within a list")?.end += run.count;
        }
        end += run.count;
    }
    ensure!(Levels::read(input, max_values)?.0.iter().all(|run| run.level == IN_LIST), "a list is empty");
    Ok(lists)
}

/// Parquet's DELTA_BYTE_ARRAY: each text leaves out the start that it shares with the one before.
pub fn write_texts<'a>(out: &mut Vec<u8>, texts: impl Iterator<Item = &'a str>) {
    let mut shared_lengths = Vec::new();
    let mut rest_lengths = Vec::new();
    let mut rests = Vec::new();
    let mut previous: &[u8] = &[];
    for text in texts.map(str::as_bytes) {
        let shared = text.iter().zip(previous).take_while(|(a, b)| a == b).count();
        shared_lengths.push(shared as u32);
        rest_lengths.push((text.len() - shared) as u32);
        rests.extend_from_slice(&text[shared..]);
        previous = text;
    }
    delta::write(out, &shared_lengths);
    delta::write(out, &rest_lengths);
    out.extend(rests);
}

pub fn read_texts(input: &mut &[u8], count: usize, max_bytes: usize) -> Result<Vec<String>> {
    let shared_lengths = delta::read(input, count)?;
    let rest_lengths = delta::read(input, count)?;
    let mut texts: Vec<String> = Vec::with_capacity(count);
    let mut room = max_bytes;
    for (shared, rest) in shared_lengths.into_iter().zip(rest_lengths) {
        let previous = texts.last().map_or("", String::as_str).as_bytes();
        let start = previous.get(..shared as usize).context("a text shares more than there is")?;
        let text = [start, take(input, rest as usize)?].concat();
        room = room.checked_sub(text.len()).context("a page has too much text")?;
        texts.push(String::from_utf8(text)?);
    }
    Ok(texts)
}
