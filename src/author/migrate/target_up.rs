//! What takes the place of `up` for a job that merges its targets.
//!
//! While no target answers or promprune is down, `promprune_target_up` is missing, and Prometheus's own `up` for
//! promprune is 0. The targets that were there lately then count as down, with all their labels.

use crate::author::queries::promql::syntax::{Edit, SelectorText};
use crate::author::queries::{AsksFor, JOB, Query, Role, TARGET_UP};

/// Long enough for any alert to fire, and short enough to hold few targets that have left.
pub(super) const REMEMBERED_FOR: &str = "1h";

/// `None` if no expression can stand where the selector does.
pub(super) fn target_up(query: &Query, selector: &SelectorText<'_>, asks_for: AsksFor) -> Option<Edit> {
    let (text, name) = (query.text.as_deref().ok()?, selector.name.clone()?);
    let matchers = &text[name.end..selector.range.end];
    // `label_values` takes nothing but a selector, and `absent` reads its labels from one.
    let needs_a_selector = selector.is_under_absent || query.place.kind == Role::Variable;
    let prometheus_up = match asks_for {
        AsksFor::OtherName | AsksFor::OtherJob => return None,
        AsksFor::ThisJob if needs_a_selector => return Some(Edit::new(name, TARGET_UP)),
        // A range over `promprune_target_up` has no zeros for the time in which it was missing.
        _ if needs_a_selector || selector.has_modifier => return None,
        AsksFor::ThisJob if query.place.kind.may_read_history() => None,
        // An alert must go on firing when the outage has lasted longer.
        AsksFor::ThisJob => {
            let job =
                selector.matchers.iter().filter(|(label, _)| *label == JOB).map(|(_, matcher)| *matcher);
            Some(format!("up{{{}}} == 0", Vec::from_iter(job).join(", ")))
        }
        // The query may be about other jobs too, and they keep their `up`.
        AsksFor::AnyJob => Some(format!("up{matchers}")),
    };
    let lately = |matchers| format!("last_over_time({TARGET_UP}{matchers}[{REMEMBERED_FOR}])");
    let per_target = format!("{TARGET_UP}{matchers} or 0 * {} and on ({JOB}) up == 0", lately(matchers));
    let per_job = prometheus_up.map(|up| format!(" or {up} unless on ({JOB}) {}", lately("")));
    Some(Edit::new(selector.range.clone(), format!("({per_target}{})", per_job.unwrap_or_default())))
}
