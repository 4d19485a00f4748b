//! `/-/metrics`: the exporter's own figures.
//!
//! The labels are `job_name` and `target`, because Prometheus attaches a `job` and an `instance` of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use super::app::App;
use crate::exposition::{CONTENT_TYPE, write_header, write_sample};
use crate::history::{BucketStatus, HistoryStatus, PeersStatus};
use crate::model::Labels;
use crate::model::MetricType::{self, Counter, Gauge};
use crate::scrape::{JobStatus, RuleStatus, TargetStatus};
use crate::sync::lock;

/// A name, a type, the help, and how to get the value.
type Family<T> = (&'static str, MetricType, &'static str, fn(&T) -> f64);

#[rustfmt::skip]
const OF_JOB: &[Family<JobStatus>] = &[
    ("promprune_job_targets", Gauge, "Targets that are listed, discovered or lately asked for.", |job| job.targets.len() as f64),
    ("promprune_job_scrape_duration_seconds", Gauge, "How long the last scrape took to fetch and merge.", |job| job.last_duration.as_secs_f64()),
    ("promprune_job_series_in", Gauge, "Series read in the last scrape.", |job| job.series_in as f64),
    ("promprune_job_series_out", Gauge, "Series written in the last scrape.", |job| job.series_out as f64),
    ("promprune_job_tracked_series", Gauge, "Series for which state is kept.", |job| job.tracked_series as f64),
    ("promprune_job_tracked_series_limit", Gauge, "The job's limits.series.", |job| job.series_limit as f64),
    ("promprune_job_counter_resets_total", Counter, "Resets seen in members of merged counters.", |job| job.totals.resets as f64),
    ("promprune_job_conflicting_series", Gauge, "Series that two rules wrote in the last scrape.", |job| job.conflicting_series as f64),
    ("promprune_job_idle_packs", Gauge, "Built-in packs that matched no series of the last scrape.", |job| job.idle_packs.len() as f64),
    ("promprune_job_waiting_requests", Gauge, "Requests that wait for a scrape now, history's own included.", |job| job.waiting as f64),
    ("promprune_job_refused_requests_total", Counter, "Requests refused by allow or by a limit. A proxy request that no job takes counts for each.", |job| job.totals.refused as f64),
    ("promprune_job_panics_total", Counter, "Crashes inside the job. Each is a bug in promprune.", |job| job.totals.panics as f64),
    ("promprune_job_discovery_failures_total", Counter, "Discovery look-ups that failed.", |job| job.discovery_failures as f64),
];

#[rustfmt::skip]
const OF_TARGET: &[Family<TargetStatus>] = &[
    ("promprune_fetch_success", Gauge, "1 if the last fetch worked, else 0.", |target| target.error.is_none().into()),
    ("promprune_fetch_duration_seconds", Gauge, "How long the last fetch took.", |target| target.duration.as_secs_f64()),
    ("promprune_fetch_bytes", Gauge, "The decoded size of the last body.", |target| target.bytes as f64),
    ("promprune_fetch_series", Gauge, "Series in the last body.", |target| target.series as f64),
    ("promprune_fetch_invalid_lines", Gauge, "Lines of the last body that could not be read.", |target| target.invalid_lines as f64),
    ("promprune_fetch_duplicate_series", Gauge, "Series that the last body repeated.", |target| target.duplicates as f64),
    ("promprune_fetches_total", Counter, "Fetches of the target.", |target| target.fetches as f64),
    ("promprune_fetch_failures_total", Counter, "Fetches of the target that failed.", |target| target.failures as f64),
];

#[rustfmt::skip]
const OF_RULE: &[Family<RuleStatus>] = &[
    ("promprune_rule_series_in", Gauge, "Series that the rule matched in the last scrape.", |rule| rule.series_in as f64),
    ("promprune_rule_series_out", Gauge, "Series that the rule wrote in the last scrape.", |rule| rule.series_out as f64),
];

#[rustfmt::skip]
const OF_HISTORY: &[Family<HistoryStatus>] = &[
    ("promprune_history_failing", Gauge, "1 while history cannot record, compact, delete, use its bucket or copy from a replica, else 0.", |history| history.errors().next().is_some().into()),
    ("promprune_history_rounds_recorded_total", Counter, "Rounds written to history.", |history| history.rounds_recorded as f64),
    ("promprune_history_rounds_incomplete_total", Counter, "Rounds that were written without some metric.", |history| history.rounds_incomplete as f64),
    ("promprune_history_left_out", Gauge, "Metrics, or groups of them, that the last round lacks, for each target.", |history| history.left_out.len() as f64),
    ("promprune_history_rounds_lost_total", Counter, "Rounds that a fault kept out of history.", |history| history.rounds_lost as f64),
    ("promprune_history_size_bytes", Gauge, "What the job's history takes on disk.", |history| history.bytes as f64),
    ("promprune_history_max_size_bytes", Gauge, "The job's history.max_size.", |history| history.max_size as f64),
    ("promprune_history_span_seconds", Gauge, "The time from the first round to the last.", |history| history.range.map_or(0.0, |range| range.end.since(range.start).as_secs_f64())),
    ("promprune_history_retention_seconds", Gauge, "The job's history.retention.", |history| history.retention.as_secs_f64()),
    ("promprune_history_expected_span_seconds", Gauge, "How much of the retention fits max_size and the volume, at the present rate of growth.", |history| history.expected_span().as_secs_f64()),
    ("promprune_history_damaged_files", Gauge, "Files that were found damaged, and are skipped.", |history| history.damaged.len() as f64),
    ("promprune_history_queries_answered_total", Counter, "Queries that history answered.", |history| history.queries_answered as f64),
    ("promprune_history_queries_refused_total", Counter, "Queries that were invalid or too large, or that failed.", |history| history.queries_refused as f64),
];

#[rustfmt::skip]
const OF_BUCKET: &[Family<BucketStatus>] = &[
    ("promprune_history_upload_backlog_bytes", Gauge, "What waits on disk for this replica to upload it.", |bucket| bucket.backlog_bytes as f64),
    ("promprune_history_upload_backlog_seconds", Gauge, "For how long the oldest of that has waited.", |bucket| bucket.backlog_age.as_secs_f64()),
];

#[rustfmt::skip]
const OF_PEERS: &[Family<PeersStatus>] = &[
    ("promprune_history_replicas_reached", Gauge, "The other replicas that tell this one which rounds they have.", |peers| peers.reachable as f64),
    ("promprune_history_copy_backlog_bytes", Gauge, "What this replica has yet to copy from them.", |peers| peers.backlog_bytes as f64),
];

pub(super) async fn own(State(app): State<Arc<App>>) -> Response {
    let mut out = Writer::default();
    let version = Labels::from_iter([("version", env!("CARGO_PKG_VERSION"))]);
    out.family("promprune_build_info", Gauge, "Always 1. The label has the version.", [(version, 1.0)]);
    write_reloads(&mut out, &app);
    write_continuity(&mut out, &app);
    let jobs = app.statuses();
    write_jobs(&mut out, &jobs);
    write_queries(&mut out, &app);
    write_memory(&mut out, &app, &jobs);
    #[cfg(target_os = "linux")]
    write_process(&mut out);
    out.single("process_start_time_seconds", Gauge, "When the exporter started.", unix(app.started));
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], out.0).into_response()
}

fn write_queries(out: &mut Writer, app: &App) {
    let status = app.queries.status();
    let counts = status.counts.iter().map(|(&(source, outcome), &count)| {
        (Labels::from_iter([("source", source), ("outcome", outcome)]), count as f64)
    });
    out.family(
        "promprune_queries_total",
        Counter,
        "Requests to the query API, by source, and whether promprune found them exact, warned or refused.",
        counts,
    );
    let affected = status.store_rules.and_then(Result::ok).map(|rules| rules.len() as f64);
    out.single(
        "promprune_affected_rules",
        Gauge,
        "Rules that the store evaluates itself, and that pruning affects. Missing if they cannot be read.",
        affected,
    );
}

fn write_continuity(out: &mut Writer, app: &App) {
    let by = |name: &'static str| {
        move |(value, count): (&'static str, u64)| (Labels::from_iter([(name, value)]), count as f64)
    };
    let counts = app.continuity.checkpoint_counts();
    let outcomes = [("restored", counts.restored), ("discarded", counts.discarded)].map(by("outcome"));
    let help = "Checkpoints that merged counters continued from, and those that could not be used in full.";
    out.family("promprune_checkpoints_total", Counter, help, outcomes);

    let Some(replica) = app.continuity.replica_status() else { return };
    let help = "1 if this replica can prove that it holds the lease, else 0.";
    out.single("promprune_replica_holder", Gauge, help, Some(replica.is_holder.into()));
    let help = "Requests for the Lease that failed.";
    out.single("promprune_replica_lease_failures_total", Counter, help, Some(replica.lease_failures as f64));
    let counts = replica.responses;
    let sources =
        [("own", counts.own), ("holder", counts.holder), ("without_counters", counts.without_counters)];
    let help = "Scrapes answered as the holder, through the holder, or without merged counters.";
    out.family("promprune_replica_answers_total", Counter, help, sources.map(by("source")));
}

fn write_reloads(out: &mut Writer, app: &App) {
    let reloads = lock(&app.reloads).clone();
    let outcomes = [("success", reloads.succeeded), ("failure", reloads.failed)];
    let outcomes = outcomes.map(|(outcome, count)| (Labels::from_iter([("outcome", outcome)]), count as f64));
    out.family("promprune_config_reloads_total", Counter, "Reloads of the config and the rules.", outcomes);
    let help = "0 while the files on disk cannot be used and older ones are serving.";
    out.single("promprune_config_last_reload_successful", Gauge, help, Some(reloads.error.is_none().into()));
    let help = "When the config that is serving was loaded.";
    out.single("promprune_config_last_reload_success_timestamp_seconds", Gauge, help, unix(reloads.loaded));
}

fn write_jobs(out: &mut Writer, jobs: &[JobStatus]) {
    fn within<'a>(job: &'a JobStatus, name: &'static str, value: &'a str) -> Labels<'a> {
        Labels::from_iter([("job_name", job.name.as_str()), (name, value)])
    }
    let rounds = jobs.iter().flat_map(|job| {
        [("success", job.totals.complete), ("partial", job.totals.partial), ("failure", job.totals.failed)]
            .map(|(outcome, count)| (within(job, "outcome", outcome), count as f64))
    });
    let help = "Scrapes in which all targets answered, some did, or none did.";
    out.family("promprune_job_scrapes_total", Counter, help, rounds);
    out.table(OF_JOB, jobs.iter().map(|job| (Labels::from_iter([("job_name", job.name.as_str())]), job)));
    let histories = jobs.iter().filter_map(|job| {
        Some((Labels::from_iter([("job_name", job.name.as_str())]), job.history.as_ref()?))
    });
    out.table(OF_HISTORY, histories.clone());
    out.table(
        OF_PEERS,
        histories.clone().filter_map(|(labels, history)| Some((labels, history.peers.as_ref()?))),
    );
    let buckets = histories.filter_map(|(labels, history)| Some((labels, history.bucket.as_ref()?)));
    out.table(OF_BUCKET, buckets.clone());
    let sizes = buckets.filter_map(|(labels, bucket)| Some((labels, bucket.bytes? as f64)));
    out.family(
        "promprune_history_bucket_size_bytes",
        Gauge,
        "What the job's history takes in its bucket.",
        sizes,
    );
    let targets = jobs.iter().flat_map(|job| {
        let fetched = job.targets.iter().filter(|target| target.fetched.is_some());
        fetched.map(|target| (within(job, "target", &target.instance), target))
    });
    out.table(OF_TARGET, targets);
    // After a reload the new rules have no figures yet, and 0 would be a wrong one.
    let measured = jobs.iter().filter(|job| job.loops_with_present_rules > 0);
    let rules = measured.flat_map(|job| job.rules.iter().map(|rule| (within(job, "rule", &rule.name), rule)));
    out.table(OF_RULE, rules);
}

fn write_memory(out: &mut Writer, app: &App, jobs: &[JobStatus]) {
    let memory = &app.process.memory;
    let [limit, chargeable] =
        [memory.bytes(), memory.chargeable()].map(|bytes| memory.is_set().then_some(bytes as f64));
    out.single("promprune_memory_limit_bytes", Gauge, "The memory_limit in force.", limit);
    let help = "The charged bytes above which whatever grew most is refused.";
    out.single("promprune_memory_chargeable_bytes", Gauge, help, chargeable);
    let others = [
        ("fetches", jobs.iter().map(|job| job.fetch_bytes).sum()),
        ("responses", jobs.iter().map(|job| job.response_bytes).sum()),
        ("clients", app.connection_memory.bytes()),
        ("config", memory.reserved()),
    ];
    let series = memory.charged().saturating_sub(others.iter().map(|(_, bytes)| bytes).sum());
    let uses = others.into_iter().chain([("series", series)]);
    let uses = uses.map(|(name, bytes)| (Labels::from_iter([("use", name)]), bytes as f64));
    out.family("promprune_memory_charged_bytes", Gauge, "Memory that counts against the limit. `fetches` and `clients` are connections, and `series` is all the rest.", uses);
    let help = "Memory that history has borrowed, and gives back when scrapes need it.";
    out.single("promprune_memory_borrowed_bytes", Gauge, help, Some(memory.spare_held() as f64));
    let help = "Clients that were disconnected because they had stopped reading.";
    let disconnected = app.stalls.disconnected.load(Relaxed) as f64;
    out.single("promprune_stalled_clients_total", Counter, help, Some(disconnected));
}

#[cfg(target_os = "linux")]
fn write_process(out: &mut Writer) {
    let Ok(process) = procfs::process::Process::myself() else { return };
    let stat = process.stat().ok();
    let cpu = stat.as_ref().map(|stat| (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64);
    out.single("process_cpu_seconds_total", Counter, "User and system CPU time.", cpu);
    let resident = stat.as_ref().map(|stat| (stat.rss * procfs::page_size()) as f64);
    out.single("process_resident_memory_bytes", Gauge, "Resident memory.", resident);
    out.single("process_threads", Gauge, "Threads.", stat.map(|stat| stat.num_threads as f64));
    let open = process.fd_count().ok().map(|count| count as f64);
    out.single("process_open_fds", Gauge, "Open file descriptors.", open);
    let max = rlimit::Resource::NOFILE.get_soft().ok().map(|limit| limit as f64);
    out.single("process_max_fds", Gauge, "The limit on open file descriptors.", max);
}

fn unix(time: SystemTime) -> Option<f64> {
    time.duration_since(UNIX_EPOCH).ok().map(|since| since.as_millis() as f64 / 1000.0)
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn family<'a>(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a>, f64)>,
    ) {
        for (at, (labels, value)) in series.into_iter().enumerate() {
            if at == 0 {
                write_header(&mut self.0, name, kind, help);
            }
            write_sample(&mut self.0, name, &labels, value);
        }
    }

    fn single(&mut self, name: &str, kind: MetricType, help: &str, value: Option<f64>) {
        self.family(name, kind, help, value.map(|value| (Labels::default(), value)));
    }

    fn table<'a, T: 'a>(
        &mut self,
        families: &[Family<T>],
        rows: impl Iterator<Item = (Labels<'a>, &'a T)> + Clone,
    ) {
        for &(name, kind, help, value) in families {
            self.family(name, kind, help, rows.clone().map(|(labels, row)| (labels, value(row))));
        }
    }
}
