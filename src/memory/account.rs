//! Many small holdings that count as one when the limit looks for whoever grew most.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::limit::MemoryLimit;
use super::quota::{OverQuota, Share};
use crate::sync::lock;

/// One [`Share`] for all things of a kind, such as a job's connections. A flood of them is then one large
/// growth, and is refused before any target is. Clones are the same account.
#[derive(Clone, Debug)]
pub struct Account {
    limit: MemoryLimit,
    share: Arc<Mutex<Share>>,
}

impl Account {
    pub fn new(limit: &MemoryLimit) -> Account {
        Account { limit: limit.clone(), share: Arc::new(Mutex::new(limit.share())) }
    }

    pub fn limit(&self) -> &MemoryLimit {
        &self.limit
    }

    pub fn bytes(&self) -> usize {
        lock(&self.share).size()
    }

    /// As [`Share::settle`]: what the account holds for some minutes no longer counts as growth.
    pub fn settle(&self, now: Instant) {
        lock(&self.share).settle(now);
    }

    /// Asks for room for something that can be refused.
    pub fn try_charge(&self, bytes: usize) -> Result<Charge, OverQuota> {
        let mut share = lock(&self.share);
        let size = share.size() + bytes;
        share.try_resize(size)?;
        Ok(Charge { account: self.clone(), bytes })
    }

    /// Records memory that is held already, or whose amount has another bound.
    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { account: self.clone(), bytes: 0 };
        charge.resize(bytes);
        charge
    }
}

/// One holding of an [`Account`]. Dropping it gives the bytes back.
#[derive(Debug)]
pub struct Charge {
    account: Account,
    bytes: usize,
}

impl Charge {
    pub fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            let mut share = lock(&self.account.share);
            let size = share.size() - self.bytes + bytes;
            share.resize(size);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn charges_that_have_lasted_do_not_excuse_a_smaller_growth() {
        let limit = MemoryLimit::new(256 << 20);
        let account = Account::new(&limit);
        let mut grower = limit.share();
        let start = Instant::now();
        account.settle(start);
        let _connections = account.charge(limit.chargeable() - (1 << 20));
        assert_eq!(grower.try_resize(2 << 20), Ok(()));
        grower.resize(0);
        [5, 10].into_iter().for_each(|minutes| account.settle(start + Duration::from_mins(minutes)));
        assert_eq!(grower.try_resize(2 << 20), Err(OverQuota));
    }

    #[test]
    fn a_flood_of_small_charges_is_refused_before_a_larger_single_one() {
        let limit = MemoryLimit::new(256 << 20);
        let account = Account::new(&limit);
        let flood: Vec<_> = std::iter::from_fn(|| account.try_charge(64 << 10).ok()).collect();
        assert_eq!(account.bytes(), flood.len() << 16);
        assert!(limit.share().try_resize(1 << 20).is_ok());
        drop(flood);
        assert_eq!(limit.charged(), 0);
    }
}
