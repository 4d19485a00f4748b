//! Any file is read as a block of history, or is called damaged. And any values come back from a block to the bit.
//!
//! An input that starts as a Parquet file is read as one, without its checksums. Any other gives the values.

#![no_main]

use std::sync::Arc;

use bytes::Bytes;
use promprune::history::block::{BlockError, BlockWriter, ChunkDecoder, EncodedTable, Header, ReadAt};
use promprune::history::labels::TableBuilder;
use promprune::history::{Metric, Timestamp};
use promprune::model::{Labels, MetricType};
use promprune::promql::STALE;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.starts_with(b"PAR1") {
        let outcome = read(&Bytes::copy_from_slice(input), |_| {});
        assert!(!matches!(outcome, Err(BlockError::Io(_))), "{outcome:?}");
    } else if let [rounds, rest @ ..] = input {
        let rounds = usize::from(*rounds) + 1;
        let mut values = values(rest);
        values.resize(values.len().next_multiple_of(rounds), STALE);
        let mut found = Vec::new();
        read(&write(&values, rounds), |series| found.extend(series.iter().map(|value| value.to_bits())))
            .unwrap();
        assert_eq!(found, Vec::from_iter(values.repeat(2).into_iter().map(f64::to_bits)));
    }
});

/// Random bits would hardly ever be an integer or a repeat.
fn values(input: &[u8]) -> Vec<f64> {
    let mut value = 0f64;
    let next = |&[kind, byte]: &[u8; 2]| {
        value = match kind % 8 {
            0 => return STALE,
            1 => f64::from_bits(value.to_bits().rotate_left(8) ^ u64::from(byte)),
            2 => f64::from(byte as i8) / 10f64.powi((kind / 16).into()),
            3 => f64::from(byte as i8) * 2f64.powi((kind / 4).into()),
            4 => value + f64::from(byte as i8),
            5 => f64::from(byte),
            _ => value,
        };
        value
    };
    input.as_chunks().0.iter().map(next).collect()
}

/// Two names have the values, so that they can share pages.
fn write(values: &[f64], rounds: usize) -> Bytes {
    let sets = Vec::from_iter(0..(values.len() / rounds) as u32);
    let mut table = TableBuilder::default();
    for set in &sets {
        table.add(&Labels::from_iter([("set", set.to_string())]));
    }
    let times = Vec::from_iter((0..rounds as i64).map(Timestamp));
    let mut writer = BlockWriter::new(Vec::new(), &times, &[]).unwrap();
    writer.add_table(Arc::new(EncodedTable::new(&table.finish().0).unwrap())).unwrap();
    for name in ["a", "b"] {
        let metric = Metric { name: name.into(), metric_type: MetricType::Gauge };
        writer.add_series(&metric, 0, &sets, values).unwrap();
    }
    writer.finish().unwrap().into()
}

fn read(file: &Bytes, mut take: impl FnMut(&[f64])) -> Result<(), BlockError> {
    let header = Header::read(file, file.len() as u64)?;
    for table in 0..header.tables.len() {
        header.read_table(file, table)?.decode()?;
    }
    let mut decoder = ChunkDecoder::default();
    let mut values = vec![0.0; header.times.len()];
    for piece in header.index_pieces("", false) {
        for chunk in header.read_index(file, piece)? {
            decoder.decode(&chunk, &file.read_at(chunk.place.clone())?, values.len())?;
            for series in 0..decoder.sets().len() {
                decoder.read(series, 0, &mut values);
                take(&values);
            }
        }
    }
    Ok(())
}
