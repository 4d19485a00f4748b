//! A round on its way to a block, and what is left out of it if it cannot be compressed in the memory there is.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::block::{self, EncodedRound};
use super::label_sets::LabelSets;
use crate::engine::{Cause, Names, RawMetric, RawScrape, TargetLabels, first_word};
use crate::exposition::reader::RawLabelsId;
use crate::history::holes::{self, Hole};
use crate::history::layout::{BlockName, Stream};
use crate::history::time::Timestamp;
use crate::memory::{Evictable, MemoryLimit};
use crate::model::Labels;

/// After so many tries, each without what was then the largest, all metrics are left out.
const ATTEMPTS: usize = 4;

/// About what compressing takes for each series apart from its labels, and for each name.
const SERIES_COST: usize = 100;
const NAME_COST: usize = 250;

pub struct RawTarget {
    /// All that Prometheus would attach to the target's series.
    pub labels: TargetLabels,
    pub is_up: bool,
    pub scrape: Option<Arc<RawScrape>>,
}

impl RawTarget {
    /// The labels of a series as Prometheus stores them. `up` has none of its own.
    pub(super) fn stored_labels(&self, id: Option<RawLabelsId>) -> Labels<'static> {
        let scraped = self.scrape.as_ref().zip(id).map(|(scrape, id)| scrape.labels(id)).unwrap_or_default();
        self.labels.attach(&scraped).to_static()
    }

    fn metrics(&self) -> impl Iterator<Item = RawMetric<'_>> {
        self.scrape.iter().flat_map(|scrape| scrape.metrics())
    }
}

/// The series of one name from one target.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub name: &'a str,
    /// The position of the target.
    pub target: usize,
    /// `None` is the target's `up`.
    pub metric: Option<RawMetric<'a>>,
}

pub struct RawRound {
    pub stream: Stream,
    pub time: Timestamp,
    pub targets: Vec<RawTarget>,
    pub label_sets: Evictable<LabelSets>,
}

impl RawRound {
    pub fn encode(self, memory: &MemoryLimit) -> Result<EncodedRound> {
        let name = BlockName::new(self.stream, &[self.time]);
        let mut left_out = Vec::new();
        loop {
            // A try that fails drops them, since they may be what takes the memory.
            let mut label_sets = self.label_sets.take().unwrap_or_else(|| LabelSets::new(memory));
            let parts = self.parts(&left_out);
            match block::encode(name, &self.targets, &parts, self.holes(&left_out), &mut label_sets, memory) {
                Ok(round) => {
                    self.label_sets.put(label_sets);
                    return Ok(round);
                }
                Err(error) if left_out.contains(&Names::ANY) => return Err(error),
                Err(_) if left_out.len() + 1 == ATTEMPTS => left_out = vec![Names::ANY],
                Err(_) => left_out.push(largest(&parts)),
            }
        }
    }

    /// In the order of their names, and then of their targets.
    fn parts(&self, left_out: &[Names]) -> Vec<Part<'_>> {
        let mut parts = Vec::new();
        for (at, target) in self.targets.iter().enumerate() {
            parts.push(Part { name: "up", target: at, metric: None });
            let kept =
                target.metrics().filter(|metric| !left_out.iter().any(|names| names.contains(metric.name())));
            parts.extend(kept.map(|metric| Part { name: metric.name(), target: at, metric: Some(metric) }));
        }
        parts.sort_unstable_by_key(|part| (part.name, part.target, part.metric.is_some()));
        parts
    }

    /// What the copies had left out already, and what they lose by `left_out`.
    fn holes(&self, left_out: &[Names]) -> Vec<Hole> {
        let of_target = |target: &RawTarget| {
            let hole = |names: &Names, cause: Cause| Hole {
                names: names.clone(),
                instance: target.labels.labels.get("instance").to_owned(),
                honor_labels: target.labels.honor_labels,
                cause: cause.to_string(),
                times: vec![self.time],
            };
            let omissions = target.scrape.iter().flat_map(|scrape| scrape.omissions());
            let lost =
                left_out.iter().filter(|names| target.metrics().any(|metric| names.contains(metric.name())));
            let omitted = omissions.map(|omission| hole(&omission.names, omission.cause));
            omitted.chain(lost.map(|names| hole(names, Cause::Memory))).collect()
        };
        holes::of_round(self.targets.iter().map(of_target).collect())
    }
}

/// The metric that costs most, or a flood of names with one first word if their number costs more.
fn largest(parts: &[Part]) -> Names {
    let mut costliest = (0, Names::ANY);
    let mut names_by_word = BTreeMap::<&str, (usize, Names)>::new();
    for of_one_name in parts.chunk_by(|a, b| a.name == b.name) {
        let name = of_one_name[0].name;
        let metrics = of_one_name.iter().filter_map(|part| part.metric);
        let cost =
            metrics.map(|metric| metric.series_count() * (SERIES_COST + metric.longest_labels())).sum();
        if cost > costliest.0 {
            costliest = (cost, Names::one(name));
        }
        // Names come in order, so a flood of them is found without a place for every word.
        if names_by_word.len() > 1000 {
            names_by_word.retain(|_, (cost, _)| *cost > 10 * NAME_COST);
        }
        let (cost, names) = names_by_word.entry(first_word(name)).or_insert_with(|| (0, Names::one(name)));
        *cost += NAME_COST + name.len();
        names.widen(name);
    }
    names_by_word.into_values().chain([costliest]).max().map_or(Names::ANY, |(_, names)| names)
}
