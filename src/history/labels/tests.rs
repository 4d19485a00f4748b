//! Holds label tables to a sorted list of `SeriesLabels`.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{LabelColumn, LabelTable, MAX_TABLE_BYTES, TableBuilder};
use crate::model::Labels;
use crate::promql::regex::Patterns;
use crate::promql::{Matcher, Operator, SeriesLabels};

const NAMES: [&str; 6] = ["A", "a", "ab", "le", "topic", "é"];
const VALUES: [&str; 10] = ["", "", "1", "1.0", "a", "a\n", "ab", "abc", "b", "é\""];
const REGEXES: [&str; 13] =
    ["", ".*", ".+", "a.*", "ab.+", "a|b", "a|a", "|ab", "ab?c?", "(?i)A", ".*b", "1|é.", "(a.*)?"];

fn pick(rng: &mut Rng, texts: &[&'static str]) -> &'static str {
    texts[rng.usize(..texts.len())]
}

fn random_sets(rng: &mut Rng) -> Vec<Labels<'static>> {
    let most_labels = rng.usize(..7);
    let len = rng.usize(..150);
    let mut random_set =
        || (0..rng.usize(..=most_labels)).map(|_| (pick(rng, &NAMES), pick(rng, &VALUES))).collect();
    (0..len).map(|_| random_set()).collect()
}

fn random_matcher(rng: &mut Rng, patterns: &mut Patterns) -> Matcher {
    let (operator, value) = match rng.u8(..4) {
        0 => (Operator::Equal, pick(rng, &VALUES)),
        1 => (Operator::NotEqual, pick(rng, &VALUES)),
        2 => (Operator::Matches, pick(rng, &REGEXES)),
        _ => (Operator::NotMatches, pick(rng, &REGEXES)),
    };
    let label = if rng.u8(..10) == 0 { "absent" } else { pick(rng, &NAMES) };
    Matcher::new(label.to_owned(), operator, value.to_owned(), patterns).unwrap()
}

fn build(sets: &[Labels]) -> (LabelTable, Vec<u32>) {
    let mut builder = TableBuilder::default();
    for (labels, call) in sets.iter().zip(0..) {
        assert_eq!(builder.add(labels), call);
    }
    assert_eq!(builder.is_empty(), sets.is_empty());
    builder.finish()
}

fn model(sets: &[Labels]) -> Vec<SeriesLabels> {
    Vec::from_iter(BTreeSet::from_iter(sets.iter().map(SeriesLabels::from)))
}

fn listed(table: &LabelTable) -> Vec<SeriesLabels> {
    (0..table.len() as u32).map(|set| table.series_labels(set)).collect()
}

fn through_columns(table: &LabelTable) -> LabelTable {
    LabelTable::from_columns(table.len(), table.columns().collect()).unwrap()
}

#[test]
fn a_table_has_the_distinct_sets_in_order() {
    for seed in 0..300 {
        let sets = random_sets(&mut Rng::with_seed(seed));
        let expected = model(&sets);
        let (built, numbers) = build(&sets);
        let table = through_columns(&built);
        assert_eq!(listed(&built), expected, "seed {seed}");
        assert_eq!(listed(&table), expected, "seed {seed}");
        assert_eq!(table.memory_bytes(), built.memory_bytes());
        assert_eq!(numbers.len(), sets.len());
        for (labels, &set) in sets.iter().zip(&numbers) {
            assert!(table.pairs(set).eq(labels.iter()), "seed {seed}");
        }
        assert!(table.values().eq(BTreeSet::from_iter(sets.iter().flat_map(Labels::iter))), "seed {seed}");
    }
}

#[test]
fn select_finds_the_sets_that_pass_every_matcher() {
    let mut patterns = Patterns::default();
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let sets = random_sets(&mut rng);
        let (table, _) = build(&sets);
        let model = model(&sets);
        for _ in 0..40 {
            let matchers = Vec::from_iter((0..rng.u8(..4)).map(|_| random_matcher(&mut rng, &mut patterns)));
            let passes = |set: &u32| {
                matchers.iter().all(|matcher| matcher.matches(model[*set as usize].get(matcher.label())))
            };
            let expected = Vec::from_iter((0..model.len() as u32).filter(passes));
            assert_eq!(table.select(&Vec::from_iter(&matchers)), expected, "seed {seed}: {matchers:?}");
        }
    }
}

#[test]
fn a_union_is_the_table_of_the_sets_of_both() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let sets = [random_sets(&mut rng), random_sets(&mut rng)];
        let tables = sets.each_ref().map(|sets| build(sets).0);
        let (union, new_numbers) = tables[0].union(&tables[1]);
        assert_eq!(listed(&union), model(&sets.concat()), "seed {seed}");
        assert!(union.columns().eq(build(&sets.concat()).0.columns()), "seed {seed}");
        for (table, new_numbers) in tables.iter().zip(new_numbers) {
            let found = Vec::from_iter(new_numbers.iter().map(|&set| union.series_labels(set)));
            assert_eq!(found, listed(table), "seed {seed}");
        }
    }
}

#[test]
fn a_subset_is_the_table_of_its_sets() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (table, _) = build(&random_sets(&mut rng));
        let share = rng.f64().powi(3);
        let chosen = Vec::from_iter((0..table.len() as u32).filter(|_| rng.f64() < share));
        let sets = Vec::from_iter(chosen.iter().map(|&set| Labels::from_iter(table.pairs(set))));
        let (subset, _) = LabelTable::default().union(&table.subset(&chosen));
        assert_eq!(listed(&subset), Vec::from_iter(sets.iter().map(SeriesLabels::from)), "seed {seed}");
        assert!(subset.columns().eq(build(&sets).0.columns()), "seed {seed}");
    }
}

#[test]
fn wrong_columns_are_refused() {
    let refusal = |len: usize, spoil: fn(&mut LabelColumn)| {
        let sets = [[("a", "1"), ("b", "1")], [("a", "2"), ("b", "1")]].map(Labels::from_iter);
        let mut columns = Vec::from_iter(build(&sets).0.columns());
        spoil(&mut columns[0]);
        LabelTable::from_columns(len, columns).err().unwrap().to_string()
    };
    assert_eq!(refusal(1 << 31, |_| {}), "the label table has too few labels for 2147483648 sets");
    assert_eq!(refusal(3, |_| {}), "the label sets do not ascend");
    assert_eq!(refusal(1, |_| {}), r#"label "a": a set is past the table's end"#);
    assert_eq!(refusal(2, |a| a.name = "b".into()), "the label names do not ascend");
    assert_eq!(refusal(2, |a| a.name = "__name__".into()), r#"label "__name__": it is the metric's name"#);
    assert_eq!(refusal(2, |a| a.values[0].clear()), r#"label "a": a value is missing or empty"#);
    assert_eq!(refusal(2, |a| a.values.reverse()), r#"label "a": its values do not ascend"#);
    assert_eq!(refusal(2, |a| a.values.push("3".into())), r#"label "a": a value is in no set"#);
    assert_eq!(refusal(2, |a| a.sets[1] = 0), r#"label "a": its sets do not ascend"#);
    assert_eq!(refusal(2, |a| a.value_numbers.push(0)), r#"label "a": it has not one value for each set"#);
    assert_eq!(refusal(2, |a| a.value_numbers[0] = 2), r#"label "a": a set has a value that is not listed"#);
    assert_eq!(refusal(2, |a| a.value_numbers.reverse()), "the label sets do not ascend");
}

#[test]
fn a_flood_of_label_names_takes_room_only_where_each_is_used() {
    let sets = Vec::from_iter((0..50_000).map(|n| Labels::from_iter([(format!("label_{n}"), "x")])));
    let (table, numbers) = build(&sets);
    let (table, _) = through_columns(&table).union(&table);
    assert!(table.memory_bytes() < 50 * sets.len(), "{}", table.memory_bytes());
    assert_eq!(table.select(&[&Matcher::equal("label_77", "x")]), [numbers[77]]);
    assert!(table.cached_bytes() < 100, "{}", table.cached_bytes());
}

#[test]
fn a_builder_is_full_with_the_set_that_passes_the_limit() {
    let mut builder = TableBuilder::default();
    let mut added = 0;
    while !builder.is_full() {
        builder.add(&Labels::from_iter([("a", format!("{added}{}", "x".repeat(1 << 20)))]));
        added += 1;
    }
    assert_eq!(added, MAX_TABLE_BYTES >> 20);
    assert!(builder.memory_bytes() > 2 * MAX_TABLE_BYTES);
    assert_eq!(builder.finish().0.memory_bytes() >> 20, added);
}

#[test]
fn labels_are_built_and_counted_once() {
    let (table, _) = build(&[Labels::from_iter([("a", "x".repeat(10_000))])]);
    assert_eq!(table.cached_bytes(), 0);
    let first = table.series_labels(0);
    let named = table.series_labels(0).named(&"up".into());
    assert_eq!(named.name(), "up");
    assert!(std::ptr::eq(first.get("a"), named.get("a")));
    assert!((10_000..15_000).contains(&table.cached_bytes()));
}

#[test]
fn dedup_keeps_each_label_s_name_and_each_value_that_matters() {
    let mut rng = Rng::with_seed(1);
    let mut left_out = 0;
    for _ in 0..200 {
        let (table, _) = build(&random_sets(&mut rng));
        let label = pick(&mut rng, &NAMES);
        let shown = |sets: &[u32]| {
            let pairs = sets.iter().flat_map(|&set| table.pairs(set));
            BTreeSet::from_iter(pairs.map(|(name, value)| (name, if name == label { value } else { "" })))
        };
        let all = Vec::from_iter((0..table.len() as u32).filter(|_| rng.bool()));
        let mut kept = all.clone();
        table.dedup(&mut kept, |name| name == label);
        assert_eq!(shown(&kept), shown(&all));
        left_out += all.len() - kept.len();
    }
    assert!(left_out > 0);
}
