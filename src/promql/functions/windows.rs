//! The arithmetic of functions that look at one series over a range.

/// The samples of one series in a range. There is at least one, and no stale marker. Times are in milliseconds.
pub struct Window<'a> {
    pub times: &'a [i64],
    pub values: &'a [f64],
    /// The time of the step, which differs from the window's end under `offset` and `@`.
    pub now: i64,
}

pub(super) fn seconds(milliseconds: i64) -> f64 {
    milliseconds as f64 / 1000.0
}

pub fn irate(window: &Window, _: &[f64]) -> Option<f64> {
    let [before, last] = *window.values.last_chunk()?;
    let [earlier, later] = *window.times.last_chunk()?;
    let increase = if last < before { last } else { last - before };
    Some(increase / seconds(later - earlier))
}

pub fn idelta(window: &Window, _: &[f64]) -> Option<f64> {
    window.values.last_chunk().map(|[before, last]| last - before)
}

pub fn changes(window: &Window, _: &[f64]) -> Option<f64> {
    let differ = |(before, after): &(f64, f64)| before != after && !(before.is_nan() && after.is_nan());
    Some(window.pairs().filter(differ).count() as f64)
}

pub fn resets(window: &Window, _: &[f64]) -> Option<f64> {
    Some(window.pairs().filter(|(before, after)| after < before).count() as f64)
}

pub fn deriv(window: &Window, _: &[f64]) -> Option<f64> {
    window.fitted_line(window.times[0]).map(|line| line.slope)
}

pub fn predict_linear(window: &Window, scalars: &[f64]) -> Option<f64> {
    window.fitted_line(window.now).map(|line| line.slope * scalars[0] + line.intercept)
}

struct Line {
    /// For each second.
    slope: f64,
    intercept: f64,
}

impl Window<'_> {
    fn pairs(&self) -> impl Iterator<Item = (f64, f64)> {
        self.values.windows(2).map(|pair| (pair[0], pair[1]))
    }

    /// By least squares. Its intercept is its value at `origin`.
    fn fitted_line(&self, origin: i64) -> Option<Line> {
        let &[first, _, ..] = self.values else { return None };
        // Counted from the first sample, the sums stay small, and equal values give a slope of exactly 0.
        let [mut sum_x, mut sum_y, mut sum_xy, mut sum_xx] = [0.0; 4];
        for (time, value) in self.times.iter().zip(self.values) {
            let x = (time - self.times[0]) as f64;
            let y = value - first;
            sum_x += x;
            sum_y += y;
            sum_xy += x * y;
            sum_xx += x * x;
        }
        let count = self.values.len() as f64;
        let covariance = sum_xy - sum_x * sum_y / count;
        let variance = sum_xx - sum_x * sum_x / count;
        let slope = 1000.0 * covariance / variance;
        let from_middle = seconds(origin - self.times[0]) - sum_x / count / 1000.0;
        Some(Line { slope, intercept: first + sum_y / count + slope * from_middle })
    }
}
