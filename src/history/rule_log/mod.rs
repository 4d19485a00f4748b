//! Which rules were in force for a job at each time. It keeps texts with their times, and does not read them.
//!
//! An empty text says that the rules are not known. That is so before the first file, while history is off, and while
//! the rules keep changing. The files outlive retention, since Prometheus keeps what the rules made for longer.

mod files;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::warn;

use self::files::Fingerprint;
pub use self::files::{RuleFileName, RuleFiles};
use super::time::{TimeRange, Timestamp};
use crate::sync::lock;

/// After this many files in a day, a text is written only once it has lasted for `SETTLING_TIME`.
const MAX_FILES_A_DAY: usize = 24;
const SETTLING_TIME: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How often the files are compared with what is in force. A write may have failed, or a replica's file have come.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub struct RuleLog {
    job: String,
    files: RuleFiles,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Change>,
    /// The earliest change that has not reached the files.
    unsaved_since: Option<Timestamp>,
    last_check: Option<Timestamp>,
    is_saving: bool,
    is_failing: bool,
}

#[derive(Clone)]
struct Change {
    name: RuleFileName,
    text: Arc<str>,
}

impl Change {
    fn new(since: Timestamp, text: Arc<str>) -> Change {
        Change { name: RuleFileName { since, content: Fingerprint::of(text.as_bytes()) }, text }
    }

    fn to_unknown(since: Timestamp) -> Change {
        Change::new(since, "".into())
    }
}

/// A time in which the rules did not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RulePeriod {
    pub range: TimeRange,
    /// For [`RuleLog::text`]. `None` if the rules are not known.
    pub rules: Option<RuleFileName>,
}

impl RuleLog {
    /// Does not touch the disk.
    pub fn new(job: &str, job_directory: &Path) -> RuleLog {
        RuleLog { job: job.to_owned(), files: RuleFiles::new(job_directory), state: Mutex::default() }
    }

    /// Says what is in force for a round. It does not wait: any write is left to a thread.
    pub fn note(self: &Arc<Self>, time: Timestamp, text: &Arc<str>) {
        if !self.note_in_memory(time, text) {
            return;
        }
        let log = self.clone();
        if std::thread::Builder::new().name("history-rules".to_owned()).spawn(move || log.save()).is_err() {
            lock(&self.state).is_saving = false;
        }
    }

    /// Whether the caller is to [`save`](RuleLog::save).
    fn note_in_memory(&self, time: Timestamp, text: &Arc<str>) -> bool {
        let mut state = lock(&self.state);
        let is_same = |current: &Change| Arc::ptr_eq(&current.text, text) || current.text == *text;
        let has_changed = !state.current.as_ref().is_some_and(is_same);
        if has_changed {
            state.current = Some(Change::new(time, text.clone()));
            state.unsaved_since.get_or_insert(time);
        }
        let is_recent = |last: Timestamp| time.since(last).max(last.since(time)) < CHECK_INTERVAL;
        let is_settled = text.is_empty() && state.unsaved_since.is_none();
        if !has_changed && (is_settled || state.last_check.is_some_and(is_recent)) {
            return false;
        }
        state.last_check = Some(time);
        !std::mem::replace(&mut state.is_saving, true)
    }

    fn save(&self) {
        let mut state = lock(&self.state);
        while let (Some(current), Some(now)) = (state.current.clone(), state.last_check) {
            let unsaved_since = state.unsaved_since.take();
            drop(state);
            let outcome = self.write_changes(&current, unsaved_since, now);
            state = lock(&self.state);
            let was_failing = std::mem::replace(&mut state.is_failing, outcome.is_err());
            match outcome {
                Ok(since) => {
                    if let Some(saved) = state.current.as_mut().filter(|newest| newest.name == current.name) {
                        saved.name.since = since;
                    }
                }
                Err(error) => {
                    if !was_failing && !current.text.is_empty() {
                        warn!(job = self.job, "history cannot record which rules are in force: {error}");
                    }
                    state.unsaved_since = unsaved_since.or(state.unsaved_since);
                    break;
                }
            }
            if state.unsaved_since.is_none() {
                break;
            }
        }
        state.is_saving = false;
    }

    /// Gives the time from which `current` counts.
    fn write_changes(
        &self,
        current: &Change,
        unsaved_since: Option<Timestamp>,
        now: Timestamp,
    ) -> io::Result<Timestamp> {
        // A text that came and went before it could be written.
        if let Some(since) = unsaved_since
            && since < current.name.since
        {
            self.write_unless_in_force(&Change::to_unknown(since), now)?;
        }
        self.write_unless_in_force(current, now)
    }

    fn write_unless_in_force(&self, change: &Change, now: Timestamp) -> io::Result<Timestamp> {
        let mut names = self.files.list()?;
        // After the clock has stepped back, there may be files of a time that has yet to come.
        names.retain(|name| name.since <= now);
        let in_force = names.last().copied().unwrap_or(Change::to_unknown(Timestamp(0)).name);
        if in_force.content == change.name.content {
            return Ok(change.name.since);
        }
        let is_unknown = in_force.content.is_empty();
        // A later file is that of another replica, which has served the job in the meantime.
        let mut since = if in_force.since > change.name.since { now } else { change.name.since };
        if since == in_force.since && !is_unknown {
            since = since + Duration::from_millis(1);
        }
        let files_today = names.iter().filter(|name| now.since(name.since) < DAY).count();
        let must_settle = files_today >= MAX_FILES_A_DAY && now.since(since) < SETTLING_TIME;
        if !(must_settle && is_unknown) {
            let written =
                if must_settle { Change::to_unknown(since) } else { Change::new(since, change.text.clone()) };
            self.files.add(written.name, written.text.as_bytes())?;
        }
        Ok(since)
    }

    /// Periods that follow each other and fill `range`. It waits for the disk.
    pub fn periods(&self, range: TimeRange) -> io::Result<Vec<RulePeriod>> {
        let state = lock(&self.state);
        let unsaved = state.unsaved_since.map(|since| Change::to_unknown(since).name);
        let mut names = Vec::from_iter(state.current.iter().map(|current| current.name).chain(unsaved));
        drop(state);
        names.extend(self.files.list()?);
        names.sort();

        let mut periods = vec![RulePeriod { range, rules: None }];
        for name in names.into_iter().take_while(|name| name.since <= range.end) {
            let start = name.since.max(range.start);
            periods.pop_if(|last| last.range.start == start);
            let rules = (!name.content.is_empty()).then_some(name);
            match periods.last_mut() {
                Some(last) if last.rules.map(|name| name.content) == rules.map(|name| name.content) => {
                    last.range.end = range.end;
                    continue;
                }
                Some(last) => last.range.end = start - Duration::from_millis(1),
                None => {}
            }
            periods.push(RulePeriod { range: TimeRange { start, end: range.end }, rules });
        }
        Ok(periods)
    }

    /// It may wait for the disk.
    pub fn text(&self, rules: RuleFileName) -> io::Result<Arc<str>> {
        let current = lock(&self.state).current.clone();
        match current {
            Some(current) if current.name.content == rules.content => Ok(current.text),
            _ => Ok(String::from_utf8(self.files.read(rules)?).map_err(io::Error::other)?.into()),
        }
    }
}
