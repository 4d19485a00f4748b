//! A series' identity.

use promprune::model::Labels;

/// A name and its labels.
pub type Series = (String, Labels<'static>);

/// The labels that are compared as numbers.
pub const BOUNDS: [&str; 2] = ["le", "quantile"];

/// The series with its bounds in one spelling.
pub fn canonical((name, mut labels): Series) -> Series {
    for label in BOUNDS {
        if let Ok(bound) = labels.get(label).parse::<f64>() {
            labels.set(label, bound.to_string());
        }
    }
    (name, labels)
}

/// What the buckets of one histogram have in common. Any other series stays as it is.
pub fn without_le((name, labels): &Series) -> Series {
    let mut labels = labels.clone();
    labels.remove("le");
    (name.clone(), labels)
}
