//! What an output key comes to for one scraped name and TYPE: the output's name and type, and the merge.

use std::sync::Arc;

use typed_index_collections::TiVec;

use super::steps::{OutputKey, OutputKeyId, PolicyId};
use crate::model::Role;
use crate::rules::{Comparison, Merge, OutputName, Plan, merge_by_type, stated_merge};

/// Who decided a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeOrigin {
    /// The aggregate's own `merge`.
    Rule,
    /// The entry of [`Plan::merge_policies`] with this index.
    Policy(usize),
    /// The TYPE line, or the name where there is none.
    Type,
}

pub type OutputMetrics = TiVec<OutputKeyId, OutputMetric>;

pub struct OutputMetric {
    pub name: Arc<str>,
    /// Of the output series, while it is served as it is or once it is aggregated.
    pub role: Role,
    /// `None` if the series cannot be merged.
    pub merge: Option<Merge>,
    pub origin: MergeOrigin,
    pub ignore: Box<[Comparison]>,
    /// Merged series gain the rollup label.
    pub rolls_up: bool,
    pub key: OutputKey,
}

impl OutputMetric {
    /// `name_policy` is the first policy that the scraped name matches whatever its labels.
    pub fn new(
        plan: &Plan,
        key: &OutputKey,
        scraped: &Arc<str>,
        role: Role,
        name_policy: Option<PolicyId>,
    ) -> Self {
        let aggregate = key.aggregate.and_then(|rule| plan.rule(rule).action.aggregate());
        let policy_index = key.policy.into_iter().chain(name_policy).min().map(PolicyId::index);
        let policy = policy_index.map(|index| &plan.merge_policies[index]);
        let stated = stated_merge(aggregate, policy);
        let merge = stated.cloned().or_else(|| merge_by_type(scraped, role, key.has_quantile));
        let relabelled = key.renamed.as_deref().unwrap_or(scraped);
        let OutputName { name, role, rolls_up } =
            OutputName::new(scraped, role, relabelled, aggregate, merge.as_ref());
        OutputMetric {
            name: if name == **scraped { scraped.clone() } else { name.into() },
            role,
            merge,
            origin: match policy_index {
                _ if stated_merge(aggregate, None).is_some() => MergeOrigin::Rule,
                Some(index) if stated.is_some() => MergeOrigin::Policy(index),
                _ => MergeOrigin::Type,
            },
            ignore: policy.map_or_else(Box::default, |policy| policy.ignore.as_slice().into()),
            rolls_up,
            key: key.clone(),
        }
    }

    /// Whether the value stands for "unknown".
    #[inline]
    pub fn skips(&self, value: f64) -> bool {
        value.is_nan() || self.ignore.iter().any(|ignored| ignored.holds(value))
    }
}
