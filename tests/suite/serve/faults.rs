//! Targets that are down, slow, cut short or not metrics at all.

use promprune::simulate::{self, Cluster, Fault, SharedCluster};

use super::{SENT, merging, sent};
use crate::support::eventually;
use crate::support::exporter::Exporter;
use crate::support::target::{Closed, Target, UNTIL_CLOSE, gzipped, ok, response};

#[test]
fn a_bad_answer_gives_502_with_its_cause_and_changes_no_total() {
    let target = Target::serving(&sent(1000));
    let exporter = merging(&format!("targets: [{}]", target.yaml()));
    assert_eq!(exporter.get("/metrics").value(SENT), Some(0.0));

    // Applied, the first line of each would count as a reset and add 900.
    let body = sent(900) + "# hunter2\nlast 123";
    let cut = |mut bytes: Vec<u8>| {
        bytes.truncate(bytes.len() - 2);
        bytes
    };
    let chunked =
        format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n", body.len());
    let typed = |kind: &str| response("200 OK", &format!("Content-Type: {kind}\r\n"), &body);
    let answers = [
        (cut(ok(&body)), "cut short"),
        (chunked.into_bytes(), "cut short"),
        (format!("{UNTIL_CLOSE}{body}").into_bytes(), "cut short"),
        (response("200 OK", "Content-Encoding: gzip\r\n", cut(gzipped(body.as_bytes()))), "end of file"),
        (response("200 OK", "Content-Encoding: gzip\r\n", &body), "gzip"),
        (response("200 OK", "Content-Encoding: gzip\r\n", ""), "end of file"),
        (response("200 OK", "Content-Encoding: br\r\n", &body), "other than gzip"),
        (typed("application/openmetrics-text; version=1.0.0"), "# EOF"),
        (typed("Text/HTML; charset=utf-8"), "an HTML page"),
        (typed("application/vnd.google.protobuf"), "protobuf"),
        (ok("<html>\n<p>hunter2</p>\n</html>\n"), "line 1"),
        (response("500 hunter2", "", &body), "answered HTTP 500 Internal Server Error"),
        (response("206 Partial Content", "", &body), "answered HTTP 206"),
        (b"hunter2 is not HTTP\r\n\r\n".to_vec(), "no HTTP at all"),
        (Vec::new(), "connection closed"),
    ];
    for (round, (answer, cause)) in (1..).zip(answers) {
        target.send_and_close(answer);
        let page = exporter.get("/metrics").has(502, cause).has(502, &target.address.to_string());
        assert!(!page.text.contains("hunter2"), "{}", page.text);
        target.serve(&sent(1000 + round));
        assert_eq!(exporter.get("/metrics").value(SENT), Some(round as f64), "after {cause}");
    }
    assert!(!exporter.log().contains("hunter2"));
}

#[test]
fn a_slow_answer_gives_504_and_changes_no_total() {
    let target = Target::serving(&sent(1000));
    let exporter = merging(&format!("targets: [{}], timeout: 10m", target.yaml()));
    exporter.get("/metrics").has(200, SENT);
    target.hold(true);
    exporter.scrape_within(1.0).has(504, "timed out after").has(504, "waiting for an answer");
    target.hold(false);
    target.script(|_, out| {
        out.write_all(format!("{UNTIL_CLOSE}{}", sent(900)).as_bytes())?;
        loop {
            out.write_all(&b"# padding\n".repeat(20_000))?;
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    });
    exporter.scrape_within(2.0).has(504, "timed out after");
    target.serve(&sent(1005));
    assert_eq!(exporter.scrape_within(100.0).value(SENT), Some(5.0));

    let head = target.requests().pop().unwrap();
    let passed_on = head.lines().find_map(|line| line.strip_prefix("x-prometheus-scrape-timeout-seconds: "));
    assert!((30.0..=90.0).contains(&passed_on.unwrap().parse::<f64>().unwrap()), "{head}");
}

#[test]
fn the_jobs_own_time_out_holds_for_a_client_that_has_none() {
    let target = Target::serving("m 1\n");
    target.drip();
    Exporter::job(&format!("targets: [{}], timeout: 300ms", target.yaml()))
        .get("/metrics")
        .has(504, "timed out");
}

#[test]
fn a_simulated_brokers_faults_are_named() {
    let cluster = SharedCluster::new(Cluster::new(simulate::Config { topics: 20, ..Default::default() }));
    let broker = simulate::Server::start(&cluster, 0).unwrap();
    let exporter = Exporter::job(&format!("targets: ['{}'], rules: [pulsar]", broker.url()));
    broker.set_fault(Some(Fault::CutAfter(100_000)));
    exporter.get("/metrics").has(502, &broker.address().to_string());
    broker.set_fault(Some(Fault::Html));
    exporter.get("/metrics").has(502, "an HTML page");
    broker.set_fault(Some(Fault::Delay(crate::support::DEADLINE)));
    exporter.scrape_within(1.0).has(504, "timed out");
    broker.set_fault(None);
    exporter.get("/metrics").has(200, "global_pulsar_rate_in");
}

#[test]
fn one_target_down_gives_the_others_and_all_down_gives_each_cause() {
    let up = Target::serving(&sent(1));
    let down = Closed::new();
    let exporter = merging(&format!("targets: [{}, '{}']", up.yaml(), down.address));
    let page = exporter
        .get("/metrics")
        .has(200, &format!("promprune_target_up{{instance=\"{}\"}} 0\n", down.address));
    assert_eq!((page.value("backlog"), page.value(&up.up_series())), (Some(7.0), Some(1.0)));
    up.send(response("503 Busy", "", ""));
    exporter
        .get("/metrics")
        .has(502, &format!("{}: cannot connect: ", down.address))
        .has(502, &format!("{}: answered HTTP 503", up.address));
    for outcome in ["partial", "failure"] {
        let series = format!("promprune_job_scrapes_total{{job_name=\"a\",outcome=\"{outcome}\"}}");
        assert_eq!(exporter.own(&series), Some(1.0));
    }
}

#[test]
fn forty_slow_targets_do_not_blind_a_healthy_one() {
    let silent = Target::serving("");
    let dripping = Target::serving("");
    let healthy = Target::serving("");
    silent.hold(true);
    dripping.drip();
    // It answers last, so that the others have taken every reader that they can.
    healthy.script(|_, out| {
        std::thread::sleep(std::time::Duration::from_millis(500));
        out.write_all(&ok(&sent(1)))
    });
    let slow = (0..20).flat_map(|n| [&silent, &dripping].map(|target| format!("'{}/{n}'", target.address)));
    let exporter =
        merging(&format!("targets: [{}, {}]", slow.collect::<Vec<_>>().join(", "), healthy.yaml()));
    let page = exporter.scrape_within(8.0).has(200, "backlog 7\n");
    assert_eq!(
        page.text.lines().filter(|line| line.contains("target_up{") && line.ends_with(" 0")).count(),
        40
    );
}

#[test]
fn an_empty_body_is_a_success_with_no_series() {
    let target = Target::serving("");
    let page = Exporter::job(&format!("targets: [{}]", target.yaml())).get("/metrics");
    assert_eq!(
        (page.value("promprune_target_up"), page.value("promprune_series_read")),
        (Some(1.0), Some(0.0))
    );
}

#[test]
fn a_connection_that_the_target_has_closed_costs_no_scrape() {
    let target = Target::serving("");
    target.send_and_close(ok("m 1\n"));
    let exporter = Exporter::job(&format!("targets: [{}]", target.yaml()));
    for _ in 0..30 {
        exporter.get("/metrics").has(200, "m 1\n");
    }
}

#[test]
fn a_small_target_is_read_whole_when_it_grows_or_stalls() {
    for encoding in ["identity", "gzip"] {
        let target = Target::serving("");
        let exporter = merging(&format!("targets: [{}]", target.yaml()));
        let answer = |lines: u64, value: u64| {
            let padding: String =
                (0..lines).map(|line| format!("# {}\n", line.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
            let body = (padding + &sent(value)).into_bytes();
            let body = if encoding == "gzip" { gzipped(&body) } else { body };
            response("200 OK", &format!("Content-Encoding: {encoding}\r\n"), body)
        };
        target.send(answer(0, 1000));
        exporter.get("/metrics").has(200, SENT);
        let start = answer(1000, 900)[..6000].to_vec();
        target.send(start);
        exporter.scrape_within(1.0).has(504, "reading the body");

        for (round, lines) in (1..).zip([0, 1000, 4000, 50_000, 0]) {
            target.send(answer(lines, 1000 + round));
            assert_eq!(exporter.get("/metrics").value(SENT), Some(round as f64), "{lines} lines, {encoding}");
        }
    }
}

#[test]
fn background_data_shows_its_age_and_ends_with_a_failed_fetch() {
    let target = Target::serving("m 1\n");
    target.hold(true);
    let exporter = Exporter::job(&format!("targets: [{}], interval: 100ms, timeout: 10m", target.yaml()));
    eventually("it is fetched unasked", || target.requests().len() == 1);
    exporter.scrape_within(0.5).has(504, "the first background scrape has not ended");
    target.hold(false);
    exporter.get("/metrics").has(200, "m 1\n");

    target.hold(true);
    let asked = target.requests().len();
    let began = |page: crate::support::http::Page| page.value("promprune_fetch_timestamp_seconds").unwrap();
    eventually("the data has aged", || exporter.get("/metrics").has(200, "m 1\n").headers["age"] != "0");
    assert!(target.requests().len() <= asked + 1);
    let old = began(exporter.get("/metrics"));
    target.send(response("500 Oops", "", ""));
    target.hold(false);
    eventually("the failure is served", || exporter.get("/metrics").status == 502);
    target.serve("m 2\n");
    eventually("new data is served", || exporter.get("/metrics").value("m") == Some(2.0));
    assert!(began(exporter.get("/metrics")) >= old + 1.0);
}
