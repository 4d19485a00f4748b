//! What a raw copy left out, and why.

use std::fmt;

/// All series of these names are missing, unless the copy has the name: it has each name whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    pub names: Names,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Names {
    One(String),
    /// Some names that start like this, which were too many to list.
    StartingWith(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Memory,
    Time,
    Labels,
}

impl Names {
    pub const ANY: Names = Names::StartingWith(String::new());

    /// Only the start of a very long name is kept.
    pub fn one(name: &str) -> Names {
        const MAX_BYTES: usize = 256;
        if name.len() <= MAX_BYTES {
            Names::One(name.to_owned())
        } else {
            Names::StartingWith(name[..name.floor_char_boundary(MAX_BYTES)].to_owned())
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Names::One(text) | Names::StartingWith(text) => text,
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        match self {
            Names::One(own) => own == name,
            Names::StartingWith(prefix) => name.starts_with(prefix),
        }
    }

    /// Makes it cover a further name, or all that start with it.
    pub fn widen(&mut self, name: &str) {
        if matches!(self, Names::StartingWith(prefix) if name.starts_with(prefix.as_str())) {
            return;
        }
        let alike = self.text().chars().zip(name.chars()).take_while(|(own, other)| own == other);
        *self = Names::StartingWith(alike.map(|(own, _)| own).collect());
    }
}

/// A name up to its first underscore or digit. The names of a flood mostly share it.
pub fn first_word(name: &str) -> &str {
    const MAX_BYTES: usize = 32;
    let end = name.find(|c: char| c == '_' || c.is_ascii_digit()).unwrap_or(name.len());
    &name[..name.floor_char_boundary(end.min(MAX_BYTES))]
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Cause::Memory => "there was no room under memory_limit",
            Cause::Time => "there was no time within the scrape's timeout",
            Cause::Labels => "a series was over limits.labels",
        })
    }
}
