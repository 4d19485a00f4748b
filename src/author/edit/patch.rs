//! Changes values in a JSON or YAML text, also in files that it holds as strings, and leaves all other bytes
//! alone. Knows nothing of queries.

use std::collections::BTreeMap;

use super::layout::{Node, documents};
use super::scalar::Scalar;
use crate::author::queries::Step;
use crate::promql::{Edit, edited};

/// A change, and the path to the value that it is for.
pub type Patch = (Vec<Step>, Change);

#[derive(Clone, PartialEq)]
pub enum Change {
    /// Edits a string.
    Edit(Vec<Edit>),
    /// Replaces a value, if there is one.
    Replace(String),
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
            (Some(Node::Scalar(scalar)), Change::Edit(edits)) => all.extend(scalar.edit(text, edits)?),
            (Some(Node::Scalar(scalar)), Change::Replace(new)) => all.extend(scalar.replace(text, new)?),
            (None, Change::Replace(_)) => {}
            _ => return None,
        }
    }
    for (scalar, patches) in embedded.into_values() {
        all.extend(scalar.edit(text, &edits(&scalar.value, &patches)?)?);
    }
    // Several queries may share a YAML anchor.
    all.sort_by_key(|edit| (edit.range.start, edit.range.end));
    all.dedup();
    Some(all)
}
