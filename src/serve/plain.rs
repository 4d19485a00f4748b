//! Responses that are only a message.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

/// A short message that no browser will take for a page.
pub(super) fn plain(status: StatusCode, message: impl AsRef<str>) -> Response {
    (status, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], format!("{}\n", message.as_ref())).into_response()
}
