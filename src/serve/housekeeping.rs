//! What must happen as time passes, with no request or reload to prompt it.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use tokio::time::Instant;
use tracing::info;

use super::app::App;
use crate::memory::{MemoryLimit, release_free_memory};
use crate::scrape::Job;

const PERIOD: Duration = Duration::from_secs(1);

pub(super) async fn run(app: Arc<App>) {
    let mut known_jobs = Weak::new();
    let mut checked = None;
    let mut release = Release::default();
    loop {
        // First, so that what the jobs let go of in the last pass has been freed by now.
        if release.is_due(app.process.memory.charged() + app.process.memory.spare_held()) {
            let _ = tokio::task::spawn_blocking(release_free_memory).await;
        }
        let jobs = app.jobs.load_full();
        let now = SystemTime::now();
        // A rule that is loaded after its time is logged too, since that is often a mistake in the time zone.
        let since = if known_jobs.ptr_eq(&Arc::downgrade(&jobs)) { checked } else { None };
        for job in jobs.iter() {
            job.maintain();
            log_expired_rules(job, since, now);
        }
        known_jobs = Arc::downgrade(&jobs);
        checked = Some(now);
        drop(jobs);
        tokio::time::sleep(PERIOD).await;
    }
}

/// Keeps `limit` at what is `available`, since a running container can be resized.
pub(super) async fn follow_limit(limit: MemoryLimit, available: fn() -> Option<usize>) {
    const EVERY: Duration = Duration::from_secs(2);
    loop {
        if let Ok(Some(bytes)) = tokio::task::spawn_blocking(available).await
            && bytes != limit.bytes()
        {
            limit.resize(bytes);
            info!(memory_limit = %ByteSize(bytes as u64), "the container's memory limit has changed");
        }
        tokio::time::sleep(EVERY).await;
    }
}

/// Decides when freed memory goes back to the system. Doing so after each scrape would only make the next
/// one fetch the same pages again.
#[derive(Default)]
struct Release {
    last: Option<Instant>,
    /// Since `last`.
    peak_charged: usize,
}

impl Release {
    fn is_due(&mut self, charged: usize) -> bool {
        const EVERY: Duration = Duration::from_secs(60);
        const LARGE_FALL: usize = 16 << 20;
        self.peak_charged = self.peak_charged.max(charged);
        let has_fallen = self.peak_charged - charged > LARGE_FALL.max(charged);
        let is_due = has_fallen || self.last.is_none_or(|last| last.elapsed() >= EVERY);
        if is_due {
            *self = Release { last: Some(Instant::now()), peak_charged: charged };
        }
        is_due
    }
}

fn log_expired_rules(job: &Job, since: Option<SystemTime>, now: SystemTime) {
    let spec = job.spec();
    for rule in &spec.plan.rules {
        if rule.has_expired(now) && !since.is_some_and(|since| rule.has_expired(since)) {
            info!(job = spec.name, rule = rule.name, "the rule has expired, and matches nothing");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn what_may_be_charged_follows_the_container_up_and_down() {
        static CONTAINER: AtomicUsize = AtomicUsize::new(0);
        let limit = MemoryLimit::new(256 << 20);
        CONTAINER.store(limit.bytes(), SeqCst);
        tokio::spawn(follow_limit(limit.clone(), || Some(CONTAINER.load(SeqCst))));
        let mut share = limit.share();
        for (mebibytes, has_room) in [(512, true), (128, false)] {
            CONTAINER.store(mebibytes << 20, SeqCst);
            let followed = async {
                while limit.bytes() != mebibytes << 20 {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(60), followed).await.unwrap();
            assert_eq!(limit.chargeable(), MemoryLimit::new(mebibytes << 20).chargeable());
            assert_eq!(share.try_resize(300 << 20).is_ok(), has_room);
        }
    }
}
