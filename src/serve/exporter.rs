//! Lets checkpoints and replicas stop and start the jobs' scrape loops, and ask them for a response.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::response::Response;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::app::App;
use super::scrape;
use crate::history::History;
use crate::replica::{Exporter, MergedCounters, SavedLoop, ScrapeRequest};
use crate::scrape::Scope;

impl Exporter for App {
    fn stop_loops(&self) -> BoxFuture<'_, Vec<SavedLoop>> {
        Box::pin(async {
            self.process.is_standing_by.store(true, Ordering::SeqCst);
            let jobs = self.jobs.load_full();
            let stopped = join_all(jobs.iter().map(|job| job.stop_loops())).await;
            let mut saved = Vec::new();
            for (job, loops) in jobs.iter().zip(stopped) {
                for (scope, state) in loops {
                    let target = match scope {
                        Scope::Job => None,
                        Scope::Target(name) => Some(name),
                    };
                    saved.push(SavedLoop { job: job.spec().name.clone(), target, state });
                }
            }
            saved
        })
    }

    fn discard_loops(&self) {
        self.process.is_standing_by.store(true, Ordering::SeqCst);
        self.jobs.load().iter().for_each(|job| job.discard_loops());
    }

    fn start_loops(&self, mut saved: Vec<SavedLoop>, age: Duration) -> BoxFuture<'_, Vec<String>> {
        Box::pin(async move {
            let jobs = self.jobs.load_full();
            let mut refusals = Vec::new();
            for job in jobs.iter() {
                let name = job.spec().name.clone();
                let own = saved.extract_if(.., |saved| saved.job == name);
                let own =
                    own.map(|saved| (saved.target.map_or(Scope::Job, Scope::Target), saved.state)).collect();
                refusals.extend(job.replace_loops(own, age).await);
            }
            let lost = saved.iter().filter(|saved| saved.state.has_totals());
            refusals.extend(lost.map(|saved| format!("job {}: there is no such job now", saved.job)));
            refusals.dedup();
            self.process.is_standing_by.store(false, Ordering::SeqCst);
            jobs.iter().for_each(|job| job.maintain());
            refusals
        })
    }

    fn answer(&self, request: ScrapeRequest, counters: MergedCounters) -> BoxFuture<'_, Response> {
        scrape::answer_here(self, request, counters).boxed()
    }

    fn histories(&self) -> Vec<Arc<History>> {
        self.jobs.load().iter().filter_map(|job| job.history()).collect()
    }
}
