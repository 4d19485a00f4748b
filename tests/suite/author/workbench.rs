//! The server behind `analyze --web`. Its page is tested in a browser, in `tests/e2e/pages`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::{HOSTILE, assert_has, promprune, run};
use crate::support::exporter::Folder;
use crate::support::http::{self, Page};

struct Workbench {
    child: Child,
    url: String,
    folder: Folder,
}

fn folder() -> Folder {
    let scrape = format!("lag{{t=\"a\",p=\"0\"}} 1\nlag{{t=\"a\",p=\"1\"}} 2\nodd{{t=\"{HOSTILE}\"}} 3\n");
    Folder::new()
        .with("in.prom", scrape)
        .with("first.yaml", "# </textarea> mine\nrules: []")
        .with("further.yaml", "rules: [{name: from-a-file, drop: odd}]")
}

impl Workbench {
    fn start(options: &[&str]) -> Workbench {
        Workbench::start_in(folder(), options)
    }

    fn start_in(folder: Folder, options: &[&str]) -> Workbench {
        let mut command = promprune(&folder, &["analyze", "in.prom", "--web", "--listen", "127.0.0.1:0"]);
        let mut child = command.args(options).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let url = line.split(' ').find(|word| word.starts_with("http://")).expect(&line).to_owned();
        Workbench { child, url, folder }
    }

    fn edit(&self, rules: &str, search: &str) -> RequestBuilder {
        let request = http::client().build().unwrap().post(format!("{}/preview", self.url));
        request.json(&json!({"rules": rules, "search": search}))
    }

    fn preview(&self, rules: &str, search: &str) -> Value {
        self.edit(rules, search).send().unwrap().json().unwrap()
    }
}

impl Drop for Workbench {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn part<'a>(preview: &'a Value, id: &str) -> &'a str {
    text(&preview["parts"][id])
}

#[test]
fn a_search_takes_words_or_a_selector() {
    let scrape = "# TYPE took histogram\r\ntook_bucket{t=\"x/topic-1\",le=\"+Inf\"} 1\r\n\r\n\
                  lag{t=\"x/topic-1-partition-0\"} 1\nlag{t=\"x/topic-10\"} 2\n{\"a.b\",t=\"topic-1\"} 3\nup 1";
    let workbench = Workbench::start_in(folder().with("in.prom", scrape), &[]);
    for (search, found) in [
        ("", 5),
        ("topic-1", 3),
        ("x/topic-1", 2),
        ("opic-1", 4),
        (" topic-1  lag ", 1),
        ("la*", 2),
        ("took{}", 1),
        ("{t=~\".*-10?\"}", 3),
        ("{t=\"\"}", 1),
        ("{\"a.b\"}", 1),
        ("lag{t=\"none\"}", 0),
    ] {
        let counts = [format!("Before: {found} series"), format!("After: {found} series")];
        let preview = workbench.preview("", search);
        assert!(counts.iter().all(|count| part(&preview, "series").contains(count)), "{search}: {preview}");
    }
    assert_has(part(&workbench.preview("", "lag{t="), "series"), &["needs quotes"]);
}

#[test]
fn an_edit_gives_marks_and_series_and_a_mistake_keeps_the_last_result() {
    let workbench = Workbench::start(&[]);
    let good = workbench.preview("rules:\n- {aggregate: lag, by: []}\n- drop: none", "lag");
    let marks = json!([
        {"line": 2, "kind": "good", "text": "saves 1"},
        {"line": 3, "kind": "warn", "text": "matches nothing"},
    ]);
    assert_eq!((text(&good["results"]), &good["marks"]), ("current", &marks));
    assert_has(part(&good, "series"), &["Before: 2 series", ">lag 3<"]);

    let bad = workbench.preview("rules:\n\n- dorp: lag", "lag");
    assert_has(part(&bad, "notes"), &["editor:3:3: unknown key"]);
    assert_eq!((&bad["marks"][0]["line"], text(&bad["results"])), (&json!(3), "stale"));
    assert_eq!(part(&bad, "series"), part(&good, "series"));
}

#[test]
fn the_first_rules_are_edited_and_the_others_follow() {
    let workbench = Workbench::start(&["--rules", "first.yaml", "--rules", "further.yaml"]);
    let page = Page::of(http::request(&workbench.url)).has(200, " mine\nrules: []</textarea>");
    assert_eq!(page.text.matches("</textarea>").count(), 1);
    assert_has(part(&workbench.preview("", ""), "tables"), &["from-a-file"]);
}

#[test]
fn a_config_gives_the_rules_that_the_editor_starts_with() {
    let config = "jobs: [{name: a, targets: ['127.0.0.1:1'], rules: [first.yaml, further.yaml]}]";
    let workbench = Workbench::start_in(folder().with("c.yaml", config), &["--config", "c.yaml"]);
    Page::of(http::request(&workbench.url)).has(200, " mine\nrules: []</textarea>");
    assert_has(part(&workbench.preview("", ""), "tables"), &["from-a-file"]);

    let pasted = config.replace("rules:", "metric_relabel_configs: [{action: labeldrop, regex: p}], rules:");
    let refusal =
        run(&folder().with("c.yaml", pasted), &["analyze", "in.prom", "--web", "--config", "c.yaml"], 1);
    assert_has(&refusal, &["cannot edit the metric_relabel_configs of job a"]);
}

#[test]
fn the_lines_of_several_targets_have_their_instance() {
    for (how, merged) in [("merged", "After: 1 series"), ("separate", "After: 2 series")] {
        let workbench = Workbench::start(&["in.prom", "--targets", how]);
        let series = |search| {
            part(&workbench.preview("rules: [{aggregate: lag, by: []}]", search), "series").to_owned()
        };
        assert_has(&series("lag"), &["Before: 4 series", merged, "sample-2"]);
        for search in ["odd sample-2", "odd{instance=\"sample-2\"}"] {
            assert_has(&series(search), &["Before: 1 series", "After: 1 series"]);
        }
    }
}

#[test]
fn typed_rules_use_packs_but_no_file() {
    let workbench = Workbench::start(&[]);
    assert_eq!(workbench.preview("rules: [use: zookeeper]", "")["results"], "current");
    for path in ["further.yaml", "./further.yaml", workbench.folder.path("further.yaml").to_str().unwrap()] {
        let preview = workbench.preview(&format!("rules: [use: '{path}']"), "");
        assert_has(part(&preview, "notes"), &["only a pack can be used here"]);
        assert!(!preview.to_string().contains("from-a-file"));
    }
}

#[test]
fn label_values_stay_text() {
    let preview = Workbench::start(&[]).preview("", "odd");
    for html in ["series", "tables"].map(|id| part(&preview, id)) {
        assert!(!html.contains("<script") && !html.contains('\u{1b}'), "{html}");
    }
    assert_has(part(&preview, "series"), &["alert(1)", r"\u{1b}[2J"]);
}

#[test]
fn other_origins_and_host_names_are_refused() {
    let workbench = Workbench::start(&[]);
    let edit = |header, value| Page::of(workbench.edit("", "").header(header, value));
    let page = |host| Page::of(http::request(&workbench.url).header("host", host));
    edit("origin", workbench.url.as_str()).has(200, "marks");
    for origin in ["http://site.test", "null", "http://127.0.0.1:1"] {
        edit("origin", origin).has(403, "its own page");
    }
    for host in ["localhost:8000", "[::1]:8000", "127.0.0.1"] {
        assert!(page(host).has(200, "<textarea").headers.contains_key("content-security-policy"));
    }
    for host in ["site.test", "127.0.0.1.site.test", "localhost.site.test:9780", "localhost@site.test", ""] {
        page(host).has(403, "loopback");
        edit("host", host).has(403, "loopback");
    }
}

#[test]
fn what_cannot_work_is_refused_at_the_start() {
    let start =
        |options: &[&str], status| run(&folder(), &[&["analyze", "gone", "--web"], options].concat(), status);
    assert_has(&run(&folder(), &["analyze", "in.prom", "--queries", "gone"], 2), &["--web"]);
    assert_has(&start(&["--queries", "none.json"], 1), &["cannot read none.json"]);
    assert_has(&start(&["--format", "json"], 2), &["cannot be used with"]);
    assert_has(&start(&["--rules", "pulsr"], 1), &["did you mean \"pulsar\"?"]);
    assert_has(&start(&["--rules", "pulsar", "--rules", "gone.yaml"], 1), &["cannot read the rule file"]);
}
