//! Carries the need of a whole query down to each of its selectors.
//!
//! Each step may ask for more than is strictly needed, never for less: what it does not know
//! needs every series and every label.

use promql_parser::parser::value::ValueType;
use promql_parser::parser::{
    AggregateExpr, BinaryExpr, Call, Expr, LabelModifier, VectorMatchCardinality, VectorSelector,
};

use super::need::{Combine, Join, LabelSet, Need, Quantity};
use super::prepare::ANY_LABEL;
use super::read::Read;
use super::selection::Selection;
use super::variables::ANY_REFERENCE;
use crate::rules::Comparison;

/// Functions that give one series for each that they take, with the same labels.
const ONE_FOR_ONE: &str = "abs acos acosh asin asinh atan atanh ceil clamp clamp_max clamp_min cos cosh day_of_month \
    day_of_week day_of_year days_in_month deg exp floor hour ln log10 log2 minute month rad round sgn sin sinh sqrt \
    tan tanh timestamp year changes delta deriv double_exponential_smoothing idelta predict_linear resets";

type Walked = Result<(), String>;

#[derive(Default)]
pub(super) struct Walk {
    pub reads: Vec<Read>,
    /// The values that were lifted out of the current query.
    values: Vec<String>,
    joins: usize,
}

impl Walk {
    pub fn query(&mut self, expression: &Expr, values: Vec<String>, need: Need) -> Walked {
        self.values = values;
        self.expression(expression, need)
    }

    fn expression(&mut self, expression: &Expr, need: Need) -> Walked {
        match expression {
            Expr::VectorSelector(selector) => self.selector(selector, need),
            Expr::MatrixSelector(range) => self.selector(&range.vs, need),
            Expr::Paren(inner) => self.expression(&inner.expr, need),
            // A subquery samples at its own steps, so `rate` over one does not see the raw counter.
            Expr::Subquery(inner) if need.quantity == Quantity::Increase => {
                self.expression(&inner.expr, each("a subquery", need))
            }
            Expr::Subquery(inner) => self.expression(&inner.expr, need),
            Expr::Unary(inner) => {
                let linear = need.combine == Combine::Sum;
                self.expression(&inner.expr, if linear { need } else { each("a negation", need) })
            }
            Expr::Aggregate(aggregate) => self.aggregate(aggregate, need),
            Expr::Binary(binary) => self.binary(binary, need),
            Expr::Call(call) => self.call(call, need),
            Expr::NumberLiteral(_) | Expr::StringLiteral(_) => Ok(()),
            Expr::Extension(_) => Err("it is not PromQL".into()),
        }
    }

    fn selector(&mut self, selector: &VectorSelector, need: Need) -> Walked {
        let matchers = &selector.matchers;
        // `{a="1" or b="2"}` reads the union of its alternatives.
        let plain = matchers.or_matchers.is_empty().then_some(&matchers.matchers);
        for alternative in matchers.or_matchers.iter().chain(plain) {
            let selection = Selection::new(selector.name.as_deref(), alternative, &self.values)?;
            self.reads.push(Read { selection, need: need.clone(), greatest: None });
        }
        Ok(())
    }

    fn aggregate(&mut self, aggregate: &AggregateExpr, outer: Need) -> Walked {
        if let Some(parameter) = &aggregate.param {
            self.expression(parameter, Need::everything())?;
        }
        let operator = aggregate.op.to_string();
        let groups = aggregate.modifier.as_ref().map_or_else(LabelSet::default, label_set);
        let own = match operator.as_str() {
            "sum" => Combine::Sum,
            "min" => Combine::Min,
            "max" => Combine::Max,
            "group" => Combine::Exists,
            "count" => Combine::Count,
            "avg" | "stddev" | "stdvar" | "quantile" | "count_values" => Combine::Each(operator.clone()),
            // The others choose among series, which keep their labels; limitk chooses by them.
            _ => {
                let chosen_by = if operator.starts_with("limit") { LabelSet::all() } else { groups };
                let labels = outer.labels.union(&chosen_by);
                let need = Need { labels, combine: Combine::Each(operator), filter: None, ..outer };
                let first = self.reads.len();
                self.expression(&aggregate.expr, need)?;
                self.reads[first..].iter_mut().for_each(|read| read.greatest = greatest(aggregate));
                return Ok(());
            }
        };
        let (labels, combine) = match (&outer.combine, own) {
            (_, own) if operator == "count_values" => (groups.clone(), own),
            (Combine::Exists, _) => (groups.intersection(&outer.labels), Combine::Exists),
            (Combine::Count, _) => (groups.clone(), Combine::Exists),
            (same @ (Combine::Sum | Combine::Min | Combine::Max), own) if *same == own => {
                (groups.intersection(&outer.labels), own)
            }
            (_, own) => (groups.clone(), own),
        };
        let narrowed = |join: Join| Join { labels: join.labels.intersection(&groups), ..join };
        let joins = outer.joins.into_iter().map(narrowed).collect();
        self.expression(&aggregate.expr, Need { labels, combine, joins, ..Need::everything() })
    }

    fn binary(&mut self, binary: &BinaryExpr, outer: Need) -> Walked {
        let is_vector = |side: &Expr| side.value_type() == ValueType::Vector;
        match (is_vector(&binary.lhs), is_vector(&binary.rhs)) {
            (true, true) => self.vector_match(binary, Need { filter: None, ..outer }),
            (true, false) => self.with_scalar(binary, true, outer),
            (false, true) => self.with_scalar(binary, false, outer),
            (false, false) => {
                self.expression(&binary.lhs, Need::everything())?;
                self.expression(&binary.rhs, Need::everything())
            }
        }
    }

    fn with_scalar(&mut self, binary: &BinaryExpr, vector_left: bool, outer: Need) -> Walked {
        let (vector, scalar) =
            if vector_left { (&binary.lhs, &binary.rhs) } else { (&binary.rhs, &binary.lhs) };
        self.expression(scalar, Need::everything())?;
        let operator = binary.op.to_string();
        let literal = match **scalar {
            Expr::NumberLiteral(ref number) => Some(number.val),
            _ => None,
        };
        let scales = operator == "*" || (operator == "/" && vector_left);
        let shifts = operator == "+" || (operator == "-" && vector_left);
        let need = match outer.combine {
            _ if binary.op.is_comparison_operator() && !binary.return_bool() => {
                let filter = literal.and_then(|threshold| filter(&operator, threshold, vector_left));
                Need { combine: Combine::Each(format!("the comparison {operator}")), filter, ..outer }
            }
            Combine::Sum if scales && literal != Some(0.0) => outer,
            Combine::Min | Combine::Max if shifts || (scales && literal.is_some_and(|by| by > 0.0)) => outer,
            _ => each(&format!("the operator {operator}"), outer),
        };
        self.expression(vector, need)
    }

    fn vector_match(&mut self, binary: &BinaryExpr, outer: Need) -> Walked {
        let operator = binary.op.to_string();
        let modifier = binary.modifier.as_ref();
        let matched = modifier.and_then(|own| own.matching.as_ref()).map_or_else(LabelSet::all, label_set);
        self.joins += 1;
        let id = self.joins;
        let copied = modifier.and_then(|own| own.card.labels()).map_or(&[][..], |names| &names.labels);
        let own_labels = outer.labels.intersection(&LabelSet::except(copied));
        // A side whose labels go on into the answer, and one that is only matched against.
        let shown = |left, combine| {
            let mut joins = outer.joins.clone();
            joins.extend((operator != "or").then(|| Join { id, left, labels: matched.clone() }));
            Need { labels: own_labels.union(&matched), combine, joins, ..Need::everything() }
        };
        let hidden = |left, combine| Need {
            labels: matched.union(&LabelSet::only(copied)),
            combine,
            joins: vec![Join { id, left, labels: matched.clone() }],
            ..Need::everything()
        };
        let pair = || Combine::Each(format!("the operator {operator}"));
        let same = || outer.combine.clone();
        let (left, right) = match (operator.as_str(), modifier.map(|own| &own.card)) {
            ("or", _) => (shown(true, same()), shown(false, same())),
            ("and" | "unless", _) => (shown(true, same()), hidden(false, Combine::Exists)),
            (_, Some(VectorMatchCardinality::ManyToOne(_))) => (shown(true, pair()), hidden(false, pair())),
            (_, Some(VectorMatchCardinality::OneToMany(_))) => (hidden(true, pair()), shown(false, pair())),
            // One to one: the answer has only the labels that were matched.
            _ => (Need { labels: matched.clone(), ..shown(true, pair()) }, hidden(false, pair())),
        };
        self.expression(&binary.lhs, left)?;
        self.expression(&binary.rhs, right)
    }

    fn call(&mut self, call: &Call, outer: Need) -> Walked {
        let name = call.func.name;
        let arguments = &call.args.args;
        let outer = Need { filter: None, ..outer };
        let need = match (name, &outer.combine) {
            ("info", _) => return Err("info() reads series that it does not name".into()),
            ("rate" | "irate" | "increase", _) => Need { quantity: Quantity::Increase, ..outer },
            ("absent" | "absent_over_time", _) => {
                Need { labels: LabelSet::default(), combine: Combine::Exists, ..Need::everything() }
            }
            ("scalar", _) => Need { labels: LabelSet::default(), ..each(name, Need::everything()) },
            ("label_replace" | "label_join", _) => {
                let end = if name == "label_replace" { 4 } else { arguments.len() };
                let sources: Vec<_> = arguments.iter().take(end).skip(3).map(|it| label_name(it)).collect();
                Need { labels: outer.labels.union(&LabelSet::only(&sources)), ..outer }
            }
            ("sort" | "sort_desc", _)
            | ("sum_over_time", Combine::Sum)
            | ("min_over_time", Combine::Min)
            | ("max_over_time", Combine::Max) => outer,
            ("present_over_time", Combine::Exists | Combine::Min | Combine::Max) => {
                Need { combine: Combine::Exists, ..outer }
            }
            _ if name.ends_with("_over_time") || ONE_FOR_ONE.split(' ').any(|known| known == name) => {
                each(name, outer)
            }
            _ => Need { labels: LabelSet::all(), combine: Combine::Each(name.into()), ..outer },
        };
        for argument in arguments {
            let has_series = matches!(argument.value_type(), ValueType::Vector | ValueType::Matrix);
            self.expression(argument, if has_series { need.clone() } else { Need::everything() })?;
        }
        Ok(())
    }
}

/// K, if the aggregation is `topk(K, sum by (LABEL) (SELECTOR))`.
fn greatest(top: &AggregateExpr) -> Option<usize> {
    let (Expr::NumberLiteral(count), Expr::Aggregate(sum)) = (top.param.as_deref()?, &*top.expr) else {
        return None;
    };
    let by_one_label = matches!(&sum.modifier, Some(LabelModifier::Include(by)) if by.labels.len() == 1);
    let fits = top.op.to_string() == "topk" && top.modifier.is_none() && sum.op.to_string() == "sum";
    (fits && by_one_label && matches!(*sum.expr, Expr::VectorSelector(_))).then_some(count.val as usize)
}

/// The need below an operation that changes each series' value and keeps its labels.
fn each(operation: &str, outer: Need) -> Need {
    let combine = if outer.combine.reads_values() { Combine::Each(operation.into()) } else { outer.combine };
    Need { combine, quantity: Quantity::Value, filter: None, ..outer }
}

fn filter(operator: &str, threshold: f64, vector_left: bool) -> Option<Comparison> {
    let mirrored =
        if operator.contains('<') { operator.replace('<', ">") } else { operator.replace('>', "<") };
    format!("{} {threshold}", if vector_left { operator } else { &mirrored }).parse().ok()
}

fn label_set(modifier: &LabelModifier) -> LabelSet {
    match modifier {
        LabelModifier::Include(names) => LabelSet::only(&names.labels),
        LabelModifier::Exclude(names) => LabelSet::except(&names.labels),
    }
}

fn label_name(argument: &Expr) -> String {
    match argument {
        Expr::StringLiteral(name) if !ANY_REFERENCE.is_match(&name.val) => name.val.clone(),
        _ => ANY_LABEL.into(),
    }
}
