//! Carries the need of a whole query down to each of its selectors.
//!
//! Each step may ask for more than is strictly needed, never for less: what it does not know
//! needs every series and every label.

use super::need::{Combine, Join, LabelSet, Need, Quantity};
use super::read::Read;
use super::selection::Selection;
use crate::promql::ast::{
    Aggregation, AggregationOperator, Binary, BinaryOperator, Call, Cardinality, Expr, ExprKind, LabelFilter,
    Text, ValueType,
};
use crate::rules::Comparison;

/// One read for each selector, in the order of the text. `need` is what the asker takes from the answer.
pub fn reads(query: &Expr, need: Need) -> Result<Vec<Read>, String> {
    let mut walk = Walk::default();
    walk.expression(query, need)?;
    Ok(walk.reads)
}

type Walked = Result<(), String>;

#[derive(Default)]
struct Walk {
    reads: Vec<Read>,
    joins: usize,
}

impl Walk {
    fn expression(&mut self, expression: &Expr, need: Need) -> Walked {
        match &expression.kind {
            ExprKind::Selector(selector) => {
                self.reads.push(Read::new(Selection::of(selector)?, need));
                Ok(())
            }
            ExprKind::Parentheses(inner) => self.expression(inner, need),
            // A subquery samples at its own steps, so `rate` over one does not see the raw counter.
            ExprKind::Subquery(subquery) if need.quantity == Quantity::Increase => {
                self.expression(&subquery.expr, each("a subquery", need))
            }
            ExprKind::Subquery(subquery) => self.expression(&subquery.expr, need),
            ExprKind::Negation(inner) if need.combine == Combine::Sum => self.expression(inner, need),
            ExprKind::Negation(inner) => self.expression(inner, each("a negation", need)),
            ExprKind::Aggregation(aggregation) => self.aggregation(aggregation, need),
            ExprKind::Binary(binary) => self.binary(binary, need),
            ExprKind::Call(call) => self.call(call, need),
            ExprKind::Number(_) | ExprKind::String(_) | ExprKind::Variable(_) => Ok(()),
        }
    }

    fn aggregation(&mut self, aggregation: &Aggregation, outer: Need) -> Walked {
        if let Some(parameter) = &aggregation.parameter {
            self.expression(parameter, Need::everything())?;
        }
        let groups = aggregation.grouping.as_ref().map_or_else(LabelSet::default, kept_labels);
        let own = match aggregation.operator {
            operator if operator.chooses() => return self.choice(aggregation, groups, outer),
            AggregationOperator::Sum => Combine::Sum,
            AggregationOperator::Min => Combine::Min,
            AggregationOperator::Max => Combine::Max,
            AggregationOperator::Group => Combine::Exists,
            AggregationOperator::Count => Combine::Count,
            operator => Combine::Each(operator.to_string()),
        };
        let (labels, combine) = match &outer.combine {
            _ if aggregation.operator == AggregationOperator::CountValues => (groups.clone(), own),
            Combine::Exists => (groups.intersection(&outer.labels), Combine::Exists),
            Combine::Count => (groups.clone(), Combine::Exists),
            same @ (Combine::Sum | Combine::Min | Combine::Max) if *same == own => {
                (groups.intersection(&outer.labels), own)
            }
            _ => (groups.clone(), own),
        };
        let narrowed = |join: Join| Join { labels: join.labels.intersection(&groups), ..join };
        let joins = outer.joins.into_iter().map(narrowed).collect();
        self.expression(&aggregation.expr, Need { labels, combine, joins, ..Need::everything() })
    }

    /// `topk` and the like choose among series, which keep their labels. `limitk` chooses by those labels.
    fn choice(&mut self, aggregation: &Aggregation, groups: LabelSet, outer: Need) -> Walked {
        let is_by_value =
            matches!(aggregation.operator, AggregationOperator::Topk | AggregationOperator::Bottomk);
        let labels = outer.labels.union(&if is_by_value { groups } else { LabelSet::all() });
        let combine = Combine::Each(aggregation.operator.to_string());
        let first = self.reads.len();
        self.expression(&aggregation.expr, Need { labels, combine, filter: None, ..outer })?;
        for read in &mut self.reads[first..] {
            read.greatest = greatest(aggregation);
        }
        Ok(())
    }

    fn binary(&mut self, binary: &Binary, outer: Need) -> Walked {
        let is_vector = |side: &Expr| side.value_type() == ValueType::InstantVector;
        let (left, right) = match (is_vector(&binary.left), is_vector(&binary.right)) {
            (true, true) => self.vector_match(binary, outer),
            (true, false) => (beside_scalar(binary, true, outer), Need::everything()),
            (false, true) => (Need::everything(), beside_scalar(binary, false, outer)),
            (false, false) => (Need::everything(), Need::everything()),
        };
        self.expression(&binary.left, left)?;
        self.expression(&binary.right, right)
    }

    /// The needs of the left and the right side.
    fn vector_match(&mut self, binary: &Binary, outer: Need) -> (Need, Need) {
        let operator = binary.operator;
        let matched = binary.matching.as_ref().map_or_else(LabelSet::all, kept_labels);
        self.joins += 1;
        let join = |left| Join { id: self.joins, left, labels: matched.clone() };
        let copied = binary.cardinality.copied_labels();
        let own_labels = outer.labels.intersection(&all_but(copied));
        // A side whose labels go on into the answer, and one that is only matched against.
        let shown = |left, combine| {
            let mut joins = outer.joins.clone();
            if operator != BinaryOperator::Or {
                joins.push(join(left));
            }
            Need { labels: own_labels.union(&matched), combine, joins, ..Need::everything() }
        };
        let hidden = |left, combine| Need {
            labels: matched.union(&listed(copied)),
            combine,
            joins: vec![join(left)],
            ..Need::everything()
        };
        let pair = || Combine::Each(format!("the operator {operator}"));
        let same = || outer.combine.clone();
        // Series that match the same partner get the same factor, so they may be added up beforehand.
        let is_scaled_sum = operator == BinaryOperator::Multiply && outer.combine == Combine::Sum;
        let many = || if is_scaled_sum { Combine::Sum } else { pair() };
        match (operator, &binary.cardinality) {
            (BinaryOperator::Or, _) => (shown(true, same()), shown(false, same())),
            (BinaryOperator::And | BinaryOperator::Unless, _) => {
                (shown(true, same()), hidden(false, Combine::Exists))
            }
            (_, Cardinality::ManyToOne(_)) => (shown(true, many()), hidden(false, pair())),
            (_, Cardinality::OneToMany(_)) => (hidden(true, pair()), shown(false, many())),
            // The answer has only the labels that were matched.
            (_, Cardinality::OneToOne) => {
                (Need { labels: matched.clone(), ..shown(true, pair()) }, hidden(false, pair()))
            }
        }
    }

    fn call(&mut self, call: &Call, outer: Need) -> Walked {
        let need = of_argument(call, Need { filter: None, ..outer })?;
        for argument in &call.arguments {
            let has_series =
                matches!(argument.value_type(), ValueType::InstantVector | ValueType::RangeVector);
            self.expression(argument, if has_series { need.clone() } else { Need::everything() })?;
            if matches!(call.function.name, "absent" | "absent_over_time")
                && argument.as_selector().is_some()
                && let Some(read) = self.reads.last_mut()
            {
                read.is_under_absent = true;
            }
        }
        Ok(())
    }
}

/// What a function needs of the series that it is given.
fn of_argument(call: &Call, outer: Need) -> Result<Need, String> {
    let name = call.function.name;
    Ok(match (name, &outer.combine) {
        ("info", _) => return Err("info() reads series that it does not name".into()),
        ("rate" | "irate" | "increase", _) => Need { quantity: Quantity::Increase, ..outer },
        ("absent" | "absent_over_time", _) => Need::listing(LabelSet::default()),
        ("scalar", _) => Need { labels: LabelSet::default(), ..each(name, Need::everything()) },
        ("label_replace" | "label_join", _) => Need { labels: before_writing(call, outer.labels), ..outer },
        ("sort" | "sort_desc", _)
        | ("sum_over_time", Combine::Sum)
        | ("min_over_time", Combine::Min)
        | ("max_over_time", Combine::Max) => outer,
        ("present_over_time", Combine::Exists | Combine::Min | Combine::Max) => {
            Need { combine: Combine::Exists, ..outer }
        }
        _ if call.function.is_per_series => each(name, outer),
        _ => Need { labels: LabelSet::all(), combine: Combine::Each(name.into()), ..outer },
    })
}

/// The labels that `label_replace(v, TARGET, replacement, SOURCE, regex)` or
/// `label_join(v, TARGET, separator, SOURCES…)` needs, for its result to have the labels `after`.
fn before_writing(call: &Call, after: LabelSet) -> LabelSet {
    let strings: Vec<&Text> = call.arguments.iter().filter_map(Expr::as_string).collect();
    let (target, sources, always_writes) = match (call.function.name, &strings[..]) {
        ("label_replace", [target, _, source, regex]) => {
            (target, std::slice::from_ref(source), matches!(regex.value.as_str(), ".*" | "(.*)"))
        }
        ("label_join", [target, _, sources @ ..]) => (target, sources, true),
        _ => return LabelSet::all(),
    };
    let kept = if always_writes {
        after.intersection(&all_but(std::slice::from_ref(*target)))
    } else {
        after.with_written(&target.value)
    };
    // With an empty source, `label_replace` sets a constant.
    kept.union(&listed(sources.iter().copied().filter(|source| !source.value.is_empty())))
}

/// The need of a vector whose other operand is a scalar.
fn beside_scalar(binary: &Binary, is_left: bool, outer: Need) -> Need {
    let operator = binary.operator;
    let scalar = if is_left { &binary.right } else { &binary.left };
    let number = constant(scalar);
    // A member that is 0 turns into NaN if it is divided by 0 or multiplied by infinity, and the sum does not.
    let keeps_sums = match number {
        Some(number) => number.is_normal(),
        None => operator == BinaryOperator::Multiply || scalar.selectors().next().is_none(),
    };
    let scales = operator == BinaryOperator::Multiply || (operator == BinaryOperator::Divide && is_left);
    let shifts = operator == BinaryOperator::Add || (operator == BinaryOperator::Subtract && is_left);
    match outer.combine {
        _ if binary.is_filter() => {
            let operator_after_vector = if is_left { operator } else { mirrored(operator) };
            let filter =
                number.and_then(|threshold| Comparison::new(operator_after_vector.symbol(), threshold));
            Need { combine: Combine::Each(format!("the comparison {operator}")), filter, ..outer }
        }
        Combine::Sum if scales && keeps_sums => outer,
        Combine::Min | Combine::Max
            if shifts || (scales && number.is_some_and(|factor| factor > 0.0 && keeps_sums)) =>
        {
            outer
        }
        _ => each(&format!("the operator {operator}"), outer),
    }
}

/// The value of a scalar that is made of numbers alone.
fn constant(scalar: &Expr) -> Option<f64> {
    match &scalar.without_parentheses().kind {
        ExprKind::Number(number) => Some(*number),
        ExprKind::Negation(inner) => constant(inner).map(|number| -number),
        ExprKind::Binary(binary) => {
            Some(binary.operator.apply(constant(&binary.left)?, constant(&binary.right)?))
        }
        _ => None,
    }
}

/// The comparison that holds when its operands change places.
fn mirrored(comparison: BinaryOperator) -> BinaryOperator {
    match comparison {
        BinaryOperator::Less => BinaryOperator::Greater,
        BinaryOperator::Greater => BinaryOperator::Less,
        BinaryOperator::LessOrEqual => BinaryOperator::GreaterOrEqual,
        BinaryOperator::GreaterOrEqual => BinaryOperator::LessOrEqual,
        symmetric => symmetric,
    }
}

/// K, if the aggregation is `topk(K, sum by (LABEL) (SELECTOR))`.
fn greatest(top: &Aggregation) -> Option<usize> {
    let count = top.parameter.as_ref()?.as_number()?;
    let ExprKind::Aggregation(sum) = &top.expr.without_parentheses().kind else { return None };
    let by = sum.grouping.as_ref()?;
    let is_topk = top.operator == AggregationOperator::Topk && top.grouping.is_none();
    let is_sum_by_one_label =
        sum.operator == AggregationOperator::Sum && by.keeps_listed && by.labels.len() == 1;
    (is_topk && is_sum_by_one_label && sum.expr.as_selector().is_some()).then_some(count as usize)
}

/// The need below an operation that changes each series' value and keeps its labels.
fn each(operation: &str, outer: Need) -> Need {
    let combine = if outer.combine.reads_values() { Combine::Each(operation.into()) } else { outer.combine };
    Need { combine, quantity: Quantity::Value, filter: None, ..outer }
}

fn kept_labels(filter: &LabelFilter) -> LabelSet {
    if filter.keeps_listed { listed(&filter.labels) } else { all_but(&filter.labels) }
}

/// A variable in the list may stand for any label.
fn listed<'a>(names: impl IntoIterator<Item = &'a Text>) -> LabelSet {
    let (variables, fixed): (Vec<&Text>, Vec<&Text>) = names.into_iter().partition(|name| name.has_variable);
    let fixed = LabelSet::only(fixed.iter().map(|name| &name.value));
    if variables.is_empty() { fixed } else { fixed.union(&LabelSet::all()) }
}

/// A variable in the list may stand for no label.
fn all_but(names: &[Text]) -> LabelSet {
    LabelSet::except(names.iter().filter(|name| !name.has_variable).map(|name| &name.value))
}
