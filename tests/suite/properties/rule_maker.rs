//! Random rule files over the metrics of `broker`, small enough that rules overlap and series collide.
//!
//! They never put members with different merges in one group, which has no right answer.

use super::dice::Dice;

const NAMES: &[&str] = &[
    "*", "*", "g*", "g_a", "g_b", "size", "w", "c_total", "u_total", "*_total", "h", "h*", "h_bucket", "s",
    "s_*", "r_*",
];
const MATCHERS: &[&str] = &[
    r#"topic!="""#,
    r#"topic=~"a.*""#,
    r#"topic!~"b|a-p1""#,
    r#"topic="c""#,
    r#"sub="""#,
    r#"sub!="""#,
    r#"ns="n1""#,
    r#"instance="t0""#,
    r#"__name__!~".*_a""#,
];
const GROUPINGS: &[&str] = &[
    "by: []",
    "by: [ns]",
    "by: [topic]",
    "by: [ns, topic, sub]",
    "by: [instance, topic]",
    "without: []",
    "without: [sub, le]",
    "without: [instance, quantile]",
    "without: [topic, sub, instance]",
];
const MERGES: &[&str] = &["sum", "counter", "min", "max", "mean", "mean, weight: w", "count"];
const CONDITIONS: &[&str] = &["> 0", "> 20", "<= 5", "!= 0", "== 0"];
const RELABELS: &[&str] = &[
    r"source_labels: [topic], regex: '(.+)-p\d', target_label: topic",
    r"source_labels: [topic], regex: '(.+)-p\d', target_label: topic",
    "action: labeldrop, regex: sub",
    "action: labeldrop, regex: instance|ns",
    "action: labelkeep, regex: __name__|le|quantile|topic",
    "action: labelmap, regex: ns, replacement: sub",
    "action: drop, source_labels: [topic], regex: b.*",
    "action: drop, source_labels: [__name__], regex: g_b|w",
    "action: keep, source_labels: [__name__, ns], regex: '[gh].*|.*;n1'",
    "action: dropequal, source_labels: [ns], target_label: sub",
    "action: hashmod, source_labels: [topic], modulus: 2, target_label: topic",
    "action: uppercase, source_labels: [topic], target_label: topic",
    "target_label: ns, replacement: n1",
    "source_labels: [__name__], regex: '(.).*', target_label: sub",
    "source_labels: [__name__], regex: g_a, target_label: __name__, replacement: g_b",
    "source_labels: [__name__], regex: '([chs].*)', target_label: __name__, replacement: r_$1",
    "source_labels: [__name__, topic], regex: 'g_b;c', target_label: __name__, replacement: ''",
];
const TOPS: &[&str] = &[
    "count: 1, of: topic, rank_by: [g_a]",
    "count: 2, of: topic, rank_by: [size, c_total], fold: [sub]",
    "count: 3, of: topic, rank_by: [u_total, w], fold: [sub, ns]",
];

pub fn metrics(dice: &mut Dice<'_>) -> String {
    let mut text = String::from("metrics:\n");
    for names in ["g_*", "size", "*_total", "s"] {
        let merge = if dice.one_in(3) { String::new() } else { format!(", merge: {}", dice.pick(MERGES)) };
        let ignore = dice.pick(&["[]", "[-1]", "['< 0', 7]"]);
        if dice.one_in(2) {
            continue;
        }
        if dice.one_in(4) {
            text += &format!("- {{match: '{names}{{ns=\"n2\"}}'{merge}, ignore: 0}}\n");
        }
        text += &format!("- {{match: '{names}'{merge}, ignore: {ignore}}}\n");
    }
    text
}

/// One entry of `rules`, on one line.
pub fn rule(dice: &mut Dice<'_>) -> String {
    let selectors: Vec<String> = (0..=dice.below(2)).map(|_| selector(dice)).collect();
    let selectors = selectors.join(", ");
    let mut keys = match dice.below(10) {
        0 => vec![format!("drop: [{selectors}]")],
        1 => vec![format!("keep: [{selectors}]")],
        2 | 3 => vec![format!("relabel: [{selectors}]"), relabels(dice)],
        4 if dice.one_in(3) => vec![r#"drop: 'h{le=~"1|1\\.0"}'"#.to_owned()],
        _ => aggregate(dice, &selectors),
    };
    keys.extend(dice.one_in(3).then(|| "continue: true".to_owned()));
    keys.extend(dice.one_in(8).then(|| format!("where: '{}'", dice.pick(CONDITIONS))));
    keys.extend(dice.one_in(10).then(|| format!("until: 1970-01-01T00:0{}:00Z", dice.below(10))));
    format!("- {{{}}}\n", keys.join(", "))
}

fn aggregate(dice: &mut Dice<'_>, selectors: &str) -> Vec<String> {
    let grouping = dice.pick(GROUPINGS);
    let mut keys = match dice.below(10) {
        0 => vec![format!(
            "aggregate: [g_a, size, c_total], as: all_{0}, merge: {0}",
            dice.pick(&["max", "counter"])
        )],
        choice => {
            let mut keys = vec![format!("aggregate: [{selectors}]")];
            keys.extend((choice > 5).then(|| format!("as: '{}'", dice.pick(&["x_*", "y:*", "*_z"]))));
            keys.extend(dice.one_in(5).then(|| format!("merge: {}", dice.pick(MERGES))));
            keys
        }
    };
    keys.push(grouping.to_owned());
    keys.extend(dice.one_in(3).then(|| relabels(dice)));
    if grouping.starts_with("by") == grouping.contains("topic") && dice.one_in(4) {
        keys.push(format!("top: {{{}}}", dice.pick(TOPS)));
    }
    keys
}

fn selector(dice: &mut Dice<'_>) -> String {
    let matchers: Vec<&str> = (0..dice.pick(&[0, 0, 0, 1, 1, 2])).map(|_| dice.pick(MATCHERS)).collect();
    format!("'{}{{{}}}'", dice.pick(NAMES), matchers.join(","))
}

fn relabels(dice: &mut Dice<'_>) -> String {
    let steps: Vec<String> = (0..=dice.below(2)).map(|_| format!("{{{}}}", dice.pick(RELABELS))).collect();
    format!("relabel_configs: [{}]", steps.join(", "))
}
