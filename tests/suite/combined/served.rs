//! What the manual promises of the responses that one Prometheus gets.

use std::collections::BTreeMap;

use promprune::history::{TimeRange, Timestamp};

use super::cluster::{Cluster, TOPICS};
use super::rig::{BUDGET, Rules};
use crate::support::http::Page;

const TOTAL: &str = "global_messages_total";

/// Totals that catch up may have fractions, which round.
const ROUNDING: f64 = 0.01;

/// Judges the responses of one process and its planned successors.
#[derive(Default)]
pub struct Served {
    last: Option<LastTotal>,
    /// Whether a partition has been missed, and the total has not caught up since.
    may_lag: bool,
    /// The last value of each topic's counter, and of `__other__`.
    topic_totals: BTreeMap<String, f64>,
    /// What `increase()` would add up over those series.
    topic_increase: f64,
    /// A line for each response, which a failure prints.
    transcript: String,
}

struct LastTotal {
    served: f64,
    /// The cluster's true count and its time.
    messages: u64,
    cluster_time: u64,
    /// On the exporter's clock, to which real time adds a little.
    asked_at: Timestamp,
}

impl Drop for Served {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the counters that were served:\n{}", self.transcript);
        }
    }
}

impl Served {
    pub fn judge(&mut self, page: &Page, during: TimeRange, cluster: &Cluster, rules: Rules) {
        let counters =
            page.text.lines().filter(|line| !line.starts_with('#') && line.contains("messages_total"));
        let counters = Vec::from_iter(counters).join(" ").replace("messages_total", "");
        self.transcript += &format!("{}s, truth {}: {counters}\n", cluster.time, cluster.raw_increase);
        self.may_lag |= cluster.readable().count() < cluster.partitions.len();
        if cluster.brokers.iter().all(|broker| broker.is_failing) {
            return assert_eq!(page.status, 502, "{}", page.text);
        }
        assert_eq!(page.status, 200, "{}", page.text);
        for broker in &cluster.brokers {
            let up = f64::from(!broker.is_failing);
            assert_eq!(page.value(&broker.target.up_series()), Some(up), "{}", page.text);
        }
        assert!(!page.text.contains("junk") && !page.text.contains("ledger_size"), "{}", page.text);
        judge_budget(page, cluster);
        if cluster.readable().next().is_none() {
            return assert_eq!(page.value(TOTAL), None);
        }
        judge_gauges(page, cluster, rules);
        self.judge_total(page, during, cluster);
        self.judge_topic_totals(page, cluster);
        judge_histogram(page, cluster);
    }

    /// Whether nothing that the brokers counted is missing from the last response.
    pub fn has_caught_up(&self, page: &Page, cluster: &Cluster) -> bool {
        let raw = cluster.raw_increase as f64;
        let is = |value: Option<f64>, truth: f64| value.is_some_and(|value| (value - truth).abs() < ROUNDING);
        is(page.value(TOTAL), raw)
            && is(Some(self.topic_increase), raw)
            && is(page.value("global_latency_bucket{le=\"1\"}"), raw)
            && is(page.value("global_latency_count"), 4.0 * raw)
            && is(page.value("global_latency_sum"), 9.0 * raw)
    }

    pub fn topic_increase(&self) -> f64 {
        self.topic_increase
    }

    fn judge_total(&mut self, page: &Page, during: TimeRange, cluster: &Cluster) {
        let total = page.value(TOTAL).unwrap();
        let raw = cluster.raw_increase as f64;
        assert!(total <= raw + ROUNDING, "the total {total} is ahead of the truth, {raw}");
        assert!(self.may_lag || total == raw, "with no gap, the total is {total} and not {raw}");
        let now = LastTotal {
            served: total,
            messages: cluster.messages,
            cluster_time: cluster.time,
            asked_at: during.start,
        };
        let Some(last) = self.last.replace(now) else { return };
        assert!(total >= last.served, "the total fell from {} to {total}", last.served);
        let cluster_seconds = (cluster.time - last.cluster_time) as f64;
        let true_rate = (cluster.messages - last.messages) as f64 / cluster_seconds;
        let rate = (total - last.served) / cluster_seconds.max(during.end.since(last.asked_at).as_secs_f64());
        assert!(
            rate <= 1.1 * true_rate + ROUNDING,
            "the total's rate is {rate}, and the true one {true_rate}"
        );
    }

    fn judge_topic_totals(&mut self, page: &Page, cluster: &Cluster) {
        for (series, value) in series_of(page, "messages_total{") {
            let last = self.topic_totals.insert(series.to_owned(), value).unwrap_or(0.0);
            self.topic_increase += if value < last { value } else { value - last };
        }
        let increase = self.topic_increase;
        let raw = cluster.raw_increase as f64;
        assert!(increase <= raw + ROUNDING, "the topics grew by {increase}, and the truth by {raw}");
        assert!(self.may_lag || increase == raw, "with no gap, the topics grew by {increase} and not {raw}");
    }
}

fn judge_budget(page: &Page, cluster: &Cluster) {
    assert!(page.text.lines().filter(|line| !line.starts_with('#')).count() <= BUDGET, "{}", page.text);
    let readable = || cluster.brokers.iter().filter(|broker| !broker.is_failing);
    let sessions: usize = readable().map(|broker| broker.sessions).sum();
    assert_eq!(series_of(page, "session_open{").map(|(_, value)| value).sum::<f64>(), sessions as f64);
    assert_eq!(series_of(page, "broker_info{").count(), readable().count(), "{}", page.text);
    let is_named =
        series_of(page, "promprune_budget_folded_series{").any(|(series, _)| series.contains(r#"label="id"#));
    assert!(is_named || sessions < BUDGET, "{}", page.text);
}

fn judge_gauges(page: &Page, cluster: &Cluster, rules: Rules) {
    let mut backlogs = [0.0; TOPICS];
    cluster.readable().for_each(|partition| backlogs[partition.topic] += partition.backlog as f64);
    let sum: f64 = backlogs.iter().sum();
    assert_eq!(page.value("global_backlog"), Some(sum));
    assert_eq!(series_of(page, "backlog{").map(|(_, value)| value).sum::<f64>(), sum);

    let mut named = Vec::new();
    for (topic, &truth) in backlogs.iter().enumerate() {
        if let Some(backlog) = page.value(&format!("backlog{{topic=\"t{topic}\"}}")) {
            assert_eq!(backlog, truth, "topic t{topic}");
            named.push(backlog);
        }
    }
    assert!(named.len() <= rules.top_count, "{}", page.text);
    let largest = backlogs.into_iter().fold(0.0, f64::max);
    assert!(named.contains(&largest), "the leader, with {largest}, is not named:\n{}", page.text);
}

fn judge_histogram(page: &Page, cluster: &Cluster) {
    let value = |series| page.value(series).unwrap_or_else(|| panic!("no {series} in\n{}", page.text));
    let count = value("global_latency_count");
    assert_eq!(value("global_latency_bucket{le=\"+Inf\"}"), count);
    assert!(value("global_latency_bucket{le=\"1\"}") <= count, "{}", page.text);
    assert!(count <= 4.0 * cluster.raw_increase as f64 + ROUNDING, "{}", page.text);
}

/// The series whose text starts so, with their values.
fn series_of<'a>(page: &'a Page, start: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
    let lines = page.text.lines().filter(move |line| line.starts_with(start));
    lines.map(|line| line.rsplit_once(' ').map(|(series, value)| (series, value.parse().unwrap())).unwrap())
}
