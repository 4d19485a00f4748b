//! The left half of the workbench: typing rules, their marks and errors, the draft and the download.

use std::fs;
use std::io::read_to_string;

use promprune::exposition::gunzip;
use serde_json::{Value, json};

use super::browser::Browser;
use super::setup::{RULES, analyze, folder, number, pulsar_scrape, workbench};
use crate::harness::{eventually, succeed};

const BACKSPACE: &str = "\u{e003}";
const EXAMPLE: &str = include_str!("../../../examples/my-rules.yaml");
const SCRAPE: &str = "lag{topic=\"a\",partition=\"0\"} 1\nlag{topic=\"a\",partition=\"1\"} 2\nup 1\n";

fn text(browser: &Browser) -> Value {
    browser.evaluate("document.querySelector('#editor').value")
}

#[test]
fn it_follows_what_is_typed() {
    let (daemon, browser) = workbench(folder(&pulsar_scrape(), RULES), &[]);
    browser.wait_for("#rules", "no-cursors drop: matches nothing");
    browser.wait_for("[data-mark='adds 2']", "cluster-totals");
    browser.assert_presentable("workbench");
    let totals = browser.wait_for("#totals", "from");
    browser.type_into("#editor", "  - dorp: jvm_*");
    browser.wait_for("#notes", "editor:26:5: unknown key \"dorp\": did you mean \"drop\"?");
    browser.wait_for("[data-kind=bad]", "dorp: jvm_*");
    assert_eq!(browser.texts("#stale"), ["These results are from the last rules that loaded."]);
    browser.assert_presentable("workbench-error");

    browser.type_into("#editor", &(BACKSPACE.repeat("dorp: jvm_*".len()) + "drop: jvm_*"));
    browser.wait_for("#lines > [data-kind=good]:last-child", "drop: jvm_*");
    assert_eq!(browser.texts("#notes *, #stale"), [""; 0]);
    assert_ne!(browser.wait_for("#totals", "from"), totals);

    drop(daemon);
    browser.type_into("#editor", "x");
    browser.wait_for("#failure", "No response from promprune");
}

#[test]
fn a_file_that_does_not_load_shows_the_error_alone_at_the_line_that_is_never_closed() {
    for (closing, open, line) in [("}'\n", "}\n", "'{topic"), ("namespace]", "namespace", "by: [")] {
        let broken = EXAMPLE.replacen(closing, open, 1);
        let number = broken.lines().position(|text| text.contains(line)).unwrap() + 1;
        let (_daemon, browser) = workbench(folder(SCRAPE, &broken), &[]);
        let error = browser.wait_for("#notes", "is never closed");
        assert!(error.starts_with(&format!("editor:{number}:")), "{error}");
        browser.wait_for("[data-kind=bad]", line);
        browser.click("#show-series");
        assert_eq!(browser.texts(".result, #stale"), [""; 0]);

        browser.type_over("#editor", "rules: [drop: up]");
        browser.wait_for("#found", "After: 2 series");
        assert_eq!(browser.texts("#totals strong")[0], "2");
    }
}

#[test]
fn common_slips_get_plain_words_and_advice_that_works() {
    let (_daemon, browser) = workbench(folder(SCRAPE, "rules: []"), &[]);
    for (rules, words) in [
        ("rules:\n- aggregate: lag\n  by [topic]\n- drop: up", "this key has no colon after it"),
        ("rules:\n- aggregate: lag\n   by: [topic]", "indent it like the key above"),
        ("rules: [drop: 'lag{topic=~\"(a\"}']", "write [(] for the character"),
    ] {
        let editor = "document.querySelector('#editor')";
        browser.evaluate(&format!(
            "({editor}.value = {}, {editor}.dispatchEvent(new Event('input')))",
            json!(rules)
        ));
        browser.wait_for("#notes", words);
    }
    browser.type_over("#editor", "rules: [drop: 'lag{topic=~\"[(]?a\"}']");
    browser.wait_for("[data-kind=good]", "[(]?a");
}

#[test]
fn a_rule_that_misses_its_aim_is_marked() {
    let kafka =
        read_to_string(gunzip(&include_bytes!("../../fixtures/kafka/broker-totals.prom.gz")[..])).unwrap();
    let rules = "rules:
  - aggregate: kafka_network_requestmetrics_totaltimems
    by: []
  - aggregate: lag
    without: [partiton]
  - use: flink
  - {keep: up, until: 2020-01-01}
  - {use: kafka, until: 2020-01-01}
  - keep: up
  - use: kafka
";
    let quantiles =
        kafka.lines().filter(|line| line.starts_with("kafka_network_requestmetrics_totaltimems{"));
    let warning = format!(
        "Line 2: {} series are quantiles or `_created` times, which cannot be merged",
        quantiles.count()
    );
    let without_jvm: String = kafka.split_inclusive('\n').filter(|line| line.contains("kafka_")).collect();
    let (_daemon, browser) = workbench(folder(&(without_jvm + SCRAPE), rules), &[]);
    browser.wait_for("#notes", &warning);
    browser.wait_for("#notes", "Line 4: the scrape has no label \"partiton\": did you mean \"partition\"?");
    let marks = browser.evaluate(
        "[...document.querySelectorAll('[data-mark]')].map(({dataset}) => `${dataset.kind} ${dataset.mark}`)",
    );
    let marks: Vec<String> = serde_json::from_value(marks).unwrap();
    let expected = [
        "warn cannot merge",
        "warn unknown label",
        "warn matches nothing",
        "warn expired",
        "warn expired",
        "muted keeps 1",
    ];
    assert_eq!(marks[..6], expected);
    assert!(marks[6].starts_with("good saves "), "{marks:?}");
    browser.assert_presentable("workbench-marks");
}

#[test]
fn long_lines_keep_the_marks_and_the_caret_in_view() {
    let long = format!("  - drop: [{}up]\n", "some_metric_with_a_long_name, ".repeat(12));
    let unbroken =
        format!("  - keep: '{{topic=~\"{}a\"}}'\n", "订单|persistent://shop/prod/orders|".repeat(9));
    let (_daemon, browser) = workbench(folder(SCRAPE, &format!("rules:\n{}{unbroken}", long.repeat(6))), &[]);
    browser.wait_for("[data-mark='saves 1']", "some_metric");
    browser.wait_for("[data-mark='keeps 2']", "orders");
    browser.type_into("#editor", &format!("  - {{name: {}, dorp: up}}", "订单 and so on ".repeat(12)));
    browser.wait_for("#notes", "unknown key \"dorp\"");

    let layout = browser.evaluate(
        "(() => {
            const [frame, editor, lines, notes, caret] =
                ['.editor', '#editor', '#lines', '#messages', '.caret'].map(name => document.querySelector(name));
            const culprit = new Range();
            culprit.setStart(caret.nextSibling, 0);
            culprit.setEnd(caret.nextSibling, 4);
            const [word, mark, box] = [culprit, caret, notes].map(part => part.getBoundingClientRect());
            editor.style.height = 0;
            const textHeight = editor.scrollHeight;
            editor.style.height = '';
            return {
                culprit: culprit.toString(),
                caretIsUnderIt: Math.abs(word.left - mark.left) < 1 && Math.abs(word.top - mark.top) < 1,
                caretIsInView: mark.right <= box.right && mark.bottom <= Math.min(box.bottom, innerHeight),
                sideways: [frame, editor, notes].map(part => part.scrollWidth - part.clientWidth),
                textIsBesideItsNumbers: textHeight === lines.clientHeight - 40 && editor.scrollTop === 0,
                followsTyping: lines.lastChild.getBoundingClientRect().bottom <= frame.getBoundingClientRect().bottom,
            };
        })()",
    );
    browser.assert_presentable("workbench-long-lines");
    let expected = json!({
        "culprit": "dorp", "caretIsUnderIt": true, "caretIsInView": true, "sideways": [0, 0, 0],
        "textIsBesideItsNumbers": true, "followsTyping": true,
    });
    assert_eq!(layout, expected);
}

#[test]
fn the_download_gives_the_saving_that_is_shown() {
    let start = folder(&pulsar_scrape(), EXAMPLE);
    fs::write(start.path().join("it's mine.yaml"), "rules: [drop: jvm_*]").unwrap();
    let (_daemon, browser) = workbench(start, &["--rules", "it's mine.yaml", "--rules", "pulsar"]);
    browser.type_into("#editor", "  - drop: pulsar_rate_out");
    browser.wait_for("#lines > [data-kind=good]:last-child", "pulsar_rate_out");
    let shown = number(&browser.texts("#totals strong")[0]);

    let elsewhere = folder(&pulsar_scrape(), "");
    let file = elsewhere.path().join("rules.yaml");
    fs::remove_file(&file).unwrap();
    browser.download_to(elsewhere.path());
    browser.click("#download");
    let saved = eventually("the download", || fs::read_to_string(&file).ok().filter(|text| !text.is_empty()));
    assert!(saved.starts_with(EXAMPLE) && saved.ends_with("mine.yaml\n  - use: pulsar\n"), "{saved}");
    let json = succeed(analyze(&["--format", "json"]).current_dir(&elsewhere), "");
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["after"]["series"], shown);
}

#[test]
fn a_draft_outlives_a_reload_until_it_is_discarded() {
    let (_daemon, browser) = workbench(folder(SCRAPE, "rules:\n"), &[]);
    assert_eq!(browser.texts("#draft"), [""; 0]);
    browser.type_into("#editor", "  - drop: lag");
    browser.reload();
    browser.wait_for("[data-mark='saves 2']", "drop: lag");

    browser.click("#discard");
    assert_eq!(text(&browser), "rules:\n");
    browser.reload();
    browser.wait_for("#totals", "no change");
    assert_eq!((text(&browser), browser.texts("#draft")), (json!("rules:\n"), Vec::new()));
}

#[test]
fn no_draft_is_lost_to_a_second_tab_or_to_a_change_of_the_file() {
    let (_daemon, browser) = workbench(folder(SCRAPE, "rules:\n"), &[]);
    browser.type_into("#editor", "  - drop: lag");
    browser.evaluate("localStorage.setItem('draft of an older file', 'rules: [drop: old]')");
    // A tab that is opened from this one starts with its session, as a duplicate does.
    browser.evaluate("void (window.second = open(location.href))");
    let second = "second.document.querySelector('#editor')";
    eventually("the second tab is ready", || {
        (browser.evaluate(&format!("{second}?.value ?? ''")) == "rules:\n  - drop: lag").then_some(())
    });
    browser.evaluate(&format!(
        "({second}.value = 'rules: [drop: up]', {second}.dispatchEvent(new Event('input')), second.close())"
    ));
    browser.wait_for("#drafts", "drop: up");

    browser.reload();
    assert_eq!(text(&browser), "rules:\n  - drop: lag");
    browser.wait_for("#drafts", "A draft of another version of the file");
    let older =
        "[...document.querySelectorAll('#drafts details')].find(it => it.textContent.includes('drop: old'))";
    browser.evaluate(&format!("{older}.querySelector('button').click()"));
    assert_eq!(text(&browser), "rules: [drop: old]");
    let offered = browser.wait_for("#drafts", "drop: lag");
    assert!(offered.contains("drop: up") && !offered.contains("drop: old"), "{offered}");
}

#[test]
fn each_pack_is_listed_and_can_be_used() {
    let (_daemon, browser) = workbench(folder(&pulsar_scrape(), "# Mine.\n"), &[]);
    browser.click("#show-packs");
    let names: Vec<_> = promprune::rules::packs().iter().map(|pack| pack.name).collect();
    assert_eq!(browser.texts(".pack summary code"), names);
    browser.click("[data-pack=pulsar]");
    browser.wait_for("[data-kind=good]", "  - use: pulsar");
    assert_eq!(text(&browser), "# Mine.\nrules:\n  - use: pulsar\n");
    browser.assert_presentable("workbench-packs");

    const UNDO: &str = "\u{e009}z";
    browser.type_into("#editor", UNDO);
    assert_eq!(text(&browser), "# Mine.\n");
}

#[test]
fn each_example_of_the_reference_loads() {
    let (_daemon, browser) = workbench(folder(SCRAPE, ""), &[]);
    browser.click("#show-reference");
    let examples = browser.texts("#reference-tab pre");
    assert!(examples.len() >= 5);
    for example in examples {
        promprune::rules::parse("reference", &example).unwrap();
    }
    browser.assert_presentable("workbench-reference");
}
