//! Tells the panels that show detail, which history can answer, from the queries that need storage.

use crate::author::queries::grafana::{common_edits, reads, variants};
use crate::author::queries::{Place, Query};
use crate::model::BOUND_LABELS;
use crate::promql::edited;
use crate::query_check::equal::make_sums_plain;
use crate::query_check::needs::{Combine, Read};
use crate::query_check::{History, Metric, Sample};
use crate::rules::is_part_label;

/// A label with more values than this is detail, whatever the other labels are.
const MANY_VALUES: usize = 100;
/// The label of a metric that has the most values is detail from this many on.
const SEVERAL_VALUES: usize = 10;

/// A query that storage need not answer.
pub(super) struct InHistory {
    pub place: Place,
    pub reads: Vec<Read>,
}

/// The queries that storage must answer, as `migrate` or the query API will write them, and the others.
pub(super) fn split(queries: &[Query], sample: &Sample, history: History) -> (Vec<Query>, Vec<InHistory>) {
    if history == History::Off {
        return (queries.to_vec(), Vec::new());
    }
    let mut stored = Vec::new();
    let mut in_history = Vec::new();
    for query in queries {
        let query = with_plain_sums(query, sample).unwrap_or_else(|| query.clone());
        let reads = reads(&query, sample.label_names()).unwrap_or_default();
        if query.place.kind.may_read_history() && reads.iter().any(|read| shows_detail(read, sample)) {
            in_history.push(InHistory { place: query.place, reads });
        } else {
            stored.push(query);
        }
    }
    (stored, in_history)
}

fn with_plain_sums(query: &Query, sample: &Sample) -> Option<Query> {
    let variants = variants(query, sample.label_names()).ok()?;
    let edits = variants.iter().map(|variant| (variant, make_sums_plain(&mut variant.tree.clone(), sample)));
    let edits = common_edits(query, edits)?;
    Some(query.with_text(edited(query.text.as_ref().ok()?, edits)))
}

/// Whether the read picks or lists single values of what the metric has most of.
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
    let is_chosen_in_a_menu = read.selection.has_variable_for(label);
    is_part_label(label)
        || count > MANY_VALUES
        || (has_most && (count >= SEVERAL_VALUES || (count > 1 && is_chosen_in_a_menu)))
}
