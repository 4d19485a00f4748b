//! promtool checks the Prometheus configs and rules in the manual. `tests/suite/docs` runs the rest of it.

use crate::harness::{Release, succeed};
use crate::support::manual;

#[test]
fn promtool_accepts_the_manuals_prometheus_examples() {
    let folder = tempfile::tempdir().unwrap();
    let mut checked = 0;
    for block in manual::pages().iter().flat_map(|page| manual::blocks(page)) {
        // The files that a config names, such as certificates, are the reader's own.
        let check: &[&str] = match (block.has_key(&["scrape_configs"]), block.has_key(&["groups"])) {
            (true, _) => &["check", "config", "--syntax-only"],
            (_, true) => &["check", "rules"],
            _ => continue,
        };
        let name = format!("{} {}", block.place.replace('/', "-"), block.title.unwrap_or_default());
        let file = folder.path().join(name.trim());
        std::fs::write(&file, block.text).unwrap();
        for release in Release::ALL {
            succeed(release.promtool().args(check).arg(&file), "");
        }
        checked += 1;
    }
    assert!(checked > 0);
}
