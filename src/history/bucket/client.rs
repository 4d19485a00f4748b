//! The requests to a job's folder, each with a time limit.

use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::{Builder, Runtime};

use super::connect::{Variables, connect};
use super::error::cause;
use super::upload::Multipart;
use super::url::BucketUrl;

pub const CONCURRENT_REQUESTS: usize = 8;

/// A request may take this long, and a second more for each [`SLOWEST_RATE`] bytes.
const PATIENCE: Duration = Duration::from_secs(10);
const SLOWEST_RATE: u64 = 256 << 10;

/// Apart from the exporter's, so that TLS for a large block delays no scrape, and a stop can still upload.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("history-bucket").enable_all().build()
});

/// `PREFIX/JOB` in a bucket. Clones share their connections.
#[derive(Clone)]
pub struct Bucket {
    pub(super) s3: AmazonS3,
    /// Its prefix ends in the job's name.
    url: BucketUrl,
    has_keys: bool,
    /// Failed uploads whose parts could not be deleted yet.
    pub(super) unfinished: Arc<Mutex<Vec<Multipart>>>,
}

pub struct Object {
    /// Relative to the job's folder.
    pub name: String,
    pub bytes: u64,
}

impl Bucket {
    /// Checks the process's `AWS_*` variables, and contacts nothing.
    pub fn from_environment(url: &BucketUrl, job: &str) -> anyhow::Result<Bucket> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Bucket::new(url, job, variables)
    }

    /// Without keys among the `variables`, the first request asks the platform for credentials.
    pub fn new(
        url: &BucketUrl,
        job: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> anyhow::Result<Bucket> {
        let variables = Variables::new(variables);
        Ok(Bucket {
            s3: connect(&url.bucket, &variables).context("history.object_store")?,
            url: BucketUrl { bucket: url.bucket.clone(), prefix: url.prefix.clone().join(job) },
            has_keys: variables.has_keys(),
            unfinished: Arc::default(),
        })
    }

    /// Every object in the folder, and in the folders in it. It takes one request for each thousand.
    pub fn list(&self) -> io::Result<Vec<Object>> {
        let folder = format!("{}/", self.url.prefix);
        let mut listing = self.s3.list(Some(&self.url.prefix));
        let mut objects = Vec::new();
        while let Some(found) = self.request("list", 0, listing.try_next())? {
            if let Some(name) = found.location.as_ref().strip_prefix(&folder) {
                objects.push(Object { name: name.to_owned(), bytes: found.size });
            }
        }
        Ok(objects)
    }

    /// The names of the jobs that have a folder under `url`.
    pub fn jobs(url: &BucketUrl) -> anyhow::Result<Vec<String>> {
        let all = Bucket { url: url.clone(), ..Bucket::from_environment(url, "")? };
        let listing = all.request("list", 0, all.s3.list_with_delimiter(Some(&url.prefix)))?;
        Ok(listing.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned).collect())
    }

    /// Exactly that range, in one request. The error is `NotFound` if the object has gone.
    pub fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let length = range.end.saturating_sub(range.start);
        if length == 0 {
            return Ok(Bytes::new());
        }
        let verb = format!("read {name} in");
        let bytes = self.request(&verb, length, self.s3.get_range(&self.path(name), range))?;
        if bytes.len() as u64 != length {
            return Err(io::Error::other(format!("cannot {verb} {self}: it is shorter than was listed")));
        }
        Ok(bytes)
    }

    /// An object that has gone already is no error.
    pub fn delete(&self, names: &[String]) -> io::Result<()> {
        let delete = async |name: &String| match self.s3.delete(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            outcome => outcome,
        };
        let mut deletions = stream::iter(names).map(delete).buffer_unordered(CONCURRENT_REQUESTS);
        while self.request("delete in", 0, deletions.try_next())?.is_some() {}
        Ok(())
    }

    pub(super) fn path(&self, name: &str) -> Path {
        name.split('/').fold(self.url.prefix.clone(), Path::join)
    }

    /// Waits for a request that moves about this many bytes. An error reads `cannot VERB s3://…: CAUSE`.
    pub(super) fn request<T>(
        &self,
        verb: &str,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> io::Result<T> {
        let runtime =
            RUNTIME.as_ref().map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))?;
        let patience = PATIENCE + Duration::from_secs(bytes / SLOWEST_RATE);
        let error = match runtime.block_on(async { tokio::time::timeout(patience, request).await }) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error @ object_store::Error::NotFound { .. })) => {
                io::Error::new(io::ErrorKind::NotFound, cause(&error))
            }
            Ok(Err(error)) => io::Error::other(cause(&error)),
            Err(_) => {
                io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {}s", patience.as_secs()))
            }
        };
        let keys = if self.has_keys {
            ""
        } else {
            ". With no AWS_ACCESS_KEY_ID, the platform must give credentials"
        };
        Err(io::Error::new(error.kind(), format!("cannot {verb} {self}: {error}{keys}")))
    }
}

/// The same folder.
impl PartialEq for Bucket {
    fn eq(&self, other: &Bucket) -> bool {
        self.url == other.url
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(out)
    }
}
