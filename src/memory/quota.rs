//! Divides a limited amount, of bytes or of series, so that whoever grew most is the one refused.
//!
//! Each holder has a share, whose growth is how far it is above its usual size. For example, with a limit of 100
//! and a ceiling of 120, shares A and B both have a usual size of 30:
//!
//! | Request | Total if granted | Answer |
//! |---|---|---|
//! | A grows to 65 | 95 | Granted: it is within the limit |
//! | B grows to 40 | 105 | Granted: A has grown more, and without A's 35 the total is 70 |
//! | A asks for 65 again | 105 | Refused: nobody has grown more than A. Its holder goes back to 30 |
//!
//! So the total may pass the limit until A next asks, but no request for growth takes it past the ceiling. If
//! nobody had been refused, A's 65 would have become its usual size after five to ten minutes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::spare::Spare;
use crate::sync::lock;

/// A size becomes a share's usual size once the share has had it for between one and two of these.
const SETTLING_TIME: Duration = Duration::from_secs(300);

/// An amount that [`Share`]s take from. Clones are the same quota.
#[derive(Clone, Debug)]
pub struct Quota(Arc<Ledger>);

#[derive(Debug)]
struct Ledger {
    limit: AtomicUsize,
    /// While those who grew most have yet to give back what they took, the others may grow up to here.
    ceiling: AtomicUsize,
    /// The part of `total` that belongs to no share, and that nobody can be made to give back.
    reserved: AtomicUsize,
    /// The sum of all shares' sizes and `reserved`. It changes only while `growth` is locked.
    total: AtomicUsize,
    /// The part of `total` that is in yielding shares.
    yielding: AtomicUsize,
    next_id: AtomicUsize,
    last_refusal: Mutex<LastRefusal>,
    /// By share: how far its size is above its usual size. Holds no 0.
    growth: Mutex<HashMap<usize, usize>>,
    spare: Spare,
}

#[derive(Debug, Default)]
enum LastRefusal {
    #[default]
    LongAgo,
    /// Nobody has told the quota the time since.
    JustNow,
    At(Instant),
}

/// The share has grown most, and the quota has no room for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OverQuota;

impl Quota {
    pub fn new(limit: usize, ceiling: usize) -> Quota {
        debug_assert!(limit <= ceiling);
        Quota(Arc::new(Ledger {
            limit: limit.into(),
            ceiling: ceiling.into(),
            reserved: AtomicUsize::new(0),
            total: AtomicUsize::new(0),
            yielding: AtomicUsize::new(0),
            next_id: AtomicUsize::new(0),
            last_refusal: Mutex::default(),
            growth: Mutex::default(),
            spare: Spare::default(),
        }))
    }

    pub fn limit(&self) -> usize {
        self.0.limit.load(Relaxed)
    }

    /// If the total is above the new limit, shares keep their usual sizes, and none can grow.
    pub(super) fn set_limit(&self, limit: usize, ceiling: usize) {
        let _locked = self.growth();
        self.0.limit.store(limit, Relaxed);
        self.0.ceiling.store(ceiling, Relaxed);
        self.take_back_what_is_lent();
    }

    pub(super) fn reserved(&self) -> usize {
        self.0.reserved.load(Relaxed)
    }

    pub(super) fn change_reservation(&self, from: usize, to: usize) {
        let _locked = self.growth();
        self.0.reserved.store(self.reserved() - from + to, Relaxed);
        self.0.total.store(self.total() - from + to, Relaxed);
        self.take_back_what_is_lent();
    }

    /// Only as much of it as is no longer free.
    fn take_back_what_is_lent(&self) {
        self.spare().evict_down_to(self.limit().saturating_sub(self.total()));
    }

    pub fn total(&self) -> usize {
        self.0.total.load(Relaxed)
    }

    pub(super) fn spare(&self) -> &Spare {
        &self.0.spare
    }

    pub fn has_refused_lately(&self) -> bool {
        !matches!(*lock(&self.0.last_refusal), LastRefusal::LongAgo)
    }

    fn age_last_refusal(&self, now: Instant) {
        let mut refusal = lock(&self.0.last_refusal);
        match *refusal {
            LastRefusal::JustNow => *refusal = LastRefusal::At(now),
            LastRefusal::At(then) if now.saturating_duration_since(then) >= SETTLING_TIME => {
                *refusal = LastRefusal::LongAgo;
            }
            LastRefusal::At(_) | LastRefusal::LongAgo => {}
        }
    }

    pub fn share(&self) -> Share {
        Share {
            quota: self.clone(),
            id: self.0.next_id.fetch_add(1, Relaxed),
            size: 0,
            settled: None,
            yields: false,
        }
    }

    /// A share for what is only nice to keep. The others may grow as if it were not there, up to the ceiling, and
    /// its holder then makes room: see [`Share::must_shrink_to`].
    pub fn yielding_share(&self) -> Share {
        let mut share = self.share();
        share.yields = true;
        share
    }

    /// The total without the yielding shares.
    pub fn needed(&self) -> usize {
        self.total().saturating_sub(self.0.yielding.load(Relaxed))
    }

    fn growth(&self) -> MutexGuard<'_, HashMap<usize, usize>> {
        lock(&self.0.growth)
    }
}

impl PartialEq for Quota {
    fn eq(&self, other: &Quota) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Quota {}

/// One holder's part of a [`Quota`]. Dropping it gives the part back.
#[derive(Debug)]
pub struct Share {
    quota: Quota,
    id: usize,
    size: usize,
    settled: Option<SettledSizes>,
    yields: bool,
}

/// The least sizes at which a share has settled lately.
#[derive(Clone, Copy, Debug)]
struct SettledSizes {
    period_start: Instant,
    in_this_period: usize,
    in_last_period: usize,
}

impl Share {
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn quota(&self) -> &Quota {
        &self.quota
    }

    /// Up to this size, the share is never refused.
    pub fn usual_size(&self) -> usize {
        self.settled.map_or(0, |sizes| sizes.in_this_period.min(sizes.in_last_period))
    }

    /// Changes the size if there is room. When there is none, the share that grew most is refused first: see the
    /// example at the top. It takes a lock, so grow in steps.
    pub fn try_resize(&mut self, size: usize) -> Result<(), OverQuota> {
        let quota = self.quota.clone();
        let mut growth = quota.growth();
        let total = (quota.total() - self.size).saturating_add(size);
        let own_growth = size.saturating_sub(self.usual_size());
        if own_growth > 0 && total > quota.limit() {
            let larger = growth.iter().filter(|&(&id, &grown)| id != self.id && grown > own_growth);
            let to_be_given_back =
                quota.0.yielding.load(Relaxed) + larger.map(|(_, grown)| grown).sum::<usize>();
            if total - to_be_given_back > quota.limit()
                || (total > quota.0.ceiling.load(Relaxed) && size > self.size)
            {
                *lock(&quota.0.last_refusal) = LastRefusal::JustNow;
                return Err(OverQuota);
            }
        }
        self.record(size, &mut growth);
        Ok(())
    }

    /// For a yielding share that is too large: the size that its holder must get down to.
    ///
    /// All yielding shares together get half of what is free, so that the others can grow in large steps. They get
    /// at least an eighth of the limit while that is free, since so much fits under the ceiling. With a limit of 800
    /// of which the others need 400, that is 200, or 100 after a recent refusal.
    pub fn must_shrink_to(&self) -> Option<usize> {
        let limit = self.quota.limit();
        let free = limit.saturating_sub(self.quota.needed());
        let wanted = if self.quota.has_refused_lately() { 0 } else { free / 2 };
        let room = wanted.max(limit / 8).min(free);
        let held = self.quota.0.yielding.load(Relaxed);
        // An eighth below the room, so that steady churn does not force a shrink in every round.
        (self.size > 0 && held > room)
            .then(|| (self.size as f64 * room as f64 / held as f64 * 0.875) as usize)
    }

    /// Changes the size without asking: for what is freed, or is held already.
    pub fn resize(&mut self, size: usize) {
        let quota = self.quota.clone();
        self.record(size, &mut quota.growth());
    }

    /// Changes the size, and makes it the usual one at once: for what no refusal could give back.
    pub fn hold(&mut self, size: usize, now: Instant) {
        self.quota.age_last_refusal(now);
        self.settled = Some(SettledSizes { period_start: now, in_this_period: size, in_last_period: size });
        self.resize(size);
    }

    /// Says that the holder has done its job at the present size, which in time makes that its usual size.
    /// The first size is usual at once. Nothing settles while the quota is over its limit.
    pub fn settle(&mut self, now: Instant) {
        self.quota.age_last_refusal(now);
        if self.quota.total() > self.quota.limit() {
            return;
        }
        let size = self.size;
        self.settled = Some(match self.settled {
            Some(sizes) if now.saturating_duration_since(sizes.period_start) < SETTLING_TIME => {
                SettledSizes { in_this_period: sizes.in_this_period.min(size), ..sizes }
            }
            earlier => SettledSizes {
                period_start: now,
                in_this_period: size,
                in_last_period: earlier.map_or(size, |sizes| sizes.in_this_period),
            },
        });
        self.resize(size);
    }

    fn record(&mut self, size: usize, growth: &mut HashMap<usize, usize>) {
        self.quota.0.total.store(self.quota.total() - self.size + size, Relaxed);
        let before = std::mem::replace(&mut self.size, size);
        if self.yields {
            let yielding = &self.quota.0.yielding;
            yielding.store(yielding.load(Relaxed) - before + size, Relaxed);
        } else {
            match size.saturating_sub(self.usual_size()) {
                0 => growth.remove(&self.id),
                grown => growth.insert(self.id, grown),
            };
        }
        self.quota.take_back_what_is_lent();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(quota: &Quota, size: usize, now: Instant) -> Share {
        let mut share = quota.share();
        share.try_resize(size).unwrap();
        share.settle(now);
        share
    }

    #[test]
    fn the_example_at_the_top_holds() {
        let quota = Quota::new(100, 120);
        let now = Instant::now();
        let mut a = settled(&quota, 30, now);
        let mut b = settled(&quota, 30, now);
        assert_eq!(a.try_resize(65), Ok(()));
        assert_eq!(b.try_resize(40), Ok(()));
        assert_eq!(a.try_resize(65), Err(OverQuota));
    }

    #[test]
    fn the_limit_is_exact_and_a_dropped_share_gives_its_part_back() {
        let quota = Quota::new(10, 20);
        let mut share = quota.share();
        assert_eq!([share.try_resize(10), share.try_resize(11)], [Ok(()), Err(OverQuota)]);
        assert_eq!(quota.total(), 10);
        drop(share);
        assert_eq!(quota.total(), 0);
    }

    #[test]
    fn the_share_that_grew_most_is_refused_even_if_it_grew_first() {
        let quota = Quota::new(90, 180);
        let now = Instant::now();
        let [mut large, mut small, mut steady] = [10, 10, 10].map(|size| settled(&quota, size, now));
        large.try_resize(70).unwrap();
        large.settle(now);
        assert_eq!(small.try_resize(11), Ok(()));
        assert_eq!(steady.try_resize(10), Ok(()));
        assert_eq!(large.try_resize(70), Err(OverQuota));
    }

    #[test]
    fn a_size_that_has_lasted_is_never_refused() {
        let quota = Quota::new(90, 180);
        let now = Instant::now();
        let [mut large, mut small] = [10, 10].map(|size| settled(&quota, size, now));
        large.try_resize(80).unwrap();
        large.settle(now + SETTLING_TIME);
        large.settle(now + 2 * SETTLING_TIME);
        assert_eq!(small.try_resize(11), Err(OverQuota));
        assert_eq!(large.try_resize(80), Ok(()));
    }

    #[test]
    fn a_yielding_share_makes_room_instead_of_a_refusal() {
        let quota = Quota::new(800, 1000);
        let mut yielding = quota.yielding_share();
        let mut grower = quota.share();
        yielding.resize(160);
        assert_eq!(yielding.must_shrink_to(), None);
        assert_eq!(grower.try_resize(720), Ok(()));
        assert_eq!(yielding.must_shrink_to(), Some(70));
        assert_eq!(grower.try_resize(801), Err(OverQuota));
    }

    #[test]
    fn a_refusal_is_recent_until_the_settling_time_has_passed() {
        let quota = Quota::new(10, 20);
        let mut share = quota.share();
        assert_eq!(share.try_resize(11), Err(OverQuota));
        let start = Instant::now();
        for (time, is_recent) in
            [(start, true), (start + SETTLING_TIME / 2, true), (start + SETTLING_TIME, false)]
        {
            share.settle(time);
            assert_eq!(quota.has_refused_lately(), is_recent);
        }
    }

    #[test]
    fn nothing_grows_past_the_ceiling() {
        let quota = Quota::new(90, 100);
        let [mut large, mut small] = [quota.share(), quota.share()];
        large.try_resize(90).unwrap();
        assert_eq!([small.try_resize(10), small.try_resize(11)], [Ok(()), Err(OverQuota)]);
    }
}
