//! Self-metrics, the status page, logs, the environment and stopping.

use super::{merging, sent};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::target::{Closed, Target, response};

#[test]
fn own_metrics_follow_jobs_targets_and_rules() {
    let body = sent(5) + "backlog{p=\"1\"} 1\nbacklog{p=\"1\"} 1\nother 1\n?\n";
    let target = Target::serving(&sent(100));
    let exporter = merging(&format!("targets: [{}]", target.yaml()));
    exporter.get("/metrics");
    target.serve(&body);
    exporter.get("/metrics");
    let page = exporter.get("/-/metrics");
    let of_target = format!(",target=\"{}\"", target.address);
    for (name, labels, value) in [
        ("job_series_in", "", 5.0),
        ("job_series_out", "", 3.0),
        ("job_counter_resets_total", "", 1.0),
        ("job_waiting_requests", "", 0.0),
        ("job_scrapes_total", ",outcome=\"success\"", 2.0),
        ("rule_series_in", ",rule=\"merge\"", 3.0),
        ("rule_series_out", ",rule=\"merge\"", 2.0),
        ("fetch_bytes", &of_target, body.len() as f64),
        ("fetch_invalid_lines", &of_target, 1.0),
        ("fetch_duplicate_series", &of_target, 1.0),
        ("fetches_total", &of_target, 2.0),
        ("fetch_failures_total", &of_target, 0.0),
    ] {
        assert_eq!(page.value(&format!("promprune_{name}{{job_name=\"a\"{labels}}}")), Some(value), "{name}");
    }
    if cfg!(target_os = "linux") {
        assert!(page.value("process_resident_memory_bytes").unwrap() > 1e6);
        assert!(page.value("process_cpu_seconds_total").unwrap() < 60.0);
    }
    for name in page.text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let help = page.text.lines().find_map(|line| line.strip_prefix(&format!("# HELP {name} ")));
        assert!(help.is_some_and(|help| help.ends_with('.')), "no sentence explains {name}");
    }
}

#[test]
fn the_status_page_shows_targets_errors_and_rules_as_text() {
    let up = Target::serving(&sent(1));
    let down = Closed::new();
    let odd = format!("{{targets: ['{}'], labels: {{instance: '<script>'}}}}", down.address);
    let folder = Folder::new().with("r.yaml", "rules: [{name: '<img src=x>', drop: backlog}]");
    let exporter =
        folder.serve(&job(&format!("targets: [{}], static_configs: [{odd}], rules: [r.yaml]", up.yaml())));
    exporter.get("/").has(200, "not fetched yet");
    assert_eq!(up.connections(), 0, "the page fetches nothing");
    exporter.get("/metrics");
    let page = exporter.get("/").has(200, "1 of 2").has(200, "cannot connect").has(200, "img src=x");
    assert!(!page.text.contains("<script>") && !page.text.contains("<img"));
}

#[test]
fn a_lasting_fault_is_logged_once_and_so_is_its_end() {
    let target = Target::serving("");
    let exporter = Folder::new().serve(&(job(&format!("targets: [{}]", target.yaml())) + "log_format: json"));
    for _ in 0..3 {
        target.send(response("500 Oops", "", ""));
        exporter.get("/metrics");
    }
    for line in 1..4 {
        target.serve(&format!("{}m{{ 1\n", "m 1\n".repeat(line)));
        exporter.get("/metrics");
    }
    let log = exporter.log();
    let lines: Vec<serde_json::Value> =
        log.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    let messages: Vec<_> = lines.iter().map(|line| line["message"].as_str().unwrap()).collect();
    assert_eq!(
        messages,
        ["the target is down", "the target is up again", "skipped lines that cannot be read"]
    );
    assert_eq!(lines[0]["instance"], target.address.to_string());
    assert!(lines[2]["first"].as_str().unwrap().contains("line 2"));
}

#[test]
fn flags_beat_variables_which_beat_the_file_and_kubernetes_variables_do_no_harm() {
    let target = Target::serving("m 1\n");
    let proxy = Target::serving("proxied 1\n");
    // The file's address is taken, so the exporter starts only if the variable wins.
    let config = job(&format!("targets: [{}]", target.yaml())) + &format!("listen: {}", target.yaml());
    let start = |config: &str| {
        Folder::new().with("c.yaml", config).serve_with(|command| {
            command
                .args(["--config", "c.yaml", "--log-format", "json"])
                .env_remove("NO_PROXY")
                .env_remove("no_proxy");
            command.env("HTTP_PROXY", format!("http://{}", proxy.address)).envs([
                ("PROMPRUNE_LISTEN", "127.0.0.1:0"),
                ("PROMPRUNE_LOG_FORMAT", "text"),
                ("PROMPRUNE_LOG_LEVEL", ""),
                ("PROMPRUNE_PORT", "tcp://10.0.0.1:9779"),
                ("PROMPRUNE_PORT_9779_TCP_ADDR", "10.0.0.1"),
                ("PROMPRUNE_SERVICE_HOST", "10.0.0.1"),
                ("PROMPRUNE_LISTEN_PORT", "tcp://10.0.0.1:9779"),
            ])
        })
    };
    let exporter = start(&config);
    exporter.get("/metrics").has(200, "\nm 1\n");
    assert!(exporter.log().starts_with('{'));
    start(&config.replace("name: a", "name: a, proxy_from_environment: true"))
        .get("/metrics")
        .has(200, "proxied 1\n");

    let clash = exporter.folder.command().args(["--config", "c.yaml"]).output().unwrap();
    assert_eq!(clash.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&clash.stderr).contains(&format!("cannot listen on {}", target.address)));
}

#[cfg(unix)]
#[test]
fn sigterm_lets_a_scrape_in_progress_finish() {
    let target = Target::serving("m 1\n");
    target.hold(true);
    let mut exporter = Exporter::job(&format!("targets: [{}]", target.yaml()));
    let _idle = crate::support::http::send_raw(exporter.address(), "");
    std::thread::scope(|scope| {
        let scrape = scope.spawn(|| exporter.get("/metrics"));
        eventually("it is being fetched", || target.requests().len() == 1);
        exporter.signal("TERM");
        eventually("it is stopping", || exporter.log().contains("stopping"));
        target.hold(false);
        scrape.join().unwrap().has(200, "m 1\n");
    });
    assert_eq!(exporter.wait().code(), Some(0));
}
