//! A query that reads a recorded metric, or `ALERTS`, is no safer than the rule that writes it. Knows no pruning rules.

use foldhash::HashMap;

use super::sources::{Place, Query, Role};
use crate::query_check::needs::Read;
use crate::query_check::{Finding, Judgement, Verdict};

const ALERT_METRICS: [&str; 2] = ["ALERTS", "ALERTS_FOR_STATE"];
const ALERT_NAME: &str = "alertname";
const CAUSE: &str = "the query reads what an affected rule writes";

/// Whether the finding was passed on from a recording rule or an alert.
pub fn is_inherited(finding: &Finding) -> bool {
    finding.cause == CAUSE
}

/// Passes the verdict of each affected rule on to its readers, and from those to theirs.
pub(super) fn inherit(queries: &[Query], reads: &[Vec<Read>], judgements: &mut [Judgement]) {
    let readers = Readers::new(reads);
    let mut pending: Vec<_> = (0..queries.len()).collect();
    while let Some(writer) = pending.pop() {
        let place = &queries[writer].place;
        let source = &judgements[writer];
        let Some(cause) = source.findings.first() else { continue };
        let inherited = Finding {
            verdict: if source.verdict == Verdict::Unreadable { Verdict::Undecided } else { source.verdict },
            reason: format!("it reads the {} {}, which is {}", place.kind, place.name, source.verdict),
            cause: CAUSE.into(),
            fix: "Fix that alert or recording rule.".into(),
            ..cause.clone()
        };
        for reader in readers.of(place).into_iter().filter(|reader| *reader != writer) {
            if judgements[reader].verdict < inherited.verdict {
                pending.push(reader);
            }
            judgements[reader].add(inherited.clone());
        }
    }
}

/// Each read with the number of its query, by the metric that it names. `None` has those that list no names.
struct Readers<'a>(HashMap<Option<String>, Vec<(usize, &'a Read)>>);

impl<'a> Readers<'a> {
    fn new(reads: &'a [Vec<Read>]) -> Readers<'a> {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for (query, read) in
            reads.iter().enumerate().flat_map(|(at, reads)| reads.iter().map(move |read| (at, read)))
        {
            // The values of a label over all metrics come from scraped series, which rules only copy.
            if read.lists_values() && !read.selection.has_name_matcher() && !read.names(ALERT_NAME) {
                continue;
            }
            match read.selection.listed_names() {
                Some(names) => {
                    names.iter().for_each(|name| {
                        by_name.entry(Some(name.to_string())).or_default().push((query, read))
                    });
                }
                None => by_name.entry(None).or_default().push((query, read)),
            }
        }
        Readers(by_name)
    }

    /// The queries that may read what the rule at this place writes.
    fn of(&self, place: &Place) -> Vec<usize> {
        let names: &[&str] = match place.kind {
            Role::Record => &[&place.name],
            Role::Alert => &ALERT_METRICS,
            _ => &[],
        };
        let may_find = |read: &Read, name: &str| {
            let mut of_alert = read.selection.matchers_of(ALERT_NAME);
            read.selection.matches_name(name)
                && (place.kind == Role::Record || of_alert.all(|matcher| matcher.matches(&place.name)))
        };
        let mut readers = Vec::new();
        for name in names {
            let candidates =
                [Some(name.to_string()), None].into_iter().filter_map(|key| self.0.get(&key)).flatten();
            readers.extend(candidates.filter(|(_, read)| may_find(read, name)).map(|(query, _)| *query));
        }
        readers
    }
}
