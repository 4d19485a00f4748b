//! Any dashboard, rule file, query log or query gets a verdict for each query, in a report that is safe to print.
//!
//! The input is read as each of them in turn.

#![no_main]

use std::sync::LazyLock;
use std::time::SystemTime;

use promprune::author::queries::{self, Detail, Job};
use promprune::rules;

static JOB: LazyLock<Job> = LazyLock::new(|| {
    let text = "rules:
      - drop: d*
      - {relabel: r*, relabel_configs: [{action: labeldrop, regex: a}]}
      - {aggregate: 'm*{b!=\"\"}', by: [a], as: g_*, continue: true}
      - {aggregate: 'm*', without: [b], top: {count: 1, of: a, rank_by: m}}";
    let mut plan = rules::parse("fuzz", text).unwrap();
    plan.merge_policies.clear();
    Job::new(plan.into(), None)
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let alert =
        serde_json::json!({"groups": [{"name": "g", "rules": [{"alert": "a", "expr": text}]}]}).to_string();
    for (file, text) in [("a.json", text), ("a.yaml", text), ("alert.json", &alert)] {
        let found = queries::parse(file, text);
        let report = queries::check(&found, std::slice::from_ref(&JOB), None, SystemTime::UNIX_EPOCH);
        assert_eq!(report.queries.len(), found.len());
        let mut printed = Vec::new();
        report.write_text(Detail::All, &mut printed).unwrap();
        let printed = String::from_utf8(printed).unwrap();
        assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    }
});
