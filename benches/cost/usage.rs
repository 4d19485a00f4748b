//! Child processes, and what Linux says that they cost.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::{Add, Div, Sub};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// The unit of CPU time in /proc.
const TICKS_PER_SECOND: f64 = 100.0;

/// Seconds.
#[derive(Clone, Copy, Default)]
pub struct Cpu {
    pub user: f64,
    pub system: f64,
}

impl Cpu {
    pub fn total(self) -> f64 {
        self.user + self.system
    }

    /// Two neighbouring fields of /proc/PID/stat, counted from the one after the command's name.
    fn read(process: &str, field: usize) -> Result<Cpu> {
        let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
        let fields: Vec<&str> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
        let seconds = |at: usize| anyhow::Ok(fields[at].parse::<f64>()? / TICKS_PER_SECOND);
        Ok(Cpu { user: seconds(field)?, system: seconds(field + 1)? })
    }
}

impl Add for Cpu {
    type Output = Cpu;
    fn add(self, other: Cpu) -> Cpu {
        Cpu { user: self.user + other.user, system: self.system + other.system }
    }
}

impl Sub for Cpu {
    type Output = Cpu;
    fn sub(self, other: Cpu) -> Cpu {
        Cpu { user: self.user - other.user, system: self.system - other.system }
    }
}

impl Div<usize> for Cpu {
    type Output = Cpu;
    fn div(self, count: usize) -> Cpu {
        Cpu { user: self.user / count as f64, system: self.system / count as f64 }
    }
}

/// What a program costs on one job.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub first: Cpu,
    pub steady: Cpu,
    pub peak_mib: f64,
}

impl Cost {
    /// The median of each figure. A shared host slows every program for a minute at a time, so the programs
    /// of a comparison take turns.
    pub fn median(turns: &[Cost]) -> Option<Cost> {
        let middle = |figure: fn(&Cost) -> f64| {
            let mut sorted = turns.to_vec();
            sorted.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
            sorted.get(sorted.len() / 2).copied()
        };
        Some(Cost {
            first: middle(|run| run.first.total())?.first,
            steady: middle(|run| run.steady.total())?.steady,
            peak_mib: middle(|run| run.peak_mib)?.peak_mib,
        })
    }
}

impl Add for Cost {
    type Output = Cost;
    fn add(self, other: Cost) -> Cost {
        Cost {
            first: self.first + other.first,
            steady: self.steady + other.steady,
            peak_mib: self.peak_mib + other.peak_mib,
        }
    }
}

/// How many scrapes to measure after the first.
#[derive(Clone, Copy)]
pub enum Steady {
    Scrapes(usize),
    /// This many, and more until they have taken a second.
    AtLeast(usize),
    /// None, for a slow program that keeps nothing from one scrape to the next.
    AsFirst,
}

impl Steady {
    fn wants_more(self, done: usize, taken: Duration) -> bool {
        match self {
            Steady::Scrapes(count) => done < count,
            Steady::AtLeast(count) => done < count || taken < Duration::from_secs(1),
            Steady::AsFirst => false,
        }
    }
}

/// Of all threads of a process, also those that have ended.
#[expect(unsafe_code, reason = "no crate of ours reads the CPU clock of another process")]
fn exact_cpu_seconds(process: u32) -> Result<f64> {
    let process = process.try_into()?;
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each call only writes the local variable that it is given.
    let read = unsafe {
        libc::clock_getcpuclockid(process, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(read, "the process has ended");
    Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Result<Process> {
        Ok(Process(command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?))
    }

    /// Starts a server, and waits until it listens.
    pub fn serve(command: &mut Command, address: SocketAddr) -> Result<Process> {
        let log = tempfile::NamedTempFile::new()?;
        let mut process = Process::start(command.stdout(Stdio::null()).stderr(log.reopen()?))?;
        let start = Instant::now();
        while TcpStream::connect(address).is_err() {
            if process.0.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(60) {
                bail!("{:?} did not start:\n{}", command.get_program(), fs::read_to_string(&log)?);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(process)
    }

    pub fn cpu(&self) -> Result<Cpu> {
        // /proc counts in ticks, which is too coarse for a small scrape. The total is more exact.
        let total = exact_cpu_seconds(self.0.id())?;
        let ticks = Cpu::read(&self.0.id().to_string(), 11)?;
        let system = ticks.system.min(total);
        Ok(Cpu { user: total - system, system })
    }

    /// The CPU seconds of the thread with this name.
    pub fn thread_cpu(&self, name: &str) -> Result<f64> {
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let thread = thread?.path();
            if fs::read_to_string(thread.join("comm")).is_ok_and(|own| own.trim_end() == name) {
                let times = fs::read_to_string(thread.join("schedstat"))?;
                return Ok(times.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9);
            }
        }
        bail!("the process has no thread {name}")
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&self) -> Result<()> {
        ensure!(Command::new("sh").arg("-c").arg(format!("kill {}", self.0.id())).status()?.success());
        Ok(())
    }

    pub fn peak_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the process has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    /// The cost of a process that scrapes when it is asked to, which `scrape` does.
    pub fn cost(
        &mut self,
        steady: Steady,
        mut scrape: impl FnMut(&mut Child, usize) -> Result<()>,
    ) -> Result<Cost> {
        let start = self.cpu()?;
        scrape(&mut self.0, 0)?;
        let warm = self.cpu()?;
        let began = Instant::now();
        let mut done = 0;
        while steady.wants_more(done, began.elapsed()) {
            done += 1;
            scrape(&mut self.0, done)?;
        }
        let first = warm - start;
        let steady = if done == 0 { first } else { (self.cpu()? - warm) / done };
        Ok(Cost { first, steady, peak_mib: self.peak_mib()? })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a command to its end. Gives its cost as `steady`, and the seconds that it took.
pub fn run_once(command: &mut Command) -> Result<(Cost, f64)> {
    let children = || Cpu::read("self", 13);
    let before = children()?;
    let start = Instant::now();
    let mut process = Process::start(command.stdout(Stdio::null()).stderr(Stdio::null()))?;
    let mut peak_mib = 0.0;
    let status = loop {
        peak_mib = process.peak_mib().unwrap_or(peak_mib);
        match process.0.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    };
    ensure!(status.success(), "{command:?} failed");
    Ok((Cost { steady: children()? - before, peak_mib, ..Cost::default() }, start.elapsed().as_secs_f64()))
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
