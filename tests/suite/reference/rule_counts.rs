//! The series that each rule matched and wrote, and the names that its `warn` lists.

use std::collections::BTreeSet;

use promprune::engine::MergeReport;
use promprune::rules::Plan;

use super::coverage::{Coverage, Event};
use super::input::Input;

#[derive(Clone, Debug, Default)]
struct Count {
    series_in: u64,
    /// Lines that repeat a series. The engine reads too little of a dropped line to know that it does.
    repeats: u64,
    series_out: u64,
    names: BTreeSet<String>,
    names_of_repeats: BTreeSet<String>,
}

/// One count for each rule, and a last one for the series that pass through.
pub struct RuleCounts(Vec<Count>);

impl RuleCounts {
    pub fn new(plan: &Plan) -> RuleCounts {
        RuleCounts(vec![Count::default(); plan.rules.len() + 1])
    }

    pub fn count_in(&mut self, rule: usize, input: &Input) {
        let Count { series_in, repeats, names, names_of_repeats, .. } = &mut self.0[rule];
        let (count, names) = if input.is_repeated { (repeats, names_of_repeats) } else { (series_in, names) };
        *count += 1;
        names.insert(input.name().to_owned());
    }

    pub fn count_out(&mut self, rule: usize) {
        self.0[rule].series_out += 1;
    }

    /// Lists how the report differs. Without `knows_outputs`, the model could not tell what must be served.
    pub fn check(
        &self,
        plan: &Plan,
        report: &MergeReport,
        knows_outputs: bool,
        coverage: &mut Coverage,
    ) -> Vec<String> {
        let mut faults = Vec::new();
        for ((rule, reported), count) in plan.rules.iter().zip(&report.rules).zip(&self.0) {
            coverage.count_if(count.series_in > 0, Event::RuleCountCompared);
            if !(count.series_in..=count.series_in + count.repeats).contains(&reported.series_in)
                || (knows_outputs && reported.series_out != count.series_out)
            {
                faults.push(format!("counts: {}: expected {count:?}, reported {reported:?}", rule.name));
            }
            let warning = report.warnings.iter().find(|warning| warning.rule == rule.name);
            let warned: BTreeSet<String> =
                warning.into_iter().flat_map(|warning| warning.names.clone()).collect();
            coverage.count_if(warning.is_some(), Event::WarningCompared);
            let is_right = match rule.warning {
                Some(_) if warning.is_some_and(|warning| warning.has_more) => true,
                Some(_) => {
                    warned.is_superset(&count.names)
                        && (&warned - &count.names).is_subset(&count.names_of_repeats)
                }
                None => warning.is_none(),
            };
            faults.extend(
                (!is_right).then(|| format!("warn: {}: expected {count:?}, reported {warning:?}", rule.name)),
            );
        }
        faults
    }
}
