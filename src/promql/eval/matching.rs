//! Arithmetic and comparisons between two vectors. The "one" side is held in a table, and the "many" side streams
//! past it. Without `group_left` or `group_right`, the right side is the one that is held.

use smallvec::SmallVec;

use super::aggregation::grouping_of;
use super::evaluator::{Evaluator, SAME_LABELS, Sink, change_values, has_one_name, is_empty, present};
use super::table::Table;
use crate::model::NAME_LABEL;
use crate::promql::ast::{Binary, Cardinality, Expr};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::labels::{Grouping, SeriesLabels};
use crate::promql::source::{STALE, is_stale};
use crate::promql::steps::Steps;

const NEEDS_GROUP_MODIFIER: &str =
    "multiple matches for labels: many-to-one matching must be explicit (group_left/group_right)";
const AMBIGUOUS_RESULT: &str = "multiple matches for labels: grouping labels must ensure unique matches";

/// Stands for a pair that a comparison has left out. It still must not have the labels of another pair.
const LEFT_OUT: f64 = f64::from_bits(STALE.to_bits() + 1);

/// The series of the "one" side that have the same matching labels. At any step only one may have a value.
struct MatchGroup {
    members: SmallVec<[SeriesLabels; 1]>,
    /// For each step.
    values: Vec<f64>,
    is_matched: Vec<bool>,
    /// For each step, a position in `members`. It is empty while there is only one, which nearly halves a group.
    member_of_step: Vec<u32>,
}

impl MatchGroup {
    fn member(&self, step: usize) -> u32 {
        self.member_of_step.get(step).copied().unwrap_or(0)
    }
}

struct OneSide<'a> {
    groups: Table<'a, MatchGroup>,
    /// For each step, an error that counts only if the other side has any series at that step.
    duplicates: Vec<Option<String>>,
}

impl Evaluator<'_> {
    pub fn match_vectors(&self, binary: &Binary, steps: Steps, sink: Sink) -> Evaluated {
        let is_many_right = matches!(binary.cardinality, Cardinality::OneToMany(_));
        let (many, one) =
            if is_many_right { (&binary.right, &binary.left) } else { (&binary.left, &binary.right) };
        let mut one = self.one_side(binary, one, if is_many_right { "left" } else { "right" }, steps)?;
        let is_one_to_one = matches!(binary.cardinality, Cardinality::OneToOne);
        let copies_labels = !binary.cardinality.copied_labels().is_empty();
        let loses_labels = copies_labels || (is_one_to_one && binary.matching.is_some());
        if !loses_labels && (binary.is_filter() || has_one_name(many)) {
            return self.pair_up(binary, many, &mut one, steps, STALE, sink);
        }
        let mut results = Table::new(&self.allowance);
        let if_taken = if is_one_to_one { SAME_LABELS } else { AMBIGUOUS_RESULT };
        self.pair_up(binary, many, &mut one, steps, LEFT_OUT, &mut |labels, row| {
            results.merge_row(&labels, row, if_taken)
        })?;
        drop(one);
        results.hand_on(&mut |labels, row| {
            change_values(row, |_, value| (value.to_bits() != LEFT_OUT.to_bits()).then_some(value));
            sink(labels, row)
        })
    }

    fn one_side(&self, binary: &Binary, expr: &Expr, side: &str, steps: Steps) -> Evaluated<OneSide<'_>> {
        let mut grouping = grouping_of(binary.matching.as_ref(), false);
        let mut groups = Table::new(&self.allowance);
        let mut duplicates = groups.charge.row(None, steps.count)?;
        self.series(expr, steps, &mut |labels, row| {
            if is_empty(row) {
                return Ok(());
            }
            let key = grouping.key(&labels);
            let (group, charge) = groups.get_or_insert(key, |charge| {
                let values = charge.row(STALE, steps.count)?;
                let is_matched = charge.row(false, steps.count)?;
                Ok(MatchGroup { members: SmallVec::new(), values, is_matched, member_of_step: Vec::new() })
            })?;
            charge.add(labels.bytes())?;
            if group.members.is_empty() {
                group.values.copy_from_slice(row);
                group.members.push(labels);
                return Ok(());
            }
            if group.member_of_step.is_empty() {
                group.member_of_step = charge.row(0, steps.count)?;
            }
            for (step, value) in present(row) {
                if is_stale(group.values[step]) {
                    group.values[step] = value;
                    group.member_of_step[step] = group.members.len() as u32;
                } else if duplicates[step].is_none() {
                    let other = &group.members[group.member(step) as usize];
                    let message = duplicate_error(&key.to_labels(), side, [other, &labels]);
                    charge.add_steps::<u8>(message.len())?;
                    duplicates[step] = Some(message);
                }
            }
            group.members.push(labels);
            Ok(())
        })?;
        Ok(OneSide { groups, duplicates })
    }

    /// A pair that a comparison leaves out gets the value `left_out`.
    fn pair_up(
        &self,
        binary: &Binary,
        many: &Expr,
        one: &mut OneSide,
        steps: Steps,
        left_out: f64,
        sink: Sink,
    ) -> Evaluated {
        let is_one_to_one = matches!(binary.cardinality, Cardinality::OneToOne);
        let is_many_right = matches!(binary.cardinality, Cardinality::OneToMany(_));
        let is_filter = binary.is_filter();
        let has_duplicates = one.duplicates.iter().any(Option::is_some);
        let mut grouping = grouping_of(binary.matching.as_ref(), false);
        let mut result_grouping = result_grouping(binary);
        self.series(many, steps, &mut |labels, row| {
            if has_duplicates
                && let Some(message) = present(row).find_map(|(step, _)| one.duplicates[step].as_ref())
            {
                return EvalError::invalid(message);
            }
            let Some(group) = one.groups.get(grouping.key(&labels)) else { return Ok(()) };
            for ((value, &partner), is_matched) in
                row.iter_mut().zip(&group.values).zip(&mut group.is_matched)
            {
                if is_stale(*value) || is_stale(partner) {
                    *value = STALE;
                    continue;
                }
                if is_one_to_one && std::mem::replace(is_matched, true) {
                    return EvalError::invalid(NEEDS_GROUP_MODIFIER);
                }
                let (left, right) = if is_many_right { (partner, *value) } else { (*value, partner) };
                *value = match binary.operator.apply(left, right) {
                    result if !is_filter => result,
                    1.0 => left,
                    _ => left_out,
                };
            }
            let labels = result_grouping.key(&labels).to_labels();
            if binary.cardinality.copied_labels().is_empty() {
                return sink(labels, row);
            }
            self.with_copied_labels(binary, &labels, row, group, sink)
        })
    }

    /// The partner may be another series from step to step, and then the result is too.
    fn with_copied_labels(
        &self,
        binary: &Binary,
        labels: &SeriesLabels,
        row: &[f64],
        group: &MatchGroup,
        sink: Sink,
    ) -> Evaluated {
        let mut members = Vec::from_iter(present(row).map(|(step, _)| group.member(step)));
        members.sort_unstable();
        members.dedup();
        for member in members {
            self.allowance.work(row.len())?;
            let partner = &group.members[member as usize];
            let copied = binary
                .cardinality
                .copied_labels()
                .iter()
                .map(|label| (label.value.as_str(), partner.get(&label.value)));
            let result = SeriesLabels::from(&labels.iter().chain(copied).collect());
            let mut part = row.to_vec();
            change_values(&mut part, |step, value| (group.member(step) == member).then_some(value));
            sink(if binary.returns_bool { result.without_name() } else { result }, &mut part)?;
        }
        Ok(())
    }
}

/// The labels that a result keeps of its series on the "many" side.
fn result_grouping(binary: &Binary) -> Grouping<'_> {
    let matching =
        if matches!(binary.cardinality, Cardinality::OneToOne) { binary.matching.as_ref() } else { None };
    let filter_keeps_name =
        matching.is_none_or(|matching| matching.lists(NAME_LABEL) == matching.keeps_listed);
    grouping_of(matching, false).with_name(binary.is_filter() && filter_keeps_name)
}

fn duplicate_error(group: &SeriesLabels, side: &str, mut series: [&SeriesLabels; 2]) -> String {
    series.sort();
    format!(
        "found duplicate series for the match group {group} on the {side} hand-side of the operation: [{}, {}];\
         many-to-many matching not allowed: matching labels must be unique on one side",
        series[0], series[1]
    )
}
