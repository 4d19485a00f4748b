//! Starts and stops the exporter.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::app::App;
use super::bind::bind;
use super::config::{Origin, ParsedConfig};
use super::reload::{Reloader, Request};
use super::settings::{Settings, SettingsLayer};
use super::setup::{Inherited, Setup};
use super::signals::{Signal, Signals};
use super::{housekeeping, listener, query};
use crate::memory::{self, MemoryLimit};
use crate::replica::{Continuity, Exporter};
use crate::scrape::Process;

/// What the histories of all jobs together get at a stop, for their last rounds.
const HISTORY_FLUSH_TIME: Duration = Duration::from_secs(2);
/// For the other replicas and the bucket to get them. A pod's disk may end with it.
const HISTORY_UPLOAD_TIME: Duration = Duration::from_secs(8);

/// A running exporter with a runtime of its own, so its methods are for threads outside any runtime.
/// Dropping it stops it at once.
pub struct Server {
    app: Arc<App>,
    reloads: mpsc::UnboundedSender<Request>,
    stop: watch::Sender<bool>,
    listening: JoinHandle<()>,
    runtime: Runtime,
}

impl Server {
    /// Loads the config and listens on `listen`, whatever address the config has. Port 0 picks a free one.
    pub fn start(origin: Origin, listen: &str) -> anyhow::Result<Server> {
        let config = ParsedConfig::read(origin)?;
        let flags = SettingsLayer { listen: Some(listen.to_owned()), ..SettingsLayer::default() };
        let settings = Settings::layer(&config.settings, &flags)?;
        Server::start_with(config, &settings)
    }

    /// As [`Server::start`], for a caller that has already read the config.
    pub fn start_with(config: ParsedConfig, settings: &Settings) -> anyhow::Result<Server> {
        Server::start_in(new_runtime()?, config, settings)
    }

    /// Starts, and then does what [`Server::run_until_signal`] does. A signal that comes during the start waits for
    /// its end, since the checkpoint is removed when it is read, and only a clean stop writes it again.
    pub fn run(config: ParsedConfig, settings: &Settings) -> anyhow::Result<()> {
        let runtime = new_runtime()?;
        let signals = catch_signals(&runtime)?;
        Server::start_in(runtime, config, settings)?.obey(signals)
    }

    fn start_in(runtime: Runtime, config: ParsedConfig, settings: &Settings) -> anyhow::Result<Server> {
        let listen = &settings.listen;
        let memory =
            settings.memory_limit.or_else(memory::available).map(MemoryLimit::new).unwrap_or_default();
        let origin = config.origin.clone();
        let setup = Setup::new(config, Inherited::default(), &memory)?;
        setup.check_state_dir(settings.state_dir.as_deref())?;
        for path in BTreeSet::from_iter(setup.blank_rule_files()) {
            warn!(path = %path.display(), "the rule file is empty, so it drops and merges nothing");
        }
        // Nothing is scraped until it is known which totals to continue.
        let is_standing_by = Arc::new(true.into());
        let is_replica = setup.replicas.is_some();
        let process = Process {
            memory,
            state_dir: settings.state_dir.clone(),
            is_replica,
            is_standing_by,
            ..Process::default()
        };
        // Each target and each client takes a file, and the usual soft limit is only 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            warn!(%error, "cannot raise the limit on open files");
        }
        let entered = runtime.enter();
        let socket = bind(listen)
            .and_then(TcpListener::from_std)
            .with_context(|| format!("cannot listen on {listen} (--listen sets another address)"))?;
        let open = Continuity::open(settings.state_dir.as_deref(), setup.replicas.as_ref(), &process.memory);
        let (continuity, opened) = runtime.block_on(open)?;
        let app = Arc::new(App::start(&setup, socket.local_addr()?, process, continuity));
        // It reads the files now, because a restore can take seconds, and a change in that time must count.
        let reloader = Reloader::new(app.clone(), origin, setup);
        runtime.block_on(app.continuity.start(opened, app.clone()));
        let (reloads, requests) = mpsc::unbounded_channel();
        runtime.spawn(reloader.run(requests));
        runtime.spawn(housekeeping::run(app.clone()));
        runtime.spawn(query::watch_store_rules(app.clone()));
        if settings.memory_limit.is_none() {
            runtime.spawn(housekeeping::follow_limit(app.process.memory.clone(), memory::available));
        }
        runtime.spawn(app.stalls.clone().enforce(app.process.memory.clone()));
        let (stop, stopping) = watch::channel(false);
        let listening = runtime.spawn(listener::serve(socket, app.clone(), stopping));
        drop(entered);
        Ok(Server { app, reloads, stop, listening, runtime })
    }

    pub fn address(&self) -> SocketAddr {
        self.app.address
    }

    /// Such as `http://127.0.0.1:9779`.
    pub fn url(&self) -> String {
        format!("{}://{}", self.app.web.load().scheme(), self.address())
    }

    /// Reloads now. After an error the old config keeps serving.
    pub fn reload(&self) -> anyhow::Result<()> {
        let (request, outcome) = oneshot::channel();
        let _ = self.reloads.send(request);
        outcome.blocking_recv().context("the server has stopped")?.map_err(|error| anyhow!(error))
    }

    /// Logs the address, then serves until SIGTERM or Ctrl-C, and reloads on SIGHUP. Responses in progress
    /// get some seconds to finish, unless the signal comes again.
    pub fn run_until_signal(self) -> anyhow::Result<()> {
        let signals = catch_signals(&self.runtime)?;
        self.obey(signals)
    }

    fn obey(mut self, mut signals: Signals) -> anyhow::Result<()> {
        let url = self.url();
        self.runtime.block_on(async {
            // Only now, since whoever waits for this line may send a signal next.
            info!(version = env!("CARGO_PKG_VERSION"), "listening on {url}");
            while signals.next().await == Signal::Reload {
                let _ = self.reloads.send(oneshot::channel().0);
            }
            info!("stopping");
            let finish = async {
                self.app.continuity.hand_over().await;
                self.stop.send_replace(true);
                let _ = (&mut self.listening).await;
            };
            tokio::select! {
                () = finish => {}
                _ = async { while signals.next().await == Signal::Reload {} } => {
                    // No response may follow the checkpoint.
                    self.listening.abort();
                    let _ = (&mut self.listening).await;
                }
            }
        });
        let saved = self.runtime.block_on(self.app.continuity.save(&*self.app));
        // After the checkpoint, and briefly: history's disk may have stalled.
        let deadline = Instant::now() + HISTORY_FLUSH_TIME;
        for history in self.app.histories() {
            history.flush(deadline.saturating_duration_since(Instant::now()));
        }
        let deadline = Instant::now() + HISTORY_UPLOAD_TIME;
        for history in self.app.histories() {
            history.peers().finish_copies(deadline.saturating_duration_since(Instant::now()));
            history.finish_uploads(deadline.saturating_duration_since(Instant::now()));
        }
        // A name look-up that hangs must not hold up the exit.
        self.runtime.shutdown_background();
        saved
    }
}

fn catch_signals(runtime: &Runtime) -> anyhow::Result<Signals> {
    let _entered = runtime.enter();
    Signals::new().context("cannot catch signals")
}

/// One worker is enough: it moves finished responses, and commits only small rounds. The rest runs elsewhere.
fn new_runtime() -> std::io::Result<Runtime> {
    memory::tune_allocator();
    Builder::new_multi_thread()
        .worker_threads(1)
        // `memory_limit` bounds these threads. Stalled clients could use up a small, fixed number.
        .max_blocking_threads(1 << 16)
        .thread_name("serve")
        .enable_all()
        .build()
}
