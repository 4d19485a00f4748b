//! An hour of made-up series, with gaps, resets, stale markers, NaN and infinities.

use std::ops::Range;

use fastrand::Rng;
use promprune::promql::STALE;

use crate::support::promql::Series;

pub const MINUTE: i64 = 60_000;
/// 23:30 on 29 February 2024, so that the hour, the day and the month change.
pub const START: i64 = 1_709_249_400_000;
pub const END: i64 = START + 60 * MINUTE;

const ODD_VALUES: [f64; 7] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1e15, 1e-7];

pub fn generate(seed: u64) -> Vec<Series> {
    let mut data = Data { random: Rng::with_seed(seed), series: Vec::new() };
    for job in ["api", "db"] {
        for instance in ["0", "1", "2"] {
            let target = [("job", job), ("instance", instance)];
            data.counter("errors_total", &target);
            for code in ["200", "500"] {
                data.counter("requests_total", &[target[0], target[1], ("code", code)]);
            }
            // No two temperatures are equal, and many levels are.
            data.add("temperature", &target, START..END, |random| random.f64() * 60.0 - 20.0);
            data.add("level", &target, START..END, |random| match random.u8(..12) {
                0 => random.choice(ODD_VALUES).unwrap(),
                _ => f64::from(random.i8(-4..12)) / 2.0,
            });
            data.histogram(&target);
        }
        data.add("build_info", &[("job", job), ("version", &format!("v-{job}"))], START..END, |_| 1.0);
        data.add("queue.depth", &[("job", job), ("queue.name", "é \"q\"")], START..END, Rng::f64);
        // One pod takes over from another.
        let handover = START + data.random.i64(20..40) * MINUTE;
        data.add("memory", &[("job", job), ("pod", "old")], START..handover, Rng::f64);
        data.add("memory", &[("job", job), ("pod", "new")], handover + MINUTE..END, Rng::f64);
    }
    data.series.sort_by(|left, right| left.labels.cmp(&right.labels));
    data.series
}

struct Data {
    random: Rng,
    series: Vec<Series>,
}

impl Data {
    /// The scrapes of one series. Each is a time, and 0 or a stale marker.
    fn scrapes(&mut self, life: Range<i64>) -> Vec<(i64, f64)> {
        let interval = self.random.choice([15_000, 30_000, MINUTE]).unwrap();
        // Without jitter, samples fall on the very edges of ranges.
        let jitter = self.random.choice([0, 0, 2000]).unwrap();
        let mut scrapes = Vec::new();
        let mut time = life.start;
        while time < life.end {
            let value = if self.random.u8(..50) == 0 { STALE } else { 0.0 };
            scrapes.push((time + self.random.i64(0..=jitter), value));
            time += if self.random.u8(..50) == 0 { self.random.i64(2..9) * MINUTE } else { interval };
        }
        scrapes.push((life.end, STALE));
        scrapes
    }

    fn add(
        &mut self,
        name: &str,
        labels: &[(&str, &str)],
        life: Range<i64>,
        next: impl FnMut(&mut Rng) -> f64,
    ) {
        let scrapes = self.scrapes(life);
        self.fill(name, labels, scrapes, next);
    }

    fn fill(
        &mut self,
        name: &str,
        labels: &[(&str, &str)],
        mut samples: Vec<(i64, f64)>,
        mut next: impl FnMut(&mut Rng) -> f64,
    ) {
        for (_, value) in samples.iter_mut().filter(|(_, value)| !value.is_nan()) {
            *value = next(&mut self.random);
        }
        let labels = labels.iter().copied().chain([("__name__", name)]);
        let labels = labels.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        self.series.push(Series { labels, samples });
    }

    fn counter(&mut self, name: &str, labels: &[(&str, &str)]) {
        let mut total = 0.0;
        self.add(name, labels, START..END, |random| {
            match random.u8(..200) {
                0 => return random.choice(ODD_VALUES).unwrap(),
                1..8 => total = f64::from(random.u8(..3)),
                8..40 => {}
                _ => total += f64::from(random.u8(..40)),
            }
            total
        });
    }

    /// Now and then a bucket has less than the one below it.
    fn histogram(&mut self, target: &[(&str, &str); 2]) {
        let scrapes = self.scrapes(START..END);
        for (bound, share) in [("0.1", 1), ("0.5", 4), ("1", 4), ("2.5", 7), ("+Inf", 9)] {
            let mut total = 0.0;
            let labels = [target[0], target[1], ("le", bound)];
            self.fill("latency_bucket", &labels, scrapes.clone(), |random| {
                total += f64::from(share * 4 + random.u8(..2));
                total
            });
        }
    }
}
