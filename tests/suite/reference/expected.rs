//! The values that a series may show.

/// The least and the most that something may be.
pub type Range = (f64, f64);

pub const ANY_NUMBER: Range = (f64::NEG_INFINITY, f64::INFINITY);

pub fn add((low, high): Range, (more_low, more_high): Range) -> Range {
    (low + more_low, high + more_high)
}

/// A value in any of these ranges is right.
#[derive(Clone, Debug)]
pub struct Expected(pub Vec<Range>);

impl Expected {
    pub fn one_of(values: impl IntoIterator<Item = f64>) -> Expected {
        Expected(values.into_iter().map(|value| (value, value)).collect())
    }

    pub fn allows(&self, value: f64) -> bool {
        // The order of a sum changes its last digits.
        let is_near = |other: f64| {
            let is_close = value.is_finite() && (value - other).abs() <= 1e-13 * value.abs().max(1.0);
            is_close || value == other || (value.is_nan() && other.is_nan())
        };
        self.0.iter().any(|&(low, high)| is_near(low) || is_near(high) || (low..=high).contains(&value))
    }

    /// The one range that holds them all.
    pub fn hull(&self) -> Range {
        self.0.iter().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or(ANY_NUMBER)
    }
}
