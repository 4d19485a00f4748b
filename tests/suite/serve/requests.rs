//! What a request may ask for, and by which addresses: paths, UTF-8 names, the job's name and IPv6.

use crate::support::exporter::{Exporter, Folder};
use crate::support::http::{self, Page};
use crate::support::target::{Target, ok};

/// Serves one series whose label is the path and query that it was asked for.
fn echoing() -> Target {
    let target = Target::serving("");
    target.script(|head, out| {
        out.write_all(&ok(&format!("asked{{url=\"{}\"}} 1\n", head.split(' ').nth(1).unwrap())))
    });
    target
}

#[test]
fn a_proxy_request_for_another_path_or_query_is_refused_with_the_reason() {
    let target = echoing();
    let exporter =
        Exporter::job(&format!("allow: [{}], params: {{a: ['1'], key: [hunter2]}}", target.yaml()));
    let ask = |rest: &str| Page::of(exporter.through(&format!("http://{}{rest}", target.address)));
    for other in [
        "/metrics",
        "/metrics/detailed?a=1&key=hunter2",
        "/metrics?a=2&key=hunter2",
        "/metrics?a=1&key=hunter2&b",
    ] {
        let page = ask(other).has(403, "job a fetches /metrics with its own values for the params a, key");
        assert!(!page.text.contains("hunter2"));
    }
    assert_eq!(target.connections(), 0);
    for same in ["/metrics?a=1&key=hunter2", "/metrics/?key=hunter%32&a=1"] {
        ask(same).has(200, "url=\"/metrics?a=1&key=hunter2\"");
    }
}

#[test]
fn a_proxy_request_finds_the_job_and_the_target_with_its_path() {
    let target = echoing();
    let exporter = Folder::new().serve(&format!(
        "jobs: [{{name: a, targets: ['{0}/one', '{0}/two']}}, {{name: b, allow: ['{0}'], metrics_path: /three}}]",
        target.address
    ));
    let ask = |path: &str| Page::of(exporter.through(&format!("http://{}{path}", target.address)));
    for path in ["/one", "/two", "/three"] {
        ask(path).has(200, &format!("url=\"{path}\""));
    }
    ask("/four").has(403, "job a fetches /one with no params; job b fetches /three with no params");
}

#[test]
fn utf8_names_are_served_as_they_are_only_to_a_client_that_accepts_them() {
    let target = Target::serving("{\"a.b\",\"c.d\"=\"v\"} 1\n");
    let exporter = Exporter::job(&format!("targets: [{}], reuse_for: 1h", target.yaml()));
    let accept = "text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,*/*;q=0.2";
    let page = Page::of(exporter.request("/metrics").header("accept", accept))
        .has(200, "\n{\"a.b\",\"c.d\"=\"v\"} 1\n");
    assert_eq!(
        page.headers["content-type"],
        "text/plain; version=1.0.0; charset=utf-8; escaping=allow-utf-8"
    );
    let page = exporter.get("/metrics").has(200, "\na_b{c_d=\"v\"} 1\n");
    assert_eq!(page.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    assert!(target.requests()[0].contains("escaping=allow-utf-8"));
}

#[test]
fn rules_read_the_job_and_the_instance_that_prometheus_will_attach() {
    let target = Target::serving("a 1\nb 1\n");
    let step = format!(
        "{{source_labels: [job, instance, __name__], regex: 'broker;{};a', action: keep}}",
        target.address
    );
    let rules = format!("metric_relabel_configs: [{step}]");
    let exporter = Folder::new().with("r.yaml", rules).serve_with(|command| {
        command.args([
            "--job=broker",
            "--rules=r.yaml",
            "--listen=127.0.0.1:0",
            "--target",
            &target.address.to_string(),
        ])
    });
    for path in ["/metrics/broker".to_owned(), format!("/metrics?target={}", target.address)] {
        exporter.get(&path).has(200, "\na 1\n").has(200, "promprune_series_written 1\n");
    }
}

#[test]
fn a_pasted_list_that_reads_the_job_is_refused_until_the_job_has_a_name() {
    let target = Target::serving("a 1\n");
    let list = "metric_relabel_configs: [{source_labels: [job], regex: broker, action: keep}]";
    let exporter = Folder::new().with("r.yaml", list).serve_with(|command| {
        command.args(["--rules=r.yaml", "--listen=127.0.0.1:0", "--target", &target.address.to_string()])
    });
    exporter.get("/metrics").has(502, "--job");
}

#[test]
fn the_up_series_has_the_labels_of_its_targets_series() {
    let one = Target::serving("m 1\n");
    let two = Target::serving("m 1\n");
    let groups =
        format!("static_configs: [{{targets: [{}, {}], labels: {{zone: a}}}}]", one.yaml(), two.yaml());
    let exporter = Exporter::job(&groups);
    let labels = format!("{{instance=\"{}\",zone=\"a\"}} 1\n", one.address);
    exporter
        .get("/metrics")
        .has(200, &format!("\nm{labels}"))
        .has(200, &format!("\npromprune_target_up{labels}"));
    exporter
        .get(&format!("/metrics?target={}", one.address))
        .has(200, "\nm 1\n")
        .has(200, "\npromprune_target_up 1\n");
}

#[test]
fn one_scrape_of_the_whole_job_does_not_double_the_figures_of_its_named_targets() {
    let targets = ["a 1\nb 1\n"; 2].map(Target::serving);
    let exporter = Exporter::job(&format!("targets: [{}, {}]", targets[0].yaml(), targets[1].yaml()));
    let series_in = || exporter.own(r#"promprune_job_series_in{job_name="a"}"#).unwrap();
    for target in &targets {
        exporter.get(&format!("/metrics?target={}", target.address));
    }
    targets[0].serve("a 1\n");
    exporter.get("/metrics");
    assert_eq!(series_in(), 4.0);
    // Twice in a row, it has become the usual way.
    exporter.get("/metrics");
    assert_eq!(series_in(), 3.0);
}

#[test]
fn the_listener_takes_ipv6_and_its_ipv6_socket_takes_ipv4() {
    let target = Target::serving("m 1\n");
    // Only a dual-stack socket can be bound to an IPv4 address in this form.
    for (listen, host) in [("[::1]:0", "[::1]"), ("[::ffff:127.0.0.1]:0", "127.0.0.1")] {
        let exporter = Folder::new().serve_with(|command| {
            command.args(["--listen", listen, "--target", &target.address.to_string()])
        });
        Page::of(http::request(&format!("http://{host}:{}/metrics", exporter.address().port())))
            .has(200, "m 1\n");
    }
}
