//! Many values to one. The same arithmetic serves across series, as in `sum`, and over time, as in `sum_over_time`.

/// Takes values one by one, in a fixed amount of memory.
pub trait Statistic: Clone + Default {
    fn add(&mut self, value: f64);
    /// `count` values have been added, and at least one.
    fn result(&self, count: f64) -> f64;

    fn of(values: &[f64]) -> f64 {
        let mut statistic = Self::default();
        values.iter().for_each(|&value| statistic.add(value));
        statistic.result(values.len() as f64)
    }
}

/// A statistic of which two parts give the whole.
pub trait Mergeable: Statistic {
    /// As if the values of `later` had been added too.
    fn merge(&mut self, later: &Self);
}

/// Keeps what each addition rounds away, so that `1e100 + 1 - 1e100` is 1 (Kahan and Neumaier).
#[derive(Clone, Default)]
pub struct Sum {
    rounded: f64,
    lost: f64,
}

impl Sum {
    pub fn total(&self) -> f64 {
        // After an infinity, what was lost is NaN.
        if self.rounded.is_finite() { self.rounded + self.lost } else { self.rounded }
    }
}

impl Statistic for Sum {
    #[inline]
    fn add(&mut self, value: f64) {
        let rounded = self.rounded + value;
        let added = rounded - self.rounded;
        self.lost += (self.rounded - (rounded - added)) + (value - added);
        self.rounded = rounded;
    }

    fn result(&self, _: f64) -> f64 {
        self.total()
    }
}

impl Mergeable for Sum {
    #[inline]
    fn merge(&mut self, later: &Sum) {
        self.add(later.rounded);
        self.lost += later.lost;
    }
}

#[derive(Clone, Default)]
pub struct Average {
    sum: Sum,
    /// For when the sum overflows and the average does not.
    scaled_down: Sum,
}

impl Average {
    /// A power of two, so that scaling rounds nothing.
    const SCALE: f64 = (1_u64 << 63) as f64;
}

impl Statistic for Average {
    #[inline]
    fn add(&mut self, value: f64) {
        self.sum.add(value);
        self.scaled_down.add(value / Self::SCALE);
    }

    fn result(&self, count: f64) -> f64 {
        match self.sum.total() {
            sum if sum.is_finite() => sum / count,
            _ => self.scaled_down.total() / count * Self::SCALE,
        }
    }
}

impl Mergeable for Average {
    #[inline]
    fn merge(&mut self, later: &Average) {
        self.sum.merge(&later.sum);
        self.scaled_down.merge(&later.scaled_down);
    }
}

pub type Minimum = Extreme<false>;
pub type Maximum = Extreme<true>;

/// It is NaN only if every value is.
#[derive(Clone)]
pub struct Extreme<const IS_MAXIMUM: bool>(f64);

impl<const IS_MAXIMUM: bool> Default for Extreme<IS_MAXIMUM> {
    fn default() -> Self {
        Extreme(f64::NAN)
    }
}

impl<const IS_MAXIMUM: bool> Statistic for Extreme<IS_MAXIMUM> {
    #[inline]
    fn add(&mut self, value: f64) {
        let is_beyond = if IS_MAXIMUM { value > self.0 } else { value < self.0 };
        self.0 = if is_beyond || self.0.is_nan() { value } else { self.0 };
    }

    fn result(&self, _: f64) -> f64 {
        self.0
    }
}

impl<const IS_MAXIMUM: bool> Mergeable for Extreme<IS_MAXIMUM> {
    #[inline]
    fn merge(&mut self, later: &Self) {
        self.add(later.0);
    }
}

#[derive(Clone, Default)]
pub struct Count;

impl Statistic for Count {
    fn add(&mut self, _: f64) {}

    fn result(&self, count: f64) -> f64 {
        count
    }
}

/// Of the whole population, by Welford's method.
#[derive(Clone, Default)]
pub struct Variance {
    count: f64,
    mean: Sum,
    squared_deviations: Sum,
}

impl Statistic for Variance {
    fn add(&mut self, value: f64) {
        self.count += 1.0;
        let deviation = value - self.mean.total();
        self.mean.add(deviation / self.count);
        self.squared_deviations.add(deviation * (value - self.mean.total()));
    }

    fn result(&self, count: f64) -> f64 {
        self.squared_deviations.total() / count
    }

    /// Two passes need no division for each value. They count from the first value, so that equal ones give exactly 0.
    fn of(values: &[f64]) -> f64 {
        let count = values.len() as f64;
        let offsets = values.iter().map(|value| value - values[0]);
        let mean = offsets.clone().sum::<f64>() / count;
        offsets.map(|offset| (offset - mean).powi(2)).sum::<f64>() / count
    }
}

/// What every quantile function gives for a φ that is not between 0 and 1.
pub fn quantile_out_of_range(phi: f64) -> Option<f64> {
    match phi {
        0.0..=1.0 => None,
        _ => Some(phi * f64::INFINITY),
    }
}

/// Interpolates between the two nearest values, of which there is at least one. NaN counts as the least.
pub fn quantile(phi: f64, values: &mut [f64]) -> f64 {
    quantile_out_of_range(phi).unwrap_or_else(|| {
        let order = |a: &f64, b: &f64| b.is_nan().cmp(&a.is_nan()).then(a.total_cmp(b));
        let rank = phi * (values.len() - 1) as f64;
        let (_, &mut below, higher) = values.select_nth_unstable_by(rank as usize, order);
        let above = higher.iter().copied().min_by(order).unwrap_or(below);
        below * (1.0 - rank.fract()) + above * rank.fract()
    })
}
