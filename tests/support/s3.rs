//! As much of S3 as history uses, in memory. It can be down, and it counts its requests.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use promprune::history::Bucket;
use tokio::sync::oneshot;

pub const BUCKET: &str = "metrics";
/// For `history.object_store`. A job's objects then start with `promprune/JOB/`.
pub const URL: &str = "s3://metrics/promprune";
pub const ACCESS_KEY: &str = "hunter2-key";
pub const SECRET_KEY: &str = "hunter2-secret";

const PAGE: usize = 1000;

/// Keys and an endpoint. Without both, a client would look for its cloud.
pub fn variables(endpoint: SocketAddr) -> [(String, String); 3] {
    assert!(endpoint.ip().is_loopback());
    [
        ("AWS_ACCESS_KEY_ID".to_owned(), ACCESS_KEY.to_owned()),
        ("AWS_SECRET_ACCESS_KEY".to_owned(), SECRET_KEY.to_owned()),
        ("AWS_ENDPOINT_URL".to_owned(), format!("http://{endpoint}")),
    ]
}

/// A client for a job's folder under [`URL`].
pub fn bucket(endpoint: SocketAddr, job: &str) -> Bucket {
    Bucket::new(&URL.parse().unwrap(), job, variables(endpoint)).unwrap()
}

/// Gives a command those variables, in place of any that the test has inherited.
pub fn use_endpoint(command: &mut Command, endpoint: SocketAddr) -> &mut Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
        command.env_remove(name);
    }
    command.envs(variables(endpoint))
}

/// Is given a request's method and key, and says whether it fails.
type Failing = Box<dyn FnMut(&Method, &str) -> bool + Send>;

#[derive(Default)]
struct Contents {
    objects: BTreeMap<String, Bytes>,
    /// The parts of each upload that is neither completed nor aborted.
    uploads: BTreeMap<String, BTreeMap<usize, Bytes>>,
    requests: Vec<String>,
    failing: Option<Failing>,
}

/// Stops when it is dropped.
pub struct S3 {
    pub address: SocketAddr,
    contents: Arc<Mutex<Contents>>,
    _stop: oneshot::Sender<()>,
}

impl S3 {
    pub fn start() -> S3 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (stop, stopped) = oneshot::channel();
        let s3 = S3 { address: listener.local_addr().unwrap(), contents: Arc::default(), _stop: stop };
        let routes = axum::Router::new().route("/{*path}", any(answer)).layer(DefaultBodyLimit::disable());
        let routes = routes.with_state(s3.contents.clone());
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let _context = runtime.enter();
            runtime.spawn(
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).into_future(),
            );
            runtime.block_on(stopped).ok();
        });
        s3
    }

    pub fn bucket(&self, job: &str) -> Bucket {
        bucket(self.address, job)
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    /// While it is down, every request gets a 503.
    pub fn set_down(&self, is_down: bool) {
        self.fail(move |_, _| is_down);
    }

    /// Chooses the requests that get a 503, by their method and key. A listing's key is empty.
    pub fn fail(&self, failing: impl FnMut(&Method, &str) -> bool + Send + 'static) {
        self.contents().failing = Some(Box::new(failing));
    }

    /// Each request since the last call, as `METHOD KEY`.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.contents().requests)
    }

    pub fn objects(&self) -> BTreeMap<String, Bytes> {
        self.contents().objects.clone()
    }

    pub fn put(&self, key: &str, content: impl Into<Bytes>) {
        self.contents().objects.insert(key.to_owned(), content.into());
    }

    pub fn remove(&self, key: &str) {
        self.contents().objects.remove(key).unwrap();
    }

    pub fn unfinished_uploads(&self) -> usize {
        self.contents().uploads.len()
    }
}

async fn answer(
    State(contents): State<Arc<Mutex<Contents>>>,
    Path(path): Path<String>,
    Query(query): Query<BTreeMap<String, String>>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut contents = contents.lock().unwrap();
    let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
    contents.requests.push(format!("{method} {key}"));
    // As in S3, an error repeats parts of the request.
    let authorization = headers.get(header::AUTHORIZATION).map_or("", |value| value.to_str().unwrap());
    let error = |status: StatusCode, code: &str| {
        (status, format!("<Error><Code>{code}</Code><Message>{authorization}</Message></Error>"))
            .into_response()
    };
    if contents.failing.as_mut().is_some_and(|failing| failing(&method, key)) {
        return error(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable");
    }
    if !authorization.contains(&format!("Credential={ACCESS_KEY}/")) {
        return error(StatusCode::FORBIDDEN, "InvalidAccessKeyId");
    }
    if bucket != BUCKET {
        return error(StatusCode::NOT_FOUND, "NoSuchBucket");
    }
    let response = match method {
        _ if query.contains_key("uploads") || query.contains_key("uploadId") => {
            contents.upload_in_parts(&method, key, &query, body)
        }
        Method::GET if key.is_empty() => Some(contents.list(&query).into_response()),
        Method::GET => contents.objects.get(key).map(|object| read(object, &headers)),
        Method::PUT => {
            contents.objects.insert(key.to_owned(), body);
            Some(().into_response())
        }
        Method::DELETE => {
            contents.objects.remove(key);
            Some(StatusCode::NO_CONTENT.into_response())
        }
        _ => return error(StatusCode::NOT_IMPLEMENTED, "NotImplemented"),
    };
    match response {
        Some(response) => ([(header::ETAG, "\"0\"")], response).into_response(),
        None => error(StatusCode::NOT_FOUND, "NoSuchKey"),
    }
}

fn read(object: &Bytes, headers: &HeaderMap) -> Response {
    let range = headers[header::RANGE].to_str().unwrap().strip_prefix("bytes=").unwrap();
    let (first, last) = range.split_once('-').unwrap();
    let first: usize = first.parse().unwrap();
    if first >= object.len() {
        return StatusCode::RANGE_NOT_SATISFIABLE.into_response();
    }
    let last = last.parse::<usize>().unwrap().min(object.len() - 1);
    let range = [(header::CONTENT_RANGE, format!("bytes {first}-{last}/{}", object.len()))];
    (StatusCode::PARTIAL_CONTENT, range, object.slice(first..=last)).into_response()
}

impl Contents {
    fn list(&self, query: &BTreeMap<String, String>) -> String {
        let prefix = query.get("prefix").map_or("", String::as_str);
        let from = query.get("continuation-token").map_or(prefix, String::as_str);
        let mut objects =
            self.objects.range(from.to_owned()..).take_while(|(key, _)| key.starts_with(prefix));
        if query.contains_key("delimiter") {
            let folders = objects.filter_map(|(key, _)| Some(key[prefix.len()..].split_once('/')?.0));
            let entry =
                |folder| format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>");
            let page = String::from_iter(BTreeSet::from_iter(folders).into_iter().map(entry));
            return format!("<ListBucketResult>{page}</ListBucketResult>");
        }
        let mut page = String::new();
        for (key, content) in objects.by_ref().take(PAGE) {
            page += &format!("<Contents><Key>{key}</Key><Size>{}</Size>", content.len());
            page += "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>";
        }
        if let Some((key, _)) = objects.next() {
            page += &format!("<NextContinuationToken>{key}</NextContinuationToken>");
        }
        format!("<ListBucketResult>{page}</ListBucketResult>")
    }

    /// `None` if there is no such upload.
    fn upload_in_parts(
        &mut self,
        method: &Method,
        key: &str,
        query: &BTreeMap<String, String>,
        body: Bytes,
    ) -> Option<Response> {
        let text = match (method, query.get("uploadId")) {
            (_, None) => {
                let id = fastrand::u64(..).to_string();
                self.uploads.insert(id.clone(), BTreeMap::new());
                format!(
                    "<InitiateMultipartUploadResult><UploadId>{id}</UploadId></InitiateMultipartUploadResult>"
                )
            }
            (&Method::PUT, Some(id)) => {
                self.uploads.get_mut(id)?.insert(query["partNumber"].parse().unwrap(), body);
                String::new()
            }
            (&Method::POST, Some(id)) => {
                let parts = Vec::from_iter(self.uploads.remove(id)?.into_values());
                self.objects.insert(key.to_owned(), parts.concat().into());
                "<CompleteMultipartUploadResult><ETag>0</ETag></CompleteMultipartUploadResult>".to_owned()
            }
            (_, Some(id)) => self.uploads.remove(id).map(|_| String::new())?,
        };
        Some(text.into_response())
    }
}
