//! The history of two replicas through restarts, kills, lost disks and an outage of the bucket, beside a Prometheus
//! that scrapes the brokers itself.
//!
//! The two never scrape at the same moment. So the brokers stand still for a *step*, until both have seen them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use promprune::history::remote_read::{self, LEFT_OUT_HEADER};
use promprune::history::{Query, TimeRange, Timestamp};
use serde_json::json;
use tempfile::TempDir;

use super::outage_seconds;
use super::rig::{BROKERS, GAUGE, History, Replica, Rig};
use crate::harness::{Prometheus, Release, Seaweed, eventually, eventually_ok, now, scrape_config};
use crate::support::exporter::Exporter;
use crate::support::http;

/// With the name.
type Labels = BTreeMap<String, String>;

/// The bits of each series' value in each round. `None` is a stale marker.
type Answer = BTreeMap<Labels, BTreeMap<Timestamp, Option<u64>>>;

struct Step {
    start: Timestamp,
    /// What the raw Prometheus stored.
    values: BTreeMap<Labels, u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Disk {
    Kept,
    Deleted,
}

struct Trial {
    raw: Prometheus,
    /// Scrapes the replicas' Service.
    slim: Prometheus,
    steps: Vec<Step>,
    /// When each holder was killed.
    kills: Vec<f64>,
    rig: Rig,
}

#[test]
fn each_replica_has_every_sample_without_a_bucket() {
    let mut trial = Trial::start(History::OnDisks);
    trial.restart_both(Disk::Kept);
    trial.restart_both(Disk::Deleted);
    trial.kill_the_holder(Disk::Kept);
    trial.kill_the_holder(Disk::Deleted);
    trial.compare();
}

#[test]
fn each_replica_has_every_sample_with_a_bucket_that_fails() {
    let mut seaweed = Seaweed::start();
    let mut trial = Trial::start(History::InBucket(seaweed.address));
    trial.restart_both(Disk::Deleted);
    trial.kill_the_holder(Disk::Kept);

    seaweed.stop();
    let outage_began = now();
    trial.step();
    // Both disks go with rounds that the bucket has never seen.
    trial.kill_the_holder(Disk::Deleted);
    trial.restart_both(Disk::Deleted);
    while now() < outage_began + outage_seconds() {
        trial.step();
    }
    trial.compare();
    seaweed.start_again();
    println!("the bucket was down for {:.0} s", now() - outage_began);

    // With both disks lost at once, the bucket alone has the past.
    let before = trial.compare();
    eventually("the bucket to have all rounds", || trial.has_uploaded_all().then_some(()));
    for replica in trial.rig.replicas.drain(..) {
        trial.rig.service.remove(replica.exporter.address());
    }
    trial.rig.add_replica();
    let (answer, _) = eventually_ok(|| read(&trial.rig.replicas[0].exporter, trial.range()));
    assert!(answer == before, "the bucket does not have what the replicas had");
}

impl Trial {
    fn start(history: History) -> Trial {
        let rig = Rig::start(history);
        let raw = json!([{"job_name": "broker", "static_configs": [{"targets": rig.brokers}]}]);
        let slim = json!([scrape_config("slim", rig.service.front.address, "/metrics")]);
        // This release keeps `le` as the brokers print it.
        let [raw, slim] = [raw, slim].map(|configs| Prometheus::scraping(Release::Two, &configs));
        let mut trial = Trial { raw, slim, steps: Vec::new(), kills: Vec::new(), rig };
        trial.rig.scrape_service().has(200, GAUGE);
        trial.step();
        trial
    }

    /// Moves the brokers on, and waits until both servers have scraped them.
    fn step(&mut self) {
        self.rig.step();
        let start = now();
        self.raw.wait_for_scrapes(BROKERS, start);
        self.slim.wait_for_scrapes(1, start);
        let stored = self.raw.query(r#"{job="broker", __name__!~"scrape_.*"}"#);
        let values = stored.into_iter().map(|series| (series.labels, series.points[0].1.to_bits())).collect();
        self.steps.push(Step { start: timestamp(start), values });
    }

    /// As a StatefulSet does: each pod stops before its successor starts.
    fn restart_both(&mut self, disk: Disk) {
        for _ in 0..2 {
            let mut old = self.rig.replicas.remove(0);
            self.rig.service.remove(old.exporter.address());
            old.exporter.signal("TERM");
            // Rounds on both sides of the hand-over, and in the midst of it.
            eventually("the replica to stop", || {
                self.rig.scrape_service().has(200, GAUGE);
                old.exporter.has_exited().then_some(())
            });
            assert!(old.exporter.wait().success());
            self.rig.add_replica_in(next_state_dir(old, disk));
            self.step();
        }
    }

    /// The replicas record by themselves until one of them holds the lease.
    fn step_until_holder(&mut self) -> usize {
        let deadline = now() + 60.0;
        loop {
            assert!(now() < deadline, "no replica holds the lease");
            match self.rig.holder() {
                Some(holder) => return holder,
                None => self.step(),
            }
        }
    }

    fn kill_the_holder(&mut self, disk: Disk) {
        let holder = self.step_until_holder();
        // A kill may take the last round. So that is not the only one of its step.
        self.slim.wait_for_scrapes(1, now());
        let mut killed = self.rig.replicas.remove(holder);
        killed.exporter.signal("KILL");
        killed.exporter.wait();
        self.kills.push(now());
        self.rig.service.remove(killed.exporter.address());
        self.rig.add_replica_in(next_state_dir(killed, disk));
        self.step();
    }

    fn has_uploaded_all(&self) -> bool {
        let backlog = r#"promprune_history_upload_backlog_bytes{job_name="broker"}"#;
        self.rig.replicas.iter().all(|replica| replica.exporter.own(backlog) == Some(0.0))
    }

    /// All steps but the last, which has not ended.
    fn range(&self) -> TimeRange {
        TimeRange { start: self.steps[0].start, end: self.steps[self.steps.len() - 1].start }
    }

    /// Gives the answer that both replicas agree on.
    fn compare(&mut self) -> Answer {
        // Until then, each answer warns that the holder cannot be reached.
        self.step_until_holder();
        self.step();
        let answers = self.rig.replicas.iter().map(|replica| read(&replica.exporter, self.range()).unwrap());
        let [one, other]: [_; 2] = Vec::from_iter(answers).try_into().unwrap();
        assert!(one == other, "the replicas give different answers");
        let (answer, missed) = one;

        let mut compared = 0;
        for pair in self.steps.windows(2) {
            compared += compare_step(&answer, &pair[0], &pair[1]);
        }
        let rounds = BTreeSet::from_iter(answer.values().flat_map(BTreeMap::keys).copied());
        let (scrapes, lost) = self.count_lost_scrapes(&rounds);
        let times = Vec::from_iter(&rounds);
        let silence = times.windows(2).map(|pair| pair[1].since(*pair[0])).max().unwrap();
        println!(
            "{} steps, {} series, {compared} raw values, {} rounds; {lost} of {scrapes} scrapes are not in history, \
             {} silences are reported, and the longest is {silence:?}",
            self.steps.len() - 1,
            answer.len(),
            rounds.len(),
            missed.len(),
        );
        assert!(compared > 2000 * (self.steps.len() - 1));
        answer
    }

    /// Each scrape that was answered has its round, but for the last one before a kill.
    fn count_lost_scrapes(&self, rounds: &BTreeSet<Timestamp>) -> (usize, usize) {
        let range = self.range();
        let interval = Duration::from_secs_f64(Prometheus::INTERVAL);
        let ups = self.slim.query(r#"up{job="slim"}[1h]"#).remove(0).points;
        let answered = ups.iter().filter(|(_, up)| *up == 1.0).map(|&(time, _)| timestamp(time));
        let scrapes =
            Vec::from_iter(answered.filter(|&time| range.start < time && time + interval < range.end));
        // It may share a round that has just begun.
        let early = Duration::from_millis(500);
        let is_lost =
            |time: &&Timestamp| rounds.range(**time - early..**time + interval - early).next().is_none();
        let lost = Vec::from_iter(scrapes.iter().filter(is_lost));
        for &&time in &lost {
            let was_the_last = |&kill: &f64| time < timestamp(kill) && timestamp(kill) < time + interval;
            assert!(self.kills.iter().any(was_the_last), "history lacks the scrape at {time}");
        }
        (scrapes.len(), lost.len())
    }
}

/// Returns how many raw values it has found. A round that starts at the end of a step may fetch from the next.
fn compare_step(answer: &Answer, step: &Step, next: &Step) -> usize {
    let during = step.start..next.start;
    for (labels, value) in &step.values {
        let samples = answer.get(labels).unwrap_or_else(|| panic!("history lacks {labels:?}"));
        let has_value = samples.range(during.clone()).any(|(_, sample)| *sample == Some(*value));
        assert!(has_value, "history lacks the value of {labels:?} in the step from {}", step.start);
    }
    for (labels, samples) in answer {
        // So a stale marker hides no series that the brokers have.
        for (time, &sample) in samples.range(during.clone()) {
            let is_true = [step, next].iter().any(|step| step.values.get(labels).copied() == sample);
            assert!(is_true, "at {time}, history has {:?} for {labels:?}", sample.map(f64::from_bits));
        }
    }
    step.values.len()
}

/// One of the replicas runs at all times, so there may be no gap. The only warning is that of a missed round, and
/// it gives their times too.
fn read(replica: &Exporter, range: TimeRange) -> Result<(Answer, Vec<Timestamp>), String> {
    let request = http::client().build().unwrap().post(format!("{}/history/broker/read", replica.url));
    let body = remote_read::encode_request(&Query::new("*", range).unwrap());
    let response = request.header(LEFT_OUT_HEADER, "1").body(body).send().unwrap();
    if response.status() != 200 {
        return Err(response.text().unwrap());
    }
    let mut missed = Vec::new();
    for header in response.headers().get_all(LEFT_OUT_HEADER) {
        let warning = url::form_urlencoded::parse(header.as_bytes()).next().unwrap().0;
        let time = warning.strip_prefix("history missed the round of ").and_then(|rest| rest.split_once(','));
        let (time, _) = time.ok_or_else(|| format!("an answer with the warning {warning}"))?;
        missed.push(Timestamp(time.parse::<jiff::Timestamp>().unwrap().as_millisecond()));
    }
    let mut answer = Answer::new();
    for series in remote_read::decode_response(&response.bytes().unwrap()).unwrap() {
        let labels = series.labels();
        let labels = labels.iter().chain([("__name__", &*series.metric.name)]);
        let samples = series.samples.iter().map(|sample| (sample.time, sample.value().map(f64::to_bits)));
        answer.insert(
            labels.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            samples.collect(),
        );
    }
    Ok((answer, missed))
}

fn next_state_dir(stopped: Replica, disk: Disk) -> TempDir {
    if disk == Disk::Kept { stopped.state_dir } else { tempfile::tempdir().unwrap() }
}

fn timestamp(seconds: f64) -> Timestamp {
    Timestamp((seconds * 1000.0).round() as i64)
}
