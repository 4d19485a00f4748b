//! Changes values in a JSON or YAML text, also in files that it holds as strings, and leaves all other bytes
//! alone. Knows nothing of queries.

use std::collections::BTreeMap;

use serde_json::Value;

use super::layout::{Map, Node, documents};
use super::scalar::{Scalar, line_ending};
use crate::author::queries::Step;
use crate::promql::{Edit, edited};

/// A change, and the path to the value that it is for.
pub type Patch = (Vec<Step>, Change);

#[derive(Clone, PartialEq)]
pub enum Change {
    /// Edits a string.
    Edit(Vec<Edit>),
    /// Replaces a value, if there is one.
    Replace(Value),
    /// Replaces a value, or adds its key.
    Set(String),
    /// Adds a sentence to a string that lacks it, or adds its key.
    Append(String),
}

/// `None` if some value cannot be changed where it stands.
pub fn patched(text: &str, patches: &[Patch]) -> Option<String> {
    let patches: Vec<_> = patches.iter().map(|(path, change)| (&path[..], change)).collect();
    Some(edited(text, edits(text, &patches)?))
}

/// Every path starts by parsing the text.
fn edits(text: &str, patches: &[(&[Step], &Change)]) -> Option<Vec<Edit>> {
    let Some(([Step::Parse(format, _), ..], _)) = patches.first() else { return Some(Vec::new()) };
    let documents = documents(*format, text)?;
    let mut all = Vec::new();
    let mut embedded = BTreeMap::<usize, (&Scalar, Vec<_>)>::new();
    for &(path, change) in patches {
        let [Step::Parse(_, number), path @ ..] = path else { return None };
        let depth = path.iter().position(|step| matches!(step, Step::Parse(..))).unwrap_or(path.len());
        let (last, to_parent) = path[..depth].split_last()?;
        let parent = to_parent.iter().try_fold(&**documents.get(*number)?, |node, step| node.child(step));
        match (parent.and_then(|parent| parent.child(last)), change) {
            (Some(Node::Scalar(scalar)), _) if depth < path.len() => {
                embedded
                    .entry(scalar.span.start)
                    .or_insert((scalar, Vec::new()))
                    .1
                    .push((&path[depth..], change));
            }
            (Some(Node::Scalar(scalar)), change) => all.extend(changed(text, scalar, change)?),
            (None, Change::Replace(_)) => {}
            (None, Change::Set(value) | Change::Append(value)) => {
                let (Some(Node::Map(map)), Step::Key(key)) = (parent, last) else { return None };
                all.push(new_key(text, map, key, value)?);
            }
            _ => return None,
        }
    }
    for (scalar, patches) in embedded.into_values() {
        all.extend(scalar.edit(text, &edits(&scalar.value, &patches)?)?);
    }
    // Several queries may share a panel, or a YAML anchor.
    all.sort_by_key(|edit| (edit.range.start, edit.range.end));
    all.dedup();
    Some(all)
}

fn changed(text: &str, scalar: &Scalar, change: &Change) -> Option<Vec<Edit>> {
    let old = scalar.value.trim_end();
    match change {
        Change::Edit(edits) => scalar.edit(text, edits),
        Change::Replace(value) => scalar.replace(text, value),
        Change::Append(sentence) if old.contains(sentence) => Some(Vec::new()),
        Change::Append(sentence) if !matches!(old, "" | "null" | "~") => {
            let separator = if old.ends_with(['.', '!', '?']) { " " } else { ". " };
            scalar.edit(text, &[Edit::new(old.len()..old.len(), format!("{separator}{sentence}"))])
        }
        Change::Set(value) | Change::Append(value) => scalar.replace(text, &value.as_str().into()),
    }
}

/// Puts the key before the map's first, and indents it like that one.
fn new_key(text: &str, map: &Map, key: &str, value: &str) -> Option<Edit> {
    let at = map.first_key?;
    let first = text[at..].chars().next()?;
    let before = &text[..at];
    let value = Value::from(value);
    let entry = if map.is_flow {
        format!("\"{key}\": {value},{}", &before[before.trim_end().len()..])
    } else {
        let column = before.chars().rev().take_while(|c| *c != '\n').count();
        format!("{key}: {value}{}{}", line_ending(text), " ".repeat(column))
    };
    Some(Edit::new(at..at + first.len_utf8(), format!("{entry}{first}")))
}
