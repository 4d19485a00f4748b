//! Decides what the page shows for what someone typed, and reads that from history.

use std::collections::BTreeSet;

use super::chart::Chart;
use super::families::Families;
use super::past_rules::JobRules;
use crate::history::export::time_span;
use crate::history::{Query, QueryError, Question, Ranking, Reader, SearchResult, Series, TimeRange};
use crate::model::NAME_LABEL;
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
    pub reader: &'a mut Reader,
    pub rules: &'a JobRules,
    pub range: TimeRange,
    /// The label to rank by, if one was chosen.
    pub by: Option<&'a str>,
}

impl LookUp<'_> {
    pub fn view(&mut self, typed: &str) -> Result<View, QueryError> {
        // A topic's name may have `-` or `/`, which would pass for arithmetic.
        let is_one_word = !typed.contains(['{', '(', '[', ' ']);
        let question = match Question::new(typed, self.range) {
            Ok(Question::Expression(_)) | Err(_) if is_one_word => None,
            Err(_) if !typed.contains(['{', '(']) => None,
            question => Some(question?),
        };
        let steps = self.reader.resolution(self.range)?.ok_or(QueryError::NoRounds(self.range))?.steps;
        match question {
            Some(question @ Question::Expression(_)) if let Some(label) = self.by => {
                self.ranking(&question, label, BTreeSet::new())
            }
            Some(Question::Expression(text)) => graphs(&text, &self.reader.graph(&text, steps)?),
            Some(Question::Selector(query)) if !is_one_word || self.names_a_metric(&query)? => {
                self.of_selector(typed, query)
            }
            _ => self.search(typed),
        }
    }

    fn names_a_metric(&mut self, query: &Query) -> Result<bool, QueryError> {
        Ok(self.reader.metric(query)?.is_some() || self.reader.ranked_metric(query)?.is_some())
    }

    fn search(&mut self, text: &str) -> Result<View, QueryError> {
        let result = self.reader.search(text, self.range)?;
        if let ([], Ok(as_name)) = (&result.found[..], Query::new(text, self.range)) {
            // This finds no series, but tells the reader's warnings if history left the metric out.
            self.reader.select(&as_name)?;
        }
        let [only] = &result.found[..] else { return Ok(View::Matches(result)) };
        let selector = only.selector();
        self.of_selector(&selector, Query::new(&selector, self.range)?)
    }

    /// One metric of many topics is ranked. All else is shown series by series.
    fn of_selector(&mut self, selector: &str, mut query: Query) -> Result<View, QueryError> {
        let topic = PartitionNaming::built_in().topic_label.as_str();
        if let Some(metric) = self.reader.ranked_metric(&query)? {
            let has_all_topics = metric.labels.contains(topic)
                && query.label_matchers().all(|matcher| matcher.label() != topic);
            if let Some(label) = self.by.or(has_all_topics.then_some(topic)) {
                return self.ranking(&Question::Selector(query), label, metric.labels);
            }
        }
        query.max_series = Some(MAX_SERIES);
        let families = Families::new(&self.reader.select(&query)?, &query, self.rules, self.reader)?;
        Ok(View::Families { selector: selector.to_owned(), families })
    }

    fn ranking(
        &mut self,
        question: &Question,
        label: &str,
        labels: BTreeSet<String>,
    ) -> Result<View, QueryError> {
        let ranking = self.reader.rank(question, label, self.range)?;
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
        Some(Chart::new(
            if name.is_empty() { query } else { name },
            same_name,
            time_span(all)?,
            query.to_owned(),
        ))
    };
    let charts = by_name.chunk_by(|a, b| a.metric.name == b.metric.name).take(MAX_CHARTS).filter_map(chart);
    Ok(View::Graphs { series: all.len(), charts: charts.collect(), labels })
}
