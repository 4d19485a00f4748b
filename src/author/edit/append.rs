//! Adds items to the end of a list at the top of a YAML text.

use serde_json::Value;

use super::layout::{Node, documents};
use super::scalar::line_ending;
use crate::author::queries::{Format, Step};
use crate::config::yaml::to_yaml_items;

const DEFAULT_INDENT: &str = "  ";

/// The list under `key` may be empty or absent. `None` if the text is no map, or if brackets or braces hold
/// the list's items.
pub fn appended(text: &str, key: &str, items: &[Value]) -> Option<String> {
    let documents = documents(Format::Yaml, text)?;
    let (list, next_key) = match documents.first().map(|root| &**root) {
        None => (None, None),
        Some(root @ Node::Map(map)) if !map.is_flow => {
            (root.child(&Step::Key(key.to_owned())), map.next_keys.get(key))
        }
        Some(_) => return None,
    };
    let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let (before, after) = text.split_at(next_key.map_or(text.len(), |&start| line_start(start)));
    let mut before = before.to_owned();
    let mut indent = DEFAULT_INDENT;
    match list {
        Some(Node::List { items, start }) if items.is_empty() => {
            let brackets_end = start + text[*start..].find(']')? + 1;
            before.replace_range(text[..*start].trim_end_matches(' ').len()..brackets_end, "");
        }
        Some(Node::List { start, .. }) => {
            let first_line = &text[line_start(*start)..];
            indent = &first_line[..first_line.find(|c| c != ' ')?];
            if !first_line[indent.len()..].starts_with('-') {
                return None;
            }
        }
        _ => {}
    }

    let mut added = String::new();
    if !before.is_empty() && !before.ends_with('\n') {
        added.push('\n');
    }
    if list.is_none() {
        added += &format!("{key}:\n");
    }
    added += &to_yaml_items(items, indent);
    Some(before + &added.replace('\n', line_ending(text)) + after)
}
