//! Each kind of flood, sudden and slow.

use std::fmt::Write;
use std::ops::Range;

use promprune::engine::Options;

use super::watch::{Samples, Watch, samples};
use crate::engine::job::Job;
use crate::support::flood::{Flood, body};
use crate::support::seeds;

const BUDGET: usize = 1000;
const MERGED: &str = "rules: [{aggregate: [mq_subscription_*, mq_topic_*], without: [instance]}]";

/// What is served of the series outside any flood is what it would be with no budget and no flood.
struct Flooded {
    watch: Watch,
    calm: Job,
    flood: Flood,
    round: usize,
}

impl Flooded {
    fn new(rules: &str, flood: Flood) -> Flooded {
        let mut flooded =
            Flooded { watch: Watch::new(rules, BUDGET), calm: Job::new(rules), flood, round: 0 };
        flooded.scrape(0..0);
        flooded.scrape(0..0);
        flooded
    }

    #[track_caller]
    fn scrape(&mut self, members: Range<usize>) -> Samples {
        self.round += 1;
        let served = self.watch.scrape(&body(self.round, self.flood, members)).clone();
        for (series, value) in samples(&self.calm.text(&body(self.round, self.flood, 0..0))) {
            assert_eq!(
                served.get(&series),
                Some(&value),
                "{series} in round {} of {:?}",
                self.round,
                self.flood
            );
        }
        served
    }

    /// Where little room is left, the fold may take further labels.
    fn has_its_finding(&self) -> bool {
        let [metric, label, within] = self.flood.finding();
        matches!(self.watch.findings()[..], [found] if [found[0], found[2]] == [metric, within] && found[1].starts_with(label))
    }
}

fn with_each_flood(test: impl Fn(Flooded)) {
    for rules in ["", MERGED] {
        Flood::ALL.into_iter().for_each(|flood| test(Flooded::new(rules, flood)));
    }
}

#[test]
fn a_sudden_flood_is_one_finding_from_its_first_scrape_and_is_lifted_an_hour_after_its_last() {
    with_each_flood(|mut job| {
        for round in 0..6 {
            job.scrape(round * 300..round * 300 + 900);
            assert_eq!(job.watch.findings(), [job.flood.finding()]);
            if round == 3 {
                job.watch.restart();
            }
        }
        for minute in 0..=61 {
            if minute == 30 {
                job.watch.restart();
            }
            assert_eq!(job.watch.findings(), [job.flood.finding()], "after {minute} minutes");
            job.scrape(5000..5002);
        }
        assert_eq!(job.watch.findings(), [[""; 3]; 0]);
        assert!(job.scrape(5000..5002).keys().all(|series| !series.contains("__other__")));
    });
}

#[test]
fn a_slow_flood_is_folded_when_it_reaches_the_budget() {
    with_each_flood(|mut job| {
        for round in 0..80 {
            job.scrape(0..round * 11);
        }
        assert!(job.has_its_finding(), "{:?}", job.watch.report.findings);
    });
}

#[test]
fn churn_that_is_never_large_is_folded_and_stays_so() {
    with_each_flood(|mut job| {
        job.watch.job.interval *= 3;
        job.calm.interval *= 3;
        let mut folded_rounds = 0;
        for round in 0..130 {
            job.scrape(round * 30..round * 30 + 45);
            folded_rounds += job.watch.findings().len();
            // Names leave no trace of their churn, so that fold is tried again.
            let stays = folded_rounds > 0 && job.flood != Flood::Names;
            assert!(!stays || job.has_its_finding(), "{:?}", job.watch.report.findings);
        }
        assert!(folded_rounds > 20, "{:?}: {folded_rounds}", job.flood);
    });
}

#[test]
fn a_new_topic_gets_its_series_after_a_flood_has_used_up_the_room() {
    for members in [|round: usize| 0..round * 11, |round: usize| round * 30..round * 30 + 45] {
        let mut job = Flooded::new("", Flood::Subscriptions);
        (0..80).for_each(|round| drop(job.scrape(members(round))));
        let new = r#"mq_subscription_backlog{namespace="n0",subscription="c",topic="new"}"#;
        let body = format!("{}{new} 4\n", body(job.round + 1, job.flood, members(80)));
        assert_eq!(job.watch.scrape(&body).get(new), Some(&4.0));
    }
}

#[test]
fn the_promises_hold_through_any_mix_of_floods_restarts_and_budgets() {
    for seed in seeds(0..6) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut watch = Watch::new(["", MERGED][seed as usize % 2], random.usize(150..1500));
        watch.job.interval *= 7;
        watch.may_lose_an_increase = true;
        let mut members = [const { 0..0 }; 5];
        for round in 0..60 {
            let names = members[4].len();
            let changed = &mut members[random.usize(..5)];
            match random.u8(..12) {
                0 => watch.restart(),
                1 => watch.set_budget(random.usize(150..1500) + names),
                2..=4 => *changed = changed.end..changed.end,
                5..=8 => changed.end += random.usize(..40),
                _ => *changed = changed.end..changed.end + random.usize(..400),
            }
            let floods = Flood::ALL
                .into_iter()
                .zip(members.clone())
                .map(|(flood, members)| body(round, flood, members));
            let mut text = "# TYPE mq_topic_wait histogram\n".to_owned();
            let all: std::collections::BTreeSet<String> =
                floods.flat_map(|body| Vec::from_iter(body.lines().skip(1).map(String::from))).collect();
            all.iter().for_each(|line| writeln!(text, "{line}").unwrap());
            println!("seed {seed}, round {round}, budget {}: {members:?}", watch.budget);
            watch.scrape(&text);
        }
    }
}

fn pulsar_topics(real: usize, empty: Range<usize>, subscriptions: Range<usize>) -> String {
    let mut body = String::new();
    let real = (0..real).map(|topic| (format!("real-{topic}"), topic + 1, usize::from(topic % 15 == 0)));
    for (topic, rate, backlog) in real.chain(empty.map(|topic| (format!("empty-{topic}"), 0, 0))) {
        let labels = format!("namespace=\"a/b\",topic=\"{topic}\"");
        writeln!(body, "pulsar_rate_in{{{labels}}} {rate}\npulsar_msg_backlog{{{labels}}} {backlog}")
            .unwrap();
        writeln!(body, "pulsar_subscription_back_log{{{labels},subscription=\"s\"}} {backlog}").unwrap();
    }
    for id in subscriptions {
        writeln!(
            body,
            "pulsar_subscription_back_log{{namespace=\"a/b\",topic=\"real-0\",subscription=\"x{id}\"}} 1"
        )
        .unwrap();
    }
    body
}

#[test]
fn pulsar_top_keeps_its_size_and_its_real_topics_without_a_budget() {
    let mut job = Job::with("rules: [use: pulsar-top]", Options::default());
    let calm = samples(&job.text(&pulsar_topics(600, 0..0, 0..0)));
    let flooded = samples(&job.text(&pulsar_topics(600, 0..2000, 0..20_000)));
    let other = r#"pulsar_subscription_back_log{namespace="a/b",subscription="__other__",topic="real-0"}"#;
    assert_eq!((flooded.len(), flooded.get(other)), (calm.len() + 1, Some(&20_000.0)));
    assert!(calm.keys().all(|series| flooded.contains_key(series)));

    let mut started_in_a_flood = Job::with("rules: [use: pulsar-top]", Options::default());
    assert!(!started_in_a_flood.text(&pulsar_topics(600, 0..2000, 0..0)).contains("empty-"));
}
