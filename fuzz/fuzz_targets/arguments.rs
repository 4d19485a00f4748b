//! The short texts that come in flags, addresses and file names, and the record of a job's rules. None may panic.
#![no_main]

use libfuzzer_sys::fuzz_target;
use promprune::exposition::for_each_sample;
use promprune::history::{BlockName, BucketUrl, RuleFileName, TimeRange, Timestamp, TypedQuery};
use promprune::memory::MemoryLimit;
use promprune::model::{format_duration, parse_duration};
use promprune::query_check::Job;
use promprune::rules::Budget;

fuzz_target!(|text: &str| {
    let _ = text.parse::<Budget>();
    let _ = text.parse::<BucketUrl>();
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&format_duration(duration).to_string()).ok(), Some(duration));
    }
    if let Some(name) = BlockName::parse(text) {
        assert_eq!(BlockName::parse(&name.to_string()), Some(name));
    }
    if let Some(name) = RuleFileName::parse(text) {
        assert_eq!(name.to_string(), text);
    }
    let (since, until) = text.split_once(' ').unwrap_or((text, ""));
    if let Ok(range) = TimeRange::parse(since, until, Timestamp(1_800_000_000_000)) {
        assert!(range.start <= range.end, "{} {}", range.start, range.end);
    }
    let _ = TypedQuery::new(text, TimeRange::ALL);
    for_each_sample(text.as_bytes(), |_| true, |_, _| {}).unwrap();
    if let Ok(job) = Job::from_record(text, &MemoryLimit::default()) {
        Job::from_record(&job.to_record(), &MemoryLimit::default()).unwrap();
    }
});
