//! The stored form of a block's holes. It is JSON, which format 1 has too.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::engine::Names;
use crate::history::holes::Hole;
use crate::history::time::Timestamp;

/// The key in Parquet's footer.
pub const KEY: &str = "promprune.left_out";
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

pub fn to_json(holes: &[Hole]) -> Result<String> {
    let stored = |hole: &Hole| StoredHole {
        name: hole.names.text().to_owned(),
        name_is_prefix: matches!(hole.names, Names::StartingWith(_)),
        instance: hole.instance.clone(),
        honor_labels: hole.honor_labels,
        cause: hole.cause.clone(),
        times: hole.times.iter().map(|time| time.0).collect(),
    };
    Ok(serde_json::to_string(&StoredHoles { version: VERSION, holes: holes.iter().map(stored).collect() })?)
}

pub fn from_json(text: &str) -> Result<Vec<Hole>> {
    let StoredHoles { version, holes } = serde_json::from_str(text)?;
    ensure!(version == VERSION, "its {KEY} has version {version}, which needs a later promprune");
    let hole = |stored: StoredHole| Hole {
        names: if stored.name_is_prefix { Names::StartingWith(stored.name) } else { Names::One(stored.name) },
        instance: stored.instance,
        honor_labels: stored.honor_labels,
        cause: stored.cause,
        times: stored.times.into_iter().map(Timestamp).collect(),
    };
    Ok(holes.into_iter().map(hole).collect())
}
