//! Where a target is: from the address that somebody wrote to the URL that is fetched.

use std::collections::{BTreeMap, HashMap, HashSet};

use url::Url;

use crate::config::address::{Address, HostPort, Scheme};
use crate::discovery::StaticConfig as Group;
use crate::exposition::legacy_name;
use crate::model::Labels;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub url: Url,
    /// Unique in the job.
    pub instance: String,
    /// From discovery, without `instance`.
    pub labels: Labels<'static>,
    /// Only `allow` admits it, so its addresses are checked when it is dialled.
    pub guarded: bool,
}

impl Target {
    /// A target that a request named and `allow` admits.
    pub fn allowed(host: &HostPort, scheme: Scheme, path: &str) -> Option<Target> {
        let url = Address::unchecked(&host.to_string()).url(scheme.as_str(), path).ok()?;
        Some(Target { url, instance: host.to_string(), labels: Labels::default(), guarded: true })
    }

    fn listed(
        address: &Address,
        labels: &BTreeMap<String, String>,
        scheme: Scheme,
        path: &str,
    ) -> Result<Target, String> {
        let given = |name: &str| labels.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let scheme = given("__scheme__").unwrap_or(scheme.as_str());
        let mut url = address.url(scheme, given("__metrics_path__").unwrap_or(path))?;
        let mut own = Labels::default();
        for (name, value) in labels {
            if let Some(parameter) = name.strip_prefix("__param_") {
                url.query_pairs_mut().append_pair(parameter, value);
            } else if !name.starts_with("__") && name != "instance" {
                own.set(label_name(name)?, value.clone());
            }
        }
        let instance = given("instance").map_or_else(|| HostPort::of(&url).to_string(), str::to_owned);
        Ok(Target { url, instance, labels: own, guarded: false })
    }
}

/// Spells a label as the output will: with underscores for what Prometheus 2 would refuse.
fn label_name(name: &str) -> Result<String, String> {
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(format!("{name:?} is not a label name"));
    }
    Ok(legacy_name(name, false).into_owned())
}

/// The targets of these groups, ordered by `instance`, and why any was left out.
///
/// A URL that is listed twice counts once, or its series would be added twice.
pub(super) fn expand<'a>(
    groups: impl IntoIterator<Item = &'a Group>,
    scheme: Scheme,
    path: &str,
) -> (Vec<Target>, Vec<String>) {
    let (mut targets, mut faults, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let no_labels = BTreeMap::new();
    for group in groups {
        for address in group.targets.iter().flatten() {
            match Target::listed(address, group.labels.as_ref().unwrap_or(&no_labels), scheme, path) {
                Ok(target) if seen.insert(target.url.clone()) => targets.push(target),
                Ok(_) => {}
                Err(cause) => faults.push(format!("cannot use {address}: {cause}")),
            }
        }
    }
    targets.sort_by(|a, b| a.url.cmp(&b.url));
    tell_apart(&mut targets, |target, _| target.url.path().to_owned());
    tell_apart(&mut targets, |_, nth| format!("#{nth}"));
    targets.sort_by(|a, b| a.instance.cmp(&b.instance));
    (targets, faults)
}

/// Appends a suffix to each `instance` that several targets share.
fn tell_apart(targets: &mut [Target], suffix: impl Fn(&Target, usize) -> String) {
    let mut sharing: HashMap<String, Vec<&mut Target>> = HashMap::new();
    for target in targets {
        sharing.entry(target.instance.clone()).or_default().push(target);
    }
    for same in sharing.into_values().filter(|same| same.len() > 1) {
        for (at, target) in same.into_iter().enumerate() {
            target.instance += &suffix(target, at + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(json: &str) -> Vec<(String, String, String)> {
        let groups: Vec<Group> = serde_json::from_str(json).unwrap();
        let (targets, faults) = expand(&groups, Scheme::Http, "/metrics");
        assert_eq!(faults, [""; 0]);
        targets.into_iter().map(|t| (t.instance, t.url.into(), t.labels.to_string())).collect()
    }

    #[test]
    fn discovery_labels_steer_the_url_or_join_the_series() {
        let found = expanded(
            r#"[{"targets": ["b:1"], "labels": {"__scheme__": "https", "__metrics_path__": "/m",
                 "__param_x": "y", "__meta_z": "1", "instance": "first", "k8s.zone": "a"}}, {"targets": null}]"#,
        );
        assert_eq!(found, [("first".into(), "https://b:1/m?x=y".into(), r#"{k8s_zone="a"}"#.into())]);
    }

    #[test]
    fn each_url_counts_once_under_an_instance_of_its_own() {
        let found =
            expanded(r#"[{"targets": ["a:1", "http://a:1/metrics", "b:1/x", "b:1/y?1", "b:1/y?2"]}]"#);
        let instances: Vec<_> = found.iter().map(|target| &target.0).collect();
        assert_eq!(instances, ["a:1", "b:1/x", "b:1/y#1", "b:1/y#2"]);
    }
}
