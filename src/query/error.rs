//! A failure, in the form that Prometheus gives it.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::history::QueryError;
use crate::memory::MemoryLimit;
use crate::promql::EvalError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    BadData(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Execution(String),
    /// The same request may work later.
    #[error("{0}")]
    Unavailable(String),
    /// Scrapes or other queries have the memory.
    #[error("{0}")]
    NoMemory(String),
    #[error("{0}")]
    Timeout(String),
    /// The store gave no answer, or one that is not that of a query API.
    #[error("{0}")]
    StoreIsDown(String),
    /// The store's own error.
    #[error("{message}")]
    Refused { status: StatusCode, kind: String, message: String },
    #[error("the query was stopped before it ended")]
    Stopped,
    /// It makes the query wait for a turn among the heavy ones. No client sees it.
    #[error("the query is too heavy for a quick turn")]
    Heavy,
}

impl ApiError {
    pub(super) fn invalid(parameter: &str, cause: impl std::fmt::Display) -> ApiError {
        ApiError::BadData(format!("invalid parameter \"{parameter}\": {cause}"))
    }

    pub fn no_memory(limit: &MemoryLimit) -> ApiError {
        QueryError::no_memory(limit).into()
    }

    fn status_and_kind(&self) -> (StatusCode, &str) {
        match self {
            ApiError::BadData(_) => (StatusCode::BAD_REQUEST, "bad_data"),
            ApiError::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            ApiError::Execution(_) => (StatusCode::UNPROCESSABLE_ENTITY, "execution"),
            ApiError::Timeout(_) => (StatusCode::SERVICE_UNAVAILABLE, "timeout"),
            ApiError::Refused { status, kind, .. } => (*status, kind),
            ApiError::Unavailable(_)
            | ApiError::NoMemory(_)
            | ApiError::StoreIsDown(_)
            | ApiError::Stopped
            | ApiError::Heavy => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, kind) = self.status_and_kind();
        (status, Json(json!({"status": "error", "errorType": kind, "error": self.to_string()})))
            .into_response()
    }
}

impl From<QueryError> for ApiError {
    fn from(error: QueryError) -> ApiError {
        match error {
            QueryError::Stopped => ApiError::Stopped,
            QueryError::NoMemory(_) => ApiError::NoMemory(error.to_string()),
            QueryError::Evaluation(error) => error.into(),
            QueryError::Invalid(cause) => ApiError::BadData(cause),
            QueryError::TooLarge { .. } | QueryError::PastAllowance | QueryError::TooManySeries(_) => {
                ApiError::Execution(error.to_string())
            }
            _ => ApiError::Unavailable(error.to_string()),
        }
    }
}

impl From<EvalError> for ApiError {
    fn from(error: EvalError) -> ApiError {
        match error {
            EvalError::Canceled => ApiError::Stopped,
            EvalError::NoMemory(_) => ApiError::NoMemory(error.to_string()),
            _ => ApiError::Execution(error.to_string()),
        }
    }
}
