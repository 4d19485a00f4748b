//! The engine's promises, one case each. The property tests cover their combinations.

use std::io::{self, BufReader, Read};
use std::time::Duration;

use promprune::engine::{
    Engine, Framing, Limits, Options, ReadError, ReadReport, Snapshot, TargetLabels, Time,
};

struct Job {
    engine: Engine,
    now: Time,
}

impl Job {
    fn new(rules: &str) -> Job {
        Job::with(rules, Options::default())
    }

    fn with(rules: &str, options: Options) -> Job {
        let plan = promprune::rules::parse("test.yaml", rules).unwrap();
        Job { engine: Engine::new(plan.into(), options), now: Time::now() }
    }

    fn limited(rules: &str, limits: Limits) -> Job {
        Job::with(rules, Options { limits, ..Options::default() })
    }

    fn read(&mut self, body: impl Read, framing: Framing) -> Result<(ReadReport, Snapshot), ReadError> {
        self.now = self.now + Duration::from_secs(60);
        let round = self.engine.start_round(self.now);
        let read = round.reader("", &TargetLabels::default()).read(BufReader::new(body), framing);
        let (report, staged) = match read {
            Ok(staged) => (Ok(staged.report()), Some(staged)),
            Err(error) => (Err(error), None),
        };
        let snapshot = self.engine.commit(round, staged, self.now);
        Ok((report?, snapshot))
    }

    fn text(&mut self, body: &str) -> String {
        let mut text = Vec::new();
        self.read(body.as_bytes(), Framing::Text).unwrap().1.write_to(&mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    /// The sample lines, joined by "; ".
    fn scrape(&mut self, body: &str) -> String {
        let text = self.text(&(body.replace("; ", "\n") + "\n"));
        text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("; ")
    }

    fn refusal(&mut self, body: impl Read) -> String {
        self.read(body, Framing::Text).err().expect("the scrape is refused").to_string()
    }
}

const SUM_ALL: &str = "rules: [{aggregate: '*', by: [], as: 'all_*'}]";

#[test]
fn a_merged_counter_is_the_sum_of_its_members_increases() {
    let mut job = Job::new(SUM_ALL);
    for (body, total, why) in [
        (r#"c_total{m="a"} 1000"#, "all_c_total 0", "it starts at 0"),
        (r#"c_total{m="a"} 1010; c_total{m="b"} 500"#, "all_c_total 10", "a new member is a baseline"),
        (r#"c_total{m="a"} 3; c_total{m="b"} 505"#, "all_c_total 18", "a fall is a reset"),
        (r#"c_total{m="a"} 4"#, "all_c_total 19", "a member vanishes"),
        (r#"c_total{m="a"} NaN"#, "all_c_total 19", "NaN is skipped"),
        ("", "", "a group without members is not exposed"),
        (r#"c_total{m="b"} 506"#, "all_c_total 20", "b is remembered"),
        ("", "", ""),
        (r#"c_total{m="a"} 900; c_total{m="b"} 507"#, "all_c_total 21", "a is forgotten, and so new"),
    ] {
        assert_eq!(job.scrape(body), total, "{why}");
    }
}

#[test]
fn a_scrape_that_fails_changes_no_total() {
    let mut job = Job::new(SUM_ALL);
    job.scrape("c_total 1000");
    let cut = job.read(&b"c_total 10"[..], Framing::TextUntilClose).err().unwrap();
    assert_eq!(cut.to_string(), "the body is cut short: it ends inside line 1");
    assert!(matches!(job.read(&b"c_total 10\n"[..], Framing::OpenMetrics), Err(ReadError::NoEof)));
    assert_eq!(job.scrape("c_total 1005"), "all_c_total 5");
}

#[test]
fn an_error_page_fails_even_if_the_rules_drop_everything() {
    let refusal = Job::new("rules: [drop: '*']").refusal(&b"Service Unavailable\nTry again\n"[..]);
    assert_eq!(
        refusal,
        "the body is not Prometheus text: it has no valid sample (line 1: the value is not a number)"
    );
}

#[test]
fn a_histogram_resets_as_a_whole_and_merges_on_shared_bounds() {
    let mut job = Job::new("rules: [{aggregate: h, by: []}]");
    let body = |low, count, sum| {
        format!(
            "# TYPE h histogram\nh_bucket{{m=\"a\",le=\"1.0\"}} {low}\nh_bucket{{m=\"a\",le=\"+Inf\"}} {count}\n\
             h_sum{{m=\"a\"}} {sum}\nh_count{{m=\"a\"}} {count}\nh_bucket{{m=\"b\",le=\"0.5\"}} 1\n\
             h_bucket{{m=\"b\",le=\"1\"}} 1\nh_bucket{{m=\"b\",le=\"+Inf\"}} 1\nh_sum{{m=\"b\"}} 1\nh_count{{m=\"b\"}} 1\n"
        )
    };
    job.text(&body(5, 6, 10));
    // Only the low bucket falls.
    let expected = "# HELP h Merged series count from the exporter's start.\n# TYPE h histogram\n\
        h_bucket{le=\"1.0\",rollup=\"true\"} 2\nh_bucket{le=\"+Inf\",rollup=\"true\"} 9\n\
        h_sum{rollup=\"true\"} 40\nh_count{rollup=\"true\"} 9\n";
    assert_eq!(job.text(&body(2, 9, 40)), expected);
}

#[test]
fn untidy_input_comes_out_clean() {
    let body = "\u{feff}b{y=\"2\", x=\"1\",} 1.50 1700000000000\r\n# TYPE a counter\n\na_total 7\n# TYPE a gauge\n\
        b{x=\"1\",y=\"2\",z=\"\"} 9\nb{x=\"a\"b\"} 3\n{\"c.d\",\"e.f\"=\"\\d\"} 1E3";
    let expected = "# HELP a_total As scraped.\n# TYPE a_total counter\na_total 7\n\
        # HELP b As scraped.\n# TYPE b untyped\nb{x=\"1\",y=\"2\"} 1.50\n\
        # HELP \"c.d\" As scraped.\n# TYPE \"c.d\" untyped\n{\"c.d\",\"e.f\"=\"\\\\d\"} 1E3\n";
    let mut job = Job::new("");
    assert_eq!(job.text(body), expected);
    assert_eq!(job.text(body), expected, "the fast path agrees");
    let (report, _) = job.read(body.as_bytes(), Framing::Text).unwrap();
    assert_eq!((report.series, report.duplicates, report.invalid_lines), (4, 1, 1));
    assert_eq!(report.first_invalid.unwrap().line, 7);
}

#[test]
fn timestamps_that_are_kept_become_milliseconds() {
    let mut job = Job::with("", Options { keep_timestamps: true, ..Options::default() });
    let mut text = Vec::new();
    job.read(&b"a 1 1700000000.5\n# EOF\n"[..], Framing::OpenMetrics).unwrap().1.write_to(&mut text).unwrap();
    assert!(text.ends_with(b"\na 1 1700000000500\n"));
}

#[test]
fn a_relabelled_counter_passes_until_it_collides() {
    let mut job = Job::new("metric_relabel_configs: [{action: labeldrop, regex: pod}]");
    assert_eq!(job.scrape(r#"c_total{pod="a"} 100.0"#), "c_total 100.0");
    assert_eq!(job.scrape(r#"c_total{pod="a"} 101; c_total 50"#), r#"c_total{rollup="true"} 0"#);
    assert_eq!(job.scrape("c_total 57"), r#"c_total{rollup="true"} 7"#);
}

#[test]
fn of_two_rules_that_write_one_series_the_first_wins() {
    let mut job = Job::new(
        "rules: [{name: one, aggregate: a, by: [], as: x}, {name: two, aggregate: b, by: [k], as: x}]",
    );
    let (_, snapshot) = job.read(&b"b 2\na 1\n"[..], Framing::Text).unwrap();
    assert_eq!(snapshot.series().map(|it| (it.name, it.value)).collect::<Vec<_>>(), [("x", 1.0)]);
    let conflict = snapshot.report().conflicts[0].to_string();
    assert!(conflict.starts_with(r#"rule "one" and rule "two" write the same series of x"#), "{conflict}");
}

#[test]
fn a_rule_expires_without_a_reload_and_totals_carry_on() {
    let until = humantime::format_rfc3339(Time::now().wall + Duration::from_secs(150));
    let mut job = Job::new(&format!(
        "rules: [{{keep: c_total, until: {until}}}, {{aggregate: '*', by: [], as: 'all_*'}}]"
    ));
    assert_eq!(job.scrape("c_total 1"), "all_c_total 0; c_total 1");
    assert_eq!(job.scrape("c_total 2"), "all_c_total 1; c_total 2");
    assert_eq!(job.scrape("c_total 4"), "all_c_total 3");
}

/// `make(0)`, `make(1)` and so on, for ever.
fn endless(make: impl Fn(usize) -> String) -> impl Read {
    struct Endless<F>(F, usize, io::Cursor<String>);
    impl<F: Fn(usize) -> String> Read for Endless<F> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            if self.2.position() == self.2.get_ref().len() as u64 {
                (self.1, self.2) = (self.1 + 1, io::Cursor::new(self.0(self.1)));
            }
            self.2.read(out)
        }
    }
    Endless(make, 0, io::Cursor::default())
}

#[test]
fn each_limit_is_exact_and_named() {
    let limits = Limits { body_bytes: 4096, line_bytes: 20, labels: 2, series: 100, names: 3 };
    let series = |number: usize| format!("a{{n=\"{number}\"}} 1\n");
    let mut job = Job::limited("", limits);
    assert_eq!(
        job.refusal(endless(|_| "#\n".into())),
        "the body is over the limit of 4.0 KiB (limits.body_size)"
    );
    assert_eq!(job.refusal(endless(|_| "a".into())), "line 1 is over the limit of 20 B (limits.line_size)");
    assert_eq!(
        job.refusal(endless(series)),
        "at line 101 the job is over the limit of 100 tracked series (limits.series), and this target grew most"
    );
    let names = job.refusal(endless(|number| format!("a{number} 1\n")));
    assert_eq!(names, "at line 4 the body is over the limit of 3 metric names (limits.metric_names)");
    let mut wide = Job::limited("", Limits { labels: 2, ..Limits::default() });
    assert_eq!(
        wide.refusal(&b"a{a=\"1\",b=\"1\",c=\"1\"} 1"[..]),
        "line 1 is over the limit of 2 labels (limits.labels)"
    );
    assert_eq!(job.text(&(0..100).map(series).collect::<String>()).lines().count(), 102);
}

#[test]
fn dropped_series_count_against_no_limit() {
    let mut job = Job::limited(
        r#"rules: [drop: [x*, 'a{n!=""}']]"#,
        Limits { series: 1, names: 1, ..Limits::default() },
    );
    let dropped: String =
        (0..500).map(|n| format!("# TYPE x{n} gauge\nx{n} 1\na{{n=\"{n}\"}} 1\n")).collect();
    assert_eq!(job.scrape(&(dropped + "a 2")), "a 2");
}

#[test]
fn a_target_that_explodes_takes_nothing_from_another() {
    let Job { mut engine, now } = Job::limited("", Limits { series: 10, ..Limits::default() });
    engine.scrape(&b"a 1\nb 1\n"[..], now).unwrap();
    let (round, labels) = (engine.start_round(now), TargetLabels::default());
    let flood = BufReader::new(endless(|number| format!("c{{n=\"{number}\"}} 1\n")));
    assert!(matches!(
        round.reader("flood", &labels).read(flood, Framing::Text),
        Err(ReadError::Refused { line: 9, .. })
    ));
    let steady = round.reader("", &labels).read(&b"a 1\nb 1\n"[..], Framing::Text).unwrap();
    assert_eq!(engine.commit(round, [steady], now).report().series_out, 2);
}

#[test]
fn what_has_gone_away_is_no_longer_tracked() {
    let mut job = Job::new(SUM_ALL);
    let tracked: Vec<u64> = (0..12)
        .map(|round| {
            let body: String = (0..10).map(|n| format!("c_total{{m=\"{round}-{n}\"}} 1\n")).collect();
            job.read(body.as_bytes(), Framing::Text).unwrap().1.report().tracked_series
        })
        .collect();
    assert_eq!(tracked, [10, 20, 30, 40, 50, 50, 50, 50, 50, 50, 50, 50]);
}

#[test]
fn neighbours_that_start_alike_still_go_their_own_ways() {
    let mut job = Job::new(
        r#"rules:
  - drop: 'b{topic="y-0"}'
  - {aggregate: c, by: [], as: all_c, continue: true}
  - aggregate: [a, b, c]
    by: [topic]
    relabel_configs: [{source_labels: [topic], regex: '(.+)-\d', target_label: topic}]"#,
    );
    let line =
        |name, (topic, value)| format!(r#"{name}{{cluster="a-rather-long-name",topic="{topic}"}} {value}"#);
    let family = |name| [("x-0", 1), ("x-1", 2), ("y-0", 4), ("y-1", 8)].map(|series| line(name, series));
    let body = ["a", "b", "c"].map(family).concat().join("\n");
    let expected = r#"a{topic="x"} 3; a{topic="y"} 12; all_c 15; b{topic="x"} 3; b{topic="y"} 8; c{topic="x"} 3; c{topic="y"} 12"#;
    assert_eq!(job.scrape(&body), expected);
    assert_eq!(job.scrape(&body), expected);
}

#[test]
fn a_collision_of_gauges_does_not_make_a_later_counter_merged() {
    let mut job = Job::new("metric_relabel_configs: [{action: labeldrop, regex: pod}]");
    assert_eq!(job.scrape(r#"size{pod="a"} 1; size{pod="b"} 2"#), "size 3");
    assert_eq!(job.scrape(r#"# TYPE size counter; size{pod="a"} 4"#), "size 4");
}

#[test]
fn each_scrape_goes_by_its_own_headers() {
    let bodies = [
        "# HELP b one\n# TYPE b gauge\na 1\nb 2\n",
        "# HELP b two\n# TYPE b gauge\na 1\nb 2\n",
        "# HELP b two\n# TYPE b counter\na 1\nb 2\n",
        "# HELP b two\n# TYPE b counter\n# TYPE b gauge\na 1\nb 2\n",
        "# HELP b two\na 1\nb 2\n# TYPE b counter\n",
        "# HELP b two\na 1\nb 2\n",
        "# HELP b two\na 1\n",
        "# HELP b six\na 1\n",
        "a 1\nb 2\n",
    ];
    for first in bodies {
        for second in bodies {
            let mut job = Job::new("rules: []");
            for body in [first, second, second, first] {
                assert_eq!(job.text(body), Job::new("rules: []").text(body), "{first:?}, {second:?}");
            }
        }
    }
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_are_refused() {
    for body in ["# TYPE a gauge\ra 1\r", "# note\ra 1", "a 1\rb 2\r"] {
        let refusal = Job::new("rules: []").refusal(body.as_bytes());
        assert!(refusal.contains("lines end in a carriage return alone"), "{refusal}");
    }
    assert_eq!(Job::new("rules: []").scrape("# a\rb; a 1"), "a 1");
    assert_eq!(Job::new("rules: []").scrape("a{b=\"\r\"} 1\r"), "a{b=\"\r\"} 1");
}

#[test]
fn collided_buckets_do_not_join_the_histogram_of_an_aggregate() {
    let mut job = Job::new(
        r#"rules:
  - {aggregate: 'h{m="a"}', by: []}
  - {relabel: h, relabel_configs: [{action: labeldrop, regex: m}]}"#,
    );
    let buckets = [("a", "1"), ("a", "+Inf"), ("b", "2"), ("b", "+Inf"), ("c", "2"), ("c", "+Inf")];
    let lines = buckets.map(|(member, bound)| format!(r#"h_bucket{{m="{member}",le="{bound}"}} 1"#));
    assert_eq!(
        job.scrape(&format!("# TYPE h histogram; {}", lines.join("; "))),
        r#"h_bucket{le="1",rollup="true"} 0; h_bucket{le="+Inf",rollup="true"} 0"#
    );
}
