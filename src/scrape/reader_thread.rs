//! The threads on which bodies are received and parsed, one for each core.
//!
//! Each has a single-threaded runtime of its own. The sockets of its targets belong to that runtime, and
//! the parser drives it whenever it wants more bytes. So a body goes from the kernel to the parser on one
//! core, with no wake-up and no copy, and a few threads serve any number of targets.
//!
//! Reads take turns, which keeps few buffers in use. A read that stalls or overruns its turn goes on, but
//! the next starts beside it on a spare thread. So no number of slow bodies holds up a healthy one. A small
//! body that has arrived whole needs no turn.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, MutexGuard, Notify, Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::memory::MemoryLimit;

const MAX_THREADS: usize = 8;
const SPARE_STACK_BYTES: usize = 1 << 20;

/// The longest turn. A read that waits an eighth of its turn for one batch has stalled.
const TURN: Duration = Duration::from_millis(256);

/// So many reads run beside each other however short memory is.
const GUARANTEED_READS: usize = 8;
/// When memory is short, a read that has waited this long for one batch gives way to the next.
const STALLED_TOO_LONG: Duration = Duration::from_millis(500);

type Work = Box<dyn FnOnce() + Send>;

pub(super) struct ReaderThread {
    runtime: Runtime,
    work: mpsc::UnboundedSender<Work>,
    /// Has a permit while the thread itself is free.
    free: Semaphore,
    /// Held by the read whose turn it is.
    turn: Mutex<()>,
    /// On the thread itself and on its spare ones.
    reads: AtomicUsize,
    /// Signalled while a read waits for memory.
    crowded: Notify,
}

static THREADS: LazyLock<Vec<OnceLock<io::Result<&'static ReaderThread>>>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (0..cores.min(MAX_THREADS)).map(|_| OnceLock::new()).collect()
});

impl ReaderThread {
    /// The threads in rotation. Each starts when it is first needed and lasts as long as the process.
    pub fn next() -> Result<&'static ReaderThread, &'static io::Error> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        THREADS[NEXT.fetch_add(1, Relaxed) % THREADS.len()].get_or_init(ReaderThread::start).as_ref().copied()
    }

    fn start() -> io::Result<&'static ReaderThread> {
        let (work, mut queue) = mpsc::unbounded_channel::<Work>();
        let thread: &ReaderThread = Box::leak(Box::new(ReaderThread {
            runtime: Builder::new_current_thread().enable_all().thread_name("resolve").build()?,
            work,
            free: Semaphore::new(1),
            turn: Mutex::new(()),
            reads: AtomicUsize::new(0),
            crowded: Notify::new(),
        }));
        std::thread::Builder::new().name("read".to_owned()).spawn(move || {
            while let Some(work) = thread.block_on(queue.recv()) {
                work();
            }
        })?;
        Ok(thread)
    }

    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.runtime.spawn(task)
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// Waits in line. It is safe to give up waiting.
    pub async fn wait_for_turn(&'static self, memory: &MemoryLimit) -> Turn {
        let first_in_line = self.turn.lock().await;
        while self.reads.load(Relaxed) >= GUARANTEED_READS && memory.is_tight_for_clients() {
            self.crowded.notify_waiters();
            sleep(Duration::from_millis(5)).await;
        }
        Turn { thread: self, first_in_line, memory: memory.clone() }
    }
}

/// The right to start a read.
pub(super) struct Turn {
    thread: &'static ReaderThread,
    first_in_line: MutexGuard<'static, ()>,
    memory: MemoryLimit,
}

pub(super) enum RunError {
    NoThread(io::Error),
    Panicked,
}

impl Turn {
    /// Runs blocking work, which may call `block_on`.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(Pace) -> T + Send + 'static,
    ) -> Result<T, RunError> {
        let Turn { thread, first_in_line, memory } = self;
        // The more reads have overrun, the shorter the turn, so that all slow ones add up to about a second.
        let overrun = thread.reads.fetch_add(1, Relaxed);
        let turn = TURN / (1 << (overrun / 2).min(31));
        let stalled = CancellationToken::new();
        let pace = Pace { thread, stall: turn / 8, stalled: stalled.clone(), memory };

        let (done, mut result) = oneshot::channel();
        let free = thread.free.try_acquire().ok();
        let is_free = free.is_some();
        let work = move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(pace)));
            thread.reads.fetch_sub(1, Relaxed);
            drop(free);
            let _ = done.send(result.ok());
        };
        if is_free {
            let _ = thread.work.send(Box::new(work));
        } else {
            let spare =
                std::thread::Builder::new().name("read-spare".to_owned()).stack_size(SPARE_STACK_BYTES);
            if let Err(error) = spare.spawn(work) {
                thread.reads.fetch_sub(1, Relaxed);
                return Err(RunError::NoThread(error));
            }
        }
        // A timer takes a millisecond at least.
        if turn >= Duration::from_millis(1) {
            tokio::select! {
                result = &mut result => return result.ok().flatten().ok_or(RunError::Panicked),
                () = stalled.cancelled() => {}
                () = sleep(turn) => {}
            }
        }
        drop(first_in_line);
        result.await.ok().flatten().ok_or(RunError::Panicked)
    }
}

/// How fast a body must arrive to keep its turn, and to keep its thread when memory is short.
pub(super) struct Pace {
    thread: &'static ReaderThread,
    stall: Duration,
    stalled: CancellationToken,
    memory: MemoryLimit,
}

impl Pace {
    /// Await this while waiting for a batch. It returns, with the limit, only if the read must give way.
    pub async fn falls_behind(&self) -> MemoryLimit {
        sleep(self.stall).await;
        self.stalled.cancel();
        sleep(STALLED_TOO_LONG).await;
        self.thread.crowded.notified().await;
        self.memory.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_one_read_and_the_thread_goes_on() {
        let (thread, memory) = (ReaderThread::start().unwrap(), MemoryLimit::default());
        let crashed = thread.wait_for_turn(&memory).await.run(|_| panic!("on purpose")).await;
        assert!(matches!(crashed, Err::<(), _>(RunError::Panicked)));
        let name =
            thread.wait_for_turn(&memory).await.run(|_| std::thread::current().name().map(str::to_owned));
        assert_eq!(name.await.ok().flatten().as_deref(), Some("read"));
        assert_eq!(thread.reads.load(Relaxed), 0);
    }
}
