//! Queries give what a slow model of Prometheus's storage gives.

use std::time::Duration;

use promprune::history::remote_read::{Client, answer, decode_response, encode_request};
use promprune::history::{
    HistorySettings, Query, QueryError, Reader, Recorder, Stream, TimeRange, Timestamp,
};
use promprune::simulate::{Cluster, Config};

use crate::support::recorded::{Fetch, MINUTE, Model, Rig, samples, settings};

const START: Timestamp = Timestamp(1_700_000_000_000);

fn minute(number: u32) -> Timestamp {
    START + MINUTE * number
}

fn times(rig: &Rig, selector: &str) -> Vec<i64> {
    let all = rig.select(selector, TimeRange::ALL);
    all.values().flatten().map(|(time, _)| (time - START.0) / 60_000).collect()
}

#[test]
fn a_cluster_that_changes_comes_back_through_compaction_and_restarts() {
    let config = Config { topics: 12, brokers: 3, namespaces: 2, consumer_series: true, ..Config::default() };
    let mut cluster = Cluster::new(config);
    let mut model = Model::default();
    let mut rig = Rig::new(settings());
    for round in 0..40 {
        cluster.advance(MINUTE);
        match round {
            7 => cluster.kill_broker(1),
            10 => cluster.adopt_orphans(),
            15 | 16 | 30 => cluster.replace_topics(0.3),
            21 => rig = rig.restart(),
            _ if round % 3 == 0 => drop(cluster.move_partitions(0.2)),
            _ => cluster.churn_consumers(0.1),
        }
        let bodies = [0, 1, 2].map(|broker| cluster.body(broker));
        let fetches = ["b0", "b1", "b2"].into_iter().zip(&bodies);
        let mut fetches: Vec<Fetch> =
            fetches.map(|(name, body)| (name, Some(&**body).filter(|body| !body.is_empty()))).collect();
        // The broker that failed leaves discovery too.
        fetches.retain(|&(_, body)| body.is_some() || round < 12);
        rig.record(minute(round), &fetches);
        model.add(minute(round), &fetches);
    }
    rig.wait_for_compaction();
    assert_eq!(rig.blocks(), [16, 16, 1, 1, 1, 1, 1, 1, 1, 1]);
    assert_eq!(rig.select("*", TimeRange::ALL), model.select("*", TimeRange::ALL));

    let mut dice = fastrand::Rng::with_seed(1);
    for selector in [
        "up",
        r#"pulsar_rate_*{instance="b1"}"#,
        r#"{topic=~"persistent://shop/.*-partition-[12]",__name__=~".*in.*"}"#,
        r#"pulsar_out_bytes_total{consumer_name=""}"#,
        r#"pulsar_out_*{consumer_name!="",instance!~"b[01]"}"#,
        r#"{quota_type=~"size|none",namespace!="shop/prod-0"}"#,
    ] {
        for _ in 0..4 {
            let start = minute(dice.u32(..8));
            let range = TimeRange { start, end: start + Duration::from_secs(dice.u64(..2400)) };
            let expected = model.select(selector, range);
            assert!(!expected.is_empty(), "{selector}");
            assert_eq!(rig.select(selector, range), expected, "{selector} {range:?}");
        }
    }
}

#[test]
fn names_that_span_chunks_and_row_groups_come_back_in_any_order_of_the_body() {
    let mut model = Model::default();
    let mut rig = Rig::new(settings());
    let mut dice = fastrand::Rng::with_seed(2);
    for round in 0..3 {
        let line = |n: u32| format!("wide{{n=\"{n:05}\",padding=\"{:040}\"}} {}\n", n % 7, n + round);
        let mut lines: Vec<_> = (round * 1000..9000).filter(|n| n % 11 != round).map(line).collect();
        if round > 0 {
            dice.shuffle(&mut lines);
        }
        lines.extend((0..17_000).map(|n| format!("name_{n} {round}\n")));
        let body = lines.concat();
        rig.record(minute(round), &[("b", Some(&body))]);
        model.add(minute(round), &[("b", Some(&body))]);
    }
    for is_compacted in [false, true] {
        if is_compacted {
            rig.compact();
            assert_eq!(rig.blocks(), [3]);
        }
        for selector in ["wide", "name_9*", r#"{n="08191"}"#, r#"{n=~"04.*"}"#, r#"{n=~".*999"}"#] {
            assert_eq!(
                rig.select(selector, TimeRange::ALL),
                model.select(selector, TimeRange::ALL),
                "{selector}"
            );
        }
        // The response for `wide` is compressed in several pieces.
        let request = encode_request(&Query::new("wide", TimeRange::ALL).unwrap());
        let response = answer(&request, Client::Other, &mut rig.reader()).unwrap();
        assert_eq!(samples(&decode_response(&response).unwrap()), model.select("wide", TimeRange::ALL));
    }
}

#[test]
fn a_scraped_label_that_a_target_also_has_is_exported() {
    let mut rig = Rig::new(settings());
    rig.record(START, &[("b", Some("m{job=\"x\",exported_job=\"y\",history=\"own\"} 1\n"))]);
    let expected = r#"m{exported_exported_job="x",exported_job="y",history="own",instance="b",job="a"}"#;
    assert_eq!(Vec::from_iter(rig.select(r#"m{history="true"}"#, TimeRange::ALL).into_keys()), [expected]);
}

#[test]
fn each_prometheus_gets_the_series_that_it_would_have_stored() {
    let mut rig = Rig::new(settings());
    let body = "# TYPE h histogram\nh_bucket{le=\"1\"} 1\nplain{le=\"1\"} 2\n{\"dotted.name\",le=\"1\"} 3\n";
    rig.record(START, &[("b", Some(body))]);
    let names = |user_agent: &str, selector: &str| {
        let request = encode_request(&Query::new(selector, TimeRange::ALL).unwrap());
        let response = answer(&request, Client::from_user_agent(user_agent), &mut rig.reader()).unwrap();
        let all = decode_response(&response).unwrap();
        Vec::from_iter(
            all.iter().map(|series| format!("{} {}", series.metric.name, series.labels().get("le"))),
        )
    };
    assert_eq!(names("Prometheus/2.42.0", r#"{le="1"}"#), ["h_bucket 1", "plain 1"]);
    assert_eq!(names("Prometheus/3.5.3", r#"{le="1"}"#), ["dotted.name 1", "plain 1"]);
    assert_eq!(names("Prometheus/3.5.3", r#"{le="1.0"}"#), ["h_bucket 1.0"]);
    assert_eq!(names("curl/8", r#"{le="1"}"#), ["dotted.name 1", "h_bucket 1", "plain 1"]);
}

#[test]
fn rounds_closer_than_min_interval_are_left_out() {
    let mut rig = Rig::new(HistorySettings { min_interval: Some(MINUTE * 2), ..settings() });
    (0..5).for_each(|round| rig.record(minute(round), &[("b", Some("m 1\n"))]));
    assert_eq!(times(&rig, "m"), [0, 2, 4]);
    rig.record(minute(5), &[("b", Some("m 1\n"))]);
    rig.record(minute(6), &[("b", None)]);
    rig.record(minute(7), &[("b", Some("m 1\n"))]);
    assert_eq!(times(&rig, "up"), [0, 2, 4, 6, 7], "a round that failed keeps out none that works");
    assert_eq!(rig.history.status().rounds_lost, 0);
}

#[test]
fn by_default_every_scrape_of_one_scraper_is_recorded_and_a_pair_costs_no_more() {
    let recorded = |seconds: &[u32], is_scraper: fn(u32) -> bool| {
        let mut rig = Rig::new(HistorySettings { min_interval: None, ..settings() });
        let mut last = 0;
        for &second in seconds {
            rig.step = MINUTE / 60 * (second - std::mem::replace(&mut last, second));
            if is_scraper(second) {
                rig.recorder.note_scraper();
            }
            rig.record(START + MINUTE / 60 * second, &[("b", Some("m 1\n"))]);
        }
        let samples = rig.select("m", TimeRange::ALL).into_values().flatten();
        Vec::from_iter(samples.map(|(time, _)| (time - START.0) as u32 / 1000))
    };
    let with_a_miss = [0, 5, 10, 15, 20, 30, 35, 40, 45];
    assert_eq!(recorded(&with_a_miss, |_| true), with_a_miss);
    // A health check each second adds a round only where the scraper leaves ten seconds.
    assert_eq!(recorded(&Vec::from_iter(0..=45), |second| second % 15 == 0), [0, 10, 15, 25, 30, 40, 45]);
    // The pair shows after two intervals. From 79 on, the scraper that was followed is gone.
    let pair = [0, 4, 15, 19, 30, 34, 45, 49, 60, 64, 75, 90, 105];
    assert_eq!(recorded(&pair, |_| true), [0, 4, 15, 19, 34, 49, 64, 90, 105]);
}

#[test]
fn a_target_that_is_no_longer_asked_for_goes_stale_at_its_next_scrape() {
    let mut rig = Rig::new(settings());
    rig.recorder = Recorder::new(Stream::of_target("b"));
    (0..3).for_each(|round| rig.record(minute(round), &[("b", Some("m 1\n"))]));
    let last_minutes = TimeRange { start: minute(2), end: minute(7) };
    let all = Reader::new(rig.directory(), &rig.memory, minute(7))
        .select(&Query::new("m", last_minutes).unwrap())
        .unwrap();
    let shown: Vec<_> = all[0].samples.iter().map(|sample| (sample.time, sample.value())).collect();
    assert_eq!(shown, [(minute(2), Some(1.0)), (minute(3), None)]);
}

#[test]
fn a_clock_that_steps_back_loses_no_finished_round_and_mixes_none() {
    let mut rig = Rig::new(settings());
    let record = |rig: &mut Rig, minutes: &[u32]| {
        minutes.iter().for_each(|&at| rig.record(minute(at), &[("b", Some("m 1\n"))]));
    };
    record(&mut rig, &[200, 202, 204, 201]);
    assert!(rig.history.status().recording_error.unwrap().contains("the clock stepped back"));
    record(&mut rig, &[203, 205]);
    assert_eq!(rig.history.status().recording_error, None);
    // A new process does not know where the last one ended.
    rig = rig.restart();
    record(&mut rig, &[203, 206]);
    assert_eq!(times(&rig, "m"), [200, 202, 204, 205, 206]);
    // After a step of hours, recording goes on at once.
    record(&mut rig, &[10, 11]);
    assert_eq!(times(&rig, "m"), [10, 11, 12, 200, 202, 204, 205, 206], "12 is a stale marker");
}

#[test]
fn a_search_finds_a_name_that_the_last_round_lacks() {
    let mut rig = Rig::new(settings());
    rig.record(minute(0), &[("b", Some("backlog 1\n"))]);
    rig.record(minute(1), &[("b", None)]);
    let found = rig.reader().search("backlog", TimeRange::ALL).unwrap().found;
    assert_eq!(Vec::from_iter(found.iter().map(|found| &*found.value)), ["backlog"]);
}

#[test]
fn a_search_finds_topics_with_their_partitions_together() {
    let mut rig = Rig::new(settings());
    let topics =
        ["a/Orders.v1-partition-0", "a/Orders.v1-partition-11", "a/OrdersXv1", r#"b/\"orders\\"#, "c/other"];
    let body: String = topics.iter().map(|topic| format!("orders_total{{topic=\"{topic}\"}} 1\n")).collect();
    rig.record(START, &[("b", Some(&body))]);
    let found = rig.reader().search("orders", TimeRange::ALL).unwrap().found;
    let sizes =
        found.iter().map(|found| (&*found.value, rig.select(&found.selector(), TimeRange::ALL).len()));
    assert_eq!(
        Vec::from_iter(sizes),
        [("orders_total", 5), ("a/Orders.v1", 2), ("a/OrdersXv1", 1), (r#"b/"orders\"#, 1)]
    );
}

#[test]
fn no_value_is_carried_across_a_gap_and_each_gap_is_named() {
    let mut rig = Rig::new(settings());
    for round in [10, 11, 12, 20, 21, 22] {
        rig.record(minute(round), &[("b", Some("m 1\n"))]);
    }
    let ask = |start, end| {
        let mut reader = Reader::new(rig.directory(), &rig.memory, minute(30));
        let all = reader
            .select(&Query::new("m", TimeRange { start: minute(start), end: minute(end) }).unwrap())
            .unwrap();
        let markers = all.iter().flat_map(|series| &series.samples).filter(|sample| sample.value().is_none());
        (Vec::from_iter(markers.map(|sample| sample.time)), reader.warnings())
    };
    let gap = |start, end| format!("history has no rounds from {} to {}", minute(start), minute(end));
    assert_eq!(ask(0, 40), (vec![minute(13), minute(23)], vec![gap(0, 10), gap(13, 20), gap(23, 30)]));
    assert_eq!(ask(12, 14), (vec![minute(13)], vec![gap(13, 14)]));
    assert_eq!(ask(15, 16), (vec![], vec![gap(15, 16)]));
    assert_eq!(ask(20, 22), (vec![], vec![]));
}

/// A request for all series at all times, with the hints of one selector.
fn request_with_hints(function: &str, start: Timestamp, end: Timestamp, window: Duration) -> Vec<u8> {
    use prost::encoding::{bytes, int64, string};
    let mut hints = Vec::new();
    string::encode(2, &function.to_owned(), &mut hints);
    for (field, value) in [(3, start.0), (4, end.0), (7, window.as_millis() as i64)] {
        int64::encode(field, &value, &mut hints);
    }
    let mut query = Vec::new();
    int64::encode(2, &i64::MAX, &mut query);
    bytes::encode(4, &hints, &mut query);
    let mut request = Vec::new();
    bytes::encode(1, &query, &mut request);
    snap::raw::Encoder::new().compress_vec(&request).unwrap()
}

#[test]
fn remote_read_gives_the_selectors_own_range_and_refuses_a_total_over_far_more_than_is_kept() {
    let mut rig = Rig::new(settings());
    (0..10).for_each(|round| rig.record(minute(round), &[("b", Some("m 1\n"))]));
    let count = |function, start, window| {
        let request = request_with_hints(function, start, minute(5), window);
        let response = answer(&request, Client::Prometheus3, &mut rig.reader());
        response.map(|body| decode_response(&body).unwrap()[0].samples.len())
    };
    let day = MINUTE * 1440;
    assert_eq!(count("", minute(3), Duration::ZERO).unwrap(), 3);
    assert_eq!(count("rate", minute(5) - day, MINUTE * 10).unwrap(), 6);
    assert_eq!(count("last_over_time", minute(5) - day, day).unwrap(), 6);
    assert!(matches!(count("increase", minute(5) - day, day), Err(QueryError::WindowTooLong { .. })));
}
