//! The holes of a samples file, as its footer has them. A file without holes has neither key.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::engine::Names;
use crate::history::holes::Hole;
use crate::history::time::Timestamp;

const HOLES_KEY: &str = "promprune.left_out";
const CHECKSUM_KEY: &str = "promprune.left_out_checksum";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredHoles {
    version: u32,
    holes: Vec<StoredHole>,
}

#[derive(Serialize, Deserialize)]
struct StoredHole {
    name: String,
    name_is_prefix: bool,
    instance: String,
    honor_labels: bool,
    cause: String,
    times: Vec<i64>,
}

pub fn to_footer(holes: &[Hole]) -> Result<Vec<(&'static str, String)>> {
    if holes.is_empty() {
        return Ok(Vec::new());
    }
    let stored = |hole: &Hole| StoredHole {
        name: hole.names.text().to_owned(),
        name_is_prefix: matches!(hole.names, Names::StartingWith(_)),
        instance: hole.instance.clone(),
        honor_labels: hole.honor_labels,
        cause: hole.cause.clone(),
        times: hole.times.iter().map(|time| time.0).collect(),
    };
    let text =
        serde_json::to_string(&StoredHoles { version: VERSION, holes: holes.iter().map(stored).collect() })?;
    Ok(vec![(CHECKSUM_KEY, checksum(&text)), (HOLES_KEY, text)])
}

pub fn from_footer<'a>(value_of: impl Fn(&str) -> Option<&'a str>) -> Result<Vec<Hole>> {
    let text = match (value_of(HOLES_KEY), value_of(CHECKSUM_KEY)) {
        (None, None) => return Ok(Vec::new()),
        (Some(text), Some(expected)) if checksum(text) == expected => text,
        _ => bail!("its list of what was left out does not match its checksum"),
    };
    let StoredHoles { version, holes } = serde_json::from_str(text)?;
    ensure!(version == VERSION, "its {HOLES_KEY} has version {version}, which needs a later promprune");
    let hole = |stored: StoredHole| Hole {
        names: if stored.name_is_prefix { Names::StartingWith(stored.name) } else { Names::One(stored.name) },
        instance: stored.instance,
        honor_labels: stored.honor_labels,
        cause: stored.cause,
        times: stored.times.into_iter().map(Timestamp).collect(),
    };
    Ok(holes.into_iter().map(hole).collect())
}

fn checksum(text: &str) -> String {
    xxh3_64(text.as_bytes()).to_string()
}
