//! What TYPE and HELP lines say about the samples after them.

use std::sync::Arc;

use foldhash::HashMap;

use super::Line;
use crate::model::{MetricType, Part, Role};

/// The TYPE and HELP lines of one scrape. Of several for one name, the first counts.
#[derive(Default)]
pub struct Declarations {
    names: HashMap<Box<str>, Declared>,
}

#[derive(Default)]
struct Declared {
    kind: Option<MetricType>,
    help: Option<Arc<str>>,
}

impl Declarations {
    /// False if the line declares nothing new.
    pub fn declare(&mut self, line: &Line) -> bool {
        match line {
            Line::Type { name, kind } => {
                let declared = &mut self.names.entry(name.as_ref().into()).or_default().kind;
                declared.is_none() && declared.replace(*kind).is_none()
            }
            Line::Help { name, text } if !text.is_empty() => {
                let declared = &mut self.names.entry(name.as_ref().into()).or_default().help;
                declared.is_none() && declared.replace(text.as_ref().into()).is_none()
            }
            _ => false,
        }
    }

    /// How many names are declared.
    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// The role and the help text of the samples called `name`.
    pub fn describe(&self, name: &str) -> (Role, Option<&Arc<str>>) {
        let (declared_as, role) = self.resolve(name).unwrap_or((name, Role::default()));
        let help = |name: &str| self.names.get(name)?.help.as_ref();
        (role, help(declared_as).or_else(|| (declared_as != name).then(|| help(name))?))
    }

    fn resolve<'a>(&self, name: &'a str) -> Option<(&'a str, Role)> {
        let whole = |kind| Role { kind, part: Part::Whole };
        let kind_of = |name: &str| self.names.get(name)?.kind;
        if let Some(kind) = kind_of(name) {
            return Some((name, whole(kind)));
        }
        let (family, suffix) = name.rsplit_once('_')?;
        match (kind_of(family)?, suffix) {
            // OpenMetrics declares these families without their samples' suffix.
            (kind @ MetricType::Counter, "total") | (kind @ MetricType::Gauge, "info") => {
                Some((family, whole(kind)))
            }
            (kind, _) => Some((family, Role::of(name, kind))).filter(|(_, role)| role.part != Part::Whole),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_declaration_counts() {
        let mut declared = Declarations::default();
        let lines = ["# HELP m", "# HELP m new", "# HELP m second", "# TYPE m gauge", "# TYPE m counter"];
        let is_new =
            lines.map(|line| declared.declare(&crate::exposition::parse_line(line.as_bytes()).unwrap()));
        assert_eq!(is_new, [false, true, false, true, false]);
        assert_eq!(declared.describe("m"), (Role::of("m", MetricType::Gauge), Some(&"new".into())));
        assert_eq!(declared.count(), 1);
    }

    #[test]
    fn names_find_their_family() {
        let mut declared = Declarations::default();
        for (name, kind) in [
            ("h", MetricType::Histogram),
            ("h", MetricType::Gauge),
            ("s", MetricType::Summary),
            ("s_count", MetricType::Gauge),
            ("c", MetricType::Counter),
        ] {
            declared.declare(&Line::Type { name: name.into(), kind });
        }
        for (name, kind, part) in [
            ("h_bucket", MetricType::Histogram, Part::Bucket),
            ("h_created", MetricType::Untyped, Part::Whole),
            ("s", MetricType::Summary, Part::Whole),
            ("s_sum", MetricType::Summary, Part::Sum),
            ("s_count", MetricType::Gauge, Part::Whole),
            ("s_bucket", MetricType::Untyped, Part::Whole),
            ("c_total", MetricType::Counter, Part::Whole),
            ("c_count", MetricType::Untyped, Part::Whole),
        ] {
            assert_eq!(declared.describe(name).0, Role { kind, part }, "{name}");
        }
    }
}
