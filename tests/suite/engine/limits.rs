//! Limits on a body, on a job's series and on memory. They refuse the target that grew, and no other.

use std::io::{self, BufReader, Read};

use promprune::engine::{Framing, Limits, Options, ReadError, TargetLabels};
use promprune::memory::MemoryLimit;

use super::job::{Job, SUM_ALL, many, stage};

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
    let Job { mut engine, now, .. } = Job::limited("", Limits { series: 10, ..Limits::default() });
    engine.scrape(&b"a 1\nb 1\n"[..], now).unwrap();
    let round = engine.start_round(now);
    let labels = TargetLabels::default();
    let flood = BufReader::new(endless(|number| format!("c{{n=\"{number}\"}} 1\n")));
    assert!(matches!(
        round.reader("flood", &labels).read(flood, Framing::Text),
        Err(ReadError::Refused { line: 9, .. })
    ));
    let steady = round.reader("", &labels).read(&b"a 1\nb 1\n"[..], Framing::Text).unwrap();
    assert_eq!(engine.commit(round, [steady], now).report().series_out, 2);
}

fn with_series_limit(series: usize) -> Job {
    Job::limited(SUM_ALL, Limits { series, ..Limits::default() })
}

/// Reads targets of these sizes in this order, and gives the ones that are accepted.
fn accepted(job: &mut Job, sizes: [usize; 3], order: [usize; 3]) -> [bool; 3] {
    let round = job.start_round();
    let mut staged = [None, None, None];
    for target in order {
        staged[target] = stage(&round, target, &many("g", sizes[target], 1)).ok();
    }
    let accepted = staged.each_ref().map(Option::is_some);
    job.engine.commit(round, staged.into_iter().flatten(), job.now);
    accepted
}

#[test]
fn the_series_limit_refuses_the_target_that_grew_most_in_any_order() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let mut job = with_series_limit(90);
        assert_eq!(accepted(&mut job, [10, 10, 10], order), [true; 3]);
        assert_eq!(accepted(&mut job, [70, 10, 10], order), [true; 3]);
        // The job is full, and the two healthy targets each gain a series.
        assert_eq!(accepted(&mut job, [70, 11, 11], order)[1..], [true; 2], "{order:?}");
        for _ in 0..3 {
            assert_eq!(accepted(&mut job, [71, 11, 11], order), [false, true, true], "{order:?}");
        }
        assert_eq!(accepted(&mut job, [12, 11, 11], order), [true; 3], "{order:?}");
    }
}

#[test]
fn after_a_restart_the_largest_target_is_refused_even_if_it_comes_first() {
    let mut job = with_series_limit(90);
    assert_eq!(accepted(&mut job, [85, 10, 10], [0, 1, 2])[1..], [true; 2]);
    for _ in 0..3 {
        assert_eq!(accepted(&mut job, [85, 10, 10], [0, 1, 2]), [false, true, true]);
    }
}

#[test]
fn members_that_are_remembered_do_not_count_against_the_series_limit() {
    let mut job = with_series_limit(100);
    job.scrape(&many("c_total", 60, 1));
    job.scrape("other 1");
    assert_eq!(job.scrape(&many("c_total", 60, 2)), "all_c_total 60");
    assert_eq!(job.scrape(&many("d_total", 60, 2)), "all_d_total 0");
}

#[test]
fn dropped_series_stay_within_the_memory_limit() {
    const LIMIT: usize = 4 << 20;
    let line =
        |name: &str, number: usize| format!("{name}{{consumer=\"{:064x}\"}} 1\n", number * 2_654_435_761);
    let floods: [&dyn Fn(usize) -> String; 2] =
        [&|number| line("d", number), &|number| line(&format!("x{number}"), 0)];
    for flood in floods {
        let memory = MemoryLimit::new(LIMIT);
        let options = Options { memory: memory.clone(), ..Options::default() };
        let mut job = Job::with(r#"rules: [drop: [x*, 'd{consumer!=""}']]"#, options);
        job.round(&["a 1", "b 1"]);
        let round = job.start_round();
        let watched = endless(|number| {
            assert!(
                memory.charged() < LIMIT && number < 1_000_000,
                "{} bytes at line {number}",
                memory.charged()
            );
            flood(number)
        });
        let refused =
            round.reader("0", &TargetLabels::default()).read(BufReader::new(watched), Framing::Text);
        let refusal = refused.err().expect("the flood is refused").to_string();
        assert!(refusal.contains("(memory_limit)"), "{refusal}");
        let healthy = stage(&round, 1, "b 1").unwrap();
        assert_eq!(job.engine.commit(round, [healthy], job.now).report().series_out, 1);
        assert!(memory.charged() < LIMIT / 16, "{} bytes are still held", memory.charged());
    }
}

#[test]
fn dropped_label_sets_that_many_names_repeat_count_once_against_the_memory_limit() {
    let read = |names: usize, label_sets: usize| {
        let memory = MemoryLimit::new(1 << 20);
        // With half of the memory in use, what the rules drop is not cached.
        let mut others = memory.share();
        others.resize(memory.chargeable() / 2 + 1);
        let options = Options { memory, ..Options::default() };
        let Job { mut engine, now, .. } = Job::with(r#"rules: [drop: '{t!=""}']"#, options);
        let of_name = |name| (0..label_sets).map(move |set| format!("m{name}{{t=\"{set}\"}} 1\n"));
        let body: String = (0..names).flat_map(of_name).collect();
        engine
            .scrape(body.as_bytes(), now)
            .map(|(report, _)| report.series)
            .map_err(|error| error.to_string())
    };
    assert_eq!(read(20, 1000), Ok(20_000));
    assert!(read(1, 20_000).unwrap_err().contains("the series that the rules drop are alone over"));
}

#[test]
fn a_first_scrape_is_charged_for_its_outputs_as_a_later_one_is() {
    let memory = MemoryLimit::default();
    let mut job = Job::with(SUM_ALL, Options { memory: memory.clone(), ..Options::default() });
    let body = many("c", 20_000, 1);
    let [first, second] = [(); 2].map(|()| {
        job.round(&[&body]);
        memory.charged()
    });
    assert!(first <= second + second / 10, "{first} and then {second}");
}
