//! The threads on which bodies are received and parsed, one for each core.
//!
//! Each has a single-threaded runtime of its own. The sockets of its targets belong to that runtime, and
//! the parser drives it whenever it wants more bytes. So a body goes from the kernel to the parser on one
//! core, with no wake-up and no copy, and a few threads serve any number of targets.
//!
//! A thread reads one body at a time, which keeps few buffers in use. Each read gets a time slice. If it stalls
//! or its slice ends, it goes on, and the next read starts beside it on a spare thread. So no number of slow
//! bodies holds up a healthy one. A small body that has arrived whole is parsed at once, and needs no slice.
//!
//! For example, the bodies of A, B and C begin to arrive at one thread:
//!
//! | Time | What happens |
//! |---|---|
//! | 0 ms | A starts on the thread itself, with a slice of 256 ms. B and C wait |
//! | 10 ms | A's broker stops sending |
//! | 42 ms | A has waited 32 ms, an eighth of its slice, so it has stalled. B starts on a spare thread |
//! | 298 ms | B is large, and its slice ends. C starts on another spare thread |
//!
//! C's slice is 128 ms, since it halves for every two reads that still run. So however many slow reads come
//! first, a read waits for about 2 × (256 + 128 + 64 + …) ms, which is one second.
//!
//! Each running read holds buffers. If memory is short and eight reads run, the ninth waits, and those that have
//! been stalled for 500 ms fail to make room for it.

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

/// The longest time slice. A read that waits an eighth of its slice for one batch has stalled.
const MAX_SLICE: Duration = Duration::from_millis(256);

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
    /// Held by the read whose time slice is running.
    slice: Mutex<()>,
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
            slice: Mutex::new(()),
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
    pub async fn wait_for_slice(&'static self, memory: &MemoryLimit) -> TimeSlice {
        let first_in_line = self.slice.lock().await;
        while self.reads.load(Relaxed) >= GUARANTEED_READS && memory.is_tight_for_clients() {
            self.crowded.notify_waiters();
            sleep(Duration::from_millis(5)).await;
        }
        TimeSlice { thread: self, first_in_line, memory: memory.clone() }
    }
}

/// The right to start a read.
pub(super) struct TimeSlice {
    thread: &'static ReaderThread,
    first_in_line: MutexGuard<'static, ()>,
    memory: MemoryLimit,
}

pub(super) enum RunError {
    NoThread(io::Error),
    Panicked,
}

impl TimeSlice {
    /// Runs blocking work, which may call `block_on`.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(StallWatch) -> T + Send + 'static,
    ) -> Result<T, RunError> {
        let TimeSlice { thread, first_in_line, memory } = self;
        // The slice halves for every two reads that still run.
        let still_running = thread.reads.fetch_add(1, Relaxed);
        let slice = MAX_SLICE / (1 << (still_running / 2).min(31));
        let stalled = CancellationToken::new();
        let watch = StallWatch { thread, stalled_after: slice / 8, stalled: stalled.clone(), memory };

        let (done, mut result) = oneshot::channel();
        let free = thread.free.try_acquire().ok();
        let is_free = free.is_some();
        let work = move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(watch)));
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
        if slice >= Duration::from_millis(1) {
            tokio::select! {
                result = &mut result => return result.ok().flatten().ok_or(RunError::Panicked),
                () = stalled.cancelled() => {}
                () = sleep(slice) => {}
            }
        }
        drop(first_in_line);
        result.await.ok().flatten().ok_or(RunError::Panicked)
    }
}

/// Ends a read's time slice when its body stalls, and the read itself if memory is short too.
pub(super) struct StallWatch {
    thread: &'static ReaderThread,
    stalled_after: Duration,
    stalled: CancellationToken,
    memory: MemoryLimit,
}

impl StallWatch {
    /// Await this while waiting for a batch. It returns, with the limit, only if the read must give way.
    pub async fn must_give_way(&self) -> MemoryLimit {
        sleep(self.stalled_after).await;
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
        let thread = ReaderThread::start().unwrap();
        let memory = MemoryLimit::default();
        let crashed = thread.wait_for_slice(&memory).await.run(|_| panic!("on purpose")).await;
        assert!(matches!(crashed, Err::<(), _>(RunError::Panicked)));
        let name =
            thread.wait_for_slice(&memory).await.run(|_| std::thread::current().name().map(str::to_owned));
        assert_eq!(name.await.ok().flatten().as_deref(), Some("read"));
        assert_eq!(thread.reads.load(Relaxed), 0);
    }
}
