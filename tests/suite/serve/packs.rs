//! A built-in pack that matches nothing.

use crate::support::exporter::Exporter;
use crate::support::target::{Target, response};

#[test]
fn a_pack_that_matches_nothing_says_so_until_it_matches() {
    let target = Target::serving("");
    target.send(response("503 Service Unavailable", "", ""));
    let exporter = Exporter::job(&format!("rules: [pulsar-top], targets: ['{}']", target.address));
    let idle_after_a_scrape = || {
        exporter.get("/metrics");
        exporter.own(r#"promprune_job_idle_packs{job_name="a"}"#)
    };
    let message = "the pack pulsar-top matches nothing";
    assert_eq!(idle_after_a_scrape(), Some(0.0), "a target that is down says nothing about the pack");
    assert!(!exporter.log().contains(message));

    target.serve("other 1\nother_lag{topic=\"a\"} 1\n");
    assert_eq!([idle_after_a_scrape(), idle_after_a_scrape()], [Some(1.0); 2]);
    exporter.get("/").has(200, message);
    assert_eq!(exporter.log().matches("matches nothing").count(), 1);

    target.serve("pulsar_msg_backlog{topic=\"a\"} 1\n");
    assert_eq!(idle_after_a_scrape(), Some(0.0));
    assert!(!exporter.get("/").text.contains(message));
}
