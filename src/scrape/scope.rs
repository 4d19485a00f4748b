//! Which targets a scrape covers, and the labels that each gives to its series.

use std::sync::Arc;

use super::spec::JobSpec;
use crate::config::address::HostPort;
use crate::discovery::{Target, TargetSet};
use crate::engine::TargetLabels;
use crate::history::{Recorder, Stream};
use crate::model::Labels;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// All of the job's targets, merged.
    Job,
    /// One of the job's targets by its `instance`, or a `host:port` that `allow` admits.
    Target(String),
}

pub(super) struct LabelledTarget {
    pub target: Arc<Target>,
    pub labels: TargetLabels,
}

impl Scope {
    pub(super) fn recorder(&self) -> Recorder {
        Recorder::new(match self {
            Scope::Job => Stream::AllTargets,
            Scope::Target(name) => Stream::of_target(name),
        })
    }

    pub(super) fn targets(&self, spec: &JobSpec, set: &TargetSet) -> Vec<Arc<Target>> {
        match self {
            Scope::Job if set.targets.len() > spec.discovery.max_targets => Vec::new(),
            Scope::Job => set.targets.clone(),
            Scope::Target(name) => Vec::from_iter(named_target(name, spec, set)),
        }
    }

    pub(super) fn labelled(&self, spec: &JobSpec, target: Arc<Target>) -> LabelledTarget {
        // Whoever names a target attaches that target's labels, as Prometheus does.
        if *self != Scope::Job {
            return LabelledTarget::new(spec, target, Labels::default());
        }
        let mut served = target.labels.clone();
        if spec.discovery.adds_instance {
            served.set("instance", target.instance.clone());
        }
        LabelledTarget::new(spec, target, served)
    }
}

impl JobSpec {
    /// The labels that each target gives its series when all are merged. `None` if discovery must find the targets.
    pub fn labels_of_fixed_targets(&self) -> Option<Vec<TargetLabels>> {
        let targets = self.discovery.fixed_targets()?.into_iter();
        Some(targets.map(|target| self.labels_of(target)).collect())
    }

    /// The labels that a target gives its series when all are merged.
    pub fn labels_of(&self, target: Arc<Target>) -> TargetLabels {
        Scope::Job.labelled(self, target).labels
    }
}

pub(super) fn named_target(name: &str, spec: &JobSpec, set: &TargetSet) -> Option<Arc<Target>> {
    let allowed = || {
        let host = HostPort::parse(name, spec.default_port()).filter(|host| spec.may_allow(host))?;
        spec.discovery.unlisted_target(&host).map(Arc::new)
    };
    // The name may also be the `host:port` of another target.
    set.with_instance(name).or_else(|| set.find(name)).cloned().or_else(allowed)
}

impl LabelledTarget {
    /// `job` and `instance` are implied unless they are among the labels that are `served`.
    fn new(spec: &JobSpec, target: Arc<Target>, served: Labels<'static>) -> LabelledTarget {
        let job = (!spec.config.unnamed).then_some(("job", &target.job));
        let attached = job.into_iter().chain([("instance", &target.instance)]);
        let implied = attached.filter(|(name, _)| served.iter().all(|(own, _)| own != *name));
        let implied = implied.map(|(name, value)| (name, value.clone())).collect();
        let shared = target.shared_labels.clone();
        LabelledTarget {
            labels: TargetLabels { labels: served, shared, honor_labels: spec.config.honor_labels, implied },
            target,
        }
    }
}
