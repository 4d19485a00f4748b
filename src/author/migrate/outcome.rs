//! What a migration comes to.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::author::queries::{Finding, Place};
use crate::query_check::History;
use crate::query_check::equal::EqualKind;

pub struct Migration {
    /// In the order of the collection's queries.
    pub queries: Vec<Migrated>,
    /// For each of the collection's documents, its new text if that differs.
    pub documents: Vec<Option<String>>,
    /// `None` if no extra rule would save a query.
    pub keep: Option<Keep>,
    pub history: History,
    /// What the result rests on and could not be checked, in sentences.
    pub assumptions: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Migrated {
    pub outcome: Outcome,
    #[serde(flatten)]
    pub place: Place,
    pub query: Option<String>,
    pub new_query: Option<String>,
    pub rewrites: BTreeSet<EqualKind>,
    /// What the check says of the old query.
    pub findings: Vec<Finding>,
    /// Why a query is left.
    pub obstacle: Option<String>,
    /// Set if the query is left, and the rules of [`Migration::keep`] would save it.
    pub saved: Option<Saved>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The rules do not affect it.
    Unchanged,
    /// An equal query reads what is stored.
    Rewritten,
    /// It stays as it is, and the query API answers it from history.
    History,
    /// The rules affect it, or it is unreadable, and it stays as it is. Or another job's rules still affect it.
    Left,
    /// It stays as it is, and the check cannot tell whether the rules affect it.
    Undecided,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Outcome::Unchanged => "unchanged",
            Outcome::Rewritten => "rewritten",
            Outcome::History => "history",
            Outcome::Left => "left",
            Outcome::Undecided => "undecided",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    AsItIs,
    /// A migration with the extra rules finds an equal query.
    OnceRewritten,
}

/// A rule file, to stand before the job's rules.
#[derive(Debug, Serialize)]
pub struct Keep {
    #[serde(skip)]
    pub yaml: String,
    /// How many series it adds on the sample, at most.
    pub series: usize,
}
