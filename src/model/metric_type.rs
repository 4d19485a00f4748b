//! The type of a metric family, and the place of a series in it.

/// A family's TYPE, in the words of Prometheus text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum MetricType {
    Counter,
    Gauge,
    Histogram,
    Summary,
    #[default]
    Untyped,
}

impl MetricType {
    /// The type that a TYPE line names, in Prometheus text or in OpenMetrics.
    pub fn from_word(word: &[u8]) -> MetricType {
        match word {
            b"counter" => MetricType::Counter,
            b"gauge" | b"info" | b"stateset" | b"gaugehistogram" => MetricType::Gauge,
            b"histogram" => MetricType::Histogram,
            b"summary" => MetricType::Summary,
            _ => MetricType::Untyped,
        }
    }

    /// The word on a TYPE line.
    pub fn as_str(self) -> &'static str {
        match self {
            MetricType::Counter => "counter",
            MetricType::Gauge => "gauge",
            MetricType::Histogram => "histogram",
            MetricType::Summary => "summary",
            MetricType::Untyped => "untyped",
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

    /// The family and the part that a name would have in a family of this type.
    pub fn split(name: &str, metric_type: MetricType) -> (&str, Part) {
        let parts: &[Part] = match metric_type {
            MetricType::Histogram => &[Part::Bucket, Part::Sum, Part::Count],
            MetricType::Summary => &[Part::Sum, Part::Count],
            _ => &[],
        };
        let found = parts.iter().find_map(|&part| Some((name.strip_suffix(part.suffix())?, part)));
        found.unwrap_or((name, Part::Whole))
    }
}

/// What the samples of one name are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Role {
    pub kind: MetricType,
    pub part: Part,
}

impl Role {
    /// The role of a name that belongs to a family of this type.
    pub fn of(name: &str, kind: MetricType) -> Role {
        Role { kind, part: Part::split(name, kind).1 }
    }

    /// `name` without this role's suffix.
    pub fn family(self, name: &str) -> &str {
        name.strip_suffix(self.part.suffix()).unwrap_or(name)
    }
}
