//! Moves a running exporter's clocks forward, so that a test of hours takes seconds. Linux only.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::NamedTempFile;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clock_preload.so");
    let mut rustc = Command::new("rustc");
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        "-Dwarnings",
        "tests/support/clock/preload.rs",
        "-o",
    ]);
    assert!(rustc.arg(&library).status().unwrap().success());
    library
});

pub struct Clock(NamedTempFile);

impl Clock {
    pub fn new() -> Clock {
        Clock(NamedTempFile::new().unwrap())
    }

    pub fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LD_PRELOAD", &*LIBRARY).env("CLOCK_OFFSET_FILE", self.0.path())
    }

    pub fn advance(&self, by: Duration) {
        let file: &File = self.0.as_file();
        file.set_len(file.metadata().unwrap().len() + by.as_secs()).unwrap();
    }
}
