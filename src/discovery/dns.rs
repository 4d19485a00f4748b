//! Discovery by DNS, with the search list applied as Prometheus applies it.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};

use super::config::{DnsRecordType, DnsSd};
use super::discovered::{ADDRESS, DiscoveredTarget, PackedLabels, Update};
use crate::config::positive;

/// One name to look up.
pub(super) struct DnsProvider {
    name: Name,
    /// The name as the config gives it.
    written: String,
    record: RecordType,
    /// `None` for SRV records, which have their own.
    port: Option<u16>,
    pub refresh: Duration,
}

impl DnsProvider {
    pub fn all(config: &DnsSd) -> anyhow::Result<Vec<DnsProvider>> {
        ensure!(!config.names.is_empty(), "names is empty");
        let refresh =
            positive("refresh_interval", config.refresh_interval)?.unwrap_or(Duration::from_secs(30));
        let (record, port) = match (config.record, config.port) {
            (DnsRecordType::Srv, _) => (RecordType::SRV, None),
            (_, None | Some(0)) => bail!("A and AAAA records have no port: give port"),
            (DnsRecordType::A, port) => (RecordType::A, port),
            (DnsRecordType::Aaaa, port) => (RecordType::AAAA, port),
        };
        let provider = |written: &String| {
            let name = Name::from_utf8(written.trim()).ok().filter(|name| !name.is_empty());
            let name =
                name.with_context(|| format!("{written:?} is not a DNS name; a port goes under port"))?;
            Ok(DnsProvider { name, written: written.trim().to_owned(), record, port, refresh })
        };
        config.names.iter().map(provider).collect()
    }

    pub fn name(&self) -> String {
        format!("DNS {} {}", self.record, self.written)
    }

    /// Asks the system's name servers afresh, with no cache.
    pub async fn look_up(&self) -> anyhow::Result<Update> {
        let (config, options) = hickory_resolver::system_conf::read_system_conf()?;
        Ok(Update::whole_list(self.look_up_with(config, options).await?))
    }

    /// Walks the search list here, because the resolver reports only its last try: a "no such name" there
    /// would hide a server that failed for the right name, and empty the job.
    async fn look_up_with(
        &self,
        config: ResolverConfig,
        options: ResolverOpts,
    ) -> anyhow::Result<Vec<DiscoveredTarget>> {
        let names = self.candidates(&config, options.ndots);
        let resolver = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        let resolver = resolver.with_options(options).build()?;
        let mut failure = None;
        for name in names {
            match resolver.lookup(name, self.record).await {
                Ok(found) => {
                    return Ok(found.answers().iter().filter_map(|found| self.target(found)).collect());
                }
                // As for a headless service with no ready pod. These two are answers, not failures.
                Err(error) if error.is_nx_domain() => {}
                Err(error) if error.is_no_records_found() => return Ok(Vec::new()),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(Vec::new()), |error| Err(error.into()))
    }

    fn candidates(&self, config: &ResolverConfig, ndots: usize) -> Vec<Name> {
        if self.name.is_fqdn() {
            return vec![self.name.clone()];
        }
        let search = config.search().iter().chain(config.domain());
        let mut names: Vec<_> =
            search.filter_map(|domain| self.name.clone().append_domain(domain).ok()).collect();
        let mut as_given = self.name.clone();
        as_given.set_fqdn(true);
        names.insert(if self.name.iter().count() > ndots { 0 } else { names.len() }, as_given);
        names
    }

    fn target(&self, record: &Record) -> Option<DiscoveredTarget> {
        let mut labels = vec![("__meta_dns_name", self.written.clone())];
        let address = match &record.data {
            RData::A(ip) => SocketAddr::from((ip.0, self.port?)).to_string(),
            RData::AAAA(ip) => SocketAddr::from((ip.0, self.port?)).to_string(),
            RData::SRV(srv) => {
                labels.push(("__meta_dns_srv_record_target", srv.target.to_ascii()));
                labels.push(("__meta_dns_srv_record_port", srv.port.to_string()));
                format!("{}:{}", srv.target.to_ascii().trim_end_matches('.'), srv.port)
            }
            _ => return None,
        };
        labels.push((ADDRESS, address));
        Some(DiscoveredTarget::new([PackedLabels::new(&labels)]))
    }
}

#[cfg(test)]
mod tests {
    use hickory_resolver::config::NameServerConfig;
    use hickory_resolver::proto::op::{Message, ResponseCode};
    use hickory_resolver::proto::rr::rdata;

    use super::*;

    /// Starts a name server on loopback, and returns a config with it and the search domain `svc`.
    async fn name_server() -> ResolverConfig {
        let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        tokio::spawn(async move {
            let mut packet = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut packet).await {
                let mut message = Message::from_vec(&packet[..length]).unwrap().into_response();
                let name = message.queries[0].name().clone();
                let mut answer = |data| message.answers.push(Record::from_rdata(name.clone(), 5, data));
                match name.to_lowercase().to_ascii().as_str() {
                    "pods.svc." => (1..=2).for_each(|n| answer(RData::A(rdata::A::new(127, 0, 0, n)))),
                    "v6.svc." => answer(RData::AAAA(std::net::Ipv6Addr::LOCALHOST.into())),
                    "_http._tcp.svc." => {
                        answer(RData::SRV(rdata::SRV::new(0, 0, 81, "b-0.svc.".parse().unwrap())))
                    }
                    "bare.svc." => {}
                    "bare.svc.svc." => answer(RData::A(rdata::A::new(127, 0, 0, 9))),
                    "failing.svc." => message.metadata.response_code = ResponseCode::ServFail,
                    _ => message.metadata.response_code = ResponseCode::NXDomain,
                }
                socket.send_to(&message.to_vec().unwrap(), client).await.unwrap();
            }
        });
        let mut server = NameServerConfig::udp(address.ip());
        server.connections[0].port = address.port();
        ResolverConfig::from_parts(None, vec!["svc.".parse().unwrap()], vec![server])
    }

    #[tokio::test]
    async fn records_become_targets_and_only_a_failing_server_is_an_error() {
        let config = name_server().await;
        let ask = async |name: &str, record| {
            let provider = DnsProvider {
                name: Name::from_utf8(name).unwrap(),
                written: name.to_owned(),
                record,
                port: Some(8080),
                refresh: Duration::ZERO,
            };
            let targets = provider.look_up_with(config.clone(), ResolverOpts::default()).await?;
            anyhow::Ok(Vec::from_iter(targets.iter().map(|target| target.labels().get(ADDRESS).to_owned())))
        };
        for (name, record, expected) in [
            ("pods", RecordType::A, &["127.0.0.1:8080", "127.0.0.2:8080"][..]),
            ("pods.", RecordType::A, &[]),
            ("v6.svc", RecordType::AAAA, &["[::1]:8080"]),
            ("_http._tcp.svc", RecordType::SRV, &["b-0.svc:81"]),
            ("empty.svc", RecordType::A, &[]),
            ("bare.svc", RecordType::A, &[]),
        ] {
            assert_eq!(ask(name, record).await.unwrap(), expected, "{name}");
        }
        for name in ["failing.svc.", "failing.svc", "failing"] {
            assert!(ask(name, RecordType::A).await.is_err(), "{name}");
        }
    }
}
