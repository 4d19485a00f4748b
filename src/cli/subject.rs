//! The flags that say which rules a command is about, and how they are served.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::author::queries::{History, INSTANCE, JOB, Job, Targets};
use crate::config::Period;
use crate::discovery::SharedLabels;
use crate::engine::{Options, TargetLabels};
use crate::history::HistorySettings;
use crate::model::Labels;
use crate::rules::{self, Relabel};
use crate::scrape::JobSpec;
use crate::serve::{Origin, Setup};
use crate::text::printable;

/// The flags that choose a job.
#[derive(clap::Args, Default)]
pub struct JobFlags {
    /// A config file. Its job gives the rules, the targets, their labels, and the CA and token to reach them
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The job of the config. Without a config, the value of the label `job`, which rules and queries may read
    #[arg(long, value_name = "NAME")]
    pub job: Option<String>,
}

/// The flags that say what a config would, for the commands that judge queries.
#[derive(clap::Args, Default)]
pub struct ServingFlags {
    /// How Prometheus scrapes the job's targets
    #[arg(long, value_enum, value_name = "HOW")]
    targets: Option<Targets>,
    /// The labels that promprune gives each target, apart from `instance`
    #[arg(long, value_name = "LABELS", value_delimiter = ',')]
    target_labels: Option<Vec<String>>,
}

/// One job of a config, or the rules on the command line.
pub struct Subject {
    /// What messages call it.
    pub title: String,
    pub job: Job,
    pub spec: Option<Arc<JobSpec>>,
    /// The config's other jobs.
    other_specs: Vec<Arc<JobSpec>>,
}

impl JobFlags {
    /// The chosen jobs of the config, and then the rules. With neither, one subject that has no rules.
    pub fn subjects(&self, rules: &[String]) -> Result<Vec<Subject>> {
        let mut subjects = Vec::new();
        if let Some(path) = &self.config {
            let jobs = Setup::load(&Origin::File(path.clone()))?.jobs;
            let is_chosen = |job: &&Arc<JobSpec>| self.job.as_ref().is_none_or(|name| *name == job.name);
            subjects.extend(jobs.iter().filter(is_chosen).map(|job| Subject::of_job(job, &jobs)));
            if let Some(name) = self.job.as_ref()
                && subjects.is_empty()
            {
                let names: Vec<&str> = jobs.iter().map(|job| job.name.as_str()).collect();
                bail!("there is no job {}: the jobs are {}", printable(name), names.join(", "));
            }
        }
        if !rules.is_empty() || self.config.is_none() {
            let job =
                Job { name: self.job.clone(), ..Job::new(rules::load(rules, Path::new(""))?.into(), None) };
            let title = printable(&rules.join(", ")).into_owned();
            subjects.push(Subject { title, job, spec: None, other_specs: Vec::new() });
        }
        Ok(subjects)
    }

    /// The one job that a command works on. `rules` take the place of its own.
    pub fn subject(&self, rules: &[String]) -> Result<Subject> {
        let mut subjects = self.subjects(rules)?;
        if self.config.is_some() && !rules.is_empty() {
            let given = subjects.pop().map(|subject| subject.job.plan);
            subjects.iter_mut().zip(given).for_each(|(subject, plan)| subject.job.plan = plan);
        }
        let titles = || Vec::from_iter(subjects.iter().map(|subject| subject.title.as_str())).join(", ");
        ensure!(subjects.len() == 1, "choose one of the config's jobs with --job NAME: it has {}", titles());
        Ok(subjects.remove(0))
    }
}

impl ServingFlags {
    /// What the flags say wins over the config. `history` is a flag whose retention may be left out.
    pub fn apply(&self, history: Option<Option<Period>>, job: &mut Job) -> Result<()> {
        // A client that names a target attaches that target's labels itself.
        if (job.targets, self.targets) == (Some(Targets::Merged), Some(Targets::Separate)) {
            job.target_labels = Some(BTreeSet::new());
        }
        job.targets = self.targets.or(job.targets);
        if let Some(labels) = &self.target_labels {
            let is_own = |label: &&str| !["", INSTANCE, JOB].contains(label);
            job.target_labels =
                Some(labels.iter().map(|label| label.trim()).filter(is_own).map(Into::into).collect());
        }
        job.history = match (history, job.history) {
            (Some(Some(Period(retention))), _) => History::Retention(retention),
            (Some(None), History::Off) => History::Retention(HistorySettings::default().retention),
            (_, history) => history,
        };
        let reads_job = job.plan.rules.iter().find(|rule| rule.is_pasted && rule.may_read(JOB));
        if let Some(rule) = reads_job
            && job.name.is_none()
        {
            bail!(
                "the relabel list at {} reads the label job: give its value with --job NAME",
                rule.location
            );
        }
        Ok(())
    }
}

impl Subject {
    fn of_job(spec: &Arc<JobSpec>, all: &[Arc<JobSpec>]) -> Subject {
        // They were compiled once already, when the job was loaded.
        let steps = spec.config.relabel_configs.compile("").unwrap_or_default();
        let job = Job {
            name: Some(job_label(spec, &steps)),
            plan: Arc::clone(&spec.plan),
            targets: Some(match (spec.discovery.adds_instance, spec.has_targets()) {
                (true, _) => Targets::Merged,
                (false, true) => Targets::One,
                (false, false) => Targets::Separate,
            }),
            target_labels: stated_target_labels(spec, &steps),
            shared_labels: spec.discovery.shared_labels().clone(),
            honor_labels: spec.config.honor_labels,
            keeps_timestamps: spec.options.keep_timestamps,
            history: spec.history.map_or(History::Off, |history| History::Retention(history.retention)),
        };
        let other_specs = all.iter().filter(|other| other.name != spec.name).cloned().collect();
        let mut subject =
            Subject { title: format!("job {}", spec.name), job, spec: Some(Arc::clone(spec)), other_specs };
        if let Some(targets) = spec.labels_of_fixed_targets() {
            subject.set_labels_from(targets.iter());
        }
        subject
    }

    /// The config's other jobs.
    pub fn others(&self) -> impl Iterator<Item = Subject> {
        self.other_specs.iter().map(|spec| Subject::of_job(spec, &[]))
    }

    pub fn options(&self) -> Options {
        self.spec.as_ref().map(|spec| spec.options.clone()).unwrap_or_default()
    }

    /// Takes the job's labels from its targets, which show more than the config's keys do.
    pub fn set_labels_from<'a>(&mut self, targets: impl Iterator<Item = &'a TargetLabels> + Clone) {
        let shared = targets.clone().flat_map(|target| target.shared.iter().cloned());
        self.job.shared_labels = SharedLabels::Listed(shared.collect());
        let mut labels = BTreeSet::new();
        let mut names = BTreeSet::new();
        for (label, value) in targets.flat_map(|target| target.labels.iter().chain(target.implied.iter())) {
            match label {
                JOB => names.insert(value.to_owned()),
                INSTANCE => continue,
                _ => labels.insert(label.to_owned()),
            };
        }
        self.job.target_labels = Some(labels);
        if names.len() == 1 {
            self.job.name = names.pop_first();
        }
    }
}

/// The labels of a lone target of the job of this name.
pub fn implied_job(job: Option<&str>) -> TargetLabels {
    TargetLabels {
        implied: job.map(|job| (JOB, job.to_owned())).into_iter().collect(),
        ..TargetLabels::default()
    }
}

fn static_labels(spec: &JobSpec) -> impl Iterator<Item = (&String, &String)> {
    spec.config.static_configs.iter().flat_map(|group| group.labels.iter().flatten())
}

/// The job's name, unless the config sets `job` to something else.
fn job_label(spec: &JobSpec, steps: &[Relabel]) -> String {
    let stated = static_labels(spec).find(|(label, _)| *label == JOB).map_or(&spec.name, |(_, value)| value);
    let mut labels = Labels::from_iter([(JOB, stated.as_str())]);
    for step in steps.iter().filter(|step| step.target() == Some(JOB)) {
        Relabel::apply_all(std::slice::from_ref(step), &mut labels);
    }
    Some(labels.get(JOB)).filter(|job| !job.is_empty()).unwrap_or(stated).to_owned()
}

/// `None` if only the targets themselves can tell.
fn stated_target_labels(spec: &JobSpec, steps: &[Relabel]) -> Option<BTreeSet<String>> {
    if !spec.config.file_sd_configs.is_empty() || !spec.config.http_sd_configs.is_empty() {
        return None;
    }
    let written: Vec<&str> =
        steps.iter().filter(|step| !step.may_drop()).map(Relabel::target).collect::<Option<_>>()?;
    let labels = static_labels(spec).map(|(label, _)| label.as_str()).chain(written);
    Some(
        labels
            .filter(|label| !label.starts_with("__") && ![INSTANCE, JOB].contains(label))
            .map(Into::into)
            .collect(),
    )
}
