//! A server that lives as long as its test.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

const DEADLINE: Duration = Duration::from_secs(120);

/// Waits until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    eventually_ok(|| probe().ok_or_else(|| what.to_owned()))
}

/// Waits until `probe` succeeds. If it never does, its last error is the test's message.
#[track_caller]
pub fn eventually_ok<T>(mut probe: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        match probe() {
            Ok(found) => return found,
            Err(what) => assert!(Instant::now() < deadline, "gave up waiting for {what}"),
        }
        thread::sleep(Duration::from_millis(200));
    }
}

/// A child process with a folder of its own. A failing test prints the end of its log.
pub struct Daemon {
    child: Child,
    folder: TempDir,
}

impl Daemon {
    /// Starts `command` in `folder`.
    pub fn start(command: &mut Command, folder: TempDir) -> Daemon {
        let log = File::create(folder.path().join("log")).unwrap();
        command.current_dir(&folder).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Daemon { child: command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")), folder }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap_or_default()).into_owned()
    }

    /// Like [`eventually`], but gives up at once if the process ends.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut(&Daemon) -> Option<T>) -> T {
        eventually(what, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the process ended while waiting for {what}");
            probe(self)
        })
    }

    /// Waits for a match in the log, and returns its first group.
    #[track_caller]
    pub fn wait_for_log(&mut self, pattern: &str) -> String {
        let regex = regex::Regex::new(pattern).unwrap();
        self.wait_for(pattern, |daemon| regex.captures(&daemon.log()).map(|found| found[1].to_owned()))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- end of a server's log\n{}", lines[lines.len().saturating_sub(10)..].join("\n"));
        }
    }
}
