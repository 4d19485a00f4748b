//! The ways in which an equal query differs from the one that was asked.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EqualKind {
    OtherName,
    TargetUp,
    Rollup,
    PlainSum,
    WithoutOther,
}

impl fmt::Display for EqualKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            EqualKind::OtherName => "reads the total that a rule serves",
            EqualKind::TargetUp => "reads promprune_target_up in place of up",
            EqualKind::Rollup => "ignores the label rollup",
            EqualKind::PlainSum => "sums directly, as the sample has one series in each inner group",
            EqualKind::WithoutOther => "leaves __other__ out of the ranking",
        })
    }
}
