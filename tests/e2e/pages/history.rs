//! The history page, from the search box on the status page to a copied query.

use std::time::Duration;

use promprune::history::Timestamp;
use promprune::simulate::{Cluster, Config};
use serde_json::json;

use super::browser::Browser;
use super::setup::MARKUP;
use crate::harness::{Prometheus, Release, now, scrape_config};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::recorded::{MINUTE, Rig, settings};
use crate::support::target::{Closed, Target};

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

/// What the page says that Prometheus stores of a family.
fn stored(browser: &Browser, name: &str) -> Vec<String> {
    let lines = format!("[...{}.querySelectorAll('.stored li')].map(it => it.textContent)", family(name));
    serde_json::from_value(browser.evaluate(&lines)).unwrap()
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
    assert_eq!(stored(&browser, "lag"), [r#"lag{env="prod",job="a",topic="t"}"#]);
    for (name, served) in [("blocked", "blocked{"), ("up", "promprune_target_up{")] {
        let stored = stored(&browser, name);
        assert!(stored.len() == 2 && stored.iter().all(|series| series.starts_with(served)), "{stored:?}");
    }

    exporter.folder.write("rules.yaml", "rules: [drop: lag]");
    eventually("the new rules serve", || !exporter.get("/metrics").text.contains("lag{"));
    exporter.get("/metrics").has(200, "");
    browser.reload();
    browser.wait_for("#rules", "The rules changed within this range");
    assert!(stored(&browser, "lag").is_empty());
    browser.click("#rules a");
    eventually("the time before is shown", || {
        browser.texts("#rules").is_empty() && !browser.texts("#summary").is_empty()
    });
    assert_eq!(stored(&browser, "lag"), [r#"lag{env="prod",job="a",topic="t"}"#]);
}

#[test]
fn under_top_and_a_budget_the_store_tells_whether_a_topic_had_its_own_series() {
    let line = |name, topic: usize| format!("{name}{{topic=\"t{topic:03}\"}} {}\n", 1000 - topic);
    let target = Target::serving(&String::from_iter(
        ["lag", "size"].map(|name| String::from_iter((0..400).map(|topic| line(name, topic)))),
    ));
    let config = |store: &str| {
        let job = json!({"name": "a", "targets": [target.address], "rules": ["rules.yaml"], "budget": 100, "history": {"min_interval": "0s"}});
        format!("state_dir: state\njobs: [{job}]\n{store}")
    };
    let rules = "rules: [{aggregate: lag, by: [topic], top: {count: 2, of: topic, rank_by: [lag]}}]";
    let exporter = Folder::new().with("rules.yaml", rules).serve(&config(""));
    let prometheus =
        Prometheus::scraping(Release::Three, &json!([scrape_config("a", exporter.address(), "/metrics")]));
    (0..2).for_each(|_| prometheus.wait_for_scrapes(1, now()));
    let browser = Browser::open(&format!("{}/history/a?q=t399", exporter.url));
    browser.wait_for("#summary", "2 series match");
    assert!(stored(&browser, "lag")[0].contains("while it is not among the top"), "no store tells which");
    assert!(
        stored(&browser, "size")[0]
            .starts_with(r#"size{job="a",topic="t399"}, or while the budget folds it"#)
    );

    exporter.folder.write("config.yaml", config(&format!("prometheus: {{url: '{}'}}", prometheus.url())));
    exporter.signal("HUP");
    prometheus.wait_for(&format!("size{{instance='{}'}}", target.address));
    prometheus.wait_for_scrapes(1, now());
    for (topic, served) in [("t399", "__other__"), ("t000", "t000")] {
        browser.type_over("input[name=q]", &format!("{topic}{ENTER}"));
        browser.wait_for("#summary", topic);
        for name in ["lag", "size"] {
            let stored = stored(&browser, name);
            let is_only_that =
                stored[0].ends_with(&format!("topic=\"{served}\"}}")) && !stored[0].contains(", or ");
            assert!(stored.len() == 1 && is_only_that, "{stored:?}");
        }
    }
}

#[test]
fn minutes_that_were_not_recorded_are_a_break_and_a_time_can_be_typed() {
    let start = Timestamp(Timestamp::now().0 / 60_000 * 60_000) - MINUTE * 20;
    let mut rig = Rig::new(settings());
    for minute in (0..6).chain(13..20) {
        rig.record(
            start + MINUTE * minute,
            &[("b:1", Some(&format!("lag{{topic=\"checkout-eu\"}} {minute}\n")))],
        );
    }
    let Rig { state_dir, history, .. } = rig;
    drop(history);
    let target = Closed::new();
    let job = job(&format!("targets: ['{}'], history: {{retention: 3h}}", target.address));
    let exporter = Folder::new().serve(&format!("state_dir: {}\n{job}", state_dir.path().display()));
    let browser = Browser::open(&exporter.url);
    for (typed, summary) in
        [("checkout*", "1 series match"), ("lag", "The total went"), ("2 * lag", "The query gives")]
    {
        browser.type_over("input[name=q]", &format!("{typed}{ENTER}"));
        browser.wait_for("#summary", summary);
        browser.wait_for("[role=alert]", "history has no rounds from");
        let path = browser.evaluate("document.querySelector('path.line').getAttribute('d')");
        assert_eq!(path.as_str().unwrap().matches('M').count(), 2, "{typed}: {path}");
    }
    browser.wait_for(".legend", "checkout-eu");
    browser.assert_presentable("history-gap");

    let [since, until] = [14, 16].map(|minute| (start + MINUTE * minute).to_string()[11..16].to_owned());
    browser.type_over("input[name=since]", &since);
    browser.type_over("input[name=until]", &format!("{until}{ENTER}"));
    browser.wait_for(".legend tbody .number", "32");

    browser.evaluate("location.assign('?q=lag&since=5h&until=4h')");
    browser.wait_for(".panel[role=alert]", "past its retention of 3h");
}

#[test]
fn with_history_off_a_topic_s_name_shows_what_the_rules_do_with_its_series() {
    let cluster = Cluster::new(Config { topics: 24, brokers: 1, namespaces: 2, ..Config::default() });
    let topic = cluster.topics().into_keys().next().unwrap();
    let target = Target::serving(&cluster.body(0));
    let exporter = Exporter::job(&format!("targets: [{}], rules: [pulsar]", target.yaml()));
    let browser = Browser::open(&exporter.url);
    browser.type_into("input[name=q]", &format!("{}{ENTER}", topic.rsplit('/').next().unwrap()));
    browser.wait_for("#summary", "print 356 series");
    let backlog = stored(&browser, "pulsar_msg_backlog");
    assert!(backlog.iter().any(|series| series.contains(&format!("topic=\"{topic}\""))), "{backlog:?}");
    assert!(stored(&browser, "pulsar_average_msg_size").is_empty());
    browser.assert_presentable("history-off-topic");

    browser.type_over("input[name=q]", &format!("prod-{ENTER}"));
    browser.wait_for("#summary", "no topic or metric called");
    assert!(!browser.texts("body")[0].contains(&topic), "it lists no name that the rules may hide");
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
