//! The threads on which bodies are received and parsed.
//!
//! A lane is one thread with a single-threaded runtime of its own. The sockets of its targets belong to
//! that runtime, and the parser drives it whenever it wants more bytes. So a body goes from the kernel to
//! the parser on one core, with no wake-up and no copy, and a few threads serve any number of targets.
//! Waiting for a target to start its answer takes no thread at all.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit, mpsc, oneshot};

const MAX_LANES: usize = 8;

/// How long a read has its lane to itself. After that the next one starts on a spare thread, so that a
/// body that drips, or never ends, holds up no other.
const TURN: Duration = Duration::from_millis(256);

/// The reads that one lane runs at once.
const MAX_READS: usize = 128;

type Work = Box<dyn FnOnce() + Send>;

pub(super) struct Lane {
    pub runtime: Runtime,
    work: mpsc::UnboundedSender<Work>,
    /// Has a permit while the lane's own thread is free.
    own_thread: Semaphore,
    reads: Semaphore,
    turn: Mutex<()>,
}

static LANES: LazyLock<Vec<OnceLock<io::Result<&'static Lane>>>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (0..cores.min(MAX_LANES)).map(|_| OnceLock::new()).collect()
});

impl Lane {
    /// The lanes in rotation. Each starts when it is first needed and lasts as long as the process.
    pub fn next() -> io::Result<&'static Lane> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let lane = LANES[NEXT.fetch_add(1, Ordering::Relaxed) % LANES.len()].get_or_init(Lane::start);
        lane.as_ref().copied().map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))
    }

    fn start() -> io::Result<&'static Lane> {
        let (work, mut queue) = mpsc::unbounded_channel::<Work>();
        let lane: &Lane = Box::leak(Box::new(Lane {
            runtime: Builder::new_current_thread().enable_all().thread_name("read-spare").build()?,
            work,
            own_thread: Semaphore::new(1),
            reads: Semaphore::new(MAX_READS),
            turn: Mutex::new(()),
        }));
        std::thread::Builder::new().name("read".to_owned()).spawn(move || {
            while let Some(work) = lane.runtime.block_on(queue.recv()) {
                // The caller hears of a panic through its channel; the lane has other targets to serve.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            }
        })?;
        Ok(lane)
    }

    /// Waits in line. It is safe to give up waiting.
    pub async fn turn(&'static self) -> Turn {
        let first_in_line = self.turn.lock().await;
        Turn { lane: self, first_in_line, _read: self.reads.acquire().await.ok() }
    }
}

/// The right to start a read.
pub(super) struct Turn {
    lane: &'static Lane,
    first_in_line: MutexGuard<'static, ()>,
    _read: Option<SemaphorePermit<'static>>,
}

impl Turn {
    /// Runs blocking work, which may call `block_on` on the lane's runtime. `None` if it panicked.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let lane = self.lane;
        let (done, mut outcome) = oneshot::channel();
        let own_thread = lane.own_thread.try_acquire().ok();
        let on_own_thread = own_thread.is_some();
        let work = move || {
            let result = work();
            drop(own_thread);
            let _ = done.send(result);
        };
        if on_own_thread {
            let _ = lane.work.send(Box::new(work));
        } else {
            lane.runtime.spawn_blocking(work);
        }
        // The more reads have overrun, the shorter the turn, so that many slow targets add up to little.
        let overrun = (MAX_READS - lane.reads.available_permits()).saturating_sub(1);
        let turn = TURN / (1 << (overrun / 2).min(6));
        if let Ok(result) = tokio::time::timeout(turn, &mut outcome).await {
            return result.ok();
        }
        drop(self.first_in_line);
        outcome.await.ok()
    }
}
