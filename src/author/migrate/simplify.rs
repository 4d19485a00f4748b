//! Turns `sum(avg by (topic) (x))` into `sum(x)`, where each inner group has one series.

use crate::author::queries::promql::syntax::{Aggregation, Edit, edited};
use crate::author::queries::promql::syntax_of;
use crate::author::queries::{Metric, PARTS, Query, Sample};

/// The query with every such sum made plain.
pub fn simplified(query: &Query, sample: &Sample) -> Query {
    match &query.text {
        Ok(text) => query.with_text(edited(text, plain_sums(query, sample))),
        Err(_) => query.clone(),
    }
}

/// The edits leave the selectors alone, and in their order.
pub(super) fn plain_sums(query: &Query, sample: &Sample) -> Vec<Edit> {
    let (text, syntax) = (query.text.as_deref().unwrap_or_default(), syntax_of(query));
    let (inner, selectors) = (syntax.aggregations(&["avg", "min", "max"]), syntax.selectors());
    let edits = |outer: Aggregation<'_>| {
        let inner = inner.iter().find(|inner| inner.range == outer.argument)?;
        let selector = selectors.iter().find(|selector| selector.range == inner.argument)?;
        let (metric, groups) = (sample.metric(&text[selector.name.clone()?])?, inner.by.as_ref()?);
        // A label that the inner aggregation removed never reached the outer one.
        let by: Vec<&str> = outer.by?.into_iter().filter(|label| groups.contains(label)).collect();
        let sum = if by.is_empty() { "sum(".into() } else { format!("sum by ({}) (", by.join(", ")) };
        let is_fixed = !text[outer.range.start..selector.range.start].contains(['$', '['])
            && !text[selector.range.end..outer.range.end].contains(['$', '[']);
        (is_fixed && has_one_series_in_each_group(sample, metric, groups)).then(|| {
            [
                Edit::new(outer.range.start..selector.range.start, sum),
                Edit::new(selector.range.end..outer.range.end, ")"),
            ]
        })
    };
    syntax.aggregations(&["sum"]).into_iter().filter_map(edits).flatten().collect()
}

fn has_one_series_in_each_group(sample: &Sample, metric: &Metric, labels: &[&str]) -> bool {
    // Another broker may have another partition of the same topic.
    let names_every_part = PARTS.iter().all(|part| labels.contains(part) || !metric.labels.contains(*part));
    // One target cannot show that others lack its series, and brokers do hold copies of a partition.
    let may_be_on_one_target = labels.contains(&"topic") && !labels.contains(&"partition");
    names_every_part
        && (metric.lists.len() > 1 || may_be_on_one_target)
        && labels.iter().all(|label| metric.labels.contains(*label))
        && sample.count_combinations(metric, labels) == sample.series_count(metric)
}
