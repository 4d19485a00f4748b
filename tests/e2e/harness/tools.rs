//! Finds the installed programs and runs those that end by themselves.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Output};

/// A program of one of the sets that `tests/e2e/run` lists, to be run in the repository's root.
pub fn tool(set: &str, program: &str) -> Command {
    let tools =
        std::env::var_os("E2E_TOOLS").expect("E2E_TOOLS is not set: run these tests with tests/e2e/run");
    let path = PathBuf::from(tools).join(set).join("bin").join(program);
    assert!(path.exists(), "{} is missing: tests/e2e/run installs it", path.display());
    let mut command = Command::new(path);
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

pub fn output(command: &mut Command, input: &str) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    command.stdin(stdin).output().unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// Runs a command with `input` on stdin, demands that it succeeds, and returns its stdout.
#[track_caller]
pub fn succeed(command: &mut Command, input: &str) -> String {
    let output = output(command, input);
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}:\n{stdout}\n{}", String::from_utf8_lossy(&output.stderr));
    stdout
}
