//! A job's targets at one moment: each URL once, and each under an `instance` of its own.

use std::collections::{HashMap, HashSet};

use super::discovered::DiscoveredTarget;
use super::target::{Outcome, Target, TargetSettings};
use crate::config::address::HostPort;

#[derive(Default)]
pub struct TargetSet {
    /// In the order of their `instance`.
    pub targets: Vec<Target>,
    by_name: HashMap<String, usize>,
    /// Every provider has answered or failed once.
    pub settled: bool,
}

impl TargetSet {
    pub(super) fn new(targets: Vec<Target>, settled: bool) -> TargetSet {
        let hosts = targets.iter().map(|target| HostPort::of(&target.url).to_string()).enumerate().rev();
        let instances = targets.iter().map(|target| target.instance.clone()).enumerate();
        let by_name = instances.chain(hosts).map(|(index, name)| (name, index)).collect();
        TargetSet { targets, by_name, settled }
    }

    /// The target with this `host:port` or `instance`.
    pub fn find(&self, name: &str) -> Option<&Target> {
        self.by_name.get(name).map(|&index| &self.targets[index])
    }
}

/// A discovered target with the result of its relabelling, which is not repeated while it stays the same.
pub(super) struct Entry {
    pub discovered: DiscoveredTarget,
    pub outcome: Outcome,
}

impl Entry {
    pub fn new(discovered: DiscoveredTarget, settings: &TargetSettings) -> Entry {
        Entry { outcome: settings.relabel(&discovered), discovered }
    }

    /// About how much memory it takes, with the copy of its target in a [`TargetSet`].
    pub fn bytes(&self) -> usize {
        const PER_TARGET: usize = 1024;
        const PER_LABEL: usize = 256;
        let kept = match &self.outcome {
            Outcome::Kept(kept) => PER_TARGET + PER_LABEL * kept.target.labels.len(),
            Outcome::Dropped | Outcome::Unusable(_) => 0,
        };
        size_of::<Entry>() + self.discovered.bytes() + kept
    }
}

/// The targets to scrape, in the order of their `instance`, each with its index in `entries`.
///
/// A URL that is discovered twice counts once, or its series would be added twice.
pub(super) fn choose(entries: &[&Entry]) -> Vec<(usize, Target)> {
    let mut candidates = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Outcome::Kept(candidate) = &entry.outcome {
            candidates.push((index, candidate));
        }
    }
    candidates.sort_by_key(|(_, candidate)| candidate.has_ended);
    let mut seen = HashSet::new();
    candidates.retain(|(_, candidate)| seen.insert(candidate.target.address()));

    let mut chosen: Vec<_> = candidates.iter().map(|(index, kept)| (*index, kept.target.clone())).collect();
    chosen.sort_by(|(_, a), (_, b)| a.url.cmp(&b.url));
    tell_apart(&mut chosen, |target, _| target.url.path().to_owned());
    tell_apart(&mut chosen, |_, nth| format!("#{nth}"));
    chosen.sort_by(|(_, a), (_, b)| a.instance.cmp(&b.instance));
    chosen
}

/// Appends a suffix to each `instance` that several targets share.
fn tell_apart(chosen: &mut [(usize, Target)], suffix: impl Fn(&Target, usize) -> String) {
    let mut sharing: HashMap<String, Vec<&mut Target>> = HashMap::new();
    for (_, target) in chosen {
        sharing.entry(target.instance.clone()).or_default().push(target);
    }
    for same in sharing.into_values().filter(|same| same.len() > 1) {
        for (target, nth) in same.into_iter().zip(1..) {
            target.instance += &suffix(target, nth);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::address::Scheme;
    use crate::config::yaml::Document;
    use crate::discovery::list::TargetList;
    use crate::rules::RelabelConfigs;

    /// Each target as `instance URL labels`.
    fn chosen(list: &str, params: &str, relabel_configs: &str) -> Vec<String> {
        let configs: RelabelConfigs = Document::new("test", relabel_configs).parse().unwrap();
        let settings = TargetSettings {
            job: "a".to_owned(),
            scheme: Scheme::Http,
            metrics_path: "/metrics".to_owned(),
            params: Document::new("test", params).parse().unwrap(),
            relabel_configs: configs.compile("test").unwrap(),
        };
        let list: TargetList = Document::new("test", list).parse().unwrap();
        let targets = list.targets("__meta_filepath", "test").into_iter();
        let entries: Vec<Entry> = targets.map(|target| Entry::new(target, &settings)).collect();
        let describe = |(_, it): (usize, Target)| format!("{} {} {}", it.instance, it.url, it.labels);
        choose(&Vec::from_iter(&entries)).into_iter().map(describe).collect()
    }

    #[test]
    fn discovered_labels_steer_the_url_or_join_the_series() {
        let list = "[{targets: ['b:1'], labels: {__scheme__: https, __metrics_path__: /m, __param_x: y, \
                    __meta_z: '1', instance: first, k8s.zone: a}}, {targets: null}]";
        assert_eq!(chosen(list, "{}", "[]"), [r#"first https://b:1/m?x=y {k8s_zone="a"}"#]);
    }

    #[test]
    fn each_url_counts_once_under_an_instance_of_its_own() {
        let list = "[{targets: ['a:1', 'http://a:1/metrics', 'b:1/x', 'b:1/y?1', 'b:1/y?2']}]";
        let found = chosen(list, "{}", "[]");
        let instances: Vec<_> = found.iter().filter_map(|target| target.split(' ').next()).collect();
        assert_eq!(instances, ["a:1", "b:1/x", "b:1/y#1", "b:1/y#2"]);
    }

    #[test]
    fn a_running_pod_wins_the_address_of_one_that_has_ended() {
        let list = "[{targets: ['a:1'], labels: {pod: old, __meta_kubernetes_pod_phase: Failed}}, \
                    {targets: ['a:1'], labels: {pod: new, __meta_kubernetes_pod_phase: Running}}]";
        assert_eq!(chosen(list, "{}", "[]"), [r#"a:1 http://a:1/metrics {pod="new"}"#]);
    }

    #[test]
    fn a_param_label_replaces_only_the_first_value() {
        let steps =
            "[{source_labels: [__param_m], target_label: was}, {target_label: __param_m, replacement: z}]";
        let found = chosen("[{targets: ['a:1']}]", "{m: [x, y], k: ['1 2']}", steps);
        assert_eq!(found, [r#"a:1 http://a:1/metrics?k=1+2&m=z&m=y {was="x"}"#]);
    }

    #[test]
    fn relabelling_never_sees_the_secrets_of_a_url() {
        let steps = "[{source_labels: [__address__, __metrics_path__], target_label: from}]";
        let found = chosen("[{targets: ['https://u:p%40ss@a:1/m?key=k']}]", "{}", steps);
        assert_eq!(found, [r#"a:1 https://u:p%40ss@a:1/m?key=k {from="a:1;/m"}"#]);
    }

    #[test]
    fn job_is_a_label_of_the_target_only_where_it_was_set() {
        let list = "[{targets: ['a:1']}]";
        let read = "[{source_labels: [job], target_label: copy}]";
        assert_eq!(chosen(list, "{}", read), [r#"a:1 http://a:1/metrics {copy="a"}"#]);
        let set = "[{target_label: job, replacement: a}]";
        assert_eq!(chosen(list, "{}", set), [r#"a:1 http://a:1/metrics {job="a"}"#]);
    }
}
