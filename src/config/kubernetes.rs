//! A client of the Kubernetes API, from a kubeconfig file or from the pod's service account. Knows no kind
//! of object. No error here quotes a secret.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use kube::config::{Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use crate::sync::lock;

type Connecting = Shared<BoxFuture<'static, Result<Connection, String>>>;

#[derive(Clone)]
struct Connection {
    client: Client,
    url: String,
}

/// It reads its files at the first use, so that a config can be checked outside the cluster.
pub struct ApiServer {
    kubeconfig: Option<PathBuf>,
    connection: Mutex<Option<Connecting>>,
}

impl ApiServer {
    pub fn new(kubeconfig: Option<PathBuf>) -> ApiServer {
        ApiServer { kubeconfig, connection: Mutex::default() }
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        Ok(self.connection().await?.client)
    }

    pub async fn url(&self) -> anyhow::Result<url::Url> {
        Ok(self.connection().await?.url.parse()?)
    }

    /// Makes the next request read the credentials again, and open a new connection.
    pub fn reconnect(&self) {
        // A read that is stuck keeps its place, or each attempt would take another thread.
        lock(&self.connection).take_if(|connecting| connecting.peek().is_some());
    }

    async fn connection(&self) -> anyhow::Result<Connection> {
        let start = || {
            let kubeconfig = self.kubeconfig.clone();
            let task = tokio::task::spawn_blocking(move || connect(kubeconfig.as_deref()));
            async { task.await? }.map(|result| result.map_err(|error| format!("{error:#}"))).boxed().shared()
        };
        let connecting = lock(&self.connection).get_or_insert_with(start).clone();
        connecting.await.map_err(|error| anyhow!(error))
    }
}

fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Connection> {
    let mut config = match kubeconfig {
        Some(path) => from_file(path).with_context(|| format!("cannot use {}", path.display()))?,
        None => Config::incluster()
            .context("found no service account of a pod: outside Kubernetes, give kubeconfig_file")?,
    };
    config.connect_timeout = Some(Duration::from_secs(5));
    // Callers try again by themselves, and the holder of a lease must know when it sent a request.
    config.default_retry = false;
    Ok(Connection { url: config.cluster_url.to_string(), client: Client::try_from(config).map_err(explain)? })
}

fn from_file(path: &Path) -> anyhow::Result<Config> {
    let kubeconfig = match Kubeconfig::read_from(path) {
        Ok(kubeconfig) => kubeconfig,
        Err(KubeconfigError::ReadConfig(error, _)) => bail!(error),
        // The parser's message shows the lines around the mistake.
        Err(_) => bail!("it is not a valid kubeconfig file"),
    };
    let mut clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let names_a_proxy = clusters.any(|cluster| cluster.proxy_url.is_some());
    let mut config = Config::try_from(kubeconfig).map_err(|error| anyhow!("{error}"))?;
    // As for targets, HTTPS_PROXY is ignored.
    config.proxy_url.take_if(|_| !names_a_proxy);
    Ok(config)
}

/// Says what went wrong. For a missing permission, the server's message names the user, verb and resource.
pub fn explain(error: kube::Error) -> anyhow::Error {
    let causes = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    match &error {
        kube::Error::Api(status) if status.code == 403 => {
            anyhow!("{} (a Role must grant this to the service account)", status.message)
        }
        kube::Error::Api(status) => {
            anyhow!("the API server answered HTTP {}: {:.300}", status.code, status.message)
        }
        kube::Error::SerdeError(_) => anyhow!("the API server's reply cannot be read"),
        kube::Error::ProxyProtocolDisabled { .. } | kube::Error::ProxyProtocolUnsupported { .. } => {
            anyhow!("proxy-url in a kubeconfig file is not supported")
        }
        // These quote what a credential plugin printed.
        _ if causes().any(|cause| cause.is::<kube::client::AuthError>()) => {
            anyhow!("cannot get the credentials: is the token file readable, and does the exec plugin work?")
        }
        _ => anyhow!("{}", causes().last().unwrap_or(&error)),
    }
}

/// Checks the name of a namespace or an object, which becomes part of a URL.
pub fn check_name(key: &str, name: &str) -> anyhow::Result<()> {
    let letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid = name.starts_with(letter)
        && name.ends_with(letter)
        && name.chars().all(|c| letter(c) || matches!(c, '-' | '.'));
    ensure!(valid, "{key}: {name:?} is not a Kubernetes name: use lower-case letters, digits and '-'");
    Ok(())
}
