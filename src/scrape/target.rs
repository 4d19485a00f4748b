//! Where a target is: from the address that somebody wrote to the URL that is fetched.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use super::config::{Group, Scheme};
use crate::exposition::legacy_name;
use crate::model::Labels;

/// A URL, or `host:port` with an optional path.
///
/// It may hold a password, so its errors quote nothing, and it displays without its user and query.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    /// For discovery, where one bad address must not cost the rest of its list. [`expand`] reports it.
    pub(super) fn unchecked(text: &str) -> Address {
        Address(text.trim().to_owned())
    }

    /// The URL, with `scheme` and `path` where the address has none of its own.
    pub(super) fn url(&self, scheme: &str, path: &str) -> Result<Url, String> {
        let (scheme, rest) = self.0.split_once("://").unwrap_or((scheme, &self.0));
        if rest.is_empty() || rest.starts_with(['/', '.']) {
            return Err("it has no host".to_owned());
        }
        if rest.contains(char::is_whitespace) {
            return Err("it has a space in it".to_owned());
        }
        let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| error.to_string())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("the scheme must be http or https".to_owned());
        }
        if !rest.contains('/') {
            let (path, query) = path.split_once('?').map_or((path, None), |(p, q)| (p, Some(q)));
            url.set_path(path);
            if url.query().is_none() {
                url.set_query(query);
            }
        }
        url.set_fragment(None);
        Ok(url)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = Address::unchecked(text);
        address.url("http", "/").map_err(|cause| format!("expected a URL or host:port, but {cause}"))?;
        Ok(address)
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(
            &self.url("http", "/metrics").map_or_else(|_| "an invalid address".to_owned(), |url| shown(&url)),
        )
    }
}

/// A URL without the two parts that may hold a secret: the user and the query.
pub(super) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// A host and a port in their one normal spelling, so that no other spelling slips past `allow`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub(super) host: Host,
    pub(super) port: u16,
}

impl HostPort {
    /// Reads `host:port` and nothing more: no scheme, user, path or query.
    pub fn parse(text: &str, default_port: u16) -> Option<HostPort> {
        let (host, port) = split_port(text)?;
        let host = Host::parse(host).ok()?;
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let sound = !matches!(&host, Host::Domain(name) if name.len() > 254 || !name.chars().all(plain));
        sound.then_some(HostPort { host, port: port.unwrap_or(default_port) })
    }

    pub(super) fn of(url: &Url) -> HostPort {
        // An http or https URL always has both.
        let host = url.host().map_or(Host::Domain(String::new()), |host| host.to_owned());
        HostPort { host, port: url.port_or_known_default().unwrap_or_default() }
    }

    pub(super) fn ip(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(ip) => Some(ip.into()),
            Host::Ipv6(ip) => Some(ip.to_canonical()),
        }
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_loopback()) || self.host == Host::Domain("localhost")
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// Splits off a final `:port`. `None` if there is one and it is not a port.
pub(super) fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => Some((host, Some(port.parse().ok()?))),
        _ => Some((text, None)),
    }
}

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
        let url = Address(host.to_string()).url(scheme.as_str(), path).ok()?;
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
    fn an_address_takes_what_it_lacks_from_the_job() {
        for (address, url) in [
            ("broker:8080", "https://broker:8080/stats?all=1"),
            (" Broker ", "https://broker/stats?all=1"),
            ("broker:80", "https://broker:80/stats?all=1"),
            ("[::1]:8080/own", "https://[::1]:8080/own"),
            ("http://broker:8080", "http://broker:8080/stats?all=1"),
            ("HTTP://broker:8080/", "http://broker:8080/"),
        ] {
            let parsed: Address = address.parse().unwrap();
            assert_eq!(parsed.url("https", "/stats?all=1").unwrap().as_str(), url);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_quoted() {
        for address in ["", "pulsar://u:hunter2@b:6650", "u:hunter2@b:port", "./hunter2", "a:1 hunter2:2"] {
            let error = address.parse::<Address>().unwrap_err();
            assert!(error.starts_with("expected a URL") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_named_host_has_one_spelling_and_no_other_parts() {
        let parse = |text| HostPort::parse(text, 80).map(|host| host.to_string());
        assert_eq!(parse("Broker").as_deref(), Some("broker:80"));
        assert_eq!(parse("0x7f.1:8080").as_deref(), Some("127.0.0.1:8080"));
        assert_eq!(parse("[0::1]").as_deref(), Some("[::1]:80"));
        for text in ["", "a:1/admin", "a/b:1", "a@b:1", "a:1?x", "a#b:1", "http://a:1", "a:99999", "a\"b:1"] {
            assert_eq!(parse(text), None, "{text}");
        }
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
