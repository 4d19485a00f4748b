//! What can take the place of one affected selector.

use super::kind::EqualKind;
use super::search::{Asked, Search};
use super::target_up::target_up;
use crate::promql::ast::{MatcherKind, MatcherNode, VectorSelector};
use crate::promql::regex::Patterns;
use crate::promql::{Edit, Matcher, Operator, is_metric_name, selector_text};
use crate::query_check::TARGET_UP;
use crate::query_check::needs::Read;
use crate::rules::OTHER;

impl Search<'_, '_> {
    pub(super) fn equal_selector(
        &self,
        asked: &Asked<'_>,
        selector: &VectorSelector,
        read: &Read,
    ) -> Option<(EqualKind, Edit)> {
        // A name between the braces is left alone: it is rare, and every edit would need a second form.
        let name = selector.name.as_ref()?;
        if name.has_variable || name.span.start != selector.span.start {
            return None;
        }
        if name.value == "up" {
            let edit = target_up(asked, selector, read, self.judge.asks_for(read))?;
            return self
                .is_unaffected(&renamed(read, TARGET_UP), asked.asker)
                .then_some((EqualKind::TargetUp, edit));
        }
        if (self.may_rename)(read) {
            for other_name in self.judge.other_names(&name.value) {
                if let Some(edit) = self.under_other_name(asked, selector, read, other_name) {
                    return Some((EqualKind::OtherName, edit));
                }
            }
        }
        Some((EqualKind::WithoutOther, self.without_other(asked, selector, read)?))
    }

    /// Tries the selector as it is, and then without the matchers that only ask if a label is there.
    fn under_other_name(
        &self,
        asked: &Asked<'_>,
        selector: &VectorSelector,
        old: &Read,
        name: &str,
    ) -> Option<Edit> {
        let is_equal =
            |new: &Read| self.judge.is_replacement(old, new) && self.is_unaffected(new, asked.asker);
        let mut new = renamed(old, name);
        let has_same_matchers = is_equal(&new);
        if has_same_matchers && is_metric_name(name) {
            return Some(Edit::new(selector.name.as_ref()?.span.clone(), name));
        }
        let stays = |matcher: &Matcher| has_same_matchers || old.selection.looks_at(matcher.label());
        new.selection.matchers.retain(stays);
        if !is_equal(&new) {
            return None;
        }
        let is_written = |node: &&MatcherNode| match &node.kind {
            MatcherKind::Fixed(matcher) => stays(matcher),
            _ => !node.span.is_empty(),
        };
        let matchers = selector.matchers.iter().filter(is_written).map(|node| &asked.text[node.span.clone()]);
        Some(Edit::new(selector.span.clone(), selector_text(name, matchers)))
    }

    /// Keeps `__other__` out of a ranking, where it could take the place of a real value.
    fn without_other(&self, asked: &Asked<'_>, selector: &VectorSelector, old: &Read) -> Option<Edit> {
        let label = old.greatest.and(old.need.labels.named().next())?;
        let matcher =
            Matcher::new(label.into(), Operator::NotEqual, OTHER.into(), &mut Patterns::default()).ok()?;
        let edit = selector.add_matcher(&matcher.to_string());
        let mut new = old.clone();
        new.selection.add(matcher);
        self.is_unaffected(&new, asked.asker).then_some(edit)
    }
}

fn renamed(read: &Read, name: &str) -> Read {
    Read { selection: read.selection.renamed(name), ..read.clone() }
}
