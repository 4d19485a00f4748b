//! A real S3 server on loopback, with the bucket and the keys that `support::s3` names.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};

use promprune::history::Bucket;
use promprune::memory::MemoryLimit;
use serde_json::json;
use tempfile::{TempDir, tempdir};
use tokio_util::sync::CancellationToken;

use super::{Daemon, tool};
use crate::support::{http, s3};

/// The parts of the server. Each has a port for HTTP and one for gRPC.
const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];

pub struct Seaweed {
    /// For `s3::use_endpoint` and `Folder::serve_with_s3`.
    pub address: SocketAddr,
    filer: SocketAddr,
    flags: Vec<String>,
    server: Option<Daemon>,
    data: TempDir,
}

impl Seaweed {
    pub fn start() -> Seaweed {
        // It cannot report ports of its own choice.
        let ports = PARTS.map(|_| [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()));
        let addresses = ports.map(|pair| pair.map(|listener| listener.local_addr().unwrap()));
        let mut flags = Vec::new();
        for (part, [http, grpc]) in PARTS.iter().zip(addresses) {
            flags.push(format!("-{part}.port={}", http.port()));
            flags.push(format!("-{part}.port.grpc={}", grpc.port()));
        }
        let data = tempdir().unwrap();
        let keys = json!({"accessKey": s3::ACCESS_KEY, "secretKey": s3::SECRET_KEY});
        let identity = json!({"name": "test", "credentials": [keys], "actions": ["Read", "Write", "List"]});
        fs::write(data.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();

        let [_, _, [filer, _], [address, _]] = addresses;
        let mut seaweed = Seaweed { address, filer, flags, server: None, data };
        seaweed.start_again();
        seaweed
    }

    /// Kills the server. Its objects stay on its disk.
    pub fn stop(&mut self) {
        self.server = None;
    }

    pub fn start_again(&mut self) {
        let data = self.data.path().display();
        let mut weed = tool("seaweedfs", "weed");
        weed.args(["server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        weed.args(["-s3", "-s3.port.iceberg=0", "-master.peers=none", "-master.volumeSizeLimitMB=256"]);
        weed.args(["-volume.max=50", "-volume.minFreeSpace=0"]).args(&self.flags);
        weed.args([format!("-dir={data}"), format!("-s3.config={data}/s3.json")]);
        weed.args([format!("-filer.localSocket={data}/filer"), format!("-s3.localSocket={data}/s3")]);
        let mut server = Daemon::start(s3::use_endpoint(&mut weed, self.address), tempdir().unwrap());

        // A bucket is a folder of the filer's.
        let folder = format!("http://{}/buckets/{}/", self.filer, s3::BUCKET);
        server.wait_for("the filer", |_| http::client().build().unwrap().post(&folder).send().ok());
        // Under `s3::URL` it would look like a job.
        let elsewhere = format!("s3://{}", s3::BUCKET).parse().unwrap();
        let probe = Bucket::new(&elsewhere, "probe", s3::variables(self.address)).unwrap();
        server.wait_for("an upload", |_| {
            let file = File::open("Cargo.toml").unwrap();
            probe.upload("probe", file, &MemoryLimit::default(), &CancellationToken::new()).ok()
        });
        self.server = Some(server);
    }

    /// A client for a job's folder under `s3::URL`.
    pub fn bucket(&self, job: &str) -> Bucket {
        s3::bucket(self.address, job)
    }
}
