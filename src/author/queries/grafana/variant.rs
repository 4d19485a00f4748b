//! From a query as it is written to the PromQL that Grafana can send for it, parsed.

use std::collections::BTreeSet;

use super::menu::Menu;
use super::options::{Expansion, expand};
use crate::author::queries::sources::{Query, Role, Variable};
use crate::promql::ast::{Expr, ExprKind, MatcherKind, MatcherNode, Span};
use crate::promql::{self, Edit, Operator};
use crate::query_check::needs::{self, Need, Read};

/// The PromQL of a query, for one choice of its variables' options.
pub struct Variant {
    pub tree: Expr,
    /// What Grafana takes from the answer.
    pub need: Need,
    expansion: Expansion,
    /// The part of the expansion that is PromQL. The tree's spans count from its start.
    promql: Span,
}

/// Every selector that the query can hold, whatever its variables are set to.
///
/// `labels` are those that series are known to have. A menu's regex may match the end of any of them.
pub fn reads(query: &Query, labels: &BTreeSet<String>) -> Result<Vec<Read>, String> {
    let mut reads = Vec::new();
    let mut joins = 0;
    for expansion in expansions(query)? {
        let menu = menu_of(query, &expansion);
        if let Some(menu) = menu.filter(|menu| menu.promql(&expansion.text).is_none()) {
            let need = menu.need(&expansion.text, query.regex.as_deref(), labels)?;
            reads.push(Read::new(menu.selection(&expansion.text)?, need));
        } else if let Some(variant) = Variant::new(query, expansion, labels)? {
            let mut own = variant.reads()?;
            // No two variants share the id of a vector match.
            let earlier_joins = joins;
            for join in own.iter_mut().flat_map(|read| &mut read.need.joins) {
                join.id += earlier_joins;
                joins = joins.max(join.id);
            }
            reads.extend(own);
        }
    }
    Ok(reads)
}

/// A menu such as `label_values(job)` has none. `labels` are as for [`reads`].
pub fn variants(query: &Query, labels: &BTreeSet<String>) -> Result<Vec<Variant>, String> {
    expansions(query)?
        .into_iter()
        .filter_map(|expansion| Variant::new(query, expansion, labels).transpose())
        .collect()
}

/// The edits of the query as it is written, if each variant asks for the same ones.
pub fn common_edits<'a>(
    query: &Query,
    edits_by_variant: impl IntoIterator<Item = (&'a Variant, Vec<Edit>)>,
) -> Option<Vec<Edit>> {
    let mut all = edits_by_variant.into_iter().map(|(variant, edits)| {
        edits.into_iter().map(|edit| variant.edit_as_written(query, edit)).collect::<Option<Vec<Edit>>>()
    });
    let first = all.next()??;
    all.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

fn expansions(query: &Query) -> Result<Vec<Expansion>, String> {
    expand(query.text.as_ref().map_err(|unreadable| unreadable.problem.clone())?, &query.variables)
}

fn menu_of(query: &Query, expansion: &Expansion) -> Option<Menu> {
    (query.place.kind == Role::Variable).then(|| Menu::of(&expansion.text))
}

impl Variant {
    fn new(
        query: &Query,
        expansion: Expansion,
        labels: &BTreeSet<String>,
    ) -> Result<Option<Variant>, String> {
        let text = &expansion.text;
        let menu = menu_of(query, &expansion);
        let Some(promql) = menu.as_ref().map_or(Some(0..text.len()), |menu| menu.promql(text)) else {
            return Ok(None);
        };
        let is_number = |name: &str| matches!(query.variables.get(name), Some(Variable::Number));
        let mut tree =
            promql::parse_with_variables(&text[promql.clone()], &is_number).map_err(|mistake| {
                let offset = promql.start + mistake.offset;
                match expansion.as_written(offset..offset).zip(query.text.as_ref().ok()) {
                    Some((place, written)) => {
                        format!("{} (at {})", mistake.message, promql::line_and_column(written, place.start))
                    }
                    None => format!("{} (in an option of a variable)", mistake.message),
                }
            })?;
        if tree.as_string().is_some() {
            return Err("it is a quoted string, and not a query".into());
        }
        let need = match menu {
            Some(menu) => menu.need(text, query.regex.as_deref(), labels)?,
            None => {
                add_ad_hoc_filters(&mut tree, &query.filter_labels);
                Need::everything()
            }
        };
        Ok(Some(Variant { tree, need, expansion, promql }))
    }

    pub fn text(&self) -> &str {
        &self.expansion.text[self.promql.clone()]
    }

    fn reads(&self) -> Result<Vec<Read>, String> {
        needs::reads(&self.tree, self.need.clone())
    }

    /// Where a span of the tree stands in the query as it is written. `None` if a variable holds it.
    fn span_as_written(&self, span: &Span) -> Option<Span> {
        self.expansion.as_written(self.promql.start + span.start..self.promql.start + span.end)
    }

    /// `None` if the edit would replace an option of a variable.
    fn edit_as_written(&self, query: &Query, edit: Edit) -> Option<Edit> {
        let range = self.span_as_written(&edit.range)?;
        let written = query.text.as_ref().ok()?;
        (written[range.clone()] == self.text()[edit.range]).then(|| Edit::new(range, edit.text))
    }
}

/// Grafana adds these to every selector, and a viewer may set them to any value. They stand nowhere in the text.
fn add_ad_hoc_filters(tree: &mut Expr, labels: &[String]) {
    tree.visit_mut(&mut |node| {
        let ExprKind::Selector(selector) = &mut node.kind else { return };
        for label in labels {
            let value = "$filter".to_owned();
            let kind =
                MatcherKind::VariableValue { label: label.clone(), operator: Operator::Matches, value };
            selector.matchers.push(MatcherNode { kind, span: selector.span.end..selector.span.end });
        }
    });
}
