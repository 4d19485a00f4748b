//! The history page, from the search box on the status page to a copied query.

use std::time::Duration;

use promprune::simulate::{Cluster, Config};
use serde_json::json;

use super::browser::Browser;
use super::setup::MARKUP;
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::Target;

const ENTER: &str = "\u{e007}";
const CONTROL: &str = "\u{e009}";

/// Twelve rounds of two brokers, in which the first topic falls behind. Also gives that topic's name.
fn recorded() -> (Exporter, String) {
    let mut cluster = Cluster::new(Config { topics: 24, brokers: 2, namespaces: 2, ..Config::default() });
    let topic = cluster.topics().into_keys().next().unwrap();
    let targets = [Target::serving(""), Target::serving("")];
    let job = json!({"name": "broker", "targets": targets.each_ref().map(|target| target.address),
        "rules": ["pulsar-top"], "history": {"min_interval": "0s"}});
    let exporter = Folder::new().serve(&json!({"state_dir": "state", "jobs": [job]}).to_string());
    for round in 0..12 {
        cluster.advance(Duration::from_secs(30));
        if round == 6 {
            cluster.jump_backlog(&topic, 50_000);
        }
        let hostile = format!("{{\"{MARKUP}\",topic=\"prod-{MARKUP}\",\"</script>\"=\"{round}\"}} 1\n");
        targets[0].serve(&(cluster.body(0) + &hostile));
        targets[1].serve(&cluster.body(1));
        exporter.get("/metrics").has(200, "");
    }
    (exporter, topic)
}

/// An expression for the panel of a family.
fn family(name: &str) -> String {
    format!(
        "[...document.querySelectorAll('.family')].find(it => it.querySelector('h2').textContent === {name:?})"
    )
}

#[test]
fn from_part_of_a_name_to_a_topics_charts_and_their_promql() {
    let (exporter, topic) = recorded();
    let browser = Browser::open(&exporter.url);
    browser.type_into("input[name=q]", &format!("PROD-{ENTER}"));
    browser.wait_for("#matches", "all partitions");
    browser.assert_presentable("history-matches");
    let link = |text: &str| {
        format!("[...document.querySelectorAll('#matches a')].find(it => it.textContent === {text:?})")
    };
    let hostile = browser.evaluate(&format!("{}.href", link(&format!("prod-{MARKUP}"))));
    browser.evaluate(&format!("{}.click()", link(&topic)));
    browser.wait_for("#summary", "356 series match");
    browser.assert_presentable("history-topic");

    let text =
        |name: &str| browser.evaluate(&format!("{}.textContent", family(name))).as_str().unwrap().to_owned();
    let counter = text("pulsar_in_messages_total");
    for part in
        [" a second", "partition 3", "pulsar-top-traffic", "global_pulsar_in_messages_total{", "rate("]
    {
        assert!(counter.contains(part), "{part} is not in {counter}");
    }
    let dropped = text("pulsar_average_msg_size");
    assert!(
        dropped.contains("Dropped by") && dropped.contains("stores nothing") && !dropped.contains("rate("),
        "{dropped}"
    );
    let heights = format!(
        "[...{}.querySelectorAll('path')].map(it => it.getBBox().height > 90)",
        family("pulsar_msg_backlog")
    );
    assert_eq!(browser.evaluate(&heights)[0], true, "the first partition's backlog jumps");
    assert_eq!(browser.evaluate(&format!("{}.querySelectorAll('path').length", family("pulsar_rate_in"))), 4);
    assert_eq!(browser.evaluate(&format!("{} === undefined", family("pulsar_subscription_delayed"))), true);
    browser.wait_for("#zero:not([open])", "pulsar_subscription_delayed");

    let lasting = browser.evaluate("document.querySelector('#summary a').href");
    let promql = browser.wait_for(".promql code", "history=\"true\", topic=~");
    browser.type_into(".promql button", ENTER);
    browser.wait_for(".promql button", "Copied");
    browser.type_into("input[name=until]", &format!("{CONTROL}v"));
    assert_eq!(browser.evaluate("document.querySelector('input[name=until]').value"), promql);

    assert!(lasting.as_str().unwrap().contains("&until=20"), "{lasting}");
    browser.evaluate(&format!("location.assign({hostile})"));
    browser.wait_for(".family h2", MARKUP);
    browser.wait_for(".legend", "</script>=");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    browser.assert_presentable("history-hostile");
    browser.evaluate(&format!("location.assign({lasting})"));
    browser.wait_for("#summary", "356 series match");
}

#[test]
fn from_a_total_to_the_topic_that_changed_it() {
    let (exporter, topic) = recorded();
    let browser = Browser::open(&exporter.url);
    browser.type_into("input[name=q]", &format!("global_pulsar_msg_backlog{ENTER}"));
    browser.wait_for("#ranked tbody a", &topic);
    browser.assert_presentable("history-ranking");

    browser.click("#ranking svg");
    let pointed = browser.wait_for("#ranking output", " · ");
    let date = browser.wait_for(".ticks + .axis", "-");
    assert!(date.contains(&pointed[..10]), "{pointed} is not on {date}");

    browser.click("#labels a[href*='by=namespace']");
    browser.wait_for("#ranked th", "namespace");
    browser.evaluate("history.back()");
    browser.wait_for("#ranked th", "topic");
    browser.click("#ranked tbody a");
    browser.wait_for("#summary", "356 series match");
}

#[test]
fn a_partition_that_falls_is_drawn_and_keeps_its_colour() {
    let target = Target::serving("");
    let job = json!({"name": "a", "targets": [target.address], "history": {"min_interval": "0s"}});
    let exporter = Folder::new().serve(&json!({"state_dir": "state", "jobs": [job]}).to_string());
    for last in [100, 5] {
        let line = |name, partition, value| format!("{name}{{topic=\"t-partition-{partition}\"}} {value}\n");
        let steady = String::from_iter((0..19).map(|partition| line("rate", partition, 1000)));
        target.serve(&(steady + &line("rate", 19, last) + &line("size", 19, 1)));
        exporter.get("/metrics").has(200, "");
    }
    let browser = Browser::open(&format!("{}/history/a?q=t-part", exporter.url));
    browser.wait_for(".family .legend", "partition 19");
    let colours =
        browser.evaluate("[...document.querySelectorAll('path')].map(it => getComputedStyle(it).stroke)");
    let [.., other, fallen, alone] = &colours.as_array().unwrap()[..] else { panic!("{colours}") };
    assert!(fallen == alone && fallen != other, "{colours}");
}

#[test]
fn what_prometheus_stores_is_what_was_served_at_the_time() {
    let targets = [Target::serving(""), Target::serving("")];
    let group = |number: usize| json!({"targets": [targets[number].address], "labels": {"pod": format!("b-{number}"), "env": "prod"}});
    let job = json!({"name": "a", "static_configs": [group(0), group(1)], "rules": ["rules.yaml"], "history": {"min_interval": "0s"}});
    let rules = "rules: [{aggregate: lag, by: [topic]}, {drop: blocked, where: '== 0'}]";
    let exporter = Folder::new()
        .with("rules.yaml", rules)
        .serve(&json!({"state_dir": "state", "jobs": [job]}).to_string());
    for blocked in [1, 0] {
        targets.iter().for_each(|target| target.serve(&format!("lag{{topic=\"t\"}} 1\nblocked {blocked}\n")));
        exporter.get("/metrics").has(200, "lag{env=\"prod\",topic=\"t\"} 2\n");
    }
    let browser = Browser::open(&format!("{}/history/a?q=*", exporter.url));
    browser.wait_for("#summary", "6 series match");
    let stored = |name| {
        browser.evaluate(&format!(
            "[...{}.querySelectorAll('.stored li')].map(it => it.textContent)",
            family(name)
        ))
    };
    assert_eq!(stored("lag"), json!([r#"lag{env="prod",job="a",topic="t"}"#]));
    for (name, served) in [("blocked", "blocked{"), ("up", "promprune_target_up{")] {
        let stored: Vec<String> = serde_json::from_value(stored(name)).unwrap();
        assert!(stored.len() == 2 && stored.iter().all(|series| series.starts_with(served)), "{stored:?}");
    }
}

#[test]
fn with_history_off_the_search_box_explains_a_series() {
    let target = Target::serving("");
    let exporter = Exporter::job(&format!("targets: [{}], rules: [pulsar-top]", target.yaml()));
    let browser = Browser::open(&exporter.url);
    browser.type_into("input[name=q]", &format!("pulsar_rate_in{{topic=\"a-partition-1\"}}{ENTER}"));
    browser.wait_for("#explanation", "aggregated by pulsar-top-traffic");
    browser.wait_for("#off", "--history 6h");
    browser.assert_presentable("history-off");
}
