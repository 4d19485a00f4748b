//! Flink: a job that reads from Kafka and writes to it, with checkpoints and a restart of its tasks.

mod cluster;
mod tasks;

use std::collections::BTreeSet;
use std::env;
use std::process::Command;

use crate::kafka;
use crate::kafka::cluster::Agent;
use crate::process::run_folder;
use crate::rig::{Labels, Moment, Rig};
use cluster::Cluster;
use tasks::TASK;

/// Set in the copy of this program that runs inside the network namespace.
const ISOLATED: &str = "PROMPRUNE_LAB_ISOLATED";

/// Flink's reporter listens on every interface and has no setting against it. So this test
/// downloads what it needs, and then runs itself again where loopback is the only interface.
#[test]
fn job_with_restart() {
    if env::var_os(ISOLATED).is_some() {
        return run();
    }
    cluster::install();
    kafka::cluster::jars();
    let status = Command::new("unshare")
        .args(["--net", "--map-root-user", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", "flink::job_with_restart", "--nocapture"])
        .env(ISOLATED, "1")
        .status()
        .expect("the Flink lab needs unshare on the PATH");
    assert!(status.success(), "{status}");
}

fn run() {
    let folder = run_folder("flink");
    let kafka = kafka::cluster::Cluster::start(&folder, &[None]);
    kafka.create_topic("orders", 8);
    kafka.create_topic("counts", 2);
    let _producing = kafka.produce(None);
    // Each TaskManager holds two consumers and two producers, which the agent exports.
    let agents = ["clients", "clients"].map(Agent::new);
    let flink = Cluster::start(&folder, &agents, &kafka.address);

    let urls: Vec<_> = flink.urls.iter().map(String::as_str).collect();
    let mut rig = Rig::start(&folder.join("tasks"), &urls, &["flink"]);
    let mut clients =
        Rig::start(&folder.join("clients"), &[&agents[0].url, &agents[1].url], &["kafka-clients"]);
    let before = rig.scrape();
    let running = rig.scrape();
    rig.compare("flink", before, running, &tasks::checks(&rig, running));
    let clients_before = clients.scrape();
    let clients_running = clients.scrape();
    let checks = kafka::clients::checks(&clients, clients_running);
    clients.compare("kafka-clients", clients_before, clients_running, &checks);

    flink.restart_tasks();
    let restarted = rig.scrape();
    rig.compare("flink", running, restarted, &tasks::checks(&rig, restarted));
    assert_no_new_series(&rig, "flink", "flink:flink_.+", running, restarted);
    let read = format!("sum(flink:{TASK}operator_numRecordsIn)");
    assert!(rig.value(&read, running) > 0.0, "the job read nothing");
    assert!(rig.value(&read, restarted) >= rig.value(&read, running));

    let clients_restarted = clients.scrape();
    assert_no_new_series(
        &clients,
        "kafka-clients",
        "kafka_clients:kafka_.+",
        clients_running,
        clients_restarted,
    );
}

fn assert_no_new_series(rig: &Rig, pack: &str, served: &str, before: Moment, after: Moment) {
    let new = |names: &str| -> Vec<Labels> {
        let at =
            |moment| rig.query(&format!("{{__name__=~\"{names}\"}}"), moment).into_iter().map(|row| row.0);
        let known: BTreeSet<_> = at(before).collect();
        at(after).filter(|labels| !known.contains(labels)).collect()
    };
    let raw = new(served.split_once(':').unwrap().1).len();
    assert!(raw > 0, "the restart changed no raw series");
    assert_eq!(new(served), [], "the {pack} pack serves new series after a restart");
    println!("{pack}: a restart made {raw} new raw series, and none that the pack serves");
}
