//! Changing the config and the rules under a running exporter.

use std::time::{Duration, SystemTime};

use promprune::serve::{Origin, Server};

use super::{MERGE, SENT, merging, sent};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::{self, Page};
use crate::support::target::Target;

const HEALTHY: &str = "promprune_config_last_reload_successful";

fn reloads(exporter: &Exporter, outcome: &str) -> f64 {
    exporter.own(&format!("promprune_config_reloads_total{{outcome=\"{outcome}\"}}")).unwrap()
}

#[test]
fn a_bad_file_leaves_the_old_rules_serving_and_unchanged_rules_keep_their_counters() {
    let target = Target::serving(&sent(100));
    let exporter = merging(&format!("targets: [{}]", target.yaml()));
    exporter.get("/metrics").has(200, "backlog 7\n");
    target.serve(&sent(110));
    assert_eq!(exporter.get("/metrics").value(SENT), Some(10.0));

    exporter.folder.write("rules.yaml", "rules:\n  - dorp: '<b>'\n");
    eventually("the reload fails", || exporter.own(HEALTHY) == Some(0.0));
    target.serve(&sent(120));
    assert_eq!(exporter.get("/metrics").has(200, "backlog 7\n").value(SENT), Some(20.0));
    assert!(!exporter.get("/").has(200, "rules.yaml:2:5").text.contains("<b>"));

    exporter.folder.write("rules.yaml", MERGE.replace("[{", "[drop: backlog, {"));
    eventually("the reload works", || exporter.own(HEALTHY) == Some(1.0));
    target.serve(&sent(130));
    let page = exporter.get("/metrics");
    assert_eq!((page.value(SENT), page.value("backlog")), (Some(30.0), None));
    assert_eq!((reloads(&exporter, "success"), reloads(&exporter, "failure")), (1.0, 1.0));
    assert_eq!(exporter.log().matches("the old config and rules keep serving").count(), 1);
}

#[test]
fn a_file_that_has_become_empty_is_a_failed_reload() {
    let target = Target::serving("a 1\nb 1\n");
    let config = job(&format!("targets: [{}], rules: [outer.yaml, spare.yaml]", target.yaml()));
    let files = [
        ("config.yaml", &*config),
        ("outer.yaml", "rules: [use: inner.yaml]"),
        ("inner.yaml", "rules: [drop: a]"),
    ];
    // One that is empty from the start may stay so.
    let folder = Folder::new().with("spare.yaml", "");
    files.iter().for_each(|(name, content)| folder.write(name, content));
    let server = Server::start(Origin::File(folder.path("config.yaml")), "127.0.0.1:0").unwrap();
    let written =
        || Page::of(http::request(&format!("{}/metrics", server.url()))).value("promprune_series_written");

    for (name, content) in files {
        for blank in ["", " \r\n", "\u{feff}", "# yaml-language-server: $schema=x\n---\n  # rules\n"] {
            folder.write(name, blank);
            let error = server.reload().unwrap_err().to_string();
            assert!(error.contains(&format!("{name} is empty")), "{error}");
            assert_eq!(written(), Some(1.0));
        }
        folder.write(name, content);
        server.reload().unwrap();
    }
    folder.write("inner.yaml", "rules: []");
    server.reload().unwrap();
    assert_eq!(written(), Some(2.0));
}

#[test]
fn a_rules_expiry_shows_on_the_status_page_and_once_in_the_log() {
    let target = Target::serving(&sent(1));
    let exporter = merging(&format!("targets: [{}]", target.yaml()));
    let soon = jiff::Timestamp::try_from(SystemTime::now() + Duration::from_secs(5)).unwrap();
    let rules = [("old", "2001-01-01".into()), ("soon", soon.to_string()), ("late", "2999-01-01".into())];
    let rules = rules.map(|(name, until)| format!("{{name: {name}, keep: backlog, until: '{until}'}}"));
    exporter.folder.write("rules.yaml", format!("rules: [{}]", rules.join(", ")));

    let logged = |name| exporter.log().matches(&format!("nothing job=\"a\" rule=\"{name}\"")).count();
    eventually("its end is logged", || logged("soon") > 0);
    assert_eq!(["old", "soon", "late"].map(logged), [1, 1, 0]);
    let page = exporter.get("/").text;
    assert_eq!([">expired ", ">expires in "].map(|words| page.matches(words).count()), [2, 1]);
}

#[test]
fn a_file_that_was_missing_is_picked_up_when_it_appears() {
    let target = Target::serving(&sent(1));
    let exporter = merging(&format!("targets: [{}]", target.yaml()));
    exporter.folder.write("rules.yaml", "rules: [use: later.yaml]");
    eventually("the reload fails", || exporter.own(HEALTHY) == Some(0.0));
    exporter.folder.write("later.yaml", "rules: [drop: '*']");
    eventually("it is in force", || exporter.get("/metrics").value("promprune_series_written") == Some(0.0));
    exporter.folder.write("later.yaml", "rules: [drop: backlog]");
    eventually("it is watched", || exporter.get("/metrics").value("promprune_series_written") == Some(1.0));
}

#[cfg(unix)]
#[test]
fn a_config_maps_symlink_swap_is_noticed() {
    use std::os::unix::fs::symlink;
    let target = Target::serving("a 1\nb 1\n");
    let config = job(&format!("targets: [{}], rules: [rules.yaml]", target.yaml()));
    let folder = Folder::new();
    for (version, rules) in [("..1", "rules: [drop: a]"), ("..2", "rules: [drop: b]")] {
        folder.write(&format!("map/{version}/config.yaml"), &config);
        folder.write(&format!("map/{version}/rules.yaml"), rules);
    }
    symlink("..1", folder.path("map/..data")).unwrap();
    for name in ["config.yaml", "rules.yaml"] {
        symlink(format!("..data/{name}"), folder.path(format!("map/{name}"))).unwrap();
    }
    let exporter =
        folder.serve_with(|command| command.args(["--config=map/config.yaml", "--listen=127.0.0.1:0"]));
    assert_eq!(exporter.get("/metrics").has(200, "b 1\n").value("a"), None);
    // The old folder stays, so a watcher of resolved paths would see no change.
    symlink("..2", exporter.folder.path("map/..data_tmp")).unwrap();
    std::fs::rename(exporter.folder.path("map/..data_tmp"), exporter.folder.path("map/..data")).unwrap();
    eventually("the new rules serve", || exporter.get("/metrics").value("a") == Some(1.0));
}

#[cfg(unix)]
#[test]
fn sighup_reloads_even_unchanged_files_and_a_fetch_in_flight_survives_it() {
    let target = Target::serving(&sent(100));
    let exporter = merging(&format!("targets: [{}], timeout: 10m", target.yaml()));
    exporter.get("/metrics").has(200, SENT);
    target.serve(&sent(105));
    target.hold(true);
    std::thread::scope(|scope| {
        let scrape = scope.spawn(|| exporter.get("/metrics"));
        eventually("it is being fetched", || target.requests().len() == 2);
        exporter.signal("HUP");
        eventually("it has reloaded", || reloads(&exporter, "success") == 1.0);
        target.hold(false);
        assert_eq!(scrape.join().unwrap().value(SENT), Some(5.0));
    });
}

#[test]
fn jobs_targets_and_allow_change_in_place() {
    let one = Target::serving(&sent(100));
    let two = Target::serving(&sent(100));
    let folder = Folder::new().with("r.yaml", MERGE);
    let write = |jobs: &str| folder.write("config.yaml", format!("jobs: [{jobs}]"));
    let listing = format!("{{name: a, rules: [r.yaml], targets: [{}]", one.yaml());
    write(&format!("{listing}, allow: [{0}], reuse_for: 1h}}, {{name: gone, targets: [{0}]}}", two.yaml()));
    let server = Server::start(Origin::File(folder.path("config.yaml")), "127.0.0.1:0").unwrap();
    let get = |path: &str| Page::of(http::request(&format!("{}{path}", server.url())));
    let named = format!("/metrics/a?target={}", two.address);
    for path in ["/metrics/a", "/metrics/gone", &named] {
        get(path).has(200, "backlog");
    }

    one.serve(&sent(103));
    write(&format!("{{name: new, targets: [{}]}}, {listing}}}", two.yaml()));
    server.reload().unwrap();
    assert_eq!(get("/metrics/a").value(SENT), Some(3.0));
    get("/metrics").has(200, "sent_total{p=");
    get("/metrics/gone").has(404, "the jobs are new, a");
    get(&named).has(403, "neither lists nor allows");

    write("");
    assert!(server.reload().unwrap_err().to_string().contains("jobs is empty"));
    get("/metrics/a").has(200, SENT);
}
