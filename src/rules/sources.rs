//! The texts that a plan was made of. They give the same plan again, whatever has become of the files and packs.

use std::borrow::Cow;

#[derive(Clone, Debug, Default, Hash)]
pub struct Sources {
    /// A job's list, as YAML.
    pub metric_relabel_configs: Option<String>,
    /// Rule files and packs in the order in which they were opened, so one that is used twice is here twice.
    pub files: Vec<Source>,
    /// The built-in tables of metrics.
    pub tables: Vec<Source>,
}

#[derive(Clone, Debug, Hash)]
pub struct Source {
    /// A path, or the name of a pack or a table.
    pub name: String,
    pub text: Cow<'static, str>,
}
