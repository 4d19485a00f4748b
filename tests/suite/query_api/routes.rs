//! Each kind of query gets the raw answer, from the source that the manual gives.

use serde_json::json;

use super::world::{NOW, Story, World, ask};
use crate::support::eventually;
use crate::support::exporter::Folder;
use crate::support::promql::Times;
use crate::support::target::Target;

const QUERIES: [(&str, &str); 17] = [
    ("node_load", "stored"),
    ("q_threads", "stored"),
    ("sum(q_backlog)", "stored"),
    (r#"q_lag{job="node"}"#, "stored"),
    ("sum(q_size)", "rewritten"),
    ("sum by (cluster, site) (q_size{site='east'}) * 2", "rewritten"),
    ("q_size", "history"),
    (r#"rate(q_sent_total{topic="orders-partition-1"}[5m])"#, "history"),
    ("topk(2, q_backlog / on (topic) q_size)", "history"),
    (r#"q_wait_bucket{le="1.0", site="east"}"#, "history"),
    ("up", "history"),
    // Another job has this metric too.
    ("sum by (job) (q_lag)", "history"),
    ("max_over_time(q_lag[7m] offset 3m)", "history"),
    ("timestamp(q_lag offset 10s)", "history"),
    ("q_size * on (site) group_left sum by (site) (avg_over_time(node_load[9m]))", "history"),
    ("count by (__name__) ({__name__=~'.*q_lag.*'})", "history"),
    ("max_over_time(sum by (topic) (q_lag)[10m:2m] @ end())", "history"),
];

#[test]
fn each_query_has_the_raw_answer_and_the_labels_that_the_store_adds() {
    for job in ["a", "renamed"] {
        let world = World::new(&Story { job, ..Story::default() });
        let of_job = format!("q_size{{job='{job}'}}");
        for (query, source) in QUERIES.into_iter().chain([(of_job.as_str(), "history")]) {
            for times in [world.range(80, NOW), world.now()] {
                assert_eq!(world.source_of_raw_answer(query, times), source, "{query} in {job}");
            }
        }
    }
}

#[test]
fn the_store_gets_a_query_as_it_is_or_only_the_part_that_is_about_other_jobs() {
    let world = World::new(&Story::default());
    for (query, asked) in [
        ("sum( q_backlog ) # as typed", &["sum( q_backlog ) # as typed"][..]),
        ("sum(q_size)", &["sum(global_q_size)"]),
        ("q_size{job='a'}", &[]),
        ("q_size{job='a'} * on () group_left sum(rate(node_load[5m]))", &["sum(rate(node_load[5m]))"]),
        (r#"q_lag{topic!="\"} or x{a=\""}"#, &[r#"{topic!="\"} or x{a=\"", __name__="q_lag", job!~"a"}"#]),
    ] {
        assert_eq!(world.ask(query, world.now()).status, 200);
        assert_eq!(world.store.take_queries(), asked);
    }
}

#[test]
fn a_query_that_is_written_for_what_is_served_is_forwarded() {
    let world = World::new(&Story::default());
    for query in
        ["global_q_size", "q_backlog{topic='orders'}", "q_sent_total{rollup='true'}", "promprune_target_up"]
    {
        let response = world.ask(query, world.range(100, NOW));
        assert_eq!((&*response.source, response.warnings()), ("stored", Vec::new()), "{query}");
        assert!(!response.series().is_empty(), "{query}");
    }
    // The store would have `orders` for this, and no broker does.
    assert!(world.ask("q_backlog{topic!~'.*partition.*|plain.*'}", world.now()).series().is_empty());
    let forced = world.ask("sum(q_backlog{history='true'})", world.now());
    assert_eq!(
        (&*forced.source, world.compare(&forced.series(), "sum(q_backlog)", world.now())),
        ("history", Ok(()))
    );
}

#[test]
fn before_history_the_store_has_the_best_that_it_can_and_a_warning_says_so() {
    let world = World::new(&Story::default());
    let response = world.ask("sum by (topic) (q_backlog)", world.range(30, NOW));
    assert_eq!(response.source, "history+stored");
    response.warns(&format!(
        "before {}, this is not the raw answer",
        promprune::history::Timestamp(world.time(60))
    ));
    response.warns("rule topics rewrites the label topic of q_backlog");
    let span = |topic: &str| {
        let series = response.series().into_iter().find(|series| series.labels["topic"] == topic).unwrap();
        [series.samples[0].0, series.samples[series.samples.len() - 1].0]
    };
    let expected = [[30, 59], [60, NOW], [30, NOW]].map(|minutes| minutes.map(|minute| world.time(minute)));
    assert_eq!(["orders", "orders-partition-0", "plain0"].map(span), expected);
    assert_eq!(world.source_of_raw_answer("sum(q_size)", world.range(5, NOW)), "rewritten");
}

#[test]
fn a_graph_across_the_day_of_adoption_is_whole() {
    let world = World::new(&Story { adoption: 60, ..Story::default() });
    for query in ["q_size", "sum(q_size)", "sum by (topic) (q_backlog)"] {
        assert_eq!(world.source_of_raw_answer(query, world.range(0, NOW)), "history+stored", "{query}");
    }
}

#[test]
fn while_the_store_still_scrapes_the_brokers_every_answer_is_raw() {
    let world = World::new(&Story { adoption: NOW + 1, history_starts: NOW - 2, ..Story::default() });
    for query in ["q_size", "sum(q_size)", "rate(q_sent_total[30m])"] {
        world.source_of_raw_answer(query, world.range(0, NOW));
        world.source_of_raw_answer(query, world.now());
    }
    assert_eq!(world.source_of_raw_answer("rate(q_sent_total[30m])", world.now()), "stored");

    let rules =
        ["q_size > 5", "sum(irate(q_sent_total[5m]))"].map(|query| json!({"name": "A", "query": query}));
    world.store.contents().rule_groups = vec![json!({"name": "queue", "rules": rules})];
    world.exporter.signal("HUP");
    eventually("the rule that pruning will affect is listed", || {
        world.exporter.own("promprune_affected_rules") == Some(1.0)
    });
}

#[test]
fn between_the_store_s_last_raw_scrape_and_its_first_pruned_one_the_present_comes_from_history() {
    let world = World::new(&Story { adoption: NOW + 1, ..Story::default() });
    let queries = ["sum(q_backlog)", "sum(q_threads)"];
    assert_eq!(queries.map(|query| world.source_of_raw_answer(query, world.now())), ["stored"; 2]);
    world.store.contents().samples = Default::default();
    eventually("the store is seen to have stopped", || {
        world.ask(queries[0], world.now()).source == "history"
    });
    assert_eq!(queries.map(|query| world.source_of_raw_answer(query, world.now())), ["history"; 2]);
}

#[test]
fn irate_does_not_count_a_series_and_its_successor_after_a_change_of_rules() {
    let world = World::new(&Story { rules_change: 90, ..Story::default() });
    let source =
        |first, last| world.source_of_raw_answer("sum(irate(q_sent_total[5m]))", world.range(first, last));
    assert_eq!([source(91, 94), source(110, 118)], ["history", "stored"]);
}

#[test]
fn what_cannot_be_parsed_is_forwarded_with_a_warning_if_it_names_a_changed_metric() {
    let world = World::new(&Story::default());
    let other = world.ask("node_load default 0", world.now());
    assert_eq!((other.series().len(), other.warnings()), (1, Vec::new()));
    world.ask("q_backlog default 0", world.now()).warns("not PromQL that history can evaluate");
    world.ask("q_backlog{", world.now()).fails(400, "the store says");
    world.ask("scrape_duration_seconds", world.now()).warns("this is not the raw answer");
}

#[test]
fn without_a_store_history_answers_everything() {
    let world = World::new(&Story { has_store: false, ..Story::default() });
    for query in
        ["sum(q_threads)", "sum by (topic) (q_size)", "histogram_quantile(0.1, sum by (le) (q_wait_bucket))"]
    {
        assert_eq!(world.source_of_raw_answer(query, world.range(70, NOW)), "history");
    }
    assert_eq!(world.ask("1+1", Times::Instant(4000)).json["data"]["result"], serde_json::json!([4, "2"]));
    world.ask("q_size", world.range(0, NOW)).warns("history has no rounds from");
    world.ask("sum(", world.now()).fails(400, r#"invalid parameter "query": 1:5: parse error"#);
}

#[test]
fn without_history_a_query_is_forwarded_or_rewritten_and_warned_of() {
    let world = World::new(&Story::default());
    let target = Target::serving(
        "# TYPE q_size gauge\nq_size{cluster=\"c\",topic=\"t\"} 1\n# TYPE q_lag gauge\nq_lag{topic=\"t\"} 1\n",
    );
    // The store knows the job by its targets.
    let group =
        format!("{{targets: ['{}'], labels: {{instance: '{}'}}}}", target.address, world.brokers[0].address);
    let exporter = Folder::new().with("rules.yaml", super::world::RULES).serve(&format!(
        "prometheus: {{url: '{}'}}\njobs: [{{name: a, rules: [rules.yaml], static_configs: [{group}]}}]\n",
        world.store.address
    ));
    let total = ask(&exporter, "sum(q_size)", world.range(0, NOW));
    assert_eq!(
        (&*total.source, world.compare(&total.series(), "sum(q_size)", world.range(0, NOW))),
        ("rewritten", Ok(()))
    );
    total.warns("the rules of job a before");
    let dropped = ask(&exporter, "q_lag", world.now());
    assert_eq!(dropped.source, "stored");
    dropped.warns("rule rest leaves no q_lag");
    assert_eq!(ask(&exporter, "node_load", world.now()).warnings(), [""; 0]);
    assert_eq!(target.requests().len(), 1);
}
