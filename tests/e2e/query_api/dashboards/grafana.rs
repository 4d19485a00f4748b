//! Works out what Grafana asks when a dashboard is opened: first for its variables, and then for its panels.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::request::{Reply, Request};

/// What Grafana's own variables are for five minutes of series that are scraped every 15 seconds.
const BUILT_IN: [(&str, &str); 3] = [("__interval", "15s"), ("__rate_interval", "1m0s"), ("__range", "300s")];

#[derive(Default)]
pub struct Requests {
    pub variables: BTreeSet<Request>,
    /// The queries, with their variables filled in.
    pub panels: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    /// "All" where a variable offers it, and else its first option.
    All,
    LastOption,
}

impl Requests {
    /// Opens a dashboard once for each choice. `ask` gives the replies from which variables get their options.
    pub fn add_dashboard(&mut self, dashboard: &Value, ask: impl Fn(&Request) -> Reply) {
        for choice in [Choice::All, Choice::LastOption] {
            let mut values = Values(BUILT_IN.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
            for variable in dashboard["templating"]["list"].as_array().into_iter().flatten() {
                let options = match variable["type"].as_str() {
                    Some("query") => self.options(variable, &values, &ask),
                    _ => Vec::from_iter(variable["current"]["value"].as_str().map(str::to_owned)),
                };
                values.0.insert(text(&variable["name"]).to_owned(), chosen(variable, &options, choice));
            }
            self.add_panels(dashboard, &values);
        }
    }

    fn add_panels(&mut self, part: &Value, values: &Values) {
        match part {
            Value::Object(_) if !text(&part["expr"]).is_empty() => {
                self.panels.insert(values.fill(text(&part["expr"])));
            }
            Value::Object(fields) => fields.values().for_each(|field| self.add_panels(field, values)),
            Value::Array(items) => items.iter().for_each(|item| self.add_panels(item, values)),
            _ => {}
        }
    }

    fn options(&mut self, variable: &Value, values: &Values, ask: impl Fn(&Request) -> Reply) -> Vec<String> {
        let query = variable["query"].get("query").unwrap_or(&variable["query"]);
        let request = variable_request(values.fill(text(query)).trim());
        // A data source that is not told the server's version takes a label's values from the series.
        if let Request::LabelValues { selector: Some(selector), .. } = &request {
            self.variables.insert(Request::Series { selector: selector.clone() });
        }
        let reply = ask(&request);
        self.variables.insert(request);

        let pattern = match values.fill(text(&variable["regex"])).as_str() {
            "" => ".*".to_owned(),
            slashed if slashed.starts_with('/') => slashed[1..slashed.len() - 1].to_owned(),
            whole => format!("^{whole}$"),
        };
        let pattern = Regex::new(&pattern).unwrap();
        let mut options = Vec::new();
        for line in reply.items().iter().map(line) {
            let Some(found) = pattern.captures(&line) else { continue };
            let option = found.get(1).map_or(line.as_str(), |group| group.as_str()).to_owned();
            if !options.contains(&option) {
                options.push(option);
            }
        }
        options
    }
}

/// The text that stands for each variable.
struct Values(BTreeMap<String, String>);

impl Values {
    fn fill(&self, text: &str) -> String {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(?:\{(\w+)\}|(\w+))").unwrap());
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).unwrap().as_str();
            self.0.get(name).map_or(&found[0], String::as_str).to_owned()
        };
        VARIABLE.replace_all(text, value).into_owned()
    }
}

fn variable_request(query: &str) -> Request {
    let arguments = |function: &str| query.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')');
    if let Some(arguments) = arguments("label_values") {
        let (selector, label) = match arguments.rsplit_once(',') {
            Some((selector, label)) => (Some(selector.to_owned()), label),
            None => (None, arguments),
        };
        Request::LabelValues { selector, label: label.trim().to_owned() }
    } else if let Some(name) = arguments("label_names") {
        Request::LabelNames { selector: (!name.is_empty()).then(|| format!(r#"{{__name__=~".*{name}.*"}}"#)) }
    } else if let Some(pattern) = arguments("metrics") {
        let selector = Some(format!(r#"{{__name__=~"{pattern}"}}"#));
        Request::LabelValues { selector, label: "__name__".to_owned() }
    } else if let Some(query) = arguments("query_result") {
        Request::Instant(query.to_owned())
    } else {
        Request::Series { selector: query.to_owned() }
    }
}

fn chosen(variable: &Value, options: &[String], choice: Choice) -> String {
    let offers_all = variable["includeAll"] == true;
    let is_regex = offers_all || variable["multi"] == true;
    let escape = |option: &String| {
        let mut escaped = String::new();
        for character in option.chars() {
            if is_regex && "$^*{}[]+?.()|".contains(character) {
                escaped.push_str(r"\\");
            }
            escaped.push(character);
        }
        escaped
    };
    let options = Vec::from_iter(options.iter().map(escape));
    let all_value = text(&variable["allValue"]);
    match choice {
        Choice::All if offers_all && !all_value.is_empty() => all_value.to_owned(),
        Choice::All if offers_all && options.len() > 1 => format!("({})", options.join("|")),
        Choice::All => options.first().cloned().unwrap_or_default(),
        Choice::LastOption => options.last().cloned().unwrap_or_default(),
    }
}

/// A label's value, or a series as a variable's regex sees it.
fn line(item: &Value) -> String {
    let labels = item.get("metric").unwrap_or(item);
    let Some(pairs) = labels.as_object() else { return text(item).to_owned() };
    let pairs = pairs.iter().filter(|(name, _)| *name != "__name__");
    let pairs = Vec::from_iter(pairs.map(|(name, value)| format!("{name}={value}")));
    format!("{}{{{}}}", text(&labels["__name__"]), pairs.join(","))
}

fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
