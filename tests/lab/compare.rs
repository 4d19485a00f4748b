//! Holds what a pack serves to PromQL over the raw series. Knows nothing of any pack's rules:
//! the expressions come from the caller, written from what each family means.

use std::collections::{BTreeMap, BTreeSet};

use crate::rig::{Labels, Moment, Rig, prefix};

type Series = BTreeMap<Labels, f64>;

/// What the served series that one selector picks must equal. The selector starts with a name.
pub struct Check {
    pub served: String,
    expression: String,
    /// For a merged counter: the raw series whose increases it adds up.
    members: Option<String>,
}

impl Check {
    /// `served` has the same series and values as `expression` over the raw series.
    pub fn gauge(served: impl Into<String>, expression: impl Into<String>) -> Check {
        Check { served: served.into(), expression: expression.into(), members: None }
    }

    /// `served` grew by `expression`, in which `$increase` stands for how much each of the raw
    /// series `members` grew: for example `sum by (topic) ($increase)`.
    pub fn counter(
        served: impl Into<String>,
        members: impl Into<String>,
        expression: impl Into<String>,
    ) -> Check {
        Check { members: Some(members.into()), ..Check::gauge(served, expression) }
    }
}

impl Rig {
    /// The names of the raw series that `matchers` picks, such as `topic!=""`.
    pub fn raw_names(&self, matchers: &str, at: Moment) -> BTreeSet<String> {
        let names = format!("count by (__name__) ({{job=\"lab-raw\", {matchers}}})");
        self.query(&names, at).into_iter().map(|(labels, _)| labels["__name__"].clone()).collect()
    }

    /// Fails unless every check holds and finds series, and every series that the pack serves at
    /// `after` is either checked or a raw series unchanged. The moments are successive scrapes.
    pub fn compare(&self, pack: &str, before: Moment, after: Moment, checks: &[Check]) {
        let prefix = prefix(pack);
        let mut unchecked = self.scraped(pack, after);
        let served_count = unchecked.len();
        let raw = self.scraped("raw", after);
        let mut faults = Vec::new();

        for check in checks {
            let selector = format!("{prefix}{}", check.served);
            let served = self.query(&selector, after);
            if served.is_empty() {
                faults.push(format!("{}: nothing is served", check.served));
            }
            for (labels, _) in &served {
                unchecked.remove(labels);
            }
            let mut actual = by_identity(served);
            let expected = match &check.members {
                None => by_identity(self.query(&check.expression, after)),
                Some(members) => {
                    // A group that was away at `before` resumes its total.
                    let earlier = by_identity(self.query(&format!("last_over_time({selector}[5m])"), before));
                    for (labels, value) in &mut actual {
                        *value -= earlier.get(labels).unwrap_or(&0.0);
                    }
                    let expression = check.expression.replace("$increase", &increase(members, before));
                    by_identity(self.query(&expression, after))
                }
            };
            let differences = differences(&actual, &expected);
            faults.extend(differences.take(3).map(|fault| format!("{}: {fault}", check.served)));
        }

        let checked_count = served_count - unchecked.len();
        let mut changed = BTreeSet::new();
        for (mut labels, value) in unchecked {
            let name = labels["__name__"][prefix.len()..].to_owned();
            labels.insert("__name__".into(), name.clone());
            if !raw.get(&labels).is_some_and(|&raw| same(raw, value)) {
                changed.insert(name);
            }
        }
        faults.extend(changed.iter().map(|name| format!("{name}: merged, but it has no check")));
        assert!(faults.is_empty(), "the {pack} pack:\n{}", faults.join("\n"));
        println!(
            "{pack}: {} series became {served_count} ({:.1}x fewer); {checked_count} of them agree \
             with {} expressions, and the rest are unchanged",
            raw.len(),
            raw.len() as f64 / served_count as f64,
            checks.len(),
        );
    }

    /// A job's series, without those that Prometheus and promprune add about the scrape.
    fn scraped(&self, job: &str, at: Moment) -> Series {
        let selector = format!(r#"{{job="lab-{job}", __name__!~"up|scrape_.*|.*:promprune_.*"}}"#);
        self.query(&selector, at).into_iter().collect()
    }
}

/// PromQL for each member's growth since `before`: the difference, or the new value after a
/// reset, or nothing for a member that is new.
fn increase(members: &str, before: Moment) -> String {
    let earlier = format!("{members} @ {:.3}", before.0);
    format!("(({members} - {earlier} >= 0) or ({members} * 1 and {earlier}) or {members} * 0)")
}

/// Keyed by the labels that an expression and a served series have in common.
fn by_identity(rows: Vec<(Labels, f64)>) -> Series {
    let count = rows.len();
    let identity = |(mut labels, value): (Labels, f64)| {
        labels.retain(|name, _| name != "__name__" && name != "rollup");
        (labels, value)
    };
    let series: Series = rows.into_iter().map(identity).collect();
    assert_eq!(series.len(), count, "a check must be about one metric name");
    series
}

fn differences<'a>(actual: &'a Series, expected: &'a Series) -> impl Iterator<Item = String> {
    let all: BTreeSet<_> = actual.keys().chain(expected.keys()).collect();
    all.into_iter().filter_map(|labels| match (actual.get(labels), expected.get(labels)) {
        (Some(&actual), Some(&expected)) if same(actual, expected) => None,
        (actual, expected) => Some(format!("{labels:?} is {actual:?}, but PromQL gives {expected:?}")),
    })
}

/// Equal but for the order in which floats were added.
pub fn same(a: f64, b: f64) -> bool {
    let close = (a - b).is_finite() && (a - b).abs() <= 1e-9 * a.abs().max(1.0);
    a == b || close || (a.is_nan() && b.is_nan())
}
