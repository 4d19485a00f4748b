//! Shows a round's counter samples to their baselines, target by target, and keeps the increases that result.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use typed_index_collections::TiVec;

use super::accumulator::Operation;
use super::inputs::{Inputs, Scraped, ScrapedId};
use crate::engine::counters::{Arrivals, CounterSample, CounterState, Increase, Observed, TargetBaselines};
use crate::engine::retention::{Gap, Moment, RoundNumber, Timeline};
use crate::engine::routing::OutputKeyId;
use crate::model::Part;

/// The increases of one round.
#[derive(Default)]
pub struct Increases {
    list: Vec<Increase>,
    /// Where in the list each name has one for each sample. It is empty if no sample is a counter's member.
    ranges: TiVec<ScrapedId, Range<usize>>,
    /// One for each sample, of the names that have a member that is back from a gap.
    gaps: HashMap<ScrapedId, Vec<Option<Gap>>>,
    /// How many members fell.
    pub resets: u64,
}

impl Increases {
    #[inline]
    pub fn of(&self, id: ScrapedId) -> &[Increase] {
        &self.list[self.ranges[id].clone()]
    }

    #[inline]
    pub fn gaps(&self, id: ScrapedId) -> Option<&[Option<Gap>]> {
        if self.gaps.is_empty() { None } else { self.gaps.get(&id).map(Vec::as_slice) }
    }
}

/// What is needed to judge a round's samples.
#[derive(Clone, Copy)]
pub struct Observer<'a> {
    pub now: Moment,
    pub timeline: &'a Timeline,
    /// A member that this round or a later one has seen has had no gap.
    pub gapless_since: RoundNumber,
    /// For each address, the last round to start whose read of it has been committed, this commit included.
    pub newest_reads: &'a HashMap<Arc<str>, u64>,
}

impl Observer<'_> {
    pub fn take_increases(self, inputs: &Inputs, counters: &mut CounterState) -> Increases {
        let mut with_members = vec![Vec::new(); inputs.scrapes.len()];
        for (id, scraped) in inputs.scraped.iter_enumerated() {
            if scraped.inputs().any(|input| inputs.operation(input) == Some(Operation::Increase)) {
                with_members[scraped.source].push(id);
            }
        }
        let mut pass = Pass {
            observer: self,
            inputs,
            increases: Increases { ranges: vec![0..0; inputs.scraped.len()].into(), ..Increases::default() },
            observed: Vec::new(),
            arrivals: Arrivals::default(),
            known_targets: counters.baselines.len(),
        };
        let mut addresses = HashSet::default();
        for (scrape, mut metrics) in inputs.scrapes.iter().zip(with_members) {
            // Two targets with one address must not share baselines: the older body would look like a reset.
            let mut address: Box<str> = (**scrape.address()).into();
            while !addresses.insert(address.clone()) {
                address = format!("{address}\n").into();
            }
            if self.newest_reads[scrape.address()] != scrape.round {
                // The values of an older scrape would look like resets.
                if let Some(baselines) = counters.baselines.get_mut(&address) {
                    baselines.stay(self.now);
                }
            } else if !metrics.is_empty() {
                pass.take_target(&mut metrics, counters.baselines.entry(address).or_default());
            }
        }
        pass.arrivals.forget_moved(&mut counters.baselines, &addresses, self.now);
        pass.increases
    }
}

struct Pass<'a> {
    observer: Observer<'a>,
    inputs: &'a Inputs<'a>,
    increases: Increases,
    /// The samples of one counter, or of all parts of one histogram family.
    observed: Vec<Option<Observed>>,
    arrivals: Arrivals<'a>,
    /// How many targets had members before this round.
    known_targets: usize,
}

impl<'a> Pass<'a> {
    fn take_target(&mut self, metrics: &mut [ScrapedId], baselines: &mut TargetBaselines) {
        let inputs = self.inputs;
        let family = |&id: &ScrapedId| {
            let Scraped { described, role, .. } = &inputs.scraped[id];
            (role.part != Part::Whole).then(|| role.family(described.name()))
        };
        let is_known = !baselines.by_name.is_empty();
        metrics.sort_by_key(family);
        for together in metrics.chunk_by(|a, b| family(a).is_some() && family(a) == family(b)) {
            self.observed.clear();
            for &id in together {
                self.observe(id, baselines, is_known);
            }
            let list = &mut self.increases.list;
            self.increases.resets += match family(&together[0]) {
                Some(family) => {
                    baselines.histogram_increases(family, &mut self.observed, self.observer.now, list)
                }
                None => TargetBaselines::counter_increases(&self.observed, list),
            };
        }
    }

    fn observe(&mut self, id: ScrapedId, baselines: &mut TargetBaselines, is_known_target: bool) {
        let Pass { observer, inputs, increases, observed, arrivals, known_targets } = self;
        let scraped: &'a Scraped = &inputs.scraped[id];
        let interner = inputs.scrapes[scraped.source].interner();
        let part = scraped.role.part;
        let first = observed.len();
        let mut advance = baselines.advance(scraped.described.name(), observer.now);
        let mut ids = scraped.samples.ids();
        scraped.samples.for_each_route(scraped.routes, |samples, route| {
            let is_counter =
                |&key: &OutputKeyId| inputs.operation(scraped.input(key)) == Some(Operation::Increase);
            let counter = scraped.routes.steps(route).output_keys.iter().copied().find(is_counter);
            for (&value, labels) in scraped.samples.values()[samples].iter().zip(&mut ids) {
                let is_member =
                    value.is_finite() && counter.is_some_and(|key| !scraped.output(key).skips(value));
                observed.push(is_member.then(|| {
                    let fingerprint = interner.fingerprint(labels);
                    let histogram = if part == Part::Bucket {
                        interner.histogram_fingerprint(labels)
                    } else {
                        fingerprint
                    };
                    Observed::against(CounterSample { fingerprint, histogram, part, value }, &mut advance)
                }));
            }
        });
        increases.ranges[id] = increases.list.len() + first..increases.list.len() + observed.len();

        // The slow paths: members that return, and members that may have come from another target.
        let observed = &observed[first..];
        if advance.has_returns {
            let gap = |sample: &Option<Observed>| {
                let last_seen = sample.as_ref()?.last_seen()?;
                (last_seen < observer.gapless_since).then(|| observer.timeline.gap(last_seen))
            };
            increases.gaps.insert(id, observed.iter().map(gap).collect());
        }
        if advance.has_arrivals && *known_targets > usize::from(is_known_target) {
            let fingerprints = scraped.samples.ids().map(|labels| interner.fingerprint(labels));
            arrivals.add(scraped.described.name(), observed, fingerprints, is_known_target);
        }
    }
}
