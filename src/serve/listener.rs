//! Accepts connections, and closes those that are idle for too long or are in the way of new ones.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::app::App;
use super::routes;
use super::stalls::{Client, HeldScrape, WatchedSocket};
use crate::fault::Fault;
use crate::memory::Charge;
use crate::sync::lock;

/// How long responses in progress may take once the server is told to stop.
const DRAIN: Duration = Duration::from_secs(10);

/// With no room for a new client: how long an old one has to send a request, and to finish reading a response.
const CROWDED_IDLE: Duration = Duration::from_secs(1);
const CROWDED_READ: Duration = Duration::from_secs(5);

const MAX_HEAD_BYTES: usize = 64 * 1024;

/// The most that a connection's buffers hold, apart from the response itself.
const PLAIN_BYTES: usize = 96 << 10;
const TLS_BYTES: usize = 192 << 10;
/// So many clients are let in however short memory is.
const GUARANTEED_CONNECTIONS: usize = 16;

pub(super) async fn serve(socket: TcpListener, app: Arc<App>, mut stop: watch::Receiver<bool>) {
    let template = Connection {
        router: routes::router(app.clone()),
        app: app.clone(),
        crowded: Arc::default(),
        stop: stop.clone(),
    };
    let mut open = JoinSet::new();
    let mut full = Fault::default();
    loop {
        let accept = async {
            let charge = room_for_one_more(&app, open.len())?;
            let (stream, _) = socket.accept().await.map_err(|error| error.to_string())?;
            Ok::<_, String>((stream, charge))
        };
        let accepted = tokio::select! {
            accepted = accept => accepted,
            _ = stop.changed() => break,
        };
        match accepted {
            Ok((stream, charge)) => drop(open.spawn(template.clone().run(stream, charge))),
            Err(cause) => {
                if full.is_new(&cause) {
                    warn!(%cause, "cannot take a new connection; closing idle ones");
                }
                template.crowded.notify_waiters();
                sleep(Duration::from_millis(20)).await;
            }
        }
        while open.try_join_next().is_some() {}
        // All earlier connections have closed, so the next shortage is logged again.
        if open.len() == 1 && app.web.load().max_connections > 1 {
            full.clear();
        }
    }
    drop(socket);
    let _ = timeout(DRAIN, open.join_all()).await;
}

fn room_for_one_more(app: &App, open: usize) -> Result<Charge, String> {
    let web = app.web.load();
    let memory = &app.connection_memory;
    if open >= web.max_connections {
        return Err(format!("{} connections are open (web.max_connections)", web.max_connections));
    }
    let bytes = if web.tls.is_some() { TLS_BYTES } else { PLAIN_BYTES };
    if open < GUARANTEED_CONNECTIONS {
        return Ok(memory.charge(bytes));
    }
    memory.try_charge(bytes).map_err(|_| format!("one more would take the process over {}", memory.limit()))
}

#[derive(Clone)]
struct Connection {
    app: Arc<App>,
    router: Router,
    crowded: Arc<Notify>,
    stop: watch::Receiver<bool>,
}

impl Connection {
    async fn run(self, stream: TcpStream, _charge: Charge) {
        let _ = stream.set_nodelay(true);
        let client = Arc::new(Client::default());
        let stream = WatchedSocket::new(stream, client.clone(), self.app.stalls.clone());
        client.disconnect.run_until_cancelled(self.serve_tcp(stream, &client)).await;
    }

    /// Makes the TLS handshake first, if the listener has TLS.
    async fn serve_tcp(mut self, stream: WatchedSocket, client: &Client) {
        let web = self.app.web.load_full();
        let Some(tls) = &web.tls else { return self.serve_http(stream, client, web.idle_timeout).await };
        let handshake = tokio::select! {
            handshake = timeout(web.idle_timeout, tls.accept(stream)) => handshake,
            () = crowded_out(&self.crowded) => return,
            _ = self.stop.changed() => return,
        };
        match handshake {
            Ok(Ok(stream)) => self.serve_http(stream, client, web.idle_timeout).await,
            // Not a warning: port scanners and TCP probes end here too.
            Ok(Err(error)) => debug!(%error, "a TLS handshake failed"),
            Err(_) => debug!("a TLS handshake timed out"),
        }
    }

    async fn serve_http(
        mut self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        client: &Client,
        idle_timeout: Duration,
    ) {
        // True while the client waits for us. At all other times we wait for the client.
        let (working, work) = watch::channel(false);
        let router = TowerToHyperService::new(self.router);
        let service = service_fn(|request| {
            let response = router.call(request);
            let working = working.clone();
            async move {
                working.send_replace(true);
                let response = response.await;
                *lock(&client.held) = response
                    .as_ref()
                    .ok()
                    .and_then(|response| response.extensions().get::<HeldScrape>().cloned());
                working.send_replace(false);
                response
            }
        });
        let connection = http1::Builder::new()
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = std::pin::pin!(connection);
        let last_chance = tokio::select! {
            _ = &mut connection => return,
            () = stalled(work.clone(), || sleep(idle_timeout)) => return,
            () = stalled(work.clone(), || crowded_out(&self.crowded)) => CROWDED_READ,
            _ = self.stop.changed() => DRAIN,
        };
        // This closes an idle connection at once, and any other after its response.
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            _ = connection => {}
            () = stalled(work, || sleep(last_chance)) => {}
        }
    }
}

/// Returns once a client has had its time to send a request, and there is no room for a new one.
async fn crowded_out(crowded: &Notify) {
    sleep(CROWDED_IDLE).await;
    crowded.notified().await;
}

/// Returns once `wait` has run to its end with no request being worked on in that time.
async fn stalled<F: Future<Output = ()>>(mut work: watch::Receiver<bool>, wait: impl Fn() -> F) {
    loop {
        let working = *work.borrow_and_update();
        tokio::select! {
            () = wait(), if !working => return,
            _ = work.changed() => {}
        }
    }
}
