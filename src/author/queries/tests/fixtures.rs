//! The scrape and the job that the tests share.

use std::sync::Arc;

use serde_json::json;

use crate::author::queries::{Job, Targets};

pub const SCRAPE: &str = r#"
# TYPE app_x gauge
app_x{topic="a",partition="3"} 1
app_x{topic="a",partition="4"} 2
app_x{topic="b",partition="3"} 4
# TYPE app_y gauge
app_y{topic="a",partition="3"} 1
app_y{topic="a",partition="4"} 2
app_y{topic="a",partition="4",consumer="c"} 2
# TYPE app_sent counter
app_sent{topic="a",partition="3"} 10
app_sent{topic="a",partition="4"} 20
# TYPE app_age gauge
app_age{topic="a-partition-0"} -1
app_age{topic="a-partition-1"} 7
# TYPE app_wait histogram
app_wait_bucket{topic="a",partition="3",le="1"} 1
app_wait_bucket{topic="a",partition="3",le="+Inf"} 2
app_wait_count{topic="a",partition="3"} 2
app_wait_bucket{topic="a",partition="4",le="1"} 1
app_wait_bucket{topic="a",partition="4",le="+Inf"} 2
app_wait_count{topic="a",partition="4"} 2
app_wait_bucket{topic="b",partition="3",le="1"} 1
app_wait_bucket{topic="b",partition="3",le="+Inf"} 2
app_wait_bucket{topic="b",partition="4",le="+Inf"} 2
# TYPE app_lag summary
app_lag{partition="3",quantile="0.5"} 1
app_lag_count{partition="3"} 1
"#;

pub const POLICIES: &str = "metrics: [{match: [app_x, app_y], merge: sum}, {match: app_sent, merge: counter}, \
                        {match: app_age, merge: max, ignore: [-1]}]\n";

pub fn job(plan: Arc<crate::rules::Plan>, merges_targets: bool) -> Job {
    let targets = if merges_targets { Targets::Merged } else { Targets::Separate };
    Job { target_labels: Some([].into()), ..Job::new(plan, Some(targets)) }
}

pub fn panel(query: &str) -> String {
    json!({"panels": [{"title": "P", "targets": [{"expr": query}]}]}).to_string()
}
