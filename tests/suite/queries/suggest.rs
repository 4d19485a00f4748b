//! What `suggest` writes passes the query check, and saves what it says.

use std::sync::Arc;
use std::time::SystemTime;

use promprune::author::queries::{self, Job, Sample, Targets, Verdict};
use promprune::author::suggest::{Suggestion, suggest};
use promprune::engine::{Engine, Options, Time};
use promprune::rules;
use promprune::simulate::{Cluster, Config, Version};

use super::generate;

fn no_rules() -> Job {
    Job::new(Arc::new(rules::parse("none", "").unwrap()), None)
}

/// Suggests rules, and holds them to the check and to the engine's count of series.
#[track_caller]
fn verified(scrape: &str, texts: &[String]) -> Suggestion {
    let (sample, panels) = (Sample::parse(scrape).unwrap(), generate::panels(texts));
    let suggestion = suggest(&sample, &panels, &no_rules(), SystemTime::now()).unwrap();
    let yaml = &suggestion.yaml;
    let plan = Arc::new(rules::parse("suggested.yaml", yaml).unwrap());

    let job = Job::new(Arc::clone(&plan), Some(Targets::Separate));
    for checked in queries::check(&panels, &[job], Some(&sample), SystemTime::now()).queries {
        assert_eq!(checked.verdict, Verdict::Unaffected, "{checked:#?}\n{yaml}");
    }
    let mut engine = Engine::new(plan, Options::default());
    let (read, pruned) = engine.scrape(scrape.as_bytes(), Time::now()).unwrap();
    let stated = (suggestion.series_before as u64, suggestion.series_after as u64);
    assert_eq!(stated, (read.series, pruned.report().series_out), "{texts:#?}\n{yaml}");
    suggestion
}

#[test]
fn any_suggestion_passes_the_check_with_the_same_queries() {
    let (mut merging, mut filtering) = (0, 0);
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::new(Config {
            seed,
            topics: 8,
            partitions_per_topic: random.usize(1..4),
            namespaces: 2,
            version: if random.bool() { Version::V4_0 } else { Version::V2_7 },
            split_partition_label: random.bool(),
            consumer_series: random.bool(),
            ..Config::default()
        });
        cluster.advance(std::time::Duration::from_secs(60));
        let texts: Vec<_> = (0..random.usize(1..6)).map(|_| generate::query(&mut random)).collect();
        let suggestion = verified(&cluster.body(0), &texts);
        assert!(suggestion.series_after * 4 < suggestion.series_before, "seed {seed}");
        merging += usize::from(suggestion.yaml.contains("aggregate:"));
        filtering += usize::from(suggestion.yaml.contains("keep:"));
    }
    assert!(merging > 30 && filtering > 10, "{merging} suggestions merged and {filtering} filtered");
}

const SCRAPE: &str = r#"# TYPE app_size gauge
app_size{topic="a",no="1"} 1
app_size{topic="a",no="2"} 2
app_size{topic="it's",no="1"} 4
# TYPE app_sent counter
app_sent{topic="a"} 1
app_sent{topic="b"} 2
app_ratio{topic="a"} NaN
app_ratio{topic="b"} 1
# TYPE app_wait summary
app_wait{topic="a",quantile="0.5"} 1
app_wait{topic="a",quantile="0.9"} 1
app_wait_count{topic="a"} 1
app_wait_count{topic="b"} 1
jvm_threads 1
jvm_classes 1
"#;

#[test]
fn each_metric_is_cut_as_far_as_its_queries_allow() {
    for (queries, left, rule) in [
        (&["sum by (topic) (app_size)"][..], 2, "without: [\"no\"]\n"),
        (&["max(app_size)"], 1, "without: [\"no\", topic]\n    merge: max\n"),
        (&["max(app_size)", "sum(app_size)"], 3, "- jvm_*\n"),
        (&[r#"app_size{topic="it's"}"#], 1, r#"- app_size{topic="it's"}"#),
        (&[r#"app_size{topic="not yet"}"#], 3, "- app_sent\n"),
        (&["sum(rate(app_sent[5m]))"], 1, "merge: counter\n"),
        // Merging these would change the answer, which only the check can tell.
        (&["sum(app_sent)", "sum(app_ratio)"], 4, "- app_size\n"),
        (&["sum(rate(app_wait_count[5m]))"], 1, r#"- app_wait{quantile!=""}"#),
        (&[r#"app_wait{quantile="0.9"}"#, "app_wait_count"], 3, r#"- app_wait{quantile="0.9"}"#),
        (&["jvm_not_yet"], 0, "- jvm_classes\n"),
        (&[r#"{__name__=~"jvm_t.*"}"#, "group by (job) ({job!=''})"], 1, "- app_*\n"),
    ] {
        let texts: Vec<_> = queries.iter().map(|query| query.to_string()).collect();
        let suggestion = verified(SCRAPE, &texts);
        assert!(
            suggestion.series_after == left && suggestion.yaml.contains(rule),
            "{queries:?}\n{}",
            suggestion.yaml
        );
    }
}

#[test]
fn metrics_that_an_unreadable_query_names_are_left_alone() {
    let panels = generate::panels(&["sum(app_size".into(), "sum(app_size)".into()]);
    let suggestion =
        suggest(&Sample::parse(SCRAPE).unwrap(), &panels, &no_rules(), SystemTime::now()).unwrap();
    assert_eq!((suggestion.series_after, suggestion.unverified.len()), (3, 1));
    assert!(suggestion.yaml.contains("# Not verified (unreadable): generated.json: panel\n"));
}
