//! A target whose every byte the test decides, with or without TLS.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// Writes the response to the request with this head. An error closes the connection.
type Script = Arc<dyn Fn(&str, &mut dyn Write) -> io::Result<()> + Send + Sync>;

/// The head of a response whose body runs until the connection closes.
pub const UNTIL_CLOSE: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";

/// A whole response. Each of `headers` ends in CRLF.
pub fn response(status: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n{headers}\r\n", body.len()).as_bytes(), body]
        .concat()
}

pub fn ok(body: &str) -> Vec<u8> {
    response("200 OK", "Content-Type: text/plain\r\n", body)
}

pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = promprune::exposition::gzip(Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn hang_up() -> io::Result<()> {
    Err(io::ErrorKind::ConnectionAborted.into())
}

struct State {
    script: Mutex<Script>,
    heads: Mutex<Vec<String>>,
    connections: AtomicUsize,
    holding: AtomicBool,
    stopped: AtomicBool,
}

pub struct Target {
    pub address: SocketAddr,
    state: Arc<State>,
}

impl Target {
    pub fn serving(body: &str) -> Target {
        Target::start(None, body)
    }

    pub fn start(tls: Option<Arc<rustls::ServerConfig>>, body: &str) -> Target {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            script: Mutex::new(Arc::new(|_, _| hang_up())),
            heads: Mutex::default(),
            connections: AtomicUsize::new(0),
            holding: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
        });
        let target = Target { address: listener.local_addr().unwrap(), state: state.clone() };
        target.serve(body);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.stopped.load(SeqCst)) {
                state.connections.fetch_add(1, SeqCst);
                let state = state.clone();
                let tls = tls.clone();
                thread::spawn(move || match tls.map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(tls) => state.converse(rustls::StreamOwned::new(tls, stream)),
                    None => state.converse(stream),
                });
            }
        });
        target
    }

    /// `127.0.0.1:PORT` in quotes, for a config.
    pub fn yaml(&self) -> String {
        format!("'{}'", self.address)
    }

    pub fn up_series(&self) -> String {
        format!("promprune_target_up{{instance=\"{}\"}}", self.address)
    }

    pub fn serve(&self, body: &str) {
        self.send(ok(body));
    }

    pub fn send(&self, response: Vec<u8>) {
        self.script(move |_, out| out.write_all(&response));
    }

    pub fn send_and_close(&self, response: Vec<u8>) {
        self.script(move |_, out| out.write_all(&response).and(hang_up()));
    }

    pub fn script(&self, script: impl Fn(&str, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static) {
        *self.state.script.lock().unwrap() = Arc::new(script);
    }

    /// Starts briskly, then sends valid lines slowly and without end.
    pub fn drip(&self) {
        self.script(|_, out| {
            out.write_all((UNTIL_CLOSE.to_owned() + &"drop 1\n".repeat(2000)).as_bytes())?;
            loop {
                out.write_all(b"drop 1\n")?;
                thread::sleep(Duration::from_millis(50));
            }
        });
    }

    /// While on, requests are taken but not answered.
    pub fn hold(&self, on: bool) {
        self.state.holding.store(on, SeqCst);
    }

    /// The heads of all requests so far. Header names are in lower case, as the exporter sends them.
    pub fn requests(&self) -> Vec<String> {
        self.state.heads.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }
}

impl State {
    fn converse(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if stream.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            self.heads.lock().unwrap().push(head.clone());
            while self.holding.load(SeqCst) && !self.stopped.load(SeqCst) {
                thread::sleep(Duration::from_millis(10));
            }
            let script = self.script.lock().unwrap().clone();
            script(&head, stream.get_mut())?;
            stream.get_mut().flush()?;
        }
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

/// An address that refuses connections, and that no other test can take while this value lives.
pub struct Closed {
    pub address: SocketAddr,
    _bound: tokio::net::TcpSocket,
}

impl Closed {
    pub fn new() -> Closed {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Closed { address: socket.local_addr().unwrap(), _bound: socket }
    }
}
