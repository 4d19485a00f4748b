//! What the check says of a query.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The same answer before and after.
    #[default]
    Unaffected,
    /// Changed or broken, or neither: it depends on something that the check was not given.
    Undecided,
    /// Still an answer, with other values, series or labels.
    Changed,
    /// A metric or a label that it names is gone.
    Broken,
    /// Not understood, so nothing is known of it.
    Unreadable,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Unaffected => "unaffected",
            Verdict::Undecided => "undecided",
            Verdict::Changed => "changed",
            Verdict::Broken => "broken",
            Verdict::Unreadable => "unreadable",
        })
    }
}

/// The verdict on one query, with the reasons.
#[derive(Clone, Debug, Default)]
pub struct Judgement {
    /// The worst of the findings.
    pub verdict: Verdict,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// The sample has series that the query reads.
    pub in_sample: bool,
}

impl Judgement {
    /// Adds a finding, unless it is there already.
    pub fn add(&mut self, finding: Finding) {
        if !self.findings.iter().any(|own| (&own.reason, &own.job) == (&finding.reason, &finding.job)) {
            self.verdict = self.verdict.max(finding.verdict);
            self.findings
                .insert(self.findings.partition_point(|own| own.verdict >= finding.verdict), finding);
        }
    }
}

/// One reason why a query is not unaffected.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub reason: String,
    /// The reason without what is particular to this query.
    pub cause: String,
    pub fix: String,
    pub metric: Option<String>,
    /// The name of the rule at fault.
    pub rule: Option<String>,
    /// That rule's `file:line:column`.
    pub location: Option<String>,
    pub job: Option<String>,
    /// Set if it only holds once an `until` has passed.
    pub from: Option<String>,
}

impl Finding {
    pub fn new(verdict: Verdict, reason: impl Into<String>, fix: impl Into<String>) -> Finding {
        let reason = reason.into();
        let fix = fix.into();
        let cause = reason.clone();
        Finding {
            verdict,
            reason,
            cause,
            fix,
            metric: None,
            rule: None,
            location: None,
            job: None,
            from: None,
        }
    }

    /// Makes it hold only under a condition that could not be checked. `fix` says how to settle that.
    pub(super) fn only_if(self, condition: &str, fix: &str) -> Finding {
        let reason = match self.verdict {
            Verdict::Undecided => format!("{} (if {condition})", self.reason),
            verdict => format!("{verdict} if {condition}: {}", self.reason),
        };
        Finding { verdict: Verdict::Undecided, reason, fix: fix.into(), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(job) = &self.job {
            write!(f, "in job {job}, ")?;
        }
        if let Some(from) = &self.from {
            write!(f, "from {from}, ")?;
        }
        f.write_str(&self.reason)?;
        self.location.iter().try_for_each(|location| write!(f, " ({location})"))
    }
}
