//! The arithmetic of functions that look at one classic histogram.

use crate::promql::statistics::quantile_out_of_range;

/// Counts that differ by less than this share of their sum differ only by rounding.
const TOLERANCE: f64 = 1e-12;

#[derive(Clone, Copy)]
pub struct Bucket {
    pub upper_bound: f64,
    /// Of this bucket and all below it.
    pub count: f64,
}

#[derive(Default)]
pub struct Histogram {
    /// In the order of their bounds, each bound once. There is at least one.
    pub buckets: Vec<Bucket>,
    /// Set by a function that had to raise a count to that of the bucket below.
    pub was_not_monotonic: bool,
}

pub fn quantile(histogram: &mut Histogram, scalars: &[f64]) -> f64 {
    if let Some(result) = quantile_out_of_range(scalars[0]) {
        return result;
    }
    if histogram.observations().is_some() {
        histogram.make_monotonic();
    }
    let (Some(observations), [finite @ .., _]) = (histogram.observations(), &histogram.buckets[..]) else {
        return f64::NAN;
    };
    if finite.is_empty() || observations == 0.0 {
        return f64::NAN;
    }
    let rank = scalars[0] * observations;
    let Some(position) = finite.iter().position(|bucket| bucket.count >= rank) else {
        return finite[finite.len() - 1].upper_bound;
    };
    let bucket = finite[position];
    let below = match position.checked_sub(1) {
        Some(before) => finite[before],
        None if bucket.upper_bound <= 0.0 => return bucket.upper_bound,
        None => Bucket { upper_bound: 0.0, count: 0.0 },
    };
    let share = (rank - below.count) / (bucket.count - below.count);
    below.upper_bound + (bucket.upper_bound - below.upper_bound) * share
}

pub fn fraction(histogram: &mut Histogram, scalars: &[f64]) -> f64 {
    let lower = scalars[0];
    let upper = scalars[1];
    match histogram.observations() {
        Some(0.0) | None => f64::NAN,
        Some(_) if lower.is_nan() || upper.is_nan() => f64::NAN,
        Some(_) if lower >= upper => 0.0,
        Some(observations) => {
            let rank = |bound| {
                histogram
                    .rank(bound)
                    .map_or(observations, |rank| if rank > observations { observations } else { rank })
            };
            (rank(upper) - rank(lower)) / observations
        }
    }
}

impl Histogram {
    /// `None` without the bucket `+Inf`.
    fn observations(&self) -> Option<f64> {
        self.buckets.last().filter(|bucket| bucket.upper_bound == f64::INFINITY).map(|bucket| bucket.count)
    }

    fn make_monotonic(&mut self) {
        let mut below = self.buckets[0].count;
        for bucket in &mut self.buckets[1..] {
            let is_rounding = (bucket.count - below).abs() < TOLERANCE * (bucket.count.abs() + below.abs());
            if is_rounding || bucket.count < below {
                self.was_not_monotonic |= !is_rounding;
                bucket.count = below;
            }
            below = bucket.count;
        }
    }

    /// An estimate of how many observations lie below `value`. `None` if all do.
    fn rank(&self, value: f64) -> Option<f64> {
        let start = if self.buckets[0].upper_bound > 0.0 { 0.0 } else { f64::NEG_INFINITY };
        let mut below = Bucket { upper_bound: start, count: 0.0 };
        for &bucket in &self.buckets {
            if value <= below.upper_bound {
                return Some(below.count);
            }
            if value < bucket.upper_bound {
                if below.upper_bound == f64::NEG_INFINITY {
                    return Some(bucket.count);
                }
                let width = bucket.upper_bound - below.upper_bound;
                return Some(
                    below.count + (bucket.count - below.count) * (value - below.upper_bound) / width,
                );
            }
            below = bucket;
        }
        None
    }
}
