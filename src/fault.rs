//! Keeps a lasting fault from being logged again at every scrape.

/// More kinds than this in one outage tell the reader nothing new.
const MAX_KINDS: usize = 8;

/// The state of one thing that can go wrong.
#[derive(Default)]
pub struct Fault {
    /// The messages logged since it last worked, without their digits: line numbers and times vary.
    logged: Vec<String>,
}

impl Fault {
    /// Notes a failure, and says whether it is news.
    pub fn is_new(&mut self, message: &str) -> bool {
        let kind = message.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        let new = self.logged.len() < MAX_KINDS && !self.logged.contains(&kind);
        if new {
            self.logged.push(kind);
        }
        new
    }

    /// Notes a success, and says whether it ends a failure.
    pub fn clear(&mut self) -> bool {
        !std::mem::take(&mut self.logged).is_empty()
    }
}
