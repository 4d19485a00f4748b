//! Rule tests as they are written. The doc comments here are what an editor shows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::yaml::{At, Strings};

/// The JSON Schema of a rule test file.
pub fn json_schema() -> schemars::Schema {
    schemars::schema_for!(TestFile)
}

/// Unit tests for promprune rules.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "promprune rule tests")]
pub(super) struct TestFile {
    /// Pack names, or paths relative to this file, for each test that names none.
    pub rule_files: Option<Strings>,
    /// The value of the label `job`, for each test that gives none.
    pub job: Option<String>,
    pub tests: At<Vec<At<Test>>>,
}

/// Adds the keys of a scrape to a struct. Serde's `flatten` would lose positions, and accept unknown keys.
macro_rules! with_scrape_keys {
    ($(#[$attribute:meta])* struct $name:ident { $($own:tt)* }) => {
        $(#[$attribute])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name {
            $($own)*
            /// The scrape's text.
            pub input: Option<String>,
            /// The path of a scrape, plain or gzipped, relative to this file.
            pub input_file: Option<At<String>>,
            /// The text of each target, under the value of its `instance` label. One that is left out is down.
            pub targets: Option<BTreeMap<String, String>>,
            /// Lines that must be served: series with their values, and TYPE lines.
            pub expect: Option<At<String>>,
            /// Selectors that no served series may match.
            pub absent: Option<Strings>,
            /// Nothing but `expect` may be served.
            #[serde(default)]
            pub exactly: bool,
        }
    };
}

with_scrape_keys! {
    /// One scrape, handled as `prune` does, or `scrapes`, handled as `serve` does.
    struct Test {
        pub name: String,
        /// Pack names, or paths relative to this file.
        pub rule_files: Option<Strings>,
        /// The value of the label `job`, for rules that read it.
        pub job: Option<String>,
        /// The time of the first scrape, for rules with `until`, such as 2027-03-01T00:00:00Z. Without it, now.
        pub at: Option<At<String>>,
        /// A sequence of scrapes. Merged counters start at 0.
        pub scrapes: Option<Vec<At<Scrape>>>,
    }
}

with_scrape_keys! {
    /// One scrape of a sequence.
    struct Scrape {
        /// The time since the scrape before. Without it, 30s.
        pub after: Option<At<String>>,
    }
}

impl Test {
    /// The keys that describe a single scrape, if any of them is given.
    pub fn take_own_scrape(&mut self) -> Option<Scrape> {
        let has_input = self.input.is_some() || self.input_file.is_some() || self.targets.is_some();
        (has_input || self.expect.is_some() || self.absent.is_some() || self.exactly).then(|| Scrape {
            after: None,
            input: self.input.take(),
            input_file: self.input_file.take(),
            targets: self.targets.take(),
            expect: self.expect.take(),
            absent: self.absent.take(),
            exactly: self.exactly,
        })
    }
}
