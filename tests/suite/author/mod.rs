//! The commands that help to write rules, run as a user runs them.

mod analyze;
mod editors;
mod explain;
mod rule_tests;
mod workbench;

use std::process::Command;

use crate::support::exporter::Folder;

/// A label value that would run as a script in a page, and clear a terminal.
const HOSTILE: &str = "</pre><script>alert(1)</script>\u{1b}[2J";

fn promprune(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.args(arguments).current_dir(folder.path("."));
    command
}

/// Demands an exit status, and gives all that was printed.
#[track_caller]
fn run(folder: &Folder, arguments: &[&str], status: i32) -> String {
    let output = promprune(folder, arguments).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{printed}");
    printed
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
