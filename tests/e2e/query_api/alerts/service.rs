//! One address for servers that come and go, as a Kubernetes Service gives.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// Passes each connection on to the first endpoint that takes it, and else closes it.
pub struct Service {
    pub address: SocketAddr,
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
}

impl Service {
    pub fn start() -> Service {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let service = Service { address: listener.local_addr().unwrap(), endpoints: Arc::default() };
        let endpoints = service.endpoints.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far =
                    endpoints.lock().unwrap().iter().find_map(|endpoint| TcpStream::connect(endpoint).ok());
                let Some(far) = far else { continue };
                pass_on(near.try_clone().unwrap(), far.try_clone().unwrap());
                pass_on(far, near);
            }
        });
        service
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn set_endpoints(&self, endpoints: impl IntoIterator<Item = SocketAddr>) {
        *self.endpoints.lock().unwrap() = endpoints.into_iter().collect();
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        to.set_nodelay(true).ok();
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    });
}
