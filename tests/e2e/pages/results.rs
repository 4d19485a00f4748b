//! The right half of the workbench: the tables and the search.

use super::browser::Browser;
use super::setup::{
    MARKUP, RULES, assert_savings_add_up, folder, hostile_lines, number, pulsar_scrape, workbench,
};

const PULSAR: &str = "rules:\n  - use: pulsar\n";

fn lines(browser: &Browser, side: &str) -> Vec<String> {
    let blocks = browser.texts(&format!("#series .{side}"));
    let mut lines: Vec<_> = blocks.iter().flat_map(|block| block.lines()).map(str::to_owned).collect();
    lines.sort();
    lines
}

/// Searches, and demands that the lines before are exactly those of the scrape that `is_wanted`.
#[track_caller]
fn assert_finds(browser: &Browser, search: &str, scrape: &str, is_wanted: impl Fn(&str) -> bool) -> usize {
    let mut wanted: Vec<_> = scrape.lines().map(str::trim).filter(|line| is_wanted(line)).collect();
    wanted.sort_unstable();
    browser.type_over("#search", search);
    browser.wait_for("[aria-busy=false] #found", "Before");
    assert_eq!(lines(browser, "before"), wanted);
    wanted.len()
}

#[test]
fn the_savings_add_up_and_what_is_still_costly_is_listed() {
    let (_daemon, browser) =
        workbench(folder(&pulsar_scrape(), PULSAR), &["--limit", "0", "--retention", "90d"]);
    assert_savings_add_up(&browser, "#rules");
    browser.wait_for("#totals", "keeping 90d.");
    let left: Vec<_> = browser.texts("#served td:nth-child(2)").iter().map(|text| number(text)).collect();
    assert!(left.is_sorted_by(|a, b| a >= b));
    assert_eq!(left.iter().sum::<i64>(), number(&browser.texts("#totals strong")[0]));
    browser.wait_for("#served", "pulsar_rate_in pulsar-topic-traffic (cluster, namespace, topic)");
}

#[test]
fn a_table_is_paged_through_and_keeps_its_page_while_rules_are_typed() {
    let scrape: String = (10..55).map(|number| format!("metric_{number} 1\n")).collect();
    let (_daemon, browser) = workbench(folder(&scrape, "rules:\n"), &[]);
    browser.wait_for("#families", "Rows 1 to 20 of 45");
    browser.click("#families-next");
    browser.wait_for("#families", "Rows 21 to 40 of 45");
    browser.click("#families-next");
    browser.wait_for("#families:has(#families-next:disabled)", "Rows 41 to 45 of 45");
    assert_eq!(
        browser.texts("#families tbody code"),
        ["metric_50", "metric_51", "metric_52", "metric_53", "metric_54"]
    );
    browser.click("#families-previous");
    browser.type_into("#editor", "  - drop: metric_1*");
    browser.wait_for("#served", "Rows 1 to 20 of 35");
    browser.wait_for("#families", "Rows 21 to 40 of 45");
}

#[test]
fn a_search_shows_all_lines_of_a_topic_or_a_selector_before_beside_after() {
    let topic = regex::Regex::new("/[a-z-]+-0*([0-9]+)-partition-").unwrap();
    let scrape = topic.replace_all(&pulsar_scrape(), "/topic-$1-partition-").into_owned();
    let (_daemon, browser) = workbench(folder(&scrape, PULSAR), &[]);
    browser.wait_for("#totals", "from");
    browser.click("#show-series");
    browser.wait_for("#series", "Rows 1 to 2,000 of");
    let first_page = lines(&browser, "before");
    browser.click("#series-next");
    browser.wait_for("#series", "Rows 2,001 to 4,000 of");
    assert!(lines(&browser, "before").iter().all(|line| first_page.binary_search(line).is_err()));

    let is_of_topic = |line: &str| line.contains("/topic-1-partition-");
    assert!(scrape.contains("/topic-10-") && assert_finds(&browser, "topic-1", &scrape, is_of_topic) > 100);
    let after = lines(&browser, "after");
    assert!(after.len() > 10 && after.iter().all(|line| line.contains("/topic-1\"")), "{after:?}");
    let is_beside = "[...document.querySelectorAll('#series .before')].every(before => {
        const [left, right] = [before, before.nextElementSibling].map(side => side.getBoundingClientRect());
        return left.top === right.top && left.right <= right.left;
    })";
    assert_eq!(browser.evaluate(is_beside), true);
    browser.assert_presentable("workbench-search");

    browser.evaluate("scrollTo(0, 3000)");
    browser.type_into("#editor", "  - drop: jvm_*");
    browser.wait_for("[data-kind=good]:last-child", "jvm_*");
    assert_eq!(browser.evaluate("scrollY"), 3000);

    let selector = r#"pulsar_rate_*{topic=~".*/topic-[12]-.*"}"#;
    let is_selected =
        |line: &str| line.starts_with("pulsar_rate_") && (is_of_topic(line) || line.contains("/topic-2-"));
    assert!(assert_finds(&browser, selector, &scrape, is_selected) > 0);
    browser.type_over("#search", "{topic=a}");
    browser.wait_for("#series [role=alert]", "needs quotes");
}

#[test]
fn a_topic_s_name_finds_no_metric_that_has_the_word_in_its_own() {
    let scrape =
        "lag{topic=\"log\"} 1\nlag{topic=\"a\"} 1\nbacklog{topic=\"a\"} 1\nbacklog{topic=\"log\"} 1\n";
    let (_daemon, browser) = workbench(folder(scrape, ""), &[]);
    browser.click("#show-series");
    assert_eq!(assert_finds(&browser, "log", scrape, |line| line.contains("\"log\"")), 2);
    assert_eq!(assert_finds(&browser, "*log*", scrape, |line| line.starts_with("backlog")), 2);
}

#[test]
fn what_each_rule_breaks_is_shown_as_it_is_typed() {
    let alerts = format!(
        "groups: [{{name: a, rules: [
          {{alert: Full, expr: 'pulsar_storage_size > 1'}},
          {{alert: '{MARKUP}', expr: 'max by (topic) (pulsar_msg_backlog) > 1'}},
          {{alert: Behind, expr: 'sum(pulsar_msg_backlog) > 1'}},
          {{alert: Typo, expr: 'sum('}}]}}]"
    );
    let folder = folder(&pulsar_scrape(), "rules:\n  - drop: jvm_*\n");
    std::fs::write(folder.path().join("alerts.yaml"), alerts).unwrap();
    let (_daemon, browser) = workbench(folder, &["--targets", "merged", "--queries", "alerts.yaml"]);
    browser.wait_for("[data-kind=good]", "jvm_*");
    browser.click("#show-queries");
    assert_eq!(browser.texts("#verdicts .badge"), ["3 unaffected", "1 unreadable"]);

    browser.type_into(
        "#editor",
        "  - drop: pulsar_storage_size\n  - {aggregate: pulsar_msg_backlog, by: [cluster]}",
    );
    browser.wait_for("#notes", &format!("Line 4: saves 99, and breaks 1 of the queries: alert {MARKUP}"));
    browser.wait_for("#notes", "Line 3: saves 100, and breaks 1 of the queries: alert Full");
    browser.wait_for("[data-mark='breaks 1']", "pulsar_storage_size");
    assert_eq!(browser.texts("#verdicts .badge"), ["1 unaffected", "2 broken", "1 unreadable"]);
    browser.wait_for("#show-queries", "Queries (3)");
    browser.wait_for("#causes", "rule editor:3 drops");
    browser.wait_for("#affected", "pulsar_storage_size > 1");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    browser.assert_presentable("workbench-queries");
}

#[test]
fn two_samples_get_the_verdicts_of_check_with_and_without_a_budget() {
    let alerts = "groups: [{name: a, rules: [
      {alert: Broker, expr: 'sum by (instance) (jvm_threads) > 1'}, {alert: Down, expr: 'up == 0'},
      {alert: Topic, expr: 'lag > 1'}, {alert: All, expr: 'sum(lag) > 1'}]}]";
    let scrape = |first: usize| {
        String::from_iter((first..first + 300).map(|topic| format!("lag{{topic=\"{topic}\"}} 1\n")))
    };
    let mut all_verdicts = Vec::new();
    for budget in [&[][..], &["--budget", "100"]] {
        let folder = folder(&(scrape(0) + "jvm_threads 1\n"), "rules: [drop: other]");
        std::fs::write(folder.path().join("second.prom"), scrape(300)).unwrap();
        std::fs::write(folder.path().join("alerts.yaml"), alerts).unwrap();
        let options = [&["second.prom", "--queries", "alerts.yaml"], budget].concat();
        let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_promprune"));
        check.args(["check", "--rules", "rules.yaml", "--sample", "broker.prom"]).args(&options);
        let printed = String::from_utf8(check.current_dir(folder.path()).output().unwrap().stdout).unwrap();
        let counts = printed.lines().find_map(|line| line.strip_prefix("4 queries: ")).expect(&printed);
        let expected =
            Vec::from_iter(counts.split(", ").filter(|count| !count.starts_with("0 ")).map(str::to_owned));

        let (_daemon, browser) = workbench(folder, &options);
        browser.wait_for("#show-queries", "Queries (");
        browser.click("#show-queries");
        let mut shown = browser.texts("#verdicts .badge");
        shown.sort_by_key(|count| expected.iter().position(|other| other == count));
        assert_eq!(shown, expected);
        all_verdicts.push(shown);
    }
    assert_ne!(all_verdicts[0], all_verdicts[1], "the budget folds what an alert reads");
}

#[test]
fn markup_is_shown_as_text() {
    let (_daemon, browser) = workbench(folder(&hostile_lines(), RULES), &[]);
    browser.click("#show-series");
    for place in ["#series .before", "#series .after", "#labels"] {
        browser.wait_for(place, &format!(r"{MARKUP}\u{{1b}}[2J"));
    }
    browser.type_into("#editor", &format!("  - {MARKUP}: 1"));
    browser.wait_for("#notes", MARKUP);
    assert_eq!(browser.evaluate("document.images.length"), 0);
}
