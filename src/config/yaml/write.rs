//! Values into YAML, in the layout that the docs use. The library decides what needs quotes.

use serde::Serialize;
use serde_saphyr::SerializerOptions;

use super::messages::odd_space;

/// `value` is made of structs, lists, numbers, strings, and maps whose keys are strings.
pub fn to_yaml(value: &impl Serialize) -> String {
    let mut options = SerializerOptions::default();
    options.compact_list_indent = false;
    // A query or a selector stays on one line, where a search finds it.
    options.prefer_block_scalars = false;
    let write =
        |options| serde_saphyr::to_string_with_options(value, options).expect("YAML can hold such values");
    let yaml = write(options.clone());
    if odd_space(&yaml).is_none() {
        return yaml;
    }
    // Our reader refuses a no-break space beside a word, unless it is in quotes.
    options.quote_all = true;
    write(options)
}

/// `items` as the lines of a list, to go under a key. Each line starts with `indent`.
pub fn to_yaml_items(items: &[impl Serialize], indent: &str) -> String {
    to_yaml(&items).lines().map(|line| format!("{indent}{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::*;
    use crate::config::yaml::Document;

    #[test]
    fn every_text_is_read_back_as_it_was() {
        let long = "a b ".repeat(100);
        let words =
            ["", "no", "null", "~", "1", "1e3", ".inf", "*", "*_total", "- a", "a: b", "a #b", " a", &long];
        let marks =
            ["{a=\"it's\"}", "a{b=\"\\\\\"}", "a\nb\n", "\u{1b}\u{7f}\u{85}\u{2028}\u{feff}", "订单", "<<"];
        let odd_spaces = ["\u{a0}a", "a\u{a0}", "it's \u{3000}\"b\""];
        for text in words.into_iter().chain(marks).chain(odd_spaces) {
            let yaml = format!("list:\n{}", to_yaml_items(&[BTreeMap::from([("key", text)])], "  "));
            let read: Value = Document::new("written", &yaml).parse().unwrap();
            assert_eq!(read, json!({"list": [{"key": text}]}), "{yaml}");
        }
    }
}
