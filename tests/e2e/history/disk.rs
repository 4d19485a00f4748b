//! A disk that is really full, and then really read-only: a small tmpfs in a mount namespace of the exporter's own.

use std::fs;
use std::process::Command;

use crate::harness::succeed;
use crate::support::eventually;
use crate::support::exporter::{Folder, job};
use crate::support::target::Target;

#[test]
fn a_full_or_read_only_disk_stops_recording_and_never_serving() {
    let target = Target::serving("");
    let config = job(&format!("targets: [{}], history: {{min_interval: 0s}}", target.yaml()));
    let folder = Folder::new().with("config.yaml", config).with("disk/.keep", "");
    let disk = folder.path("disk");
    let exporter = folder.serve_with(|command| {
        let program = command.get_program().to_owned();
        let directory = command.get_current_dir().unwrap().to_owned();
        *command = Command::new("unshare");
        command.current_dir(directory).args(["--mount", "--map-root-user", "sh", "-c"]);
        // The lock on state_dir is a file that is open for writing, so only history's part can turn read-only.
        command.arg(r#"mkdir disk/history && mount -t tmpfs -o size=256k tmpfs disk/history && exec "$@""#);
        command.arg("sh").arg(program).args(["serve", "--config", "config.yaml", "--state-dir", "disk"]);
        command.args(["--listen", "127.0.0.1:0"])
    });
    let pid = exporter.id().to_string();
    let mounted = disk.join("history");
    let remount = |option: &str| {
        let mut command = Command::new("nsenter");
        command.args([
            "--target",
            &pid,
            "--user",
            "--mount",
            "--preserve-credentials",
            "mount",
            "--options-source=disable",
        ]);
        succeed(command.args(["-o", &format!("remount,bind,{option}")]).arg(&mounted), "");
    };
    let mut round = 0;
    let mut scrape = |error: Option<&str>| {
        round += 1;
        target.serve(&format!("m {round}\n"));
        exporter.get("/metrics").has(200, &format!("m {round}\n"));
        let count = |name: &str| {
            exporter.own(&format!("promprune_history_rounds_{name}_total{{job_name=\"a\"}}")).unwrap()
        };
        eventually("the round is written or lost", || count("recorded") + count("lost") == f64::from(round));
        let page = exporter.get("/").has(200, error.unwrap_or_default());
        assert_eq!(page.text.contains("history cannot record"), error.is_some());
        assert!(exporter.log().contains(error.unwrap_or_default()));
    };
    let recorded = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
        let text = succeed(
            command.args([
                "history",
                &exporter.url,
                "m",
                "--format",
                "openmetrics",
                "--without-stale-markers",
            ]),
            "",
        );
        Vec::from_iter(text.lines().filter_map(|line| line.split(' ').nth(1)?.parse::<u32>().ok()))
    };

    scrape(None);
    let filler = format!("/proc/{pid}/root{}/filler", mounted.display());
    assert_eq!(fs::write(&filler, vec![1; 1 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    scrape(Some("the volume has only"));
    scrape(Some("the volume has only"));
    assert_eq!(recorded(), [1]);
    fs::remove_file(&filler).unwrap();
    scrape(None);

    remount("ro");
    scrape(Some("ead-only file"));
    scrape(Some("ead-only file"));
    assert_eq!(recorded(), [1, 4]);
    remount("rw");
    scrape(None);
    assert_eq!(recorded(), [1, 4, 7]);
}
