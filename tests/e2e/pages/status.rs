//! The status page, left open in a browser while things change.

use serde_json::json;

use super::browser::Browser;
use super::setup::{MARKUP, assert_savings_add_up, pulsar_scrape};
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::{Target, response};

const RULES: &str = "rules: [{name: merge, aggregate: backlog, by: []}]";
const BODY: &str = "backlog{p=\"0\"} 1\nbacklog{p=\"1\"} 2\nbacklog{p=\"2\"} 3\n";

fn exporter(targets: &[Target], rules: &str) -> Exporter {
    let targets = Vec::from_iter(targets.iter().map(|target| target.address.to_string()));
    let config = json!({"jobs": [{"name": "a", "targets": targets, "rules": ["rules.yaml"]}]});
    Folder::new().with("rules.yaml", rules).serve(&config.to_string())
}

/// The words of the first element that `selector` finds, once `part` is among them.
fn words(browser: &Browser, selector: &str, part: &str) -> String {
    Vec::from_iter(browser.wait_for(selector, part).split_whitespace()).join(" ")
}

#[test]
fn it_shows_targets_errors_and_rules_as_text() {
    let targets = [BODY, ""].map(Target::serving);
    targets[1].send(response("500 Oops", "", ""));
    let exporter = exporter(&targets, &RULES.replace("merge", &format!("'{MARKUP}'")));
    exporter.get("/metrics").has(200, "backlog 6\n");

    let browser = Browser::open(&exporter.url);
    browser.wait_for(".tiles", "1 of 2");
    browser.wait_for("tr:has(.badge.bad)", &targets[1].address.to_string());
    browser.wait_for("tr:has(.badge.bad) .note", "answered HTTP 500");
    assert!(words(&browser, ".rules", MARKUP).contains(&format!("{MARKUP} 3 1")));
    assert_eq!(browser.evaluate("document.images.length"), 0);
    browser.assert_presentable("status");
}

#[test]
fn an_error_that_is_selected_stays_so_through_a_refresh() {
    let targets = [BODY, ""].map(Target::serving);
    targets[1].send(response("500 Oops", "", ""));
    let exporter = exporter(&targets, RULES);
    exporter.get("/metrics");
    let browser = Browser::open(&exporter.url);
    let error = browser.wait_for("tr:has(.badge.bad) .note", "answered HTTP 500");
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('tr:has(.badge.bad) .note'))");
    targets[0].serve(&BODY.repeat(100).replace("p=", "q="));
    exporter.get("/metrics");
    browser.wait_for(".tiles", "300");
    assert_eq!(browser.evaluate("getSelection().toString().trim()"), error);
}

#[test]
fn the_targets_page_says_which_step_dropped_a_target_and_which_path_has_no_file() {
    let steps = json!([
        {"source_labels": ["__param_token"], "target_label": "__tmp"},
        {"source_labels": ["role", "__tmp"], "regex": "broker;.*", "action": "keep"},
    ]);
    let job = json!({"name": "a", "params": {"token": ["hunter2"]}, "relabel_configs": steps,
        "static_configs": [{"targets": ["127.0.0.1:1"], "labels": {"role": MARKUP}}],
        "file_sd_configs": [{"files": ["sd/*.json"]}]});
    let exporter = Folder::new().serve(&json!({"jobs": [job]}).to_string());
    let browser = Browser::open(&format!("{}/targets", exporter.url));
    let reason = browser.wait_for("details.target summary", "dropped by step 2 of relabel_configs (keep)");
    assert!(reason.contains("role=\"<") && reason.contains("__tmp=\"<hidden>\""), "{reason}");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    browser.evaluate("location.assign('/')");
    browser.wait_for("main", "file sd/*.json: no file matches");
}

#[test]
fn the_savings_of_the_rules_add_up() {
    let targets = [Target::serving(&pulsar_scrape())];
    let exporter = exporter(&targets, "rules: [use: pulsar]");
    exporter.get("/metrics");
    let browser = Browser::open(&exporter.url);
    assert_savings_add_up(&browser, ".rules");
    browser.assert_presentable("status-rules");
}

#[test]
fn a_click_on_the_jobs_link_changes_no_figure() {
    let targets = [BODY, BODY].map(Target::serving);
    let exporter = exporter(&targets, RULES);
    for target in &targets {
        exporter.get(&format!("/metrics/a?target={}", target.address)).has(200, "backlog 6\n");
    }
    let browser = Browser::open(&exporter.url);
    let figures = "6 series in 2 series out";
    assert!(words(&browser, ".tiles", "2 of 2").starts_with(figures));

    browser.evaluate("document.querySelector('a[href=\"metrics/a\"]').click()");
    browser.wait_for("body", "backlog 12\n");
    browser.evaluate("location.assign('/')");
    assert!(words(&browser, ".tiles", "2 of 2").starts_with(figures));
    assert!(words(&browser, ".rules", "merge").contains("merge 6 2"));
}

#[test]
fn after_a_reload_it_waits_for_the_next_scrape() {
    let targets = [Target::serving(BODY)];
    let exporter = exporter(&targets, RULES);
    exporter.get("/metrics");
    let browser = Browser::open(&exporter.url);
    assert!(words(&browser, ".rules", "merge").contains("merge 3 1"));

    exporter.folder.write("rules.yaml", RULES.replace("merge", "renamed"));
    assert!(words(&browser, ".rules", "renamed").contains("renamed – –"));
    browser.wait_for("main", "Waiting for the next scrape");
    exporter.get("/metrics");
    browser.wait_for(".rules tbody .number", "3");
    assert!(!browser.wait_for("main", "").contains("Waiting"));
}

#[test]
fn it_refreshes_itself_shows_ages_on_a_phone_and_admits_when_it_is_stale() {
    let targets = [Target::serving(BODY)];
    let exporter = exporter(&targets, RULES);
    let browser = Browser::open(&exporter.url);
    browser.wait_for("main", "not fetched yet");
    exporter.get("/metrics");
    assert!(words(&browser, ".state", "up").ends_with("s ago"));
    browser.wait_for(".tiles", "s ago");

    browser.assert_presentable("status-fresh");
    browser.use_a_phone();
    let in_view = "[...document.querySelectorAll('.state .note, .rules .number')].every(part => {
        const box = part.getBoundingClientRect();
        return box.width > 0 && box.right <= innerWidth;
    })";
    assert_eq!(browser.evaluate(in_view), true);

    assert_eq!(browser.evaluate("document.querySelector('#stale').hidden"), true);
    drop(exporter);
    browser.wait_for(
        ".stale #stale:not([hidden])",
        "No answer from promprune. This page shows how things were at",
    );
}
