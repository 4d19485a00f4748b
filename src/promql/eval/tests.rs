//! What the evaluator promises beside its answers. Those are tested in `tests/suite/promql` and `tests/e2e/promql`.

use std::cell::{Cell, RefCell};

use super::*;
use crate::model::{Labels, NAME_LABEL};
use crate::promql::error::Evaluated;
use crate::promql::source::{Batch, Windows};
use crate::promql::{MAX_DEPTH, Matcher, parse};

const MINUTE: i64 = 60_000;

/// Makes up `count` series of any name, with the value 1 at the end of each window, and watches the evaluation.
#[derive(Default)]
struct Generated {
    count: usize,
    options: Options,
    asked: RefCell<Vec<Windows>>,
    most_memory: Cell<usize>,
    given: Cell<usize>,
    cancels_after: Option<usize>,
}

impl Source for Generated {
    fn select(&self, _: &[Matcher], windows: Windows, take: &mut dyn FnMut(Batch) -> Evaluated) -> Evaluated {
        self.asked.borrow_mut().push(windows);
        let mut times = Vec::from_iter((0..windows.count).map(|step| windows.end(step)));
        times.dedup();
        for number in 0..self.count {
            let labels = Labels::from_iter([(NAME_LABEL, "x".to_owned()), ("topic", number.to_string())]);
            take(Batch { times: &times, labels: &[(&labels).into()], values: &vec![1.0; times.len()] })?;
            self.most_memory.update(|most| most.max(self.options.memory.spare_held()));
            self.given.update(|given| given + 1);
            if self.cancels_after == Some(number) {
                self.options.cancellation.cancel();
            }
        }
        Ok(())
    }
}

impl Generated {
    fn new(count: usize) -> Generated {
        Generated { count, ..Generated::default() }
    }

    /// The values of the first series.
    fn answer(&self, text: &str, steps: i64) -> Evaluated<Vec<f64>> {
        let steps = Steps::range(MINUTE, steps * MINUTE, MINUTE)?;
        let Value::Matrix(series) = evaluate(text, &parse(text).unwrap(), steps, self, &self.options)?.value
        else {
            panic!("a range query gives a matrix");
        };
        Ok(series[0].samples.iter().map(|(_, value)| *value).collect())
    }
}

#[test]
fn an_aggregation_does_not_hold_what_it_reads() {
    for (text, expected) in
        [("sum(x)", 5000.0), ("sum(2 * max_over_time(x[5m]))", 10_000.0), ("topk(3, x)", 1.0)]
    {
        let source = Generated::new(5000);
        assert_eq!(source.answer(text, 200).unwrap(), [expected; 200]);
        assert!(source.most_memory.get() < 256 << 10, "{text} of 8 MB held {}", source.most_memory.get());
        assert_eq!(source.options.memory.spare_held(), 0);
    }
}

#[test]
fn a_join_is_evaluated_in_slices_that_fit() {
    let source =
        Generated { options: Options { slice_bytes: 1 << 20, ..Options::default() }, ..Generated::new(1000) };
    assert_eq!(source.answer("sum(x / x)", 1000).unwrap(), [1000.0; 1000]);
    assert!(source.most_memory.get() < 2 << 20, "a side of 8 MB held {}", source.most_memory.get());
}

#[test]
fn the_source_is_told_which_times_are_needed() {
    let source = Generated::new(1);
    source.answer("x offset 1m + last_over_time(x[1h] @ 30)", 3).unwrap();
    let range = Windows {
        first_end: 30_000,
        interval: 0,
        count: 3,
        length: 60 * MINUTE,
        needs_only_last: false,
        needs_only_time: false,
    };
    let instant =
        Windows { first_end: 0, interval: MINUTE, length: 5 * MINUTE, needs_only_last: true, ..range };
    assert_eq!(source.asked.take(), [range, instant]);
}

#[test]
fn what_needs_too_much_memory_is_refused() {
    let options = Options { memory: MemoryLimit::new(16 << 20), ..Options::default() };
    let source = Generated { options, ..Generated::new(1000) };
    let doubled = (0..40)
        .fold("x".to_owned(), |inner, _| format!("label_join({inner}, 'topic', '', 'topic', 'topic')"));
    for text in ["x", "count_over_time(vector(1)[100y:1ms])", &doubled] {
        assert_eq!(source.answer(text, 1000), Err(EvalError::TooLarge { limit: 4 << 20 }), "{text}");
    }
    let mut scrape = source.options.memory.share();
    scrape.resize(source.options.memory.chargeable());
    assert!(matches!(source.answer("sum(x)", 1000), Err(EvalError::NoMemory(_))));
}

#[test]
fn a_cancelled_query_stops_reading() {
    let source = Generated { cancels_after: Some(10), ..Generated::new(50_000) };
    assert_eq!(source.answer("sum(x)", 1000), Err(EvalError::Canceled));
    assert!(source.given.get() < 100);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (text, name) in
        [("histogram_count(x)", "histogram_count"), ("1 + limitk(1, x)", "limitk"), ("info(x)", "info")]
    {
        assert!(
            matches!(Generated::new(0).answer(text, 1), Err(EvalError::Unsupported(why)) if why.contains(name))
        );
    }
}

#[test]
fn the_deepest_query_fits_the_stack() {
    for (opening, closing) in [
        ("abs(", ")"),
        ("topk(1, ", ")"),
        ("", " * x"),
        ("", " or x"),
        ("", " * on(topic) group_left(a) x"),
        ("label_join(", ", 'a', '')"),
    ] {
        let text = format!("{}x{}", opening.repeat(MAX_DEPTH - 1), closing.repeat(MAX_DEPTH - 1));
        assert_eq!(Generated::new(1).answer(&text, 1), Ok(vec![1.0]), "{opening}x{closing}");
    }
}
