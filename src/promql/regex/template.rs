//! Replacement text with `$1` and `${name}`, as Go expands it.

use std::sync::LazyLock;

use regex::Regex;

use super::glob::Glob;
use super::pattern::{Captures, Pattern};
use crate::config::Mistake;

#[derive(Clone, Debug)]
pub(crate) struct Template(Vec<Segment>);

#[derive(Clone, Debug)]
enum Segment {
    Text(String),
    /// The first of these groups that took part in the match. Several may share a name.
    Group(Vec<usize>),
}

impl Template {
    /// Go expands a group that does not exist to nothing, which is a mistake wherever it is written out.
    /// The default, `$1`, is the exception: with a regex that has no group, it removes a label.
    pub fn new(source: &str, pattern: &Pattern) -> Result<Template, Mistake> {
        match Template::parse(source, pattern) {
            (_, Some(mistake)) if source != "$1" => Err(mistake),
            (template, _) => Ok(template),
        }
    }

    /// For `label_replace`, which must do just as Go does.
    pub fn lenient(source: &str, pattern: &Pattern) -> Template {
        Template::parse(source, pattern).0
    }

    /// Also gives the first reference to a group that does not exist.
    fn parse(source: &str, pattern: &Pattern) -> (Template, Option<Mistake>) {
        let mut segments = Vec::new();
        let mut text = String::new();
        let mut rest = source;
        let mut mistake = None;
        while let Some((before, after)) = rest.split_once('$') {
            text += before;
            let Some((name, after_name)) = reference(after) else {
                text.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let groups = groups_called(name, pattern);
            if groups.is_empty() && mistake.is_none() {
                mistake = Some(Mistake::new(source.len() - after.len() - 1, unknown_group(name, pattern)));
            }
            segments.extend((!text.is_empty()).then(|| Segment::Text(std::mem::take(&mut text))));
            segments.extend((!groups.is_empty()).then_some(Segment::Group(groups)));
            rest = after_name;
        }
        text += rest;
        segments.extend((!text.is_empty()).then_some(Segment::Text(text)));
        (Template(segments), mistake)
    }

    /// The most bytes that it can expand to, for a matched text of this length.
    pub fn longest_expansion(&self, matched: usize) -> usize {
        self.0
            .iter()
            .map(|segment| if let Segment::Text(text) = segment { text.len() } else { matched })
            .sum()
    }

    pub fn expand(&self, captures: &Captures<'_>) -> String {
        let segments = self.0.iter().map(|segment| match segment {
            Segment::Text(text) => text.as_str(),
            Segment::Group(groups) => {
                groups.iter().find_map(|group| captures.get(*group)).unwrap_or_default()
            }
        });
        segments.collect()
    }

    /// The only result, if it has no group.
    pub fn constant(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Segment::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// False only if no match can expand to `result`.
    pub fn may_give(&self, result: &str) -> bool {
        let mut parts = vec![String::new()];
        for segment in &self.0 {
            match segment {
                Segment::Text(text) => parts.last_mut().into_iter().for_each(|last| *last += text),
                Segment::Group(_) => parts.push(String::new()),
            }
        }
        Glob::from_parts(parts).matches(result)
    }
}

/// Splits `name…` or `{name}…` into the name and the rest.
fn reference(text: &str) -> Option<(&str, &str)> {
    static LETTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\pL\p{Nd}]").expect("a valid regex"));
    let in_name = |c: char| match c.is_ascii() {
        true => c == '_' || c.is_ascii_alphanumeric(),
        false => LETTER.is_match(c.encode_utf8(&mut [0; 4])),
    };
    let (inner, closing) = text.strip_prefix('{').map_or((text, ""), |inner| (inner, "}"));
    let (name, rest) = inner.split_at(inner.find(|c| !in_name(c)).unwrap_or(inner.len()));
    if name.is_empty() { None } else { Some((name, rest.strip_prefix(closing)?)) }
}

fn groups_called(name: &str, pattern: &Pattern) -> Vec<usize> {
    let groups = pattern.groups();
    match name.parse::<usize>() {
        Ok(number) if name == "0" || !name.starts_with('0') => {
            (number <= groups.len()).then_some(number).into_iter().collect()
        }
        _ => (1..=groups.len()).filter(|number| groups[number - 1] == name).collect(),
    }
}

fn unknown_group(name: &str, pattern: &Pattern) -> String {
    let mut splits = name.char_indices().skip(1).take(64).map(|(at, _)| name.split_at(at));
    match splits.find(|(start, _)| *start != "0" && !groups_called(start, pattern).is_empty()) {
        Some((group, text)) => format!("the regex has no group \"{name}\": did you mean ${{{group}}}{text}?"),
        None => format!("the regex has no group \"{name}\": add one in ( ), or write $$ for a dollar sign"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(regex: &str, template: &str, text: &str) -> Result<String, String> {
        let pattern = Pattern::new(regex).unwrap();
        let template = Template::new(template, &pattern).map_err(|mistake| mistake.message)?;
        Ok(template.expand(&pattern.captures(text).unwrap()))
    }

    #[test]
    fn expands_as_go_does() {
        let cases =
            [("${1}_x", "a_x"), ("$2$1", "ba"), ("$$1", "$1"), ("$n-$0", "b-ab"), ("${a-b}$", "${a-b}$")];
        for (template, expected) in cases {
            assert_eq!(expand("(a)(?P<n>b)", template, "ab").unwrap(), expected);
        }
        assert_eq!(expand("(?P<n>a)|(?P<n>b)", "$n", "b").unwrap(), "b");
        assert_eq!(expand("a", "$1", "a").unwrap(), "");
    }

    #[test]
    fn a_group_that_does_not_exist_is_a_mistake() {
        assert_eq!(
            expand("(a)", "$1_x", "a").unwrap_err(),
            "the regex has no group \"1_x\": did you mean ${1}_x?"
        );
        for template in ["$01", "$1é", "$2", "${name}"] {
            assert!(expand("(a)", template, "a").is_err(), "{template}");
        }
    }
}
