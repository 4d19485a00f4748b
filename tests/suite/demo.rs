//! `promprune demo`, as a new user meets it.

use std::fs::{self, File};
use std::process::Command;

use regex::Regex;

use crate::support::exporter::{Exporter, Folder};
use crate::support::http::{Page, client, request};

fn demo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.arg("demo").args(arguments);
    command
}

/// What it prints is in the file `stdout` of its folder.
fn start(arguments: &[&str]) -> Exporter {
    let folder = Folder::new();
    let stdout = File::create(folder.path("stdout")).unwrap();
    folder.serve_with(|command| {
        let folder = command.get_current_dir().unwrap().to_owned();
        *command = demo(arguments);
        command.current_dir(folder).env("PROMPRUNE_LISTEN", "127.0.0.1:0").stdout(stdout)
    })
}

fn series(page: &Page) -> usize {
    page.text.lines().filter(|line| !line.starts_with('#')).count()
}

#[test]
fn prints_what_it_serves_and_counts_the_traffic() {
    let exporter = start(&["--topics", "240", "--partitions", "6"]);
    let printed = fs::read_to_string(exporter.folder.path("stdout")).unwrap();
    let after = |label: &str| {
        Regex::new(&format!(r"{label} +(\S+)")).unwrap().captures(&printed).unwrap()[1].to_owned()
    };
    assert!(printed.contains("240 partitions in 40 topics"), "{printed}");
    assert!(printed.contains(&format!("- targets: ['{}']", exporter.address())), "{printed}");

    let slim = Page::of(request(&after("Slim scrape")))
        .has(200, "global_pulsar_topics_count{cluster=\"us-east\"} 240");
    assert_eq!(after("from promprune").replace(',', ""), series(&slim).to_string());
    assert_eq!(after("from the brokers").replace(',', "").parse().ok(), slim.value("promprune_series_read"));
    let brokers =
        printed.lines().find_map(|line| line.strip_prefix("Raw brokers")).unwrap().split_whitespace();
    let brokers = Vec::from_iter(brokers.map(|url| Page::of(request(url)).has(200, "-partition-")));
    assert_eq!(brokers.len(), 3);
    assert!(!slim.text.contains("-partition-"));

    let example = Regex::new(r"curl (\S+) -d '(.+)'").unwrap().captures(&printed).unwrap();
    assert_eq!(example[1], format!("{}/api/v1/query", after("Query API")));
    crate::support::eventually("the example gives three partitions", || {
        let form = client().build().unwrap().post(&example[1]).body(example[2].to_owned());
        let answer = Page::of(form.header("Content-Type", "application/x-www-form-urlencoded"));
        answer.text.matches("-partition-").count() == 3
    });
    crate::support::eventually("a merged counter grows", || {
        exporter.get("/metrics").value(r#"global_pulsar_in_messages_total{cluster="us-east"}"#) > Some(0.0)
    });
}

#[test]
fn stages_an_incident_for_the_page_to_find_and_a_flood_for_the_budget() {
    let exporter = start(&["--topics", "40", "--partitions", "1", "--stage", "incident", "--stage", "flood"]);
    let printed = || fs::read_to_string(exporter.folder.path("stdout")).unwrap();
    crate::support::eventually("both are staged", || printed().contains("is flooding"));
    let slim = exporter.get("/metrics").has(200, "promprune_budget_folded_series{");
    assert!(series(&slim) <= 16 * 40 + 5000 && slim.text.contains("topic=\"__other__\""));
    let link = Regex::new(r"What changed +(\S+)").unwrap().captures(&printed()).unwrap()[1].to_owned();
    crate::support::eventually("the page ranks the topic", || {
        exporter.get("/metrics");
        let page = Page::of(request(&link)).text;
        page.split("id=\"ranked\"")
            .nth(1)
            .is_some_and(|table| table.split("</tr>").nth(1).unwrap().contains("M</td>"))
    });
}

#[test]
fn refuses_a_taken_port_and_a_size_out_of_range() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (topics, status, cause) in
        [("8", 1, "cannot listen on"), ("0", 2, "--topics"), ("1000001", 2, "--topics")]
    {
        let output = demo(&["--topics", topics, "--listen", &address]).output().unwrap();
        assert_eq!(output.status.code(), Some(status));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
