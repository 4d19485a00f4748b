//! Random `relabel_configs` on random labels.

use fastrand::Rng;
use promprune::model::{Labels, NAME_LABEL};
use serde_json::{Value, json};

use super::{Case, assert_none, compile, pick, relabelled_by_us, rng, scraped_by_prometheus};

const LABELS: &[&str] = &["a", "b", "ab", "a_1", "B", "__meta"];
const VALUES: &[&str] = &[
    "",
    "a",
    "b",
    "ab",
    "a;b",
    "a-partition-3",
    "x\ny",
    "Straße",
    "İΣᾳǅ",
    "订单",
    "$1",
    "q\"\\",
    "10",
    " a ",
];
const REGEXES: &[&str] = &[
    "(.*)",
    "(.+)",
    "",
    "a",
    "a|b",
    "a.*",
    "(a)(.*)",
    "(.*);(.*)",
    r"(.+)-partition-(\d+)",
    "(?P<n>.)(.)?.*",
    "(?i)(b)",
    r"(\w+)",
    "(.*?)(b*)",
    "[^_].*",
    "__name__|a.*",
    "(.)|(..)",
    "m_(.*)",
];
const REPLACEMENTS: &[&str] =
    &["$1", "${1}_x", "$2$1", "$0", "$$1", "${n}", "v", "", "$", "${a-b}", "é$1.", "1.10"];

fn series(rng: &mut Rng) -> Labels<'static> {
    let mut labels: Labels<'static> = (0..4).map(|_| (pick(rng, LABELS), pick(rng, VALUES))).collect();
    labels.set(NAME_LABEL, pick(rng, &["m_a", "m_b", "a"]));
    labels
}

fn config(rng: &mut Rng) -> Value {
    let label = |rng: &mut Rng| if rng.u8(..6) == 0 { NAME_LABEL } else { pick(rng, LABELS) };
    let sources: Vec<&str> = (0..pick(rng, &[0, 1, 1, 1, 2, 3])).map(|_| label(rng)).collect();
    let target = label(rng);
    let regex = pick(rng, REGEXES);
    let mut config = match rng.u8(..14) {
        0 => json!({"action": pick(rng, &["keep", "drop", "DROP"]), "regex": regex}),
        1 => {
            let action = pick(rng, &["keepequal", "dropequal"]);
            return json!({"action": action, "source_labels": sources, "target_label": target});
        }
        2 => json!({"action": "hashmod", "modulus": pick(rng, &[1, 7, u64::MAX]), "target_label": target}),
        3 | 4 => json!({"action": pick(rng, &["lowercase", "uppercase"]), "target_label": target}),
        5 | 6 => {
            let replacement = pick(rng, &["x_$1", "${1}b", "a", "ab", "$0$0"]);
            return json!({"action": "labelmap", "regex": regex, "replacement": replacement});
        }
        7 => return json!({"action": pick(rng, &["labeldrop", "labelkeep"]), "regex": regex}),
        8 => json!({"regex": regex, "target_label": pick(rng, &["$1", "a${1}", "k.$2"])}),
        9 => json!({"target_label": target, "replacement": null, "regex": (rng.bool().then_some(regex))}),
        10 => json!({"target_label": target}),
        _ => json!({"regex": regex, "target_label": target, "replacement": pick(rng, REPLACEMENTS)}),
    };
    config["source_labels"] = json!(sources);
    if rng.u8(..4) == 0 {
        config["separator"] = json!(pick(rng, &[Some(""), Some("-"), None]));
    }
    config
}

#[test]
fn relabel_configs_give_the_same_series() {
    let rng = &mut rng();
    let mut cases = Vec::new();
    let mut ours = Vec::new();
    while cases.len() < 500 {
        let configs: Vec<Value> = (0..rng.usize(1..5)).map(|_| config(rng)).collect();
        let steps = match compile(&configs) {
            Ok(steps) => steps,
            Err(error) if error.message().starts_with("the regex has no group") => continue,
            Err(error) => panic!("{error}"),
        };
        // A series that loses its name fails Prometheus's whole scrape.
        let keeps_name = |series: &Labels<'static>| {
            let stored = relabelled_by_us(std::slice::from_ref(series), &steps);
            stored.keys().all(|labels| !labels.get(NAME_LABEL).is_empty())
        };
        let series: Vec<_> = (0..20).map(|_| series(rng)).filter(keeps_name).collect();
        ours.push(relabelled_by_us(&series, &steps));
        cases.push(Case::relabelling(&series, configs));
    }

    let mut differences = Vec::new();
    for ((case, ours), theirs) in cases.iter().zip(&ours).zip(scraped_by_prometheus(&cases)) {
        if theirs.as_ref() != Ok(ours) {
            differences
                .push(format!("{}\n  ours {ours:?}\n  theirs {theirs:?}", json!(case.relabel_configs)));
        }
    }
    assert_none(&differences);
    let compared: usize = ours.iter().map(|stored| stored.len()).sum();
    println!("{} lists gave {compared} series", cases.len());
    assert!(compared > 1000);
}
