//! Reads a request's body within a time, a size and the memory of connections.

use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::http::StatusCode;
use bytes::Bytes;

use super::app::App;
use crate::history::QueryError;
use crate::memory::Charge;

/// How long a client may take to send its request.
const REQUEST_TIME: Duration = Duration::from_secs(30);

/// `copies` is how many times its size the caller will hold. An error has the status and the cause.
pub(super) async fn read_body(
    app: &App,
    body: Body,
    limit: usize,
    copies: usize,
) -> Result<(Bytes, Charge), (StatusCode, String)> {
    let length = body.size_hint().upper().map_or(limit, |length| limit.min(length as usize));
    let Ok(charge) = app.connection_memory.try_charge(copies * length) else {
        return Err((
            StatusCode::SERVICE_UNAVAILABLE,
            QueryError::no_memory(&app.process.memory).to_string(),
        ));
    };
    match tokio::time::timeout(REQUEST_TIME, to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => Ok((bytes, charge)),
        Ok(Err(_)) => Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is cut short, or over the limit of {limit} bytes"),
        )),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, "the request took too long to arrive".to_owned())),
    }
}
