//! One simulated broker's web server, on loopback.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::{mpsc, oneshot};

use super::shared::SharedCluster;

/// A way for a broker to misbehave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Waits before it answers.
    Delay(Duration),
    /// Drops the connection after that many bytes of the body.
    CutAfter(usize),
    /// Answers 200 with a web page.
    Html,
}

struct Broker {
    cluster: SharedCluster,
    number: usize,
    requests: AtomicU64,
    gzip: AtomicBool,
    fault: Mutex<Option<Fault>>,
}

/// Serves one broker until it is dropped, which also closes its connections.
///
/// It has a thread of its own, so it needs no runtime. A killed broker answers 503.
pub struct Server {
    address: SocketAddr,
    broker: Arc<Broker>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Listens on a free port of 127.0.0.1.
    pub fn start(cluster: &SharedCluster, broker: usize) -> io::Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            // Without TCP_NODELAY a small body's last chunk can wait 40 ms. Failing to set it costs only that.
            tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)))
        };
        let broker = Arc::new(Broker {
            cluster: cluster.clone(),
            number: broker,
            requests: AtomicU64::new(0),
            gzip: AtomicBool::new(false),
            fault: Mutex::new(None),
        });
        let routes = axum::Router::new()
            .route("/metrics", get(async || (StatusCode::FOUND, [(header::LOCATION, "/metrics/")])))
            .route("/metrics/", get(metrics))
            .with_state(broker.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            runtime.spawn(axum::serve(listener, routes).into_future());
            runtime.block_on(stopped).ok();
        });
        Ok(Server { address, broker, running: Some((stop, thread)) })
    }

    /// A server for each living broker, in the brokers' order.
    pub fn start_all(cluster: &SharedCluster) -> io::Result<Vec<Server>> {
        cluster.snapshot().brokers().into_iter().map(|broker| Server::start(cluster, broker)).collect()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT/metrics`, which redirects to `/metrics/` as Pulsar does.
    pub fn url(&self) -> String {
        format!("http://{}/metrics", self.address)
    }

    /// How many times the body was asked for. Redirects do not count.
    pub fn requests(&self) -> u64 {
        self.broker.requests.load(Ordering::SeqCst)
    }

    /// Whether a client that asks for gzip gets it. Off at the start.
    pub fn offer_gzip(&self, on: bool) {
        self.broker.gzip.store(on, Ordering::SeqCst);
    }

    /// Applies to every request from now on.
    pub fn set_fault(&self, fault: Option<Fault>) {
        *self.broker.fault.lock().unwrap_or_else(PoisonError::into_inner) = fault;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

async fn metrics(State(broker): State<Arc<Broker>>, request: HeaderMap) -> Response {
    broker.requests.fetch_add(1, Ordering::SeqCst);
    let fault = *broker.fault.lock().unwrap_or_else(PoisonError::into_inner);
    let mut allowance = None;
    match fault {
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::CutAfter(bytes)) => allowance = Some(bytes),
        Some(Fault::Html) => return Html("<html>\n<body>Please sign in</body>\n</html>\n").into_response(),
        None => {}
    }
    let cluster = broker.cluster.snapshot();
    let number = broker.number;
    if !cluster.brokers().contains(&number) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let accepted = request.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or("");
    let gzip = broker.gzip.load(Ordering::SeqCst) && accepted.split(',').any(|name| name.trim() == "gzip");

    let (sender, mut pieces) = mpsc::channel(4);
    // Not the runtime's blocking pool: stopping the server must not wait for a body that nobody reads.
    thread::spawn(move || {
        let mut pipe = Pipe { sender, allowance };
        let written = if gzip {
            let mut encoder = GzEncoder::new(&mut pipe, Compression::fast());
            cluster.write_body(number, &mut encoder).and_then(|_| encoder.try_finish())
        } else {
            cluster.write_body(number, &mut pipe).map(drop)
        };
        if let Err(error) = written {
            pipe.sender.blocking_send(Err(error)).ok();
        }
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| pieces.poll_recv(context)));
    let mut response = ([(header::CONTENT_TYPE, "text/plain;charset=utf-8")], body).into_response();
    if gzip {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}

/// Hands written bytes to the response, and fails once its allowance is used up.
struct Pipe {
    sender: mpsc::Sender<io::Result<Bytes>>,
    /// `None` is no limit.
    allowance: Option<usize>,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.allowance.map_or(bytes.len(), |allowance| allowance.min(bytes.len()));
        self.allowance = self.allowance.map(|allowance| allowance - length);
        let piece = Bytes::copy_from_slice(&bytes[..length]);
        self.sender.blocking_send(Ok(piece)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
