//! Two floors and ceilings to measure against, each run as a child of this program.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::upstream::{Input, Upstream};
use crate::usage::{Cost, Process, Steady};

#[derive(Clone, Copy, ValueEnum)]
pub enum Baseline {
    /// Reads the body and throws it away.
    Socket,
    /// Parses the body with the `prometheus-parse` crate, and applies no rules.
    Parse,
}

impl Baseline {
    pub fn measure(self, input: &Input, steady: Steady) -> Result<Cost> {
        let upstream = Upstream::start(input, usize::MAX)?;
        let name = self.to_possible_value().context("a baseline has a name")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--baseline", name.get_name()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        Process::start(&mut command)?.cost(steady, |child, _| {
            writeln!(child.stdin.as_mut().context("no pipe")?, "{}", upstream.addresses[0])?;
            Ok(child.stdout.as_mut().context("no pipe")?.read_exact(&mut [0])?)
        })
    }

    /// Scrapes each address that comes on standard input, and answers with a newline.
    pub fn run_as_child(self) -> Result<()> {
        for address in io::stdin().lines() {
            let mut stream = TcpStream::connect(address?.parse::<SocketAddr>()?)?;
            stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n")?;
            let mut reader = BufReader::with_capacity(256 * 1024, stream);
            let head: Vec<String> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).context("no length")?;
            let mut body = reader.take(length.parse()?);
            match self {
                Baseline::Socket => {
                    while let length @ 1.. = body.fill_buf()?.len() {
                        body.consume(length);
                    }
                }
                Baseline::Parse => {
                    ensure!(!prometheus_parse::Scrape::parse(body.by_ref().lines())?.samples.is_empty())
                }
            }
            ensure!(body.limit() == 0, "the body was cut short");
            println!();
        }
        Ok(())
    }
}
