//! One step of relabelling: what it does to labels, and what can be told of it without any.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::HashMap;
use md5::{Digest, Md5};

use crate::model::{Labels, NAME_LABEL};
use crate::promql::regex::Pattern;
use crate::promql::regex::Template;

/// One entry of `relabel_configs`.
#[derive(Clone, Debug)]
pub struct Relabel(pub(super) Step);

#[derive(Clone, Debug)]
pub(super) enum Step {
    Replace {
        input: Input,
        pattern: Arc<Pattern>,
        target: Template,
        replacement: Template,
    },
    /// `keep` and `drop`.
    Filter {
        input: Input,
        pattern: Arc<Pattern>,
        keep: bool,
    },
    /// `keepequal` and `dropequal`.
    FilterEqual {
        input: Input,
        other: String,
        keep: bool,
    },
    /// `hashmod`, `lowercase` and `uppercase`.
    Derive {
        input: Input,
        target: String,
        function: Function,
    },
    MapLabels {
        pattern: Arc<Pattern>,
        replacement: Template,
    },
    /// `labelkeep` and `labeldrop`.
    FilterLabels {
        pattern: Arc<Pattern>,
        keep: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Input {
    pub labels: Vec<String>,
    pub separator: String,
}

impl Input {
    fn read<'a>(&self, labels: &'a Labels<'_>) -> Cow<'a, str> {
        match &self.labels[..] {
            [label] => labels.get(label).into(),
            several => {
                several.iter().map(|name| labels.get(name)).collect::<Vec<_>>().join(&self.separator).into()
            }
        }
    }

    fn has(&self, label: &str) -> bool {
        self.labels.iter().any(|own| own == label)
    }

    /// The input, if the name alone makes it.
    fn of_name(&self, name: &str) -> Option<String> {
        let alone = self.labels.iter().all(|label| label == NAME_LABEL);
        alone.then(|| vec![name; self.labels.len()].join(&self.separator))
    }

    /// What the input of every series with this name starts with.
    fn start(&self, name: &str) -> String {
        match &self.labels[..] {
            [first, _, ..] if first == NAME_LABEL => format!("{name}{}", self.separator),
            _ => String::new(),
        }
    }

    /// Whether `pattern` matches the input of all series with this name, or of none.
    fn decides(&self, pattern: &Pattern, name: &str) -> Option<bool> {
        if let Some(input) = self.of_name(name) {
            return Some(pattern.matches(&input));
        }
        let start = self.start(name);
        let prefix = pattern.prefix();
        (!start.starts_with(prefix) && !prefix.starts_with(&start)).then_some(false)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Function {
    HashMod(NonZeroU64),
    Lowercase,
    Uppercase,
}

impl Function {
    fn apply(self, input: &str) -> String {
        match self {
            Function::HashMod(modulus) => {
                let low_half = u128::from_be_bytes(Md5::digest(input).into()) as u64;
                (low_half % modulus).to_string()
            }
            // Go maps one character to one: İ loses its dot, and a final Σ is not special.
            Function::Lowercase => input.chars().filter_map(|c| c.to_lowercase().next()).collect(),
            Function::Uppercase => input.chars().map(simple_uppercase).collect(),
        }
    }
}

/// Unicode's one-to-one mapping, which Go uses: ß stays ß, and Greek keeps its iota subscript.
fn simple_uppercase(c: char) -> char {
    let shifted = |by| char::from_u32(c as u32 + by).unwrap_or(c);
    match c {
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
        'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
        _ if c.to_uppercase().len() == 1 => c.to_uppercase().next().unwrap_or(c),
        _ => c,
    }
}

impl Relabel {
    /// Applies a `relabel_configs` list to `labels`, which hold the name as `__name__`. False means that
    /// the series is dropped.
    pub fn apply_all(steps: &[Relabel], labels: &mut Labels<'_>) -> bool {
        Relabel::apply_until_dropped(steps, labels).is_none()
    }

    /// As [`apply_all`](Self::apply_all), but gives the position of the step that drops the series.
    pub fn apply_until_dropped(steps: &[Relabel], labels: &mut Labels<'_>) -> Option<usize> {
        let order_matters = steps.iter().skip(1).any(|step| matches!(step.0, Step::MapLabels { .. }));
        let mut written = Written { positions: order_matters.then(HashMap::default), count: 0 };
        steps.iter().position(|step| !step.apply(labels, &mut written))
    }

    fn apply(&self, labels: &mut Labels<'_>, written: &mut Written) -> bool {
        match &self.0 {
            Step::Filter { input, pattern, keep } => return pattern.matches(&input.read(labels)) == *keep,
            Step::FilterEqual { input, other, keep } => {
                return (input.read(labels) == labels.get(other)) == *keep;
            }
            Step::Replace { input, pattern, target, replacement } => {
                let input = input.read(labels);
                let change = pattern
                    .captures(&input)
                    .map(|groups| (target.expand(&groups), replacement.expand(&groups)));
                written.set(labels, change);
            }
            Step::Derive { input, target, function } => {
                let value = function.apply(&input.read(labels));
                written.set(labels, [(target.clone(), value)]);
            }
            Step::MapLabels { pattern, replacement } => {
                let copy = |(name, value): (&str, &str)| {
                    Some((replacement.expand(&pattern.captures(name)?), value.to_owned()))
                };
                let mut visited: Vec<_> = labels.iter().collect();
                visited.sort_by_cached_key(|(name, _)| written.position(name));
                let copies: Vec<_> = visited.into_iter().filter_map(copy).collect();
                written.set(labels, copies);
            }
            Step::FilterLabels { pattern, keep } => labels.retain(|name| pattern.matches(name) == *keep),
        }
        true
    }

    /// Whether the outcome may depend on the value of `__name__`.
    pub fn reads_name(&self) -> bool {
        self.may_read(NAME_LABEL)
    }

    /// Whether the outcome may depend on the value of this label.
    pub fn may_read(&self, label: &str) -> bool {
        match &self.0 {
            Step::Replace { input, .. } | Step::Filter { input, .. } | Step::Derive { input, .. } => {
                input.has(label)
            }
            Step::FilterEqual { input, other, .. } => input.has(label) || other == label,
            Step::MapLabels { pattern, .. } => pattern.matches(label),
            Step::FilterLabels { .. } => false,
        }
    }

    /// `None` for an action that takes no `source_labels`.
    pub fn source_labels(&self) -> Option<&[String]> {
        match &self.0 {
            Step::Replace { input, .. }
            | Step::Filter { input, .. }
            | Step::FilterEqual { input, .. }
            | Step::Derive { input, .. } => Some(&input.labels),
            Step::MapLabels { .. } | Step::FilterLabels { .. } => None,
        }
    }

    /// Whether `source_labels` names this label.
    pub fn has_source_label(&self, label: &str) -> bool {
        !matches!(self.0, Step::MapLabels { .. }) && self.may_read(label)
    }

    /// Whether the step's regex matches its source labels. False for a step that has no such regex.
    pub fn regex_matches(&self, labels: &Labels<'_>) -> bool {
        match &self.0 {
            Step::Replace { input, pattern, .. } | Step::Filter { input, pattern, .. } => {
                pattern.matches(&input.read(labels))
            }
            _ => false,
        }
    }

    /// Whether `__name__` may be set or removed.
    pub fn writes_name(&self) -> bool {
        self.may_write(NAME_LABEL)
    }

    /// Whether the label may be set, changed or removed.
    pub fn may_write(&self, label: &str) -> bool {
        match &self.0 {
            Step::Replace { target, .. } | Step::MapLabels { replacement: target, .. } => {
                target.may_give(label)
            }
            Step::Derive { target, .. } => target == label,
            _ => self.removes(label),
        }
    }

    /// False only if the step cannot give the label this value.
    pub fn may_write_value(&self, label: &str, value: &str) -> bool {
        match &self.0 {
            Step::Replace { replacement, .. } => self.may_write(label) && replacement.may_give(value),
            _ => self.may_write(label),
        }
    }

    /// Whether a `labeldrop` or a `labelkeep` removes the label from every series.
    pub fn removes(&self, label: &str) -> bool {
        matches!(&self.0, Step::FilterLabels { pattern, keep } if pattern.matches(label) != *keep)
    }

    /// Whether this is one of the actions that drop series.
    pub fn may_drop(&self) -> bool {
        matches!(self.0, Step::Filter { .. } | Step::FilterEqual { .. })
    }

    /// The action's name and the labels that it goes by, if it is one that drops series.
    pub fn dropping_action(&self) -> Option<(&'static str, Vec<&String>)> {
        match &self.0 {
            Step::Filter { input, keep, .. } => {
                Some((if *keep { "keep" } else { "drop" }, input.labels.iter().collect()))
            }
            Step::FilterEqual { input, other, keep } => Some((
                if *keep { "keepequal" } else { "dropequal" },
                input.labels.iter().chain([other]).collect(),
            )),
            _ => None,
        }
    }

    /// The one label that this writes, if its name is fixed.
    pub fn target(&self) -> Option<&str> {
        match &self.0 {
            Step::Replace { target, .. } | Step::MapLabels { replacement: target, .. } => target.constant(),
            Step::Derive { target, .. } => Some(target),
            _ => None,
        }
    }

    /// `Some(false)` if every series of this name is dropped, and `Some(true)` if every one stays as it is.
    pub fn on_name_alone(&self, name: &str) -> Option<bool> {
        match &self.0 {
            Step::Filter { input, pattern, keep } => Some(input.decides(pattern, name)? == *keep),
            Step::Replace { input, pattern, .. } => (!input.decides(pattern, name)?).then_some(true),
            _ => None,
        }
    }
}

/// The labels that earlier steps wrote, if anyone will ask. Prometheus's `labelmap` visits them in the order
/// in which they were first written, after all the others.
struct Written {
    positions: Option<HashMap<String, usize>>,
    count: usize,
}

impl Written {
    fn position(&self, name: &str) -> Option<usize> {
        self.positions.as_ref()?.get(name).copied()
    }

    fn set(&mut self, labels: &mut Labels<'_>, pairs: impl IntoIterator<Item = (String, String)>) {
        // A template can expand to an empty name, which no label may have.
        for (name, value) in pairs.into_iter().filter(|(name, _)| !name.is_empty()) {
            if let Some(positions) = &mut self.positions
                && (labels.get(&name).is_empty() || !positions.contains_key(&name))
            {
                positions.insert(name.clone(), self.count);
                self.count += 1;
            }
            labels.set(name, value);
        }
    }
}
