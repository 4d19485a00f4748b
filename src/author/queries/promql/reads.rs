//! From a query's text to its reads.

use std::collections::BTreeSet;

use promql_parser::parser;

use super::menu::Menu;
use super::need::Need;
use super::prepare::{Operands, prepare};
use super::read::Read;
use super::selection::NUMBER_LABEL;
use super::syntax::{Syntax, edited};
use super::variables::expand;
use super::walk::Walk;
use crate::author::queries::sources::{Query, Role};

/// Every selector that the query can hold, whatever its variables are set to.
///
/// `labels` are those that series are known to have. A menu's regex may match the end of any of them.
pub fn reads(query: &Query, labels: &BTreeSet<String>) -> Result<Vec<Read>, String> {
    let mut walk = Walk::default();
    for text in expand(query.text.as_ref().map_err(|it| it.problem.clone())?, &query.variables)? {
        let (text, need) = match query.place.kind {
            Role::Variable => Menu::of(&text).as_promql(&text, query.regex.as_deref(), labels),
            _ => (with_filters(&text, &query.filter_labels), Need::everything()),
        };
        let parse = |operands| {
            let prepared = prepare(&text, &query.variables, operands)?;
            Ok::<_, String>((parser::parse(&prepared.text)?, prepared.values))
        };
        let (expression, values) =
            parse(Operands::Metrics).or_else(|problem| parse(Operands::Numbers).map_err(|_| problem))?;
        if matches!(expression, parser::Expr::StringLiteral(_)) {
            return Err("it is a quoted string, and not a query".into());
        }
        walk.query(&expression, values, need)?;
    }
    Ok(walk.reads)
}

/// The query as Grafana sends it with ad hoc filters on these labels.
fn with_filters(text: &str, labels: &[String]) -> String {
    labels.iter().fold(text.to_owned(), |text, label| {
        let selectors = Syntax::new(&text, 0..text.len()).selectors();
        let matcher = format!("{label:?}=~\"$filter\"");
        edited(&text, selectors.iter().map(|selector| selector.add_matcher(&matcher)).collect())
    })
}

/// As [`reads`], and each selection has its index among the selectors of [`syntax_of`].
pub fn numbered_reads(query: &Query, labels: &BTreeSet<String>) -> Result<Vec<Read>, String> {
    let Ok(text) = &query.text else { return reads(query, labels) };
    let selectors = syntax_of(query).selectors();
    let numbers =
        selectors.iter().enumerate().map(|(at, it)| it.add_matcher(&format!("{NUMBER_LABEL}=\"{at}\"")));
    reads(&query.with_text(edited(text, numbers.collect())), labels)
}

/// The part of the query's text that is PromQL.
pub fn syntax_of(query: &Query) -> Syntax<'_> {
    let text = query.text.as_deref().unwrap_or_default();
    match query.place.kind {
        Role::Variable => Syntax::new(text, Menu::of(text).promql(text).unwrap_or_default()),
        _ => Syntax::new(text, 0..text.len()),
    }
}
