//! Tells the panels that show detail, which history can answer, from the queries that need storage.

use crate::author::migrate::{fits_history, simplified};
use crate::author::queries::promql::{Combine, Read, reads, syntax_of};
use crate::author::queries::{History, Metric, PARTS, Query, Sample};
use crate::model::BOUND_LABELS;

/// A label with more values than this is detail, whatever the other labels are.
const MANY_VALUES: usize = 100;
/// The label of a metric that has the most values is detail from this many on.
const SEVERAL_VALUES: usize = 10;

/// The queries that storage must answer, as `migrate` will write them.
pub(super) fn needing_storage(queries: &[Query], sample: &Sample, history: History) -> Vec<Query> {
    if history == History::Off {
        return queries.to_vec();
    }
    let is_for_history = |query: &Query| {
        fits_history(query, history).is_ok()
            && !syntax_of(query).selectors().iter().any(|selector| selector.is_under_absent)
            && reads(query, sample.label_names())
                .is_ok_and(|reads| reads.iter().any(|read| shows_detail(read, sample)))
    };
    queries.iter().map(|query| simplified(query, sample)).filter(|query| !is_for_history(query)).collect()
}

/// Whether the read picks or lists single topics, or whatever else the metric has most of.
fn shows_detail(read: &Read, sample: &Sample) -> bool {
    let Some(metric) = read.selection.name.as_ref().and_then(|name| sample.metric(name)) else {
        return false;
    };
    let needs_each = matches!(read.need.combine, Combine::Each(_) | Combine::Count);
    let is_needed = |label: &&String| needs_each || read.depends_on(label) || read.selection.looks_at(label);
    metric.labels.iter().filter(is_needed).any(|label| is_detail(label, metric, read, sample))
}

fn is_detail(label: &str, metric: &Metric, read: &Read, sample: &Sample) -> bool {
    let values = |label: &str| {
        if BOUND_LABELS.contains(&label) { 0 } else { sample.count_combinations(metric, &[label]) }
    };
    let count = values(label);
    let has_most = metric.labels.iter().all(|other| values(other) <= count);
    let is_chosen_in_a_menu = read.selection.matchers_of(label).any(|matcher| matcher.has_variable());
    PARTS.contains(&label)
        || count > MANY_VALUES
        || (has_most && (count >= SEVERAL_VALUES || (count > 1 && is_chosen_in_a_menu)))
}
