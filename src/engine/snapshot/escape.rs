//! Names for a client that does not accept UTF-8 names.
//!
//! Each other character becomes an underscore. If that name is taken, underscores are added to its end, so that
//! no two series become one.

use foldhash::{HashMap, HashSet};

use super::family::Family;
use crate::exposition::legacy_name;
use crate::model::{Labels, NAME_LABEL};

/// The new name of each of `names` that needs one. `taken` are the names that stay.
fn escape_all<'a>(
    names: impl Iterator<Item = &'a str>,
    mut taken: HashSet<String>,
    colons: bool,
) -> HashMap<String, String> {
    let mut names: Vec<&str> = names.filter(|name| legacy_name(name, colons) != *name).collect();
    names.sort_unstable();
    let escape = |name: &str| {
        let mut escaped = legacy_name(name, colons).into_owned();
        while !taken.insert(escaped.clone()) {
            escaped.push('_');
        }
        (name.to_owned(), escaped)
    };
    names.into_iter().map(escape).collect()
}

/// The new name of each family that needs one.
pub fn family_names(families: &[Family]) -> HashMap<String, String> {
    let names = || families.iter().map(|family| family.name.as_str());
    if names().all(|name| legacy_name(name, true) == name) {
        return HashMap::default();
    }
    // A family also has the names of its parts, and could be taken for a part of another.
    let parts = families.iter().flat_map(|family| &family.parts).map(|(name, _)| &*name.name);
    let stems = names()
        .filter_map(|name| ["_bucket", "_sum", "_count"].iter().find_map(|suffix| name.strip_suffix(suffix)));
    escape_all(names(), names().chain(parts).chain(stems).map(str::to_owned).collect(), true)
}

/// The new names of the labels of one family.
pub struct LabelNames(HashMap<String, String>);

impl LabelNames {
    pub fn new<'a>(label_sets: impl Iterator<Item = Labels<'a>>) -> LabelNames {
        let mut names: HashSet<String> = HashSet::from_iter([NAME_LABEL.to_owned()]);
        for labels in label_sets {
            names.extend(labels.iter().map(|(name, _)| name.to_owned()));
        }
        LabelNames(escape_all(names.iter().map(String::as_str), names.clone(), false))
    }

    pub fn apply<'a>(&'a self, labels: &'a Labels) -> Labels<'a> {
        labels.iter().map(|(name, value)| (self.0.get(name).map_or(name, String::as_str), value)).collect()
    }
}
