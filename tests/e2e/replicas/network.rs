//! What stands between the programs: a Service in front of the replicas, and a link that can be cut.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::http;
use crate::support::target::{Target, hang_up, response};

/// Sends each request to a random one of its endpoints.
pub struct Service {
    pub front: Target,
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
}

impl Service {
    pub fn start() -> Service {
        let service = Service { front: Target::serving(""), endpoints: Arc::default() };
        let endpoints = service.endpoints.clone();
        let client = http::client().build().unwrap();
        service.front.script(move |head, out| {
            const TIMEOUT: &str = "x-prometheus-scrape-timeout-seconds";
            let head = head.to_lowercase();
            let timeout = head.lines().find_map(|line| line.strip_prefix(TIMEOUT)?.strip_prefix(": "));
            let Some(endpoint) = fastrand::choice(endpoints.lock().unwrap().clone()) else {
                return hang_up();
            };
            let request =
                client.get(format!("http://{endpoint}/metrics")).header(TIMEOUT, timeout.unwrap_or("10"));
            let answer = request.send().map_err(io::Error::other)?;
            let status = answer.status().to_string();
            let body = answer.bytes().map_err(io::Error::other)?;
            out.write_all(&response(&status, "Content-Type: text/plain\r\n", body))
        });
        service
    }

    pub fn add(&self, endpoint: SocketAddr) {
        self.endpoints.lock().unwrap().push(endpoint);
    }

    pub fn remove(&self, endpoint: SocketAddr) {
        self.endpoints.lock().unwrap().retain(|&other| other != endpoint);
    }
}

/// Passes TCP connections on to one server. While it is cut, all that is sent is lost in silence.
pub struct Link {
    pub address: SocketAddr,
    is_cut: Arc<AtomicBool>,
}

impl Link {
    pub fn to(server: SocketAddr) -> Link {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Link { address: listener.local_addr().unwrap(), is_cut: Arc::default() };
        let is_cut = link.is_cut.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(server) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let is_cut = is_cut.clone();
                    thread::spawn(move || pass_on(from, to, &is_cut));
                }
            }
        });
        link
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, SeqCst);
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, is_cut: &AtomicBool) {
    use io::{Read, Write};
    let mut buffer = [0; 16 << 10];
    let mut has_lost_bytes = false;
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        has_lost_bytes |= is_cut.load(SeqCst);
        // TLS cannot go on after a gap, so such a connection ends when the link is back.
        let is_broken =
            if has_lost_bytes { !is_cut.load(SeqCst) } else { to.write_all(&buffer[..length]).is_err() };
        if is_broken {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
