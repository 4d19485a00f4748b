//! History in the running exporter: its config, its routes and its command.

use std::process::{Command, Output};

use promprune::history::Series;
use reqwest::{Certificate, Identity};
use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::{Page, client};
use crate::support::pki::Authority;
use crate::support::recorded::{files, read};
use crate::support::target::{Closed, Target};

pub const EVERY_ROUND: &str = "history: {min_interval: 0s}";

/// Job `a` drops every series.
pub fn start(settings: &str, keys: &str) -> Exporter {
    Folder::new().with("rules.yaml", "rules: [{name: nothing, drop: '*'}]").serve(&config(settings, keys))
}

pub fn config(settings: &str, keys: &str) -> String {
    format!("{settings}\n{}", job(&format!("rules: [./rules.yaml], {keys}")))
}

fn shown(all: &[Series]) -> Vec<String> {
    let values =
        |series: &Series| Vec::from_iter(series.samples.iter().map(|sample| sample.value().unwrap_or(-1.0)));
    all.iter()
        .map(|series| format!("{}{} {:?}", series.metric.name, series.label_text, values(series)))
        .collect()
}

fn history(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_promprune")).arg("history").args(arguments).output().unwrap()
}

#[track_caller]
fn printed(arguments: &[&str]) -> String {
    let output = history(arguments);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(output: &Output, cause: &str) {
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
        "{output:?}"
    );
}

#[test]
fn dropped_series_are_recorded_with_their_targets_labels_and_no_extra_fetch() {
    let target = Target::serving("m{topic=\"a\"} 1\n");
    let closed = Closed::new();
    let targets = format!("[{{targets: [{}, '{}'], labels: {{zone: z}}}}]", target.yaml(), closed.address);
    let exporter = start("state_dir: state", &format!("static_configs: {targets}, {EVERY_ROUND}"));
    assert!(!exporter.get("/metrics").has(200, "promprune_target_up").text.contains("topic="));
    target.serve("m{topic=\"b\"} 2\n");
    exporter.get("/metrics");

    let labels = |address| format!(r#"instance="{address}",job="a""#);
    let good = labels(target.address);
    let bad = labels(closed.address);
    assert_eq!(
        shown(&read(&exporter, "m").unwrap()),
        [
            format!(r#"m{{{good},topic="a",zone="z"}} [1.0, -1.0]"#),
            format!(r#"m{{{good},topic="b",zone="z"}} [2.0]"#)
        ]
    );
    let up = shown(&read(&exporter, "up").unwrap());
    assert!(up.contains(&format!(r#"up{{{good},zone="z"}} [1.0, 1.0]"#)), "{up:?}");
    assert!(up.contains(&format!(r#"up{{{bad},zone="z"}} [0.0, 0.0]"#)), "{up:?}");
    assert_eq!(target.requests().len(), 2);
    assert_eq!(exporter.own(r#"promprune_history_rounds_recorded_total{job_name="a"}"#), Some(2.0));
}

#[test]
fn targets_that_are_scraped_by_name_or_by_proxy_are_recorded() {
    let [named, proxied] = ["m 1\n", "m 2\n"].map(Target::serving);
    let exporter = start("state_dir: state", &format!("allow: [127.0.0.1/32], {EVERY_ROUND}"));
    for _ in 0..2 {
        exporter.get(&format!("/metrics/a?target={}", named.address)).has(200, "");
        Page::of(exporter.through(&format!("http://{}/metrics", proxied.address))).has(200, "");
    }
    let all = shown(&read(&exporter, "m").unwrap());
    for (target, values) in [(named, "[1.0, 1.0]"), (proxied, "[2.0, 2.0]")] {
        assert!(all.contains(&format!(r#"m{{instance="{}",job="a"}} {values}"#, target.address)), "{all:?}");
    }
}

#[test]
fn a_reload_turns_history_on_and_off_and_the_page_says_which() {
    let target = Target::serving("m 1\n");
    let keys = format!("targets: [{}]", target.yaml());
    let exporter = start("state_dir: state", &keys);
    exporter.get("/").has(200, r#"action="history/a""#);
    exporter.get("/history/a?q=m").has(200, "It is dropped.").has(200, "History is off");
    exporter.get("/history/a?q=m%7B").has(400, "cannot read the series");
    assert!(read(&exporter, "m").is_err_and(|(status, body)| status == 404 && body.contains("history: {}")));

    for recorded in [1, 2] {
        exporter.folder.write("config.yaml", config("state_dir: state", &format!("{keys}, {EVERY_ROUND}")));
        eventually("history is on", || read(&exporter, "m").is_ok());
        exporter.get("/metrics");
        assert_eq!(read(&exporter, "m").unwrap()[0].samples.len(), recorded);
        exporter.get("/history/a?q=m%7B%7D").has(200, "1 series match");
        exporter.folder.write("config.yaml", config("state_dir: state", &keys));
        eventually("history is off", || read(&exporter, "m").is_err());
        exporter.get("/metrics");
    }
}

#[test]
fn a_config_that_cannot_record_is_refused_with_the_cause() {
    for (settings, key, cause) in [
        ("", "history: {}", "state_dir"),
        ("", "history: ", "state_dir"),
        ("state_dir: state", "history: {max_size: 10}", "give it a unit"),
        ("state_dir: state", "history: {retention: 0s}", "history.retention must be longer than 0s"),
        ("state_dir: state", "history: {retension: 1h}", "retention"),
    ] {
        let config = format!("{settings}\n{}", job(&format!("targets: ['127.0.0.1:1'], {key}")));
        let folder = Folder::new().with("config.yaml", config);
        let arguments = ["--config", "config.yaml", "--listen", "127.0.0.1:0"];
        assert_refused(&folder.command().args(arguments).output().unwrap(), cause);
    }
}

#[test]
fn the_command_gives_the_same_from_the_exporter_and_from_its_files() {
    let target = Target::serving("lag{topic=\"a\u{1b}[2J\"} -0\nother 1\n");
    let mut exporter = Folder::new().serve_with(|command| {
        command.args(["--target", &target.address.to_string(), "--listen", "127.0.0.1:0"]);
        command.args(["--state-dir", "state", "--history", "6h"])
    });
    exporter.get("/metrics");
    let url = exporter.url.clone();
    let state = exporter.folder.path("state").to_str().unwrap().to_owned();
    let all_formats = |source: &str| {
        ["table", "json", "openmetrics"].map(|format| printed(&[source, "l*", "--format", format]))
    };
    let [table, json, openmetrics] = all_formats(&url);
    assert!(table.contains("1 series, from 20") && table.contains(r#"topic="a\u{1b}[2J"}"#), "{table}");
    let result = serde_json::from_str::<Value>(&json).unwrap()["data"]["result"][0].take();
    assert_eq!((&result["metric"]["topic"], &result["values"][0][1]), (&json!("a\u{1b}[2J"), &json!("-0")));
    let time = result["values"][0][0].as_f64().unwrap();
    assert!(openmetrics.ends_with(&format!("\"}} -0 {time:.3}\n# EOF\n")), "{openmetrics}");
    assert_eq!(printed(&[&exporter.address().to_string(), "lag", "--since", "2h", "--until", "1h"]), "");

    let advice = |arguments: &[&str]| String::from_utf8(history(arguments).stderr).unwrap();
    assert!(
        advice(&[&url, "lag", "--since", "2h", "--until", "1h"])
            .starts_with("warning: history has no rounds from")
    );
    assert!(advice(&[&url, "global_lag"]).contains("as they were scraped, before any rule"));
    assert_refused(&history(&[&url, "lag", "--job", "b"]), "job b has no history. These have: default");
    assert_refused(&history(&[&url, "lag{a=b}"]), "cannot read the selector at `b}`");
    assert_refused(&history(&[&url, "lag", "--since", "30"]), "a duration such as 90m");
    assert_refused(&history(&["no/such/folder", "lag"]), "neither a directory nor a URL");
    assert_refused(&history(&["docs", "lag"]), "no job has history");
    exporter.signal("TERM");
    exporter.wait();
    assert_eq!(all_formats(&state), [table, json, openmetrics]);

    let directory = promprune::history::job_directory(state.as_ref(), "default");
    std::fs::write(&crate::support::recorded::files(&directory)[0], "damaged").unwrap();
    let advice = advice(&[&state, "lag"]);
    assert_eq!(advice.matches(" is skipped: ").count(), 1, "{advice}");
    assert!(advice.contains("in what was recorded and could be read."), "{advice}");
}

#[test]
fn an_export_has_the_types_that_decide_bounds_and_loses_the_end_of_a_series_only_on_request() {
    let histogram = "# TYPE h histogram\nh_bucket{le=\"1\"} 1\n";
    let target = Target::serving(&format!("{histogram}plain{{le=\"1\"}} 1\n"));
    let exporter = start("state_dir: state", &format!("targets: [{}], {EVERY_ROUND}", target.yaml()));
    exporter.get("/metrics");
    target.serve(histogram);
    exporter.get("/metrics");
    let export = |flags: &[&str]| history(&[&[&exporter.url, r#"{le="1"}"#], flags].concat());
    let refused = export(&["--format", "openmetrics"]);
    assert_refused(&refused, r#"le="1"} ends at 20"#);
    assert_refused(&refused, "with `--format tsdb --out data` in place of");
    assert!(refused.stdout.is_empty());
    assert_refused(&export(&["--format", "tsdb"]), "--out <DIR>");
    assert_refused(&export(&["--out", "data"]), "--out is for --format tsdb");
    assert_refused(&export(&["--format", "tsdb", "--out", "Cargo.toml"]), "cannot write to Cargo.toml");

    let output = export(&["--format", "openmetrics", "--without-stale-markers"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.starts_with("# TYPE h histogram\nh_bucket{") && text.contains("# TYPE plain unknown\nplain{"),
        "{text}"
    );
    let rounds = read(&exporter, "up").unwrap().remove(0).samples;
    let advice = format!("--query.lookback-delta={}ms", rounds[1].time.0 - rounds[0].time.0);
    assert!(String::from_utf8(output.stderr).unwrap().contains(&advice));
    exporter.get("/history/a?q=plain%7B%7D").has(200, "history has no rounds from");
}

#[test]
fn a_matcher_may_list_as_many_values_as_the_way_to_the_exporter_holds() {
    let topic = |number| format!("persistent://shop/prod/orders.v1-{number}");
    let body: String =
        [0, 999, 49_999, 50_000].map(|number| format!("m{{topic=\"{}\"}} 1\n", topic(number))).concat();
    let target = Target::serving(&body);
    let exporter = start("state_dir: state", &format!("targets: [{}], {EVERY_ROUND}", target.yaml()));
    exporter.get("/metrics");
    let listing = |count| {
        let values = Vec::from_iter((0..count).map(|number| topic(number).replace('.', r"\\.")));
        format!(r#"m{{topic=~"({})"}}"#, values.join("|"))
    };
    assert_eq!(read(&exporter, &listing(50_000)).unwrap().len(), 3);
    assert_eq!(read(&exporter, &listing(50_000).replace("=~", "!~")).unwrap().len(), 1);
    // Linux allows an argument 128 KiB, and the exporter allows the head of a request 64 KiB.
    assert!(printed(&[&exporter.url, &listing(3000)]).starts_with("2 series"));
    let typed: String = url::form_urlencoded::byte_serialize(listing(1000).as_bytes()).collect();
    exporter.get(&format!("/history/a?q={typed}")).has(200, "2 series match");
}

#[test]
fn malformed_and_oversized_requests_are_refused_with_the_cause() {
    let target = Target::serving("m 1\n");
    let exporter = start("state_dir: state", &format!("targets: [{}], {EVERY_ROUND}", target.yaml()));
    let snappy = |bytes: &[u8]| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    let url = format!("{}/history/a/read", exporter.url);
    for (body, status, cause) in [
        (Vec::new(), 400, "not a remote read request"),
        (b"query=up".to_vec(), 400, "not a remote read request"),
        (snappy(b"\x0a\xff"), 400, "not a remote read request"),
        (vec![0xff, 0xff, 0xff, 0xff, 0x0f], 400, "the limit is 8388608"),
        (vec![0; (8 << 20) + 1], 413, "over the limit of 8388608 bytes"),
        (snappy(&b"\x0a\x00".repeat(17)), 400, "16 queries at most"),
        (snappy(&[&b"\x0a\x82\x04"[..], &b"\x1a\x00".repeat(257)].concat()), 400, "256 matchers at most"),
        (snappy(&[&b"\x0a\x44"[..], &b"\x1a\x02\x08\x02".repeat(17)].concat()), 400, "16 regexes at most"),
        (snappy(b"\x10\x01"), 400, "must accept the response type SAMPLES"),
        (snappy(b"\x0a\x07\x1a\x05\x08\x09\x12\x01a"), 400, "no matcher type 9"),
        (snappy(b"\x0a\x0a\x1a\x08\x08\x02\x12\x01a\x1a\x01("), 400, "invalid regex"),
    ] {
        Page::of(client().build().unwrap().post(&url).body(body)).has(status, cause);
        exporter.get("/metrics").has(200, "");
    }
    assert_eq!(read(&exporter, "m").unwrap()[0].samples.len(), 11);
    exporter.get("/history/b").has(404, "no such job");
    exporter.get("/history/a?q=m&since=yesterday").has(400, "a duration such as 90m");
}

#[test]
fn the_listeners_tls_and_passwords_cover_history() {
    let authority = Authority::new("ca");
    let target = Target::serving("m 1\n");
    let own = authority.issue("127.0.0.1");
    let user = authority.issue("user");
    let web = json!({"basic_auth_users": {"me": bcrypt::hash("hunter2", 4).unwrap()},
        "tls_server_config": {"cert_file": "own.pem", "key_file": "own.key", "client_ca_file": "ca.pem"}});
    let job = job(&format!("targets: [{}], interval: 1s, history: {{}}", target.yaml()));
    let folder = Folder::new()
        .with("own.pem", own.certificate)
        .with("own.key", own.key)
        .with("ca.pem", authority.pem());
    let folder = folder.with("user.pem", &user.certificate).with("user.key", &user.key);
    let exporter = folder.serve(&format!("state_dir: state\nweb: {web}\n{job}"));

    let identity = Identity::from_pem((user.key + &user.certificate).as_bytes()).unwrap();
    let trusted = Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    let client = client().tls_certs_only([trusted]).identity(identity).build().unwrap();
    let url = |path: &str| format!("{}{path}", exporter.url);
    for request in
        [client.get(url("/history")), client.get(url("/history/a?q=m")), client.post(url("/history/a/read"))]
    {
        Page::of(request).has(401, "password");
    }

    let [ca, certificate, key] = ["ca.pem", "user.pem", "user.key"].map(|name| exporter.folder.path(name));
    let [ca, certificate, key] = [&ca, &certificate, &key].map(|path| path.to_str().unwrap());
    let ask = |password: &str, flags: &[&str]| {
        let url = exporter.url.replace("://", &format!("://me:{password}@"));
        history(&[&[url.as_str(), "m"], flags].concat())
    };
    let all_flags = ["--ca-file", ca, "--cert-file", certificate, "--key-file", key];
    eventually("the series is shown", || ask("hunter2", &all_flags).stdout.starts_with(b"1 series"));
    for (output, cause) in
        [(ask("hunter22", &all_flags), "HTTP 401"), (ask("hunter2", &[]), "cannot connect")]
    {
        assert_refused(&output, cause);
        assert!(!String::from_utf8_lossy(&output.stderr).contains("hunter2"));
    }
}

#[test]
fn the_demo_links_to_a_topic_and_removes_its_directory() {
    let folder = Folder::new().with("tmp/.keep", "");
    let stdout = std::fs::File::create(folder.path("stdout")).unwrap();
    let temporary = folder.path("tmp");
    let mut demo = folder.serve_with(|command| {
        *command = Command::new(command.get_program());
        command
            .args(["demo", "--topics", "24", "--listen", "127.0.0.1:0"])
            .env("TMPDIR", &temporary)
            .stdout(stdout)
    });
    let printed = std::fs::read_to_string(demo.folder.path("stdout")).unwrap();
    let link = printed.lines().find_map(|line| line.strip_prefix("One topic")).unwrap().trim();
    Page::of(crate::support::http::request(link)).has(200, "356 series match");
    assert!(files(&temporary).len() > 1);
    demo.signal("INT");
    assert!(demo.wait().success());
    assert_eq!(std::fs::read_dir(&temporary).unwrap().count(), 1);
}
