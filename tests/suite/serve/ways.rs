//! The sidecar, central, `?target=` and proxy ways, and what an answer looks like.

use std::collections::HashSet;
use std::time::Duration;

use promprune::simulate::{Cluster, Config, Server, SharedCluster};

use super::{SENT, merging, sent};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::http::{Page, read_until_closed, send_raw};
use crate::support::target::{Target, gzipped, ok, response};

#[test]
fn flags_alone_serve_a_simulated_fleet_with_true_totals() {
    let cluster = SharedCluster::new(Cluster::new(Config { topics: 60, brokers: 3, ..Config::default() }));
    let brokers = Server::start_all(&cluster).unwrap();
    let exporter = Folder::new().serve_with(|command| {
        command.arg("--target").args(brokers.iter().map(Server::url));
        command.args(["--rules", "pulsar", "--listen", "127.0.0.1:0"])
    });
    let total = |name: &str| {
        let page = exporter.get("/metrics/default").has(200, name);
        let line = page.text.lines().find(|line| line.starts_with(&format!("{name}{{"))).unwrap();
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    assert_eq!(total("global_pulsar_in_messages_total"), 0.0);
    let before = cluster.snapshot().totals().in_messages;
    cluster.update(|cluster| cluster.advance(Duration::from_secs(30)));
    let now = cluster.snapshot();
    assert!(now.totals().in_messages > before);
    assert_eq!(total("global_pulsar_in_messages_total"), (now.totals().in_messages - before) as f64);
    assert_eq!(total("global_pulsar_msg_backlog"), now.gauges().backlog as f64);
}

#[test]
fn an_answer_has_its_own_series_and_is_the_same_gzipped() {
    let target = Target::serving("a 1\nb{x=\"1\"} 2.50\nnot a line\n");
    let exporter = Exporter::job(&format!("targets: [{}]", target.yaml()));
    let page = exporter.get("/metrics").has(200, "b{x=\"1\"} 2.50\n");
    assert_eq!(page.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    let own = [
        "promprune_series_read",
        "promprune_series_written",
        "promprune_invalid_lines",
        "promprune_target_up",
    ];
    assert_eq!(own.map(|series| page.value(series)), [2.0, 2.0, 1.0, 1.0].map(Some));
    assert!(!page.text.contains("\nup"));

    let zipped = Page::of(exporter.request("/metrics/a").header("accept-encoding", "gzip"));
    assert_eq!(zipped.headers["content-encoding"], "gzip");
    assert_eq!(zipped.text, page.text);
    assert_eq!(target.connections(), 1, "the connection is kept alive");
    exporter.get("/metrics/b").has(404, "the jobs are a");
}

#[test]
fn several_targets_gain_an_instance_and_a_named_one_does_not() {
    let one = Target::serving("m{instance=\"own\"} 1\n");
    let two = Target::serving("m 2\n");
    let targets = format!("targets: [{}, {}]", one.yaml(), two.yaml());
    let exporter = Exporter::job(&targets);
    exporter
        .get("/metrics")
        .has(200, &format!("m{{exported_instance=\"own\",instance=\"{}\"}} 1\n", one.address))
        .has(200, &format!("m{{instance=\"{}\"}} 2\n", two.address));
    assert_eq!(exporter.get(&format!("/metrics/a?target={}", two.address)).value("m"), Some(2.0));
    Exporter::job(&format!("{targets}, honor_labels: true"))
        .get("/metrics")
        .has(200, "m{instance=\"own\"} 1\n");
}

#[test]
fn a_second_exporter_repeats_no_family_or_series_of_the_first() {
    let target = Target::serving("m 1\n");
    let first = Exporter::job(&format!("targets: [{}]", target.yaml()));
    let page =
        Exporter::job(&format!("targets: ['{}']", first.url)).get("/metrics").has(200, "promprune_target_up");
    let mut seen = HashSet::new();
    for line in page.text.lines() {
        let key = if line.starts_with('#') {
            line.split(' ').take(3).collect()
        } else {
            line.rsplit_once(' ').unwrap().0.to_owned()
        };
        assert!(seen.insert(key), "{line} is a repeat in\n{}", page.text);
    }
    assert_eq!(page.value("promprune_series_read"), Some(5.0));
}

#[test]
fn without_allow_only_listed_targets_can_be_named() {
    let listed = Target::serving("m 1\n");
    let other = Target::serving("m 2\n");
    let exporter = Exporter::job(&format!("targets: [{}]", listed.yaml()));
    Page::of(exporter.through(&format!("http://{}/metrics", listed.address))).has(200, "m 1\n");
    Page::of(exporter.through(&format!("http://{}/metrics", other.address)))
        .has(403, "no job lists or allows");
    exporter.get(&format!("/metrics?target={}", other.address)).has(403, "neither lists nor allows");
    for odd in
        [format!("{}@{}", listed.address, other.address), format!("{}/admin", listed.address), String::new()]
    {
        exporter.get(&format!("/metrics?target={odd}")).has(403, "must be HOST:PORT");
    }
    assert_eq!((other.connections(), listed.requests().len()), (0, 1));
    assert_eq!(exporter.own(r#"promprune_job_refused_requests_total{job_name="a"}"#), Some(5.0));
}

#[test]
fn a_proxy_request_goes_to_the_first_job_that_fetches_its_url_with_that_jobs_credentials() {
    let one = Target::serving("m 1\n");
    let two = Target::serving("m 2\n");
    let exporter = Folder::new().serve(&format!(
        "jobs:\n- {{name: one, allow: [{}], authorization: {{credentials: first}}}}\n\
         - {{name: two, allow: [{}, {}], metrics_path: /stats}}",
        one.yaml(),
        one.yaml(),
        two.yaml()
    ));
    for (target, path, value) in [(&one, "/metrics", "m 1\n"), (&two, "/stats", "m 2\n")] {
        let request = exporter.through(&format!("http://{}{path}", target.address));
        Page::of(request.bearer_auth("clients").header("accept", "application/clients")).has(200, value);
    }
    let first = &one.requests()[0];
    let second = &two.requests()[0];
    assert!(
        first.starts_with("GET /metrics HTTP") && first.contains("authorization: Bearer first\r"),
        "{first}"
    );
    assert!(second.starts_with("GET /stats HTTP") && !second.contains("authorization"), "{second}");
    assert!(!first.contains("clients") && !second.contains("clients"));
    exporter.get("/metrics").has(400, "add ?target=HOST:PORT");
    assert_eq!(exporter.get("/sd").text, "[]");
}

#[test]
fn a_target_whose_instance_is_the_address_of_another_is_not_mistaken_for_it() {
    let one = Target::serving("m 1\n");
    let two = Target::serving("m 2\n");
    let named = |target: &Target, other: &Target| {
        format!("{{targets: ['{}'], labels: {{instance: '{}'}}}}", target.address, other.address)
    };
    let exporter = Exporter::job(&format!("static_configs: [{}, {}]", named(&one, &two), named(&two, &one)));
    Page::of(exporter.through(&format!("http://{}/metrics", one.address))).has(200, "m 1\n");
    exporter.get(&format!("/metrics?target={}", two.address)).has(200, "m 2\n");
}

#[test]
fn a_name_is_judged_by_where_it_resolves() {
    let target = Target::serving("m 1\n");
    let port = target.address.port();
    let ask = |allow: &str| {
        Exporter::job(&format!("allow: ['{allow}:{port}']")).get(&format!("/metrics?target=localhost:{port}"))
    };
    ask("127.0.0.2/32").has(403, "neither lists nor allows");
    ask("local*").has(502, "no address that `allow` covers");
    assert_eq!(target.connections(), 0);
    ask("127.0.0.1/32").has(200, "m 1\n");
    ask("localhost").has(200, "m 1\n");
}

#[test]
fn redirects_are_followed_within_the_origin_only() {
    let target = Target::serving("");
    let elsewhere = Target::serving("m 2\n");
    let exporter = Exporter::job(&format!("targets: [{}], authorization: {{credentials: t}}", target.yaml()));
    let redirect = |to: &str| response("302 Found", &format!("Location: {to}\r\n"), "");
    target.script(move |head, out| match head.starts_with("GET /metrics/ ") && head.contains("Bearer t") {
        true => out.write_all(&ok("m 1\n")),
        false => out.write_all(&redirect("/metrics/")),
    });
    exporter.get("/metrics").has(200, "m 1\n");
    target.send(redirect(&format!("http://{}/metrics", elsewhere.address)));
    exporter.get("/metrics").has(502, "redirected to another scheme, host or port");
    assert_eq!(elsewhere.connections(), 0);
    target.send(redirect("/metrics"));
    exporter.get("/metrics").has(502, "redirected more than 10 times");
}

#[test]
fn connect_is_told_of_the_target_way_in_its_status_line() {
    let target = Target::serving("m 1\n");
    let exporter = Exporter::job(&format!("targets: [{}]", target.yaml()));
    let request = format!("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\nConnection: close\r\n\r\n", target.address);
    let answer = read_until_closed(send_raw(exporter.address(), &request));
    let status = answer.lines().next().unwrap();
    assert!(status.starts_with("HTTP/1.1 405 ") && status.contains("?target=HOST:PORT"), "{answer}");
    assert_eq!(target.connections(), 0);
}

#[test]
fn a_named_target_keeps_its_counters_until_nobody_asks() {
    let target = Target::serving(&sent(100));
    let path = format!("/metrics?target={}", target.address);
    let exporter = merging(&format!("allow: [{}]", target.yaml()));
    assert_eq!(exporter.get(&path).value(SENT), Some(0.0));
    target.serve(&sent(130));
    let proxied = Page::of(exporter.through(&format!("http://{}/metrics", target.address)));
    assert_eq!(proxied.value(SENT), Some(30.0));

    let exporter = merging(&format!("allow: [{}], forget_after: 50ms", target.yaml()));
    exporter.get(&path).has(200, SENT);
    eventually("the target is forgotten", || {
        exporter.own(r#"promprune_job_targets{job_name="a"}"#) == Some(0.0)
    });
    target.serve(&sent(160));
    assert_eq!(exporter.get(&path).value(SENT), Some(0.0));
}

#[test]
fn gzip_is_asked_for_off_loopback_or_on_demand_and_every_member_is_read() {
    let target = Target::serving("");
    target.send(response(
        "200 OK",
        "Content-Encoding: gzip\r\n",
        [gzipped(b"a 1\n"), gzipped(b"b 2\n")].concat(),
    ));
    for (keys, asked) in [("", "identity"), (", enable_compression: true", "gzip")] {
        Exporter::job(&format!("targets: [{}]{keys}", target.yaml())).get("/metrics").has(200, "\nb 2\n");
        assert!(target.requests().pop().unwrap().contains(&format!("accept-encoding: {asked}\r")));
    }
    // The target stands in for a proxy, so the name is never looked up.
    Exporter::job(&format!("targets: ['broker.invalid:8080'], proxy_url: {}", target.yaml()))
        .get("/metrics")
        .has(200, "a 1");
    let head = target.requests().pop().unwrap();
    assert!(
        head.starts_with("GET http://broker.invalid:8080/metrics ")
            && head.contains("accept-encoding: gzip\r")
    );
}

#[test]
fn timestamps_and_invalid_lines_follow_the_job() {
    let target = Target::serving("m 1 1700000000000\n");
    let job = |keys: &str| Exporter::job(&format!("targets: [{}], {keys}", target.yaml()));
    job("timestamps: drop").get("/metrics").has(200, "m 1\n");
    job("timestamps: keep").get("/metrics").has(200, "m 1 1700000000000\n");
    target.serve("m 1\nm{ 2\n");
    job("on_invalid_line: fail").get("/metrics").has(502, "line 2");
}

#[test]
fn open_url_gives_the_decoded_body_and_hides_the_urls_secrets() {
    let target = Target::serving("");
    target.send(response("200 OK", "Content-Encoding: gzip\r\n", gzipped(b"a 1\n")));
    let url = format!("http://user:hunter2@{}/metrics?token=hunter2", target.address);
    let (body, _) = promprune::scrape::open_url(&url).unwrap();
    assert_eq!(std::io::read_to_string(body).unwrap(), "a 1\n");
    assert!(target.requests()[0].contains("authorization: Basic dXNlcjpodW50ZXIy\r"));
    let prune = std::process::Command::new(env!("CARGO_BIN_EXE_promprune"))
        .args(["prune", "-r", "pulsar", &url])
        .output()
        .unwrap();
    assert!(prune.stdout.ends_with(b"a 1\n") && !String::from_utf8_lossy(&prune.stderr).contains("hunter2"));
    target.send(response("404 Gone Fishing", "", ""));
    let error = format!("{:#}", promprune::scrape::open_url(&url).err().unwrap());
    assert_eq!(error, format!("http://{}/metrics: answered HTTP 404 Not Found", target.address));
}
