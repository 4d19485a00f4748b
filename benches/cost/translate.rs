//! A rule file in the terms of vmagent, metric-gate and Prometheus, as cheaply as they can do the same job.
//!
//! A sample scrape shows which names the rules need at all. The others are dropped by name before
//! anything else runs, and rules that take no series are left out. `top` and `where` have no equivalent,
//! so the peers are spared them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use promprune::engine::{Engine, Framing, Options, TargetLabels, Time};
use promprune::rules::{self, Action, Grouping, Merge, Plan, TARGET_LABELS};
use serde_json::{Value, json};

pub struct Translation {
    pub metric_relabel_configs: Vec<Value>,
    /// vmagent's stream aggregation, without its interval.
    pub aggregations: Vec<Value>,
    /// For metric-gate, which adds up the series that a relabel list makes equal.
    pub summing_list: Vec<Value>,
    /// A second such list for the aggregates with `as`, since one list gives a series only one level.
    pub renamed_summing_list: Option<Vec<Value>>,
}

pub fn translate(yaml: &str, sample: &[u8]) -> Result<Translation> {
    let plan = Arc::new(rules::parse("bench", yaml)?);
    let written = written_rules(yaml)?;
    let mut engine = Engine::new(plan.clone(), Options { stage_dropped: true, ..Options::default() });
    let scrape =
        engine.start_round(Time::now()).reader("", &TargetLabels::default()).read(sample, Framing::Text)?;
    let router = engine.router(Time::now());

    let mut needed = BTreeSet::new();
    let mut unneeded = BTreeSet::new();
    let mut rules_met = BTreeSet::new();
    let mut under_own_name = BTreeSet::new();
    let mut merges: BTreeMap<(usize, &str), BTreeSet<&str>> = BTreeMap::new();
    for metric in scrape.metrics() {
        unneeded.insert(metric.name());
        for (set, value) in metric.samples() {
            let explanation =
                router.explain(metric.name(), metric.metric_type(), &scrape.labels(set), Some(value));
            rules_met.extend(explanation.met.iter().map(|met| met.rule));
            for output in explanation.outputs {
                needed.insert(metric.name());
                if !output.rule.is_some_and(|rule| renames(&plan, rule)) {
                    under_own_name.insert(metric.name());
                }
                if let (true, Some(rule), Some(merge)) = (output.aggregated, output.rule, &output.merge) {
                    merges.entry((rule, output_of(merge))).or_default().insert(metric.name());
                }
            }
        }
    }
    unneeded.retain(|name| !needed.contains(name));

    let mut relabel = Vec::new();
    if !unneeded.is_empty() {
        relabel.push(keep(&needed));
    }
    let relabels: Vec<usize> =
        rules_met.into_iter().filter(|&rule| matches!(plan.rules[rule].action, Action::Relabel(_))).collect();
    for &rule in &relabels {
        let names: BTreeSet<&str> =
            needed.iter().copied().filter(|name| selects(&plan, rule, name)).collect();
        if names.is_empty() {
            continue;
        }
        for mut step in written[rule]["relabel_configs"].as_array().into_iter().flatten().cloned() {
            if names.len() < needed.len() {
                step["if"] = format!("{{__name__=~\"{}\"}}", any_of(&names)).into();
            }
            relabel.push(step);
        }
    }
    let aggregations =
        merges.iter().map(|(&(rule, output), names)| aggregation(&plan, rule, &written[rule], output, names));

    let (renaming, others): (Vec<_>, Vec<_>) =
        merges.iter().partition(|((rule, _), _)| renames(&plan, *rule));
    let summing = |names: Option<&BTreeSet<&str>>, merges: &[(&(usize, &str), &BTreeSet<&str>)]| {
        let relabels =
            relabels.iter().copied().filter(|&rule| needed.iter().any(|name| selects(&plan, rule, name)));
        let rules: BTreeSet<usize> = merges.iter().map(|((rule, _), _)| *rule).chain(relabels).collect();
        names.map(keep).into_iter().chain(summing_steps(&plan, &written, &rules)).collect::<Vec<_>>()
    };
    let renamed = renaming.iter().flat_map(|(_, names)| names.iter().copied()).collect();
    let drops_names = under_own_name.len() < needed.len() + unneeded.len();
    Ok(Translation {
        metric_relabel_configs: relabel,
        aggregations: aggregations.flatten().collect(),
        summing_list: summing(drops_names.then_some(&under_own_name), &others),
        renamed_summing_list: (!renaming.is_empty()).then(|| summing(Some(&renamed), &renaming)),
    })
}

fn renames(plan: &Plan, rule: usize) -> bool {
    plan.rules[rule].action.aggregate().is_some_and(|aggregate| aggregate.rename.is_some())
}

fn selects(plan: &Plan, rule: usize, name: &str) -> bool {
    plan.rules[rule].selectors.iter().any(|selector| selector.matches_name(name))
}

fn keep(names: &BTreeSet<&str>) -> Value {
    json!({"action": "keep", "source_labels": ["__name__"], "regex": any_of(names)})
}

/// The relabelling of these rules, and then the removal of the labels that they merge away. A list
/// cannot tell one rule's series from another's, so it merges more, which only makes it cheaper.
fn summing_steps(plan: &Plan, written: &[Value], rules: &BTreeSet<usize>) -> Vec<Value> {
    let mut steps = Vec::new();
    let mut kept = BTreeSet::new();
    let mut removed = BTreeSet::new();
    for &rule in rules {
        for step in written[rule]["relabel_configs"].as_array().into_iter().flatten() {
            if !steps.contains(step) {
                steps.push(step.clone());
            }
        }
        match plan.rules[rule].action.aggregate().map(|aggregate| &aggregate.grouping) {
            Some(Grouping::By(labels)) => kept.extend(labels.iter().map(String::as_str).chain(["__name__"])),
            Some(Grouping::Without(labels)) => removed.extend(labels.iter().map(String::as_str)),
            None => {}
        }
    }
    for (action, labels) in [("labelkeep", kept), ("labeldrop", removed)] {
        if !labels.is_empty() {
            steps.push(json!({"action": action, "regex": any_of(&labels)}));
        }
    }
    steps
}

/// The rules as written, in the plan's order.
fn written_rules(yaml: &str) -> Result<Vec<Value>> {
    let file: Value = serde_saphyr::from_str(yaml)?;
    let mut flattened = Vec::new();
    for rule in file["rules"].as_array().into_iter().flatten() {
        match rule["use"].as_str() {
            Some(name) => flattened.extend(written_rules(
                rules::packs().iter().find(|pack| pack.name == name).context("no such pack")?.text,
            )?),
            None => flattened.push(rule.clone()),
        }
    }
    Ok(flattened)
}

fn any_of(names: &BTreeSet<&str>) -> String {
    names.iter().copied().collect::<Vec<_>>().join("|")
}

/// With one scrape in each interval, these need no deduplication, which would cost more.
fn output_of(merge: &Merge) -> &'static str {
    match merge {
        Merge::Sum => "sum_samples",
        Merge::Counter => "total_prometheus",
        Merge::Min => "min",
        Merge::Max => "max",
        Merge::Mean { .. } => "avg",
        Merge::Count => "count_samples",
    }
}

fn aggregation(
    plan: &Plan,
    rule: usize,
    written: &Value,
    output: &str,
    names: &BTreeSet<&str>,
) -> Option<Value> {
    let rule = &plan.rules[rule];
    let aggregate = rule.action.aggregate()?;
    let mut by_matchers: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for name in names {
        let selector = rule.selectors.iter().find(|selector| selector.matches_name(name));
        let matchers = selector
            .into_iter()
            .flat_map(|selector| selector.matchers())
            .map(|matcher| format!(",{matcher}"));
        by_matchers.entry(matchers.collect()).or_default().insert(name);
    }
    let selectors: Vec<String> = by_matchers
        .iter()
        .map(|(matchers, names)| format!("{{__name__=~\"{}\"{matchers}}}", any_of(names)))
        .collect();
    let mut entry = json!({"match": selectors, "outputs": [output], "keep_metric_names": true});
    match &aggregate.grouping {
        Grouping::By(labels) => entry["by"] = labels.iter().map(String::as_str).chain(["le"]).collect(),
        Grouping::Without(labels) => {
            // vmagent gives each series these labels of its target.
            let own = |label: &String| if label == TARGET_LABELS { "job".into() } else { label.clone() };
            entry["without"] = labels.iter().map(own).collect();
        }
    }
    if !aggregate.relabel.is_empty() {
        entry["input_relabel_configs"] = written["relabel_configs"].clone();
    }
    if let Some(rename) = &aggregate.rename {
        let step = json!({"source_labels": ["__name__"], "target_label": "__name__", "replacement": rename.apply("${1}")});
        entry["output_relabel_configs"] = json!([step]);
    }
    Some(entry)
}
