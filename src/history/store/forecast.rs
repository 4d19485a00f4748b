//! Tells from the rate of growth how much of `retention` will fit. Touches no disk.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanDuration;

use super::catalog::{Block, Catalog};
use super::plan::Limits;
use crate::history::config::HistorySettings;

/// The rate of growth is that of this last stretch of time.
const RECENT: Duration = Duration::from_secs(60 * 60);
/// A stream whose last round is this much older than the newest has stopped growing.
const STOPPED: Duration = Duration::from_secs(15 * 60);
/// In less time than this, the text of the labels outweighs the samples.
const MIN_SPAN: Duration = Duration::from_secs(10 * 60);

/// Says that rounds will be deleted before their retention ends.
#[derive(Clone, Copy, Debug)]
pub struct Shortfall {
    /// How far back history will reach.
    pub span: Duration,
    needed: u64,
    room: u64,
    is_of_volume: bool,
}

/// What some history needs for its whole retention, and what it may take.
#[derive(Clone, Copy)]
pub struct Demand {
    pub needed: u64,
    pub room: u64,
}

impl Shortfall {
    /// `needed` is the job's own, and `volume` is for all jobs together. The tighter limit is named.
    pub fn of(settings: HistorySettings, needed: u64, volume: Option<Demand>) -> Option<Shortfall> {
        let shortfall = |Demand { needed, room }, is_of_volume| {
            let span = || settings.retention.mul_f64(room as f64 / needed as f64);
            (needed > room).then(|| Shortfall { span: span(), needed, room, is_of_volume })
        };
        let own = shortfall(Demand { needed, room: settings.max_size }, false);
        let shared = volume.and_then(|volume| shortfall(volume, true));
        own.into_iter().chain(shared).min_by_key(|shortfall| shortfall.span)
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [needed, room] = [self.needed, self.room].map(ByteSize);
        write!(
            out,
            "history will keep about {}, which is less than its retention: ",
            HumanDuration(self.span)
        )?;
        if self.is_of_volume {
            write!(out, "all jobs together need {needed}, and the volume has {room} for them")
        } else {
            write!(out, "it needs {needed}, and history.max_size is {room}")
        }
    }
}

/// What the whole of `retention` takes at the present rate. It is 0 until that is known.
pub fn needed_bytes(catalog: &Catalog, retention: Duration, size_limit: u64) -> u64 {
    let Some(range) = catalog.range() else { return 0 };
    let is_growing =
        |blocks: &&[Block]| blocks.iter().any(|block| range.end.since(block.name.last) < STOPPED);
    let growing = catalog.streams().map(|(_, blocks)| blocks).filter(is_growing);
    let recent = growing.filter_map(recent_rate).reduce(|sum, rate| sum + rate);
    // With little room, blocks are deleted before there are enough compacted ones.
    let overall = || {
        let span = range.end.since(range.start);
        let is_nearly_full = catalog.all_bytes() > size_limit / 4 * 3;
        (is_nearly_full && !span.is_zero()).then(|| catalog.all_bytes() as f64 / span.as_secs_f64())
    };
    let kept = (recent.or_else(overall).unwrap_or(0.0) * retention.as_secs_f64()) as u64;
    // The oldest block stays until all of it has expired, and one that is being compacted is there twice.
    kept.saturating_add(2 * Limits::new(retention, kept).bytes)
}

/// In bytes a second, over a stream's last compacted blocks. The others are larger than they will be.
fn recent_rate(blocks: &[Block]) -> Option<f64> {
    let compacted = blocks.iter().filter(|block| block.name.rounds > 1);
    let end = compacted.clone().map(|block| block.name.last).max()?;
    let recent = compacted.filter(|block| end.since(block.name.last) <= RECENT);
    let span = end.since(recent.clone().next()?.name.first);
    let bytes: u64 = recent.map(Block::space).sum();
    (span >= MIN_SPAN).then(|| bytes as f64 / span.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tighter_of_max_size_and_the_volume_is_named() {
        let settings = HistorySettings::default();
        let said = |needed: u64, of_all: u64| {
            let volume = Demand { needed: of_all << 30, room: 40 << 30 };
            Shortfall::of(settings, needed << 30, Some(volume)).map(|shortfall| shortfall.to_string())
        };
        assert_eq!(said(10, 40), None);
        let own = said(20, 50).unwrap();
        assert!(own.contains("about 3 hours") && own.ends_with("max_size is 10.0 GiB"), "{own}");
        let shared = said(5, 120).unwrap();
        assert!(shared.contains("about 2 hours") && shared.contains("volume has 40.0 GiB"), "{shared}");
    }
}
