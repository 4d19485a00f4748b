//! Brokers that cost next to nothing: they send bodies that were made beforehand.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use promprune::simulate::{Cluster, Config};

use crate::usage::{Cost, Cpu, Process};

/// How far the simulated cluster moves on between two bodies.
pub const STEP: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub enum Body {
    Plain(Arc<[u8]>),
    Gzip(Arc<[u8]>),
    /// Too large to hold.
    Streamed(Arc<Cluster>),
}

/// For each target, its bodies one after another. After the last comes the first again.
#[derive(Clone)]
pub struct Input {
    pub targets: Vec<Vec<Body>>,
    /// Of one scrape of all targets, inflated.
    pub bytes: u64,
    /// A small scrape with every family of the large ones.
    pub sample: Arc<[u8]>,
}

impl Input {
    /// `churn` is the share of the topics that is replaced at each step.
    pub fn simulate(config: &Config, steps: usize, churn: f64) -> Result<Input> {
        let mut cluster = Cluster::new(config.clone());
        let mut targets = vec![Vec::new(); config.brokers];
        let mut bytes = 0;
        for _ in 0..steps {
            cluster.advance(STEP);
            bytes = 0;
            for (broker, bodies) in targets.iter_mut().enumerate() {
                let mut body = Vec::new();
                cluster.write_body(broker, &mut body)?;
                bytes += body.len() as u64;
                bodies.push(Body::Plain(body.into()));
            }
            cluster.replace_topics(churn);
        }
        Ok(Input { targets, bytes, sample: sample(config) })
    }

    pub fn stream(config: &Config, steps: usize) -> Input {
        let mut cluster = Cluster::new(config.clone());
        let bodies = (0..steps).map(|_| {
            cluster.advance(STEP);
            Body::Streamed(Arc::new(cluster.clone()))
        });
        Input { targets: vec![bodies.collect()], bytes: 0, sample: sample(config) }
    }

    /// The same body every time, from each of `targets` targets.
    pub fn fixed(body: Arc<[u8]>, targets: usize) -> Input {
        let bytes = (body.len() * targets) as u64;
        Input { targets: vec![vec![Body::Plain(body.clone())]; targets], bytes, sample: body }
    }

    /// One target that gives the body of each of these in turn.
    pub fn as_one_target(&self) -> Input {
        let step = |step: usize| self.targets.iter().map(move |bodies| bodies[step].clone());
        Input { targets: vec![(0..self.targets[0].len()).flat_map(step).collect()], ..self.clone() }
    }

    /// At the level at which Java's servers compress.
    pub fn gzip(&self) -> Result<Input> {
        let mut input = self.clone();
        for body in input.targets.iter_mut().flatten() {
            if let Body::Plain(plain) = body {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
                encoder.write_all(plain)?;
                *body = Body::Gzip(encoder.finish()?.into());
            }
        }
        Ok(input)
    }

    pub fn first_body(&self) -> Result<&[u8]> {
        match &self.targets[0][0] {
            Body::Plain(body) | Body::Gzip(body) => Ok(body),
            Body::Streamed(_) => anyhow::bail!("a streamed body is never held"),
        }
    }
}

fn sample(config: &Config) -> Arc<[u8]> {
    let mut cluster = Cluster::new(Config { topics: config.topics.min(40), brokers: 1, ..config.clone() });
    cluster.advance(STEP);
    cluster.body(0).as_bytes().into()
}

/// An input being served on loopback.
pub struct Upstream {
    pub addresses: Vec<SocketAddr>,
    /// A message for each request to the first target.
    requests: mpsc::Receiver<()>,
    stopped: Arc<AtomicBool>,
}

impl Upstream {
    /// Each target answers `answers` requests. Later ones wait, so that a scraper falls quiet.
    pub fn start(input: &Input, answers: usize) -> Result<Upstream> {
        let (sender, requests) = mpsc::channel();
        let stopped = Arc::new(AtomicBool::new(false));
        let mut addresses = Vec::new();
        for (number, bodies) in input.targets.iter().enumerate() {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            addresses.push(listener.local_addr()?);
            let announce = (number == 0).then(|| sender.clone());
            let target =
                Arc::new(Target { bodies: bodies.clone(), answers, served: AtomicUsize::new(0), announce });
            let stopped = stopped.clone();
            std::thread::spawn(move || {
                for stream in listener.incoming().flatten().take_while(|_| !stopped.load(SeqCst)) {
                    let target = target.clone();
                    std::thread::spawn(move || target.converse(stream));
                }
            });
        }
        Ok(Upstream { addresses, requests, stopped })
    }

    /// The cost of processes that scrape by their own clock: their CPU from one request to a later one.
    /// The upstream must answer `steady + 1` requests.
    pub fn cost(&self, processes: &[&Process], steady: usize) -> Result<Vec<Cost>> {
        let at_request = |skipped: usize| -> Result<Vec<Cpu>> {
            for _ in 0..=skipped {
                self.requests.recv_timeout(Duration::from_secs(600)).context("the scraper has stopped")?;
            }
            processes.iter().map(|process| process.cpu()).collect()
        };
        let start = at_request(0)?;
        let warm = at_request(0)?;
        let end = at_request(steady - 1)?;
        let cost = |at: usize| {
            Ok(Cost {
                first: warm[at] - start[at],
                steady: (end[at] - warm[at]) / steady,
                peak_mib: processes[at].peak_mib()?,
            })
        };
        (0..processes.len()).map(cost).collect()
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        for address in &self.addresses {
            let _ = TcpStream::connect(address);
        }
    }
}

struct Target {
    bodies: Vec<Body>,
    answers: usize,
    served: AtomicUsize,
    announce: Option<mpsc::Sender<()>>,
}

impl Target {
    fn converse(&self, mut stream: TcpStream) -> io::Result<()> {
        const HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n";
        stream.set_nodelay(true)?;
        for line in BufReader::new(stream.try_clone()?).lines() {
            if !line?.is_empty() {
                continue;
            }
            let number = self.served.fetch_add(1, SeqCst);
            self.announce.iter().for_each(|announce| announce.send(()).unwrap_or(()));
            let (encoding, body) = match &self.bodies[number % self.bodies.len()] {
                _ if number >= self.answers => continue,
                Body::Plain(body) => ("", body),
                Body::Gzip(body) => ("Content-Encoding: gzip\r\n", body),
                Body::Streamed(cluster) => {
                    stream.write_all(format!("{HEAD}Connection: close\r\n\r\n").as_bytes())?;
                    cluster.write_body(0, &mut stream)?;
                    break;
                }
            };
            stream.write_all(format!("{HEAD}{encoding}Content-Length: {}\r\n\r\n", body.len()).as_bytes())?;
            stream.write_all(body)?;
        }
        stream.shutdown(std::net::Shutdown::Both)
    }
}
