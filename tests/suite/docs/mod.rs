//! Runs the examples in `README.md` and `docs/`, each page in a scratch folder of its own.
//!
//! - A block with `title=NAME` is written to that file.
//! - A YAML block is checked as a config, a rule file or a rule test, as its top-level keys tell. One that a
//!   failing command names is taken to be wrong on purpose.
//! - Each `promprune` line of an `sh` block must exit 0, or N if it ends in `# exits N`. Every address in it
//!   becomes that of a simulated broker, or for `history` of an exporter. A server is started on a free port, probed and stopped.
//!   The `AWS_*` variables name a mock of S3.
#![cfg(unix)]

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use promprune::simulate::{Cluster, Config, Server, SharedCluster};
use regex::{NoExpand, Regex};

use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::{Page, request};
use crate::support::manual::{Block, blocks, pages};
use crate::support::s3::{self, S3};

/// For promtool, in `tests/e2e/manual.rs`.
const PROMETHEUS_KEYS: [&str; 2] = ["scrape_configs", "groups"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

/// The `promprune` lines of a block, each with the exit status that it promises.
fn commands(block: &Block) -> Vec<(String, i32)> {
    let text = if block.language == "sh" { block.text.replace("\\\n", " ") } else { String::new() };
    let pattern = regex(r"^(?:promprune|cargo run (?:--release )?--) (.*?)(?:\s+# (?:exits (\d+)$)?.*)?$");
    let lines = text.lines().filter_map(|line| pattern.captures(line));
    lines
        .map(|line| (line[1].to_owned(), line.get(2).map_or(0, |status| status.as_str().parse().unwrap())))
        .collect()
}

struct Reader {
    folder: Folder,
    broker: Server,
    s3: S3,
}

impl Reader {
    fn new() -> Reader {
        let folder = Folder::new();
        fs::create_dir(folder.path("tests")).unwrap();
        for source in ["examples", "rules", "tests/fixtures"] {
            assert!(
                Command::new("cp").arg("-R").arg(source).arg(folder.path(source)).status().unwrap().success()
            );
        }
        let cluster =
            SharedCluster::new(Cluster::new(Config { topics: 40, namespaces: 2, ..Config::default() }));
        Reader { folder, broker: Server::start(&cluster, 0).unwrap(), s3: S3::start() }
    }

    /// What is wrong with each of a page's examples.
    fn follow(&self, blocks: &[Block]) -> Vec<String> {
        let write =
            |block: &Block| block.title.iter().for_each(|title| self.folder.write(title, &block.text));
        // A file may name another that the page shows further down.
        blocks.iter().rev().for_each(write);
        let failing: Vec<_> = blocks.iter().flat_map(commands).filter(|(_, status)| *status != 0).collect();

        let mut faults = Vec::new();
        for block in blocks {
            write(block);
            let named = |title: &String| failing.iter().any(|(line, _)| line.contains(title));
            let checked =
                (block.language == "yaml" && !block.title.iter().any(named)).then(|| self.check(block));
            let ran = commands(block).into_iter().map(|(arguments, status)| self.run(&arguments, status));
            let outcomes = checked.into_iter().chain(ran);
            faults.extend(outcomes.filter_map(Result::err).map(|fault| format!("{}: {fault}", block.place)));
        }
        faults
    }

    fn check(&self, block: &Block) -> Result<(), String> {
        let command = if block.has_key(&["jobs"]) {
            "check --config"
        } else if block.has_key(&["tests"]) {
            "test"
        } else if block.has_key(&["rules", "metrics", "metric_relabel_configs"]) {
            "check --rules"
        } else if block.has_key(&PROMETHEUS_KEYS) || block.title.is_some() {
            return Ok(());
        } else {
            return Err("no test can tell what this YAML is: show it with its top-level key".into());
        };
        let file = block.title.as_deref().unwrap_or("untitled.yaml");
        self.folder.write(file, &block.text);
        self.run(&format!("{command} ./{file}"), 0)
    }

    fn run(&self, written: &str, status: i32) -> Result<(), String> {
        let arguments = regex(r"--listen[ =]\S+").replace(written, "");
        let address = regex(r#"https?://[^\s'"]+|(?<before>--target )[\w.-]+:\d+"#);
        let exporter = arguments.starts_with("history ").then(|| self.exporter_with_history());
        let url = exporter.as_ref().map_or_else(|| self.broker.url(), |exporter| exporter.url.clone());
        let arguments = address.replace_all(&arguments, format!("${{before}}{url}"));
        let is_server =
            regex(r"^(serve|demo)\b|--web\b").is_match(&arguments) && !arguments.contains("--help");
        let outcome =
            if is_server && status == 0 { self.serve(&arguments) } else { self.finish(&arguments, status) };
        outcome.map_err(|fault| format!("promprune {written}\n{fault}\n{}", self.output()))
    }

    fn exporter_with_history(&self) -> Exporter {
        let job = job(&format!("targets: ['{}'], rules: [pulsar-top], history: {{}}", self.broker.url()));
        let exporter = Folder::new().serve(&format!("state_dir: state\n{job}"));
        exporter.get("/metrics").has(200, "");
        exporter
    }

    fn shell(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_promprune")).parent().unwrap();
        let output = File::create(self.folder.path(".output")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(self.folder.path("."));
        shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        s3::use_endpoint(&mut shell, self.s3.address);
        shell.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        shell
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path(".output")).unwrap()).chars().take(3000).collect()
    }

    fn finish(&self, arguments: &str, status: i32) -> Result<(), String> {
        let found = self.shell(&format!("promprune {arguments}")).status().unwrap();
        if found.code() == Some(status) {
            Ok(())
        } else {
            Err(format!("should exit {status}, but has {found}"))
        }
    }

    fn serve(&self, arguments: &str) -> Result<(), String> {
        // A config that discovers or fetches by itself would reach for the reader's hosts, so it is only checked.
        if let Some(config) = regex(r"--config[ =](\S+)").captures(arguments) {
            let text = fs::read_to_string(self.folder.path(&config[1])).unwrap_or_default();
            if regex(r"dns_sd_configs|http_sd_configs|\binterval:|\bweb:").is_match(&text) {
                return self.finish(&format!("check {}", &config[0]), 0);
            }
        }
        // An unoptimised build is slow, and the size is not what is tested here.
        let arguments = regex(r"^demo( +--topics \d+)?").replace(arguments, NoExpand("demo --topics 100"));
        let line = format!("exec promprune {} --listen 127.0.0.1:0", arguments.trim_end_matches([' ', '&']));
        let mut server = self.shell(&line).spawn().unwrap();
        let mut url = None;
        eventually("the server shows its address, or ends", || {
            let output = self.output().replace(&self.broker.url(), "");
            url = regex(r"(http://127\.0\.0\.1:\d+)\D").captures(&output).map(|found| found[1].to_owned());
            url.is_some() || server.try_wait().unwrap().is_some()
        });
        let path =
            if arguments.contains("--target") || arguments.starts_with("demo") { "/metrics" } else { "/" };
        let page = url.map(|url| Page::of(request(&format!("{url}{path}"))));
        server.kill().ok();
        server.wait().unwrap();
        match page {
            Some(page) if page.status == 200 => Ok(()),
            Some(page) => Err(format!("{path} answers {}: {}", page.status, page.text)),
            None => Err("did not start".into()),
        }
    }
}

#[test]
fn every_example_in_the_manual_works() {
    let faults: Vec<String> = pages().iter().flat_map(|page| Reader::new().follow(&blocks(page))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_broken_example_is_found() {
    let reader = Reader::new();
    let page = "```yaml\nrules: [{dorp: a}]\n```\n\
                ```yaml\ntimeout: 5s\n```\n\
                ```sh\npromprune packs  # exits 1\npromprune packs nothing\npromprune serve --rules pulsar\n```\n\
                ```sh\npromprune packs nothing  # exits 1\npromprune prune --rules pulsar http://broker:8080/metrics\n```\n";
    reader.folder.write("page.md", page);
    let faults = reader.follow(&blocks(&reader.folder.path("page.md")));
    let lines: Vec<_> = faults.iter().map(|fault| fault.split(':').nth(1).unwrap()).collect();
    assert_eq!(lines, ["1", "4", "7", "7", "7"], "{faults:#?}");
}

#[test]
fn every_relative_link_in_the_manual_leads_to_a_file_and_its_heading() {
    let link = regex(r"\]\(([^)#:\s]*)(?:#([^)]*))?\)");
    let has_heading = |file: &Path, anchor: &str| {
        let anchor_of =
            |title: &str| regex(r"[^\w -]").replace_all(title.trim(), "").replace(' ', "-").to_lowercase();
        let text = fs::read_to_string(file).unwrap();
        text.lines()
            .filter(|line| line.starts_with('#'))
            .any(|line| anchor_of(line.trim_start_matches('#')) == anchor)
    };
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let file = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            if !file.exists() || found.get(2).is_some_and(|anchor| !has_heading(&file, anchor.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
