//! Folders, ports and child processes for the lab. Knows none of the systems under test.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// JVMs start slowly on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(300);

/// Holds downloads and runs. It is outside the tree, and `tests/lab/run` chooses it.
pub fn cache() -> PathBuf {
    std::env::var_os("PROMPRUNE_LAB").expect("PROMPRUNE_LAB is not set: use tests/lab/run").into()
}

/// An empty folder for one run. It stays afterwards, with the logs and the captured scrapes.
pub fn run_folder(name: &str) -> PathBuf {
    let folder = cache().join("runs").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A client that ignores any proxy in the environment.
pub fn http() -> reqwest::blocking::Client {
    let _ = promprune::config::tls::PROVIDER.as_ref().clone().install_default();
    reqwest::blocking::Client::builder().no_proxy().timeout(DEADLINE).build().unwrap()
}

/// The body of a successful GET.
pub fn get(url: &str) -> reqwest::Result<String> {
    http().get(url).send()?.error_for_status()?.text()
}

/// Polls until `probe` gives a value.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// A child that is killed when this is dropped, also when a test fails.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with its output in the file `log`.
    pub fn start(command: &mut Command, log: PathBuf) -> Process {
        let output = File::create(&log).unwrap();
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Process { child, log }
    }

    /// Polls until `probe` gives a value, and fails at once if the process ends.
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        wait_for(&format!("{what}; see {}", self.log.display()), || {
            if let Some(status) = self.child.try_wait().unwrap() {
                panic!("waiting for {what}, but the process ended: {status}\n{}", self.log_tail());
            }
            probe()
        })
    }

    /// Waits for the process to end, which it must do successfully.
    pub fn finish(mut self) {
        let what = format!("the end of the process that writes {}", self.log.display());
        let status = wait_for(&what, || self.child.try_wait().unwrap());
        assert!(status.success(), "{status}\n{}", self.log_tail());
    }

    fn log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap();
        let tail = String::from_utf8_lossy(&log[log.len().saturating_sub(4000)..]);
        format!("{} ends:\n{tail}", self.log.display())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the child has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
