//! Takes one label set through the rules and writes down its route. This is the slow path: selectors and
//! regexes run here, at most once for each label set and class.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use smallvec::SmallVec;
use typed_index_collections::TiVec;

use super::relabelling::{UnknownJob, relabel};
use super::router::{NameInfo, Router};
use super::steps::{Effect, Output, OutputKey, OutputKeys, Slot, Step, StepId, Steps, TopId};
use super::target_labels::TargetLabels;
use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::paged_map::{Cursor, PagedMap};
use crate::exposition::reader::RawLabelsId;
use crate::model::{Labels, NAME_LABEL};
use crate::rules::{Action, Aggregate, OTHER, Progress, RuleId, Writer};
use crate::sync::lock;

#[derive(Default)]
pub struct Route {
    pub steps: Steps,
    pub labels: TiVec<Slot, OutputLabels>,
    /// By how much the table of labels has grown for it.
    pub new_label_bytes: usize,
}

/// The labels of the group that an aggregate puts a series in.
#[derive(Clone, Copy)]
pub enum Grouped {
    Plain(OutputLabels),
    /// As in [`Effect::AccumulateTop`]. What `always` selects is not ranked, nor is what an earlier promprune has
    /// folded already.
    Top {
        other: OutputLabels,
        candidate: OutputLabels,
        folded: OutputLabels,
        is_ranked: bool,
        is_always_named: bool,
    },
}

/// What each aggregate that relabels has made of raw labels.
#[derive(Default)]
pub struct KnownGroups {
    by_rule: HashMap<RuleId, PagedMap<Grouped>>,
    bytes: usize,
}

impl KnownGroups {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, rule: RuleId, id: RawLabelsId) -> Option<Grouped> {
        self.by_rule.get(&rule)?.get(id, &mut Cursor::default())
    }

    fn insert(&mut self, rule: RuleId, id: RawLabelsId, grouped: Grouped) {
        let map = self.by_rule.entry(rule).or_default();
        let bytes_before = map.bytes();
        map.insert(id, grouped);
        self.bytes += map.bytes() - bytes_before;
    }
}

/// The labels of a series' own group under `top`, from the three that its route has.
pub fn unfolded(
    table: &mut LabelTable,
    other: OutputLabels,
    candidate: OutputLabels,
    folded: OutputLabels,
) -> OutputLabels {
    let mut labels = table.texts().labels(other).to_static();
    for own in [candidate, folded].map(|own| table.texts().labels(own)) {
        for (name, value) in own.iter() {
            if !labels.get(name).is_empty() {
                labels.set(name.to_owned(), value.to_owned());
            }
        }
    }
    table.intern(&labels, |_| true)
}

/// The name and the labels of the series as it reached each step.
pub(super) type Trace = TiVec<StepId, (String, Labels<'static>)>;

/// All that an evaluation reads and adds to.
pub struct Evaluation<'a> {
    pub router: &'a Router,
    pub target: &'a TargetLabels,
    pub info: &'a NameInfo,
    pub keys: &'a mut OutputKeys,
    pub table: &'a Mutex<LabelTable>,
    /// The id of the raw labels, and what aggregates that relabel have made of each id so far. Several classes
    /// meet one rule with one label set, and its regexes need run only once.
    pub grouped: Option<(RawLabelsId, &'a mut KnownGroups)>,
}

impl<'a> Evaluation<'a> {
    pub fn route(self, scraped: &'a Labels<'a>) -> Result<Route, UnknownJob> {
        self.run(scraped, None)
    }

    pub(super) fn run(
        self,
        scraped: &'a Labels<'a>,
        trace: Option<&'a mut Trace>,
    ) -> Result<Route, UnknownJob> {
        let mut labels = self.target.attach(scraped);
        let job = self.target.implied.get("job");
        let implied_job =
            (self.router.reads_job && !job.is_empty() && labels.get("job").is_empty()).then_some(job);
        if let Some(job) = implied_job {
            labels.to_mut().set("job", job);
        }
        let mut run =
            Run { with: self, scraped, attached: &labels, implied_job, route: Route::default(), trace };
        let series = RelabelledSeries { labels: Cow::Borrowed(&*labels), renamed: None };
        for &top in &run.with.info.class.key.tops {
            run.rank(top, series.clone())?;
        }
        run.apply_rules(series, None, Progress::default())?;
        Ok(run.route)
    }
}

/// A series between two rules.
#[derive(Clone)]
struct RelabelledSeries<'a> {
    /// Borrowed until a relabel rule has run.
    labels: Cow<'a, Labels<'a>>,
    /// Set while the name differs from the scraped one.
    renamed: Option<Arc<NameInfo>>,
}

struct Run<'a, 'b> {
    with: Evaluation<'a>,
    scraped: &'b Labels<'b>,
    /// The labels as the first rule sees them.
    attached: &'b Labels<'b>,
    /// A `job` that the rules see, and that is served only if they change it.
    implied_job: Option<&'b str>,
    route: Route,
    trace: Option<&'a mut Trace>,
}

impl<'a, 'b> Run<'a, 'b> {
    /// Adds a step for each rule after `after` that matches. `progress` is what holds whatever the value.
    fn apply_rules(
        &mut self,
        mut series: RelabelledSeries<'b>,
        mut after: Option<RuleId>,
        mut progress: Progress<'a>,
    ) -> Result<(), UnknownJob> {
        while let Some(id) = self.next_rule(&series, after) {
            after = Some(id);
            let rule = self.with.router.plan.rule(id);
            let (effect, relabelled) = match &rule.action {
                Action::Relabel(_) => (Effect::Nothing, self.relabel(id, &series)?),
                Action::Keep if progress.applies(rule) => (self.serve(&series), None),
                Action::Aggregate(aggregate) if progress.applies(rule) => {
                    (self.accumulate(id, aggregate, &series)?, None)
                }
                _ => (Effect::Nothing, None),
            };
            let drops = matches!(rule.action, Action::Relabel(_)) && relabelled.is_none();
            let step = self.push(Step { writer: Writer::Rule(id), effect, otherwise: None, drops }, &series);
            if rule.condition.is_some() {
                // The labels now depend on the value, so the route forks.
                if let Some(relabelled) = relabelled {
                    self.apply_rules(relabelled, after, progress)?;
                }
                self.route.steps.list[step].otherwise = Some(self.route.steps.list.next_key());
                continue;
            }
            if drops {
                return Ok(());
            }
            let Some(next) = progress.after(rule) else { return Ok(()) };
            (series, progress) = (relabelled.unwrap_or(series), next);
        }
        let effect = if progress.passes_through() { self.serve(&series) } else { Effect::Nothing };
        self.push(Step { writer: Writer::PassThrough, effect, otherwise: None, drops: false }, &series);
        Ok(())
    }

    fn push(&mut self, step: Step, series: &RelabelledSeries) -> StepId {
        if let Some(trace) = &mut self.trace {
            let name = &series.renamed.as_deref().unwrap_or(self.with.info).name;
            trace.push((name.to_string(), series.labels.to_static()));
        }
        self.route.steps.list.push_and_get_key(step)
    }

    fn info<'s>(&'s self, series: &'s RelabelledSeries) -> &'s NameInfo {
        series.renamed.as_deref().unwrap_or(self.with.info)
    }

    fn next_rule(&self, series: &RelabelledSeries, after: Option<RuleId>) -> Option<RuleId> {
        self.info(series).class.next_rule(&self.with.router.rules, &series.labels, after)
    }

    /// `None` if the rule's steps drop the series.
    fn relabel(
        &self,
        rule: RuleId,
        series: &RelabelledSeries<'b>,
    ) -> Result<Option<RelabelledSeries<'b>>, UnknownJob> {
        let Evaluation { router, target, info, .. } = self.with;
        let mut labels = series.labels.with_room_for(1);
        labels.set(NAME_LABEL, self.info(series).name.to_string());
        let is_kept = relabel(router.plan.rule(rule), &mut labels, info.role, &target.implied)?;
        if !is_kept {
            return Ok(None);
        }
        Ok(labels.remove(NAME_LABEL).map(|name| RelabelledSeries {
            labels: Cow::Owned(labels),
            renamed: (name != *info.name).then(|| router.name_info(&name, info.role)),
        }))
    }

    /// Whether the label is served with this value, as far as the target decides.
    fn is_served(&self, name: &str, labels: &Labels) -> bool {
        name != "job" || self.implied_job != Some(labels.get(name))
    }

    fn with_table<T>(&mut self, intern: impl FnOnce(&Self, &mut LabelTable) -> T) -> T {
        let mut table = lock(self.with.table);
        let bytes_before = table.bytes();
        let interned = intern(self, &mut table);
        self.route.new_label_bytes += table.bytes() - bytes_before;
        interned
    }

    fn serve(&mut self, series: &RelabelledSeries) -> Effect {
        let labels = self.with_table(|run, table| {
            table.intern(&series.labels, |name| run.is_served(name, &series.labels))
        });
        // Equal labels share a slot, which shows when a series would be served twice.
        let served = self.route.steps.list.iter().filter_map(|step| match step.effect {
            Effect::Serve(output) => Some(output.labels),
            _ => None,
        });
        let earlier = served.into_iter().find(|&slot| self.route.labels[slot] == labels);
        let key = self.with.keys.id(self.output_key(series, series));
        Effect::Serve(Output {
            key,
            labels: earlier.unwrap_or_else(|| self.route.labels.push_and_get_key(labels)),
        })
    }

    fn accumulate(
        &mut self,
        rule: RuleId,
        aggregate: &Aggregate,
        series: &RelabelledSeries<'b>,
    ) -> Result<Effect, UnknownJob> {
        let Some((grouped, key)) = self.relabel_and_group(rule, aggregate, series)? else {
            return Ok(Effect::Nothing);
        };
        let key = self.with.keys.id(OutputKey { aggregate: Some(rule), relabelled: false, ..key });
        let mut slot = |labels| self.route.labels.push_and_get_key(labels);
        Ok(match grouped {
            Grouped::Plain(labels) => Effect::Accumulate(Output { key, labels: slot(labels) }),
            Grouped::Top { other, candidate, folded, is_always_named, .. } => Effect::AccumulateTop {
                top: (self.with.router.tops.position(|(top, _)| Some(top) == aggregate.top.as_ref()))
                    .expect("the router lists the top of each rule"),
                other: Output { key, labels: slot(other) },
                candidate: slot(candidate),
                folded: slot(folded),
                is_always_named,
            },
        })
    }

    /// `None` if the aggregate's relabelling drops the series.
    fn relabel_and_group(
        &mut self,
        rule: RuleId,
        aggregate: &Aggregate,
        reached: &RelabelledSeries<'b>,
    ) -> Result<Option<(Grouped, OutputKey)>, UnknownJob> {
        if aggregate.relabel.is_empty() {
            return Ok(Some((
                self.with_table(|run, table| run.group(aggregate, &reached.labels, table)),
                self.output_key(reached, reached),
            )));
        }
        let is_as_scraped = matches!(reached.labels, Cow::Borrowed(_)) && !self.with.info.has_own_routes;
        if is_as_scraped
            && let Some((id, known)) = &self.with.grouped
            && let Some(grouped) = known.get(rule, *id)
        {
            return Ok(Some((grouped, self.output_key(reached, reached))));
        }
        let Some(series) = self.relabel(rule, reached)? else { return Ok(None) };
        let grouped = self.with_table(|run, table| run.group(aggregate, &series.labels, table));
        if is_as_scraped && let Some((id, known)) = &mut self.with.grouped {
            known.insert(rule, *id, grouped);
        }
        Ok(Some((grouped, self.output_key(reached, &series))))
    }

    fn group(&self, aggregate: &Aggregate, labels: &Labels, table: &mut LabelTable) -> Grouped {
        let stays = |name: &str| self.with.target.stays(aggregate, name, labels.get(name), self.scraped);
        let keeps = |name: &str| stays(name) && self.is_served(name, labels);
        let Some(top) = aggregate.top.as_ref().filter(|top| !labels.get(&top.of).is_empty()) else {
            return Grouped::Plain(table.intern(labels, keeps));
        };
        let kept: SmallVec<[_; 16]> = labels.iter().filter(|(name, _)| keeps(name)).collect();
        let other = kept.iter().map(|&(name, value)| (name, if top.folds(name) { OTHER } else { value }));
        let folded = kept.iter().copied().filter(|&(name, _)| name != top.of && top.folds(name));
        let is_always_named = !top.always.is_empty()
            && top.always_names(&labels.iter().filter(|(name, _)| stays(name)).collect());
        Grouped::Top {
            other: table.intern_pairs(other),
            candidate: table
                .intern(labels, |name| if is_always_named { keeps(name) } else { name == top.of }),
            folded: table.intern_pairs(folded),
            is_ranked: labels.get(&top.of) != OTHER && !is_always_named,
            is_always_named,
        }
    }

    /// Ranks the series whichever rule takes it, under the `of` that the `top` rule would see.
    fn rank(&mut self, top: TopId, mut series: RelabelledSeries<'b>) -> Result<(), UnknownJob> {
        let plan = &self.with.router.plan;
        let top_rule = self.with.router.tops[top].1;
        let mut after = None;
        while let Some(id) = self.next_rule(&series, after).filter(|&id| id < top_rule) {
            after = Some(id);
            if matches!(plan.rule(id).action, Action::Relabel(_)) && plan.rule(id).condition.is_none() {
                let Some(relabelled) = self.relabel(id, &series)? else { return Ok(()) };
                series = relabelled;
            }
        }
        if let Some(aggregate) = plan.rule(top_rule).action.aggregate()
            && let Some((Grouped::Top { candidate, is_ranked: true, .. }, _)) =
                self.relabel_and_group(top_rule, aggregate, &series)?
        {
            let key = self.with.keys.id(OutputKey { ranks: true, ..self.output_key(&series, &series) });
            self.route
                .steps
                .ranks
                .push((top, Output { key, labels: self.route.labels.push_and_get_key(candidate) }));
        }
        Ok(())
    }

    /// `reached` is the series as it reached the rule, and `written` as the rule writes it.
    fn output_key(&self, reached: &RelabelledSeries, written: &RelabelledSeries) -> OutputKey {
        let catalog = &self.with.router.policies;
        let is_changed =
            reached.renamed.is_some() || matches!(&reached.labels, Cow::Owned(own) if own != self.attached);
        // Removing a `job` that is not served makes no other series.
        let is_served = |&(name, value): &(&str, &str)| name != "job" || self.implied_job != Some(value);
        let relabelled = is_changed
            && (reached.renamed.is_some()
                || reached.labels.iter().filter(is_served).ne(self.attached.iter().filter(is_served)));
        let policies = [
            self.with.info.class.policy(catalog, self.attached),
            is_changed.then(|| self.info(reached).class.policy(catalog, &reached.labels)).flatten(),
            reached.renamed.as_ref().and_then(|info| info.policy),
        ];
        OutputKey {
            aggregate: None,
            renamed: written.renamed.as_ref().map(|info| Box::from(&*info.name)),
            policy: policies.into_iter().flatten().min(),
            relabelled,
            has_quantile: [self.attached, &*reached.labels]
                .iter()
                .any(|labels| !labels.get("quantile").is_empty()),
            ranks: false,
        }
    }
}
