//! One client's time-out changes no other client's numbers, in any order of arrival.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use super::{MERGE, SENT, sent};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::Page;
use crate::support::target::{Target, UNTIL_CLOSE, response};

const PATIENT: f64 = 500.0;
const HASTY: f64 = 0.5;

/// A job of a fast and a slow target, each with a backlog of 7.
struct Pair {
    fast: Target,
    slow: Target,
    exporter: Exporter,
}

impl Pair {
    fn new(keys: &str) -> Pair {
        Pair::with_rules(MERGE, keys)
    }

    fn with_rules(rules: &str, keys: &str) -> Pair {
        let fast = Target::serving(&sent(100));
        let slow = Target::serving(&sent(100));
        let keys =
            format!("targets: [{}, {}], rules: [r.yaml], timeout: 10m, {keys}", fast.yaml(), slow.yaml());
        let exporter = Folder::new().with("r.yaml", rules).serve(&job(&keys));
        Pair { fast, slow, exporter }
    }

    fn wait_for_clients(&self, count: f64) {
        eventually("they wait", || {
            self.exporter.own(r#"promprune_job_waiting_requests{job_name="a"}"#) == Some(count)
        });
    }

    /// Scrapes in haste until the fast target has made it in time, which it may not on a loaded machine.
    fn hasty_scrape(&self) -> Page {
        let mut page = None;
        eventually("the fast target is served", || {
            page.insert(self.exporter.scrape_within(HASTY)).status == 200
        });
        page.unwrap()
    }
}

#[test]
fn a_hasty_client_that_comes_second_gets_the_fast_target_and_the_slow_fetch_goes_on() {
    let pair = Pair::new("");
    assert_eq!(pair.exporter.get("/metrics").value(SENT), Some(0.0));
    pair.fast.serve(&sent(101));
    pair.slow.serve(&sent(120));
    pair.slow.hold(true);
    thread::scope(|scope| {
        let patient = scope.spawn(|| pair.exporter.scrape_within(PATIENT));
        pair.wait_for_clients(1.0);
        for _ in 0..3 {
            let page = pair.hasty_scrape();
            let series = ["backlog", SENT, &pair.slow.up_series()];
            assert_eq!(series.map(|series| page.value(series)), [7.0, 1.0, 0.0].map(Some));
        }
        pair.slow.hold(false);
        let page = patient.join().unwrap();
        assert_eq!((page.value("backlog"), page.value(SENT)), (Some(14.0), Some(21.0)));
    });
    assert_eq!(pair.slow.requests().len(), 2);
}

#[test]
fn a_hasty_client_that_comes_first_does_not_end_a_body_that_a_patient_one_waits_for() {
    let pair = Pair::new("");
    let finish = Arc::new(AtomicBool::new(false));
    let may_finish = finish.clone();
    pair.slow.script(move |_, out| {
        out.write_all((UNTIL_CLOSE.to_owned() + &"# padding\n".repeat(1000)).as_bytes())?;
        while !may_finish.load(SeqCst) {
            thread::sleep(Duration::from_millis(10));
        }
        out.write_all(sent(1).as_bytes()).and(crate::support::target::hang_up())
    });
    thread::scope(|scope| {
        let hasty = scope.spawn(|| pair.exporter.scrape_within(8.0));
        pair.wait_for_clients(1.0);
        let patient = scope.spawn(|| pair.exporter.scrape_within(PATIENT));
        assert_eq!(hasty.join().unwrap().value("backlog"), Some(7.0));
        finish.store(true, SeqCst);
        assert_eq!(patient.join().unwrap().value("backlog"), Some(14.0));
    });
    assert_eq!([&pair.fast, &pair.slow].map(|target| target.requests().len()), [1, 1]);
}

#[test]
fn a_patient_client_that_holds_a_round_open_does_not_freeze_a_hasty_ones_values() {
    let pair = Pair::new("");
    pair.slow.hold(true);
    thread::scope(|scope| {
        let patient = scope.spawn(|| pair.exporter.get("/metrics"));
        pair.wait_for_clients(1.0);
        assert_eq!(pair.hasty_scrape().value(SENT), Some(0.0));
        pair.fast.serve(&sent(105));
        eventually("the hasty client sees the new value", || pair.hasty_scrape().value(SENT) == Some(5.0));
        pair.slow.hold(false);
        let page = patient.join().unwrap();
        assert_eq!((page.value("backlog"), page.value(SENT)), (Some(14.0), Some(5.0)));
    });
}

#[test]
fn a_patient_client_keeps_what_was_read_for_it_whatever_a_later_client_finds() {
    let pair = Pair::new("");
    pair.exporter.get("/metrics").has(200, SENT);
    pair.fast.serve(&sent(101));
    pair.slow.serve(&sent(120));
    pair.slow.hold(true);
    thread::scope(|scope| {
        let patient = scope.spawn(|| pair.exporter.scrape_within(PATIENT));
        pair.wait_for_clients(1.0);
        assert_eq!(pair.hasty_scrape().value(SENT), Some(1.0));
        pair.fast.serve(&sent(105).replace(" 7", " 900"));
        eventually("it has changed", || pair.hasty_scrape().value("backlog") == Some(900.0));
        pair.fast.send(response("500 Oops", "", ""));
        eventually("it fails", || pair.exporter.scrape_within(HASTY).text.contains("500"));
        pair.slow.hold(false);
        let page = patient.join().unwrap();
        // Only the total moves with the later read, since it never goes backwards.
        assert_eq!((page.value("backlog"), page.value(SENT)), (Some(14.0), Some(25.0)));
    });
    pair.fast.serve(&sent(106));
    assert_eq!(pair.exporter.get("/metrics").value(SENT), Some(26.0));
}

#[test]
fn a_hasty_client_does_not_change_what_top_names_for_a_patient_one() {
    let rules = "rules: [{aggregate: c_total, by: [t], top: {count: 1, of: t, rank_by: [c_total]}}]";
    let pair = Pair::with_rules(rules, "");
    let serve = |fast: u32, slow: u32| {
        pair.fast.serve(&format!("c_total{{t=\"fast\",p=\"0\"}} {fast}\n"));
        pair.slow.serve(&format!("c_total{{t=\"slow\",p=\"0\"}} {slow}\n"));
    };
    let total = |page: &Page, topic: &str| page.value(&format!("c_total{{rollup=\"true\",t=\"{topic}\"}}"));
    let beside_a_hasty_client = || {
        pair.slow.hold(true);
        thread::scope(|scope| {
            let patient = scope.spawn(|| pair.exporter.scrape_within(PATIENT));
            pair.wait_for_clients(1.0);
            pair.hasty_scrape();
            pair.slow.hold(false);
            patient.join().unwrap()
        })
    };
    serve(0, 0);
    pair.exporter.get("/metrics");
    serve(1, 10);
    let before = total(&pair.exporter.get("/metrics"), "slow").unwrap();
    serve(2, 20);
    assert_eq!(total(&beside_a_hasty_client(), "slow"), Some(before + 10.0));
    // Nor does one that has had its answer before the patient one asks.
    serve(3, 30);
    pair.slow.hold(true);
    pair.hasty_scrape();
    pair.slow.hold(false);
    assert_eq!(total(&pair.exporter.scrape_within(PATIENT), "slow"), Some(before + 20.0));
    serve(1000, 40);
    assert!(total(&beside_a_hasty_client(), "fast").is_some(), "its increase must still rank");
}

#[test]
fn a_round_that_was_cut_short_is_reused_only_for_clients_that_would_have_cut_it() {
    let pair = Pair::new("reuse_for: 1h");
    pair.slow.hold(true);
    let cut = pair.hasty_scrape().has(200, "backlog 7\n");
    pair.slow.hold(false);
    assert_eq!(pair.exporter.scrape_within(HASTY / 2.0).text, cut.text);
    let whole = pair.exporter.scrape_within(PATIENT).has(200, "backlog 14\n");
    assert_eq!(pair.exporter.scrape_within(HASTY).text, whole.text);
}

#[test]
fn a_scrape_of_the_whole_job_does_not_delay_one_of_a_named_target() {
    let pair = Pair::new("");
    let answer_only_the_second = AtomicBool::new(false);
    pair.slow.script(move |_, out| {
        if !answer_only_the_second.swap(true, SeqCst) {
            thread::sleep(crate::support::DEADLINE);
        }
        out.write_all(&crate::support::target::ok(&sent(1)))
    });
    let _whole_job =
        crate::support::http::send_raw(pair.exporter.address(), "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n");
    eventually("it is being fetched", || pair.slow.requests().len() == 1);
    let named = pair.exporter.request(&format!("/metrics?target={}", pair.slow.address));
    Page::of(named.header("X-Prometheus-Scrape-Timeout-Seconds", "30")).has(200, "backlog 7\n");
}
