//! What someone has typed to ask history: a selector, or else PromQL.

use super::evaluate::parsed;
use super::request::{Query, QueryError};
use crate::history::time::TimeRange;

pub enum TypedQuery {
    /// Its name may have `*`.
    Selector(Query),
    Expression(String),
}

impl TypedQuery {
    pub fn new(text: &str, range: TimeRange) -> Result<TypedQuery, QueryError> {
        let refusal = match Query::new(text, range) {
            Ok(query) => return Ok(TypedQuery::Selector(query)),
            Err(refusal) => refusal,
        };
        let starts_with_call = text.split('{').next().is_some_and(|start| start.contains('('));
        match parsed(text) {
            Ok(tree) if tree.as_selector().is_none() => Ok(TypedQuery::Expression(text.to_owned())),
            Err(mistake) if starts_with_call => Err(mistake),
            _ => Err(refusal),
        }
    }
}
