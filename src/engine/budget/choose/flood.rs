//! Finds what has grown, and where: the label with the most new values, or else the metric names.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::{Chooser, Family, Room, may_be_folded};
use crate::engine::budget::served::ALWAYS;
use crate::engine::output_labels::{LabelTexts, OutputLabels};
use crate::model::Labels;
use crate::rules::{Fold, FoldReason, NameFold, OTHER, ValueFold, common_words};

/// The `since` of a series that has not been served.
const NEW: u32 = u32::MAX;
/// About so many of the newest series are looked at.
const SAMPLE: usize = 20_000;
/// A share of one in so many counts as more than noise.
const NOTABLE: usize = 20;
/// A flood is within a label if it has this many values of it at most.
const FEW_VALUES: usize = 8;
/// A label that has flooded in so many places of a metric is folded in all of them.
const MAX_PLACES: usize = 8;

type Text<'a> = Cow<'a, str>;

/// One of the newest series.
struct Sampled<'a> {
    labels: Labels<'a>,
    family: usize,
    /// How many series it stands for.
    weight: usize,
    is_new: bool,
}

/// A label, as the newest series have it.
struct Growth {
    label: String,
    /// How many of its values no older series has.
    values: usize,
    /// This round's series with a value that has never been served.
    new_series: usize,
}

/// Whether these families account for much of the series that have come and gone.
pub fn is_churn(families: &[Family], room: Room) -> bool {
    known_series(families).filter(|&(_, since)| since != ALWAYS).count() >= room.budget / 4
}

pub fn find(chooser: &Chooser) -> Option<Fold> {
    let families = &chooser.families[..];
    let texts = chooser.table.texts();
    let new_series = chooser.new_series();
    let newest_since = newest_since(families, (chooser.room.budget / NOTABLE).saturating_sub(new_series));
    let sample = sample(families, newest_since, texts);
    let first_served = first_served(families, texts);
    let since = |label: &str, value: &str| {
        let since = first_served.get(label).and_then(|values| values.get(value));
        if value.is_empty() || value == OTHER { ALWAYS } else { since.copied().unwrap_or(NEW) }
    };
    let growth = |series: &[&Sampled]| {
        let mut by_label = BTreeMap::<&str, (HashSet<&str>, usize)>::new();
        for series in series {
            for (label, value) in series.labels.iter().filter(|(label, _)| may_be_folded(label)) {
                let since = since(label, value);
                if since >= newest_since {
                    let (values, new_series) = by_label.entry(label).or_default();
                    values.insert(value);
                    *new_series += if series.is_new && since == NEW { series.weight } else { 0 };
                }
            }
        }
        let growth = |(label, (values, new_series)): (&str, (HashSet<_>, _))| Growth {
            label: label.to_owned(),
            values: values.len(),
            new_series,
        };
        Vec::from_iter(by_label.into_iter().map(growth))
    };

    let mut flood = Vec::from_iter(&sample);
    let notable = growth(&flood).into_iter().filter(|growth| growth.new_series * NOTABLE > new_series);
    let best = notable.min_by_key(|growth| Reverse((growth.values, growth.new_series)));
    let values = best.as_ref().map_or(0, |best| best.values);
    if let Some(names) = flood_of_names(chooser, newest_since, new_series, values) {
        return Some(Fold::Names(names));
    }
    let label = best?.label;
    flood.retain(|series| since(&label, series.labels.get(&label)) >= newest_since);
    let flooded = flooded_families(&flood, &label);
    flood.retain(|series| flooded.contains(&series.family));
    let flooded = Vec::from_iter(flooded.into_iter().map(|family| &families[family]));

    let grows_along = |other: &Growth| other.label != label && other.values > FEW_VALUES.max(values / 10);
    let mut fold = ValueFold {
        reason: FoldReason::Flood,
        metrics: flooded.iter().flat_map(|family| family.sums()).collect(),
        within: BTreeMap::new(),
        kept: HashSet::default(),
        also: growth(&flood).into_iter().filter(grows_along).map(|other| other.label).collect(),
        label,
    };
    if places(chooser, &fold) < MAX_PLACES {
        fold.within = within(&fold, &flood, &flooded, newest_since, texts);
    }
    fold.kept = oldest(served_values(&fold, &flooded, texts), excess(chooser, newest_since)).collect();
    Some(Fold::Values(fold))
}

/// The same fold with one more label, if its own series of `__other__` are most of what is new.
pub fn widened(fold: &Fold, families: &[Family], texts: &LabelTexts) -> Option<Fold> {
    let Fold::Values(fold) = fold else { return None };
    let sample = sample(families, NEW, texts);
    let is_its_own = |series: &&Sampled| {
        fold.metrics.contains_key(&*families[series.family].parts[0].name) && fold.takes(&series.labels)
    };
    let own: usize = sample.iter().filter(is_its_own).map(|series| series.weight).sum();
    if 2 * own <= sample.iter().map(|series| series.weight).sum() {
        return None;
    }
    let mut values = BTreeMap::<&str, HashSet<&str>>::new();
    for (label, value) in sample.iter().filter(is_its_own).flat_map(|series| series.labels.iter()) {
        if may_be_folded(label) && !fold.within.contains_key(label) {
            values.entry(label).or_default().insert(value);
        }
    }
    let (label, _) =
        values.iter().filter(|(_, values)| values.len() > 1).max_by_key(|(_, values)| values.len())?;
    let mut wider = fold.clone();
    wider.also.insert((*label).to_owned());
    Some(Fold::Values(wider))
}

fn known_series<'a>(
    families: impl IntoIterator<Item = &'a Family>,
) -> impl Iterator<Item = (OutputLabels, u32)> {
    let parts = families.into_iter().flat_map(|family| &family.parts);
    parts.flat_map(|part| &part.known).map(|(&labels, &since)| (labels, since))
}

/// Each label set that has been served, with the first time.
fn known_label_sets<'a>(families: impl IntoIterator<Item = &'a Family>) -> HashMap<OutputLabels, u32> {
    let mut first = HashMap::default();
    for (labels, since) in known_series(families) {
        first.entry(labels).and_modify(|first: &mut u32| *first = since.min(*first)).or_insert(since);
    }
    first
}

/// The time from which about `count` young series have come. One round of a slow flood is too little to go by.
fn newest_since(families: &[Family], count: usize) -> u32 {
    let mut times =
        Vec::from_iter(known_series(families).map(|(_, since)| since).filter(|&since| since != ALWAYS));
    times.sort_unstable_by_key(|&since| Reverse(since));
    times.truncate(count);
    times.last().copied().unwrap_or(NEW)
}

fn sample<'a>(families: &[Family], newest_since: u32, texts: &'a LabelTexts) -> Vec<Sampled<'a>> {
    let for_each_family = (SAMPLE / families.len().max(1)).max(100);
    let mut sample = Vec::new();
    let step = families.len().div_ceil(SAMPLE);
    for (position, family) in families.iter().enumerate().step_by(step.max(1)) {
        let new = family.parts.iter().flat_map(|part| part.new_series()).map(|series| (series.labels, true));
        let young = known_series([family]).filter(|&(_, since)| since >= newest_since);
        let mut young = Vec::from_iter(young.map(|(labels, _)| (labels, false)));
        young.sort_unstable();
        for newest in [Vec::from_iter(new), young] {
            let stride = newest.len().div_ceil(for_each_family).max(1);
            // A fixed offset could fall on the same subscription or broker each time.
            let mut random = fastrand::Rng::with_seed(0);
            sample.extend(newest.chunks(stride).map(|chunk| {
                let (labels, is_new) = chunk[random.usize(..chunk.len())];
                Sampled {
                    labels: texts.entry_labels(labels),
                    family: position,
                    weight: chunk.len() * step,
                    is_new,
                }
            }));
        }
    }
    sample
}

/// By label and value.
fn first_served<'a>(families: &[Family], texts: &'a LabelTexts) -> HashMap<Text<'a>, HashMap<Text<'a>, u32>> {
    let mut by_label = HashMap::<_, HashMap<_, u32>>::default();
    for (labels, since) in known_label_sets(families) {
        for (label, value) in texts.entry_labels(labels).pairs {
            let first = by_label.entry(label).or_default().entry(value).or_insert(since);
            *first = since.min(*first);
        }
    }
    by_label
}

/// `most_values` is what the label that grew most has.
fn flood_of_names(
    chooser: &Chooser,
    newest_since: u32,
    new_series: usize,
    most_values: usize,
) -> Option<NameFold> {
    let is_newest = |family: &&Family| known_series([*family]).all(|(_, since)| since >= newest_since);
    let newest = Vec::from_iter(chooser.families.iter().filter(is_newest));
    let new = || newest.iter().filter(|family| family.parts.iter().all(|part| part.known.is_empty()));
    let series: usize = new().map(|family| family.size()).sum();
    let count = new().count();
    // A few large metrics are better folded than dropped.
    if series * NOTABLE <= new_series || newest.len() < most_values || newest.len() < series / count {
        return None;
    }
    let mut names = Vec::from_iter(new().map(|family| &*family.name));
    names.sort_unstable();
    // The names at both ends may be those of other new metrics.
    let prefix = common_words([names[count / NOTABLE], names[count - 1 - count / NOTABLE]]);
    let known = chooser.served_names.iter().filter(|known| known.name.starts_with(prefix));
    let known =
        known.map(|known| Value { text: known.name.to_string(), since: known.since, series: known.series });
    Some(NameFold {
        prefix: prefix.to_owned(),
        kept: oldest(known.collect(), excess(chooser, newest_since)).collect(),
    })
}

/// Another metric may have a label of the same name, with a new value or two.
fn flooded_families(flood: &[&Sampled], label: &str) -> BTreeSet<usize> {
    let mut values = BTreeMap::<usize, HashSet<&str>>::new();
    for series in flood {
        values.entry(series.family).or_default().insert(series.labels.get(label));
    }
    let most = values.values().map(HashSet::len).max().unwrap_or(0);
    values
        .into_iter()
        .filter(|(_, values)| values.len() * NOTABLE >= most)
        .map(|(family, _)| family)
        .collect()
}

/// How many folds the label already has in these metrics.
fn places(chooser: &Chooser, new: &ValueFold) -> usize {
    let folds = chooser.folds.list.iter().filter(|active| match &*active.fold {
        Fold::Values(fold) => {
            fold.label == new.label && new.metrics.keys().any(|name| fold.metrics.contains_key(name))
        }
        Fold::Names(_) => false,
    });
    folds.count()
}

/// The labels of which the flood has few values, while the metrics have many.
fn within(
    fold: &ValueFold,
    flood: &[&Sampled],
    flooded: &[&Family],
    newest_since: u32,
    texts: &LabelTexts,
) -> BTreeMap<String, BTreeSet<String>> {
    let mut weights = BTreeMap::<&str, HashMap<&str, usize>>::new();
    for series in flood {
        for (label, value) in series.labels.iter() {
            *weights.entry(label).or_default().entry(value).or_default() += series.weight;
        }
    }
    let total: usize = flood.iter().map(|series| series.weight).sum();
    let older =
        known_label_sets(flooded.iter().copied()).into_iter().filter(|&(_, since)| since < newest_since);
    let older = Vec::from_iter(older.map(|(labels, _)| labels));
    let value_of =
        |labels: OutputLabels, label: &str| texts.entry_labels(labels).remove(label).unwrap_or_default();

    let mut candidates = Vec::new();
    for (label, weights) in weights {
        if fold.labels().any(|folded| folded == label) || !(may_be_folded(label) || label == "job") {
            continue;
        }
        let Some(values) = few_values(weights, total) else { continue };
        let mut all = HashSet::from_iter(older.iter().map(|&labels| value_of(labels, label)));
        all.extend(values.iter().map(|value| Text::from(value.clone())));
        all.remove("");
        if 2 * values.len() <= all.len() {
            candidates.push((all.len() / values.len(), label, values));
        }
    }
    candidates.sort_by_key(|&(narrowing, ..)| Reverse(narrowing));
    // A topic's namespace adds nothing to the topic.
    let mut inside = older;
    let mut within = BTreeMap::new();
    for (_, label, values) in candidates {
        let before = inside.len();
        inside.retain(|&labels| values.contains(&*value_of(labels, label)));
        if inside.len() < before || before == 0 {
            within.insert(label.to_owned(), values);
        }
    }
    within
}

/// The few values that have nearly all of the total weight, if there are such.
fn few_values(weights: HashMap<&str, usize>, total: usize) -> Option<BTreeSet<String>> {
    let mut weights = Vec::from_iter(weights);
    weights.sort_unstable_by_key(|&(value, weight)| (Reverse(weight), value));
    let mut values = BTreeSet::new();
    let mut rest = total;
    for (value, weight) in weights.into_iter().take(FEW_VALUES) {
        values.insert(value.to_owned());
        rest -= weight;
        if rest * NOTABLE <= total {
            return Some(values);
        }
    }
    None
}

/// A label's value, or a name, that has been served.
struct Value {
    text: String,
    since: u32,
    /// How many series have it now.
    series: usize,
}

fn served_values(fold: &ValueFold, flooded: &[&Family], texts: &LabelTexts) -> Vec<Value> {
    let mut present = HashMap::<OutputLabels, usize>::default();
    for part in flooded.iter().flat_map(|family| &family.parts) {
        let known = part.series.iter().filter(|series| part.known.contains_key(&series.labels));
        known.for_each(|series| *present.entry(series.labels).or_default() += 1);
    }
    let mut values = HashMap::<String, Value>::default();
    for (id, since) in known_label_sets(flooded.iter().copied()) {
        let labels = texts.entry_labels(id);
        if fold.takes(&labels) && labels.get(&fold.label) != OTHER {
            let text = labels.get(&fold.label).to_owned();
            let value = values.entry(text.clone()).or_insert(Value { text, since, series: 0 });
            value.since = since.min(value.since);
            value.series += present.get(&id).copied().unwrap_or(0);
        }
    }
    values.into_values().collect()
}

/// A slow flood has used up the room by now. So many of its series are to go, so that a tenth is free again.
fn excess(chooser: &Chooser, newest_since: u32) -> usize {
    let old_size = chooser.size() - chooser.new_series();
    if newest_since == NEW {
        0
    } else {
        (old_size + chooser.room.budget / 10).saturating_sub(chooser.room.series)
    }
}

/// All but the young ones that have left, and the youngest `excess` series.
fn oldest(mut values: Vec<Value>, mut excess: usize) -> impl Iterator<Item = String> {
    values.sort_unstable_by(|a, b| (b.since, &b.text).cmp(&(a.since, &a.text)));
    values.retain(|value| {
        let is_kept = value.since == ALWAYS || (value.series > 0 && excess == 0);
        excess = excess.saturating_sub(value.series);
        is_kept
    });
    values.into_iter().map(|value| value.text)
}
