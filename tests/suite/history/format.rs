//! The stored format: what a release wrote opens in every later one, and damage never gives a wrong number.

use std::fs;
use std::path::Path;
use std::process::Command;

use promprune::history::{Query, Reader, TimeRange, Timestamp, job_directory};
use promprune::memory::MemoryLimit;

use crate::support::recorded::{Fetch, MINUTE, Model, Rig, block_name, files, samples, settings};

/// What `record_rounds` wrote in each version of the format. Add a folder for a new version, and change none.
const FIXTURES: [&str; 2] = ["tests/fixtures/history/v2", "tests/fixtures/history/v1"];

pub const START: Timestamp = Timestamp(1_767_225_600_000);

pub fn body(round: u32) -> String {
    let odd = ["NaN", "+Inf", "-Inf", "-0", "5e-324", "1.7976931348623157e308", "0.1"][round as usize % 7];
    let mut body = format!("odd{{text=\"a \\\"b\\\" \\\\ \\n 订单\"}} {odd}\n");
    body += &format!("# TYPE in_total counter\nin_total{{topic=\"t{}\"}} {}\n", round / 5, round * 100);
    body + &format!("# TYPE h histogram\nh_bucket{{le=\"1\"}} {round}\nh_count {round}\n")
}

fn for_each_round(mut add: impl FnMut(Timestamp, &[Fetch])) {
    for round in 0..19 {
        let other = (round % 6 != 5).then_some("other 1\n");
        add(START + MINUTE * round, &[("b0", Some(&body(round))), ("b1", other)]);
    }
}

pub fn model() -> Model {
    let mut model = Model::default();
    for_each_round(|time, fetches| model.add(time, fetches));
    model
}

/// Sixteen rounds in a compacted block, and three in an open one.
fn record_rounds() -> Rig {
    let mut rig = Rig::new(settings());
    for_each_round(|time, fetches| rig.record(time, fetches));
    rig.wait_for_compaction();
    rig
}

#[test]
fn every_version_of_the_format_gives_its_values_bit_for_bit() {
    let rig = record_rounds();
    let expected = model().select("*", TimeRange::ALL);
    assert_eq!(rig.select("*", TimeRange::ALL), expected);
    if let Some(copy) = std::env::var_os("NEW_HISTORY_FIXTURE") {
        assert!(
            Command::new("cp").arg("-rT").arg(rig.state_dir.path()).arg(copy).status().unwrap().success()
        );
    }
    for fixture in FIXTURES {
        let mut reader =
            Reader::new(job_directory(Path::new(fixture), "a"), &MemoryLimit::default(), START + MINUTE * 18);
        let all = reader.select(&Query::new("*", TimeRange::ALL).unwrap()).unwrap();
        assert_eq!((samples(&all), reader.damaged()), (expected.clone(), &[][..]), "{fixture}");
    }
}

#[test]
fn a_damaged_file_is_named_and_its_rounds_alone_are_missing() {
    let rig = record_rounds();
    let whole = model().select("*", TimeRange::ALL);
    for path in files(&rig.directory()) {
        let name = block_name(&path).unwrap();
        let mut rest = model();
        rest.forget(|time| (name.first..=name.last).contains(&time));
        let rest = rest.select("*", TimeRange::ALL);

        let good = fs::read(&path).unwrap();
        let flipped = (0..good.len()).step_by(7).map(|at| {
            let mut bytes = good.clone();
            bytes[at] ^= 1 << (at % 8);
            bytes
        });
        let mut noticed = 0;
        for bytes in flipped.chain([Vec::new(), good[..good.len() / 2].to_vec(), vec![0; good.len()]]) {
            fs::write(&path, bytes).unwrap();
            let mut reader = rig.reader();
            let all = samples(&reader.select(&Query::new("*", TimeRange::ALL).unwrap()).unwrap());
            let is_named = reader.damaged().iter().any(|damage| damage.block == name);
            assert_eq!(&all, if is_named { &rest } else { &whole }, "{name}: {:?}", reader.damaged());
            noticed += usize::from(is_named);
        }
        assert!(noticed > 50, "{name}");
        fs::write(&path, good).unwrap();
    }
}

#[test]
fn a_later_format_is_named() {
    let rig = record_rounds();
    let path = files(&rig.directory()).pop().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    let version = memchr::memmem::rfind(&bytes, b"\x02\0\0\0PRUN").unwrap();
    bytes[version] = 9;
    fs::write(path, bytes).unwrap();

    let mut reader = rig.reader();
    let all = reader.select(&Query::new("h_count", TimeRange::ALL).unwrap()).unwrap();
    let causes: Vec<_> = reader.damaged().iter().map(|damage| &*damage.cause).collect();
    assert_eq!(
        (all[0].values().count(), causes),
        (18, vec!["it has format 9, which needs a later promprune"])
    );
}

#[test]
fn a_compaction_that_was_cut_short_counts_no_round_twice() {
    let mut rig = Rig::new(settings());
    let mut model = Model::default();
    for round in 0..3 {
        rig.record(START + MINUTE * round, &[("b", Some(&body(round * 5)))]);
        model.add(START + MINUTE * round, &[("b", Some(&body(round * 5)))]);
    }
    let inputs: Vec<_> =
        files(&rig.directory()).into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    rig.compact();
    let directory = rig.directory();
    assert_eq!(rig.blocks(), [3]);
    inputs.iter().skip(1).for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    fs::write(inputs[0].1.with_file_name(".writing-x"), "half").unwrap();
    assert_eq!(rig.select("*", TimeRange::ALL), model.select("*", TimeRange::ALL));

    rig = rig.restart();
    crate::support::eventually("the leftovers are deleted", || files(&directory).len() == 1);
    assert_eq!(rig.select("*", TimeRange::ALL), model.select("*", TimeRange::ALL));
}
