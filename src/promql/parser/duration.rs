//! What may follow an operand: a range, a subquery, `offset` and `@`.

use super::MAX_DEPTH;
use super::cursor::{Parsed, Parser, too_deep};
use super::literals::in_number;
use crate::config::Mistake;
use crate::promql::ast::{At, BinaryOperator, DurationExpr, Expr, ExprKind, Subquery, TimeModifiers};

/// Keeps all arithmetic on milliseconds far from an overflow.
const MAX_AT_SECONDS: f64 = 1e15;

impl Parser<'_> {
    pub fn with_suffixes(&mut self, mut expr: Expr) -> Parsed<Expr> {
        loop {
            let start = expr.span.start;
            let place = self.offset();
            let kind = if self.eat("[") {
                self.range_or_subquery(expr, place)?
            } else if self.eat_keyword("offset") {
                let offset =
                    self.checked_duration(false, |parser, terms| parser.duration_term(terms, false))?;
                if modifiers_of(&mut expr, "offset", place)?.offset.replace(offset).is_some() {
                    return Err(Mistake::new(place, "offset may not be set multiple times"));
                }
                expr.kind
            } else if self.eat("@") {
                if modifiers_of(&mut expr, "@", place)?.at.replace(self.at()?).is_some() {
                    return Err(Mistake::new(place, "@ <timestamp> may not be set multiple times"));
                }
                expr.kind
            } else if let Some(word) = ["anchored", "smoothed"].iter().find(|word| self.is_at_keyword(word)) {
                return Err(self.mistake(format!("the {word} modifier is experimental, and not supported")));
            } else {
                return Ok(expr);
            };
            expr = Expr::new(kind, self.span_from(start))?;
        }
    }

    /// Reads what follows a `[`.
    fn range_or_subquery(&mut self, expr: Expr, bracket: usize) -> Parsed<ExprKind> {
        let range = self.positive_duration()?;
        if self.eat(":") {
            let step = if self.rest.starts_with(']') { None } else { Some(self.positive_duration()?) };
            self.expect("]")?;
            let subquery = Subquery { expr, range, step, modifiers: TimeModifiers::default() };
            return Ok(ExprKind::Subquery(Box::new(subquery)));
        }
        self.expect("]")?;
        match expr.kind {
            ExprKind::Selector(selector) if !selector.modifiers.is_empty() => {
                Err(Mistake::new(bracket, "offset and @ must come after the range"))
            }
            ExprKind::Selector(mut selector) if selector.range.is_none() => {
                selector.range = Some(range);
                Ok(ExprKind::Selector(selector))
            }
            _ => Err(Mistake::new(bracket, "ranges only allowed for vector selectors: a subquery is [5m:]")),
        }
    }

    fn at(&mut self) -> Parsed<At> {
        for (keyword, at) in [("start", At::Start), ("end", At::End)] {
            if self.eat_keyword(keyword) {
                self.expect("(")?;
                return self.expect(")").map(|()| at);
            }
        }
        if self.peek_word(in_number).has_variable {
            self.word(in_number);
            return Ok(At::Variable);
        }
        let start = self.offset();
        let sign = if !self.eat("+") && self.eat("-") { -1.0 } else { 1.0 };
        match self.number()? {
            Some(seconds) if seconds < MAX_AT_SECONDS => {
                Ok(At::Milliseconds((sign * seconds * 1e3).round() as i64))
            }
            Some(_) => Err(Mistake::new(start, "timestamp out of bounds for @ modifier")),
            None => Err(self.unexpected("a timestamp, start() or end()")),
        }
    }

    fn positive_duration(&mut self) -> Parsed<DurationExpr> {
        self.checked_duration(true, |parser, terms| parser.duration(terms, 0))
    }

    /// `read` is given a count of the terms so far. A duration that needs `step()` is checked when it is evaluated.
    fn checked_duration(
        &mut self,
        must_be_positive: bool,
        read: impl FnOnce(&mut Self, &mut usize) -> Parsed<DurationExpr>,
    ) -> Parsed<DurationExpr> {
        let start = self.offset();
        let duration = read(self, &mut 0)?;
        if let Some(seconds) = duration.seconds(None) {
            DurationExpr::milliseconds(seconds, must_be_positive)
                .map_err(|cause| Mistake::new(start, cause))?;
        }
        Ok(duration)
    }

    fn duration(&mut self, terms: &mut usize, least_precedence: u8) -> Parsed<DurationExpr> {
        self.nested(|parser| {
            let mut left = parser.duration_term(terms, true)?;
            while let Some(operator) = parser.operator(least_precedence.max(BinaryOperator::Add.precedence()))
            {
                let right = parser.duration(terms, operator.precedence_to_its_right())?;
                left = DurationExpr::Arithmetic(operator, Box::new([left, right]));
            }
            Ok(left)
        })
    }

    /// In `x offset -2 ^ 2` the power is of `x`, so there a sign does not `reach_over_power`.
    fn duration_term(&mut self, terms: &mut usize, reach_over_power: bool) -> Parsed<DurationExpr> {
        *terms += 1;
        if *terms > MAX_DEPTH {
            return Err(too_deep(self.offset()));
        }
        for sign in [BinaryOperator::Add, BinaryOperator::Subtract] {
            if self.eat(sign.symbol()) {
                let operand =
                    self.duration(terms, BinaryOperator::Power.precedence() + u8::from(!reach_over_power))?;
                return Ok(DurationExpr::Arithmetic(sign, Box::new([DurationExpr::Seconds(0.0), operand])));
            }
        }
        if self.peek_word(in_number).has_variable {
            return Ok(DurationExpr::Variable(self.word(in_number)));
        }
        if let Some(seconds) = self.number()? {
            return Ok(DurationExpr::Seconds(seconds));
        }
        let function = ["step", "range", "min_of", "max_of"].into_iter().find(|name| self.eat_keyword(name));
        if !self.eat("(") {
            return Err(self.unexpected(if function.is_some() { "\"(\"" } else { "a duration such as 5m" }));
        }
        let duration = match function {
            None => self.duration(terms, 0)?,
            Some("step") => DurationExpr::Step,
            Some("range") => DurationExpr::Range,
            Some(name) => {
                let first = self.duration(terms, 0)?;
                self.expect(",")?;
                let operands = Box::new([first, self.duration(terms, 0)?]);
                if name == "min_of" { DurationExpr::MinOf(operands) } else { DurationExpr::MaxOf(operands) }
            }
        };
        self.expect(")").map(|()| duration)
    }
}

fn modifiers_of<'e>(expr: &'e mut Expr, modifier: &str, place: usize) -> Parsed<&'e mut TimeModifiers> {
    match &mut expr.kind {
        ExprKind::Selector(selector) => Ok(&mut selector.modifiers),
        ExprKind::Subquery(subquery) => Ok(&mut subquery.modifiers),
        _ => Err(Mistake::new(place, format!("{modifier} must follow a selector or a subquery"))),
    }
}
