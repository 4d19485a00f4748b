//! The threads of the query API, and whose turn it is on them.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::error::ApiError;

/// A query is heavy once it reads more samples than this, or takes longer.
const LIGHT_SAMPLES: u64 = 200_000;
const LIGHT_TIME: Duration = Duration::from_secs(1);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("query").on_thread_start(yield_to_scrapes).enable_all();
    builder.build().expect("two threads can be started")
});

/// Light queries spend much of their time waiting for the store, so there may be more of them than cores.
static LIGHT_TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(4 * cores()));
static HEAVY_TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(heavy_turns()));

fn heavy_turns() -> usize {
    (cores() / 2).max(2)
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Elsewhere the call would slow the whole process.
fn yield_to_scrapes() {
    #[cfg(target_os = "linux")]
    rustix::process::nice(10).ok();
}

/// One try at some work.
pub struct Turn {
    pub stop: CancellationToken,
    /// Past this, the work must fail with [`ApiError::Heavy`].
    pub max_samples: u64,
}

impl Turn {
    /// Waits on the thread of the work.
    pub fn wait_for<T>(&self, future: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        RUNTIME.block_on(self.stop.run_until_cancelled(future)).unwrap_or(Err(ApiError::Stopped))
    }
}

/// Tries `work` as a light query. If it turns out to be heavy it starts again when its turn comes, so that it holds
/// neither a thread nor memory while it waits. If other queries leave it no room, its last try is as the only heavy one.
/// Dropping the future stops it.
pub async fn take_turns<T: Send + 'static>(
    work: impl Fn(&Turn) -> Result<T, ApiError> + Send + Sync + 'static,
) -> Result<T, ApiError> {
    let work = Arc::new(work);
    let start = |permit, max_samples| {
        let work = work.clone();
        let stop = CancellationToken::new();
        let turn = Turn { stop: stop.clone(), max_samples };
        async move {
            let _stop_on_drop = stop.drop_guard();
            run_blocking(move || {
                let _permit = permit;
                work(&turn)
            })
            .await
        }
    };
    match tokio::time::timeout(LIGHT_TIME, start(LIGHT_TURNS.acquire().await, LIGHT_SAMPLES)).await {
        Ok(Err(ApiError::Heavy | ApiError::NoMemory(_))) | Err(_) => {}
        Ok(outcome) => return outcome,
    }
    match start(HEAVY_TURNS.acquire().await, u64::MAX).await {
        Err(ApiError::NoMemory(_)) => {
            start(HEAVY_TURNS.acquire_many(heavy_turns() as u32).await, u64::MAX).await
        }
        outcome => outcome,
    }
}

pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    RUNTIME.spawn_blocking(work).await.unwrap_or_else(|_| Err(crashed()))
}

pub fn crashed() -> ApiError {
    ApiError::Execution("the query crashed, which is a bug in promprune".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_query_without_room_is_tried_again_as_the_only_heavy_one() {
        let no_room = || Err(ApiError::NoMemory(String::new()));
        let needs_all_room =
            move |_: &Turn| if HEAVY_TURNS.available_permits() == 0 { Ok(()) } else { no_room() };
        assert!(take_turns(needs_all_room).await.is_ok());
        assert!(matches!(take_turns(move |_| no_room()).await, Err(ApiError::NoMemory(_))));
    }
}
