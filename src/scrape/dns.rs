//! Discovery by DNS, with the search list applied as Prometheus applies it.

use std::net::SocketAddr;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};

use crate::config::address::Address;
use crate::discovery::StaticConfig as Group;

pub(super) struct Question {
    pub name: Name,
    pub record: RecordType,
    /// For records that have none.
    pub port: u16,
}

impl Question {
    /// Asks the system's name servers afresh, with no cache.
    pub async fn ask(&self) -> anyhow::Result<Vec<Group>> {
        let (config, options) = hickory_resolver::system_conf::read_system_conf()?;
        Ok(vec![Group { targets: Some(self.ask_with(config, options).await?), labels: None }])
    }

    /// Walks the search list here, because the resolver reports only its last try: a "no such name" there
    /// would hide a server that failed for the right name, and empty the job.
    async fn ask_with(&self, config: ResolverConfig, options: ResolverOpts) -> anyhow::Result<Vec<Address>> {
        let names = self.candidates(&config, options.ndots);
        let resolver = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        let resolver = resolver.with_options(options).build()?;
        let mut failure = None;
        for name in names {
            match resolver.lookup(name, self.record).await {
                Ok(found) => {
                    return Ok(found.answers().iter().filter_map(|found| self.address(found)).collect());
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
        let search = config.search().iter().chain(config.domain()).filter(|_| !self.name.is_fqdn());
        let mut names: Vec<_> =
            search.filter_map(|domain| self.name.clone().append_domain(domain).ok()).collect();
        let mut as_given = self.name.clone();
        as_given.set_fqdn(true);
        names.insert(if self.name.iter().count() > ndots { 0 } else { names.len() }, as_given);
        names
    }

    fn address(&self, record: &Record) -> Option<Address> {
        let text = match &record.data {
            RData::A(ip) => SocketAddr::from((ip.0, self.port)).to_string(),
            RData::AAAA(ip) => SocketAddr::from((ip.0, self.port)).to_string(),
            RData::SRV(srv) => format!("{}:{}", srv.target.to_ascii().trim_end_matches('.'), srv.port),
            _ => return None,
        };
        text.parse().ok()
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
            let question = Question { name: Name::from_utf8(name).unwrap(), record, port: 8080 };
            question.ask_with(config.clone(), ResolverOpts::default()).await
        };
        for (name, record, expected) in [
            ("pods", RecordType::A, &["127.0.0.1:8080", "127.0.0.2:8080"][..]),
            ("pods.", RecordType::A, &[]),
            ("v6.svc", RecordType::AAAA, &["[::1]:8080"]),
            ("_http._tcp.svc", RecordType::SRV, &["b-0.svc:81"]),
            ("empty.svc", RecordType::A, &[]),
            ("bare.svc", RecordType::A, &[]),
        ] {
            let expected: Vec<Address> = expected.iter().map(|address| address.parse().unwrap()).collect();
            assert_eq!(ask(name, record).await.unwrap(), expected, "{name}");
        }
        for name in ["failing.svc.", "failing.svc", "failing"] {
            assert!(ask(name, RecordType::A).await.is_err(), "{name}");
        }
    }
}
