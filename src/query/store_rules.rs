//! Finds the store's own alerts and recording rules that pruning affects. They never pass through the query API.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;

use super::api::Context;
use super::error::ApiError;
use super::log::shortened;
use super::route::InStore;
use super::threads::run_blocking;
use super::verdict::{Question, Verdicts};
use crate::history::TimeRange;
use crate::model::NAME_LABEL;
use crate::promql::{Matcher, parse};
use crate::query_check::needs::Need;

/// The rules that are affected, or why the store's could not be read.
pub type StoreRules = Result<Vec<AffectedRule>, String>;

#[derive(Clone)]
pub struct AffectedRule {
    pub group: String,
    pub name: String,
    pub reason: String,
}

#[derive(Deserialize)]
struct Groups {
    groups: Option<Vec<Group>>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    rules: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    name: String,
    query: String,
    /// Only vmalert gives this. VictoriaMetrics lists those rules, and does not evaluate them.
    datasource_type: Option<String>,
}

/// Also gives the names that any of the store's own rules read.
pub(super) async fn affected_rules(
    context: Context,
) -> Result<(Vec<AffectedRule>, BTreeSet<String>), ApiError> {
    let parameters = vec![("exclude_alerts", "true".to_owned())];
    let Groups { groups } = context.store()?.ask(&context.request, "rules", &parameters).await?.parse()?;
    let context = Arc::new(context);
    run_blocking(move || {
        let mut affected = Vec::new();
        let mut names = BTreeSet::new();
        for Group { name: group, rules } in groups.unwrap_or_default() {
            for rule in rules.into_iter().flatten().filter(|rule| rule.datasource_type.is_none()) {
                names.extend(names_read(&rule.query));
                if let Some(reason) = effect_on(&rule.query, &context) {
                    affected.push(AffectedRule {
                        group: shortened(&group),
                        name: shortened(&rule.name),
                        reason: shortened(&reason),
                    });
                }
            }
        }
        Ok((affected, names))
    })
    .await
}

fn names_read(text: &str) -> Vec<String> {
    let Ok(tree) = parse(text) else { return Vec::new() };
    let matchers = Vec::from_iter(tree.selectors().flat_map(|selector| selector.matchers_with_name()));
    let on_name = matchers.iter().filter(|matcher| matcher.label() == NAME_LABEL);
    on_name.filter_map(Matcher::listed_values).flatten().cloned().collect()
}

/// By the newest rules, also before the store has scraped what they serve.
fn effect_on(text: &str, context: &Context) -> Option<String> {
    let Ok(tree) = parse(text) else {
        return Some("it cannot be parsed, so nothing is known of it".to_owned());
    };
    let range = TimeRange { start: TimeRange::ALL.end, ..TimeRange::ALL };
    let mut verdicts = Verdicts::unaffected();
    verdicts.add(
        &Question { text, tree: &tree, need: Need::everything(), range, may_be_rewritten: false },
        context,
    );
    match verdicts.timeline.during(range) {
        InStore::Differs(difference) => Some(difference.reason.to_string()),
        _ => None,
    }
}
