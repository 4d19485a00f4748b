//! Tells from the rate of growth how much of `retention` will fit. Touches no disk.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanDuration;

use super::blocks::Blocks;
use crate::history::config::HistorySettings;
use crate::history::files::MAX_BLOCK_SPAN;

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
pub fn needed_bytes(blocks: &Blocks, retention: Duration, size_limit: u64) -> u64 {
    let is_nearly_full = blocks.bytes() > size_limit / 4 * 3;
    // With little room, blocks are deleted before there are enough compacted ones.
    let overall = || {
        let span = blocks.range().map(|range| range.end.since(range.start))?;
        (is_nearly_full && !span.is_zero()).then(|| blocks.bytes() as f64 / span.as_secs_f64())
    };
    let bytes_per_second = recent_rate(blocks).or_else(overall).unwrap_or(0.0);
    (bytes_per_second * retention.as_secs_f64()) as u64
}

/// Over the last hour of compacted blocks. The others are several times as large as they will be.
fn recent_rate(blocks: &Blocks) -> Option<f64> {
    let compacted =
        blocks.by_name().iter().filter(|(_, block)| block.compact_from.is_none() && block.bytes > 0);
    let end = compacted.clone().map(|(_, block)| block.last).max()?;
    let recent = compacted.filter(|(_, block)| end.since(block.last) <= MAX_BLOCK_SPAN);
    let span = end.since(recent.clone().map(|(name, _)| name.start).min()?);
    let bytes: u64 = recent.map(|(_, block)| block.bytes).sum();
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
