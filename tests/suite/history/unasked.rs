//! The rounds that a job with history scrapes by itself, on a simulated clock.

use std::time::Duration;

use crate::support::clock::Clock;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::recorded::read;
use crate::support::target::Target;

struct Rig {
    target: Target,
    clock: Clock,
    exporter: Exporter,
}

impl Rig {
    fn start(keys: &str) -> Rig {
        let target = Target::serving(&body(0));
        let clock = Clock::new();
        let job = job(&format!("targets: [{}], rules: [./rules.yaml], {keys}", target.yaml()));
        let exporter = Folder::new()
            .with("rules.yaml", "rules: [{aggregate: m_total, by: []}]")
            .with("config.yaml", format!("listen: 127.0.0.1:0\nstate_dir: state\n{job}"))
            .serve_with(|command| clock.attach(command.args(["--config", "config.yaml"])));
        Rig { target, clock, exporter }
    }

    /// Gives the number of fetches in that time.
    fn wait(&self, seconds: u64) -> usize {
        let before = self.target.requests().len();
        for _ in 0..seconds / 5 {
            self.clock.advance(Duration::from_secs(5));
            self.exporter.wait_until_idle();
        }
        self.target.requests().len() - before
    }

    fn scrape(&self) -> Option<f64> {
        self.exporter.scrape_within(10.0).value(r#"m_total{rollup="true"}"#)
    }
}

fn body(value: u32) -> String {
    format!("# TYPE m_total counter\nm_total{{topic=\"a\"}} {value}\n")
}

#[test]
fn an_outage_of_the_only_scraper_is_recorded_at_its_pace_and_changes_no_total() {
    let totals = [("history: {}", 5..=6), ("", 0..=0)].map(|(keys, unasked)| {
        let rig = Rig::start(keys);
        for _ in 0..3 {
            assert_eq!(rig.wait(15), 0);
            rig.scrape();
        }
        rig.target.serve(&body(7));
        let fetches = rig.wait(100);
        assert!(unasked.contains(&fetches), "{fetches} fetches with {keys:?}");
        if fetches > 0 {
            let samples = read(&rig.exporter, "m_total").unwrap().remove(0).samples;
            assert_eq!(samples.iter().filter(|sample| sample.value() == Some(7.0)).count(), fetches);
        }
        rig.target.serve(&body(9));
        [(); 3].map(|()| {
            let total = rig.scrape();
            assert_eq!(rig.wait(15), 0, "the scraper is back");
            total
        })
    });
    assert_eq!(totals, [[Some(9.0); 3]; 2]);
}

#[test]
fn a_job_that_never_had_a_scraper_is_recorded_each_minute() {
    let rig = Rig::start("history: {}");
    assert_eq!(rig.wait(60), 0);
    assert_eq!(rig.wait(600), 10);
    assert_eq!(read(&rig.exporter, "m_total").unwrap()[0].samples.len(), 10);
}

#[test]
fn a_job_whose_targets_are_scraped_by_name_does_not_scrape_them_all() {
    let rig = Rig::start("history: {}");
    rig.exporter.get(&format!("/metrics/a?target={}", rig.target.address)).has(200, "");
    assert_eq!(rig.wait(400), 0);
}
