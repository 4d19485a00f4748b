//! A job that is larger than its budget from the start.

use std::sync::Arc;

use promprune::engine::{Framing, TargetLabels};

use super::watch::{Watch, options, samples};
use crate::engine::job::{DOWN, Job, read, text};
use crate::support::flood::{Flood, body};

fn large(round: usize) -> String {
    body(round, Flood::Topics, 0..100)
}

#[test]
fn under_the_budget_nothing_changes() {
    let [mut without, mut exact] = [Job::new(""), Job::with("", options(365))];
    for round in 0..3 {
        let body = body(round, Flood::Names, 0..0);
        assert_eq!(exact.text(&body), without.text(&body));
    }
}

#[test]
fn folds_stay_while_the_input_does_and_follow_a_new_budget() {
    let mut watch = Watch::new("", 200);
    let first = watch.scrape(&large(0)).len();
    let folds = watch.report.folds.clone();
    assert!((150..=180).contains(&first), "{first}");
    for round in 1..200 {
        if round == 100 {
            watch.restart();
        }
        assert_eq!(watch.scrape(&large(round)).len(), first);
        assert_eq!(watch.report.folds, folds);
    }
    for (round, budget) in [(200, 100), (203, 600), (206, 2000)] {
        watch.set_budget(budget);
        let sizes = [0, 1, 2].map(|later| watch.scrape(&large(round + later)).len());
        assert!(sizes[2] > budget / 2, "{sizes:?} of {budget}");
    }
    assert_eq!(watch.report.folds, []);
}

#[test]
fn folds_are_chosen_anew_once_their_kept_values_have_gone() {
    let pods = |first: usize| {
        String::from_iter((first..first + 500).map(|pod| format!("mq_topic_backlog{{pod=\"{pod}\"}} 1\n")))
    };
    let mut watch = Watch::new("", 110);
    assert_eq!(watch.scrape(&pods(0)).len(), 90);
    let sizes = Vec::from_iter((0..63).map(|_| watch.scrape(&pods(500)).len()));
    assert_eq!(sizes[59..], [1, 1, 90, 90]);
}

#[test]
fn the_least_budget_that_an_error_gives_is_enough_and_no_less_is() {
    let least = |budget| {
        let (_, snapshot) = Job::with("", options(budget)).read(large(0).as_bytes(), Framing::Text).unwrap();
        let error = snapshot.report().budget.too_small;
        assert_eq!(error.is_some(), snapshot.series().next().is_none());
        error.map(|error| error.least)
    };
    assert_eq!([1, 17, 18].map(least), [Some(18), Some(18), None]);
}

#[test]
fn what_the_stores_rules_read_is_folded_last_even_if_that_is_learnt_later() {
    let mut job = Job::with("", options(400));
    let mut backlogs = |protected: &[&str]| {
        let mut round = job.start_round();
        round.inform_budget(0, Arc::new(protected.iter().map(ToString::to_string).collect()));
        let staged = read(&round, "", &TargetLabels::default(), &large(0)).unwrap();
        let served = text(&job.engine.commit(round, [staged], job.now));
        served.matches("\nmq_topic_backlog{").count()
    };
    assert!(backlogs(&[]) < 100);
    assert_eq!(backlogs(&["mq_topic_backlog"]), 140);
}

#[test]
fn each_metric_is_folded_by_its_own_merge_and_quantiles_are_left_out() {
    let rules = "metrics: [{match: age, merge: max}]\nrules: [keep: 'size{n=\"0\"}']";
    let series =
        |n| format!("age{{n=\"{n}\"}} {n}\nsize{{n=\"{n}\"}} 1\npause{{n=\"{n}\",quantile=\"0.9\"}} 1\n");
    let served = samples(&Job::with(rules, options(13)).text(&String::from_iter((0..20).map(series))));
    assert_eq!(served, samples("age{n=\"__other__\"} 19\nsize{n=\"__other__\"} 20"));
}

#[test]
fn a_target_that_returns_gets_its_series_back_from_a_flood_that_took_the_room() {
    let mut job = Job::with("", options(1000));
    let calm = body(0, Flood::Subscriptions, 0..0);
    let flood = body(0, Flood::Subscriptions, 0..250);
    let before = samples(&text(&job.round(&[&*calm, &calm])));
    assert_eq!(job.round(&[&*flood, DOWN]).report().series_out, 865);
    let after = samples(&text(&job.round(&[&*flood, &calm])));
    assert!(after.len() < 1000 && before.keys().all(|series| after.contains_key(series)), "{}", after.len());
}
