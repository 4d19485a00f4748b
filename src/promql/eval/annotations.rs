//! The warnings and infos that go with an answer, in Prometheus's words.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::model::plain_bound;
use crate::promql::ast::Expr;
use crate::promql::spelling::{line_and_column, quote};

/// Of each kind. Prometheus shows no more, and a message may have a label's value in it.
const MAX_ANNOTATIONS: usize = 10;

pub struct Annotations<'a> {
    query: &'a str,
    /// Each message with the last place in the query that it is about.
    warnings: RefCell<BTreeMap<String, usize>>,
    infos: RefCell<BTreeMap<String, usize>>,
}

impl<'a> Annotations<'a> {
    pub fn new(query: &'a str) -> Annotations<'a> {
        Annotations { query, warnings: RefCell::default(), infos: RefCell::default() }
    }

    pub fn check_quantile(&self, phi: f64, argument: &Expr) {
        if !(0.0..=1.0).contains(&phi) {
            add(
                &self.warnings,
                argument,
                format!("quantile value should be between 0 and 1, got {}", plain_bound(phi)),
            );
        }
    }

    pub fn check_counter_name(&self, name: &str, argument: &Expr) {
        if !name.is_empty() && !["_total", "_sum", "_count", "_bucket"].iter().any(|end| name.ends_with(end))
        {
            let message = "metric might not be a counter, name does not end in _total/_sum/_count/_bucket:";
            add(&self.infos, argument, format!("{message} {}", quote(name)));
        }
    }

    pub fn bad_bucket_label(&self, value: &str, name: &str, argument: &Expr) {
        let message = "bucket label \"le\" is missing or has a malformed value of";
        add(&self.warnings, argument, format!("{message} {}{}", quote(value), for_metric(name)));
    }

    pub fn forced_monotonicity(&self, name: &str, argument: &Expr) {
        let message = "input to histogram_quantile needed to be fixed for monotonicity \
                       (see https://prometheus.io/docs/prometheus/latest/querying/functions/#histogram_quantile)";
        add(&self.infos, argument, format!("{message}{}", for_metric(name)));
    }

    pub fn sort_in_range_query(&self, call: &Expr) {
        let message = "sort is ineffective for range queries since results are always ordered by labels";
        add(&self.warnings, call, message.to_owned());
    }

    pub fn into_warnings_and_infos(self) -> (Vec<String>, Vec<String>) {
        let written = |kind: &str, messages: BTreeMap<String, usize>| {
            let line = |(message, offset)| {
                format!("PromQL {kind}: {message} ({})", line_and_column(self.query, offset))
            };
            messages.into_iter().map(line).collect()
        };
        (written("warning", self.warnings.take()), written("info", self.infos.take()))
    }
}

fn add(messages: &RefCell<BTreeMap<String, usize>>, about: &Expr, message: String) {
    let mut messages = messages.borrow_mut();
    if messages.len() < MAX_ANNOTATIONS {
        let place = messages.entry(message).or_default();
        *place = about.without_parentheses().span.start.max(*place);
    }
}

fn for_metric(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!(" for metric name {}", quote(name)) }
}
