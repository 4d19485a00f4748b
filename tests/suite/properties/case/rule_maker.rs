//! Random rule files over the metrics of `broker`, small enough that rules overlap and series collide.
//!
//! They never put members with different merges in one group, which has no right answer.

use promprune::rules::{self, Plan};

use super::dice::Dice;
use super::hazards::{Hazard, Hazards};

/// Choices for any case, and more for the cases that have a hazard.
struct Choices(&'static [&'static str], &'static [(Hazard, &'static [&'static str])]);

const NAMES: Choices = Choices(
    &[
        "*", "*", "*", "g*", "g_a", "g_b", "size", "w", "c_total", "u_total", "*_total", "h", "h*",
        "h_bucket", "s", "s_*", "r_*",
    ],
    &[
        (Hazard::Utf8Names, &["t*", "*"]),
        (Hazard::MixedTypes, &["size", "*"]),
        (Hazard::MissingParts, &["h"]),
    ],
);
const MATCHERS: Choices = Choices(
    &[
        r#"topic!="""#,
        r#"topic=~"a.*""#,
        r#"topic!~"b|a-p1""#,
        r#"topic="c""#,
        r#"sub="""#,
        r#"sub!="""#,
        r#"ns="n1""#,
        r#"instance="t0""#,
        r#"__name__!~".*_a""#,
    ],
    &[
        (
            Hazard::Bounds,
            &[r#"le!="1""#, r#"le="5.0""#, r#"le!~"1\\.0|2.5""#, r#"quantile=~"1|""#, r#"quantile!="1.0""#],
        ),
        (Hazard::Job, &[r#"job="pulsar""#, r#"job!="pulsar""#, r#"job=~"p.*|moved""#]),
        (Hazard::Utf8Names, &[r#""k8s.pod"="p""#, r#"__name__="t.req""#]),
    ],
);
const GROUPINGS: Choices = Choices(
    &[
        "by: []",
        "by: [ns]",
        "by: [topic]",
        "by: [ns, topic, sub]",
        "by: [instance, topic]",
        "without: []",
        "without: [sub, le]",
        "without: [instance, quantile]",
        "without: [topic, sub, instance]",
    ],
    &[
        (Hazard::TargetLabels, &["without: [__target_labels__]", "without: [__target_labels__, sub, id]"]),
        (Hazard::RollupLabel, &["by: [rollup]"]),
        (Hazard::Job, &["by: [job]"]),
        (Hazard::Utf8Names, &["by: [k8s.pod]"]),
    ],
);
const RELABELS: Choices = Choices(
    &[
        r"source_labels: [topic], regex: '(.+)-p\d', target_label: topic",
        r"source_labels: [topic], regex: '(.+)-p\d', target_label: topic",
        "action: labeldrop, regex: sub",
        "action: labeldrop, regex: instance|ns",
        "action: labelkeep, regex: __name__|le|quantile|topic",
        "action: labelmap, regex: ns, replacement: sub",
        "action: drop, source_labels: [topic], regex: b.*",
        "action: drop, source_labels: [instance, sub], regex: t0;s1",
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
    ],
    &[
        (
            Hazard::Bounds,
            &[
                "action: drop, source_labels: [le], regex: '1'",
                r"action: drop, source_labels: [le], regex: '5\.0'",
                r"action: keep, source_labels: [le], regex: '|1|5|\+Inf'",
                r"action: keep, source_labels: [le], regex: '|1\.0|\+Inf'",
                r"action: drop, source_labels: [__name__, quantile], regex: 's;1\.0'",
            ],
        ),
        (
            Hazard::Job,
            &[
                "action: keep, source_labels: [job], regex: pulsar",
                "source_labels: [job], target_label: sub",
                "source_labels: [ns], regex: n2, target_label: job, replacement: moved",
                "action: labelmap, regex: job, replacement: ns",
            ],
        ),
    ],
);
const MERGES: &[&str] = &["sum", "counter", "min", "max", "mean", "mean, weight: w", "count"];
const CONDITIONS: &[&str] = &["> 0", "> 20", "<= 5", "!= 0", "== 0"];
const TOPS: &[&str] = &[
    "count: 1, of: topic, rank_by: [g_a]",
    "count: 2, of: topic, rank_by: [size, c_total], fold: [sub]",
    "count: 3, of: topic, rank_by: [u_total, w], fold: [sub, ns]",
    r#"count: 1, of: topic, rank_by: [g_a, c_total], fold: [sub], always: '{topic=~"a|a-p1|c"}'"#,
];

/// The rules of one case, which reloads change.
pub struct RuleFile {
    pasted_list: Option<String>,
    metrics: String,
    /// One entry of `rules` each.
    rules: Vec<String>,
}

impl RuleFile {
    pub fn new(hazards: &Hazards, dice: &mut Dice<'_>) -> RuleFile {
        let mut rules = Vec::new();
        if dice.one_in(8) {
            // Enough rules that the engine indexes them.
            rules.extend((0..20).map(|n| format!("drop: '*{{topic=~\"a-p{n}x?.\",ns=\"n{}\"}}'", n % 3)));
        }
        if hazards.has(Hazard::SteadyTop) {
            let top = format!("{{count: {}, of: topic, rank_by: [g_a]}}", 2 + dice.below(3));
            rules.push(format!("aggregate: '*', by: [topic], as: top_*, top: {top}, continue: true"));
        }
        if hazards.has(Hazard::DropQuantile) {
            rules.push("relabel: s, relabel_configs: [{action: labeldrop, regex: quantile}]".to_owned());
        }
        let mut maker = Maker { hazards, dice };
        rules.extend((0..=maker.dice.below(5)).map(|_| maker.rule()));
        let pasted_list = hazards.has(Hazard::PastedList).then(|| format!("metric_{}\n", maker.relabels()));
        RuleFile { pasted_list, metrics: maker.metrics(), rules }
    }

    /// Removes a rule, adds one, or leaves them as they are.
    pub fn change(&mut self, hazards: &Hazards, dice: &mut Dice<'_>) {
        let at = dice.below(self.rules.len() + 1);
        match dice.below(3) {
            0 if at < self.rules.len() => drop(self.rules.remove(at)),
            1 => self.rules.insert(at, Maker { hazards, dice }.rule()),
            _ => {}
        }
    }

    /// The plan and its text. Leaves out rules that evidently write another's series.
    pub fn load(&mut self) -> (Plan, String) {
        let entries: String = self.rules.iter().map(|rule| format!("- {{{rule}}}\n")).collect();
        let mut text = format!("{}rules:\n{entries}", self.metrics);
        let mut plan = match rules::parse("random.yaml", &text) {
            Ok(plan) => plan,
            Err(error) if error.message().contains("write the same series") => {
                self.rules.pop();
                return self.load();
            }
            Err(error) => panic!("{error}"),
        };
        if let Some(list) = &self.pasted_list {
            plan.rules.splice(..0, rules::parse("pasted.yaml", list).unwrap().rules);
            text.insert_str(0, list);
        }
        // No built-in table is about these names, and the model would search them for every sample.
        plan.merge_policies.retain(|policy| !policy.built_in);
        (plan, text)
    }
}

struct Maker<'a, 'b> {
    hazards: &'a Hazards,
    dice: &'a mut Dice<'b>,
}

impl Maker<'_, '_> {
    fn choose(&mut self, Choices(common, by_hazard): &Choices) -> &'static str {
        let special = by_hazard.iter().find(|(hazard, _)| self.hazards.strikes(*hazard, 3, self.dice));
        self.dice.pick(special.map_or(common, |(_, choices)| choices))
    }

    fn metrics(&mut self) -> String {
        let dice = &mut *self.dice;
        let mut text = String::from("metrics:\n");
        for names in ["g_*", "size", "*_total", "s"] {
            let merge =
                if dice.one_in(3) { String::new() } else { format!(", merge: {}", dice.pick(MERGES)) };
            let ignore = dice.pick(&["[]", "[-1]", "['< 0', 7]"]);
            if !dice.one_in(3) {
                continue;
            }
            // A target without the TYPE line has no family `s`, so which entry its `s_sum` matches is not defined.
            if dice.one_in(4) && !(names == "s" && self.hazards.has(Hazard::MixedTypes)) {
                text += &format!("- {{match: '{names}{{ns=\"n2\"}}'{merge}, ignore: 0}}\n");
            }
            text += &format!("- {{match: '{names}'{merge}, ignore: {ignore}}}\n");
        }
        text
    }

    fn rule(&mut self) -> String {
        let selectors = (0..=self.dice.below(2)).map(|_| self.selector()).collect::<Vec<_>>().join(", ");
        let mut keys = match self.dice.below(10) {
            0 => vec![format!("drop: [{selectors}]")],
            1 => vec![format!("keep: [{selectors}]")],
            2 | 3 => vec![format!("relabel: [{selectors}]"), self.relabels()],
            4 if self.dice.one_in(3) => vec![r#"drop: 'h{le=~"1|1\\.0"}'"#.to_owned()],
            _ => self.aggregate(&selectors),
        };
        let dice = &mut *self.dice;
        keys.extend(dice.one_in(3).then(|| "continue: true".to_owned()));
        keys.extend(dice.one_in(8).then(|| format!("where: '{}'", dice.pick(CONDITIONS))));
        keys.extend(dice.one_in(10).then(|| format!("until: 1970-01-01T00:0{}:00Z", dice.below(10))));
        keys.extend(dice.one_in(8).then(|| "warn: unexpected".to_owned()));
        keys.join(", ")
    }

    fn aggregate(&mut self, selectors: &str) -> Vec<String> {
        let grouping = self.choose(&GROUPINGS);
        let dice = &mut *self.dice;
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
        if grouping.starts_with("by") == grouping.contains("topic") && dice.one_in(4) {
            keys.push(format!("top: {{{}}}", dice.pick(TOPS)));
        }
        keys.extend(self.dice.one_in(3).then(|| self.relabels()));
        keys
    }

    fn selector(&mut self) -> String {
        let count = self.dice.pick(&[0, 0, 0, 1, 1, 2]);
        let matchers: Vec<&str> = (0..count).map(|_| self.choose(&MATCHERS)).collect();
        format!("'{}{{{}}}'", self.choose(&NAMES), matchers.join(","))
    }

    fn relabels(&mut self) -> String {
        let steps: Vec<String> =
            (0..=self.dice.below(2)).map(|_| format!("{{{}}}", self.choose(&RELABELS))).collect();
        format!("relabel_configs: [{}]", steps.join(", "))
    }
}
