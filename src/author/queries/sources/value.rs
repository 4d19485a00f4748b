//! JSON and YAML text as untyped values. Knows nothing of what they describe.

use serde_json::Value;

use super::query::Format;

/// The documents of a text. Those that are empty are left out.
pub(super) fn parse_values(format: Format, text: &str) -> Result<Vec<Value>, String> {
    let values: Vec<Value> = match format {
        Format::Json => vec![serde_json::from_str(text).map_err(|error| format!("invalid JSON: {error}"))?],
        Format::Yaml => {
            // Without snippets: a folder of manifests may hold Secrets.
            let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
            serde_saphyr::from_multiple_with_options(text, options)
                .map_err(|error| format!("invalid YAML: {error}"))?
        }
    };
    Ok(values.into_iter().filter(|value| !value.is_null()).collect())
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
