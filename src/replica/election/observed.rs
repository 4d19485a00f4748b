//! What a replica has seen of the Lease, and from when it may take it.

use std::time::{Duration, Instant};

use crate::replica::record::{Record, Stored};

/// A lease that has not been renewed for this long may be taken.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);
/// After an outage of the API server, the holder gets this long to renew, and so keeps its totals.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Observed {
    /// `None` if the Lease is missing, or has not been read yet.
    lease: Option<Seen>,
    /// When the API server last answered.
    last_contact: Option<Instant>,
    /// The last call failed.
    pub is_failing: bool,
}

struct Seen {
    stored: Stored,
    expires: Instant,
}

impl Observed {
    pub fn record(&self) -> Option<&Record> {
        self.stored().map(|stored| &stored.record)
    }

    pub fn stored(&self) -> Option<&Stored> {
        self.lease.as_ref().map(|seen| &seen.stored)
    }

    /// Whether a call has ended yet, one way or the other.
    pub fn has_tried(&self) -> bool {
        self.is_failing || self.last_contact.is_some()
    }

    /// A new Lease also has to expire first: it may replace a deleted one, whose holder still serves.
    pub fn may_take(&self, now: Instant) -> bool {
        self.lease.as_ref().is_some_and(|seen| seen.stored.record.released || seen.expires <= now)
    }

    pub fn see(&mut self, stored: Option<Stored>, now: Instant) {
        let was_away = self.last_contact.is_none_or(|last| now.duration_since(last) > GRACE);
        let earlier = self.lease.take();
        self.lease = stored.map(|stored| {
            let not_renewed = |seen: &Seen| {
                seen.stored.uid == stored.uid && seen.stored.record.renewals == stored.record.renewals
            };
            let expires = match earlier.filter(not_renewed) {
                Some(seen) if was_away => seen.expires.max(now + GRACE),
                Some(seen) => seen.expires,
                None => now + LEASE_DURATION,
            };
            Seen { stored, expires }
        });
        self.last_contact = Some(now);
        self.is_failing = false;
    }
}
