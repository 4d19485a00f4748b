//! Queries from a mock Grafana and a mock Prometheus, and samples from a job's own targets.
//!
//! The mock Grafana follows its documented HTTP API: a bearer token, `page` from 1, and errors as `message`.

use serde_json::{Value, json};

use super::run::{dashboard, read, run, run_with};
use crate::support::exporter::Folder;
use crate::support::pki::Authority;
use crate::support::target::{Target, ok, response};

const TOKEN: &str = "glsa_secret";
const CHECK: &str = "check --rules rules.yaml --targets separate --sample - --format json --queries";

fn folder() -> Folder {
    let rules = "rules: [{aggregate: size, by: [], as: all_*}]";
    Folder::new().with("scrape.prom", "size{topic=\"a\"} 1\nsize{topic=\"b\"} 1\n").with("rules.yaml", rules)
}

/// A server that answers with a status and JSON, given the path with its query and whether the token came.
fn server(answer: impl Fn(&str, bool) -> (&'static str, String) + Send + Sync + 'static) -> Target {
    let server = Target::serving("");
    server.script(move |head, out| {
        let (status, body) =
            answer(head.split(' ').nth(1).unwrap(), head.contains(&format!("Bearer {TOKEN}\r\n")));
        out.write_all(&response(status, "Content-Type: application/json\r\n", body))
    });
    server
}

fn grafana() -> Target {
    server(|path, has_token| {
        let found = |body: Value| ("200 OK", body.to_string());
        let error = |status| (status, json!({"message": status}).to_string());
        let library_user = json!({"panels": [{"libraryPanel": {"uid": "shared", "name": "Shared"}}]});
        match path.strip_prefix("/grafana/api/").unwrap_or_default() {
            "health" => found(json!({"database": "ok", "version": "11.0.0"})),
            _ if !has_token => error("401 Unauthorized"),
            "search?type=dash-db&limit=5000&page=1" => found(json!([{"uid": "first"}, {"uid": "private"}])),
            "search?type=dash-db&limit=5000&page=2" => found(json!([{"uid": "../up"}])),
            "search?type=dash-db&limit=5000&page=3" => found(json!([])),
            "dashboards/uid/first" => (
                "200 OK",
                r#"{"meta":{},"dashboard":{"title":"T","panels":[{"targets":[{"expr":"sum(size)"}]}]}}"#
                    .into(),
            ),
            "dashboards/uid/private" => error("403 Forbidden"),
            "dashboards/uid/..%2Fup" => found(json!({"dashboard": library_user})),
            "library-elements/shared" => {
                found(json!({"result": {"model": {"targets": [{"expr": "other"}]}}}))
            }
            "v1/provisioning/alert-rules" => {
                found(json!([{"title": "A", "data": [{"model": {"expr": "size"}}]}]))
            }
            _ => error("404 Not Found"),
        }
    })
}

/// The kind and the verdict of each query.
fn verdicts(report: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(report).unwrap();
    let line = |query: &Value| format!("{} {}", query["kind"], query["verdict"]).replace('"', "");
    report["queries"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn grafana_gives_every_page_of_dashboards_its_library_panels_and_its_alerts() {
    let (grafana, folder) = (grafana(), folder().with("token", format!("\u{feff}{TOKEN}\r\n")));
    let url = format!("http://{}/grafana", grafana.address);
    let (_, by_file, errors) = run(&folder, &format!("{CHECK} {url} --grafana-token-file token"));
    assert_eq!(
        verdicts(&by_file),
        ["panel broken", "file unreadable", "panel unaffected", "alert broken"],
        "{errors}"
    );
    assert!(by_file.contains("HTTP 403") && !by_file.contains(TOKEN), "{by_file}");
    assert_eq!(run_with(&folder, &format!("{CHECK} {url}"), &[("GRAFANA_TOKEN", TOKEN)]).1, by_file);

    let (status, _, errors) = run_with(&folder, &format!("{CHECK} {url}"), &[("GRAFANA_TOKEN", "expired")]);
    assert!(errors.contains("give a token that may view dashboards"), "{errors}");
    assert!(
        status == 1 && errors.contains("HTTP 401") && errors.contains("--grafana-token-file"),
        "{errors}"
    );
    assert!(!errors.contains("expired"), "{errors}");
}

#[test]
fn migrate_only_reads_from_grafana_and_writes_only_under_its_folder() {
    let (grafana, folder) = (grafana(), folder());
    let migrate = format!(
        "migrate --rules rules.yaml --sample - --queries http://{}/grafana/ --out new",
        grafana.address
    );
    run_with(&folder, &migrate, &[("GRAFANA_TOKEN", TOKEN)]);
    assert_eq!(
        read(&folder, "new/first.json"),
        r#"{"title":"T","panels":[{"targets":[{"expr":"sum(all_size)"}]}]}"#
    );
    assert!(folder.path("new/..%2Fup.json").exists() && !folder.path("up.json").exists());
    assert!(grafana.requests().iter().all(|head| head.starts_with("GET ")));
}

#[test]
fn a_saved_ad_hoc_filter_is_judged() {
    let folder = folder().with("rules.yaml", "rules: [{aggregate: size, without: [topic]}]");
    for (filters, verdict) in [
        (json!([]), "panel unaffected"),
        (json!([{"key": "topic", "operator": "=", "value": "a"}]), "panel broken"),
    ] {
        let variables = json!({"list": [{"name": "filter", "type": "adhoc", "filters": filters}]});
        let panels = json!([{"targets": [{"expr": "sum(size)"}]}]);
        folder.write("d.json", json!({"templating": variables, "panels": panels}).to_string());
        let (_, report, errors) = run(&folder, &format!("{CHECK} d.json"));
        assert_eq!(verdicts(&report), [verdict], "{errors}");
    }
}

/// It has one dashboard in each schema, and a rule on Loki beside one that records. `rules` is their status.
fn managed_grafana(health: &'static str, rules: &'static str) -> Target {
    server(move |path, has_token| {
        let found = |body: Value| ("200 OK", body.to_string());
        let rule = |uid, expr| json!([{"datasourceUid": uid, "model": {"expr": expr}}, {"datasourceUid": "__expr__"}]);
        let stored_as = |version| json!({"spec": {}, "status": {"conversion": {"storedVersion": version}}});
        let panel =
            json!({"spec": {"data": {"kind": "DataQuery", "group": "prometheus", "spec": {"expr": "size"}}}});
        match path.trim_start_matches("/apis/dashboard.grafana.app") {
            "/api/health" => (health, "Not allowed".into()),
            _ if !has_token => ("401 Unauthorized", String::new()),
            "/api/frontend/settings" => found(
                json!({"namespace": "stacks-7", "datasources": {"Logs": {"uid": "P8E8", "type": "loki"}}}),
            ),
            search if search.starts_with("/api/search?") => {
                found(json!([{"uid": "classic"}, {"uid": "tabs", "folderUid": "team"}]))
            }
            "/" => found(json!({"preferredVersion": {"version": "v1beta1"}})),
            "/v1beta1/namespaces/stacks-7/dashboards/classic" => found(stored_as("v0alpha1")),
            "/v1beta1/namespaces/stacks-7/dashboards/tabs" => found(stored_as("v2beta1")),
            "/v2beta1/namespaces/stacks-7/dashboards/tabs" => {
                found(json!({"kind": "Dashboard", "spec": {"elements": {"1": panel}}}))
            }
            "/api/dashboards/uid/classic" | "/api/dashboards/uid/tabs" => {
                found(json!({"dashboard": {"panels": [{"targets": [{"expr": "other"}]}]}}))
            }
            "/api/v1/provisioning/alert-rules" => {
                let logs = json!({"title": "Logs", "data": rule("P8E8", "bytes_rate({app=\"x\"}[5m])")});
                let record = json!({"title": "R", "record": {"metric": "r"}, "data": rule("main", "other")});
                (rules, json!([logs, record]).to_string())
            }
            _ => ("404 Not Found", String::new()),
        }
    })
}

#[test]
fn a_managed_grafana_gives_each_dashboard_as_it_is_stored() {
    for health in ["400 Bad Request", "401 Unauthorized"] {
        let grafana = managed_grafana(health, "200 OK");
        let check = format!("{CHECK} http://{}", grafana.address);
        let (_, report, errors) = run_with(&folder(), &check, &[("GRAFANA_TOKEN", TOKEN)]);
        assert_eq!(verdicts(&report), ["panel unaffected", "panel broken", "record unaffected"], "{errors}");
        assert!(
            errors.contains("saw 2 dashboards in 2 folders, and 2 alert and recording rules"),
            "{errors}"
        );
        assert!(errors.contains("folders that a token may not view"), "{errors}");
        assert!(run(&folder(), &check).2.contains("give a token that may view dashboards"));
    }
}

#[test]
fn rules_that_grafana_does_not_list_are_unreadable() {
    let grafana = managed_grafana("400 Bad Request", "404 Not Found");
    let check = format!("{CHECK} http://{}", grafana.address);
    let (_, report, errors) = run_with(&folder(), &check, &[("GRAFANA_TOKEN", TOKEN)]);
    assert_eq!(verdicts(&report).last().unwrap(), "file unreadable", "{errors}");
    assert!(report.contains("HTTP 404"), "{report}");
}

#[test]
fn a_prometheus_that_wants_a_password_never_sees_the_token() {
    let prometheus = Target::serving("");
    prometheus
        .script(|_, out| out.write_all(&response("401 Unauthorized", "WWW-Authenticate: Basic\r\n", "")));
    let check = format!("{CHECK} http://{}", prometheus.address);
    let (_, _, errors) = run_with(&folder(), &check, &[("GRAFANA_TOKEN", TOKEN)]);
    assert!(errors.contains("/api/v1/rules answered HTTP 401"), "{errors}");
    assert!(prometheus.requests().iter().all(|head| !head.contains(TOKEN)));
}

#[test]
fn prometheus_gives_every_page_of_rules_and_never_sees_the_token() {
    let prometheus = server(|path, has_token| {
        let alert = json!({"type": "alerting", "name": "A", "query": "sum(size) > 1", "duration": 300, "labels": {"a": "b"}});
        let record = json!({"type": "recording", "name": "r", "query": "other"});
        let data = match path {
            _ if has_token || !path.starts_with("/api/v1/rules?") => return ("404 Not Found", String::new()),
            _ if path.ends_with("group_next_token=more") => {
                json!({"groups": [{"name": "h", "rules": [record]}]})
            }
            _ => {
                json!({"groups": [{"name": "g", "interval": 30, "rules": [alert]}], "groupNextToken": "more"})
            }
        };
        ("200 OK", json!({"status": "success", "data": data}).to_string())
    });
    let (folder, url) = (folder(), format!("http://user:hunter2@{}", prometheus.address));
    let (_, out, errors) = run_with(&folder, &format!("{CHECK} {url}"), &[("GRAFANA_TOKEN", TOKEN)]);
    assert_eq!(verdicts(&out), ["alert broken", "record unaffected"], "{errors}");
    assert!(!out.contains("hunter2"));

    assert_eq!(
        run(&folder, &format!("migrate --rules rules.yaml --sample - --queries {url} --out new")).0,
        0
    );
    let written = read(&folder, "new/rules.yaml");
    assert!(written.contains("expr: sum(all_size) > 1") && written.contains("for: 5m"), "{written}");
    assert!(
        run(&folder, &format!("{CHECK} {url}/other"))
            .2
            .contains("not the address of a Prometheus or a Grafana")
    );
}

#[test]
fn a_jobs_own_targets_are_sampled_with_its_discovery_token_and_authority() {
    let authority = Authority::new("ours");
    let brokers = ["a", "b"].map(|topic| {
        let broker = Target::start(authority.server("127.0.0.1", None), "");
        broker.script(move |head, out| {
            match head.contains("Bearer letmein") && head.starts_with("GET /stats ") {
                true => out.write_all(&ok(&format!("size{{topic=\"{topic}\"}} 1\nthreads 1\n"))),
                false => out.write_all(&response("401 Unauthorized", "", "")),
            }
        });
        broker
    });
    let targets =
        json!([{"targets": brokers.each_ref().map(|broker| broker.address), "labels": {"pod": "p"}}]);
    let config = "jobs: [{name: broker, rules: [rules.yaml], scheme: https, metrics_path: /stats, tls_config: {ca_file: ca.pem},
        authorization: {credentials: letmein}, file_sd_configs: [{files: [targets.json]}]}]";
    let folder = folder()
        .with("config.yaml", config)
        .with("ca.pem", authority.pem())
        .with("targets.json", targets.to_string());
    folder.write("d.json", dashboard("P", "sum by (pod) (threads) + sum(size)"));
    let first = brokers[0].address;
    for (arguments, expected) in [
        ("check --config config.yaml --sample".to_owned(), "4 series in, 3 out"),
        (format!("check --config config.yaml --sample {first} scrape.prom"), "4 series in, 2 out"),
        ("migrate --config config.yaml --queries d.json --out new".into(), "1 rewritten"),
        ("suggest --config config.yaml --queries d.json".into(), "4 series become 3"),
    ] {
        let (status, out, errors) = run(&folder, &arguments);
        assert!(status == 0 && format!("{out}{errors}").contains(expected), "{arguments}\n{out}{errors}");
    }
    let (_, _, errors) = run(&folder, &format!("check --rules rules.yaml --sample https://{first}"));
    assert!(errors.contains("used only with --config"), "{errors}");

    let plain = Target::serving("size 1\n");
    assert!(
        run(&folder, &format!("check --rules rules.yaml --sample {}", plain.address))
            .1
            .contains("1 series in")
    );
}
