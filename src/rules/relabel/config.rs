//! Checks a written relabel config as Prometheus does, and makes a step of it.

use std::num::NonZeroU64;

use super::step::{Function, Input, Relabel, Step};
use crate::config::yaml::{At, Document, Position};
use crate::config::{Error, advice};
use crate::promql::regex::Patterns;
use crate::promql::regex::Template;
use crate::rules::schema::{RELABEL_ACTIONS, RelabelConfig};

impl Relabel {
    pub(in crate::rules) fn compile(
        config: &At<RelabelConfig>,
        document: &Document<'_>,
        patterns: &mut Patterns,
    ) -> Result<Relabel, Error> {
        let or_default = |given: &Option<At<String>>, default: &str| {
            given.clone().unwrap_or_else(|| At { value: default.to_owned(), position: config.position })
        };
        let written_action = or_default(&config.action, "replace");
        let action = written_action.to_ascii_lowercase();
        if let Some((key, position)) = misplaced_key(&action, config) {
            return Err(
                document.error(position, format!("the {action} action takes no \"{key}\": remove it"))
            );
        }

        let regex = or_default(&config.regex, "(.*)");
        let pattern = patterns.get(&regex).map_err(|mistake| document.error_within(&regex, mistake))?;
        let template = |source: &At<String>| {
            Template::new(source, &pattern).map_err(|mistake| document.error_within(source, mistake))
        };
        let needs = |what: &str| document.error(config.position, format!("the {action} action needs {what}"));
        let target = || {
            let given = config.target_label.as_ref().filter(|target| !target.is_empty());
            given.ok_or_else(|| needs("a \"target_label\""))
        };
        let replacement = || template(&or_default(&config.replacement, "$1"));
        let sources = config.source_labels.iter().flat_map(|labels| &labels.items);
        if let Some(label) = sources.clone().find(|label| label.is_empty() || label.contains(',')) {
            return Err(document.error(label.position, "expected a label's name: write a list as [a, b]"));
        }
        let input = Input {
            labels: sources.map(|label| label.value.clone()).collect(),
            separator: or_default(&config.separator, ";").value,
        };
        let derive = |input, function| Ok(Step::Derive { input, target: target()?.value.clone(), function });

        let keep = action.contains("keep");
        let step = match action.as_str() {
            "replace" => {
                Step::Replace { input, target: template(target()?)?, replacement: replacement()?, pattern }
            }
            "keep" | "drop" => Step::Filter { input, pattern, keep },
            "keepequal" | "dropequal" => Step::FilterEqual { input, other: target()?.value.clone(), keep },
            "hashmod" => {
                let modulus = config.modulus.as_ref().and_then(|modulus| NonZeroU64::new(modulus.value));
                derive(input, Function::HashMod(modulus.ok_or_else(|| needs("a \"modulus\" above 0"))?))?
            }
            "lowercase" => derive(input, Function::Lowercase)?,
            "uppercase" => derive(input, Function::Uppercase)?,
            "labelmap" => match replacement()? {
                replacement if replacement.constant() == Some("") => {
                    return Err(needs("a new name: a group in its \"regex\", or a \"replacement\""));
                }
                replacement => Step::MapLabels { replacement, pattern },
            },
            "labelkeep" | "labeldrop" => Step::FilterLabels { pattern, keep },
            unknown => {
                let message = format!("unknown action \"{unknown}\": {}", advice(unknown, &RELABEL_ACTIONS));
                return Err(document.error(written_action.position, message));
            }
        };
        Ok(Relabel(step))
    }
}

/// A key that Prometheus refuses with this action. Defaults may be written out, as its config page does.
fn misplaced_key(action: &str, config: &RelabelConfig) -> Option<(&'static str, Position)> {
    let refused: &[&str] = match action {
        "lowercase" | "uppercase" => &["replacement"],
        "keepequal" | "dropequal" => &["regex", "modulus", "separator", "replacement"],
        "labelkeep" | "labeldrop" => {
            &["source_labels", "target_label", "modulus", "separator", "replacement"]
        }
        _ => &[],
    };
    let changed = |value: &Option<At<String>>, default: &str| {
        value.as_ref().filter(|value| value.value != default).map(|value| value.position)
    };
    let given = [
        ("source_labels", config.source_labels.as_ref().map(|labels| labels.position)),
        ("target_label", changed(&config.target_label, "")),
        ("regex", changed(&config.regex, "(.*)")),
        (
            "modulus",
            config.modulus.as_ref().filter(|modulus| modulus.value != 0).map(|modulus| modulus.position),
        ),
        ("separator", changed(&config.separator, ";")),
        ("replacement", changed(&config.replacement, "$1")),
    ];
    given.into_iter().filter(|(key, _)| refused.contains(key)).find_map(|(key, at)| Some((key, at?)))
}
