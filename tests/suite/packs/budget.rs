//! The packs that promise a budget, when a newer broker prints a family that they do not know.

use crate::support::exporter::Exporter;
use crate::support::target::Target;

#[test]
fn an_unknown_family_of_a_topic_is_dropped_and_named() {
    let target =
        Target::serving("pulsar_rate_in{namespace=\"n\",topic=\"a\"} 1\npulsar_novelty{topic=\"a\"} 2\n");
    for pack in ["pulsar-top", "pulsar-namespace"] {
        let exporter = Exporter::job(&format!("targets: [{}], rules: [{pack}]", target.yaml()));
        for _ in 0..3 {
            assert!(!exporter.get("/metrics").has(200, "\npulsar_rate_in{").text.contains("novelty"));
        }
        exporter.get("/").has(200, "takes pulsar_novelty: ");
        assert_eq!(exporter.log().matches("takes pulsar_novelty: ").count(), 1, "{}", exporter.log());
    }
}
