//! Any remote read request gets an error that is safe to print, or a response that reads back.
//!
//! The first byte picks the client, and whether the rest is compressed for it.

#![no_main]

use std::path::Path;

use promprune::history::remote_read::{self, Client};
use promprune::history::{Reader, Timestamp, job_directory};
use promprune::memory::MemoryLimit;

const HISTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/history/v1");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, rest)) = input.split_first() else { return };
    let client = [Client::Prometheus2, Client::Prometheus3, Client::Other][usize::from(choice % 3)];
    let request =
        if choice < 224 { snap::raw::Encoder::new().compress_vec(rest).unwrap() } else { rest.to_vec() };
    let mut reader =
        Reader::new(job_directory(Path::new(HISTORY), "a"), &MemoryLimit::default(), Timestamp::now());
    match remote_read::answer(&request, client, &mut reader) {
        Ok(response) => drop(remote_read::decode_response(&response).expect("we can read what we write")),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
    assert!(reader.damaged().is_empty());
});
