//! Parameters, credentials, the paths that are passed on, and what the status page shows.

use serde_json::json;

use super::store::{Samples, Store};
use super::world::{Response, Story, World};
use crate::support::eventually;
use crate::support::exporter::{Folder, job};
use crate::support::http::{self, Page};
use crate::support::target::Target;

#[test]
fn parameters_are_read_and_refused_as_by_prometheus() {
    let world = World::new(&Story::default());
    let time = promprune::history::Timestamp(world.time(100)).to_string();
    let limited = world.get("query", &[("query", "q_size"), ("time", &time), ("limit", "2")]);
    assert_eq!(
        Vec::from_iter(limited.series().iter().map(|series| series.samples[0].0)),
        [world.time(100); 2]
    );
    limited.warns("results truncated due to limit");
    let later = (world.time(100) / 1000 + 30).to_string();
    assert!(
        world
            .get("query", &[("query", "q_size"), ("time", &later), ("lookback_delta", "10s")])
            .series()
            .is_empty()
    );
    for (path, parameters, cause) in [
        (
            "query",
            &[("query", "up"), ("time", "noon")][..],
            r#"invalid parameter "time": cannot parse "noon""#,
        ),
        ("query", &[("query", "up"), ("limit", "-1")], r#"invalid parameter "limit""#),
        ("query", &[("query", "q_size"), ("extra_label", "team=a")], "history cannot apply it"),
        (
            "query_range",
            &[("query", "up"), ("start", "2"), ("end", "1"), ("step", "1")],
            "end timestamp must not be before",
        ),
        ("query_range", &[("query", "up"), ("start", "1"), ("end", "2"), ("step", "0")], "zero or negative"),
        ("series", &[], "no match[] parameter"),
        ("labels", &[("match[]", "sum(up)")], "it is not a selector"),
    ] {
        world.get(path, parameters).fails(400, cause);
    }
}

#[test]
fn a_large_answer_and_a_list_of_all_values_get_through() {
    let world = World::new(&Story::default());
    let all = Vec::from_iter((0..50_000).map(|n| format!("persistent://shop/prod/t{n}"))).join("|");
    let times =
        crate::support::promql::Times::Range { start: world.time(70), end: world.time(110), step: 500 };
    assert_eq!(
        world.source_of_raw_answer(&format!("q_size{{topic=~'({all}|plain0|plain1)'}} / 7"), times),
        "history"
    );
}

#[test]
fn only_what_reads_is_passed_on_and_it_has_the_caller_s_credentials() {
    let world = World::new(&Story::default());
    assert_eq!(world.get("status/buildinfo", &[]).json["data"]["version"], "3.5.0");
    for path in [
        "status/config",
        "admin/tsdb/delete_series",
        "write",
        "label/%2e%2e/values",
        "label/a/../../status/config/values",
    ] {
        let request = http::client().build().unwrap().post(format!("{}/api/v1/{path}", world.exporter.url));
        assert_eq!(Page::of(request).status, 404, "{path}");
    }
    let request = world.exporter.request("/api/v1/query?query=q_lag&dedup=false").header("Cookie", "secret");
    assert_eq!(
        Response::of(Page::of(request.bearer_auth("token").header("X-Scope-OrgID", "team"))).source,
        "history"
    );
    let contents = world.store.contents();
    let asked = contents
        .requests
        .iter()
        .find(|asked| asked.parameters.contains(&("dedup".into(), "false".into())))
        .unwrap();
    let header = |name| asked.headers.get(name).map(|value| value.to_str().unwrap());
    assert_eq!(
        ["authorization", "x-scope-orgid", "cookie"].map(header),
        [Some("Bearer token"), Some("team"), None]
    );
}

#[test]
fn credentials_of_its_own_need_a_listener_that_asks_for_some() {
    let world = World::new(&Story::default());
    let own =
        format!("prometheus: {{url: '{}', authorization: {{credentials: hunter2}}}}\n", world.store.address);
    let jobs = job("allow: [127.0.0.1]");
    for (prometheus, cause) in [
        (own.as_str(), "whoever reaches promprune"),
        ("prometheus: {url: 'http://u:hunter2@p'}\n", "no user"),
    ] {
        let folder = Folder::new().with("config.yaml", format!("{prometheus}{jobs}"));
        let error =
            String::from_utf8(folder.command().args(["--config", "config.yaml"]).output().unwrap().stderr)
                .unwrap();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    let web = format!("web: {{basic_auth_users: {{ann: '{}'}}}}\n", bcrypt::hash("pass", 4).unwrap());
    let exporter = Folder::new().serve(&format!("{own}{web}{jobs}"));
    exporter.get("/api/v1/query?query=node_load").has(401, "password");
    Page::of(exporter.request("/api/v1/query?query=node_load").basic_auth("ann", Some("pass")))
        .has(200, "node_load");
    let contents = world.store.contents();
    let asked = contents
        .requests
        .iter()
        .rfind(|asked| asked.parameters.iter().any(|(_, value)| value == "node_load"));
    assert_eq!(asked.unwrap().headers["authorization"], "Bearer hunter2");
}

#[test]
fn a_job_s_only_target_has_the_same_instance_in_the_store_as_in_history() {
    let store = Store::start(Samples::default());
    let target = Target::serving("x 1\n");
    let jobs = job(&format!("targets: ['{}']", target.address));
    Folder::new().serve(&jobs).get("/metrics").has(200, "\nx 1\n");
    let exporter = Folder::new().serve(&format!("prometheus: {{url: '{}'}}\n{jobs}", store.address));
    exporter.get("/metrics").has(200, &format!("\nx{{instance=\"{}\"}} 1\n", target.address));
}

#[test]
fn a_store_that_is_a_promprune_is_an_error() {
    let world = World::new(&Story { has_store: false, ..Story::default() });
    let exporter = Folder::new().serve(&format!(
        "prometheus: {{url: '{}'}}\n{}",
        world.exporter.url,
        job("allow: [127.0.0.1]")
    ));
    exporter.get("/api/v1/query?query=1").has(400, "it must be the URL of the store");
}

#[test]
fn the_status_page_has_the_queries_to_look_at_and_the_store_s_affected_rules() {
    let world = World::new(&Story::default());
    let rules = json!([
        {"name": "<b>Partition</b>", "query": "q_backlog{topic='orders-partition-0'} > 5"},
        {"name": "Total", "query": "sum(q_size) > 5"},
        {"name": "Fine", "query": "sum(q_backlog) > node_load"},
        {"name": "InVmalert", "query": "q_size > 5", "datasourceType": "prometheus"},
    ]);
    world.store.contents().rule_groups = vec![json!({"name": "queue", "rules": rules})];
    world.exporter.signal("HUP");
    eventually("the rules are checked", || world.exporter.own("promprune_affected_rules") == Some(2.0));
    world.ask("q_size{topic!='<script>'}", world.range(0, 100));
    world.ask("sum(q_size)", world.now());
    world.get("query", &[("query", "q_lag"), ("time", "noon")]);
    let page = world
        .exporter
        .get("/")
        .has(200, "Partition&#60;/b&#62;")
        .has(200, "this is not the raw answer")
        .has(200, "cannot parse");
    assert!(
        !page.text.contains("<script>'")
            && !page.text.contains("InVmalert")
            && !page.text.contains("sum(q_size)")
    );
    let count = |labels| world.exporter.own(&format!("promprune_queries_total{{{labels}}}"));
    let all = [
        r#"outcome="warned",source="history+stored""#,
        r#"outcome="exact",source="rewritten""#,
        r#"outcome="refused",source="none""#,
    ];
    assert_eq!(all.map(count), [Some(1.0); 3]);
}
