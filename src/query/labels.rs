//! Answers `labels`, `label/NAME/values` and `series`: history's lists for our jobs, and the store's for the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::api::{Context, Outcome};
use super::error::ApiError;
use super::reply::{Annotations, Data, Reply};
use super::route::{InStore, Source};
use super::source::{Readers, forces_history};
use super::store::Parameters;
use super::threads::{Turn, run_blocking, take_turns};
use super::verdict::{Question, Verdicts};
use crate::history::{Listing, Query, TimeRange, Timestamp};
use crate::memory::{Priority, SpareShare};
use crate::model::{BOUND_LABELS, Labels, NAME_LABEL};
use crate::promql::{EvalError, Matcher, Operator, SeriesLabels, Steps, label_name, parse, selector_text};
use crate::query_check::needs::{LabelSet, Need};
use crate::rules::OTHER;

/// VictoriaMetrics lists series by the day.
const LISTED_TOGETHER: Duration = Duration::from_hours(24);
/// VictoriaMetrics refuses a query of over 16 KiB.
const MAX_SELECTOR_BYTES: usize = 15 << 10;

#[derive(Clone)]
pub enum Call {
    LabelNames,
    LabelValues(String),
    Series,
}

struct Plan {
    call: Call,
    selectors: Vec<Vec<Matcher>>,
    range: TimeRange,
    verdicts: Verdicts,
    /// `None` if history has nothing of the range.
    in_history: Option<TimeRange>,
    /// The part of the range before history.
    older: Option<TimeRange>,
}

pub async fn answer(context: Arc<Context>, call: Call) -> Result<Outcome, ApiError> {
    let limit = context.request.limit()?;
    let planner = context.clone();
    let plan = run_blocking(move || Plan::new(&planner, call)).await?;
    if plan.verdicts.jobs.is_empty() {
        return Ok(Outcome::Forwarded(
            Source::Stored,
            context.store()?.forward(&context.request, None).await?,
        ));
    }
    let mut reply = take_turns(move |turn| plan.list(&context, turn, limit)).await?;
    reply.truncate(limit);
    Ok(Outcome::Reply(reply))
}

impl Plan {
    fn new(context: &Context, call: Call) -> Result<Plan, ApiError> {
        let range = context.request.range()?;
        let mut texts = Vec::from_iter(context.request.all("match[]").map(str::to_owned));
        let (listed, labels) = match &call {
            Call::Series if texts.is_empty() => {
                return Err(ApiError::BadData("no match[] parameter provided".to_owned()));
            }
            Call::LabelValues(label) => (label.as_str(), LabelSet::only([label])),
            Call::LabelNames | Call::Series => (NAME_LABEL, LabelSet::all()),
        };
        if texts.is_empty() {
            texts.push(format!("{{{}!=\"\"}}", label_name(listed)));
        }
        let mut verdicts = Verdicts::unaffected();
        let mut selectors = Vec::new();
        for text in &texts {
            let tree = parse(text).map_err(|mistake| ApiError::invalid("match[]", mistake.message))?;
            let selector = tree
                .as_selector()
                .filter(|selector| selector.range.is_none() && selector.modifiers.is_empty());
            selectors.push(
                selector
                    .ok_or_else(|| ApiError::invalid("match[]", "it is not a selector"))?
                    .matchers_with_name(),
            );
            if context.store.is_some() {
                let need = Need::listing(labels.clone());
                verdicts.add(&Question { text, tree: &tree, need, range, may_be_rewritten: false }, context);
            }
        }
        if context.store.is_none() || selectors.iter().any(|matchers| forces_history(matchers)) {
            context.check_has_history()?;
            verdicts.jobs = (0..context.jobs.len()).collect();
            return Ok(Plan { call, selectors, range, verdicts, in_history: Some(range), older: None });
        }
        let start = if verdicts.history_can_answer { context.history_start(&verdicts.jobs) } else { None };
        let (in_history, older) = match start {
            Some(start) if start <= range.start => (Some(range), None),
            Some(start) if start <= range.end => (
                Some(TimeRange { start, ..range }),
                Some(TimeRange { end: start - Duration::from_millis(1), ..range }),
            ),
            _ => (None, Some(range)),
        };
        Ok(Plan { call, selectors, range, verdicts, in_history, older })
    }

    fn list(&self, context: &Context, turn: &Turn, limit: usize) -> Result<Reply, ApiError> {
        let mut lists = Lists {
            call: &self.call,
            context,
            turn,
            texts: IndexSet::default(),
            series: IndexSet::default(),
            annotations: Annotations::default(),
            memory: context.memory.spare_share(Priority::Low),
            bytes: 0,
        };
        let mut source = Source::Stored;
        let mut in_store = Vec::new();
        if let Some(range) = self.in_history {
            let readers = Readers::open(context, &self.verdicts.jobs, turn)?;
            for matchers in &self.selectors {
                let place = readers.place(matchers, range)?;
                for (job, reader) in place.histories.iter().map(|&position| &readers.all[position]) {
                    source = Source::History;
                    let mut outcome = Ok(());
                    let query = Query::of_matchers(matchers, range);
                    reader.borrow_mut().list(&query, self.listing(), &job.stored.labels, &mut |labels| {
                        outcome = lists.add(labels);
                        outcome.is_ok() && lists.series.len() <= limit
                    })?;
                    outcome?;
                }
                in_store.extend(place.in_store.into_iter().map(|matchers| (matchers, place.store_had_none)));
            }
            lists.annotations.add(readers.warnings(), Vec::new());
        }
        match lists.add_stored(in_store.iter().map(|(matchers, _)| matchers), self.range) {
            Err(ApiError::StoreIsDown(cause)) if in_store.iter().all(|(_, had_none)| *had_none) => {
                lists.annotations.add_store_is_down(&cause)
            }
            outcome => outcome?,
        }
        if let Some(older) = self.older {
            self.add_older(&mut lists, older)?;
            if self.verdicts.history_can_answer && (source == Source::History || self.in_history.is_none()) {
                source = Source::HistoryAndStored;
            }
        }
        Ok(lists.into_reply(source))
    }

    fn listing(&self) -> Listing<'_> {
        match &self.call {
            Call::LabelValues(label) if label == NAME_LABEL => Listing::Names,
            Call::LabelValues(label) if BOUND_LABELS.contains(&label.as_str()) => Listing::Series,
            Call::LabelValues(label) => Listing::Values(label),
            Call::LabelNames => Listing::LabelNames,
            Call::Series => Listing::Series,
        }
    }

    fn add_older(&self, lists: &mut Lists, older: TimeRange) -> Result<(), ApiError> {
        // The store has scraped promprune only since history began, so this must not reach over that moment.
        let judged = TimeRange { end: older.end - Duration::from_secs(2), ..older };
        let in_store =
            self.verdicts.timeline.during(TimeRange { start: judged.start.min(judged.end), ..judged });
        if let InStore::Differs(difference) = &in_store {
            let before =
                if self.in_history.is_some() { format!("before {}, ", older.end) } else { String::new() };
            lists
                .annotations
                .add(vec![format!("{before}this is not the raw answer: {}", difference.reason)], Vec::new());
        }
        // A store lists by the block or by the day, which would bring in what the rules have made since.
        let is_just_before_adoption = |&job: &usize| {
            let since = lists.context.jobs[job].stored.raw_until();
            in_store == InStore::Raw && since.is_some_and(|since| since <= older.end + LISTED_TOGETHER)
        };
        let needs_samples = !matches!(in_store, InStore::Differs(_))
            && (self.in_history.is_some() || self.verdicts.jobs.iter().any(is_just_before_adoption));
        match &self.call {
            Call::LabelValues(label) => lists.add_older_values(&self.selectors, label, older, needs_samples),
            Call::LabelNames if needs_samples => lists.add_names_with_samples(&self.selectors, older),
            Call::Series if needs_samples => lists.add_series_with_samples(&self.selectors, older),
            _ => lists.add_stored(self.selectors.iter(), older),
        }
    }
}

/// The answer so far.
struct Lists<'a> {
    call: &'a Call,
    context: &'a Context,
    turn: &'a Turn,
    /// Both keep the order in which they came. That is nearly sorted, which makes sorting them cheap.
    texts: IndexSet<Box<str>, RandomState>,
    series: IndexSet<SeriesLabels, RandomState>,
    annotations: Annotations,
    memory: SpareShare,
    bytes: usize,
}

impl Lists<'_> {
    fn add(&mut self, labels: SeriesLabels) -> Result<(), ApiError> {
        match self.call {
            Call::LabelValues(label) => self.add_text(labels.get(label)),
            Call::LabelNames => {
                labels.iter().chain([(NAME_LABEL, "")]).try_for_each(|(label, _)| self.add_text(label))
            }
            Call::Series => {
                let bytes = 2 * labels.bytes();
                if self.series.insert(labels) { self.charge(bytes) } else { Ok(()) }
            }
        }
    }

    fn add_text(&mut self, text: &str) -> Result<(), ApiError> {
        if text.is_empty() || self.texts.contains(text) {
            return Ok(());
        }
        self.texts.insert(text.into());
        self.charge(text.len() + 64)
    }

    fn charge(&mut self, bytes: usize) -> Result<(), ApiError> {
        const STEP: usize = 64 << 10;
        self.bytes += bytes;
        if self.bytes <= self.memory.size() {
            return Ok(());
        }
        let limit = (self.context.memory.bytes() / 4).min(1 << 30);
        if self.bytes > limit {
            return Err(EvalError::TooLarge { limit }.into());
        }
        self.memory.try_resize(self.bytes + STEP).map_err(|_| ApiError::no_memory(&self.context.memory))
    }

    fn add_stored<'m>(
        &mut self,
        selectors: impl Iterator<Item = &'m Vec<Matcher>>,
        range: TimeRange,
    ) -> Result<(), ApiError> {
        if let Call::Series = self.call {
            let all: Vec<BTreeMap<String, String>> = self.ask(selectors, range)?.unwrap_or_default();
            return all
                .into_iter()
                .try_for_each(|labels| self.add(SeriesLabels::from(&Labels::from_iter(labels))));
        }
        let all: Vec<String> = self.ask(selectors, range)?.unwrap_or_default();
        all.iter().try_for_each(|text| self.add_text(text))
    }

    /// The same call to the store, with other selectors and times. `None` if there are no selectors.
    fn ask<'m, T: serde::de::DeserializeOwned>(
        &mut self,
        selectors: impl Iterator<Item = &'m Vec<Matcher>>,
        range: TimeRange,
    ) -> Result<Option<T>, ApiError> {
        let mut parameters: Parameters =
            selectors.map(|matchers| ("match[]", selector_text("", matchers))).collect();
        if parameters.is_empty() {
            return Ok(None);
        }
        let times = [("start", range.start), ("end", range.end)].into_iter();
        let given = times.filter(|(_, time)| ![TimeRange::ALL.start, TimeRange::ALL.end].contains(time));
        parameters.extend(given.map(|(name, time)| (name, time.seconds().to_string())));
        let request = &self.context.request;
        let stored = self.turn.wait_for(self.context.store()?.ask(request, &request.path, &parameters))?;
        let list = stored.parse()?;
        self.annotations.add(stored.warnings, stored.infos);
        Ok(list)
    }

    fn add_older_values(
        &mut self,
        selectors: &[Vec<Matcher>],
        label: &str,
        range: TimeRange,
        needs_samples: bool,
    ) -> Result<(), ApiError> {
        let mut values: Vec<String> = self.ask(selectors.iter(), range)?.unwrap_or_default();
        values.retain(|value| value != OTHER && !self.texts.contains(value.as_str()));
        if values.is_empty() || !needs_samples {
            return values.iter().try_for_each(|value| self.add_text(value));
        }
        let narrowing = [Matcher::one_of(label, Operator::Matches, values)];
        let grouping = format!("group by ({})", label_name(label));
        let found = self.with_samples(selectors, &narrowing, &grouping, range)?;
        found.into_iter().try_for_each(|labels| self.add(labels))
    }

    fn add_names_with_samples(
        &mut self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<(), ApiError> {
        let names: Vec<String> = self.ask(selectors.iter(), range)?.unwrap_or_default();
        for name in names {
            let narrowing = [Matcher::one_of(&name, Operator::NotMatches, [""])];
            if !self.texts.contains(name.as_str())
                && !self.with_samples(selectors, &narrowing, "group", range)?.is_empty()
            {
                self.add_text(&name)?;
            }
        }
        Ok(())
    }

    fn add_series_with_samples(
        &mut self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<(), ApiError> {
        let listed: Vec<BTreeMap<String, String>> = self.ask(selectors.iter(), range)?.unwrap_or_default();
        let listed = listed.into_iter().map(|labels| SeriesLabels::from(&Labels::from_iter(labels)));
        let new = Vec::from_iter(listed.filter(|labels| !self.series.contains(labels)));
        if new.is_empty() {
            return Ok(());
        }
        let names = BTreeSet::from_iter(new.iter().flat_map(|labels| labels.iter()).map(|(name, _)| name));
        let narrowing = Vec::from_iter(names.into_iter().map(|name| {
            Matcher::one_of(
                name,
                Operator::Matches,
                BTreeSet::from_iter(new.iter().map(|labels| labels.get(name))),
            )
        }));
        let found = self.with_samples(selectors, &narrowing, "", range)?;
        found.into_iter().try_for_each(|labels| self.add(labels))
    }

    /// The store's series that have a sample in the range, as `aggregation` leaves them. `narrowing` only spares the
    /// store work, so a matcher that would make the query too long is left out.
    fn with_samples(
        &self,
        selectors: &[Vec<Matcher>],
        narrowing: &[Matcher],
        aggregation: &str,
        range: TimeRange,
    ) -> Result<Vec<SeriesLabels>, ApiError> {
        const LONGEST: Duration = Duration::from_hours(365 * 24);
        let length = range.end.since(range.start).clamp(Duration::from_millis(1), LONGEST).as_millis();
        let mut found = Vec::new();
        for matchers in selectors {
            let mut matchers = Vec::from_iter(matchers);
            for matcher in narrowing {
                matchers.push(matcher);
                if selector_text("", &matchers).len() > MAX_SELECTOR_BYTES {
                    matchers.pop();
                }
            }
            let query = format!("{aggregation}(last_over_time({}[{length}ms]))", selector_text("", matchers));
            let Timestamp(end) = range.end;
            let stored = self.turn.wait_for(self.context.store()?.evaluate(
                &self.context.request,
                &query,
                Steps::instant(end)?,
            ))?;
            found.extend(stored.series()?.into_iter().map(|series| series.labels));
        }
        Ok(found)
    }

    fn into_reply(self, source: Source) -> Reply {
        let data = if let Call::Series = self.call {
            let mut series = Vec::from_iter(self.series);
            series.sort();
            Data::Series(series)
        } else {
            let mut texts = Vec::from_iter(self.texts);
            texts.sort();
            Data::Texts(texts)
        };
        Reply { source, data, annotations: self.annotations, memory: vec![self.memory] }
    }
}
