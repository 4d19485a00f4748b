//! Adds `use` entries to the end of a rule file's text. Reads no file.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::marks::EDITOR;
use crate::author::edit::appended;
use crate::config::yaml::{Document, to_yaml};
use crate::rules::{self, Rule};

const PASTED_KEY: &str = "metric_relabel_configs";
/// Only a pasted list sees these labels as Prometheus would show them.
const SEEN_AS_IN_PROMETHEUS: [&str; 3] = ["le", "quantile", "instance"];

/// A file that does what `text` does when these packs and files follow it. Comments and layout stay, unless
/// `rules` is written in brackets or the file is a pasted relabel list.
pub fn followed_by(text: &str, packs_and_files: &[String]) -> Result<String> {
    if packs_and_files.is_empty() {
        return Ok(text.to_owned());
    }
    let plan = rules::parse(EDITOR, text)?;
    let would_change =
        |rule: &Rule| rule.is_pasted && SEEN_AS_IN_PROMETHEUS.iter().any(|label| rule.may_read(label));
    ensure!(
        !plan.rules.iter().any(would_change),
        "a pasted list that reads le, quantile or instance would match differently in one file with other rules: \
         move it into a rule with \"relabel: '*'\" and \"relabel_configs\", and check the result here"
    );

    // The path must hold wherever the browser saves the file.
    let anywhere = |name: &String| match rules::pack(name) {
        Some(_) => Ok(name.clone()),
        None => std::path::absolute(name).map(|path| path.display().to_string()),
    };
    let used: Vec<String> = packs_and_files.iter().map(anywhere).collect::<Result<_, _>>()?;
    let uses = Vec::from_iter(used.iter().map(|name| json!({"use": name})));
    let expected = joined_value(parse(text)?, &uses);
    let edited = appended(text, "rules", &uses);
    let proven = edited.filter(|edited| parse(edited).is_ok_and(|value| value == expected));
    Ok(proven.unwrap_or_else(|| to_yaml(&expected)))
}

fn parse(text: &str) -> Result<Value> {
    Ok(Document::new(EDITOR, text).parse::<Option<Value>>()?.unwrap_or_default())
}

/// `file` is a valid rule file.
fn joined_value(file: Value, uses: &[Value]) -> Value {
    let mut file = if file.is_array() { json!({ PASTED_KEY: file }) } else { file };
    let mut entries = file["rules"].as_array().cloned().unwrap_or_default();
    let pasted = file.as_object_mut().and_then(|file| file.remove(PASTED_KEY)).filter(Value::is_array);
    entries.extend(pasted.map(|configs| json!({"relabel": "*", "relabel_configs": configs})));
    entries.extend_from_slice(uses);
    file["rules"] = entries.into();
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(text: &str) -> String {
        followed_by(text, &["zookeeper".to_owned()]).unwrap()
    }

    #[test]
    fn comments_and_indentation_stay() {
        for (text, expected) in [
            ("", "rules:\n  - use: zookeeper\n"),
            ("# a\nrules: []", "# a\nrules:\n  - use: zookeeper\n"),
            ("rules:\r\n- drop: a # b\r\n", "rules:\r\n- drop: a # b\r\n- use: zookeeper\r\n"),
            (
                "rules:\n#  - drop: a\nmetrics: []\n",
                "rules:\n#  - drop: a\n  - use: zookeeper\nmetrics: []\n",
            ),
            ("'rules': [ ] # a\n", "'rules': # a\n  - use: zookeeper\n"),
            ("metrics: [] # é\n", "metrics: [] # é\nrules:\n  - use: zookeeper\n"),
            (
                "rules:\n    - drop: a\nmetrics: []\n",
                "rules:\n    - drop: a\n    - use: zookeeper\nmetrics: []\n",
            ),
        ] {
            assert_eq!(joined(text), expected);
        }
    }

    #[test]
    fn every_form_of_rule_file_gives_the_same_rules() {
        let selectors = |plan: rules::Plan| -> Vec<_> {
            let parts = |rule: Rule| (rule.selectors, rule.condition, rule.action.relabel_steps().len());
            plan.rules.into_iter().map(parts).collect()
        };
        for text in [
            "rules: [{drop: '*', where: '> 0'}, keep: '{a=\"b\"}']",
            "{\"rules\": null}",
            "metric_relabel_configs:\n- {action: labeldrop, regex: pod}",
            "- {action: labeldrop, regex: pod}",
        ] {
            let apart = rules::parse_then("a", text, &["zookeeper"], "".as_ref()).unwrap();
            assert_eq!(selectors(rules::parse("b", &joined(text)).unwrap()), selectors(apart), "{text}");
        }
    }

    #[test]
    fn a_pasted_list_that_would_change_is_refused() {
        let refusal = followed_by("- {action: drop, source_labels: [le], regex: '1'}", &["kafka".to_owned()]);
        assert!(refusal.unwrap_err().to_string().starts_with("a pasted list that reads le"));
    }
}
