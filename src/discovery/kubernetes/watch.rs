//! Keeps a store up to date: one list, then watches that each resume where the last one ended.
//!
//! `kube`'s own watcher does not say when a watch works again, which the log and the status page need.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{Request, WatchEvent};
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::meta::{ApiObject, key};
use super::store::Store;
use crate::config::kubernetes::{ApiServer, explain};
use crate::discovery::config::Selector;
use crate::sync::lock;

/// A page is held as text while it is read, and a pod is about 10 kB of it.
const PAGE_SIZE: u32 = 250;
const TIMEOUT: Duration = Duration::from_secs(30);
/// The server ends a watch after this long. One that it does not end has lost its connection.
const WATCH_SECONDS: u32 = 60;
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// The status with which the server says that it no longer has the changes since a version.
const GONE: u16 = 410;
/// The status for a version that it has not reached, as after a restore of its database.
const TOO_NEW: u16 = 504;

#[derive(Clone, PartialEq)]
pub(super) enum Namespace {
    All,
    Own,
    Named(String),
}

/// What the watches of one provider share.
pub(super) struct Watcher<'a> {
    pub server: ApiServer,
    pub namespace: &'a Namespace,
    pub selectors: &'a [Selector],
    /// Notified after each change to a store.
    pub changed: Notify,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: Option<String>,
}

impl Watcher<'_> {
    /// Never returns. While the API server fails, the store keeps its objects and holds the error.
    pub async fn keep_up<T: ApiObject>(&self, store: &Mutex<Store<T::Kept>>) {
        let mut version = None;
        let mut pause = MIN_PAUSE;
        loop {
            let (verb, result) = match &version {
                None => ("list", self.list::<T>(store).await.map(|listed| version = Some(listed))),
                Some(_) => ("watch", self.watch::<T>(store, &mut version).await),
            };
            let Err(error) = result else {
                pause = MIN_PAUSE;
                continue;
            };
            lock(store).error = Some(format!("cannot {verb} {}: {error:#}", T::RESOURCE));
            self.changed.notify_one();
            self.server.reconnect();
            sleep(pause).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    /// Returns the version from which to watch.
    async fn list<T: ApiObject>(&self, store: &Mutex<Store<T::Kept>>) -> anyhow::Result<String> {
        let (label_selector, field_selector) = self.selectors::<T>();
        let mut params =
            ListParams { label_selector, field_selector, ..ListParams::default() }.limit(PAGE_SIZE);
        let mut objects = BTreeMap::new();
        loop {
            let fetch = async {
                let client = self.server.client().await?;
                let request = self.request::<T>(&client).list(&params)?;
                client.request_text(request).await.map_err(explain)
            };
            let text = timeout_at(Instant::now() + TIMEOUT, fetch).await.ok().context("timed out")??;
            let page: Page<T> = serde_json::from_str(&text).ok().context("the reply is not a list")?;
            objects.extend(page.items.into_iter().flatten().map(|object| (key_of(&object), object.keep())));
            params.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                lock(store).replace(objects);
                self.changed.notify_one();
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Follows one watch to its end. It moves `version` on, or clears it if a new list is needed.
    async fn watch<T: ApiObject>(
        &self,
        store: &Mutex<Store<T::Kept>>,
        version: &mut Option<String>,
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        let (label_selector, field_selector) = self.selectors::<T>();
        let params = WatchParams { label_selector, field_selector, ..WatchParams::default() };
        let params = params.timeout(WATCH_SECONDS);
        let open = async {
            let client = self.server.client().await?;
            let request =
                self.request::<T>(&client).watch(&params, version.as_deref().unwrap_or_default())?;
            anyhow::Ok(client.request_events::<T>(request).await)
        };
        let events = match timeout_at(started + TIMEOUT, open).await.ok().context("timed out")?? {
            Ok(events) => events,
            Err(error) => {
                version.take_if(
                    |_| matches!(&error, kube::Error::Api(status) if matches!(status.code, GONE | TOO_NEW)),
                );
                return Err(explain(error));
            }
        };
        lock(store).error = None;
        self.changed.notify_one();

        let mut events = pin!(events);
        let deadline = started + Duration::from_secs(WATCH_SECONDS.into()) + TIMEOUT;
        while let Some(event) = timeout_at(deadline, events.next()).await.ok().context("timed out")? {
            match event.map_err(explain)? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    *version = Some(object.metadata().resource_version.clone());
                    lock(store).insert(key_of(&object), object.keep());
                }
                WatchEvent::Deleted(object) => {
                    *version = Some(object.metadata().resource_version.clone());
                    lock(store).remove(key_of(&object));
                }
                WatchEvent::Bookmark(bookmark) => *version = Some(bookmark.metadata.resource_version),
                WatchEvent::Error(status) => {
                    *version = None;
                    match status.code {
                        GONE => break,
                        _ => return Err(explain(kube::Error::Api(status))),
                    }
                }
            }
            self.changed.notify_one();
        }
        // A server that ends every watch at once is not asked in a tight loop.
        sleep_until(started + MIN_PAUSE).await;
        Ok(())
    }

    fn request<T: ApiObject>(&self, client: &kube::Client) -> Request {
        let scope = match self.namespace {
            Namespace::All => String::new(),
            Namespace::Own => format!("/namespaces/{}", client.default_namespace()),
            Namespace::Named(name) => format!("/namespaces/{name}"),
        };
        Request::new(format!("{}{scope}/{}", T::API, T::RESOURCE))
    }

    /// The label selector and the field selector.
    fn selectors<T: ApiObject>(&self) -> (Option<String>, Option<String>) {
        let selector = self.selectors.iter().find(|selector| selector.role == T::KIND);
        selector.map_or((None, None), |selector| (selector.label.clone(), selector.field.clone()))
    }
}

fn key_of(object: &impl ApiObject) -> String {
    key(&object.metadata().namespace, &object.metadata().name)
}
