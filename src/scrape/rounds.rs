//! The rounds that a scrape loop has open, and the clients that wait for each.
//!
//! Usually there is one. Rounds overlap when a slow target holds one open for a patient client:
//!
//! - A client whose time is up leaves with a copy of the round, and the fetches go on for the others.
//! - A client that comes when the round is older than its time-out gets a new one, which shares the slow fetch.
//!
//! Either way a round keeps what it has read, so no client changes the answer of another.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::clients::{Client, Clients};
use super::fetch::{FetchContext, Fetcher};
use super::response::Failure;
use super::round::{EndedFetch, Round};
use crate::engine::Engine;

#[derive(Default)]
pub(super) struct Rounds {
    /// Oldest first.
    open: Vec<OpenRound>,
    tasks: JoinSet<EndedFetch>,
}

pub(super) struct OpenRound {
    pub round: Round,
    pub clients: Clients,
    /// How long it had run, once its clients can wait no longer.
    pub cut_after: Option<Duration>,
}

impl OpenRound {
    fn is_in_background(&self) -> bool {
        self.round.spec().interval.is_some()
    }

    fn fetching_since(&self) -> Option<Instant> {
        (!self.is_in_background()).then_some(self.round.started)
    }
}

impl Rounds {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn has_one_as_old_as(&self, round: &Round) -> bool {
        self.open.iter().any(|open| open.round.started <= round.started)
    }

    /// Has the client wait for the newest round, or gives it back if it needs a new one.
    pub fn join(&mut self, client: Client, fetchers: &Arc<[Arc<Fetcher>]>) -> Result<(), Client> {
        match self.open.last_mut() {
            Some(open)
                if open.is_in_background()
                    || (open.round.is_of(fetchers) && client.can_join(open.round.started)) =>
            {
                open.clients.push(client);
                Ok(())
            }
            _ => Err(client),
        }
    }

    pub fn start(
        &mut self,
        context: FetchContext,
        engine: &mut Engine,
        fetchers: &Arc<[Arc<Fetcher>]>,
        clients: Clients,
    ) {
        let previous = self.open.last().map(|open| &open.round);
        let round = Round::start(context, engine, fetchers, previous, &mut self.tasks);
        self.open.push(OpenRound { round, clients, cut_after: None });
    }

    /// Waits until a round's fetches have ended or a client's time is up. It is safe to give up waiting.
    pub async fn next_to_end(&mut self) -> OpenRound {
        loop {
            if let Some(at) = self.open.iter().position(|open| !open.round.is_fetching()) {
                return self.open.remove(at);
            }
            let due =
                |(at, open): (usize, &OpenRound)| Some((open.clients.next_due(open.fetching_since())?, at));
            let next_due = self.open.iter().enumerate().filter_map(due).min();
            let time_is_up = async {
                let Some((time, at)) = next_due else { return std::future::pending().await };
                sleep_until(time).await;
                at
            };
            tokio::select! {
                biased;
                _ = self.collect_one() => {}
                at = time_is_up => {
                    if let Some(ended) = self.cut_short(at) {
                        return ended;
                    }
                }
            }
        }
    }

    /// Takes the clients whose time is up out of a round. A background round has nothing for them.
    fn cut_short(&mut self, at: usize) -> Option<OpenRound> {
        let open = &mut self.open[at];
        let clients = open.clients.take_due(open.fetching_since());
        if open.is_in_background() {
            let cause = "the first background scrape has not ended yet";
            clients.reply(&Err(Failure::TimedOut(cause.to_owned())));
            return None;
        }
        let round = if open.clients.is_empty() { self.open.remove(at).round } else { open.round.clone() };
        Some(OpenRound { cut_after: Some(round.started.elapsed()), round, clients })
    }

    /// Ends the fetches that only this round waits for, so that each says what it was doing and keeps its cache.
    pub async fn end_fetches_of(&mut self, round: &mut Round) {
        round.cancel_own_fetches();
        while let mut ending @ 1.. = round.ending_fetches() {
            while ending > 0 {
                ending -= usize::from(round.note(&self.collect_one().await));
            }
        }
    }

    /// Waits for a fetch to end, and gives its result to the open rounds that have it.
    async fn collect_one(&mut self) -> EndedFetch {
        let ended = match self.tasks.join_next().await {
            Some(Ok(ended)) => ended,
            Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // Nothing runs, or the runtime is stopping and this task is next.
            _ => std::future::pending().await,
        };
        for open in &mut self.open {
            open.round.note(&ended);
        }
        ended
    }
}
