//! Tries the forms of a query in turn, until each of its selectors is unaffected or has an equal.

use std::collections::BTreeSet;

use super::kind::EqualKind;
use super::plain_sum::make_sums_plain;
use super::rollup::ignore_rollup;
use crate::promql::Edit;
use crate::promql::ast::Expr;
use crate::query_check::needs::{self, Need, Read};
use crate::query_check::{Asker, Judge, Sample, TARGET_UP, Verdict};

/// A parsed query, and who asks it.
pub struct Asked<'a> {
    pub text: &'a str,
    pub tree: &'a Expr,
    /// What the asker takes from the answer.
    pub need: &'a Need,
    pub asker: Asker,
}

/// The query is equal once it is edited, if no read remains.
#[derive(Default)]
pub struct Equal {
    /// They do not overlap, and none touches a selector that remains.
    pub edits: Vec<Edit>,
    pub kinds: BTreeSet<EqualKind>,
    /// The affected reads for which storage has no equal.
    pub remaining: Vec<Read>,
}

impl Equal {
    fn add(&mut self, kind: EqualKind, edits: Vec<Edit>) {
        if !edits.is_empty() {
            self.kinds.insert(kind);
            self.edits.extend(edits);
        }
    }
}

pub struct Search<'a, 'j> {
    pub judge: &'a Judge<'j>,
    pub sample: Option<&'a Sample>,
    /// False for a read that also finds the series of a job which serves no total under the other name.
    pub may_rename: &'a dyn Fn(&Read) -> bool,
}

/// Changes a tree into one with the same answer on the raw series, and gives the edits that do the same to its text.
type Reshape = fn(&mut Expr, &Sample) -> Vec<Edit>;

const ROLLUP: (EqualKind, Reshape) = (EqualKind::Rollup, ignore_rollup);
const PLAIN_SUM: (EqualKind, Reshape) = (EqualKind::PlainSum, make_sums_plain);

impl Search<'_, '_> {
    /// Fails if what the query reads cannot be told.
    pub fn equal(&self, asked: &Asked<'_>) -> Result<Equal, String> {
        let as_asked = self.with_equal_selectors(asked, Equal::default())?;
        let Some(sample) = self.sample else { return Ok(as_asked) };
        if as_asked.remaining.is_empty() {
            return Ok(as_asked);
        }
        for steps in [&[ROLLUP][..], &[PLAIN_SUM], &[PLAIN_SUM, ROLLUP]] {
            let mut tree = asked.tree.clone();
            let mut reshaped = Equal::default();
            for (kind, reshape) in steps {
                reshaped.add(*kind, reshape(&mut tree, sample));
            }
            let every_step_applies = reshaped.kinds.len() == steps.len();
            if every_step_applies {
                let equal = self.with_equal_selectors(&Asked { tree: &tree, ..*asked }, reshaped)?;
                if equal.remaining.is_empty() {
                    return Ok(equal);
                }
            }
        }
        Ok(as_asked)
    }

    /// The reads of the query whose answer the rules or the way of serving may change.
    pub fn affected(&self, asked: &Asked<'_>) -> Result<Vec<Read>, String> {
        let mut reads = needs::reads(asked.tree, asked.need.clone())?;
        let is_of = |read: &Read, name| read.selection.name.as_deref() == Some(name);
        let target_up = reads.iter().find(|read| is_of(read, TARGET_UP)).cloned();
        reads.retain(|read| match &target_up {
            // A query that reads both knows what `up` has come to mean.
            Some(target_up) if is_of(read, "up") => {
                self.judge.verdict(&[read.clone(), target_up.clone()], asked.asker) != Verdict::Unaffected
            }
            _ => !self.is_unaffected(read, asked.asker),
        });
        Ok(reads)
    }

    pub(super) fn is_unaffected(&self, read: &Read, asker: Asker) -> bool {
        self.judge.verdict(std::slice::from_ref(read), asker) == Verdict::Unaffected
    }

    fn with_equal_selectors(&self, asked: &Asked<'_>, mut equal: Equal) -> Result<Equal, String> {
        // Both the reads and the selectors are in the order of the text.
        let mut selectors = asked.tree.selectors();
        for read in self.affected(asked)? {
            let selector = selectors.find(|selector| Some(&selector.span) == read.selection.span.as_ref());
            match selector.and_then(|selector| self.equal_selector(asked, selector, &read)) {
                Some((kind, edit)) => equal.add(kind, vec![edit]),
                None => equal.remaining.push(read),
            }
        }
        Ok(equal)
    }
}
