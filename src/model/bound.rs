//! The labels that hold a number: a bucket's `le` and a summary's `quantile`.

/// The labels whose values are compared as numbers.
pub const BOUND_LABELS: [&str; 2] = ["le", "quantile"];

/// The number that the value of a bound label stands for.
pub fn parse_bound(value: &str) -> Option<f64> {
    // Adding 0 turns -0 into 0.
    value.parse().ok().filter(|number: &f64| !number.is_nan()).map(|number| number + 0.0)
}

/// The bound with no exponent and no needless digit: `1`, `0.5`, `1000000`, `+Inf`.
pub fn plain_bound(number: f64) -> String {
    match number {
        f64::INFINITY => "+Inf".to_owned(),
        f64::NEG_INFINITY => "-Inf".to_owned(),
        _ => number.to_string(),
    }
}

/// The bound as Prometheus 3 stores it: `1.0`, `0.5`, `1e+06`, `+Inf`.
pub fn normalized_bound(number: f64) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse().ok()?)));
    match parts {
        Some((_, -4..=5)) if number.fract() == 0.0 => format!("{number}.0"),
        Some((_, -4..=5)) | None => plain_bound(number),
        Some::<(_, i32)>((digits, power)) => format!("{digits}e{power:+03}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_has_a_plain_and_a_normalized_form() {
        for (written, plain, normalized) in [
            ("1.00", "1", "1.0"),
            ("-0", "0", "0.0"),
            (".5", "0.5", "0.5"),
            ("1E5", "100000", "100000.0"),
            ("1048576", "1048576", "1.048576e+06"),
            ("0.00001", "0.00001", "1e-05"),
            ("Infinity", "+Inf", "+Inf"),
        ] {
            let number = parse_bound(written).unwrap();
            assert_eq!((&*plain_bound(number), &*normalized_bound(number)), (plain, normalized));
        }
        assert_eq!([parse_bound("NaN"), parse_bound("p99")], [None, None]);
    }
}
