//! Makes a node of the tree, if its children have the types that it needs.

use super::MAX_DEPTH;
use super::cursor::{Parsed, too_deep};
use crate::config::Mistake;
use crate::promql::ast::{
    Aggregation, AggregationOperator, Binary, Call, Cardinality, Expr, ExprKind, Span, Text, ValueType,
};
use crate::promql::variables;

impl Expr {
    pub(super) fn new(mut kind: ExprKind, span: Span) -> Parsed<Expr> {
        let depth = 1 + kind.children().iter().map(|child| child.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(too_deep(span.start));
        }
        let value_type = match &mut kind {
            ExprKind::Number(_) | ExprKind::Variable(_) => ValueType::Scalar,
            ExprKind::String(_) => ValueType::String,
            ExprKind::Selector(selector) if selector.range.is_some() => ValueType::RangeVector,
            ExprKind::Selector(_) => ValueType::InstantVector,
            ExprKind::Subquery(subquery) => {
                subquery.expr.require(ValueType::InstantVector, "a subquery")?;
                ValueType::RangeVector
            }
            ExprKind::Call(call) => type_of_call(call, span.start)?,
            ExprKind::Aggregation(aggregation) => type_of_aggregation(aggregation)?,
            ExprKind::Binary(binary) => type_of_binary(binary)?,
            ExprKind::Negation(inner) | ExprKind::Parentheses(inner) => inner.value_type,
        };
        Ok(Expr { kind, span, value_type, depth })
    }

    fn require(&mut self, expected: ValueType, place: &str) -> Parsed<()> {
        if expected == ValueType::Scalar {
            self.take_variables_as_numbers();
        }
        if self.value_type == expected {
            return Ok(());
        }
        Err(Mistake::new(
            self.span.start,
            format!("expected type {expected} in {place}, got {}", self.value_type),
        ))
    }

    pub(super) fn check_is_numeric(&self, operator: &str) -> Parsed<()> {
        if matches!(self.value_type, ValueType::Scalar | ValueType::InstantVector) {
            return Ok(());
        }
        let message = format!("{operator} needs a scalar or an instant vector, got {}", self.value_type);
        Err(Mistake::new(self.span.start, message))
    }

    /// For a place where `$limit` or `2 * $limit` must be a number, and not a metric.
    pub(super) fn take_variables_as_numbers(&mut self) {
        if self.value_type != ValueType::InstantVector {
            return;
        }
        match &mut self.kind {
            ExprKind::Selector(selector) if selector.braces.is_none() && selector.modifiers.is_empty() => {
                let Some(name) = selector.name.take_if(|name| name.could_be_number()) else { return };
                self.kind = ExprKind::Variable(name);
            }
            ExprKind::Negation(inner) | ExprKind::Parentheses(inner) => inner.take_variables_as_numbers(),
            ExprKind::Binary(binary) if binary.is_plain_arithmetic() => {
                binary.left.take_variables_as_numbers();
                binary.right.take_variables_as_numbers();
            }
            _ => return,
        }
        if self.kind.children().iter().all(|child| child.value_type == ValueType::Scalar) {
            self.value_type = ValueType::Scalar;
        }
    }
}

impl Text {
    /// Whether it has variables, and otherwise only digits.
    pub(super) fn could_be_number(&self) -> bool {
        self.has_variable && variables::replace(&self.value, |_| "").bytes().all(|byte| byte.is_ascii_digit())
    }
}

impl Binary {
    fn is_plain_arithmetic(&self) -> bool {
        self.matching.is_none() && !self.operator.is_set_operator() && !self.operator.is_comparison()
    }
}

impl AggregationOperator {
    pub(super) fn parameter_type(self) -> Option<ValueType> {
        match self {
            Self::CountValues => Some(ValueType::String),
            _ if self == Self::Quantile || self.chooses() => Some(ValueType::Scalar),
            _ => None,
        }
    }
}

fn type_of_call(Call { function, arguments }: &mut Call, start: usize) -> Parsed<ValueType> {
    let place = format!("call to function \"{}\"", function.name);
    let count = arguments.len();
    let (least, most) = function.argument_counts.clone().into_inner();
    if !function.argument_counts.contains(&count) {
        let expected = match count {
            _ if least == most => least.to_string(),
            _ if count < least => format!("at least {least}"),
            _ => format!("at most {most}"),
        };
        return Err(Mistake::new(start, format!("expected {expected} argument(s) in {place}, got {count}")));
    }
    let types = function.parameters.iter().chain(function.parameters.last().into_iter().cycle());
    for (argument, expected) in arguments.iter_mut().zip(types) {
        argument.require(*expected, &place)?;
    }
    Ok(function.returns)
}

fn type_of_aggregation(aggregation: &mut Aggregation) -> Parsed<ValueType> {
    if let Some((parameter, expected)) =
        aggregation.parameter.as_mut().zip(aggregation.operator.parameter_type())
    {
        parameter.require(expected, "aggregation parameter")?;
    }
    aggregation.expr.require(ValueType::InstantVector, "aggregation expression")?;
    Ok(ValueType::InstantVector)
}

fn type_of_binary(binary: &Binary) -> Parsed<ValueType> {
    let Binary { operator, left, right, matching, cardinality, .. } = binary;
    let subject = format!("the operator {operator}");
    left.check_is_numeric(&subject)?;
    right.check_is_numeric(&subject)?;
    let scalars = [left, right].iter().filter(|side| side.value_type == ValueType::Scalar).count();
    let is_matched_on = |label: &Text| {
        matching.as_ref().is_some_and(|matching| matching.keeps_listed && matching.lists(&label.value))
    };
    let problem = if binary.returns_bool && !operator.is_comparison() {
        "bool modifier can only be used on comparison operators".to_owned()
    } else if scalars == 2 && binary.is_filter() {
        "comparisons between scalars must use BOOL modifier".to_owned()
    } else if scalars > 0 && operator.is_set_operator() {
        format!("set operator \"{operator}\" not allowed in binary scalar expression")
    } else if scalars > 0 && matching.as_ref().is_some_and(|matching| !matching.labels.is_empty()) {
        "vector matching only allowed between instant vectors".to_owned()
    } else if operator.is_set_operator() && !matches!(cardinality, Cardinality::OneToOne) {
        format!("no grouping allowed for \"{operator}\" operation")
    } else if let Some(label) = cardinality.copied_labels().iter().find(|label| is_matched_on(label)) {
        format!("label \"{:.60}\" must not occur in ON and GROUP clause at once", label.value)
    } else {
        return Ok(if scalars == 2 { ValueType::Scalar } else { ValueType::InstantVector });
    };
    Err(Mistake::new(left.span.start, problem))
}
