//! Decides what the page shows for what someone typed, and reads that from history.

use std::collections::BTreeSet;

use super::chart::Chart;
use super::families::Families;
use super::past_rules::JobRules;
use crate::history::export::time_span;
use crate::history::{
    Query, QueryError, Rankable, Ranking, Reader, Resolution, SearchResult, Series, TimeRange, Total,
    TypedQuery,
};
use crate::model::NAME_LABEL;
use crate::query_check::INSTANCE;
use crate::rules::PartitionNaming;

/// Enough for a Pulsar topic of 200 partitions.
const MAX_SERIES: usize = 20_000;
/// Of a query that keeps several names.
const MAX_CHARTS: usize = 20;

pub enum View {
    Matches(SearchResult),
    Families {
        selector: String,
        families: Families,
    },
    /// The answer to PromQL.
    Graphs {
        series: usize,
        charts: Vec<Chart>,
        labels: BTreeSet<String>,
    },
    Ranking {
        ranking: Box<Ranking>,
        chart: Option<Box<Chart>>,
        labels: BTreeSet<String>,
    },
}

pub struct LookUp<'a> {
    reader: &'a mut Reader,
    rules: &'a JobRules,
    range: TimeRange,
    resolution: Resolution,
    /// The label to rank by, if one was chosen.
    by: Option<&'a str>,
}

impl<'a> LookUp<'a> {
    pub fn view(
        reader: &'a mut Reader,
        rules: &'a JobRules,
        range: TimeRange,
        typed: &str,
        by: Option<&'a str>,
    ) -> Result<View, QueryError> {
        // A topic's name may have `-` or `/`, which would pass for arithmetic.
        let is_one_word = !typed.contains(['{', '(', '[', ' ']);
        let asked = match TypedQuery::new(typed, range) {
            Ok(TypedQuery::Expression(_)) | Err(_) if is_one_word => None,
            Err(_) if !typed.contains(['{', '(']) => None,
            asked => Some(asked?),
        };
        let resolution = reader.resolution(range)?;
        let mut look_up = LookUp { reader, rules, range, resolution, by };
        match asked {
            Some(TypedQuery::Expression(text)) if let Some(label) = by => {
                look_up.ranking(&Rankable::Expression(&text), label, BTreeSet::new())
            }
            Some(TypedQuery::Expression(text)) => {
                graphs(&text, &look_up.reader.graph(&text, resolution.steps)?)
            }
            Some(TypedQuery::Selector(query)) => {
                let total = look_up.total(&query)?;
                if is_one_word && total.is_none() && look_up.reader.metric(&query)?.is_none() {
                    return look_up.search(typed);
                }
                look_up.of_selector(typed, query, total)
            }
            None => look_up.search(typed),
        }
    }

    fn total(&mut self, query: &Query) -> Result<Option<Total>, QueryError> {
        // This spares a search the reading of the rules.
        if !query.has_one_name() {
            return Ok(None);
        }
        self.reader.total(query, &self.rules.at_end_of(self.range).job.plan)
    }

    fn search(&mut self, text: &str) -> Result<View, QueryError> {
        let result = self.reader.search(text, self.range)?;
        if let ([], Ok(as_name)) = (&result.found[..], Query::new(text, self.range)) {
            // This finds no series, but tells the reader's warnings if history left the metric out.
            self.reader.select(&as_name)?;
        }
        let [only] = &result.found[..] else { return Ok(View::Matches(result)) };
        let selector = only.selector();
        let query = Query::new(&selector, self.range)?;
        let total = self.total(&query)?;
        self.of_selector(&selector, query, total)
    }

    /// One metric of many topics is ranked. All else is shown series by series.
    fn of_selector(
        &mut self,
        selector: &str,
        mut query: Query,
        total: Option<Total>,
    ) -> Result<View, QueryError> {
        let topic = PartitionNaming::built_in().topic_label.as_str();
        if let Some(total) = total {
            let ranks_topics = total.aggregation().is_some()
                && total.labels.contains(topic)
                && query.label_matchers().all(|matcher| matcher.label() != topic);
            // History has no series under the name that a rule gave, so there is nothing else to show.
            let is_renamed = total.name != query.selector().name_prefix();
            let default = if ranks_topics { Some(topic) } else { is_renamed.then_some(INSTANCE) };
            if let Some(label) = self.by.or(default) {
                return self.ranking(&Rankable::Total(&total), label, total.labels.clone());
            }
        }
        query.max_series = Some(MAX_SERIES);
        let all = self.reader.select(&query)?;
        let families = Families::new(&all, &query, self.rules, self.reader, self.resolution)?;
        Ok(View::Families { selector: selector.to_owned(), families })
    }

    fn ranking(
        &mut self,
        subject: &Rankable,
        label: &str,
        labels: BTreeSet<String>,
    ) -> Result<View, QueryError> {
        let ranking = self.reader.rank(subject, label, self.resolution)?;
        let chart = |span| Chart::new(&ranking.query, &ranking.graph, span, ranking.query.clone()).into();
        Ok(View::Ranking { chart: time_span(&ranking.graph).map(chart), ranking: ranking.into(), labels })
    }
}

fn graphs(query: &str, all: &[Series]) -> Result<View, QueryError> {
    if all.len() > MAX_SERIES {
        return Err(QueryError::TooManySeries(MAX_SERIES));
    }
    let mut labels = BTreeSet::new();
    for series in all {
        labels.extend(series.labels().iter().map(|(label, _)| label.to_owned()));
    }
    labels.remove(NAME_LABEL);
    let mut by_name = all.to_vec();
    by_name.sort_by(|a, b| a.metric.name.cmp(&b.metric.name));
    let chart = |same_name: &[Series]| {
        let name = &*same_name[0].metric.name;
        let mut chart = Chart::new(
            if name.is_empty() { query } else { name },
            same_name,
            time_span(all)?,
            query.to_owned(),
        );
        // Nothing else on the page would tell which series a query such as `topk(1, x)` gives.
        if let [only] = &mut chart.lines[..] {
            only.legend = only.series.clone();
        }
        Some(chart)
    };
    let charts = by_name.chunk_by(|a, b| a.metric.name == b.metric.name).take(MAX_CHARTS).filter_map(chart);
    Ok(View::Graphs { series: all.len(), charts: charts.collect(), labels })
}
