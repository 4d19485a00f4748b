use super::*;
use crate::engine::budget::ALWAYS;
use crate::exposition::parse_labels;

/// Metrics for a chooser, each with one part.
#[derive(Default)]
struct Case {
    table: LabelTable,
    families: Vec<Family>,
}

impl Case {
    /// `since` is `None` for series that have not been served. The later a series stands, the more it weighs.
    fn add(
        &mut self,
        name: &str,
        since: Option<u32>,
        label_sets: impl IntoIterator<Item = String>,
    ) -> &mut Family {
        if self.families.iter().all(|family| &*family.name != name) {
            let part = Part {
                name: name.into(),
                sum: Sum::SameValue,
                has_merge: true,
                series: SeriesList::default(),
                known: HashMap::default(),
            };
            self.families.push(Family { name: name.into(), parts: vec![part], is_protected: false });
        }
        let family = self.families.iter_mut().find(|family| &*family.name == name).unwrap();
        let part = &mut family.parts[0];
        for text in label_sets {
            let labels = self.table.intern(&parse_labels(&format!("{{{text}}}")).unwrap(), |_| true);
            let new = Series { labels, weight: part.series.len() as f32 };
            part.series = part.series.iter().chain([new]).collect();
            part.known.extend(since.map(|since| (labels, since)));
        }
        family
    }

    /// The folds, and the series that they leave.
    fn choose(mut self, series: usize, steps: Steps) -> (Vec<Fold>, usize) {
        let mut folds = Folds::default();
        let served = self.families.iter().filter(|family| !family.parts[0].known.is_empty());
        let left = Chooser {
            served_names: served
                .map(|family| KnownName { name: family.name.clone(), since: ALWAYS, series: 0 })
                .collect(),
            families: self.families,
            room: Room {
                series,
                new_series: series,
                new_series_of_folds: 0,
                budget: series,
                is_churning: false,
            },
            folds: &mut folds,
            table: &mut self.table,
            ranked_labels: Vec::new(),
        }
        .choose(steps);
        (folds.list.into_iter().map(|active| Arc::unwrap_or_clone(active.fold)).collect(), left)
    }
}

fn subscriptions(
    topics: std::ops::Range<usize>,
    names: std::ops::Range<usize>,
) -> impl Iterator<Item = String> {
    topics.flat_map(move |topic| {
        names.clone().map(move |name| format!(r#"ns="n{}",sub="s{name}",topic="t{topic}""#, topic % 5))
    })
}

fn values(fold: &Fold) -> &ValueFold {
    let Fold::Values(fold) = fold else { panic!("{fold:?}") };
    fold
}

fn summary(fold: &Fold) -> String {
    let fold = values(fold);
    let within = Vec::from_iter(fold.within_matchers().map(|matcher| matcher.to_string()));
    format!(
        "{:?} {:?} {}",
        Vec::from_iter(fold.metrics.keys()),
        Vec::from_iter(fold.labels()),
        within.join(",")
    )
}

#[test]
fn two_topics_that_flood_are_one_fold_and_a_bystander_has_none() {
    let mut case = Case::default();
    for name in ["lag", "rate"] {
        case.add(name, Some(ALWAYS), subscriptions(0..20, 0..2));
        case.add(name, None, subscriptions(3..5, 100..600));
        case.add(name, None, subscriptions(7..8, 2..3));
    }
    case.add("other", None, subscriptions(3..4, 7..8));
    let (folds, left) = case.choose(200, Steps::All);
    assert_eq!(Vec::from_iter(folds.iter().map(summary)), [r#"["lag", "rate"] ["sub"] topic=~"t3|t4""#]);
    assert_eq!(values(&folds[0]).kept, ["s0", "s1"].map(String::from).into_iter().collect());
    assert_eq!(left, 2 * (40 + 2 + 1) + 1);
}

#[test]
fn a_slow_flood_gives_back_its_newest_values_and_no_older_one() {
    let mut case = Case::default();
    case.add("lag", Some(ALWAYS), subscriptions(0..20, 0..2));
    case.add("lag", Some(5), subscriptions(3..4, 2..3));
    for round in 0..159 {
        case.add("lag", Some(10 + round as u32), subscriptions(3..4, 100 + round..101 + round));
    }
    case.add("lag", None, subscriptions(3..4, 999..1000));
    let (folds, left) = case.choose(200, Steps::All);
    assert_eq!(Vec::from_iter(folds.iter().map(summary)), [r#"["lag"] ["sub"] topic="t3""#]);
    let kept = &values(&folds[0]).kept;
    assert_eq!(["s0", "s2", "s100", "s258"].map(|value| kept.contains(value)), [true, true, true, false]);
    assert_eq!(left, 181);
}

#[test]
fn a_fold_takes_more_labels_if_its_own_series_would_not_fit() {
    let mut case = Case::default();
    case.add("lag", Some(ALWAYS), subscriptions(0..8, 0..8));
    for pod in 0..30 {
        case.add("lag", None, subscriptions(0..8, 0..8).map(|labels| format!(r#"{labels},pod="{pod}""#)));
    }
    let (folds, left) = case.choose(110, Steps::All);
    assert_eq!(Vec::from_iter(folds.iter().map(summary)), [r#"["lag"] ["pod", "topic"] "#]);
    assert_eq!(left, 64 + 5 * 8);
}

#[test]
fn the_largest_metrics_keep_their_largest_values_and_a_protected_one_all() {
    let mut case = Case::default();
    case.add("small", None, subscriptions(0..10, 0..1));
    case.add("alerted", None, subscriptions(0..100, 0..3)).is_protected = true;
    for name in ["large", "twin"] {
        case.add(name, None, subscriptions(0..1000, 0..1));
    }
    let (folds, left) = case.choose(500, Steps::SizeOnly);
    assert_eq!(Vec::from_iter(folds.iter().map(summary)), [r#"["large", "twin"] ["topic"] "#]);
    let fold = values(&folds[0]);
    assert_eq!((fold.reason, fold.kept.len(), left), (FoldReason::Size, 65, 450));
    assert!(fold.kept.contains("t999") && fold.kept.contains("t935"));
}

#[test]
fn a_flood_of_bounds_costs_only_its_own_histogram() {
    let mut case = Case::default();
    case.add("lag", Some(ALWAYS), subscriptions(0..20, 0..2));
    case.add("wait_bucket", None, (0..500).map(|bound| format!(r#"le="{bound}""#)));
    let dropped = Fold::Names(NameFold { prefix: "wait_bucket".to_owned(), kept: [].into() });
    assert_eq!(case.choose(100, Steps::All), (vec![dropped], 40));
}
