//! What the rules and the budget did with the series of one family, and which series the store got for them.

use std::time::Duration;

use axum::http::HeaderMap;

use crate::engine::{Explained, Explanation, Verdict};
use crate::history::TimeRange;
use crate::model::Labels;
use crate::promql::{Matcher, Steps, selector_text};
use crate::query::Store;
use crate::query_check::{JOB, TARGET_UP};
use crate::rules::{Action, Fold, Merge, Plan, ROLLUP, rollup_label};
use crate::text::printable;

/// How many series of a family are put to the rules, and how many of their outputs are shown.
pub const MAX_EXPLAINED: usize = 32;
const MAX_OUTPUTS: usize = 4;

/// The store is asked about so many series, at so many times.
const MAX_ASKED: usize = 100;
const ASKED_TIMES: i64 = 500;
const STORE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Served {
    /// What was done, such as "Dropped by", and the rule that did it.
    pub rules: Vec<(&'static str, String)>,
    pub outputs: Vec<Output>,
    pub has_more_outputs: bool,
}

#[derive(PartialEq)]
pub struct Output {
    name: String,
    labels: Labels<'static>,
    /// Set if the series may have gone to `__other__` instead. The rules do not tell whether it did.
    other: Option<Other>,
}

/// The `__other__` series in which `top` or a fold may have counted a series.
#[derive(PartialEq)]
struct Other {
    labels: Labels<'static>,
    when: &'static str,
}

impl Served {
    pub fn of_up(labels: impl Iterator<Item = Labels<'static>>) -> Served {
        let mut served = Served::default();
        labels
            .for_each(|labels| served.add_output(Output { name: TARGET_UP.to_owned(), labels, other: None }));
        served
    }

    pub fn add(&mut self, explanation: Explanation, plan: &Plan, folds: &[Fold]) {
        for met in explanation.met.iter().filter(|met| met.verdict == Verdict::Applied) {
            let rule = &plan.rules[met.rule];
            let done = match rule.action {
                Action::Drop => "Dropped by",
                Action::Keep => "Kept by",
                Action::Aggregate(_) => "Merged by",
                Action::Relabel(_) if explanation.outputs.is_empty() => "Relabelled or dropped by",
                Action::Relabel(_) => "Relabelled by",
            };
            self.add_rule(done, &rule.name);
        }
        for output in explanation.outputs {
            if folds.iter().any(|fold| matches!(fold, Fold::Names(fold) if fold.drops(&output.name))) {
                self.add_rule("Dropped by", "the budget");
                continue;
            }
            let other = other_of(&output, folds);
            self.add_output(Output { name: output.name, labels: output.labels, other });
        }
    }

    fn add_rule(&mut self, done: &'static str, rule: &str) {
        if self.rules.iter().all(|(_, known)| known != rule) {
            self.rules.push((done, rule.to_owned()));
        }
    }

    fn add_output(&mut self, output: Output) {
        match self.outputs.contains(&output) {
            true => {}
            false if self.outputs.len() == MAX_OUTPUTS => self.has_more_outputs = true,
            false => self.outputs.push(output),
        }
    }

    /// One for each distinct output.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Output { name, labels, other } in &self.outputs {
            let line = match other {
                Some(other) => format!("{name}{labels}, or {} {name}{}", other.when, other.labels),
                None => format!("{name}{labels}"),
            };
            let line = printable(&line).into_owned();
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines
    }
}

fn other_of(output: &Explained, folds: &[Fold]) -> Option<Other> {
    if let Some(labels) = output.folded.clone() {
        return Some(Other { labels, when: "while it is not among the top," });
    }
    folds.iter().find_map(|fold| {
        let Fold::Values(fold) = fold else { return None };
        (fold.metrics.contains_key(&output.name) && fold.takes(&output.labels)).then(|| {
            let folded = output.labels.iter().map(|(label, value)| (label, fold.folded_value(label, value)));
            let mut labels = Labels::from_iter(folded).to_static();
            if !output.aggregated && output.merge == Some(Merge::Counter) {
                labels.set(rollup_label(&labels), ROLLUP.1);
            }
            Other { labels, when: "while the budget folds it," }
        })
    })
}

/// Asks the store which of two series each output was in `range`. An output that was both in turn, or of which the
/// store does not tell in time, goes on showing both.
pub async fn ask_store(all: Vec<&mut Served>, range: TimeRange, store: &Store, caller: &HeaderMap) {
    let outputs = all.into_iter().flat_map(|served| &mut served.outputs);
    let mut undecided = Vec::from_iter(outputs.filter(|output| output.other.is_some()).take(MAX_ASKED));
    let mut queries = Vec::new();
    for output in &undecided {
        let own = has_series(&output.name, &output.labels);
        let other = has_series(&output.name, &output.other.as_ref().expect("it is undecided").labels);
        queries.extend([format!("{other} unless {own}"), own]);
    }
    let step = (range.end.0 - range.start.0) / ASKED_TIMES;
    let Ok(steps) = Steps::range(range.start.0, range.end.0, step.max(1)) else { return };
    let asking = tokio::time::timeout(STORE_PATIENCE, store.which_have_results(caller, &queries, steps));
    let Ok(Ok(has_results)) = asking.await else { return };
    for (output, was) in undecided.iter_mut().zip(has_results.chunks(2)) {
        match was {
            [false, true] => output.other = None,
            [true, false] => output.labels = output.other.take().expect("it is undecided").labels,
            _ => {}
        }
    }
}

/// Leaves out `job`, since the store may have its own name for ours.
fn has_series(name: &str, labels: &Labels) -> String {
    let matchers = labels.iter().filter(|(label, _)| *label != JOB);
    format!(
        "count({})",
        selector_text(name, matchers.map(|(label, value)| Matcher::equal(label, value).to_string()))
    )
}
