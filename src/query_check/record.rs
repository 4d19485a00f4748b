//! A [`Job`] as a text that history keeps, so that a query can be judged by the rules of its time.
//!
//! The text is JSON, with every rule file, pack and table in full. Of the config it has only what a [`Job`] has, so no
//! address, password or token. The types here are the stored format, and must not change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::job::{History, Job, Targets};
use crate::discovery::{SharedLabels, Sharing};
use crate::memory::MemoryLimit;
use crate::rules::{self, Fold, Source, Sources};

const VERSION: u32 = 1;
const INVALID: &str = "this is not a record of rules";

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Deserialize)]
struct Folds {
    #[serde(default)]
    folds: Vec<Fold>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    job: Option<String>,
    targets: Option<StoredTargets>,
    target_labels: Option<BTreeSet<String>>,
    shared_labels: StoredSharedLabels,
    honor_labels: bool,
    keeps_timestamps: bool,
    retention_seconds: Option<u64>,
    metric_relabel_configs: Option<String>,
    rule_files: Vec<StoredFile>,
    tables: Vec<StoredFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredTargets {
    Merged,
    Separate,
    One,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSharedLabels {
    Listed(BTreeSet<String>),
    Inferred(BTreeMap<String, StoredSharing>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSharing {
    Shared,
    WhileEqual,
    PerTarget,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    name: String,
    text: String,
}

impl Job {
    /// Without the folds. A running job puts those before the other keys.
    pub fn to_record(&self) -> String {
        let Job {
            name,
            plan,
            targets,
            target_labels,
            shared_labels,
            honor_labels,
            keeps_timestamps,
            history,
            folds: _,
        } = self;
        let stored_file = |file: &Source| StoredFile { name: file.name.clone(), text: file.text.to_string() };
        let record = Record {
            version: VERSION,
            job: name.clone(),
            targets: targets.map(|targets| match targets {
                Targets::Merged => StoredTargets::Merged,
                Targets::Separate => StoredTargets::Separate,
                Targets::One => StoredTargets::One,
            }),
            target_labels: target_labels.clone(),
            shared_labels: shared_labels.into(),
            honor_labels: *honor_labels,
            keeps_timestamps: *keeps_timestamps,
            retention_seconds: match history {
                History::Off => None,
                History::Retention(retention) => Some(retention.as_secs()),
            },
            metric_relabel_configs: plan.sources.metric_relabel_configs.clone(),
            rule_files: plan.sources.files.iter().map(stored_file).collect(),
            tables: plan.sources.tables.iter().map(stored_file).collect(),
        };
        serde_json::to_string_pretty(&record).expect("its maps have texts as keys")
    }

    /// Reads no file and no pack of this release. The plan is charged to `memory` for as long as it lives.
    pub fn from_record(text: &str, memory: &MemoryLimit) -> Result<Job> {
        let Versioned { version } = serde_json::from_str(text).context(INVALID)?;
        ensure!(
            version == VERSION,
            "the record has version {version}, and this release reads version {VERSION}"
        );
        let record: Record = serde_json::from_str(text).context(INVALID)?;
        let source = |file: StoredFile| Source { name: file.name, text: file.text.into() };
        let sources = Sources {
            metric_relabel_configs: record.metric_relabel_configs,
            files: record.rule_files.into_iter().map(source).collect(),
            tables: record.tables.into_iter().map(source).collect(),
        };
        Ok(Job {
            name: record.job,
            plan: rules::load_again(sources, memory)?.into(),
            targets: record.targets.map(|targets| match targets {
                StoredTargets::Merged => Targets::Merged,
                StoredTargets::Separate => Targets::Separate,
                StoredTargets::One => Targets::One,
            }),
            target_labels: record.target_labels,
            shared_labels: record.shared_labels.into(),
            honor_labels: record.honor_labels,
            keeps_timestamps: record.keeps_timestamps,
            history: record
                .retention_seconds
                .map(Duration::from_secs)
                .map_or(History::Off, History::Retention),
            folds: Job::folds_of_record(text)?,
        })
    }

    pub fn folds_of_record(text: &str) -> Result<Vec<Fold>> {
        Ok(serde_json::from_str::<Folds>(text).context(INVALID)?.folds)
    }
}

impl From<&SharedLabels> for StoredSharedLabels {
    fn from(labels: &SharedLabels) -> StoredSharedLabels {
        let stored = |sharing: &Sharing| match sharing {
            Sharing::Shared => StoredSharing::Shared,
            Sharing::WhileEqual => StoredSharing::WhileEqual,
            Sharing::PerTarget => StoredSharing::PerTarget,
        };
        match labels {
            SharedLabels::Listed(names) => StoredSharedLabels::Listed(names.clone()),
            SharedLabels::Inferred(labels) => StoredSharedLabels::Inferred(
                labels.iter().map(|(name, sharing)| (name.clone(), stored(sharing))).collect(),
            ),
        }
    }
}

impl From<StoredSharedLabels> for SharedLabels {
    fn from(labels: StoredSharedLabels) -> SharedLabels {
        let sharing = |stored| match stored {
            StoredSharing::Shared => Sharing::Shared,
            StoredSharing::WhileEqual => Sharing::WhileEqual,
            StoredSharing::PerTarget => Sharing::PerTarget,
        };
        match labels {
            StoredSharedLabels::Listed(names) => SharedLabels::Listed(names),
            StoredSharedLabels::Inferred(labels) => SharedLabels::Inferred(
                labels.into_iter().map(|(name, stored)| (name, sharing(stored))).collect(),
            ),
        }
    }
}
