//! The clients that wait for a round, and when each must have its response.
//!
//! Clients share fetches, but each gets what it would have got alone: every target that answers within
//! its own time-out.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::response::Outcome;

/// Time-outs that differ by less than this are the same. Two servers of a pair then share one response.
const TOLERANCE: Duration = Duration::from_millis(50);

pub(super) struct Client {
    pub timeout: Duration,
    /// Tells scrapers apart by the time-out that they state. `None` for one that states none, such as `curl`.
    pub scraper: Option<u64>,
    arrived: Instant,
    /// `None` for history, which needs a round and no response.
    reply: Option<oneshot::Sender<Outcome>>,
}

impl Client {
    /// It waits for as long as it has stated, but no longer than `longest`.
    pub fn new(stated: Option<Duration>, longest: Duration) -> (Client, oneshot::Receiver<Outcome>) {
        let (reply, outcome) = oneshot::channel();
        let timeout = stated.map_or(longest, |stated| stated.min(longest));
        let scraper = stated.map(|stated| stated.as_millis() as u64);
        (Client { timeout, scraper, arrived: Instant::now(), reply: Some(reply) }, outcome)
    }

    /// Stands in for a scraper that has stopped asking.
    pub fn for_history(timeout: Duration) -> Client {
        Client { timeout, scraper: None, arrived: Instant::now(), reply: None }
    }

    /// Whether a round whose fetches were given up after so long left out nothing that this client could have.
    pub fn accepts(&self, cut_after: Option<Duration>) -> bool {
        cut_after.is_none_or(|allowed| self.timeout <= allowed + TOLERANCE)
    }

    /// Whether a round that began then is recent enough for it. Its values are never older than its time-out.
    pub fn can_join(&self, started: Instant) -> bool {
        self.arrived < started + self.timeout
    }

    /// A fetch that has run for the client's whole time-out would have failed for it alone, too.
    fn due(&self, fetching_since: Option<Instant>) -> Instant {
        fetching_since.map_or(self.arrived, |since| self.arrived.min(since)) + self.timeout
    }

    pub fn reply(self, outcome: &Outcome) {
        if let Some(reply) = self.reply {
            let _ = reply.send(outcome.clone());
        }
    }
}

/// In the methods, `fetching_since` is when their round began, if clients give up by that.
#[derive(Default)]
pub(super) struct Clients(Vec<Client>);

impl Clients {
    pub fn push(&mut self, client: Client) {
        self.0.push(client);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_only_history(&self) -> bool {
        !self.is_empty() && self.0.iter().all(|client| client.reply.is_none())
    }

    pub fn last_deadline(&self) -> Option<Instant> {
        self.0.iter().map(|client| client.due(None)).max()
    }

    /// `None` if one of them states no time-out, and so waits as long as any can.
    pub fn most_patient_scraper(&self) -> Option<u64> {
        let mut asking = self.0.iter().filter(|client| client.reply.is_some());
        asking.try_fold(0, |longest, client| Some(longest.max(client.scraper?)))
    }

    pub fn next_due(&self, fetching_since: Option<Instant>) -> Option<Instant> {
        self.0.iter().map(|client| client.due(fetching_since)).min()
    }

    /// Removes the clients that can wait no longer.
    pub fn take_due(&mut self, fetching_since: Option<Instant>) -> Clients {
        let soon = Instant::now() + TOLERANCE;
        self.take_if(|client| client.due(fetching_since) <= soon)
    }

    pub fn take_if(&mut self, test: impl Fn(&Client) -> bool) -> Clients {
        Clients(self.0.extract_if(.., |client| test(client)).collect())
    }

    pub fn reply(self, outcome: &Outcome) {
        self.0.into_iter().for_each(|client| client.reply(outcome));
    }
}
