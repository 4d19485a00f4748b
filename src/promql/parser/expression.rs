//! Operators, aggregations and calls.

use super::cursor::{Dialect, Parsed, Parser};
use super::literals::{NOT_UTF8, in_number};
use crate::config::{Mistake, closest};
use crate::promql::ast::{
    Aggregation, AggregationOperator, Binary, BinaryOperator, Call, Cardinality, Expr, ExprKind, LabelFilter,
    Text,
};
use crate::promql::functions::Function;
use crate::promql::spelling::in_metric_name;
use crate::promql::variables;

/// The keywords that cannot be a metric's name.
const RESERVED: [&str; 6] = ["bool", "on", "ignoring", "group_left", "group_right", "atan2"];

/// What stands between a binary operator and its right operand.
struct Modifiers {
    returns_bool: bool,
    matching: Option<LabelFilter>,
    cardinality: Cardinality,
}

impl Parser<'_> {
    pub fn whole_query(mut self) -> Parsed<Expr> {
        if self.rest.is_empty() {
            return Err(self.mistake("no expression found in input"));
        }
        let expr = self.expression(0)?;
        if self.rest.is_empty() { Ok(expr) } else { Err(self.unexpected("an operator, or the end")) }
    }

    /// Stops before an operator that binds less tightly than `least_precedence`.
    fn expression(&mut self, least_precedence: u8) -> Parsed<Expr> {
        self.nested(|parser| {
            let mut left = parser.operand()?;
            while let Some(operator) = parser.operator(least_precedence) {
                left = parser.binary(left, operator)?;
            }
            Ok(left)
        })
    }

    pub fn operator(&mut self, least_precedence: u8) -> Option<BinaryOperator> {
        let is_next = |symbol: &str| match symbol.starts_with(char::is_alphabetic) {
            true => self.is_at_keyword(symbol),
            false => self.rest.starts_with(symbol),
        };
        let (symbol, operator) = BinaryOperator::SYMBOLS.into_iter().find(|(symbol, _)| is_next(symbol))?;
        (operator.precedence() >= least_precedence).then(|| {
            self.advance(symbol.len());
            operator
        })
    }

    fn binary(&mut self, left: Expr, operator: BinaryOperator) -> Parsed<Expr> {
        let Modifiers { returns_bool, matching, cardinality } = self.modifiers()?;
        let mut right = self.expression(operator.precedence_to_its_right())?;
        if operator.is_comparison() && matching.is_none() {
            right.take_variables_as_numbers();
        }
        let span = self.span_from(left.span.start);
        let binary = Binary { operator, left, right, returns_bool, matching, cardinality };
        Expr::new(ExprKind::Binary(Box::new(binary)), span)
    }

    fn modifiers(&mut self) -> Parsed<Modifiers> {
        let returns_bool = self.eat_keyword("bool");
        let matching = self.label_filter("on", "ignoring")?;
        let mut cardinality = Cardinality::OneToOne;
        let is_left = matching.is_some() && self.eat_keyword("group_left");
        if is_left || (matching.is_some() && self.eat_keyword("group_right")) {
            let copied = if self.rest.starts_with('(') { self.label_list()?.0 } else { Vec::new() };
            cardinality =
                if is_left { Cardinality::ManyToOne(copied) } else { Cardinality::OneToMany(copied) };
        }
        Ok(Modifiers { returns_bool, matching, cardinality })
    }

    fn label_filter(&mut self, keeping: &str, removing: &str) -> Parsed<Option<LabelFilter>> {
        let keeps_listed = self.eat_keyword(keeping);
        if !keeps_listed && !self.eat_keyword(removing) {
            return Ok(None);
        }
        let (labels, parentheses) = self.label_list()?;
        Ok(Some(LabelFilter { keeps_listed, labels, parentheses }))
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let start = self.offset();
        let kind = if self.eat("(") {
            let inner = self.expression(0)?;
            self.expect(")")?;
            ExprKind::Parentheses(Box::new(inner))
        } else if self.rest.starts_with(['+', '-']) {
            return self.signed();
        } else if let Some(literal) = self.literal()? {
            literal
        } else {
            self.named()?
        };
        let operand = Expr::new(kind, self.span_from(start))?;
        self.with_suffixes(operand)
    }

    fn signed(&mut self) -> Parsed<Expr> {
        let start = self.offset();
        let is_negative = self.rest.starts_with('-');
        self.advance(1);
        let operand = self.expression(BinaryOperator::Power.precedence())?;
        operand.check_is_numeric("a sign")?;
        let kind = match operand.kind {
            ExprKind::Number(number) if is_negative => ExprKind::Number(-number),
            _ if is_negative => ExprKind::Negation(Box::new(operand)),
            _ => ExprKind::Parentheses(Box::new(operand)),
        };
        Expr::new(kind, self.span_from(start))
    }

    fn literal(&mut self) -> Parsed<Option<ExprKind>> {
        if self.rest.starts_with(|c: char| c == '.' || c.is_ascii_digit())
            && self.peek_word(in_number).has_variable
        {
            return Ok(Some(ExprKind::Variable(self.word(in_number))));
        }
        if let Some(number) = self.number()? {
            return Ok(Some(ExprKind::Number(number)));
        }
        Ok(self.string()?.map(ExprKind::String))
    }

    /// An aggregation, a call or a selector.
    fn named(&mut self) -> Parsed<ExprKind> {
        let is_reserved = RESERVED.iter().any(|word| self.is_at_keyword(word));
        if is_reserved || (self.peek_word(in_metric_name).value.is_empty() && !self.rest.starts_with('{')) {
            return Err(self.unexpected("a metric, a number or a function"));
        }
        let name = self.word(in_metric_name);
        let is_call = self.rest.starts_with('(');
        let aggregation =
            AggregationOperator::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name.value));
        match aggregation {
            Some(&(_, operator)) if is_call || self.is_at_keyword("by") || self.is_at_keyword("without") => {
                self.aggregation(operator)
            }
            _ if is_call => {
                let function = function_called(&name)?;
                Ok(ExprKind::Call(Call { function, arguments: self.arguments()? }))
            }
            _ if self.is_number_variable(&name) => Ok(ExprKind::Variable(name)),
            _ => Ok(ExprKind::Selector(Box::new(self.selector(name)?))),
        }
    }

    fn is_number_variable(&self, word: &Text) -> bool {
        let Dialect::Dashboard { is_number } = self.dialect else { return false };
        let name = variables::name(&word.value);
        // Grafana's own variables, such as `$__range_s`, start with two underscores.
        word.could_be_number()
            && !self.rest.starts_with(['{', '['])
            && (name.starts_with("__") || is_number(name))
    }

    fn aggregation(&mut self, operator: AggregationOperator) -> Parsed<ExprKind> {
        let leading = self.label_filter("by", "without")?;
        let start = self.offset();
        let mut arguments =
            self.arguments().map_err(|mistake| self.in_prometheus_words(operator, mistake))?;
        let grouping = if leading.is_some() { leading } else { self.label_filter("by", "without")? };
        let count = arguments.len();
        let expected = 1 + usize::from(operator.parameter_type().is_some());
        match arguments.pop() {
            Some(expr) if count == expected => {
                let aggregation = Aggregation { operator, grouping, parameter: arguments.pop(), expr };
                Ok(ExprKind::Aggregation(Box::new(aggregation)))
            }
            _ => Err(Mistake::new(
                start,
                format!("expected {expected} argument(s) for {operator}, got {count}"),
            )),
        }
    }

    /// Prometheus lets a string be invalid UTF-8, and refuses it only where it is used as a label's name.
    fn in_prometheus_words(&self, operator: AggregationOperator, mistake: Mistake) -> Mistake {
        if operator != AggregationOperator::CountValues || mistake.message != NOT_UTF8 {
            return mistake;
        }
        Mistake::new(
            mistake.offset,
            format!("invalid label name {:.60}", &self.text[self.span_from(mistake.offset)]),
        )
    }

    fn arguments(&mut self) -> Parsed<Vec<Expr>> {
        self.expect("(")?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() && !self.eat(",") {
                return Err(self.unexpected("\",\" or \")\""));
            }
            arguments.push(self.expression(0)?);
        }
        Ok(arguments)
    }
}

fn function_called(name: &Text) -> Parsed<&'static Function> {
    Function::named(&name.value).ok_or_else(|| {
        let message = if name.has_variable {
            format!("the function {:.60} is not one of a list of options", name.value)
        } else if ["fill", "fill_left", "fill_right"].contains(&name.value.as_str()) {
            format!("the {} modifier is experimental, and not supported", name.value)
        } else {
            let likely = closest(&name.value, Function::all().map(|function| function.name));
            let advice = likely.map(|likely| format!(": did you mean \"{likely}\"?")).unwrap_or_default();
            format!("unknown function with name \"{:.60}\"{advice}", name.value)
        };
        Mistake::new(name.span.start, message)
    })
}
