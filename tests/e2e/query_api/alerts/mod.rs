//! Alerts fire and resolve in a vmalert that asks promprune as they do on a raw store, and no fault resolves one.

mod brokers;
mod rig;
mod service;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::store::{Kind, with_each_store};
use crate::harness::{Vmalert, eventually_ok, now};
use crate::support::clock::Disk;
use rig::Rig;

const RULES: usize = 15;
/// Seconds. A fault that lasts so long leaves the rules' windows without samples.
const OVER_A_WINDOW: f64 = 17.0;

/// By its labels, since when each alert is active. One that resolves and fires again has a new time.
type Alerts = BTreeMap<String, String>;

struct State {
    alerts: Alerts,
    firing_rules: BTreeSet<String>,
    /// Why rules could not be evaluated the last time.
    errors: Vec<String>,
}

impl State {
    fn of(vmalert: &Vmalert) -> State {
        let mut state = State { alerts: Alerts::new(), firing_rules: BTreeSet::new(), errors: Vec::new() };
        for rule in vmalert.rules() {
            if rule["health"] != "ok" {
                state.errors.push(format!("{}: {}", rule["name"], rule["lastError"]));
            }
            if rule["state"] == "firing" {
                state.firing_rules.insert(rule["name"].to_string());
            }
            let alerts = rule["alerts"].as_array().into_iter().flatten();
            let entry = |alert: &Value| (alert["labels"].to_string(), alert["activeAt"].to_string());
            state.alerts.extend(alerts.filter(|alert| alert["state"] != "inactive").map(entry));
        }
        state
    }
}

/// Waits until so many rules fire on the raw store, and the same alerts through promprune.
#[track_caller]
fn wait_for_the_raw_alerts(rig: &Rig, firing_rules: usize, alerts: usize) -> Alerts {
    eventually_ok(|| {
        let [raw, ours] = [&rig.raw_vmalert, &rig.vmalert].map(State::of);
        let is_settled = |state: &State| {
            state.errors.is_empty()
                && state.firing_rules.len() == firing_rules
                && state.alerts.len() == alerts
        };
        if is_settled(&raw) && is_settled(&ours) && raw.alerts.keys().eq(ours.alerts.keys()) {
            return Ok(ours.alerts);
        }
        Err(format!("{alerts} alerts. Raw: {:#?}\nOurs: {:#?}\n{:#?}", raw.alerts, ours.alerts, ours.errors))
    })
}

/// Demands that the alerts stay as they are, for at least so many seconds and until `is_over` holds.
#[track_caller]
fn hold(rig: &Rig, alerts: &Alerts, what: &str, seconds: f64, is_over: impl Fn(&State) -> bool) {
    let end = now() + seconds;
    eventually_ok(|| {
        let state = State::of(&rig.vmalert);
        let [before, after] = [alerts, &state.alerts].map(BTreeSet::from_iter);
        let resolved = Vec::from_iter(before.difference(&after));
        let fired = Vec::from_iter(after.difference(&before));
        assert!(before == after, "with {what}, these resolved: {resolved:#?}\nThese fired: {fired:#?}");
        if now() >= end && is_over(&state) { Ok(()) } else { Err(format!("{what}: {:#?}", state.errors)) }
    });
}

fn alerts_fire_and_resolve_as_on_a_raw_store(kind: Kind) {
    let has_errors = |state: &State| !state.errors.is_empty();
    let is_healthy = |state: &State| state.errors.is_empty();
    let mut rig = Rig::start(kind);
    wait_for_the_raw_alerts(&rig, 0, 0);

    rig.brokers.set_incident(true);
    let alerts = wait_for_the_raw_alerts(&rig, RULES, 30);

    rig.replicas.iter().for_each(|replica| replica.clock.set_disk(Disk::Full));
    hold(&rig, &alerts, "history failing", OVER_A_WINDOW, has_errors);
    rig.replicas.iter().for_each(|replica| replica.clock.set_disk(Disk::Healthy));
    hold(&rig, &alerts, "history back", 0.0, is_healthy);

    rig.kill_store();
    hold(&rig, &alerts, "the store down", OVER_A_WINDOW, has_errors);
    rig.start_store();
    hold(&rig, &alerts, "the store back", 0.0, is_healthy);

    rig.kill_holder();
    let has_taken_over = || rig.replicas[0].exporter.own("promprune_replica_holder") == Some(1.0);
    hold(&rig, &alerts, "the holder gone", 0.0, |_| has_taken_over());
    hold(&rig, &alerts, "a new holder", 6.0, is_healthy);

    rig.brokers.set_incident(false);
    wait_for_the_raw_alerts(&rig, 0, 0);
}

/// One test for both stores, since it mostly waits.
#[test]
fn alerts_fire_and_resolve_as_on_a_raw_store_and_no_fault_resolves_one() {
    with_each_store(alerts_fire_and_resolve_as_on_a_raw_store);
}
