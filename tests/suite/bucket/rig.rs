//! A replica that records into a mock of S3.

use std::ops::Range;
use std::time::Duration;

use promprune::history::{BlockName, BucketSettings, HistorySettings, Query, Reader, TimeRange, Timestamp};
use promprune::memory::MemoryLimit;

use crate::support::eventually;
use crate::support::recorded::{MINUTE, Model, Rig, Samples, files, samples};
use crate::support::s3::S3;

/// Long ago, so that no block counts as recent.
pub fn minute(number: u32) -> Timestamp {
    Timestamp(1_767_225_600_000) + MINUTE * number
}

/// Covered objects are deleted at the next listing.
pub fn hasty(s3: &S3) -> BucketSettings {
    BucketSettings { deletion_delay: Duration::ZERO, ..BucketSettings::of(s3.bucket("a")) }
}

/// With an empty disk.
pub fn replica(settings: HistorySettings, bucket: BucketSettings) -> Rig {
    Rig::start_with_bucket(tempfile::tempdir().unwrap(), settings, Some(bucket), MemoryLimit::default())
}

pub fn record_at(rig: &mut Rig, model: &mut Model, time: Timestamp) {
    let body = format!("m{{topic=\"a\"}} {}\nm{{topic=\"{}\"}} 1\n", time.0, time.0 / 300_000);
    rig.record(time, &[("x", Some(&body))]);
    model.add(time, &[("x", Some(&body))]);
}

/// Waits for each upload, as a scrape's interval would.
pub fn record(rig: &mut Rig, model: &mut Model, minutes: Range<u32>) {
    for number in minutes {
        record_at(rig, model, minute(number));
        wait_for_uploads(rig);
    }
}

pub fn backlog(rig: &Rig) -> u64 {
    rig.history.status().bucket.unwrap().backlog_bytes
}

pub fn wait_for_uploads(rig: &Rig) {
    rig.wait_for_compaction();
    eventually("all is uploaded", || backlog(rig) == 0);
}

/// Until some listings have passed, so that the replica has had the chance to delete.
pub fn wait_for_listings(s3: &S3) -> Vec<String> {
    let mut requests = s3.take_requests();
    let before = requests.len();
    eventually("the bucket is listed twice more", || {
        requests.extend(s3.take_requests());
        requests[before..].iter().filter(|request| *request == "GET ").count() >= 2
    });
    requests
}

/// Through the running history, and not from its directory.
pub fn ask(rig: &Rig, range: TimeRange) -> Result<Samples, String> {
    let query = Query::new("m", range).unwrap();
    let read = rig.history.read(move |reader| Ok((reader.select(&query)?, reader.losses())));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    match runtime.block_on(read) {
        Ok((all, losses)) if losses.is_empty() => Ok(samples(&all)),
        Ok((_, losses)) => Err(losses.concat()),
        Err(error) => Err(error.to_string()),
    }
}

pub fn until(last: u32) -> TimeRange {
    TimeRange { start: minute(0), end: minute(last) }
}

pub fn in_bucket(s3: &S3, range: TimeRange) -> Samples {
    let mut reader = Reader::in_bucket(s3.bucket("a"), &MemoryLimit::default(), range.end);
    samples(&reader.select(&Query::new("m", range).unwrap()).unwrap())
}

/// In the order of time.
pub fn objects(s3: &S3) -> Vec<BlockName> {
    s3.objects().keys().filter_map(|key| BlockName::parse(key.strip_prefix("promprune/a/")?)).collect()
}

pub fn on_disk(rig: &Rig) -> Vec<BlockName> {
    files(&rig.directory()).iter().filter_map(|path| BlockName::parse(path.file_name()?.to_str()?)).collect()
}

pub fn rounds(blocks: Vec<BlockName>) -> Vec<u32> {
    blocks.iter().map(|block| block.rounds).collect()
}
