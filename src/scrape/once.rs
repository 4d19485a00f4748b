//! A single fetch, for commands that run no scrape loop.

use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};

use super::body::{Body, Deadline};
use super::protocol::{BodyFormat, for_metrics};
use super::reader_thread::ReaderThread;
use crate::config::Files;
use crate::config::address::{Address, shown};
use crate::config::http::{HttpSettings, Proxy, explain};
use crate::config::tls::{self, TlsConfig};
use crate::engine::Framing;
use crate::memory::{Account, MemoryLimit};

/// A JMX endpoint can take minutes to start its answer.
const MAX_SILENCE: Duration = Duration::from_secs(10 * 60);

/// Fetches one scrape with no credentials but the URL's, and the system's authorities. Blocks, as does
/// reading the body.
pub fn open_url(url: &str) -> anyhow::Result<(Box<dyn BufRead + Send>, Framing)> {
    let url = url.parse::<Address>().and_then(|url| url.url("http", "/metrics")).map_err(|e| anyhow!(e))?;
    let open = || {
        let tls = tls::client_config(&TlsConfig::default(), &mut Files::new(Path::new("")))?;
        let http = HttpSettings { tls, credentials: None, proxy: Proxy::None };
        let thread = ReaderThread::next().context("cannot start a thread")?;
        let (format, body) = thread.block_on(async {
            let request = for_metrics(http.get(&http.client()?, &url).await?, &url, None);
            let response = tokio::time::timeout(MAX_SILENCE, request.send()).await;
            let response = response.ok().context("no answer in 10 minutes")?.map_err(explain)?;
            let (format, response) = BodyFormat::of(response)?;
            let charge = Account::new(&MemoryLimit::default()).charge(0);
            anyhow::Ok((format, Body::begin(thread, response, Deadline::Silence(MAX_SILENCE), charge).await))
        })?;
        anyhow::Ok((format.decode(body), format.framing))
    };
    open().with_context(|| shown(&url))
}
