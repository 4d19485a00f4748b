//! The rule packs and metric tables that `build.rs` puts in the binary.

use std::sync::LazyLock;

use super::compile::Compiler;
use super::plan::{Merge, MergePolicy};
use super::schema::RuleFile;
use super::sources::Source;
use crate::config::Error;
use crate::config::yaml::Document;
use crate::promql::regex::Patterns;

/// A built-in rule file.
#[derive(Clone, Copy, Debug)]
pub struct Pack {
    pub name: &'static str,
    pub text: &'static str,
}

impl Pack {
    /// The first comment line.
    pub fn summary(&self) -> &'static str {
        let mut comments = self.text.lines().filter_map(|line| line.strip_prefix('#')).map(str::trim);
        comments.find(|comment| !comment.starts_with("yaml-language-server:")).unwrap_or_default()
    }
}

/// Every pack, in the order of their names.
pub fn packs() -> &'static [Pack] {
    include!(concat!(env!("OUT_DIR"), "/packs.rs"))
}

pub fn pack(name: &str) -> Option<&'static Pack> {
    packs().iter().find(|pack| pack.name == name)
}

const TABLES: &[Pack] = include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// The packs roll `NAME` up as `global_NAME`, and a second stage must merge that the same way.
const GLOBAL: &str = "global_";

pub(super) fn tables() -> Vec<Source> {
    TABLES.iter().map(|table| Source { name: table.name.to_owned(), text: table.text.into() }).collect()
}

/// The entries of every table.
pub(super) fn merge_policies() -> Result<&'static [MergePolicy], Error> {
    static POLICIES: LazyLock<Result<Vec<MergePolicy>, Error>> =
        LazyLock::new(|| compile(&tables(), Patterns::deferred()));
    POLICIES.as_deref().map_err(Error::clone)
}

pub(super) fn compile(tables: &[Source], mut patterns: Patterns) -> Result<Vec<MergePolicy>, Error> {
    let mut merge_policies = Vec::new();
    for table in tables {
        let label = format!("rules/metrics/{}.yaml", table.name);
        let document = Document::new(&label, &table.text);
        for entry in document.parse::<RuleFile>()?.metrics.unwrap_or_default() {
            let policy = Compiler { document, patterns: &mut patterns }.policy(&entry)?;
            let policy = MergePolicy { built_in: true, ..policy };
            let mut twin = policy.clone();
            for selector in &mut twin.selectors {
                let prefixed = selector.prefixed(GLOBAL, &mut patterns);
                *selector = prefixed.map_err(|mistake| document.error(entry.position, mistake.message))?;
            }
            if let Some(Merge::Mean { weight: Some(weight) }) = &mut twin.merge {
                weight.insert_str(0, GLOBAL);
            }
            // The twin goes first, because a selector that starts with `*` matches both names.
            merge_policies.extend([twin, policy]);
        }
    }
    Ok(merge_policies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_and_pack_loads() {
        compile(&tables(), Patterns::default()).unwrap_or_else(|error| panic!("{error}"));
        for pack in packs() {
            let plan =
                crate::rules::load(&[pack.name], "".as_ref()).unwrap_or_else(|error| panic!("{error}"));
            assert!(!plan.rules.is_empty() && plan.files.is_empty(), "{}", pack.name);
            assert!(!pack.summary().is_empty(), "{} must start with a comment", pack.name);
        }
    }

    #[test]
    fn a_global_mean_is_weighed_by_the_global_weight() {
        let text = "metrics: [{match: '*_size', merge: mean, weight: rate}]";
        let merge_policies =
            compile(&[Source { name: "table".to_owned(), text: text.into() }], Patterns::default()).unwrap();
        for (name, weight) in [("a_size", "rate"), ("global_a_size", "global_rate")] {
            let found = merge_policies.iter().find(|policy| policy.selectors[0].matches_name(name)).unwrap();
            assert_eq!(found.merge, Some(Merge::Mean { weight: Some(weight.to_owned()) }));
        }
    }
}
