//! Config files: as people save them, and with the mistakes that they make.

use promprune::serve::{Origin, Setup};

use crate::support::exporter::{Folder, job};
use crate::support::pki::Authority;
use crate::support::target::Target;

fn error(folder: &Folder, config: &str) -> String {
    folder.write("c.yaml", config);
    let error =
        Setup::load(&Origin::File(folder.path("c.yaml"))).err().unwrap_or_else(|| panic!("{config} loads"));
    format!("{error:#}").replace(&*folder.path("").to_string_lossy(), "")
}

#[test]
fn a_config_saved_on_windows_with_anchors_serves_the_same() {
    let target = Target::serving("a 1\nb 1\n");
    let text = format!(
        "\u{feff}---\r\n# 订单\r\nweb:\r\njobs:\r\n  - &base\r\n    name: first\r\n    rules: [./r.yaml]\t# ours\r\n\r\n    \
         targets:\r\n      -   {}  \r\n  - <<: *base\r\n    name: second\r\n    allow:\r\n    # - b\r\n    limits:\r\n---\r\n",
        target.address
    );
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.as_bytes(), &utf16] {
        let folder = Folder::new().with("etc/c.yaml", saved).with("etc/r.yaml", "rules: [drop: a]");
        let exporter =
            folder.serve_with(|command| command.args(["--config=etc/c.yaml", "--listen=127.0.0.1:0"]));
        let page = exporter.get("/metrics/second");
        assert_eq!((page.value("a"), page.value("b")), (None, Some(1.0)));
    }
}

#[test]
fn a_mistake_in_a_job_is_named_with_its_line() {
    let authority = Authority::new("ca");
    let folder = Folder::new();
    folder.write("one.pem", authority.issue("one").certificate);
    folder.write("two.key", authority.issue("two").key);
    for (keys, message) in [
        ("target: [b]", "unknown key \"target\": did you mean \"targets\"?"),
        ("targets: ['pulsar://b:6650']", "the scheme must be http or https"),
        ("targets: ['b:80800']", "invalid port number"),
        ("rules: [pulsar]", "job a: there is nothing to scrape"),
        ("allow: ['http://b']", "expected a host pattern"),
        ("allow: [b], timeout: 30", "expected a duration with its unit"),
        ("allow: [b], timeout: 0s", "timeout must be longer than 0s"),
        ("allow: [b], interval: 9999y", "a year at most"),
        ("allow: [b], interval: 1m, reuse_for: 1s", "reuse_for has no effect with interval"),
        ("allow: [b], scheme: htps", "did you mean \"https\"?"),
        ("allow: [b], rules: [pulsr]", "pulsar"),
        ("allow: [b], limits: {series: 0}", "limits.series must be above 0"),
        ("allow: [b], limits: {body_size: lots}", "size"),
        ("targets: [b, c], limits: {targets: 1}", "2 targets are more than the limit of 1"),
        ("dns_sd_configs: [{names: [b], type: A}]", "give port"),
        ("dns_sd_configs: [{names: ['b:8080']}]", "is not a DNS name"),
        ("file_sd_configs: [{files: ['*/t.json']}]", "only the last part"),
        ("static_configs: [{targets: [b], labels: {1x: y}}]", "is not a label name"),
        ("allow: [b], basic_auth: {username: u}, authorization: {credentials: c}", "not both"),
        ("allow: [b], basic_auth: {username: u, password: p, password_file: f}", "password or password_file"),
        ("allow: [b], authorization: {type: Bearer}", "needs credentials"),
        ("allow: [b], tls_config: {ca_file: none.pem}", "tls_config: ca_file: cannot read none.pem"),
        ("allow: [b], tls_config: {ca_file: two.key}", "two.key holds no PEM certificate"),
        ("allow: [b], tls_config: {cert_file: one.pem}", "give both"),
        (
            "allow: [b], tls_config: {cert_file: one.pem, key_file: two.key}",
            "key_file does not fit cert_file",
        ),
    ] {
        let error = error(&folder, &job(keys));
        assert!(error.starts_with("c.yaml:2:") && error.contains(message), "{keys} gave {error}");
    }
}

#[test]
fn a_mistake_in_the_whole_is_named() {
    let folder = Folder::new();
    let sound = job("allow: [b]");
    for (config, message) in [
        ("# nothing\n".to_owned(), "c.yaml is empty"),
        ("jobs: []".to_owned(), "c.yaml: jobs is empty"),
        ("jobs: [{allow: [b]}]".to_owned(), "\"name\" is missing"),
        ("jobs: [{name: a/b, allow: [b]}]".to_owned(), "part of a URL"),
        (format!("{sound}  - {{name: a, allow: [c]}}"), "c.yaml:3: job a: an earlier job has this name"),
        (format!("{sound}---\nlisten: b:1"), "c.yaml:4:1: a second YAML document starts here"),
        ("\njobs:\n\u{a0} - name: a".to_owned(), "c.yaml:3:1: this is a no-break or wide space"),
        ("jobs: [{name: a, rules: [b,\u{a0}pulsar]}]".to_owned(), "c.yaml:1:28: this is a no-break"),
        (format!("{sound}listen: 9779"), "expected HOST:PORT"),
        (format!("{sound}log_level: loud"), "unknown log level"),
        (format!("{sound}web: {{max_connections: 0}}"), "must be above 0"),
    ] {
        let error = error(&folder, &config);
        assert!(error.contains(message), "{config} gave {error}");
    }
}

#[test]
fn a_mistake_near_a_secret_does_not_quote_it() {
    let folder = Folder::new();
    let in_job = [
        "basic_auth: hunter2",
        "authorization: Bearer hunter2",
        "basic_auth: {username: u, password: [hunter2]}",
        "basic_auth: {username: u, password: a, hunter2}",
        "basic_auth: {username: u, password: *hunter2}",
        "basic_auth: {username: u, password: !hunter2}",
        "basic_auth: {username: u, password: \"hunter2\\q\"}",
        "basic_auth: {username: u, pasword: hunter2}",
        "proxy_url: 'http://u:hunter2@b:port'",
        "targets: ['http://u:hunter2/@b']",
        "tls_config: {ca_file: '-----BEGIN KEY----- hunter2'}",
        "limits: {body_size: hunter2}",
    ];
    let plain_password = job("allow: [b]") + "web: {basic_auth_users: {prom: hunter2}}";
    for config in in_job.map(|keys| job(&format!("allow: [b], {keys}"))).into_iter().chain([plain_password]) {
        let error = error(&folder, &config);
        assert!(error.starts_with("c.yaml") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn bad_usage_exits_2() {
    let folder = Folder::new();
    for args in [&[][..], &["--rules", "pulsar"], &["--config", "c.yaml", "--target", "b:1"]] {
        assert_eq!(folder.command().args(args).output().unwrap().status.code(), Some(2), "{args:?}");
    }
}
