//! What the engine makes of bodies that are untidy, broken or unlike the last one.

use std::io::{self, Read};

use promprune::engine::{Framing, Options, TargetLabels};

use super::job::{Job, SUM_ALL, many, samples, stage};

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
fn an_error_page_fails_even_if_the_rules_drop_everything() {
    let refusal = Job::new("rules: [drop: '*']").refusal(&b"Service Unavailable\nTry again\n"[..]);
    assert_eq!(
        refusal,
        "the body is not Prometheus text: it has no valid sample (line 1: the value is not a number)"
    );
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
fn a_bad_line_is_invalid_even_if_its_labels_are_known() {
    let bodies: [&[u8]; 2] =
        [b"a{x=\"1\"} 1\nb 1\nb{x=\"1\"} 2 # \xff\n", b"{\"a.b\"} 1\n{\"a.b\",x=\"1\"} 1\na.b{x=\"1\"} 2\n"];
    for body in bodies {
        let (report, _) = Job::new("").read(body, Framing::Text).unwrap();
        assert_eq!((report.series, report.invalid_lines), (2, 1), "{}", body.escape_ascii());
    }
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
fn neighbours_that_start_alike_still_have_their_own_routes() {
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

struct TimesOut;

impl Read for TimesOut {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::TimedOut.into())
    }
}

#[test]
fn an_interrupted_read_keeps_what_it_learned_and_applies_none_of_it() {
    let mut job = Job::new(SUM_ALL);
    for series in [100, 200, 300] {
        let round = job.start_round();
        let body = many("c_total", series, 1);
        let body = io::BufReader::new(body.as_bytes().chain(TimesOut));
        assert!(round.reader("0", &TargetLabels::instance("0")).read(body, Framing::Text).is_err());
        assert_eq!(samples(&job.engine.commit(round, None::<promprune::engine::StagedScrape>, job.now)), "");
    }
    let round = job.start_round();
    let staged = stage(&round, 0, &many("c_total", 1, 9)).unwrap();
    assert_eq!(staged.label_set_count(), 300, "the cache has the labels of the interrupted reads");
    assert_eq!(samples(&job.engine.commit(round, [staged], job.now)), "all_c_total 0");
}
