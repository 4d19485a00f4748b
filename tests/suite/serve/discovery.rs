//! Targets from files and from an HTTP service, and our own `/sd`. DNS is tested beside its code.

use super::{MERGE, SENT, sent};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::Page;
use crate::support::target::{Target, response};

fn list(target: &Target) -> String {
    format!(r#"[{{"targets": ["{}"]}}]"#, target.address)
}

fn wait_for_backlog(exporter: &Exporter, backlog: f64) {
    eventually("the targets change", || exporter.get("/metrics").value("backlog") == Some(backlog));
}

#[test]
fn files_come_and_go_and_totals_carry_on() {
    let one = Target::serving(&sent(100));
    let two = Target::serving(&sent(5000));
    let config =
        job("rules: [r.yaml], file_sd_configs: [{files: ['sd/*.json', 'sd/*.yml'], refresh_interval: 50ms}]");
    let exporter = Folder::new().with("r.yaml", MERGE).with("sd/one.json", list(&one)).serve(&config);
    exporter.get("/metrics").has(200, "backlog 7\n");
    one.serve(&sent(110));

    exporter.folder.write("sd/two.yml", format!("\u{feff}---\r\n- targets:\r\n  - {}", two.address));
    wait_for_backlog(&exporter, 14.0);
    assert_eq!(exporter.get("/metrics").value(SENT), Some(10.0), "a new target's history is not counted");

    exporter.folder.write("sd/one.json", "[{\"targets\": [");
    exporter.folder.write("sd/two.yml", "");
    let failures = || exporter.own(r#"promprune_job_discovery_failures_total{job_name="a"}"#).unwrap();
    eventually("the broken files are read a few times", || failures() >= 8.0);
    exporter.get("/metrics").has(200, "backlog 14\n");
    exporter.get("/").has(200, "one.json: line 1");
    assert_eq!(exporter.log().matches("discovery failed").count(), 2);

    std::fs::remove_file(exporter.folder.path("sd/one.json")).unwrap();
    wait_for_backlog(&exporter, 7.0);
    assert_eq!(exporter.get("/metrics").value(SENT), Some(10.0));
    exporter.get(&format!("/metrics?target={}", one.address)).has(403, "neither lists");
    exporter.get(&format!("/metrics?target={}", two.address)).has(200, "backlog 7\n");
    assert!(!exporter.get("/-/metrics").text.contains(&format!("\"{}\"", one.address)));

    exporter.folder.write("sd/two.yml", "[]");
    eventually("none is left", || exporter.get("/metrics").status == 502);
    exporter.get("/metrics").has(502, "job a has no targets at present");
}

#[test]
fn a_file_with_only_comments_keeps_its_targets() {
    let target = Target::serving(&sent(1));
    let config = job("file_sd_configs: [{files: [sd.yml], refresh_interval: 50ms}]");
    let exporter = Folder::new().with("sd.yml", list(&target)).serve(&config);
    exporter.get("/metrics").has(200, "backlog");
    exporter.folder.write("sd.yml", "# Generated. Do not edit.\n---\n");
    eventually("it is refused", || exporter.log().contains("sd.yml is empty"));
    exporter.get("/metrics").has(200, "backlog");
}

#[test]
fn an_http_list_is_kept_while_its_service_fails() {
    let target = Target::serving("m 1\n");
    let service = Target::serving(&format!(
        r#"[{{"targets": ["{}", "b:port"], "labels": {{"zone": "北京", "__metrics_path__": "/own"}}, "source": 1}}]"#,
        target.address
    ));
    let exporter = Exporter::job(&format!(
        "authorization: {{credentials: brokers}}, \
         http_sd_configs: [{{url: 'http://{}/sd', refresh_interval: 50ms, authorization: {{credentials: list}}}}]",
        service.address
    ));
    eventually("it is ready", || exporter.get("/-/ready").status == 200);
    let series = format!("m{{instance=\"{}\",zone=\"北京\"}} 1\n", target.address);
    exporter.get("/metrics").has(200, &series);
    exporter.get("/").has(200, "cannot use an invalid address: invalid port number");
    let asked = &service.requests()[0];
    let fetched = &target.requests()[0];
    assert!(asked.contains("Bearer list\r") && asked.contains("refresh-interval-seconds: 0.05\r"), "{asked}");
    assert!(fetched.starts_with("GET /own ") && fetched.contains("Bearer brokers\r"), "{fetched}");

    for broken in [
        response("500 Oops", "", "[]"),
        response("200 OK", "", ""),
        response("200 OK", "", r#"[{"target": []}]"#),
        response("200 OK", "", "\"hunter2\""),
    ] {
        service.send(broken);
        let before = service.requests().len();
        eventually("it is asked again", || service.requests().len() >= before + 2);
        exporter.get("/metrics").has(200, &series);
    }
    assert!(!exporter.log().contains("hunter2"));
    service.serve("[]");
    eventually("the list is empty", || exporter.get("/metrics").status == 502);
}

#[test]
fn a_service_that_hangs_delays_readiness_but_not_the_listed_targets() {
    let listed = Target::serving("m 1\n");
    let service = Target::serving("[]");
    service.hold(true);
    let exporter = Exporter::job(&format!(
        "targets: [{}], http_sd_configs: [{{url: {}}}]",
        listed.yaml(),
        service.yaml()
    ));
    exporter.get("/-/healthy").has(200, "healthy");
    exporter.get("/-/ready").has(503, "discovering");
    exporter.get("/metrics").has(200, &listed.up_series());
    service.hold(false);
    eventually("it is ready", || exporter.get("/-/ready").status == 200);
}

#[test]
fn static_configs_attach_their_labels() {
    let target = Target::serving("m 1\n");
    let exporter =
        Exporter::job(&format!("static_configs: [{{targets: [{}], labels: {{v: 1.10}}}}]", target.yaml()));
    exporter.get("/metrics").has(200, "m{v=\"1.10\"} 1\n");
}

#[test]
fn sd_lists_the_jobs_at_the_address_that_the_caller_used() {
    let target = Target::serving("");
    let exporter = Folder::new()
        .serve(&format!("jobs: [{{name: a, targets: [{0}]}}, {{name: b, targets: [{0}]}}]", target.yaml()));
    let page = Page::of(exporter.request("/sd").header("host", "promprune.svc:9779"));
    assert_eq!(page.headers["content-type"], "application/json");
    let group = |job: &str| {
        let labels = serde_json::json!({"__scheme__": "http", "__metrics_path__": format!("/metrics/{job}"), "job": job});
        serde_json::json!({"targets": ["promprune.svc:9779"], "labels": labels})
    };
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&page.text).unwrap(), [group("a"), group("b")]);
}

#[test]
fn a_sample_of_a_job_waits_for_a_slow_provider() {
    let listed = Target::serving("a 1\n");
    let found = Target::serving("b 1\nc 1\n");
    let service = Target::serving("");
    let answer = response("200 OK", "Content-Type: application/json\r\n", list(&found));
    service.script(move |_, out| {
        // Longer than a scrape waits for discovery.
        std::thread::sleep(std::time::Duration::from_secs(4));
        out.write_all(&answer)
    });
    let config = job(&format!(
        "targets: [{}], http_sd_configs: [{{url: 'http://{}'}}]",
        listed.yaml(),
        service.address
    ));
    let folder = Folder::new().with("config.yaml", config);
    let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_promprune"));
    let output =
        check.args(["check", "--sample", "--config"]).arg(folder.path("config.yaml")).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(printed.contains("3 series in"), "{printed}");
}
