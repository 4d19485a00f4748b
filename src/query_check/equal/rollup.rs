//! Adds `rollup`, which merged counters gain, to each `without` and `ignoring`.

use crate::promql::Edit;
use crate::promql::ast::{Expr, ExprKind, Text};
use crate::query_check::Sample;
use crate::rules::ROLLUP;

/// Changes the tree, and gives the edits that do the same to its text.
pub(super) fn ignore_rollup(tree: &mut Expr, sample: &Sample) -> Vec<Edit> {
    let (label, _) = ROLLUP;
    let mut edits = Vec::new();
    if sample.has_label(label) {
        return edits;
    }
    tree.visit_mut(&mut |node| {
        let filter = match &mut node.kind {
            ExprKind::Aggregation(aggregation) => aggregation.grouping.as_mut(),
            ExprKind::Binary(binary) => binary.matching.as_mut(),
            _ => None,
        };
        if let Some(filter) = filter.filter(|filter| !filter.keeps_listed && !filter.lists(label)) {
            let edit = filter.add_label(label);
            filter.labels.push(Text { value: label.into(), span: edit.range.clone(), has_variable: false });
            edits.push(edit);
        }
    });
    edits
}
