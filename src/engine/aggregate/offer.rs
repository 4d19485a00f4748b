//! Tells the budget what an output name would serve.

use std::sync::Arc;

use super::accumulator::Operation;
use super::contributions::Contribution;
use super::inputs::Inputs;
use super::order::{Order, Place};
use crate::engine::budget::{Gate, Offer};
use crate::engine::output_labels::LabelTable;
use crate::rules::{Merge, Sum};

/// Whether the name is to be merged now. It has at least one contribution.
pub fn is_admitted(
    gate: &mut Gate,
    name: &Arc<str>,
    contributions: &[Contribution],
    order: &mut Order,
    inputs: &Inputs,
    table: &LabelTable,
) -> bool {
    let series = &order.series(table);
    let family = inputs.output(contributions[0].input).role.family(name);
    gate.admits(Offer { name, family, series }, table, || {
        let of_each_input = || contributions.chunk_by(|a, b| a.input == b.input).map(|same| &same[0]);
        let sums = of_each_input().map(|contribution| sum(contribution, inputs));
        let weigh = |(_, places): (_, &[Place])| {
            let weight: f64 = places.iter().map(|place| weight(&contributions[place.index()], inputs)).sum();
            (weight as f32).min(f32::MAX)
        };
        let mut weights = Vec::with_capacity(series.len());
        weights.extend(order.each_series(table).map(weigh));
        (
            sums.reduce(|one, other| if one == other { one } else { Sum::Differs }).unwrap_or(Sum::Differs),
            of_each_input().any(|contribution| inputs.operation(contribution.input).is_some()),
            weights,
        )
    })
}

fn sum(contribution: &Contribution, inputs: &Inputs) -> Sum {
    let output = inputs.output(contribution.input);
    match output.merge {
        Some(Merge::Sum) if output.ignore.is_empty() => Sum::SameValue,
        Some(Merge::Counter) if output.ignore.is_empty() => Sum::SameIncrease,
        _ => Sum::Differs,
    }
}

/// A counter's increase, or its value while there is none to go by.
fn weight(contribution: &Contribution, inputs: &Inputs) -> f64 {
    let is_counter = inputs.operation(contribution.input) == Some(Operation::Increase);
    let operands =
        inputs.operands(contribution.input, contribution.samples()).filter(|operand| !operand.is_skipped);
    operands
        .map(|operand| {
            if is_counter { operand.increase.amount().unwrap_or(operand.value) } else { operand.value }.abs()
        })
        .sum()
}
