//! A migrated file holds exactly the queries that the report promises, and a second run changes nothing.
//!
//! The input is a dashboard, a rule file or a manifest, in JSON or YAML.

#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use promprune::author::migrate::{Migration, migrate};
use promprune::author::queries::{self, Collection, Document, History, Job, Sample};
use promprune::rules;

/// JSON is recognised by its content, so this name allows both formats.
const FILE: &str = "a.yaml";

/// Between them, these metrics and the rules below need every kind of rewrite.
const SCRAPE: &str = r#"m{a="1",topic="x"} 1
m{a="2",topic="y"} 2
# TYPE r counter
r{a="1",b="1"} 1
r{a="1",b="2"} 2
t{topic="x"} 1
d{a="1"} 1
"#;
static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::parse(SCRAPE).unwrap());
static JOB: LazyLock<Job> = LazyLock::new(|| {
    let text = "rules:
      - drop: d
      - {aggregate: m, by: [a], as: g_*}
      - {aggregate: r, without: [b, __target_labels__]}
      - {aggregate: t, by: [topic], top: {count: 100, of: topic, rank_by: t}}";
    let mut plan = rules::parse("fuzz", text).unwrap();
    plan.merge_policies.clear();
    let history = History::Retention(Duration::from_secs(3600));
    Job { name: Some("j".into()), history, ..Job::new(plan.into(), None) }
});

fn migrate_text(text: &str) -> Migration {
    let mut collection = Collection::default();
    collection.queries = queries::parse(FILE, text);
    collection.documents.push(Document {
        name: FILE.into(),
        file: None,
        text: text.into(),
        is_query_log: false,
        queries: 0..collection.queries.len(),
    });
    migrate(&collection, &JOB, &[], &SAMPLE, SystemTime::UNIX_EPOCH)
}

/// YAML may fold the lines of a query.
fn words(query: Option<&str>) -> Option<Vec<&str>> {
    query.map(|text| text.split_whitespace().collect())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let first = migrate_text(text);
    let Some(new_text) = &first.documents[0] else {
        assert!(first.queries.iter().all(|query| query.new_query.is_none()), "a rewrite was not written");
        return;
    };
    let second = migrate_text(new_text);
    assert_eq!(second.queries.len(), first.queries.len(), "{new_text}");
    for (promised, found) in first.queries.iter().zip(&second.queries) {
        let expected = promised.new_query.as_deref().or(promised.query.as_deref());
        assert_eq!(words(found.query.as_deref()), words(expected), "{new_text}");
        assert_eq!(found.place.to_string(), promised.place.to_string(), "{new_text}");
    }
    assert_eq!(second.documents[0], None, "a second run changes {new_text}");
});
