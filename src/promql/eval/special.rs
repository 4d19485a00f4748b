//! The functions that change labels, types or the order of series.

use super::evaluator::{Evaluator, Sink, has_one_name, is_empty, present, string, wrong_type};
use super::ranking::rank_of;
use super::table::Table;
use crate::model::{Labels, NAME_LABEL};
use crate::promql::ast::{Call, Expr};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::functions::{Body, Special};
use crate::promql::labels::SeriesLabels;
use crate::promql::matcher::Operator;
use crate::promql::regex::{Pattern, Template};
use crate::promql::source::STALE;
use crate::promql::steps::Steps;

impl Evaluator<'_> {
    pub fn special(
        &self,
        special: Special,
        call: &Expr,
        arguments: &[Expr],
        steps: Steps,
        sink: Sink,
    ) -> Evaluated {
        let Some(first) = arguments.first() else { return wrong_type() };
        match special {
            Special::Absent => {
                let mut absent = vec![1.0; steps.count];
                self.series(first, steps, &mut |_, row| {
                    present(row).for_each(|(step, _)| absent[step] = STALE);
                    Ok(())
                })?;
                sink(labels_of_absent(first), &mut absent)
            }
            Special::AbsentOverTime => self.absent_over_time(first, steps, sink),
            Special::LabelJoin => self.label_join(arguments, steps, sink),
            Special::LabelReplace => self.label_replace(arguments, steps, sink),
            Special::Sort | Special::SortDesc => {
                self.sort(call, first, special == Special::SortDesc, steps, sink)
            }
            Special::Timestamp => self.timestamp(first, steps, sink),
            Special::Vector => self.series(first, steps, sink),
            Special::Pi | Special::Scalar | Special::Time => wrong_type(),
        }
    }

    pub fn scalar_call(&self, call: &Call, steps: Steps) -> Evaluated<Vec<f64>> {
        match call.function.body {
            Body::Special(Special::Pi) => Ok(vec![std::f64::consts::PI; steps.count]),
            Body::Special(Special::Time) => Ok(steps.seconds()),
            Body::Special(Special::Scalar) => {
                let mut only = vec![None; steps.count];
                self.series(&call.arguments[0], steps, &mut |_, row| {
                    present(row)
                        .for_each(|(step, value)| only[step] = Some(only[step].map_or(value, |_| f64::NAN)));
                    Ok(())
                })?;
                Ok(only.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect())
            }
            _ => wrong_type(),
        }
    }

    fn absent_over_time(&self, range_vector: &Expr, steps: Steps, sink: Sink) -> Evaluated {
        let mut absent = vec![1.0; steps.count];
        self.range_vector(range_vector, steps, &mut |series| {
            for (value, inside) in absent.iter_mut().zip(series.positions) {
                if !inside.is_empty() {
                    *value = STALE;
                }
            }
            Ok(())
        })?;
        sink(labels_of_absent(range_vector), &mut absent)
    }

    /// Only a selector has samples with times of their own. Any other value has the time of its step.
    fn timestamp(&self, vector: &Expr, steps: Steps, sink: Sink) -> Evaluated {
        let Some(selector) = vector.as_selector() else {
            return self.map_values(vector, steps, |step, _| Some(steps.time(step) as f64 / 1000.0), sink);
        };
        self.merge_equal_labels(!has_one_name(vector), sink, |sink| {
            self.latest_samples(selector, steps, true, &mut |labels, row| sink(labels.without_name(), row))
        })
    }

    fn sort(&self, call: &Expr, vector: &Expr, is_descending: bool, steps: Steps, sink: Sink) -> Evaluated {
        if self.query_steps.start != self.query_steps.end {
            self.annotations.sort_in_range_query(call);
        }
        if !steps.is_instant() {
            return self.series(vector, steps, sink);
        }
        let mut values = Table::new(&self.allowance);
        self.series(vector, steps, &mut |labels, row| {
            present(row)
                .try_for_each(|(_, value)| values.get_or_insert(labels.key(), |_| Ok(value)).map(drop))
        })?;
        let mut sorted = Vec::from_iter(values.drain());
        sorted.sort_by_key(|(_, value)| rank_of(*value, is_descending));
        sorted.into_iter().try_for_each(|(labels, value)| sink(labels, &mut [value]))
    }

    fn label_replace(&self, arguments: &[Expr], steps: Steps, sink: Sink) -> Evaluated {
        let [target, replacement, source, regex] = [1, 2, 3, 4].map(|position| string(&arguments[position]));
        let Ok(pattern) = Pattern::new(regex) else {
            return EvalError::invalid(format!(
                "invalid regular expression in label_replace(): {regex:.200}"
            ));
        };
        if target.is_empty() {
            return EvalError::invalid("invalid destination label name in label_replace(): ");
        }
        let template = Template::lenient(replacement, &pattern);
        self.set_label(&arguments[0], target, steps, sink, |labels| {
            let value = labels.get(source);
            self.allowance.charge().add(template.longest_expansion(value.len()))?;
            Ok(pattern.captures(value).map(|captures| template.expand(&captures)))
        })
    }

    fn label_join(&self, arguments: &[Expr], steps: Steps, sink: Sink) -> Evaluated {
        let target = string(&arguments[1]);
        let separator = string(&arguments[2]);
        let sources = Vec::from_iter(arguments[3..].iter().map(string));
        if sources.contains(&"") {
            return EvalError::invalid("invalid source label name in label_join(): ");
        }
        if target.is_empty() {
            return EvalError::invalid("invalid destination label name in label_join(): ");
        }
        self.set_label(&arguments[0], target, steps, sink, |labels| {
            let values = Vec::from_iter(sources.iter().map(|source| labels.get(source)));
            self.allowance.charge().add(values.iter().map(|value| value.len() + separator.len()).sum())?;
            Ok(Some(values.join(separator)))
        })
    }

    /// Nested calls can multiply a value's length, so `new_value` asks for the memory before it makes one.
    fn set_label(
        &self,
        vector: &Expr,
        label: &str,
        steps: Steps,
        sink: Sink,
        new_value: impl Fn(&SeriesLabels) -> Evaluated<Option<String>>,
    ) -> Evaluated {
        self.merge_equal_labels(true, sink, |sink| {
            self.series(vector, steps, &mut |labels, row| {
                if is_empty(row) {
                    return Ok(());
                }
                let Some(value) = new_value(&labels)? else { return sink(labels, row) };
                self.allowance.work(value.len())?;
                sink(labels.with(label, &value), row)
            })
        })
    }
}

/// The labels that the selector's missing series would have had, as far as its matchers tell.
fn labels_of_absent(argument: &Expr) -> SeriesLabels {
    let mut labels = Labels::default();
    let mut given = foldhash::HashSet::default();
    let mut matchers =
        Vec::from_iter(argument.as_selector().into_iter().flat_map(|selector| selector.fixed_matchers()));
    // Prometheus looks at those that only take series away last, so `{a!="x", a="y"}` gives no label.
    matchers.sort_by_key(|matcher| {
        matches!(matcher.operator(), Operator::NotEqual | Operator::NotMatches) && matcher.matches("")
    });
    for matcher in matchers {
        let gives_value = matcher.operator() == Operator::Equal && given.insert(matcher.label());
        labels.set(matcher.label(), if gives_value { matcher.value() } else { "" });
    }
    labels.remove(NAME_LABEL);
    SeriesLabels::from(&labels)
}
