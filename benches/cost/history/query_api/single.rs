//! Queries one at a time: alerts, one topic, a menu, forwarding, and one that is too large.

use anyhow::{Context, Result, ensure};
use promprune::history::{Found, Timestamp};
use promprune::simulate::Cluster;
use reqwest::StatusCode;

use super::client::{Answer, Api};
use super::{OTHER_SERIES, SIX_HOURS, Setup};
use crate::Bench;
use crate::exporter::median;
use crate::history::{Exporter, HOUR, wait_until};
use crate::report::{Table, seconds};

const ALERTS: usize = 1000;

/// `{}` stands for the selector of one partition.
const ALERT_QUERIES: [&str; 4] = [
    "pulsar_msg_backlog{} > 1000",
    "rate(pulsar_in_bytes_total{}[5m]) == 0",
    "pulsar_rate_out{} / pulsar_rate_in{} < 0.5",
    "max_over_time(pulsar_consumers_count{}[10m]) == 0",
];

pub fn run(bench: &Bench, setup: &Setup) -> Result<()> {
    let exporter = setup.job.start()?;
    let api = Api::new(exporter.address)?;
    let store = Api::new(setup.store.address)?;
    wait_until("the store has its series", || Ok(!store.instant(OTHER_SERIES)?.list()?.is_empty()))?;
    // The first query of a process also finds out what the job and the store have.
    let first_query = api.instant(OTHER_SERIES)?;

    let config = bench.config();
    let topics = Vec::from_iter(Cluster::new(config.clone()).topics().into_keys());
    let topic = topics[topics.len() / 2].clone();
    let of_partition = format!(r#"pulsar_rate_in{{topic="{topic}-partition-0"}}"#);
    let of_topic = Found { label: "topic".to_owned(), value: topic, is_partitioned: true }.selector();
    let of_topic = format!("rate(pulsar_in_bytes_total{of_topic}[5m])");
    let menu = || api.get_in("label/topic/values", &[("match[]", "pulsar_rate_in")], setup.last(SIX_HOURS));
    let rows: [(&str, &dyn Fn() -> Result<String>); 7] = [
        ("The first query of a process", &|| first_query.list().map(|_| seconds(first_query.seconds))),
        ("CPU of 1,000 alerts on single topics", &|| {
            let first = alerts(&exporter, &api, &topics)?;
            Ok(format!("{} / {}", seconds(first), seconds(alerts(&exporter, &api, &topics)?)))
        }),
        ("One partition, an hour", &|| first_and_again(1, || api.range(&of_partition, setup.last(HOUR)))),
        ("`rate` of one topic's partitions, an hour", &|| {
            first_and_again(config.partitions_per_topic, || api.range(&of_topic, setup.last(HOUR)))
        }),
        ("A menu of all topics, six hours", &|| first_and_again(config.topics, menu)),
        ("Time that forwarding adds", &|| forwarding(&api, &store)),
        ("Time to refuse all series for six hours", &|| refusal(&api, setup)),
    ];
    let mut table = Table::new("The query API", &["Query", "promprune"]);
    let mut outcome = Ok(());
    for (name, measure) in rows.into_iter().filter(|(name, _)| bench.wants(name)) {
        let cell = measure().with_context(|| name.to_owned());
        table.row(vec![
            name.to_owned(),
            cell.as_ref().map_or_else(|error| format!("{error:#}"), String::clone),
        ]);
        outcome = outcome.and(cell.map(drop));
    }
    outcome
}

/// The CPU seconds to evaluate each alert once, after a new round.
fn alerts(exporter: &Exporter, api: &Api, topics: &[String]) -> Result<f64> {
    let scraped = Timestamp::now().seconds();
    exporter.get("/metrics")?;
    let is_recorded = format!(r#"timestamp(up{{history="true"}}) >= {scraped}"#);
    wait_until("the round is recorded", || Ok(!api.instant(&is_recorded)?.list()?.is_empty()))?;
    let before = exporter.process.cpu()?;
    let mut firing = 0;
    for (number, query) in ALERT_QUERIES.iter().cycle().take(ALERTS).enumerate() {
        let topic = &topics[number * topics.len() / ALERTS];
        let query = query.replace("{}", &format!(r#"{{topic="{topic}-partition-0"}}"#));
        firing += api.instant(&query)?.list_from("history").context(query)?.len();
    }
    ensure!(firing > 0, "no alert fires");
    Ok((exporter.process.cpu()? - before).total())
}

/// Each answer must be a list of this length, from history.
fn first_and_again(length: usize, ask: impl Fn() -> Result<Answer>) -> Result<String> {
    let timed = |_| {
        let answer = ask()?;
        let found = answer.list_from("history")?.len();
        ensure!(found == length, "the answer has {found} entries, not {length}");
        Ok(answer.seconds)
    };
    let mut times = (0..6).map(timed).collect::<Result<Vec<_>>>()?;
    Ok(format!("{} / {}", seconds(times[0]), seconds(median(&mut times[1..]))))
}

fn forwarding(api: &Api, store: &Api) -> Result<String> {
    let mut direct = Vec::new();
    let mut forwarded = Vec::new();
    for _ in 0..500 {
        direct.push(store.instant(OTHER_SERIES)?.seconds);
        let answer = api.instant(OTHER_SERIES)?;
        ensure!(answer.list_from("stored")?.len() == 1, "the store's series is missing");
        forwarded.push(answer.seconds);
    }
    Ok(seconds(median(&mut forwarded) - median(&mut direct)))
}

fn refusal(api: &Api, setup: &Setup) -> Result<String> {
    // At a step of three seconds, it is too large for a small cluster too.
    let parameters = [("query", r#"{__name__=~"pulsar_.+"}"#), ("step", "3")];
    let answer = api.get_in("query_range", &parameters, setup.last(SIX_HOURS))?;
    let reason = String::from_utf8_lossy(&answer.body[..answer.body.len().min(500)]);
    ensure!(answer.status == StatusCode::UNPROCESSABLE_ENTITY, "{}: {reason}", answer.status);
    eprintln!("({reason})");
    Ok(seconds(answer.seconds))
}
