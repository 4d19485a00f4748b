//! Any query gets an error or a well-formed answer, stops when it is cancelled, and gives its memory back.
//!
//! The input is a query. It is evaluated at an instant, over a range, and over that range in tiny slices.

#![no_main]

use std::collections::HashSet;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use promprune::memory::MemoryLimit;
use promprune::model::Labels;
use promprune::promql::{self, MemorySource, Options, STALE, Steps, Value};

const MEMORY_BYTES: usize = 64 << 20;
/// A query that ignores its cancellation runs into the fuzzer's time-out.
const PATIENCE: Duration = Duration::from_millis(200);

static SOURCE: LazyLock<MemorySource> = LazyLock::new(|| {
    let values = [0.0, 1.0, 5.0, STALE, 2.0, f64::NAN, -3.5, f64::INFINITY, 1e308, -0.0, f64::NEG_INFINITY];
    let mut source = MemorySource::default();
    let mut random = fastrand::Rng::with_seed(0);
    for name in ["a", "b", "m_total"] {
        for (a, le) in [("a", "1"), ("a", "2"), ("a", "+Inf"), ("b", ""), ("", "NaN")] {
            let labels: Labels = [("__name__", name), ("a", a), ("le", le)].into_iter().collect();
            let times = (random.i64(0..10)..random.i64(10..20)).map(|index| index * 30_000);
            let samples: Vec<_> = times.map(|time| (time, random.choice(values).unwrap())).collect();
            source.add(&labels, &samples);
        }
    }
    source
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(query) = promql::parse(text) else { return };
    let mut options = Options { memory: MemoryLimit::new(MEMORY_BYTES), ..Options::default() };
    let cancellation = options.cancellation.clone();
    let (finished, wait) = mpsc::channel::<()>();
    let timer = std::thread::spawn(move || {
        wait.recv_timeout(PATIENCE).ok();
        cancellation.cancel();
    });

    let range = || Steps::range(0, 900_000, 100_000);
    let usual = options.slice_bytes;
    for (steps, slice_bytes) in [(Steps::instant(300_000), usual), (range(), usual), (range(), 1)] {
        options.slice_bytes = slice_bytes;
        if let Ok(answer) = promql::evaluate(text, &query, steps.unwrap(), &*SOURCE, &options) {
            assert_well_formed(&answer.value);
        }
        assert_eq!(options.memory.spare_held(), 0);
    }
    drop(finished);
    timer.join().unwrap();
});

fn assert_well_formed(value: &Value) {
    let (Value::Vector(all_series) | Value::Matrix(all_series)) = value else { return };
    let mut seen = HashSet::new();
    for series in all_series {
        let labels: Vec<_> = series.labels.iter().collect();
        assert!(labels.is_sorted_by(|left, right| left.0 < right.0), "{labels:?}");
        assert!(labels.iter().all(|(_, value)| !value.is_empty()), "{labels:?}");
        assert!(seen.insert(labels), "a series stands twice");
        assert!(!series.samples.is_empty());
        assert!(series.samples.is_sorted_by(|left, right| left.0 < right.0));
        assert!(series.samples.iter().all(|(_, value)| value.to_bits() != STALE.to_bits()));
    }
}
