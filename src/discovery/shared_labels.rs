//! Which of a job's target labels describe the whole job, and so stay on merged series.
//!
//! Comparing the targets of the moment cannot tell: with one broker left, `pod` has one value too. So a label is
//! judged by its name and by where the config takes it from. Values decide only where neither says anything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::target::Target;
use crate::model::Labels;
use crate::rules::Relabel;

/// The last words of names that describe a whole set of brokers.
const SHARED_WORDS: [&str; 5] = ["job", "cluster", "env", "environment", "namespace"];

/// The last words of names that describe one broker, where it runs, or what a rolling upgrade changes.
#[rustfmt::skip]
const PER_TARGET_WORDS: [&str; 32] = [
    "instance", "target", "pod", "broker", "bookie", "worker", "server", "member", "replica", "shard",
    "uid", "uuid", "index", "ordinal", "ip", "address", "addr",
    "node", "host", "machine", "rack", "zone", "az",
    "version", "revision", "hash", "checksum", "chart", "image", "controller", "phase", "ready",
];

/// A label that is made of several others has the greatest of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    Shared,
    /// It is shared until two targets are seen to differ in it.
    WhileEqual,
    PerTarget,
}

/// What a job's config says about the labels of its targets.
#[derive(Clone, Debug)]
pub enum SharedLabels {
    /// These are shared, and no others.
    Listed(BTreeSet<String>),
    /// For the labels that relabelling writes. Any other goes by its name.
    Inferred(BTreeMap<String, Sharing>),
}

impl Default for SharedLabels {
    fn default() -> SharedLabels {
        SharedLabels::Inferred(BTreeMap::new())
    }
}

impl SharedLabels {
    pub(super) fn infer(relabel_configs: &[Relabel]) -> SharedLabels {
        let mut written = BTreeMap::new();
        for step in relabel_configs {
            let Some(label) = step.target() else {
                // A `labelmap` may overwrite what an earlier step wrote.
                written.retain(|label: &String, sharing| {
                    *sharing == Sharing::PerTarget || !step.may_write(label)
                });
                continue;
            };
            let of_source = |source: &String| written.get(source).copied().unwrap_or_else(|| by_name(source));
            let sharing =
                match (step.source_labels().map(|all| all.iter().map(of_source).max()), by_name(label)) {
                    (Some(None), _) if step.regex_matches(&Labels::default()) => Sharing::Shared,
                    // The step may not match, and then what an earlier one wrote stays.
                    (Some(Some(of_sources)), Sharing::WhileEqual) => {
                        written.get(label).map_or(of_sources, |&earlier| of_sources.max(earlier))
                    }
                    (_, of_name) => of_name,
                };
            written.insert(label.to_owned(), sharing);
        }
        SharedLabels::Inferred(written)
    }

    pub fn sharing(&self, label: &str) -> Sharing {
        match self {
            _ if label == "instance" => Sharing::PerTarget,
            _ if label == "job" => Sharing::Shared,
            SharedLabels::Listed(listed) if listed.contains(label) => Sharing::Shared,
            SharedLabels::Listed(_) => Sharing::PerTarget,
            SharedLabels::Inferred(written) => written.get(label).copied().unwrap_or_else(|| by_name(label)),
        }
    }

    /// Those of a target's labels that are shared unless another target turns out to differ.
    pub fn among(&self, labels: &Labels) -> BTreeSet<String> {
        let names = labels.iter().map(|(name, _)| name);
        names.filter(|name| self.sharing(name) != Sharing::PerTarget).map(str::to_owned).collect()
    }
}

/// Goes by the last word, apart from a final `name` or `id`: `kubernetes_pod_name` is a pod, and `brokerId` a broker.
fn by_name(label: &str) -> Sharing {
    let label = label.trim_matches('_').to_ascii_lowercase();
    // Kubernetes calls a whole release an instance.
    if label.ends_with("app_kubernetes_io_instance") {
        return Sharing::WhileEqual;
    }
    if label == "id" || label.ends_with("container_id") {
        return Sharing::PerTarget;
    }
    let stem = label.strip_suffix("name").or(label.strip_suffix("id")).unwrap_or(&label);
    let ends_in = |words: &[&str]| {
        let last_words = [&*label, stem].map(|name| name.split('_').rfind(|word| !word.is_empty()));
        last_words.into_iter().flatten().any(|word| words.contains(&word))
    };
    if ends_in(&SHARED_WORDS) {
        Sharing::Shared
    } else if ends_in(&PER_TARGET_WORDS) {
        Sharing::PerTarget
    } else {
        Sharing::WhileEqual
    }
}

/// The labels in which two targets have differed. None is forgotten, so none comes back when targets leave.
#[derive(Default)]
pub(super) struct DifferingLabels(BTreeSet<String>);

impl DifferingLabels {
    /// A reload may have settled what a label is.
    pub fn forget_settled(&mut self, config: &SharedLabels) {
        self.0.retain(|label| config.sharing(label) == Sharing::WhileEqual);
    }

    pub fn compare(&mut self, config: &SharedLabels, targets: &[Arc<Target>]) {
        for pair in targets.windows(2) {
            for label in pair[0].shared_labels.union(&pair[1].shared_labels) {
                let differs = pair[0].labels.get(label) != pair[1].labels.get(label);
                if differs && !self.0.contains(label) && config.sharing(label) == Sharing::WhileEqual {
                    self.0.insert(label.clone());
                }
            }
        }
    }

    /// Takes them out of the target's shared labels. That copies the target only if it has one of them.
    pub fn unshare(&self, target: &mut Arc<Target>) {
        if !target.shared_labels.is_disjoint(&self.0) {
            Arc::make_mut(target).shared_labels.retain(|label| !self.0.contains(label));
        }
    }

    /// Those of them that these earlier targets still had as shared.
    pub fn shared_by(&self, earlier: &[Arc<Target>]) -> impl Iterator<Item = &str> {
        let is_shared = |label: &&str| earlier.iter().any(|target| target.shared_labels.contains(*label));
        self.0.iter().map(String::as_str).filter(is_shared)
    }
}

#[cfg(test)]
mod tests {
    use super::Sharing::*;
    use super::*;
    use crate::config::yaml::Document;
    use crate::rules::RelabelConfigs;

    fn assert_sharing(relabel_configs: &str, table: &[(Sharing, &str)]) {
        let configs: RelabelConfigs = Document::new("test", relabel_configs).parse().unwrap();
        let inferred = SharedLabels::infer(&configs.compile("test").unwrap());
        for (expected, labels) in table {
            for label in labels.split_whitespace() {
                assert_eq!(inferred.sharing(label), *expected, "{label}");
            }
        }
    }

    #[test]
    fn a_label_goes_by_the_last_word_of_its_name() {
        let table = [
            (Shared, "job env cluster_id clusterName strimzi_io_cluster"),
            (PerTarget, "instance pod node zone hostname brokerId id pod_uid cluster_node"),
            (WhileEqual, "team name account_id liquid node_pool app_kubernetes_io_instance"),
        ];
        assert_sharing("[]", &table);
    }

    #[test]
    fn the_apache_chart_s_labels_that_differ_by_pod_or_in_an_upgrade_are_never_shared() {
        let steps = "
- {action: labelmap, regex: __meta_kubernetes_pod_label_(.+)}
- {source_labels: [__meta_kubernetes_namespace], target_label: kubernetes_namespace}
- {source_labels: [__meta_kubernetes_pod_label_component], target_label: job}
- {source_labels: [__meta_kubernetes_pod_name], target_label: kubernetes_pod_name}";
        let table = [
            (Shared, "job cluster kubernetes_namespace"),
            (WhileEqual, "app component release"),
            (
                PerTarget,
                "kubernetes_pod_name statefulset_kubernetes_io_pod_name apps_kubernetes_io_pod_index",
            ),
            (PerTarget, "controller_revision_hash chart topology_kubernetes_io_zone"),
        ];
        assert_sharing(steps, &table);
    }

    #[test]
    fn a_label_with_any_other_name_goes_by_its_source() {
        let steps = "
- {target_label: zone, replacement: a}
- {target_label: instance, replacement: a}
- {source_labels: [__meta_kubernetes_namespace], target_label: team}
- {source_labels: [__meta_kubernetes_pod_node_name], target_label: __tmp}
- {source_labels: [team, __tmp], target_label: place}
- {source_labels: [__address__], target_label: box}
- {source_labels: [team], regex: a, target_label: box}
- {source_labels: [__address__], regex: '(.*)-broker.*', target_label: cluster}
- {source_labels: [__meta_kubernetes_service_name], target_label: service}";
        let table =
            [(Shared, "zone team cluster"), (PerTarget, "instance place box"), (WhileEqual, "service")];
        assert_sharing(steps, &table);
    }
}
