//! One Prometheus stores brokers raw, and another reads the same bodies through history.
//!
//! Each broker stands behind a tap. Whenever the first Prometheus has scraped a tap, the exporter is made to
//! scrape the same body: by `?target=` in job `broker`, and with all other taps in job `central`. So the two
//! sides differ only for the moment in between, and queries are asked at other times.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Prometheus, Release, now};
use crate::support::DEADLINE;
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::{Target, ok, response};

/// Seconds, in the windows and offsets of the queries, and between the steps of a range query.
const WINDOW: f64 = 3.0 * Prometheus::INTERVAL;

/// `@` stands for the matchers that choose the side. `NAMESPACE` is one that has topics.
const SELECTORS: [&str; 8] = [
    "pulsar_in_messages_total{@}",
    r#"pulsar_out_bytes_total{@,consumer_name=""}"#,
    r#"pulsar_storage_size{@,namespace="NAMESPACE"}"#,
    r#"pulsar_rate_in{@,topic=~".*-partition-[01]"}"#,
    r#"pulsar_msg_backlog{@,namespace!="NAMESPACE"}"#,
    r#"pulsar_subscription_back_log{@,topic!~"persistent://NAMESPACE/.*",subscription!=""}"#,
    r#"{@,__name__=~"pulsar_throughput_i.",topic=~"(?i)PERSISTENT.+"}"#,
    "up{@}",
];

/// `X` is a selector. These read only the latest sample of a series, and so hold for both jobs.
const OF_LATEST: [&str; 8] = [
    "X",
    "sum(X)",
    "count by (instance) (X)",
    "max without (instance) (X)",
    "sum(topk(3, X))",
    "X offset 9s",
    "sum by (topic) (X) > bool 10",
    "X unless X offset 9s or vector(0)",
];

/// These read every sample in a window. Job `central` has more samples than the raw side.
const OF_WINDOW: [&str; 6] = [
    "count_over_time(X[9s])",
    "max_over_time(X[9s])",
    "sum(changes(X[9s]))",
    "resets(X[9s])",
    "quantile_over_time(0.5, X[9s])",
    "idelta(X[9s])",
];

/// These also depend on the times of the samples.
const OF_TIMES: [&str; 2] = ["irate(X[9s])", "sum(rate(X[9s]))"];

/// `None` is a broker that is down.
type Body = Option<String>;

#[derive(Default)]
struct Bodies {
    for_prometheus: Body,
    for_exporter: Body,
}

pub struct Lockstep {
    taps: Vec<(Target, Arc<Mutex<Bodies>>)>,
    /// Each scrape by the raw side: the tap, and the body that it got.
    scrapes: mpsc::Receiver<(usize, Body)>,
    /// For each tap, when each of its scrapes had been repeated through the exporter.
    repeated: Vec<Vec<f64>>,
    exporter: Exporter,
    raw: Prometheus,
    reader: Prometheus,
    _state_dir: TempDir,
}

impl Lockstep {
    pub fn start(release: Release, brokers: usize) -> Lockstep {
        let (sender, scrapes) = mpsc::channel();
        let taps: Vec<_> = (0..brokers).map(|number| start_tap(number, sender.clone())).collect();
        let addresses = Vec::from_iter(taps.iter().map(|tap| tap.0.address));
        let state_dir = TempDir::new().unwrap();
        let targets = json!([{"targets": addresses, "labels": {"zone": "z"}}]);
        let jobs = ["broker", "central"].map(|name| {
            json!({"name": name, "static_configs": targets, "rules": ["pulsar-top"], "history": {"min_interval": "0s"}})
        });
        let exporter = Folder::new().serve(&json!({"state_dir": state_dir.path(), "jobs": jobs}).to_string());
        let remote_read = ["broker", "central"].map(|job| {
            json!({"url": format!("{}/history/{job}/read", exporter.url), "read_recent": true,
                "filter_external_labels": false, "required_matchers": {"history": "true", "job": job}})
        });
        let config = json!({"global": {"external_labels": {"site": "s"}}, "remote_read": remote_read});
        let reader = Prometheus::start(release, &config.to_string());
        let raw = Prometheus::scraping(release, &json!([{"job_name": "broker", "static_configs": targets}]));
        Lockstep {
            taps,
            scrapes,
            repeated: vec![Vec::new(); brokers],
            exporter,
            raw,
            reader,
            _state_dir: state_dir,
        }
    }

    /// Serves these bodies from now on, and follows the raw side until it has scraped each tap.
    pub fn scrape(&mut self, bodies: &[Body]) {
        for ((_, tap), body) in self.taps.iter().zip(bodies) {
            tap.lock().unwrap().for_prometheus = body.clone();
        }
        let mut is_scraped = vec![false; self.taps.len()];
        while is_scraped.contains(&false) {
            let (number, body) = self.scrapes.recv_timeout(DEADLINE).unwrap();
            is_scraped[number] |= body == bodies[number];
            let (target, tap) = &self.taps[number];
            tap.lock().unwrap().for_exporter = body;
            self.exporter.get(&format!("/metrics/broker?target={}", target.address));
            self.exporter.get("/metrics/central");
            self.repeated[number].push(now());
        }
    }

    /// Kills the exporter once it has written what it scraped, and starts another in its place.
    pub fn kill_exporter(&mut self) {
        for job in ["broker", "central"] {
            self.exporter.get(&format!("/history/{job}?q=up%7B%7D")).has(200, "series match");
        }
        self.exporter.signal("KILL");
        self.exporter.wait();
        let config = std::fs::read(self.exporter.folder.path("config.yaml")).unwrap();
        let arguments = ["--config", "config.yaml", "--listen", &self.exporter.address().to_string()];
        self.exporter =
            Folder::new().with("config.yaml", config).serve_with(|command| command.args(arguments));
    }

    /// Demands the same answers from both sides. `more` are further queries of the latest samples.
    pub fn compare(&self, namespace: &str, more: &[&str]) {
        let (lags, end) = self.lags();
        let is_settled = |time: f64| lags.iter().all(|&(from, to)| !(from - 0.01..to + 0.01).contains(&time));
        // A range query has two steps, and each looks back over a window.
        let first =
            lags.iter().map(|lag| lag.1).fold(f64::MAX, f64::min) + WINDOW + 2.0 * Prometheus::INTERVAL;
        let times =
            (0..).map(|tenth| first.floor() + f64::from(tenth) / 10.0).take_while(|time| time + WINDOW < end);
        let times: Vec<f64> = times
            .filter(|time| [-WINDOW, 0.0, WINDOW].iter().all(|offset| is_settled(time + offset)))
            .collect();
        assert!(times.len() >= 10, "the machine is too slow to keep the two sides in step");
        // A rate is off by at most the lag at each end of the shortest span that it is taken over. So rates
        // are compared at the times around which the lags were shortest.
        let rate_error = |time: f64| {
            let nearby = lags.iter().filter(|&&(from, to)| time - WINDOW <= to && from <= time + WINDOW);
            let lag = nearby.map(|(from, to)| to - from).fold(0.0, f64::max);
            // `rate` extrapolates to a window's edge across 1.1 intervals at most, and else by half of one. So
            // even a tiny lag makes a step for a series that starts or ends about that far from an edge.
            let is_at_step = |distance: f64| (distance.abs() - 1.1 * Prometheus::INTERVAL).abs() <= 2.1 * lag;
            let mut edges = [time - WINDOW, time, time + WINDOW].into_iter();
            let may_step = edges.any(|edge| lags.iter().any(|(from, _)| is_at_step(from - edge)));
            2.0 * lag / Prometheus::INTERVAL + if may_step { 0.3 } else { 0.0 }
        };
        let mut calm_times = times.clone();
        calm_times.sort_by(|&a, &b| rate_error(a).total_cmp(&rate_error(b)));
        calm_times.truncate(10);
        let rounding_error = |_| 1e-12;

        let expand = |forms: &[&str]| {
            let selectors = SELECTORS.map(|selector| selector.replace("NAMESPACE", namespace));
            Vec::from_iter(
                forms.iter().flat_map(|form| selectors.clone().map(|selector| form.replace('X', &selector))),
            )
        };
        let mut of_latest = expand(&OF_LATEST);
        of_latest.push(r#"count by (__name__, instance) ({@,__name__!~"scrape_.*"})"#.to_owned());
        of_latest.extend(more.iter().map(|query| (*query).to_owned()));
        let mut dice = fastrand::Rng::with_seed(1);
        let mut asked = 0;
        let mut with_data = 0;
        for (job, queries, times, tolerance_at) in [
            ("central", &of_latest, &times, &rounding_error as &dyn Fn(f64) -> f64),
            ("broker", &of_latest, &times, &rounding_error),
            ("broker", &expand(&OF_WINDOW), &times, &rounding_error),
            ("broker", &expand(&OF_TIMES), &calm_times, &rate_error),
        ] {
            for (query, is_range) in queries.iter().flat_map(|query| [(query, false), (query, true)]) {
                let time = times[dice.usize(..times.len())];
                let tolerance = tolerance_at(time);
                let expected = ask(&self.raw, &query.replace('@', r#"job="broker""#), time, is_range);
                let through_history = query.replace('@', &format!(r#"history="true",job="{job}""#));
                let found = ask(&self.reader, &through_history, time, is_range);
                let is_close =
                    |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits() || (a - b).abs() <= tolerance * a.abs();
                let is_same =
                    expected.keys().eq(found.keys()) && expected.values().zip(found.values()).all(is_close);
                assert!(is_same, "{through_history} at {time}:\nraw     {expected:?}\nhistory {found:?}");
                asked += 1;
                with_data += usize::from(!expected.is_empty());
            }
        }
        let [least, most] = [calm_times[0], calm_times[9]].map(rate_error);
        println!(
            "{asked} queries agree, {with_data} of them with data; rates within {least:.3} to {most:.3}"
        );
        assert!(with_data >= 200 && with_data > asked / 10 * 9);

        let matcher = r#"pulsar_storage_size{history="true",job="broker"}"#;
        let [start, end] = [first, end].map(|time| time.to_string());
        let series = self.reader.api("series", &[("match[]", matcher), ("start", &start), ("end", &end)]);
        assert!(!series.as_array().unwrap().is_empty());
    }

    /// The periods in which the raw side had a scrape that history lacked, and the time up to which all
    /// scrapes were repeated.
    fn lags(&self) -> (Vec<(f64, f64)>, f64) {
        let mut lags = Vec::new();
        let mut end = f64::MAX;
        for ((target, _), repeated) in self.taps.iter().zip(&self.repeated) {
            let up = format!(r#"up{{instance="{}"}}[1h]"#, target.address);
            let has_all = |points: &Vec<(f64, f64)>| points.len() >= repeated.len();
            let points =
                crate::harness::eventually(&up, || Some(self.raw.query(&up).pop()?.points).filter(has_all));
            lags.extend(points.iter().map(|point| point.0).zip(repeated.iter().copied()));
            end = end.min(points[repeated.len() - 1].0);
        }
        (lags, end)
    }
}

fn start_tap(number: usize, scrapes: mpsc::Sender<(usize, Body)>) -> (Target, Arc<Mutex<Bodies>>) {
    let target = Target::serving("");
    let bodies = Arc::new(Mutex::new(Bodies::default()));
    let served = bodies.clone();
    target.script(move |head, out| {
        let is_prometheus = head.contains(" Prometheus/");
        let served = served.lock().unwrap();
        let body = if is_prometheus { served.for_prometheus.clone() } else { served.for_exporter.clone() };
        drop(served);
        let response = body.as_deref().map_or_else(|| response("503 Service Unavailable", "", ""), ok);
        if is_prometheus {
            scrapes.send((number, body)).ok();
        }
        out.write_all(&response)
    });
    (target, bodies)
}

/// Each value by its series and its time. Both jobs go by the name of the raw side's.
fn ask(prometheus: &Prometheus, query: &str, time: f64, is_range: bool) -> BTreeMap<(String, String), f64> {
    let [start, end, step] = [time, time + WINDOW, WINDOW].map(|seconds| format!("{seconds:.1}"));
    let data = match is_range {
        true => prometheus
            .api("query_range", &[("query", query), ("start", &start), ("end", &end), ("step", &step)]),
        false => prometheus.api("query", &[("query", query), ("time", &start)]),
    };
    let mut values = BTreeMap::new();
    for series in data["result"].as_array().unwrap() {
        let labels = series["metric"].to_string().replace(r#""job":"central""#, r#""job":"broker""#);
        let points: Vec<&Value> =
            series["values"].as_array().map_or(vec![&series["value"]], |values| values.iter().collect());
        for point in points {
            values
                .insert((labels.clone(), point[0].to_string()), point[1].as_str().unwrap().parse().unwrap());
        }
    }
    values
}
