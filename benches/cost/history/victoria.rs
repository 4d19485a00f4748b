//! A VictoriaMetrics of its own, on loopback.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::blocking::Client;
use tempfile::TempDir;

use super::{send, wait_until};
use crate::exporter::client;
use crate::usage::{Process, free_address};

pub struct Victoria {
    pub address: SocketAddr,
    client: Client,
    pub process: Process,
    _directory: TempDir,
}

impl Victoria {
    pub fn start(program: &Path, flags: &[&str]) -> Result<Victoria> {
        let directory = TempDir::new()?;
        let address = free_address()?;
        let mut command = Command::new(program);
        command.arg(format!("-httpListenAddr={address}")).arg("-storageDataPath").arg(directory.path());
        let process = Process::serve(command.args(flags), address)?;
        Ok(Victoria { address, client: client().build()?, process, _directory: directory })
    }

    pub fn post(&self, path: &str, body: String) -> Result<String> {
        let response = send(self.client.post(format!("http://{}{path}", self.address)).body(body))?;
        Ok(String::from_utf8(response.into())?)
    }

    /// Waits until so many samples are on disk, in at most so many parts. Each month has parts of its own.
    pub fn merge(&self, samples: usize, parts: u8) -> Result<()> {
        wait_until("VictoriaMetrics has merged all samples on disk", || {
            self.post("/internal/force_flush", String::new())?;
            self.post("/internal/force_merge", String::new())?;
            // It renews its own series once a second.
            std::thread::sleep(Duration::from_secs(2));
            Ok(self.own("vm_rows{type=\"storage/")? >= samples as f64
                && self.own("vm_parts{type=\"storage/")? <= parts.into()
                && self.own("vm_parts{type=\"storage/inmemory")? == 0.0
                && self.own("vm_active_merges{")? == 0.0)
        })
    }

    /// Its samples and its index, without its caches.
    pub fn bytes(&self) -> Result<f64> {
        self.own("vm_data_size_bytes{")
    }

    /// The sum of its own series that start so.
    pub fn own(&self, start: &str) -> Result<f64> {
        let text = self.post("/metrics", String::new())?;
        let values = text.lines().filter(|line| line.starts_with(start)).map(|line| line.rsplit(' ').next());
        let values = values.flatten().map(str::parse::<f64>).collect::<Result<Vec<_>, _>>()?;
        values.into_iter().reduce(|a, b| a + b).with_context(|| format!("VictoriaMetrics has no {start}"))
    }
}
