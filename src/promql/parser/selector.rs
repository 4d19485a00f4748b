//! Selectors, and lists of labels.

use super::cursor::{Dialect, Parsed, Parser};
use crate::config::Mistake;
use crate::model::NAME_LABEL;
use crate::promql::ast::{MatcherKind, MatcherNode, Span, Text, TimeModifiers, VectorSelector};
use crate::promql::matcher::{Matcher, Operator};
use crate::promql::spelling::{in_label_name, in_metric_name};
use crate::promql::variables::reference_length;

/// What stands between two commas in the braces.
enum Item {
    Name(Text),
    Matcher(MatcherKind),
}

impl Parser<'_> {
    pub fn whole_selector(mut self) -> Parsed<VectorSelector> {
        if self.rest.is_empty() {
            return Err(self.mistake("the selector is empty: write '*' for every series"));
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(self.mistake("a metric name cannot start with a digit"));
        }
        let name = self.word(|c| c == '*' || in_metric_name(c));
        let selector = self.selector(name)?;
        match self.rest.chars().next() {
            None => Ok(selector),
            Some(c) => Err(self.mistake(after_whole_selector(c, selector.braces.is_some()))),
        }
    }

    /// Reads the braces, if any, that follow a name, which may be empty.
    pub fn selector(&mut self, name: Text) -> Parsed<VectorSelector> {
        let start = name.span.start;
        let mut name = (!name.value.is_empty()).then_some(name);
        let mut matchers = Vec::new();
        let opening = self.offset();
        let has_braces = self.eat("{");
        while has_braces && !self.eat("}") {
            self.check_size()?;
            let start = self.offset();
            let mut is_variable = false;
            match self.item()? {
                Item::Matcher(kind) => {
                    is_variable = matches!(kind, MatcherKind::Variable);
                    matchers.push(MatcherNode { kind, span: self.span_from(start) });
                }
                Item::Name(quoted) if name.is_none() => name = Some(quoted),
                Item::Name(_) => return Err(Mistake::new(start, "the metric name is given twice")),
            }
            // A variable may bring its own comma.
            let touches_variable =
                is_variable || (self.has_variables() && reference_length(self.rest).is_some());
            if !self.eat(",") && !self.rest.starts_with('}') && !touches_variable {
                return Err(self.mistake("expected , or } after a matcher"));
            }
        }
        let selector = VectorSelector {
            span: self.span_from(start),
            name,
            braces: has_braces.then(|| self.span_from(opening)),
            matchers,
            range: None,
            modifiers: TimeModifiers::default(),
        };
        if !matches!(self.dialect, Dialect::Rule) {
            check_in_query(&selector).map_err(|message| Mistake::new(start, message))?;
        }
        Ok(selector)
    }

    fn item(&mut self) -> Parsed<Item> {
        let is_quoted = self.rest.starts_with(['"', '\'', '`']);
        let label = self.label(in_label_name, "expected a label's name or }")?;
        if is_quoted && self.rest.starts_with([',', '}']) {
            return Ok(Item::Name(label));
        }
        let operators = [Operator::Matches, Operator::NotMatches, Operator::NotEqual, Operator::Equal];
        let is_comparison = self.rest.starts_with("==");
        let operator = match operators.into_iter().find(|known| !is_comparison && self.eat(known.symbol())) {
            Some(operator) => operator,
            None if label.has_variable => return Ok(Item::Matcher(MatcherKind::Variable)),
            None => return Err(self.mistake("expected =, !=, =~ or !~ after the label's name")),
        };
        let value = match self.string()? {
            Some(value) => value,
            None if self.peek_word(in_label_name).has_variable => self.word(in_label_name),
            None => return Err(self.mistake("a label's value needs quotes, as in \"a\"")),
        };
        Ok(Item::Matcher(if label.has_variable {
            MatcherKind::Variable
        } else if value.has_variable {
            MatcherKind::VariableValue { label: label.value, operator, value: value.value }
        } else {
            MatcherKind::Fixed(self.matcher(label.value, operator, value)?)
        }))
    }

    fn matcher(&mut self, label: String, operator: Operator, value: Text) -> Parsed<Matcher> {
        let start = value.span.start;
        // After an escape, a place in the value is no longer the same place in the text.
        let written = self.text[start + 1..].bytes();
        let verbatim = written.zip(value.value.bytes()).take_while(|(written, read)| written == read).count();
        Matcher::new(label, operator, value.value, self.patterns).map_err(|mistake| {
            let offset = if mistake.offset <= verbatim { start + 1 + mistake.offset } else { start };
            Mistake::new(offset, format!("invalid regex: {}", mistake.message))
        })
    }

    /// A label's name, with quotes or without.
    fn label(&mut self, belongs: fn(char) -> bool, if_missing: &str) -> Parsed<Text> {
        let start = self.offset();
        match self.string()? {
            Some(quoted) if quoted.value.is_empty() => Err(Mistake::new(start, "a name cannot be empty")),
            Some(quoted) => Ok(quoted),
            None => {
                let word = self.word(belongs);
                let is_name = word.value.starts_with(|c: char| !c.is_ascii_digit());
                if is_name { Ok(word) } else { Err(Mistake::new(start, if_missing)) }
            }
        }
    }

    /// `(a, "b.c")`, and where its parentheses stand.
    pub fn label_list(&mut self) -> Parsed<(Vec<Text>, Span)> {
        let start = self.offset();
        self.expect("(")?;
        let mut labels = Vec::new();
        while !self.eat(")") {
            self.check_size()?;
            let label = self.label(in_metric_name, "expected a label's name or )")?;
            let touches_variable = label.has_variable || self.peek_word(in_metric_name).has_variable;
            labels.push(label);
            if !self.eat(",") && !self.rest.starts_with(')') && !touches_variable {
                return Err(self.unexpected("\",\" or \")\""));
            }
        }
        Ok((labels, self.span_from(start)))
    }
}

/// What Prometheus demands of a selector, and rules do not.
fn check_in_query(selector: &VectorSelector) -> Result<(), &'static str> {
    let has_name_before_braces =
        selector.name.as_ref().is_some_and(|name| name.span.start == selector.span.start);
    if has_name_before_braces && selector.fixed_matchers().any(|matcher| matcher.label() == NAME_LABEL) {
        return Err("the metric name is given twice");
    }
    let needs_no_label =
        |node: &MatcherNode| matches!(&node.kind, MatcherKind::Fixed(matcher) if matcher.matches(""));
    if selector.name.is_none() && selector.matchers.iter().all(needs_no_label) {
        return Err("vector selector must contain at least one non-empty matcher");
    }
    Ok(())
}

fn after_whole_selector(c: char, after_braces: bool) -> String {
    let advice = match c {
        '<' | '>' | '=' | '!' => "test the value with \"where\"",
        '/' if !after_braces => r#"this is a metric's name. Select by a label as in '{topic="a/b"}'"#,
        _ if c == ',' || after_braces || in_label_name(c) => "write several selectors as a list, [a, b]",
        _ => {
            r#"a name takes * for any text. Write a regex as {__name__=~"…"}, and an unusual name as {"a.b"}"#
        }
    };
    format!("unexpected \"{c}\" in a selector: {advice}")
}
