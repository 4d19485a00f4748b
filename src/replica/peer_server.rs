//! Answers the other replicas, on a port of its own. Whoever is not listed in the Lease gets nothing.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::answer::answer_forwarded;
use super::driver::Replica;
use super::exporter::{Exporter, ScrapeRequest};
use super::history::answer_history;
use super::peer_client::{ALIVE, CHECKPOINT, ELAPSED, HISTORY, SCRAPE, URI, elapsed};
use super::peer_tls::key_of;
use super::record::Key;

/// For the handshake, and for reading the Lease again if it did not list the client.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(3);
/// Connections that have not shown yet whose they are. Those of replicas are not limited.
const MAX_UNKNOWN: usize = 128;
/// A connection takes requests for this long. Then the client has to prove again that it is a replica.
const REUSE_TIME: Duration = Duration::from_secs(60);
/// This frees a response that a frozen replica has stopped reading.
const LAST_RESPONSE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Never returns.
pub(super) async fn serve_peers(socket: TcpListener, replica: Arc<Replica>, exporter: Arc<dyn Exporter>) {
    let permits = Arc::new(Semaphore::new(MAX_UNKNOWN));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, client)) = socket.accept().await else {
            // Most likely there are no file descriptors left.
            sleep(Duration::from_millis(20)).await;
            continue;
        };
        let replica = replica.clone();
        let exporter = exporter.clone();
        tokio::spawn(async move {
            if let Err(error) = serve_peer(stream, permit, &replica, &*exporter).await {
                debug!(%client, %error, "closed a connection to the replicas' port");
            }
        });
    }
}

async fn serve_peer(
    stream: TcpStream,
    permit: OwnedSemaphorePermit,
    replica: &Replica,
    exporter: &dyn Exporter,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let admit = async {
        let stream = replica.acceptor.accept(stream).await?;
        let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let client = presented.and_then(|key| key_of(key)).context("it has no key")?;
        replica.wait_for_member(client).await;
        anyhow::Ok((stream, client))
    };
    let admitted = timeout(ADMISSION_TIMEOUT, admit).await;
    drop(permit);
    let (stream, client) = admitted.ok().context("it did not prove to be a replica")??;
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(respond(request, client, replica, exporter).await)
    });
    let mut connection = pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    if let Ok(outcome) = timeout(REUSE_TIME, &mut connection).await {
        return Ok(outcome?);
    }
    connection.as_mut().graceful_shutdown();
    Ok(timeout(LAST_RESPONSE_TIMEOUT, connection).await??)
}

async fn respond(
    request: Request<Incoming>,
    client: Key,
    replica: &Replica,
    exporter: &dyn Exporter,
) -> Response {
    let (request, body) = request.into_parts();
    match request.uri.path() {
        ALIVE => StatusCode::OK.into_response(),
        CHECKPOINT => match replica.offered_checkpoint() {
            Some(offer) => {
                let age = offer.age.at(Instant::now()).as_millis().to_string();
                let pieces: Vec<_> = offer.pieces.iter().cloned().map(Ok::<_, Infallible>).collect();
                ([(ELAPSED, age)], Body::from_stream(futures_util::stream::iter(pieces))).into_response()
            }
            None => StatusCode::NOT_FOUND.into_response(),
        },
        HISTORY => answer_history(replica, exporter, client, Body::new(body)).await,
        SCRAPE => {
            let uri = request.headers.get(URI).and_then(|uri| uri.as_bytes().try_into().ok());
            let arrived = elapsed(&request.headers).and_then(|waited| Instant::now().checked_sub(waited));
            let Some((uri, arrived)) = uri.zip(arrived) else {
                return StatusCode::BAD_REQUEST.into_response();
            };
            answer_forwarded(replica, exporter, ScrapeRequest { uri, headers: request.headers }, arrived)
                .await
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}
