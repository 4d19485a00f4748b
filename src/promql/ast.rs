//! The tree of a query. Only the parser makes one, so its types are right and its depth is bounded.
//!
//! Nodes for Grafana's variables come only from [`parse_with_variables`](super::parse_with_variables).

use std::fmt;

use super::edit::Edit;
use super::functions::Function;
use super::matcher::{Matcher, Operator};
pub use super::operators::{AggregationOperator, BinaryOperator};
use crate::model::NAME_LABEL;

/// A part of the query's text, in bytes.
pub type Span = std::ops::Range<usize>;

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    pub(super) value_type: ValueType,
    /// The number of nodes on the longest way down.
    pub(super) depth: usize,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Number(f64),
    String(Text),
    /// A variable that stands for a number. One that stands for a metric is a selector's name.
    Variable(Text),
    Selector(Box<VectorSelector>),
    Subquery(Box<Subquery>),
    Call(Call),
    Aggregation(Box<Aggregation>),
    Binary(Box<Binary>),
    Negation(Box<Expr>),
    /// Also stands for a unary `+`.
    Parentheses(Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    Scalar,
    String,
    InstantVector,
    RangeVector,
}

/// A name or a string, without its quotes and escapes.
#[derive(Clone, Debug)]
pub struct Text {
    pub value: String,
    /// With the quotes.
    pub span: Span,
    /// `value` has a reference to a variable in it.
    pub has_variable: bool,
}

/// An instant vector selector, or a range vector selector if it has a range.
#[derive(Clone, Debug)]
pub struct VectorSelector {
    /// From the name to the closing brace.
    pub span: Span,
    /// Before the braces, or alone in quotes between them. A matcher on `__name__` is among `matchers`.
    pub name: Option<Text>,
    pub braces: Option<Span>,
    pub matchers: Vec<MatcherNode>,
    pub range: Option<DurationExpr>,
    pub modifiers: TimeModifiers,
}

#[derive(Clone, Debug)]
pub struct MatcherNode {
    pub kind: MatcherKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum MatcherKind {
    Fixed(Matcher),
    /// `topic=~"$topic"`.
    VariableValue {
        label: String,
        operator: Operator,
        value: String,
    },
    /// `$filter` or `$label="a"`, which may test any label.
    Variable,
}

/// `offset` and `@`.
#[derive(Clone, Debug, Default)]
pub struct TimeModifiers {
    pub offset: Option<DurationExpr>,
    pub at: Option<At>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum At {
    Milliseconds(i64),
    Start,
    End,
    Variable,
}

#[derive(Clone, Debug)]
pub struct Subquery {
    pub expr: Expr,
    pub range: DurationExpr,
    pub step: Option<DurationExpr>,
    pub modifiers: TimeModifiers,
}

/// A duration, which may be arithmetic such as `5m * 2`.
#[derive(Clone, Debug)]
pub enum DurationExpr {
    Seconds(f64),
    /// `step()`.
    Step,
    /// `range()`.
    Range,
    Variable(Text),
    Arithmetic(BinaryOperator, Box<[DurationExpr; 2]>),
    MinOf(Box<[DurationExpr; 2]>),
    MaxOf(Box<[DurationExpr; 2]>),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: &'static Function,
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub struct Aggregation {
    pub operator: AggregationOperator,
    /// `by` or `without`.
    pub grouping: Option<LabelFilter>,
    /// The first argument of `topk`, `quantile` and the like.
    pub parameter: Option<Expr>,
    pub expr: Expr,
}

/// `by` or `on`, which keep the labels that they list; or `without` or `ignoring`, which keep the others.
#[derive(Clone, Debug)]
pub struct LabelFilter {
    pub keeps_listed: bool,
    pub labels: Vec<Text>,
    pub parentheses: Span,
}

#[derive(Clone, Debug)]
pub struct Binary {
    pub operator: BinaryOperator,
    pub left: Expr,
    pub right: Expr,
    /// `bool`.
    pub returns_bool: bool,
    /// `on` or `ignoring`.
    pub matching: Option<LabelFilter>,
    pub cardinality: Cardinality,
}

/// Each list has the labels that are copied from the "one" side. A set operator counts as `OneToOne`.
#[derive(Clone, Debug)]
pub enum Cardinality {
    OneToOne,
    /// `group_left`.
    ManyToOne(Vec<Text>),
    /// `group_right`.
    OneToMany(Vec<Text>),
}

impl Expr {
    pub fn value_type(&self) -> ValueType {
        self.value_type
    }

    pub fn without_parentheses(&self) -> &Expr {
        match &self.kind {
            ExprKind::Parentheses(inner) => inner.without_parentheses(),
            _ => self,
        }
    }

    pub fn as_selector(&self) -> Option<&VectorSelector> {
        if let ExprKind::Selector(selector) = &self.without_parentheses().kind {
            Some(selector)
        } else {
            None
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        if let ExprKind::Number(number) = self.without_parentheses().kind { Some(number) } else { None }
    }

    pub fn as_string(&self) -> Option<&Text> {
        if let ExprKind::String(text) = &self.without_parentheses().kind { Some(text) } else { None }
    }

    /// This node and all below it, in the order of the text, each before its children.
    pub fn nodes(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(node.kind.children().into_iter().rev());
            Some(node)
        })
    }

    /// In the order of the text.
    pub fn selectors(&self) -> impl Iterator<Item = &VectorSelector> {
        self.nodes().filter_map(|node| match &node.kind {
            ExprKind::Selector(selector) => Some(&**selector),
            _ => None,
        })
    }

    /// Visits the nodes in the order of [`nodes`](Self::nodes). A change must keep a node's type, and add no depth.
    pub(crate) fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        visit(self);
        let children = match &mut self.kind {
            ExprKind::Number(_) | ExprKind::String(_) | ExprKind::Variable(_) | ExprKind::Selector(_) => {
                return;
            }
            ExprKind::Subquery(subquery) => vec![&mut subquery.expr],
            ExprKind::Call(call) => call.arguments.iter_mut().collect(),
            ExprKind::Aggregation(aggregation) => {
                aggregation.parameter.iter_mut().chain([&mut aggregation.expr]).collect()
            }
            ExprKind::Binary(binary) => vec![&mut binary.left, &mut binary.right],
            ExprKind::Negation(inner) | ExprKind::Parentheses(inner) => vec![&mut **inner],
        };
        children.into_iter().for_each(|child| child.visit_mut(visit));
    }
}

impl ExprKind {
    /// In the order of the text.
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Number(_) | Self::String(_) | Self::Variable(_) | Self::Selector(_) => Vec::new(),
            Self::Subquery(subquery) => vec![&subquery.expr],
            Self::Call(call) => call.arguments.iter().collect(),
            Self::Aggregation(aggregation) => {
                aggregation.parameter.iter().chain([&aggregation.expr]).collect()
            }
            Self::Binary(binary) => vec![&binary.left, &binary.right],
            Self::Negation(inner) | Self::Parentheses(inner) => vec![inner],
        }
    }
}

impl VectorSelector {
    /// The matchers in the braces that have no variable.
    pub fn fixed_matchers(&self) -> impl Iterator<Item = &Matcher> {
        self.matchers.iter().filter_map(|node| match &node.kind {
            MatcherKind::Fixed(matcher) => Some(matcher),
            _ => None,
        })
    }

    /// Those, and one for the name before the braces.
    pub fn matchers_with_name(&self) -> Vec<Matcher> {
        let of_name = self.name.as_ref().map(|name| Matcher::equal(NAME_LABEL, &name.value));
        self.fixed_matchers().cloned().chain(of_name).collect()
    }

    /// The metric's name, if the selector can match only one.
    pub fn exact_name(&self) -> Option<&str> {
        let gives_name =
            |matcher: &&Matcher| matcher.label() == NAME_LABEL && matcher.operator() == Operator::Equal;
        match &self.name {
            Some(name) if !name.has_variable => Some(&name.value),
            _ => self.fixed_matchers().find(gives_name).map(Matcher::value),
        }
    }

    /// The matcher goes first, which is valid whatever a variable puts after it.
    pub fn add_matcher(&self, matcher: &str) -> Edit {
        let Some(braces) = &self.braces else {
            return Edit::new(self.span.end..self.span.end, format!("{{{matcher}}}"));
        };
        let has_name_inside = self.name.as_ref().is_some_and(|name| name.span.start > braces.start);
        let separator = if self.matchers.is_empty() && !has_name_inside { "" } else { ", " };
        Edit::new(braces.start + 1..braces.start + 1, format!("{matcher}{separator}"))
    }
}

impl TimeModifiers {
    pub fn is_empty(&self) -> bool {
        self.offset.is_none() && self.at.is_none()
    }
}

impl LabelFilter {
    pub fn lists(&self, label: &str) -> bool {
        self.labels.iter().any(|listed| listed.value == label)
    }

    pub fn add_label(&self, label: &str) -> Edit {
        match self.labels.last() {
            Some(last) => Edit::new(last.span.end..last.span.end, format!(", {label}")),
            None => Edit::new(self.parentheses.start + 1..self.parentheses.start + 1, label),
        }
    }
}

impl Binary {
    /// Whether it is a comparison that leaves out series, and changes no value.
    pub fn is_filter(&self) -> bool {
        self.operator.is_comparison() && !self.returns_bool
    }
}

impl Cardinality {
    pub fn copied_labels(&self) -> &[Text] {
        match self {
            Self::OneToOne => &[],
            Self::ManyToOne(labels) | Self::OneToMany(labels) => labels,
        }
    }
}

impl DurationExpr {
    /// Its value, given that of `step()` and `range()`. `None` if it needs one that is not given, or a variable.
    pub fn seconds(&self, step_and_range: Option<(f64, f64)>) -> Option<f64> {
        let both = |[left, right]: &[DurationExpr; 2]| {
            left.seconds(step_and_range).zip(right.seconds(step_and_range))
        };
        match self {
            Self::Seconds(seconds) => Some(*seconds),
            Self::Step => step_and_range.map(|(step, _)| step),
            Self::Range => step_and_range.map(|(_, range)| range),
            Self::Variable(_) => None,
            Self::Arithmetic(operator, operands) => both(operands).map(|(a, b)| operator.apply(a, b)),
            Self::MinOf(operands) => both(operands).map(|(a, b)| a.min(b)),
            Self::MaxOf(operands) => both(operands).map(|(a, b)| a.max(b)),
        }
    }

    /// Whole milliseconds, or why this many seconds are no duration.
    pub(super) fn milliseconds(seconds: f64, must_be_positive: bool) -> Result<i64, &'static str> {
        // Prometheus counts nanoseconds in 64 bits, which reach 292 years.
        let nanoseconds = (seconds * 1e9).round();
        match seconds {
            _ if !seconds.is_finite() => Err("duration is NaN or infinite"),
            _ if nanoseconds.abs() >= i64::MAX as f64 => Err("duration is out of range"),
            ..=0.0 if must_be_positive => Err("duration must be greater than 0"),
            _ => Ok(nanoseconds as i64 / 1_000_000),
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scalar => "scalar",
            Self::String => "string",
            Self::InstantVector => "instant vector",
            Self::RangeVector => "range vector",
        })
    }
}
