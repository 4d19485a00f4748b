//! Each limit through HTTP: met just below, refused by name far above, while another target keeps serving.

use super::merging;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::target::{Target, UNTIL_CLOSE, gzipped};

/// Makes the target send `piece(0)`, `piece(1)` and so on for ever.
fn endless(target: &Target, head: &'static str, piece: impl Fn(u64) -> Vec<u8> + Send + Sync + 'static) {
    target.script(move |_, out| {
        let mut out = std::io::BufWriter::new(out);
        std::io::Write::write_all(&mut out, head.as_bytes())?;
        (0..).try_for_each(|n| std::io::Write::write_all(&mut out, &piece(n)))
    });
}

/// Serves `below` and then what `above` sets up, next to a healthy target.
fn refuses(limits: &str, key: &str, below: &str, above: impl FnOnce(&Target)) {
    let target = Target::serving(below);
    let healthy = Target::serving("healthy 1\n");
    let exporter =
        Exporter::job(&format!("targets: [{}, {}], limits: {{{limits}}}", target.yaml(), healthy.yaml()));
    let up = || {
        let page = exporter.get("/metrics").has(200, "\nhealthy{");
        page.value(&target.up_series())
    };
    assert_eq!(up(), Some(1.0), "just below {key}");
    above(&target);
    assert_eq!(up(), Some(0.0), "above {key}");
    exporter.get(&format!("/metrics?target={}", target.address)).has(502, key);
    target.serve(below);
    assert_eq!(up(), Some(1.0), "after {key}");
}

#[test]
fn an_endless_line() {
    let longest = format!("m{{a=\"{}\"}} 1\n", "x".repeat((1 << 20) - 10));
    refuses("", "line_size", &longest, |target| endless(target, UNTIL_CLOSE, |_| vec![b'x'; 8192]));
}

#[test]
fn an_endless_body() {
    let full = "#234567\n".repeat((1 << 20) / 8);
    refuses("body_size: 1MiB", "body_size", &full, |target| {
        endless(target, UNTIL_CLOSE, |_| b"m 1\n".to_vec())
    });
}

#[test]
fn a_gzip_bomb() {
    let member = gzipped("#234567\n".repeat(1 << 16).as_bytes());
    let head = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n";
    refuses("body_size: 2000000", "body_size", "m 1\n", |target| {
        endless(target, head, move |_| member.clone())
    });
}

#[test]
fn endless_new_names() {
    let line = |n| format!("m{n} 1\n");
    let below: String = (0..1000).map(line).collect();
    refuses("metric_names: 1000", "metric_names", &below, |target| {
        endless(target, UNTIL_CLOSE, move |n| line(n).into());
    });
}

#[test]
fn endless_new_label_sets() {
    let line = |n| format!("m{{n=\"{n}\"}} 1\n");
    let below: String = (0..4900).map(line).collect();
    refuses("series: 5000", "limits.series", &below, |target| {
        endless(target, UNTIL_CLOSE, move |n| line(n).into())
    });
}

#[test]
fn too_many_labels() {
    let line = |count| format!("m{{{}}} 1\n", (0..count).map(|n| format!("l{n}=\"v\",")).collect::<String>());
    refuses("", "limits.labels", &line(255), |target| target.serve(&line(5000)));
}

#[test]
fn dropped_series_count_against_no_limit() {
    let target = Target::serving(
        &(0..5000).map(|n| format!("m{{n=\"{n}\"}} 1\nn{{n=\"{n}\"}} 1\n")).collect::<String>(),
    );
    let config = job(&format!("targets: [{}], rules: [r.yaml], limits: {{series: 10}}", target.yaml()));
    let exporter = Folder::new().with("r.yaml", "rules: [drop: m, drop: 'n{n!=\"7\"}']").serve(&config);
    exporter
        .get("/metrics")
        .has(200, "promprune_series_read 10000\n")
        .has(200, "promprune_series_written 1\n");
}

#[test]
fn too_many_named_targets_or_their_series() {
    let one = Target::serving("a 1\nb 1\n");
    let two = Target::serving("a 1\n");
    for (limits, key) in [("targets: 1", "limits.targets"), ("series: 2", "limits.series")] {
        let exporter = merging(&format!("allow: [{}, {}], limits: {{{limits}}}", one.yaml(), two.yaml()));
        let ask = |target: &Target| exporter.get(&format!("/metrics?target={}", target.address));
        ask(&one).has(200, "a 1");
        ask(&two).has(503, key);
        ask(&one).has(200, "a 1");
    }
}

#[test]
fn too_many_discovered_targets() {
    let target = Target::serving("m 1\n");
    let list = |count| {
        format!(
            "- targets: [{}]",
            (0..count).map(|n| format!("'{}/{n}',", target.address)).collect::<String>()
        )
    };
    let config = job("file_sd_configs: [{files: [t.yaml], refresh_interval: 50ms}], limits: {targets: 3}");
    let exporter = Folder::new().with("t.yaml", list(4)).serve(&config);
    exporter.get("/metrics").has(503, "4 targets are more than the limit of 3 (limits.targets)");
    assert_eq!(target.connections(), 0);
    exporter.folder.write("t.yaml", list(3));
    eventually("three are served", || exporter.get("/metrics").value("promprune_series_read") == Some(3.0));
}

#[test]
fn only_so_many_connections_with_large_buffers_stay_open() {
    let target = Target::serving(&format!("#{}\nm 1\n", "x".repeat(250_000)));
    let targets: String = (0..136).map(|n| format!("'{}/{n}',", target.address)).collect();
    let exporter = Exporter::job(&format!("targets: [{targets}]"));
    // 134 such bodies fit in 32 MiB.
    for connections in [136, 138, 140] {
        exporter.get("/metrics").has(200, "promprune_series_read 136\n");
        assert_eq!(target.connections(), connections);
    }
}
