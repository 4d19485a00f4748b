//! Runs the binary in a scratch folder.

use std::fs::File;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::exporter::Folder;

/// A dashboard with one panel.
pub fn dashboard(title: &str, query: &str) -> String {
    json!({"title": "Topics", "panels": [{"title": title, "targets": [{"expr": query}]}]}).to_string()
}

/// The exit status, standard output and standard error. Standard input is the folder's `scrape.prom`.
pub fn run(folder: &Folder, arguments: &str) -> (i32, String, String) {
    run_with(folder, arguments, &[])
}

pub fn run_with(folder: &Folder, arguments: &str, variables: &[(&str, &str)]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.args(arguments.split(' ')).current_dir(folder.path(""));
    command.env_remove("GRAFANA_TOKEN").envs(variables.iter().copied());
    let stdin = File::open(folder.path("scrape.prom")).map_or(Stdio::null(), Stdio::from);
    let output = command.stdin(stdin).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub fn read(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.path(name)).unwrap()
}
