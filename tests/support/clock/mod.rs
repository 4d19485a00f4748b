//! Moves a running exporter's clocks, so that a test of hours takes seconds, and makes its history's disk fail.
//! Linux only.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    // Several test processes may run at once, so each builds apart, and the file appears whole.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let built = folder.path().join("clock_preload.so");
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clock_preload.so");
    let mut rustc = Command::new("rustc");
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        "-Dwarnings",
        "tests/support/clock/preload.rs",
        "-o",
    ]);
    assert!(rustc.arg(&built).status().unwrap().success());
    std::fs::rename(built, &library).unwrap();
    library
});

/// What happens when history writes a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disk {
    Healthy,
    Stalled,
    Full,
}

/// The numbers in the file that the library maps.
#[derive(Clone, Copy)]
enum Field {
    WallSeconds,
    MonotonicSeconds,
    Disk,
}

pub struct Clock(NamedTempFile);

impl Clock {
    pub fn new() -> Clock {
        let clock = Clock(NamedTempFile::new().unwrap());
        // The last field, so this also gives the file its length.
        clock.set_disk(Disk::Healthy);
        clock
    }

    pub fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LD_PRELOAD", &*LIBRARY).env("SIMULATION_FILE", self.0.path())
    }

    /// Timers that this makes due fire within a few milliseconds.
    pub fn advance(&self, by: Duration) {
        for field in [Field::WallSeconds, Field::MonotonicSeconds] {
            self.set(field, self.get(field) + by.as_secs() as i64);
        }
    }

    /// As NTP does, this leaves the monotonic clock alone.
    pub fn step_back(&self, by: Duration) {
        self.set(Field::WallSeconds, self.get(Field::WallSeconds) - by.as_secs() as i64);
    }

    /// What the exporter's wall clock shows.
    pub fn wall(&self) -> SystemTime {
        let offset = self.get(Field::WallSeconds);
        let distance = Duration::from_secs(offset.unsigned_abs());
        if offset < 0 { SystemTime::now() - distance } else { SystemTime::now() + distance }
    }

    pub fn set_disk(&self, disk: Disk) {
        self.set(Field::Disk, disk as i64);
    }

    fn get(&self, field: Field) -> i64 {
        let mut bytes = [0; 8];
        self.0.as_file().read_exact_at(&mut bytes, field as u64 * 8).unwrap();
        i64::from_ne_bytes(bytes)
    }

    fn set(&self, field: Field, value: i64) {
        self.0.as_file().write_all_at(&value.to_ne_bytes(), field as u64 * 8).unwrap();
    }
}
