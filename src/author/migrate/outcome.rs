//! What a migration comes to.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::author::queries::{Finding, Place};
use crate::query_check::equal::EqualKind;

pub struct Migration {
    /// In the order of the collection's queries.
    pub queries: Vec<Migrated>,
    /// For each of the collection's documents, its new text if that differs.
    pub documents: Vec<Option<String>>,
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
    /// A menu's new regex.
    pub new_regex: Option<String>,
    pub rewrites: BTreeSet<RewriteKind>,
    /// What the check says of the old query.
    pub findings: Vec<Finding>,
    /// Why a query is left.
    pub obstacle: Option<String>,
    /// The rules that would save a query that is left.
    pub keep: Vec<Keep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The rules do not affect it.
    Unchanged,
    /// An equal query reads what is stored.
    Rewritten,
    /// It now reads history.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RewriteKind {
    History,
    #[serde(untagged)]
    Stored(EqualKind),
}

impl fmt::Display for RewriteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RewriteKind::History => f.write_str("reads history"),
            RewriteKind::Stored(kind) => kind.fmt(f),
        }
    }
}

/// A `keep` rule, to stand before all others.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Keep {
    pub selector: String,
    /// How many series of the sample it keeps.
    pub series: usize,
}
