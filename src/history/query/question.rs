//! What someone has typed to ask history: a selector, or else PromQL.

use super::evaluate::parsed;
use super::request::{Query, QueryError};
use crate::history::time::TimeRange;

pub enum Asked {
    /// Its name may have `*`.
    Selector(Query),
    Expression(String),
}

impl Asked {
    pub fn new(text: &str, range: TimeRange) -> Result<Asked, QueryError> {
        let refusal = match Query::new(text, range) {
            Ok(query) => return Ok(Asked::Selector(query)),
            Err(refusal) => refusal,
        };
        let starts_with_call = text.split('{').next().is_some_and(|start| start.contains('('));
        match parsed(text) {
            Ok(tree) if tree.as_selector().is_none() => Ok(Asked::Expression(text.to_owned())),
            Err(mistake) if starts_with_call => Err(mistake),
            _ => Err(refusal),
        }
    }
}
