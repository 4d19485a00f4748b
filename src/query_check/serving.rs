//! What the way of serving does to a selector, whatever the rules: `up`, target labels, `job`, timestamps and history.

use super::job::{ABOUT_THE_SCRAPE, History, INSTANCE, JOB, TARGET_UP, is_ordinary};
use super::needs::{Combine, HISTORY, MatcherFacts, Quantity, Read};
use super::sample::first_word;
use super::selector::{SelectorEffects, SelectorJudge};
use super::verdict::{Finding, Verdict};
use crate::discovery::{SharedLabels, Sharing};

/// What a query's answer is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    /// A person looks at it.
    Panel,
    /// It gives values that go into other queries.
    Variable,
    /// A program acts on it: an alert, a recording rule or an autoscaler.
    Rule,
}

/// Whom a selector's matchers on `job` ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AsksFor {
    /// This job by its name, and no other.
    ThisJob,
    /// Any job, or one that cannot be told from this one.
    AnyJob,
    /// Another name, which may still be the one under which Prometheus stores this job.
    OtherName,
    /// Another name, while other queries call this job by its own.
    OtherJob,
}

/// One selector, with what is known of the query around it.
pub(super) struct ServedSelector<'a, 'j> {
    pub judge: &'a SelectorJudge<'j>,
    pub read: &'a Read,
    pub asks_for: AsksFor,
    pub asker: Asker,
    /// The query also reads `promprune_target_up`, so it knows what `up` has come to mean.
    pub knows_target_up: bool,
}

/// Words of the labels that Prometheus gives targets almost everywhere.
const WHERE_IT_RUNS: [&str; 4] = ["pod", "node", "host", "zone"];

const NAME_THE_JOB: &str =
    "Give the job the name that Prometheus stores in `job`, in the config or with --job.";

impl ServedSelector<'_, '_> {
    pub fn reads_history(&self) -> bool {
        let is_scraped = self.judge.scenario.sample.is_some_and(|sample| sample.has_label(HISTORY.0));
        !is_scraped && self.read.asks_for_history()
    }

    /// For a selector that [reads history](Self::reads_history), which has the series as they were scraped.
    pub fn history_findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.asks_for == AsksFor::OtherJob {
            return findings;
        }
        if self.judge.scenario.job.history == History::Off {
            let fix = "Turn on `history` in the job's config, or say with --history that it is on.";
            findings.push(Finding::new(
                Verdict::Broken,
                "the query reads history, and the job keeps none",
                fix,
            ));
        }
        if self.asker == Asker::Rule {
            let reason = "a rule reads history, which is short and gives an empty answer when it fails";
            findings.push(Finding::new(
                Verdict::Changed,
                reason,
                "Keep the series that it needs in storage.",
            ));
        }
        if self.asks_for == AsksFor::OtherName {
            findings.push(self.other_name());
        }
        findings.extend(self.dropped_timestamps());
        let is_in_sample = self.read.selection.name.as_ref().zip(self.judge.scenario.sample);
        self.target_labels(
            is_in_sample.is_some_and(|(name, sample)| sample.metric(name).is_some()),
            &mut findings,
        );
        findings
    }

    pub fn findings(&self, found: &SelectorEffects) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.asks_for == AsksFor::OtherJob {
            return findings;
        }
        let selection = &self.read.selection;
        findings.extend(self.about_the_scrape().map(|finding| match self.asks_for {
            AsksFor::OtherName => {
                finding.only_if(&format!("{} means this job", self.job_matchers()), NAME_THE_JOB)
            }
            _ => finding,
        }));
        let is_ours =
            found.is_in_sample || selection.name.as_ref().is_some_and(|name| self.judge.is_surely_ours(name));
        if self.asks_for == AsksFor::OtherName && is_ours {
            findings.push(self.other_name());
        }
        if self.judge.scenario.merges_targets
            && (found.may_be_ours || selection.name.as_deref() == Some(TARGET_UP))
        {
            self.target_labels(found.is_in_sample, &mut findings);
        }
        findings.extend(self.dropped_timestamps());
        let spells_out_instance = selection.matchers_of(INSTANCE).any(|matcher| !matcher.is_about_presence());
        let is_about_the_scrape =
            ABOUT_THE_SCRAPE.into_iter().chain(["up"]).any(|name| selection.matches_name(name));
        if spells_out_instance && (found.may_be_ours || is_about_the_scrape) {
            findings.extend(self.instance_changes("the query asks for a value of instance"));
        }
        findings
    }

    /// A finding if the query compares the `instance` of this selector, which reads history, with a stored one.
    pub fn instance_in_history(&self, query_reads_storage: bool) -> Option<Finding> {
        let read = self.read;
        let meets_storage = read.selection.has_variable_for(INSTANCE)
            || (self.asker == Asker::Variable && read.depends_on(INSTANCE))
            || (query_reads_storage && read.need.joins.iter().any(|join| join.labels.contains(INSTANCE)));
        if meets_storage { self.instance_changes("history has the target's address there") } else { None }
    }

    /// `None` if the stored series keep their `instance`.
    fn instance_changes(&self, why_it_matters: &str) -> Option<Finding> {
        let fix = "If Prometheus keeps the old instance, say so with --targets separate. Outside a sidecar, give the job \
                   `relabel_configs: [{source_labels: [__address__], target_label: instance}]`, and promprune adds it.";
        let reason = format!("promprune adds no instance to a job's only target, and {why_it_matters}");
        let finding =
            Finding::new(Verdict::Broken, reason, "").only_if("instance becomes promprune's address", fix);
        (!self.judge.scenario.keeps_instance && self.asks_for != AsksFor::OtherJob).then_some(finding)
    }

    pub fn job_matchers(&self) -> String {
        Vec::from_iter(self.read.selection.matchers_of(JOB).map(ToString::to_string)).join(", ")
    }

    fn other_name(&self) -> Finding {
        let name = self.judge.scenario.job.name.as_deref().unwrap_or_default();
        let reason = format!("the query asks for {}, and the job is named {name}", self.job_matchers());
        Finding::new(Verdict::Broken, reason, "").only_if("that means this job", NAME_THE_JOB)
    }

    /// Prometheus's own series describe its scrape of promprune, and no longer that of a target.
    fn about_the_scrape(&self) -> Option<Finding> {
        let scenario = &self.judge.scenario;
        let selection = &self.read.selection;
        let is_scraped = |label: &str| scenario.is_scraped_label(label);
        let needs_a_scraped_label =
            selection.matchers.iter().any(|matcher| !matcher.matches("") && is_scraped(matcher.label()));
        if selection.listed_names().is_none() && needs_a_scraped_label {
            return None;
        }
        let name = ABOUT_THE_SCRAPE.into_iter().find(|name| selection.matches_name(name));
        if !scenario.merges_targets {
            if let Some(finding) = self.labels_of_only_target() {
                return Some(finding);
            }
            let reason = format!("{} describes the pruned scrape, not the target's", name?);
            let fix = "promprune's own /-/metrics has the size and the duration of each target's scrape.";
            return (self.read.need.combine != Combine::Exists)
                .then(|| Finding::new(Verdict::Changed, reason, fix));
        }
        if self.read.lists_values() {
            let reason =
                "the job merges its targets, so promprune's own address is among the values of instance";
            let fix = format!("List the values of {TARGET_UP}.");
            return self.read.depends_on(INSTANCE).then(|| Finding::new(Verdict::Changed, reason, fix));
        }
        let (name, fix) = match name {
            _ if selection.matches_name("up") && !self.knows_target_up => (
                "up",
                format!("Read {TARGET_UP}, which has one for each target, as `promprune migrate` does."),
            ),
            name => (
                name?,
                "promprune's own /-/metrics has the size and the duration of each target's scrape.".into(),
            ),
        };
        let reason = format!("the job merges its targets, so Prometheus has one `{name}` for all of them");
        Some(Finding { metric: Some(name.into()), ..Finding::new(Verdict::Broken, reason, fix) })
    }

    /// promprune gives a job's only target its labels, so Prometheus's own series about the scrape lack them.
    fn labels_of_only_target(&self) -> Option<Finding> {
        let selection = &self.read.selection;
        let name = ["up"].into_iter().chain(ABOUT_THE_SCRAPE).find(|name| selection.matches_name(name))?;
        if self.judge.scenario.keeps_instance || self.knows_target_up || self.read.lists_values() {
            return None;
        }
        let labels = || self.judge.scenario.target_labels.iter();
        let (verdict, label) = match labels().find(|label| self.read.names(label)) {
            Some(label) => (Verdict::Broken, label),
            None => (Verdict::Changed, labels().find(|label| self.read.depends_on(label))?),
        };
        let reason = format!(
            "promprune gives the job's only target the label {label}, so Prometheus's `{name}` lacks it"
        );
        let fix = format!(
            "Set {label} in Prometheus's scrape config, and not in promprune's, or read {TARGET_UP}."
        );
        Some(Finding { metric: Some(name.into()), ..Finding::new(verdict, reason, fix) })
    }

    /// A finding if the query divides by the time between samples, and the target's timestamps are dropped.
    fn dropped_timestamps(&self) -> Option<Finding> {
        const READ_TIMES: [&str; 4] = ["timestamp", "delta", "deriv", "predict_linear"];
        let scenario = &self.judge.scenario;
        let need = &self.read.need;
        let reads_times = (need.quantity == Quantity::Increase && need.combine.reads_values())
            || matches!(&need.combine, Combine::Each(operation) if READ_TIMES.contains(&operation.as_str()));
        if !reads_times {
            return None;
        }
        let mut metrics = scenario.sample?.metrics();
        let (name, _) =
            metrics.find(|(name, metric)| metric.has_timestamps && self.read.selection.matches_name(name))?;
        // The brokers in the built-in tables print the time of the scrape itself.
        let built_in = scenario.job.plan.merge_policies.iter().filter(|policy| policy.built_in);
        let is_known = built_in
            .flat_map(|policy| &policy.selectors)
            .any(|selector| first_word(selector.name_prefix()) == first_word(name));
        // History has the time of the scrape, whatever the job says.
        let are_kept = scenario.job.keeps_timestamps && !self.reads_history() && !self.judge.may_merge(name);
        if is_known || are_kept {
            return None;
        }
        let reason = format!(
            "promprune drops the timestamps of {name}, and the query goes by the time between samples"
        );
        let fix = "Set `timestamps: keep` on the job, and let these series pass through unmerged.";
        let finding = Finding {
            cause: "promprune drops the timestamps that the target prints".into(),
            metric: Some(name.into()),
            ..Finding::new(Verdict::Changed, reason, "")
        };
        Some(finding.only_if("the target's timestamps are not the time of the scrape", fix))
    }

    /// Prometheus no longer knows the targets, so their series have only the labels that promprune gives them.
    ///
    /// A label that no series has does no harm in `by (cluster)` or `cluster="$cluster"`, and mixins rely on that. So
    /// it counts only if the query asks for a value of it, or if its name says that it tells targets apart.
    fn target_labels(&self, is_in_sample: bool, findings: &mut Vec<Finding>) {
        let scenario = &self.judge.scenario;
        let job = scenario.job;
        let sample = scenario.sample;
        // Neither the metrics' labels nor the targets' are known, so only the rules can be judged.
        if sample.is_none() && job.target_labels.is_none() {
            return;
        }
        let was_there = |label: &&str| {
            let is_required = self.read.selection.matchers_of(label).any(|matcher| !matcher.matches(""));
            match SharedLabels::default().sharing(label) {
                // Only a sample can tell a target's `version` or `phase` from a metric's.
                Sharing::PerTarget => {
                    is_in_sample || label.split('_').any(|word| WHERE_IT_RUNS.contains(&word))
                }
                Sharing::Shared => is_required,
                Sharing::WhileEqual => is_required && is_in_sample,
            }
        };
        let named =
            self.read.named_labels().filter(|label| is_ordinary(label) && !scenario.is_scraped_label(label));
        for label in named.filter(was_there) {
            let reason = format!("promprune does not give the job's targets the label {label}");
            let fix =
                format!("Set {label} in the job's `relabel_configs` or `static_configs`, as Prometheus did.");
            let finding = Finding::new(Verdict::Broken, reason, fix);
            findings.push(match &job.target_labels {
                Some(given) if given.contains(label) => continue,
                Some(_) if is_in_sample => finding,
                // Nothing shows that the metric is this job's, or that the label is not its own.
                _ if sample.is_some()
                    && !is_in_sample
                    && self.asks_for != AsksFor::ThisJob
                    && !self.is_surely_ours() =>
                {
                    continue;
                }
                Some(_) => {
                    finding.only_if(&format!("{label} is a target label"), "Give a sample with --sample.")
                }
                None => Finding {
                    verdict: Verdict::Undecided,
                    reason: format!(
                        "broken if {label} is a target label that promprune does not give the job's targets"
                    ),
                    cause: format!("it is not known whether the job's targets have the label {label}"),
                    fix: "Name the labels that the job gives its targets, with --config or --target-labels."
                        .into(),
                    ..finding
                },
            });
        }
    }

    fn is_surely_ours(&self) -> bool {
        self.read
            .selection
            .name
            .as_ref()
            .is_none_or(|name| name == TARGET_UP || self.judge.is_surely_ours(name))
    }
}
