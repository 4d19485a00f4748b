//! The calls that list labels and series.

use std::collections::BTreeSet;

use serde_json::json;

use super::world::{NOW, Response, Story, World};

fn list(world: &World, path: &str, selector: &str, first: i64) -> Response {
    let times = [first, NOW].map(|minute| world.seconds(minute));
    let mut parameters = vec![("start", times[0].as_str()), ("end", &times[1])];
    parameters.extend((!selector.is_empty()).then_some(("match[]", selector)));
    world.get(path, &parameters)
}

#[track_caller]
fn assert_is_raw(world: &World, selector: &str, first: i64) {
    let selectors = Vec::from_iter((!selector.is_empty()).then_some(selector));
    let series = world.raw.series(&selectors, world.time(first), world.time(NOW));
    let values = |label| json!(BTreeSet::from_iter(series.iter().filter_map(|labels| labels.get(label))));
    let mut expected = vec![(
        "labels".to_owned(),
        json!(BTreeSet::from_iter(series.iter().flat_map(|labels| labels.keys()))),
    )];
    expected.extend(
        ["topic", "job", "site", "le", "instance", "__name__"]
            .map(|label| (format!("label/{label}/values"), values(label))),
    );
    expected.extend((!selector.is_empty()).then(|| ("series".to_owned(), json!(series))));
    for (path, data) in expected {
        let response = list(world, &path, selector, first);
        assert_eq!(
            (&response.json["data"], response.warnings()),
            (&data, Vec::new()),
            "{path} of {selector}"
        );
    }
}

#[test]
fn they_are_those_of_a_raw_store_in_the_same_order() {
    let world = World::new(&Story::default());
    for selector in [
        "q_backlog",
        "q_lag",
        "q_wait_bucket{le='1.0'}",
        "{topic=~'(plain0|orders-partition-2|theirs)'}",
        "up",
        "node_load",
        "",
    ] {
        assert_is_raw(&world, selector, 65);
    }
    assert_eq!(
        ["q_size", "node_load"].map(|name| list(&world, "label/topic/values", name, 65).source),
        ["history", "stored"]
    );
    let limited = world
        .get("label/topic/values", &[("match[]", "q_size"), ("limit", "2"), ("start", &world.seconds(65))]);
    assert_eq!(limited.json["data"], json!(["gone-partition-0", "orders-partition-0"]));
    limited.warns("results truncated due to limit");
}

#[test]
fn before_history_they_have_the_merged_names_and_a_warning() {
    let world = World::new(&Story::default());
    let response = list(&world, "label/topic/values", "q_backlog{topic=~'orders.*'}", 10);
    let topics = json!(["orders", "orders-partition-0", "orders-partition-1", "orders-partition-2"]);
    assert_eq!((&response.json["data"], &*response.source), (&topics, "history+stored"));
    response.warns("this is not the raw answer");
}

#[test]
fn across_the_day_of_adoption_they_are_raw() {
    let world = World::new(&Story { adoption: 100, history_starts: 100, ..Story::default() });
    assert_is_raw(&world, "q_backlog", 10);
}
