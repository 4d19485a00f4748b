//! What must happen as time passes, with no request or reload to prompt it.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use tracing::info;

use super::app::App;
use crate::scrape::Job;

const PERIOD: Duration = Duration::from_secs(1);

pub(super) async fn run(app: Arc<App>) {
    let (mut known_jobs, mut checked) = (Weak::new(), None);
    loop {
        let (jobs, now) = (app.jobs.load_full(), SystemTime::now());
        // A rule that is loaded after its time is logged too, since that is often a slip in the zone.
        let since = checked.filter(|_| known_jobs.ptr_eq(&Arc::downgrade(&jobs)));
        for job in jobs.iter() {
            job.maintain();
            log_expired_rules(job, since, now);
        }
        (known_jobs, checked) = (Arc::downgrade(&jobs), Some(now));
        drop(jobs);
        tokio::time::sleep(PERIOD).await;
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
