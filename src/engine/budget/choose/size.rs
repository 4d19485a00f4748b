//! Brings the largest metrics down to one size, and keeps their largest or busiest values named.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::{Family, may_be_folded};
use crate::engine::output_labels::{LabelTable, LabelTexts};
use crate::rules::{FoldReason, OTHER, ValueFold};

/// Folds that leave a tenth of the room free, so that the next new series needs no further fold.
pub fn find(families: &[Family], room: usize, table: &LabelTable) -> Vec<ValueFold> {
    let caps = caps(families, room - room / 10, table);
    // Families with the same label sets share a fold, so that a ratio of two finds the same values in both.
    let mut groups = Vec::<(usize, Vec<&Family>)>::new();
    let mut positions = HashMap::default();
    for (family, cap) in families.iter().zip(caps).filter(|(family, cap)| family.size() > *cap) {
        let mut hasher = FixedState::default().build_hasher();
        family.parts.iter().for_each(|part| part.series.labels.hash(&mut hasher));
        let position = *positions.entry((cap, hasher.finish())).or_insert(groups.len());
        if position == groups.len() {
            groups.push((cap, Vec::new()));
        }
        groups[position].1.push(family);
    }
    groups.sort_by_key(|(_, group)| (Reverse(group[0].size() * group.len()), &group[0].name));
    groups.iter().filter_map(|(cap, group)| shrink(group, *cap, table.texts())).collect()
}

/// For each family, the size that it may have. Protected ones give way only when the others cannot.
fn caps(families: &[Family], total: usize, table: &LabelTable) -> Vec<usize> {
    let ranges = Vec::from_iter(families.iter().map(|family| family.least_size(table)..family.size()));
    let largest = ranges.iter().map(|range| range.end).max().unwrap_or(0);
    // Up to `largest`, the level is that of the protected families. Above, it is that of the others.
    let caps = |level: usize| {
        families.iter().zip(&ranges).map(move |(family, range)| {
            let level = if family.is_protected { level } else { level.saturating_sub(largest) };
            level.clamp(range.start, range.end)
        })
    };
    let mut fitting = 0;
    let mut too_high = 2 * largest + 1;
    while too_high - fitting > 1 {
        let level = fitting.midpoint(too_high);
        *(if caps(level).sum::<usize>() <= total { &mut fitting } else { &mut too_high }) = level;
    }
    caps(fitting).collect()
}

/// A family's series, with a number for each label and value.
#[derive(Default)]
struct Table<'a> {
    columns: Vec<Column<'a>>,
    cells: Vec<Cell>,
    /// Where the cells of each series end, and the position of its part.
    rows: Vec<(usize, usize)>,
}

struct Column<'a> {
    label: Cow<'a, str>,
    values: Vec<Cow<'a, str>>,
    /// For each value, how many series have it.
    series: Vec<usize>,
    numbers: HashMap<Cow<'a, str>, u32>,
}

#[derive(Clone, Copy, PartialEq, Hash)]
struct Cell {
    column: u32,
    value: u32,
}

impl<'a> Table<'a> {
    fn of(family: &Family, texts: &'a LabelTexts) -> Table<'a> {
        let mut table = Table::default();
        let mut positions = HashMap::default();
        for (part, series) in family
            .parts
            .iter()
            .enumerate()
            .flat_map(|(at, part)| part.series.iter().map(move |series| (at, series)))
        {
            for (label, value) in texts.entry_labels(series.labels).pairs {
                let position = *positions.entry(label).or_insert_with_key(|label| {
                    let label = Cow::clone(label);
                    table.columns.push(Column {
                        label,
                        values: Vec::new(),
                        series: Vec::new(),
                        numbers: HashMap::default(),
                    });
                    table.columns.len() - 1
                });
                let column = &mut table.columns[position];
                let value = *column.numbers.entry(value).or_insert_with_key(|value| {
                    column.values.push(Cow::clone(value));
                    column.series.push(0);
                    column.values.len() as u32 - 1
                });
                column.series[value as usize] += 1;
                table.cells.push(Cell { column: position as u32, value });
            }
            table.rows.push((table.cells.len(), part));
        }
        table
    }

    /// The cells of each series, and the position of its part.
    fn rows(&self) -> impl Iterator<Item = (&[Cell], usize)> {
        let mut start = 0;
        self.rows.iter().map(move |&(end, part)| (&self.cells[std::mem::replace(&mut start, end)..end], part))
    }

    /// The columns that a fold would shrink, those with most values first.
    fn foldable(&self) -> Vec<u32> {
        let column = |&position: &u32| &self.columns[position as usize];
        let mut all = Vec::from_iter(0..self.columns.len() as u32);
        all.retain(|position| column(position).values.len() > 1 && may_be_folded(&column(position).label));
        all.sort_by_key(|position| (Reverse(column(position).values.len()), &column(position).label));
        all
    }

    /// The value of another label that has so many series that the rest hardly need a fold.
    fn dominant(&self, others: &[u32], cap: usize) -> Option<Cell> {
        others.iter().find_map(|&column| {
            let series = &self.columns[column as usize].series;
            let value = series.iter().position(|&series| self.rows.len() - series <= cap / 2)?;
            Some(Cell { column, value: value as u32 })
        })
    }
}

/// A fold that brings each family of the group down to `cap`, or nearer to it. `None` if no label is left to fold.
pub fn shrink(group: &[&Family], cap: usize, texts: &LabelTexts) -> Option<ValueFold> {
    let table = Table::of(group[0], texts);
    let foldable = table.foldable();
    let (&ranked, others) = foldable.split_first()?;
    let within = table.dominant(others, cap);
    let value_of = |cells: &[Cell]| {
        let cell = cells.iter().find(|cell| cell.column == ranked)?;
        within.is_none_or(|within| cells.contains(&within)).then_some(cell.value as usize)
    };
    let values = Vec::from_iter(table.rows().map(|(cells, _)| value_of(cells)));
    let untouched = values.iter().filter(|value| value.is_none()).count();
    // Series without the label may need a fold of their own, and get their share for it.
    let share = if within.is_some() { untouched } else { untouched.min(cap * untouched / values.len()) };
    let room = cap.saturating_sub(share);

    let size_of_other = |folded: &[u32]| {
        let taken = table.rows().zip(&values).filter(|(_, value)| value.is_some());
        let hash = |((cells, part), _): ((&[Cell], usize), _)| {
            let mut hasher = FixedState::default().build_hasher();
            part.hash(&mut hasher);
            cells.iter().for_each(|cell| {
                (cell.column, (!folded.contains(&cell.column)).then_some(cell.value)).hash(&mut hasher)
            });
            hasher.finish()
        };
        HashSet::from_iter(taken.map(hash)).len()
    };
    let mut folded = vec![ranked];
    let mut other = size_of_other(&folded);
    for &column in others.iter().filter(|&&column| within.is_none_or(|within| within.column != column)) {
        if other <= room / 2 {
            break;
        }
        folded.push(column);
        other = size_of_other(&folded);
    }

    let column = |position: u32| &table.columns[position as usize];
    let name = |&position: &u32| column(position).label.to_string();
    let within = within.map(|Cell { column: position, value }| {
        (name(&position), BTreeSet::from([column(position).values[value as usize].to_string()]))
    });
    Some(ValueFold {
        reason: FoldReason::Size,
        metrics: group.iter().flat_map(|family| family.sums()).collect(),
        within: BTreeMap::from_iter(within),
        label: name(&ranked),
        kept: largest_values(group, &values, &column(ranked).values, room.saturating_sub(other)),
        also: folded[1..].iter().map(name).collect(),
    })
}

/// As many as fit the room. `values` has the number of each series' value, if the fold takes the series.
fn largest_values(
    group: &[&Family],
    values: &[Option<usize>],
    texts: &[Cow<str>],
    mut room: usize,
) -> HashSet<String> {
    // Each metric has its own unit, so a value's score is its greatest share of any of them.
    let mut scores = vec![0.0_f64; texts.len()];
    for family in group {
        let mut values = values.iter();
        for part in &family.parts {
            let mut sums = HashMap::<usize, f64>::default();
            for (series, value) in part.series.iter().zip(&mut values) {
                if let Some(value) = value
                    && series.weight > 0.0
                {
                    *sums.entry(*value).or_default() += f64::from(series.weight);
                }
            }
            let total: f64 = part.series.iter().map(|series| f64::from(series.weight)).sum();
            sums.into_iter().for_each(|(value, sum)| scores[value] = scores[value].max(sum / total));
        }
    }
    let mut sizes = vec![0; texts.len()];
    values.iter().flatten().for_each(|&value| sizes[value] += 1);
    let mut order =
        Vec::from_iter((0..texts.len()).filter(|&value| sizes[value] > 0 && texts[value] != OTHER));
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order.retain(|&value| room.checked_sub(sizes[value]).inspect(|&rest| room = rest).is_some());
    order.into_iter().map(|value| texts[value].to_string()).collect()
}
