//! How far back a query reads when its dashboard opens.

use std::time::Duration;

use promql_parser::util::parse_duration;
use regex::Captures;

use super::reads::syntax_of;
use super::variables::{ANY_REFERENCE, name};
use crate::author::queries::sources::Query;

/// Counted from the end of the dashboard's time range. The error says why no duration covers it.
pub fn lookback(query: &Query) -> Result<Duration, String> {
    let opened = query.with_text(with_opening_values(query, query.text.as_deref().unwrap_or_default()));
    let syntax = syntax_of(&opened);
    if syntax.has_fixed_time() {
        return Err("it asks for a fixed time with `@`".into());
    }
    let Some(shift) = query.time_shift.as_deref().map(|shift| with_opening_values(query, shift)) else {
        return Ok(syntax.lookback());
    };
    let shift = parse_duration(shift.trim()).map_err(|_| format!("its panel has the time shift {shift}"))?;
    Ok(syntax.lookback().saturating_add(shift))
}

/// Fills in only values that could be a duration, or a part of one.
fn with_opening_values(query: &Query, text: &str) -> String {
    let filled = ANY_REFERENCE.replace_all(text, |reference: &Captures| {
        let value = match name(&reference[0]) {
            "__range" => query.time_range.as_ref(),
            name => query.opening_values.get(name),
        };
        let is_plain =
            |value: &&String| value.len() <= 20 && value.chars().all(|c| c.is_ascii_alphanumeric());
        value.filter(is_plain).map_or_else(|| reference[0].to_owned(), String::clone)
    });
    filled.into_owned()
}
