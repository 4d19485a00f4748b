//! Plays a script on the evaluator, and judges each `eval`. Knows no files.

use std::collections::BTreeMap;

use promprune::model::NAME_LABEL;
use promprune::promql::ast::{ValueType, VectorSelector};
use promprune::promql::{self, MemorySource, Options};
use regex::Regex;

use super::script::{self, Command, Eval, Expected};
use crate::support::promql::{
    Answer, Outcome, Refusal, Times, add_series, compare_series, evaluate, is_within, tiny_slices,
};

const MINUTE: i64 = 60_000;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passed,
    Skipped(String),
    Failed(String),
}

pub fn play(script: &str) -> Vec<(Eval, Verdict)> {
    let mut storage = Storage::default();
    let mut verdicts = Vec::new();
    for command in script::parse(script) {
        match command {
            Command::Clear => storage = Storage::default(),
            Command::Load { series, native_histograms } => {
                series.iter().for_each(|series| add_series(&mut storage.floats, series));
                storage.native_histograms.extend(native_histograms);
            }
            Command::Eval(eval) => {
                let verdict = storage.judge(&eval);
                verdicts.push((eval, verdict));
            }
        }
    }
    verdicts
}

#[derive(Default)]
struct Storage {
    floats: MemorySource,
    native_histograms: Vec<BTreeMap<String, String>>,
}

impl Storage {
    fn judge(&self, eval: &Eval) -> Verdict {
        let outcome = evaluate(&eval.query, eval.times, &self.floats, &Options::default());
        if let Err(Refusal::Unsupported(reason)) = outcome {
            return Verdict::Skipped(reason);
        }
        if self.selects_native_histograms(&eval.query) {
            return Verdict::Skipped("it selects native histograms".to_owned());
        }
        match check(outcome, &eval.expected).and_then(|()| self.check_other_ways(eval)) {
            Ok(()) => Verdict::Passed,
            Err(difference) => Verdict::Failed(difference),
        }
    }

    fn selects_native_histograms(&self, query: &str) -> bool {
        let Ok(query) = promql::parse(query) else { return false };
        let mut selectors = query.nodes().filter_map(|node| node.as_selector());
        selectors.any(|selector| self.native_histograms.iter().any(|labels| selects(selector, labels)))
    }

    /// In tiny slices, and an instant query as the middle step of a range.
    fn check_other_ways(&self, Eval { query, times, expected, .. }: &Eval) -> Result<(), String> {
        check(evaluate(query, *times, &self.floats, &tiny_slices()), expected)
            .map_err(|difference| format!("in tiny slices: {difference}"))?;
        let Times::Instant(time) = *times else { return Ok(()) };
        if expected.error.is_some() || !means_the_same_in_a_range(query) {
            return Ok(());
        }
        let range = Times::Range { start: time - MINUTE, end: time + MINUTE, step: MINUTE };
        for options in [Options::default(), tiny_slices()] {
            let Answer { mut series, .. } = evaluate(query, range, &self.floats, &options)
                .map_err(|refusal| format!("as a range query: {refusal:?}"))?;
            series.iter_mut().for_each(|series| series.samples.retain(|(at, _)| *at == time));
            series.retain(|series| !series.samples.is_empty());
            compare_series(&series, &expected.series, is_close)
                .map_err(|difference| format!("as a range query: {difference}"))?;
        }
        Ok(())
    }
}

fn selects(selector: &VectorSelector, labels: &BTreeMap<String, String>) -> bool {
    let value = |label: &str| labels.get(label).map_or("", String::as_str);
    selector.exact_name().is_none_or(|name| name == value(NAME_LABEL))
        && selector.fixed_matchers().all(|matcher| matcher.matches(value(matcher.label())))
}

fn means_the_same_in_a_range(query: &str) -> bool {
    let value_type = promql::parse(query).unwrap().value_type();
    matches!(value_type, ValueType::Scalar | ValueType::InstantVector)
        && !["start()", "end()", "step()", "range()"].iter().any(|call| query.contains(call))
}

/// Scripts round their values. Prometheus allows them as much.
fn is_close(actual: f64, expected: f64) -> bool {
    is_within(2e-6, actual, expected)
}

fn check(outcome: Outcome, expected: &Expected) -> Result<(), String> {
    let answer = match (outcome, &expected.error) {
        (Ok(answer), None) => answer,
        (Err(Refusal::Invalid(message) | Refusal::Failed(message)), Some(error))
            if error.is_match(&message) =>
        {
            return Ok(());
        }
        (Err(refusal), error) => return Err(format!("{refusal:?}, where the expected error is {error:?}")),
        (Ok(_), Some(_)) => return Err("it did not fail".to_owned()),
    };
    if answer.string != expected.string || (answer.result_type == "scalar") != expected.is_scalar {
        return Err(format!("unexpected {answer:?}"));
    }
    compare_series(&answer.series, &expected.series, is_close)?;
    let mut pairs = answer.series.iter().zip(&expected.series);
    if expected.is_ordered && pairs.any(|(actual, expected)| actual.labels != expected.labels) {
        return Err(format!("wrong order: {:?}", answer.series));
    }
    check_annotations(&answer.warnings, expected.warnings.as_deref())?;
    check_annotations(&answer.infos, expected.infos.as_deref())
}

fn check_annotations(actual: &[String], expected: Option<&[Regex]>) -> Result<(), String> {
    let Some(expected) = expected else { return Ok(()) };
    let all_are_there = expected.iter().all(|pattern| actual.iter().any(|text| pattern.is_match(text)));
    let no_others = actual.iter().all(|text| expected.iter().any(|pattern| pattern.is_match(text)));
    if all_are_there && no_others { Ok(()) } else { Err(format!("{actual:?}, and not {expected:?}")) }
}
