//! Counts the queries, and keeps the last ones that somebody should look at.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use super::request::Request;
use super::route::Source;
use super::store_rules::StoreRules;
use crate::text::printable;

const SLOW: Duration = Duration::from_secs(2);
const MAX_LOGGED: usize = 20;
const MAX_CHARACTERS: usize = 400;

#[derive(Clone, Default)]
pub struct QueryStatus {
    /// By source and outcome.
    pub counts: BTreeMap<(&'static str, &'static str), u64>,
    /// Those that were slow, refused or not exact. The newest comes first.
    pub recent: VecDeque<LoggedQuery>,
    /// `None` without a store, and until it has been asked.
    pub store_rules: Option<StoreRules>,
}

#[derive(Clone)]
pub struct LoggedQuery {
    pub time: SystemTime,
    /// Its start.
    pub text: String,
    pub source: &'static str,
    pub outcome: &'static str,
    pub took: Duration,
    pub reason: String,
}

pub(super) enum Ending<'a> {
    /// With its first warning.
    Answered(Source, Option<&'a String>),
    Refused(Option<Source>, String),
}

impl QueryStatus {
    pub(super) fn new() -> QueryStatus {
        let answered = Source::ALL
            .into_iter()
            .flat_map(|source| [(source.as_str(), "exact"), (source.as_str(), "warned")]);
        QueryStatus {
            counts: answered.chain([("none", "refused")]).map(|key| (key, 0)).collect(),
            ..QueryStatus::default()
        }
    }

    pub(super) fn add(&mut self, request: &Request, ending: Ending, took: Duration) {
        let (source, outcome, reason) = match ending {
            Ending::Answered(source, None) => (source.as_str(), "exact", None),
            Ending::Answered(source, Some(warning)) => (source.as_str(), "warned", Some(warning.clone())),
            Ending::Refused(source, cause) => (source.map_or("none", Source::as_str), "refused", Some(cause)),
        };
        *self.counts.entry((source, outcome)).or_default() += 1;
        let Some(reason) = reason.or_else(|| (took >= SLOW).then(|| "it was slow".to_owned())) else {
            return;
        };
        let text = match request.get("query") {
            Some(query) => shortened(query),
            None => shortened(&format!(
                "{} {}",
                request.path,
                shortened(request.get("match[]").unwrap_or_default())
            )),
        };
        // A dashboard that refreshes itself must not push out all others.
        self.recent.retain(|earlier| earlier.text != text);
        self.recent.truncate(MAX_LOGGED - 1);
        self.recent.push_front(LoggedQuery {
            time: SystemTime::now(),
            text,
            source,
            outcome,
            took,
            reason: shortened(&reason),
        });
    }
}

pub(super) fn shortened(text: &str) -> String {
    let end = text.char_indices().nth(MAX_CHARACTERS).map_or(text.len(), |(end, _)| end);
    let on_one_line = Vec::from_iter(text[..end].split_whitespace()).join(" ");
    format!("{}{}", printable(&on_one_line), if end < text.len() { "…" } else { "" })
}
