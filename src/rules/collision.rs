//! What happens when several inputs come out as one series. Knows no labels and no values.
//!
//! The engine and the query check both go by this file.

use super::plan::RuleId;

/// What writes a series. The earlier comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Writer {
    Rule(RuleId),
    /// No rule decided about the series.
    PassThrough,
}

impl Writer {
    pub fn rule(self) -> Option<RuleId> {
        if let Writer::Rule(rule) = self { Some(rule) } else { None }
    }
}

/// One input's claim on an output series. All buckets of a histogram are claimed together, since buckets
/// from two rules would not be cumulative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub writer: Writer,
    /// False if the input is served as it is.
    pub aggregated: bool,
}

impl Claim {
    /// The claim of the earliest rule. Inputs that it does not [admit](Self::admits) are left out, as a conflict.
    #[inline]
    pub fn winner(claims: impl IntoIterator<Item = Claim>) -> Option<Claim> {
        claims.into_iter().min_by_key(|claim| claim.writer)
    }

    /// Whether `other` is part of the series that this claim has won.
    #[inline]
    pub fn admits(self, other: Claim) -> bool {
        if self.aggregated { self == other } else { !other.aggregated }
    }

    /// Whether several admitted inputs are merged. If not, they were identical as scraped, and the first counts.
    #[inline]
    pub fn merges(self, any_relabelled: bool) -> bool {
        self.aggregated || any_relabelled
    }
}
