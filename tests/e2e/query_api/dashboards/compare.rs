//! Holds promprune's reply to that of a raw store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use promprune::promql::ast::ExprKind;
use promprune::promql::parse;
use serde_json::Value;

use super::request::{Reply, Request};
use super::rig::Rig;
use super::scraper::Labels;
use crate::promql::server::answer;
use crate::support::promql::is_within;

/// The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    NoData,
    Raw,
    /// Forwarded, and raw but for the rate of a merged counter in the windows of [`Comparison::churn`].
    MergedCounter,
    /// It says that it is not the raw answer.
    Warned,
}

pub struct Comparison<'a> {
    pub rig: &'a Rig,
    pub range: RangeInclusive<i64>,
    /// The steps whose windows hold the start of a merged counter, or a change of its members.
    pub churn: Option<RangeInclusive<i64>>,
}

/// The value of each series at one time.
type Step = BTreeMap<Labels, f64>;

impl Comparison<'_> {
    /// Gives the source and the outcome, or else the difference.
    pub fn compare(&self, request: &Request, is_variable: bool) -> Result<(String, Outcome), String> {
        let ours = request.send(&self.rig.exporter.url, &self.range);
        let outcome = self.outcome(request, &ours, is_variable);
        let outcome =
            outcome.map_err(|difference| format!("{request:?} from {}:\n  {difference}", ours.source))?;
        if outcome == Outcome::Warned {
            println!("{request:?} warns: {}", ours.body["warnings"]);
        }
        Ok((ours.source, outcome))
    }

    fn outcome(&self, request: &Request, ours: &Reply, is_variable: bool) -> Result<Outcome, String> {
        let (prometheus, store) = (self.rig.raw_prometheus.url(), self.rig.raw_store().url());
        // A step is answered by promprune as by Prometheus, or by the store in its own way.
        let raw_urls = match ours.source.as_str() {
            "stored" | "rewritten" => vec![store],
            "history+stored" if store != prometheus => vec![prometheus, store],
            _ => vec![prometheus],
        };
        let raws = Vec::from_iter(raw_urls.iter().map(|url| request.send(url, &self.range)));
        match (ours.is_error(), raws[0].is_error()) {
            (true, true) => return Ok(Outcome::NoData),
            (true, false) => return Err(format!("it fails: {}", ours.body)),
            (false, true) => return Err(format!("only the raw store fails: {}", raws[0].body)),
            (false, false) => {}
        }
        if ours.warns_of_its_answer() {
            return Ok(Outcome::Warned);
        }
        if raws.iter().chain([ours]).all(|reply| reply.items().is_empty()) {
            return Ok(Outcome::NoData);
        }
        if is_variable {
            self.compare_options(request, ours, &raws[0])?;
        }
        match request.query() {
            Some(query) => self.compare_steps(request, query, ours, &raws, &raw_urls),
            None => Ok(Outcome::Raw),
        }
    }

    fn compare_options(&self, request: &Request, ours: &Reply, raw: &Reply) -> Result<(), String> {
        let options = |reply: &Reply| {
            Vec::from_iter(reply.items().iter().map(|item| item.get("metric").unwrap_or(item).to_string()))
        };
        let [our_options, raw_options] = [ours, raw].map(options);
        let [our_set, raw_set] = [&our_options, &raw_options].map(BTreeSet::from_iter);
        if let Some(option) = our_set.symmetric_difference(&raw_set).next() {
            return Err(format!(
                "{option} is {}",
                if raw_set.contains(option) { "missing" } else { "extra" }
            ));
        }
        // A store lists series in the order in which they first came to it.
        let has_the_stores_order = || {
            let lists_series = matches!(request, Request::Series { .. } | Request::Instant(_));
            lists_series
                && ours.source == "stored"
                && our_options == options(&request.send(self.rig.store.url(), &self.range))
        };
        // Prometheus promises no order here, and gives the one in which it has come across the groups.
        let has_no_order =
            matches!(request, Request::Instant(query) if !query.contains("sort") && !query.contains("topk"));
        if our_options == raw_options || has_the_stores_order() || (has_no_order && ours.source == "history")
        {
            return Ok(());
        }
        let first = our_options.iter().zip(&raw_options).find(|(ours, raw)| ours != raw);
        Err(format!("the order differs, first in {first:?}"))
    }

    fn compare_steps(
        &self,
        request: &Request,
        query: &str,
        ours: &Reply,
        raws: &[Reply],
        raw_urls: &[&str],
    ) -> Result<Outcome, String> {
        let our_steps = steps(&ours.body);
        let raw_steps = Vec::from_iter(raws.iter().map(|raw| steps(&raw.body)));
        let candidates = ranked_part(request, query)
            .map(|part| Vec::from_iter(raw_urls.iter().map(|url| steps(&part.send(url, &self.range).body))));
        let is_forwarded_rate = ours.source != "history" && query.contains("_total") && query.contains('[');

        let none = Step::new();
        let mut outcome = Outcome::Raw;
        for time in BTreeSet::from_iter(raw_steps.iter().chain([&our_steps]).flat_map(BTreeMap::keys)) {
            let at = |steps: &'_ BTreeMap<i64, Step>| steps.get(time).unwrap_or(&none).clone();
            let our_step = at(&our_steps);
            let is_raw = raw_steps.iter().enumerate().any(|(number, raw)| match &candidates {
                Some(candidates) => differ_only_by_ties(&our_step, &at(raw), &at(&candidates[number])),
                None => difference(&our_step, &at(raw)).is_none(),
            });
            if is_raw {
                continue;
            }
            if !is_forwarded_rate || !self.churn.as_ref().is_some_and(|churn| churn.contains(time)) {
                let seconds = (time - self.range.start()) / 1000;
                return Err(format!(
                    "after {seconds} s, {}",
                    difference(&our_step, &at(&raw_steps[0])).unwrap()
                ));
            }
            outcome = Outcome::MergedCounter;
        }
        if outcome == Outcome::MergedCounter && ours.source == "stored" {
            let own_steps = steps(&request.send(self.rig.store.url(), &self.range).body);
            let mut pairs = our_steps.values().zip(own_steps.values());
            if !our_steps.keys().eq(own_steps.keys())
                || pairs.any(|(ours, own)| difference(ours, own).is_some())
            {
                return Err("it is not the store's own answer".to_owned());
            }
        }
        Ok(outcome)
    }
}

fn steps(body: &Value) -> BTreeMap<i64, Step> {
    let mut steps: BTreeMap<i64, Step> = BTreeMap::new();
    for series in answer(body).series {
        for (time, value) in series.samples {
            let earlier = steps.entry(time).or_default().insert(series.labels.clone(), value);
            assert!(earlier.is_none(), "{:?} stands twice", series.labels);
        }
    }
    steps
}

/// Sums are taken in another order, and VictoriaMetrics stores about 12 digits.
fn is_close(left: f64, right: f64) -> bool {
    is_within(1e-9, left, right) || (left - right).abs() < 1e-12
}

fn difference(ours: &Step, raw: &Step) -> Option<String> {
    let differs = |labels: &&Labels| match (ours.get(*labels), raw.get(*labels)) {
        (Some(&ours), Some(&raw)) => !is_close(ours, raw),
        _ => true,
    };
    let labels = raw.keys().chain(ours.keys()).find(differs)?;
    Some(format!("{labels:?} is {:?}, and not {:?}", ours.get(labels), raw.get(labels)))
}

/// The request for what a `topk` or `bottomk` chooses from.
fn ranked_part(request: &Request, query: &str) -> Option<Request> {
    let ExprKind::Aggregation(aggregation) = parse(query).ok()?.kind else { return None };
    if !aggregation.operator.chooses() {
        return None;
    }
    let part = query[aggregation.expr.span.clone()].to_owned();
    Some(if matches!(request, Request::Range(_)) { Request::Range(part) } else { Request::Instant(part) })
}

/// Stores break ties as they like. So both must have taken the same values, and ours from the candidates.
fn differ_only_by_ties(ours: &Step, raw: &Step, candidates: &Step) -> bool {
    let [our_values, raw_values] = [ours, raw].map(|step| {
        let mut values = Vec::from_iter(step.values().copied());
        values.sort_by(f64::total_cmp);
        values
    });
    ours.len() == raw.len()
        && our_values.into_iter().zip(raw_values).all(|(ours, raw)| is_close(ours, raw))
        && ours.iter().all(|(labels, &value)| candidates.get(labels).is_some_and(|&raw| is_close(value, raw)))
}
