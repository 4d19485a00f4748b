//! A job's targets at one moment: each URL once, and each under an `instance` of its own.
//!
//! A set is made anew after each change. It shares its targets with the set before it, so that a target
//! that has not changed is not copied, and is compared by its pointer alone.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::discovered::DiscoveredTarget;
use super::target::{Outcome, Target, TargetSettings};
use crate::config::address::HostPort;

#[derive(Default)]
pub struct TargetSet {
    /// In the order of their `instance`.
    pub targets: Vec<Arc<Target>>,
    /// The index of the first target at each `host:port`. It is built when a request first names a target.
    by_host: OnceLock<HashMap<String, usize>>,
    /// Every provider has answered or failed once.
    pub settled: bool,
}

impl TargetSet {
    pub(super) fn new(targets: Vec<Arc<Target>>, settled: bool) -> TargetSet {
        TargetSet { targets, by_host: OnceLock::new(), settled }
    }

    /// The first target at this `host:port`, or else the one with this `instance`.
    pub fn find(&self, name: &str) -> Option<&Arc<Target>> {
        let by_host = self.by_host.get_or_init(|| {
            let hosts = self.targets.iter().map(|target| HostPort::of(&target.url).to_string());
            hosts.enumerate().rev().map(|(index, host)| (host, index)).collect()
        });
        by_host.get(name).map(|&index| &self.targets[index]).or_else(|| self.with_instance(name))
    }

    pub fn with_instance(&self, instance: &str) -> Option<&Arc<Target>> {
        let index = self.targets.binary_search_by_key(&instance, |target| &target.instance).ok()?;
        Some(&self.targets[index])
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

    /// About how much memory it takes, with the copy of its labels that a scrape loop keeps.
    pub fn bytes(&self) -> usize {
        const PER_TARGET: usize = 1024;
        const PER_LABEL: usize = 256;
        let kept = match &self.outcome {
            Outcome::Kept(kept) => PER_TARGET + PER_LABEL * kept.target.labels.len(),
            Outcome::Dropped(_) | Outcome::Unusable(_) => 0,
        };
        size_of::<Entry>() + self.discovered.bytes() + kept
    }
}

/// A target to scrape, after the index of its entry.
type Chosen = (usize, Arc<Target>);

/// The targets to scrape, in the order of their `instance`.
///
/// A URL that is discovered twice counts once, or its series would be added twice.
pub(super) fn choose(entries: &[&Entry]) -> Vec<Chosen> {
    let mut candidates = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Outcome::Kept(candidate) = &entry.outcome {
            candidates.push((index, candidate));
        }
    }
    candidates.sort_by_key(|(_, candidate)| candidate.has_ended);
    let mut seen = HashSet::default();
    candidates.retain(|&(_, candidate)| seen.insert(candidate.address.as_str()));

    let mut chosen: Vec<_> = candidates.iter().map(|(index, kept)| (*index, kept.target.clone())).collect();
    sort(&mut chosen);
    tell_apart(&mut chosen, |target, _| target.url.path().to_owned());
    tell_apart(&mut chosen, |_, nth| format!("#{nth}"));
    chosen
}

fn sort(chosen: &mut [Chosen]) {
    chosen.sort_by(|(_, a), (_, b)| (&a.instance, &a.url).cmp(&(&b.instance, &b.url)));
}

/// Appends a suffix to each `instance` that several targets share. `chosen` is sorted, and stays so.
fn tell_apart(chosen: &mut [Chosen], suffix: impl Fn(&Target, usize) -> String) {
    for same in chosen.chunk_by_mut(|(_, a), (_, b)| a.instance == b.instance).filter(|same| same.len() > 1) {
        for ((_, target), nth) in same.iter_mut().zip(1..) {
            let suffix = suffix(target, nth);
            Arc::make_mut(target).instance += &suffix;
        }
    }
    sort(chosen);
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
            shared_labels: Default::default(),
        };
        let list: TargetList = Document::new("test", list).parse().unwrap();
        let targets = list.targets("__meta_filepath", "test").into_iter();
        let entries: Vec<Entry> = targets.map(|target| Entry::new(target, &settings)).collect();
        let describe = |(_, target): Chosen| format!("{} {} {}", target.instance, target.url, target.labels);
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
