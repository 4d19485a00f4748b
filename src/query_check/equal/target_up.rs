//! What takes the place of `up` for a job whose targets Prometheus does not know.
//!
//! While no target answers or promprune is down, `promprune_target_up` is missing, and Prometheus's own `up` for
//! promprune is 0. The targets that were there lately then count as down, with all their labels.

use super::search::Asked;
use crate::promql::ast::{MatcherKind, MatcherNode, VectorSelector};
use crate::promql::{Edit, selector_text};
use crate::query_check::needs::Read;
use crate::query_check::{Asker, AsksFor, JOB, TARGET_UP};

/// Long enough for any alert to fire, and short enough to hold few targets that have left.
pub const REMEMBERED_FOR: &str = "1h";

/// `None` if no expression can stand where the selector does.
pub(super) fn target_up(
    asked: &Asked<'_>,
    selector: &VectorSelector,
    read: &Read,
    asks_for: AsksFor,
) -> Option<Edit> {
    let name = selector.name.as_ref()?.span.clone();
    let matchers = &asked.text[name.end..selector.span.end];
    // A request for a label's values takes nothing but a selector, and `absent` reads its labels from one.
    let needs_a_selector = read.is_under_absent || asked.asker == Asker::Variable;
    let has_suffix = selector.range.is_some() || !selector.modifiers.is_empty();
    let prometheus_up = match asks_for {
        AsksFor::OtherName | AsksFor::OtherJob => return None,
        AsksFor::ThisJob if needs_a_selector => return Some(Edit::new(name, TARGET_UP)),
        // A range over `promprune_target_up` has no zeros for the time in which it was missing.
        _ if needs_a_selector || has_suffix => return None,
        // An alert must go on firing when the outage has lasted longer.
        AsksFor::ThisJob if asked.asker == Asker::Rule => {
            let on_job = selector.matchers.iter().filter(|node| is_on_job(node));
            let on_job = on_job.map(|node| &asked.text[node.span.clone()]);
            Some(format!("{} == 0", selector_text("up", on_job)))
        }
        AsksFor::ThisJob => None,
        // The query may be about other jobs too, and they keep their `up`.
        AsksFor::AnyJob => Some(format!("up{matchers}")),
    };
    let lately = |matchers| format!("last_over_time({TARGET_UP}{matchers}[{REMEMBERED_FOR}])");
    let per_target = format!("{TARGET_UP}{matchers} or 0 * {} and on ({JOB}) up == 0", lately(matchers));
    let per_job = prometheus_up.map(|up| format!(" or {up} unless on ({JOB}) {}", lately("")));
    Some(Edit::new(selector.span.clone(), format!("({per_target}{})", per_job.unwrap_or_default())))
}

fn is_on_job(node: &MatcherNode) -> bool {
    match &node.kind {
        MatcherKind::Fixed(matcher) => matcher.label() == JOB,
        MatcherKind::VariableValue { label, .. } => label == JOB && !node.span.is_empty(),
        MatcherKind::Variable => false,
    }
}
