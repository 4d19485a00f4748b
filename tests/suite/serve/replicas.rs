//! Replicas as processes, with a stand-in for the API server. Failures are in the end-to-end tests.

use serde_json::json;

use super::{MERGE, SENT, sent};
use crate::support::api_server::ApiServer;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::{self, Page};
use crate::support::pki::Authority;
use crate::support::recorded::read;
use crate::support::target::Target;

const HOLDER: &str = "promprune_replica_holder";

fn replica(folder: Folder, api: &ApiServer, top_keys: &str, job_keys: &str) -> Exporter {
    let job = job(&format!("rules: [r.yaml], {job_keys}"));
    let config = format!("replicas: {{lease: l, kubeconfig_file: kube}}\n{top_keys}\n{job}");
    folder.with("kube", api.kubeconfig()).with("r.yaml", MERGE).serve(&config)
}

fn plain_replica(api: &ApiServer, top_keys: &str, job_keys: &str) -> Exporter {
    let exporter = replica(Folder::new(), api, top_keys, job_keys);
    eventually("it is ready", || exporter.get("/-/ready").status == 200);
    exporter
}

fn wait_until_holder(exporter: &Exporter) {
    eventually("it holds the lease", || exporter.log().contains("this replica holds the lease"));
}

fn stop(exporter: &mut Exporter) {
    exporter.signal("TERM");
    assert!(exporter.wait().success(), "{}", exporter.log());
}

#[test]
fn every_way_of_asking_gives_the_holders_totals_through_a_hand_over() {
    let api = ApiServer::start();
    let target = Target::serving(&sent(1000));
    let keys = format!("targets: [{}]", target.yaml());
    let mut holder = plain_replica(&api, "", &keys);
    wait_until_holder(&holder);
    let standby = plain_replica(&api, "", &keys);
    let totals = |exporter: &Exporter, count| {
        target.serve(&sent(count));
        let requests = [
            exporter.request("/metrics/a").header("accept-encoding", "gzip"),
            exporter.request(&format!("/metrics?target={}", target.address)),
            exporter.through(&format!("http://{}/metrics", target.address)),
        ];
        requests.map(|request| Page::of(request).value(SENT))
    };
    assert_eq!(totals(&holder, 1000), [Some(0.0); 3]);
    assert_eq!(totals(&standby, 1010), [Some(10.0); 3]);
    standby.get("/metrics?target=127.0.0.1:1").has(403, "neither lists nor allows");
    standby.get("/").has(200, "stands by");
    assert_eq!((holder.own(HOLDER), standby.own(HOLDER)), (Some(1.0), Some(0.0)));

    stop(&mut holder);
    assert_eq!(totals(&standby, 1050), [Some(50.0); 3]);
    assert_eq!(standby.own(HOLDER), Some(1.0));
}

#[test]
fn replicas_work_behind_client_certificates_and_passwords_and_their_port_is_closed_to_others() {
    let api = ApiServer::start();
    let target = Target::serving(&sent(1000));
    let authority = Authority::new("ca");
    let web = json!({
        "tls_server_config": {"cert_file": "cert", "key_file": "key", "client_ca_file": "ca"},
        "basic_auth_users": {"prometheus": bcrypt::hash("secret", 4).unwrap()},
    });
    let start = || {
        let issued = authority.issue("127.0.0.1");
        let folder = Folder::new().with("cert", issued.certificate).with("key", issued.key);
        replica(
            folder.with("ca", authority.pem()),
            &api,
            &format!("web: {web}"),
            &format!("targets: [{}]", target.yaml()),
        )
    };
    let issued = authority.issue("prometheus");
    let client = http::client()
        .tls_certs_only([reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap()])
        .identity(reqwest::Identity::from_pem((issued.certificate + &issued.key).as_bytes()).unwrap());
    let client = client.build().unwrap();
    let ask = |exporter: &Exporter, password, count| {
        target.serve(&sent(count));
        Page::of(client.get(format!("{}/metrics", exporter.url)).basic_auth("prometheus", Some(password)))
    };
    let mut holder = start();
    wait_until_holder(&holder);
    let standby = start();
    assert_eq!(ask(&holder, "secret", 1000).value(SENT), Some(0.0));
    assert_eq!(ask(&standby, "secret", 1010).value(SENT), Some(10.0));
    ask(&standby, "wrong", 1010).has(401, "password");

    let port = api.record()["holder"]["address"].as_str().unwrap().to_owned();
    let trusting = http::client().tls_danger_accept_invalid_certs(true).build().unwrap();
    for scheme in ["http", "https"] {
        assert!(trusting.get(format!("{scheme}://{port}/v1/checkpoint")).send().is_err());
    }
    stop(&mut holder);
    assert_eq!(ask(&standby, "secret", 1050).value(SENT), Some(50.0));
}

#[test]
fn a_replica_that_is_not_listed_in_the_holders_lease_is_refused() {
    let api = ApiServer::start();
    let other_api = ApiServer::start();
    let target = Target::serving(&sent(1000));
    let keys = format!("targets: [{}]", target.yaml());
    let holder = plain_replica(&api, "", &keys);
    wait_until_holder(&holder);
    // As after a restore of another cluster's objects: a copy of the Lease names this holder.
    other_api.set_record(&api.record());
    let stranger = plain_replica(&other_api, "", &keys);
    assert_eq!(stranger.get("/metrics").has(200, "backlog").value(SENT), None);
    assert_eq!(holder.own(r#"promprune_replica_answers_total{source="own"}"#), Some(0.0));
}

#[test]
fn a_standby_fetches_nothing_in_the_background_until_it_takes_over() {
    let api = ApiServer::start();
    let first = Target::serving(&sent(1));
    let second = Target::serving(&sent(1));
    let mut holder = plain_replica(&api, "", &format!("targets: [{}], interval: 1s", first.yaml()));
    wait_until_holder(&holder);
    let _standby = plain_replica(&api, "", &format!("targets: [{}], interval: 1s", second.yaml()));
    let fetches = first.requests().len();
    eventually("the holder fetches", || first.requests().len() >= fetches + 3);
    assert!(second.requests().is_empty());
    stop(&mut holder);
    eventually("the successor fetches", || !second.requests().is_empty());
}

#[test]
fn the_only_replica_hands_over_to_itself_through_its_state_dir() {
    let api = ApiServer::start();
    let state = Folder::new();
    let target = Target::serving("");
    let state_dir = format!("state_dir: '{}'", state.path("").display());
    let run = |counts: [u64; 2]| {
        let mut exporter = plain_replica(&api, &state_dir, &format!("targets: [{}]", target.yaml()));
        wait_until_holder(&exporter);
        let totals = counts.map(|count| {
            target.serve(&sent(count));
            exporter.get("/metrics").value(SENT).unwrap()
        });
        stop(&mut exporter);
        totals
    };
    assert_eq!(run([1000, 1010]), [0.0, 10.0]);
    let first_checkpoint = std::fs::read(state.path("checkpoint")).unwrap();
    assert_eq!(run([1020, 1030]), [20.0, 30.0]);
    // As from a backup. The Lease shows that it is not the last holder's.
    state.write("checkpoint", first_checkpoint);
    assert_eq!(run([1040, 1045]), [0.0, 5.0]);
}

#[test]
fn with_no_api_server_all_but_merged_counters_is_served() {
    let api = ApiServer::start();
    let target = Target::serving(&(sent(1000) + "passed_total 5\n"));
    api.set_down(true);
    let exporter = plain_replica(&api, "", &format!("targets: [{}]", target.yaml()));
    assert_eq!(exporter.get("/metrics").has(200, "backlog").has(200, "passed_total 5\n").value(SENT), None);
    exporter.get("/").has(200, "cannot get leases");
    api.set_down(false);
    eventually("the counters come", || exporter.get("/metrics").value(SENT) == Some(0.0));
}

fn with_history(api: &ApiServer, target: &Target) -> Exporter {
    plain_replica(
        api,
        "state_dir: state",
        &format!("targets: [{}], history: {{min_interval: 0s}}", target.yaml()),
    )
}

fn rounds(exporter: &Exporter) -> Result<usize, (u16, String)> {
    Ok(read(exporter, "up")?.iter().map(|series| series.values().count()).sum())
}

#[test]
fn history_goes_from_one_empty_disk_to_the_next_and_a_killed_holder_is_not_passed_over() {
    let api = ApiServer::start();
    let target = Target::serving(&sent(1));
    let mut holder = with_history(&api, &target);
    wait_until_holder(&holder);
    for generation in 1..=3 {
        holder.get("/metrics").has(200, SENT);
        let standby = with_history(&api, &target);
        standby.get("/metrics").has(200, SENT);
        assert_eq!([rounds(&standby), rounds(&holder)], [Ok(3 * generation - 1), Ok(3 * generation - 1)]);
        standby.get("/").has(200, "Other replicas in reach: 1");
        holder.get("/metrics").has(200, SENT);
        stop(&mut holder);
        holder = standby;
        wait_until_holder(&holder);
    }
    let standby = with_history(&api, &target);
    assert_eq!(rounds(&standby), Ok(9));
    // So that the standby cannot take the lease.
    api.set_down(true);
    holder.signal("KILL");
    holder.wait();
    assert!(rounds(&standby).unwrap_err().1.contains("history may lack rounds of the replica at 127.0.0.1"));
}

#[test]
fn a_replica_that_has_never_read_the_lease_does_not_answer_from_history_as_if_it_were_alone() {
    let api = ApiServer::start();
    api.set_down(true);
    let replica = with_history(&api, &Target::serving(&sent(1)));
    assert!(rounds(&replica).unwrap_err().1.contains("cannot use the lease"));
    api.set_down(false);
    eventually("it answers", || rounds(&replica).is_ok());
}

#[test]
fn the_record_in_the_lease_has_the_keys_that_release_0_2_has() {
    let api = ApiServer::start();
    wait_until_holder(&with_history(&api, &Target::serving("")));
    let record = api.record();
    let mut keys = Vec::from_iter(record.as_object().unwrap().keys());
    keys.sort();
    assert_eq!(keys, ["holder", "members", "predecessor", "released", "renewals"]);
    assert_eq!(record["members"], json!([record["holder"]["key"]]));
}
