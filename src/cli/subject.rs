//! The flags that say which rules a command is about, and how they are served.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::author::queries::{History, INSTANCE, JOB, Job, Targets};
use crate::config::Period;
use crate::engine::{Options, TargetLabels};
use crate::history::HistorySettings;
use crate::rules::{self, Budget};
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
            let title =
                if rules.is_empty() { "no rules".into() } else { printable(&rules.join(", ")).into_owned() };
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
        let other_specs = all.iter().filter(|other| other.name != spec.name).cloned().collect();
        let job = Job::of_spec(spec);
        Subject { title: format!("job {}", spec.name), job, spec: Some(Arc::clone(spec)), other_specs }
    }

    /// The config's other jobs.
    pub fn others(&self) -> impl Iterator<Item = Subject> {
        self.other_specs.iter().map(|spec| Subject::of_job(spec, &[]))
    }

    /// `budget` takes the place of the job's own.
    pub fn options(&self, budget: Option<Budget>) -> Options {
        let options = self.spec.as_ref().map(|spec| spec.options.clone()).unwrap_or_default();
        Options { budget: budget.or(options.budget), ..options }
    }
}

/// The labels of a lone target of the job of this name.
pub fn implied_job(job: Option<&str>) -> TargetLabels {
    TargetLabels {
        implied: job.map(|job| (JOB, job.to_owned())).into_iter().collect(),
        ..TargetLabels::default()
    }
}
