//! Signals that arrive before the exporter listens.
#![cfg(unix)]

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use super::{MERGE, SENT, sent};
use crate::support::exporter::{Folder, job};
use crate::support::target::Target;

#[test]
fn a_signal_during_the_start_loses_no_checkpoint() {
    let state = Folder::new();
    let target = Target::serving(&sent(100));
    let keys = format!("rules: [r.yaml], targets: [{}]", target.yaml());
    let config = format!("state_dir: '{}'\n{}", state.path("").display(), job(&keys));
    let total_after_a_start = |count| {
        let mut exporter = Folder::new().with("r.yaml", MERGE).serve(&config);
        target.serve(&sent(count));
        let total = exporter.get("/metrics").value(SENT);
        exporter.signal("TERM");
        assert!(exporter.wait().success());
        total
    };
    assert_eq!(total_after_a_start(100), Some(0.0));

    for (signals, count) in [(&["TERM"][..], 110), (&["INT"], 120), (&["HUP", "TERM", "INT"], 130)] {
        // The start waits at a pipe until it is closed, as it would at a large rule file.
        let folder = Folder::new().with("c.yaml", &config);
        assert!(Command::new("mkfifo").arg(folder.path("r.yaml")).status().unwrap().success());
        let log = File::create(folder.path("log")).unwrap();
        let mut starting =
            folder.command().args(["--config=c.yaml", "--listen=127.0.0.1:0"]).stderr(log).spawn().unwrap();
        let mut pipe = File::create(folder.path("r.yaml")).unwrap();
        for signal in signals {
            let kill = format!("kill -{signal} {}", starting.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        }
        pipe.write_all(MERGE.as_bytes()).unwrap();
        drop(pipe);
        assert!(starting.wait().unwrap().success(), "{:?}", fs::read_to_string(folder.path("log")));
        assert_eq!(total_after_a_start(count), Some((count - 100) as f64), "after {signals:?}");
    }
}
