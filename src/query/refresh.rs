//! A value that queries need, and that is loaded again when it is out of date.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::threads::RUNTIME;

pub struct Refreshed<T>(watch::Sender<State<T>>);

struct State<T> {
    /// With the time at which its load began.
    value: Option<(Arc<T>, Instant)>,
    loading_since: Option<Instant>,
}

/// What to do about a value.
pub enum Freshness {
    Fresh,
    /// It will do while the next is loaded.
    Aging,
    Outdated,
}

impl<T: Send + Sync + 'static> Refreshed<T> {
    pub fn new() -> Refreshed<T> {
        Refreshed(watch::Sender::new(State { value: None, loading_since: None }))
    }

    /// Callers share one load, and wait until it has taken `patience`. So a stalled disk or store holds up queries
    /// only once. They then get the old value, if there is one.
    pub async fn get<Load: Future<Output = T> + Send + 'static>(
        &self,
        patience: Duration,
        freshness: impl FnOnce(&T, Duration) -> Freshness,
        load: impl FnOnce(Option<Arc<T>>) -> Load,
    ) -> Option<Arc<T>> {
        let old = self.0.borrow().value.clone();
        let freshness =
            old.as_ref().map_or(Freshness::Outdated, |(value, time)| freshness(value, time.elapsed()));
        let old = old.map(|(value, _)| value);
        if let Freshness::Fresh = freshness {
            return old;
        }
        let mut began = Instant::now();
        let starts_load = self.0.send_if_modified(|state| {
            began = state.loading_since.unwrap_or(began);
            state.loading_since.replace(began).is_none()
        });
        if starts_load {
            let state = self.0.clone();
            let loading = RUNTIME.spawn(load(old.clone()));
            RUNTIME.spawn(async move {
                let new = loading.await.ok().map(|value| (Arc::new(value), began));
                state.send_modify(|state| {
                    *state = State { value: new.or(state.value.take()), loading_since: None }
                });
            });
        }
        if let Freshness::Outdated = freshness {
            let mut states = self.0.subscribe();
            let has_ended = states.wait_for(|state| state.loading_since != Some(began));
            tokio::time::timeout_at((began + patience).into(), has_ended).await.ok();
        }
        self.0.borrow().value.as_ref().map(|(value, _)| value.clone())
    }
}
