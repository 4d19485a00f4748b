//! What TYPE and HELP lines say about the samples after them.

use std::sync::Arc;

use foldhash::HashMap;

use super::Line;

/// A family's TYPE, in the words of Prometheus text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
    Summary,
    #[default]
    Untyped,
}

impl Kind {
    pub(super) fn from_word(word: &[u8]) -> Kind {
        match word {
            b"counter" => Kind::Counter,
            b"gauge" | b"info" | b"stateset" | b"gaugehistogram" => Kind::Gauge,
            b"histogram" => Kind::Histogram,
            b"summary" => Kind::Summary,
            _ => Kind::Untyped,
        }
    }

    /// The word on a TYPE line.
    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Counter => "counter",
            Kind::Gauge => "gauge",
            Kind::Histogram => "histogram",
            Kind::Summary => "summary",
            Kind::Untyped => "untyped",
        }
    }
}

/// A sample's place in a histogram or a summary, in the order in which they are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    /// The sample has its family's name.
    #[default]
    Whole,
    Bucket,
    Sum,
    Count,
}

impl Part {
    pub fn suffix(self) -> &'static str {
        match self {
            Part::Whole => "",
            Part::Bucket => "_bucket",
            Part::Sum => "_sum",
            Part::Count => "_count",
        }
    }

    /// The family and the part that a name would have in a family of this kind.
    pub fn split(name: &str, kind: Kind) -> (&str, Part) {
        let parts: &[Part] = match kind {
            Kind::Histogram => &[Part::Bucket, Part::Sum, Part::Count],
            Kind::Summary => &[Part::Sum, Part::Count],
            _ => &[],
        };
        let found = parts.iter().find_map(|&part| Some((name.strip_suffix(part.suffix())?, part)));
        found.unwrap_or((name, Part::Whole))
    }
}

/// What the samples of one name are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Role {
    pub kind: Kind,
    pub part: Part,
}

impl Role {
    /// The role of a name that belongs to a family of this kind.
    pub fn of(name: &str, kind: Kind) -> Role {
        Role { kind, part: Part::split(name, kind).1 }
    }

    /// `name` without this role's suffix.
    pub fn family(self, name: &str) -> &str {
        name.strip_suffix(self.part.suffix()).unwrap_or(name)
    }
}

/// The TYPE and HELP lines of one scrape. Of several for one name, the first counts.
#[derive(Default)]
pub struct Declarations {
    names: HashMap<Box<str>, Declared>,
}

#[derive(Default)]
struct Declared {
    kind: Option<Kind>,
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
            (kind @ Kind::Counter, "total") | (kind @ Kind::Gauge, "info") => Some((family, whole(kind))),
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
        assert_eq!(declared.describe("m"), (Role::of("m", Kind::Gauge), Some(&"new".into())));
        assert_eq!(declared.count(), 1);
    }

    #[test]
    fn names_find_their_family() {
        let mut declared = Declarations::default();
        for (name, kind) in [
            ("h", Kind::Histogram),
            ("h", Kind::Gauge),
            ("s", Kind::Summary),
            ("s_count", Kind::Gauge),
            ("c", Kind::Counter),
        ] {
            declared.declare(&Line::Type { name: name.into(), kind });
        }
        for (name, kind, part) in [
            ("h_bucket", Kind::Histogram, Part::Bucket),
            ("h_created", Kind::Untyped, Part::Whole),
            ("s", Kind::Summary, Part::Whole),
            ("s_sum", Kind::Summary, Part::Sum),
            ("s_count", Kind::Gauge, Part::Whole),
            ("s_bucket", Kind::Untyped, Part::Whole),
            ("c_total", Kind::Counter, Part::Whole),
            ("c_count", Kind::Untyped, Part::Whole),
        ] {
            assert_eq!(declared.describe(name).0, Role { kind, part }, "{name}");
        }
    }
}
