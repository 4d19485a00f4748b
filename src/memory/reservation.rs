//! Memory for the config and the rules. Once they are loaded no refusal can give it back, so it is asked for first.

use std::fmt;

use bytesize::ByteSize;

use super::limit::MemoryLimit;

/// Dropping it gives the bytes back. The default has no limit.
#[derive(Debug, Default)]
pub struct Reservation {
    limit: MemoryLimit,
    bytes: usize,
}

/// Displays as a sentence that lacks only its subject.
#[derive(Debug)]
pub struct NoRoom {
    needed: usize,
    limit: MemoryLimit,
}

impl Reservation {
    pub fn new(limit: &MemoryLimit) -> Reservation {
        Reservation { limit: limit.clone(), bytes: 0 }
    }

    /// It stops where memory gets tight, so that a config that is refused has cost the running one nothing. But a
    /// small config may go a little over the limit, so that a rule against a flood can be loaded during that flood.
    pub fn grow(&mut self, bytes: usize) -> Result<(), NoRoom> {
        let eighth = self.limit.chargeable() / 8;
        let is_small = self.limit.reserved().saturating_add(bytes) <= 2 * eighth;
        let most = if is_small { 9 * eighth } else { 6 * eighth };
        if bytes > 0 && self.limit.charged().saturating_add(bytes) > most {
            return Err(NoRoom { needed: self.bytes.saturating_add(bytes), limit: self.limit.clone() });
        }
        self.resize(self.bytes + bytes);
        Ok(())
    }

    /// Changes the size without asking, for memory that is held already.
    pub fn resize(&mut self, bytes: usize) {
        self.limit.quota().change_reservation(self.bytes, bytes);
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "would take the process over {}: ", self.limit)?;
        write!(f, "there is no room for {} beside what is loaded already", ByteSize(self.needed as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_one_needs_free_memory_and_a_small_one_fits_even_when_there_is_none() {
        let limit = MemoryLimit::new(256 << 20);
        let eighth = limit.chargeable() / 8;
        let mut reservation = Reservation::new(&limit);
        assert!(reservation.grow(6 * eighth).is_ok() && reservation.grow(1).is_err());
        assert!(limit.share().try_resize(2 * eighth + 8).is_err(), "scrapes cannot have what is reserved");
        drop(reservation);
        assert_eq!(limit.charged(), 0);

        let mut flood = limit.share();
        flood.resize(limit.chargeable());
        let mut small = Reservation::new(&limit);
        assert!(small.grow(eighth).is_ok() && Reservation::new(&limit).grow(1).is_err());
    }
}
