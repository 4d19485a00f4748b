//! Passwords, tokens and TLS in both directions, on real handshakes.

use std::sync::Arc;

use promprune::config::tls::PROVIDER;
use reqwest::{Certificate, Identity};
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::{self, Page};
use crate::support::pki::{Authority, Issued};
use crate::support::target::{Closed, Target, ok, response};

fn demand(target: &Target, credentials: &'static str) {
    target.script(move |head, out| match head.contains(&format!("authorization: {credentials}\r")) {
        true => out.write_all(&ok("m 1\n")),
        false => out.write_all(&response("401 Unauthorized", "", head)),
    });
}

#[test]
fn a_targets_certificate_must_be_signed_by_the_ca_and_have_the_right_name() {
    let authority = Authority::new("right");
    let other = Authority::new("wrong");
    let target = Target::start(authority.server("broker.test", None), "m 1\n");
    let scrape = |tls: &str| {
        let config = job(&format!("targets: [{}], scheme: https, tls_config: {{{tls}}}", target.yaml()));
        Folder::new()
            .with("right.pem", authority.pem())
            .with("wrong.pem", other.pem())
            .serve(&config)
            .get("/metrics")
    };
    scrape("ca_file: wrong.pem, server_name: broker.test").has(502, "UnknownIssuer (tls_config.ca_file");
    scrape("server_name: broker.test").has(502, "cannot connect");
    scrape("ca_file: right.pem").has(502, "set tls_config.server_name");
    assert_eq!(target.requests().len(), 0);
    scrape("ca_file: right.pem, server_name: broker.test").has(200, "m 1\n");
    scrape("insecure_skip_verify: true, min_version: TLS13").has(200, "m 1\n");
    Exporter::job(&format!("targets: [{}]", target.yaml()))
        .get("/metrics")
        .has(502, "does the target speak https");
}

#[test]
fn a_target_that_prefers_http_2_is_scraped_with_http_1() {
    let mut tls = Arc::unwrap_or_clone(Authority::new("ca").server("127.0.0.1", None).unwrap());
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let target = Target::start(Some(Arc::new(tls)), "m 1\n");
    let keys =
        format!("targets: [{}], scheme: https, tls_config: {{insecure_skip_verify: true}}", target.yaml());
    Exporter::job(&keys).get("/metrics").has(200, "m 1\n");
    assert!(target.requests()[0].starts_with("GET /metrics HTTP/1.1\r\n"));
}

#[test]
fn a_client_certificate_is_presented_and_rotates() {
    let authority = Authority::new("right");
    let other = Authority::new("wrong");
    let target = Target::start(authority.server("127.0.0.1", Some(&authority)), "m 1\n");
    let wrong = other.issue("promprune");
    let right = authority.issue("promprune");
    let tls = "tls_config: {ca_file: ca.pem, cert_file: own.pem, key_file: own.key}";
    let folder = Folder::new()
        .with("ca.pem", authority.pem())
        .with("own.pem", wrong.certificate)
        .with("own.key", wrong.key);
    let exporter = folder.serve(&job(&format!("targets: ['https://{}'], {tls}", target.address)));
    assert_eq!((exporter.get("/metrics").status, target.requests().len()), (502, 0));
    exporter.folder.write("own.pem", right.certificate.replace('\n', "\r\n"));
    exporter.folder.write("own.key", format!("\u{feff}{}", right.key));
    eventually("the new certificate is used", || exporter.get("/metrics").status == 200);
}

#[test]
fn a_rotated_token_or_password_is_used_at_the_next_fetch() {
    let authority = Authority::new("ca");
    let target = Target::start(authority.server("127.0.0.1", None), "");
    for (keys, right) in [
        ("authorization: {credentials_file: secret}", "Bearer new"),
        ("basic_auth: {username: user, password_file: secret}", "Basic dXNlcjpuZXc="),
    ] {
        demand(&target, right);
        let config =
            job(&format!("targets: ['https://{}'], tls_config: {{ca_file: ca.pem}}, {keys}", target.address));
        let exporter = Folder::new().with("ca.pem", authority.pem()).serve(&config);
        exporter.get("/metrics").has(502, "cannot read secret");
        exporter.folder.write("secret", "old\n");
        exporter.get("/metrics").has(502, "answered HTTP 401");
        exporter.folder.write("secret", "\u{feff}new\r\n");
        exporter.get("/metrics").has(200, "m 1\n");
    }
}

#[test]
fn no_secret_reaches_a_log_an_error_or_a_page() {
    let target = Target::serving("");
    let closed = Closed::new();
    demand(&target, "something else");
    let up = target.address;
    let down = closed.address;
    let config = format!(
        "log_level: trace\njobs:\n\
         - {{name: a, targets: ['{up}', '{down}'], basic_auth: {{username: u, password: hunter2}}}}\n\
         - {{name: b, targets: ['{up}'], authorization: {{credentials: hunter2}}}}\n\
         - {{name: c, targets: ['http://u:hunter2@{up}/m?key=hunter2', 'http://u:hunter2@{down}/?hunter2']}}\n\
         - {{name: d, targets: ['{up}'], proxy_url: 'http://u:hunter2@{down}'}}\n\
         - {{name: e, targets: ['{up}'], authorization: {{credentials: \"hunter2\\nhunter2\"}}}}\n\
         - {{name: f, http_sd_configs: [{{url: 'http://u:hunter2@{up}/sd?key=hunter2'}}]}}\n"
    );
    let exporter = Folder::new().serve(&config);
    let mut seen = String::new();
    for job in ["a", "b", "c", "d", "e", "f"] {
        seen += &exporter.get(&format!("/metrics/{job}")).has(502, "").text;
    }
    exporter.get("/metrics/f").has(502, "/sd: answered HTTP 401");
    exporter.folder.write("config.yaml", config.replace("password: hunter2", "password:hunter2"));
    eventually("the reload fails", || exporter.log().contains("the reload failed"));
    seen.extend(["/", "/sd", "/-/metrics"].map(|path| exporter.get(path).text));
    seen += &exporter.log();
    let by_flag =
        exporter.folder.command().args(["--target", "http://u:hunter2@host:port"]).output().unwrap();
    assert_eq!(by_flag.status.code(), Some(2));
    seen += &String::from_utf8_lossy(&by_flag.stderr);

    assert!(target.requests().concat().contains("hunter2"));
    // The second is "u:hunter2" in base64.
    assert!(!seen.contains("hunter2") && !seen.contains("dTpodW50ZXIy"), "{seen}");
}

#[test]
fn our_listener_asks_for_a_password_except_from_probes() {
    let target = Target::serving("m 1\n");
    let users = format!("web: {{basic_auth_users: {{prom: '{}'}}}}", bcrypt::hash("right", 4).unwrap());
    let exporter = Folder::new().serve(&(job(&format!("targets: [{}]", target.yaml())) + &users));
    for path in ["/", "/metrics", "/sd", "/-/metrics", "/nothing"] {
        assert!(exporter.get(path).has(401, "password").headers.contains_key("www-authenticate"));
    }
    let proxied = format!("http://{}/-/healthy", target.address);
    Page::of(exporter.through(&proxied)).has(407, "password");
    assert_eq!(target.connections(), 0);
    for (user, password, status) in [
        ("prom", "wrong", 401),
        ("other", "right", 401),
        ("other", "right", 401),
        ("prom", "right", 200),
        ("prom", "", 401),
    ] {
        Page::of(exporter.request("/metrics").basic_auth(user, Some(password))).has(status, "");
    }
    let proxied = format!("http://{}/metrics", target.address);
    Page::of(exporter.through(&proxied).header("proxy-authorization", "Basic cHJvbTpyaWdodA=="))
        .has(200, "m 1\n");
    assert!(!target.requests().concat().contains("authorization"));
    exporter.get("/-/healthy").has(200, "healthy");
    exporter.get("/-/ready").has(200, "ready");

    let changed = format!("web: {{basic_auth_users: {{prom: '{}'}}}}", bcrypt::hash("newer", 4).unwrap());
    exporter.folder.write("config.yaml", job(&format!("targets: [{}]", target.yaml())) + &changed);
    let old = || Page::of(exporter.request("/sd").basic_auth("prom", Some("right"))).status;
    eventually("the old password is refused", || old() == 401);
}

#[test]
fn our_listener_speaks_tls_checks_clients_and_renews_its_certificate() {
    let authority = Authority::new("right");
    let other = Authority::new("wrong");
    let target = Target::serving("m 1\n");
    let own = authority.issue("127.0.0.1");
    let web = "web: {tls_server_config: {cert_file: own.pem, key_file: own.key, client_ca_file: ca.pem}}";
    let folder = Folder::new()
        .with("own.pem", own.certificate)
        .with("own.key", own.key)
        .with("ca.pem", authority.pem());
    let exporter = folder.serve(&(job(&format!("targets: [{}]", target.yaml())) + web));
    let get = |trusted: &Authority, signer: Option<&Authority>| {
        let mut client =
            http::client().tls_certs_only([Certificate::from_pem(trusted.pem().as_bytes()).unwrap()]);
        if let Some(issued) = signer.map(|signer| signer.issue("prometheus")) {
            client =
                client.identity(Identity::from_pem((issued.key + &issued.certificate).as_bytes()).unwrap());
        }
        client
            .build()
            .unwrap()
            .get(format!("{}/metrics", exporter.url))
            .send()
            .and_then(|answer| answer.text())
    };
    assert!(get(&authority, None).is_err());
    assert!(get(&authority, Some(&other)).is_err());
    assert!(get(&other, Some(&authority)).is_err());
    assert!(http::request(&format!("http://{}/metrics", exporter.address())).send().is_err());
    assert_eq!(target.connections(), 0);
    assert!(get(&authority, Some(&authority)).unwrap().contains("m 1\n"));

    let renewed = other.issue("127.0.0.1");
    exporter.folder.write("own.pem", renewed.certificate);
    exporter.folder.write("own.key", renewed.key);
    eventually("the new certificate is served", || get(&other, Some(&authority)).is_ok());
}

#[test]
fn version_1_client_certificates_work_at_both_ends() {
    let authority = Authority::new("ca");
    let impostor = Authority::new("ca");
    let target = Target::serving("m 1\n");
    let own = authority.issue("127.0.0.1");
    let web = "web: {tls_server_config: {cert_file: own.pem, key_file: own.key, client_ca_file: ca.pem}}";
    let folder = Folder::new().with("own.pem", own.certificate).with("own.key", own.key);
    let server =
        folder.with("ca.pem", authority.pem()).serve(&(job(&format!("targets: [{}]", target.yaml())) + web));
    let scrape_with = |issued: Issued| {
        let tls = "tls_config: {ca_file: ca.pem, cert_file: own.pem, key_file: own.key}";
        let folder = Folder::new().with("own.pem", issued.certificate).with("own.key", issued.key);
        folder
            .with("ca.pem", authority.pem())
            .serve(&job(&format!("targets: ['{}'], {tls}", server.url)))
            .get("/metrics")
            .status
    };
    assert_eq!([2049, 2999].map(|year| scrape_with(authority.issue_version_1(year))), [200, 200]);
    assert_eq!(
        [authority.issue_version_1(2001), impostor.issue_version_1(2999)].map(scrape_with),
        [502, 502]
    );

    // A client that shows such a certificate must also hold its key, in either version of TLS.
    for version in [&rustls::version::TLS12, &rustls::version::TLS13] {
        let connects = |certificate: &str, key: &str| {
            let key =
                PROVIDER.key_provider.load_private_key(PemObject::from_pem_slice(key.as_bytes()).unwrap());
            let chain = vec![PemObject::from_pem_slice(certificate.as_bytes()).unwrap()];
            let mut roots = rustls::RootCertStore::empty();
            roots.add(PemObject::from_pem_slice(authority.pem().as_bytes()).unwrap()).unwrap();
            let tls = rustls::ClientConfig::builder_with_provider(PROVIDER.clone())
                .with_protocol_versions(&[version])
                .unwrap()
                .with_root_certificates(roots)
                .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
                    chain,
                    key.unwrap(),
                ))));
            http::client().tls_backend_preconfigured(tls).build().unwrap().get(&server.url).send().is_ok()
        };
        let one = authority.issue_version_1(2999);
        let other = authority.issue_version_1(2999);
        assert_eq!([&one.key, &other.key].map(|key| connects(&one.certificate, key)), [true, false]);
    }
}
