//! A reader that leaves early, as `head` does, changes no command's exit status.

use std::process::{Command, Stdio};

use crate::support::exporter::Folder;

fn alert(query: &str) -> String {
    format!("groups: [{{name: g, rules: [{{alert: A, expr: '{query}'}}]}}]")
}

fn test(expected: &str) -> String {
    format!("rule_files: [drop.yaml]\ntests: [{{name: t, input: b 1, expect: {expected}}}]\n---\n")
}

fn status(arguments: &str, output: impl Fn() -> Stdio) -> Option<i32> {
    let folder = Folder::new()
        .with("scrape.prom", "a 1\nb 1\nnot a sample\n")
        .with("drop.yaml", "rules: [drop: a]")
        .with("reads-a.yaml", alert("a > 0"))
        .with("reads-b.yaml", alert("b > 0"))
        .with("unreadable.yaml", alert("sum(a"))
        .with("passing.yaml", test("b 1"))
        .with("failing.yaml", test("b 2"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.args(arguments.split(' ')).current_dir(folder.path("."));
    command.stdout(output()).stderr(output()).status().unwrap().code()
}

#[test]
fn the_status_is_the_same_with_and_without_a_reader() {
    for (arguments, expected) in [
        ("check --rules drop.yaml --queries reads-b.yaml", 0),
        ("check --rules drop.yaml --queries reads-a.yaml", 1),
        ("check --rules drop.yaml --queries reads-a.yaml --format json", 1),
        ("check --rules missing.yaml", 1),
        ("test passing.yaml", 0),
        ("test passing.yaml failing.yaml", 1),
        ("suggest scrape.prom --queries reads-b.yaml", 0),
        ("suggest scrape.prom --queries unreadable.yaml", 1),
        ("prune --rules drop.yaml scrape.prom", 0),
        ("analyze scrape.prom", 0),
        ("explain --rules drop.yaml a", 0),
        ("packs", 0),
        ("schema", 0),
        ("completions bash", 0),
    ] {
        let closed = || std::io::pipe().unwrap().1.into();
        assert_eq!(
            [status(arguments, Stdio::null), status(arguments, closed)],
            [Some(expected); 2],
            "{arguments}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_still_a_failure() {
    let full = || std::fs::File::options().write(true).open("/dev/full").unwrap().into();
    for arguments in ["prune --rules drop.yaml scrape.prom", "test passing.yaml", "completions bash"] {
        assert_eq!(status(arguments, full), Some(1), "{arguments}");
    }
}
