//! The requests to a bucket, and what is left of those that fail.

use std::fs::File;
use std::io::{self, Seek, Write};

use promprune::history::Bucket;
use promprune::memory::MemoryLimit;
use tokio_util::sync::CancellationToken;

use crate::support::s3::{self, S3};
use crate::support::target::Closed;

/// It takes two parts.
const LARGE: usize = 9 << 20;

fn file_of(content: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(content).unwrap();
    file.rewind().unwrap();
    file
}

fn upload(bucket: &Bucket, name: &str, content: &[u8]) -> io::Result<()> {
    bucket.upload(name, file_of(content), &MemoryLimit::default(), &CancellationToken::new())
}

#[test]
fn a_job_sees_only_its_own_folder() {
    let s3 = S3::start();
    let bucket = s3.bucket("a");
    s3.put("promprune/ab/other", "x");
    (0..1001).for_each(|number| s3.put(&format!("promprune/a/{number}"), "x"));
    upload(&bucket, "rules/one", b"content").unwrap();

    let listed = bucket.list().unwrap();
    assert_eq!(listed.len(), 1002);
    assert_eq!((listed[1001].name.as_str(), listed[1001].bytes), ("rules/one", 7));
    assert_eq!(bucket.read("rules/one", 1..4).unwrap(), "ont");
    assert!(bucket.read("rules/one", 1..40).is_err());

    bucket.delete(&["rules/one".to_owned(), "never".to_owned()]).unwrap();
    assert_eq!(bucket.read("rules/one", 1..4).unwrap_err().kind(), io::ErrorKind::NotFound);
}

#[test]
fn a_large_file_goes_in_parts_and_a_failed_upload_leaves_none() {
    let s3 = S3::start();
    let bucket = s3.bucket("a");
    let content = Vec::from_iter((0..LARGE).map(|index| (index % 251) as u8));

    // The bucket goes down after the first part, so the upload cannot even be aborted.
    let mut requests = 0;
    s3.fail(move |_, _| {
        requests += 1;
        requests > 2
    });
    upload(&bucket, "large", &content).unwrap_err();
    assert_eq!((s3.objects().len(), s3.unfinished_uploads()), (0, 1));
    s3.set_down(false);
    bucket.abort_unfinished();
    assert_eq!(s3.unfinished_uploads(), 0);

    let stop = CancellationToken::new();
    stop.cancel();
    bucket.upload("large", file_of(&content), &MemoryLimit::default(), &stop).unwrap_err();
    assert_eq!((s3.objects().len(), s3.unfinished_uploads()), (0, 0));

    upload(&bucket, "large", &content).unwrap();
    assert!(s3.objects()["promprune/a/large"] == content);
}

#[test]
fn an_upload_takes_only_memory_that_scrapes_leave() {
    let s3 = S3::start();
    let memory = MemoryLimit::new(256 << 20);
    let mut scrapes = memory.share();
    scrapes.resize(memory.chargeable());
    let upload =
        |bytes| s3.bucket("a").upload("x", file_of(&vec![0; bytes]), &memory, &CancellationToken::new());
    assert_eq!(upload(1 << 20).unwrap_err().kind(), io::ErrorKind::OutOfMemory);
    upload(1000).unwrap();
}

#[test]
fn an_error_names_its_cause_and_no_key() {
    let s3 = S3::start();
    let closed = Closed::new();
    let error = |url: &str, endpoint, key: &str| {
        let variables = s3::variables(endpoint).into_iter().chain([("AWS_ACCESS_KEY_ID".into(), key.into())]);
        Bucket::new(&url.parse().unwrap(), "a", variables).unwrap().list().err().unwrap().to_string()
    };
    assert_eq!(
        error(s3::URL, s3.address, "hunter2"),
        "cannot list s3://metrics/promprune/a: it answered HTTP 403 Forbidden: InvalidAccessKeyId \
         (check AWS_ACCESS_KEY_ID)"
    );
    // A Secret that was made from a file ends in a line break.
    assert_eq!(
        error("s3://other", s3.address, &format!("{}\n", s3::ACCESS_KEY)),
        "cannot list s3://other/a: it answered HTTP 404 Not Found: NoSuchBucket (create the bucket first)"
    );
    let refused = error(s3::URL, closed.address, s3::ACCESS_KEY);
    assert!(refused.starts_with("cannot list s3://metrics/promprune/a: Connection refused"), "{refused}");
}
