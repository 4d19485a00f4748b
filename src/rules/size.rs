//! Estimates the memory that a rule file will take, before it is parsed.
//!
//! The figures are measured. They cover the peak of the load, and later the plan with the router that an engine
//! makes of it. Regexes are counted when they are compiled.

/// Each plan has its own copy of the built-in tables, and their index.
pub(super) const PLAN_BYTES: usize = 384 << 10;
const KEY_BYTES: usize = 1000;
const LIST_ITEM_BYTES: usize = 450;
const BYTES_PER_CHARACTER: usize = 16;

pub(super) fn estimated_bytes(yaml: &str) -> usize {
    let of_line = |line: &str| {
        let keys =
            line.matches(": ").count() + line.matches("\":").count() + usize::from(line.ends_with(':'));
        let items = line.matches(',').count() + usize::from(line.starts_with('-'));
        keys * KEY_BYTES + items * LIST_ITEM_BYTES + line.len() * BYTES_PER_CHARACTER
    };
    let lines = yaml.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    yaml.len() + lines.map(of_line).sum::<usize>()
}
