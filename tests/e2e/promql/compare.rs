//! Whether our outcome agrees with Prometheus's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use promprune::promql::ast::{Expr, ExprKind};
use promprune::promql::{MemorySource, Options, parse};
use regex::Regex;

use super::exceptions::Exception;
use super::server::Server;
use crate::support::promql::{Answer, Outcome, Refusal, Series, Times, compare_series, evaluate, is_within};

pub struct Case<'a> {
    pub query: &'a str,
    pub times: Times,
    pub source: &'a MemorySource,
    pub server: &'a Server,
}

impl Case<'_> {
    /// Gives the exceptions that it takes to call the two equal, or else the difference.
    pub fn compare(&self, ours: &Outcome, theirs: &Outcome) -> Result<Vec<Exception>, String> {
        let difference = match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => match self.compare_answers(ours, theirs) {
                Ok(exceptions) => return Ok(exceptions),
                Err(difference) => difference,
            },
            (Err(ours), Err(theirs)) if is_same_refusal(ours, theirs) => return Ok(Vec::new()),
            (Err(Refusal::Failed(_)), Err(theirs)) if self.refuses_a_part_with(theirs) => {
                return Ok(vec![Exception::OtherError]);
            }
            _ => format!("{:?}, and not {:?}", ours.as_ref().err(), theirs.as_ref().err()),
        };
        let exception = Exception::for_outcomes(self.query, self.times, ours, theirs);
        exception.map(|exception| vec![exception]).ok_or(difference)
    }

    fn compare_answers(&self, ours: &Answer, theirs: &Answer) -> Result<Vec<Exception>, String> {
        let mut exceptions = Vec::new();
        if ours.result_type != theirs.result_type || ours.string != theirs.string {
            return Err(format!("{ours:?}, and not {theirs:?}"));
        }
        let query = parse(self.query).unwrap();
        if let Err(difference) = compare_series(&ours.series, &theirs.series, is_close) {
            if !self.differ_by_ties(&query, &ours.series, &theirs.series) {
                return Err(difference);
            }
            exceptions.push(Exception::Tie);
        }
        if !has_the_promised_order(&query, self.times, ours, theirs) {
            return Err(format!("the order is {:?}", ours.series));
        }

        let mut ours = annotations(ours);
        let mut theirs = annotations(theirs);
        for (exception, removed) in Exception::for_annotations(&query, self.times) {
            let differences = ours.symmetric_difference(&theirs).count();
            for annotations in [&mut ours, &mut theirs] {
                let shortened = annotations.iter().map(|text| removed.replace(text, "$kept").into_owned());
                *annotations = shortened.filter(|text| !text.is_empty()).collect();
            }
            if ours.symmetric_difference(&theirs).count() < differences {
                exceptions.push(exception);
            }
        }
        if ours == theirs { Ok(exceptions) } else { Err(format!("{ours:?}, and not {theirs:?}")) }
    }

    fn refuses_a_part_with(&self, expected: &Refusal) -> bool {
        parse(self.query).unwrap().nodes().any(|part| {
            let outcome =
                evaluate(&self.query[part.span.clone()], self.times, self.source, &Options::default());
            matches!(&outcome, Err(refusal @ Refusal::Failed(_)) if is_same_refusal(refusal, expected))
        })
    }

    /// Both took the same values at each step, and each sample of ours is one that there was to take.
    fn differ_by_ties(&self, query: &Expr, ours: &[Series], theirs: &[Series]) -> bool {
        let ExprKind::Aggregation(aggregation) = &query.kind else { return false };
        if !aggregation.operator.chooses() {
            return false;
        }
        let candidates =
            self.server.evaluate(&self.query[aggregation.expr.span.clone()], self.times).unwrap();
        let is_candidate = |series: &Series| {
            let Some(whole) = candidates.series.iter().find(|whole| whole.labels == series.labels) else {
                return false;
            };
            let has = |(time, value): &(i64, f64)| {
                whole.samples.iter().any(|(at, candidate)| at == time && is_close(*value, *candidate))
            };
            series.samples.iter().all(has)
        };
        ours.iter().all(is_candidate) && values_by_time(ours) == values_by_time(theirs)
    }
}

/// `sin` and the like may differ in their last bits, which near zero is more than a share of the value.
fn is_close(ours: f64, theirs: f64) -> bool {
    is_within(1e-11, ours, theirs) || (ours - theirs).abs() < 1e-13
}

fn values_by_time(series: &[Series]) -> BTreeMap<i64, Vec<String>> {
    let mut values: BTreeMap<i64, Vec<String>> = BTreeMap::new();
    for (time, value) in series.iter().flat_map(|series| &series.samples) {
        // Adding 0 makes -0 equal to 0.
        values.entry(*time).or_default().push((value + 0.0).to_string());
    }
    values.values_mut().for_each(|values| values.sort());
    values
}

/// A range query is ordered by labels. `sort` and `topk` order by value, and leave ties in any order.
fn has_the_promised_order(query: &Expr, times: Times, ours: &Answer, theirs: &Answer) -> bool {
    if matches!(times, Times::Range { .. }) {
        return ours.series.is_sorted_by_key(|series| &series.labels);
    }
    let orders_by_value = match &query.kind {
        ExprKind::Call(call) => call.function.name.starts_with("sort"),
        ExprKind::Aggregation(aggregation) => {
            aggregation.operator.chooses() && aggregation.grouping.is_none()
        }
        _ => false,
    };
    let mut pairs = ours.series.iter().zip(&theirs.series);
    !orders_by_value || pairs.all(|(ours, theirs)| is_close(ours.samples[0].1, theirs.samples[0].1))
}

fn is_same_refusal(ours: &Refusal, theirs: &Refusal) -> bool {
    match (ours, theirs) {
        // Our parser has its own words.
        (Refusal::Invalid(_), Refusal::Invalid(_)) => true,
        (Refusal::Failed(ours), Refusal::Invalid(theirs)) => theirs.ends_with(ours),
        (Refusal::Failed(ours), Refusal::Failed(theirs)) => {
            without_examples(ours) == without_examples(theirs)
        }
        _ => false,
    }
}

/// Which duplicates an error names depends on the order of a hash map in Prometheus.
fn without_examples(error: &str) -> String {
    static EXAMPLES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"group \{.*\} on|: \[.*\];").unwrap());
    EXAMPLES.replace_all(error, "").into_owned()
}

fn annotations(answer: &Answer) -> BTreeSet<String> {
    let warnings = answer.warnings.iter().map(|text| format!("warnings: {text}"));
    let infos = answer.infos.iter().map(|text| format!("infos: {text}"));
    warnings.chain(infos).collect()
}
