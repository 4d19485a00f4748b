//! Targets that disagree about a TYPE: a name that any of them declares as a counter is one for all.

use std::collections::BTreeMap;
use std::time::Duration;

use promprune::model::MetricType;

use super::coverage::{Coverage, Event};
use super::input::{Input, Type};
use super::retention::Moment;

const HOUR: Duration = Duration::from_secs(3600);

struct Counter {
    declared: Type,
    /// When each target last said `counter`. A target that has since said `gauge` is not here.
    said_by: BTreeMap<usize, Moment>,
    last_scraped: Moment,
}

/// The names that are counters.
#[derive(Default)]
pub struct Types(BTreeMap<String, Counter>);

impl Types {
    /// Sets each input's `agreed`.
    pub fn settle(&mut self, inputs: &mut [Input], now: Moment, coverage: &mut Coverage) {
        self.0.retain(|_, counter| now.remembers(counter.last_scraped));
        let mut names: BTreeMap<&str, BTreeMap<usize, Type>> = BTreeMap::new();
        for input in inputs.iter() {
            names.entry(input.name()).or_default().insert(input.scrape.target, input.declared);
        }
        for (name, by_target) in names {
            self.hear(name, &by_target, now, coverage);
        }
        for input in inputs.iter_mut().filter(|input| !input.declared.is_counter(input.name())) {
            let Some(counter) = self.0.get(input.name()) else { continue };
            input.agreed = counter.declared;
            coverage.count(Event::TypeOverridden);
            let nobody_says_so_now = counter.said_by.values().all(|then| *then != now);
            coverage.count_if(nobody_says_so_now, Event::TypeOverriddenWhileItsTargetIsDown);
        }
    }

    fn hear(&mut self, name: &str, by_target: &BTreeMap<usize, Type>, now: Moment, coverage: &mut Coverage) {
        for (&target, &declared) in by_target.iter().filter(|(_, declared)| declared.is_counter(name)) {
            let new = Counter { declared, said_by: BTreeMap::new(), last_scraped: now };
            self.0.entry(name.to_owned()).or_insert(new).said_by.insert(target, now);
        }
        let Some(counter) = self.0.get_mut(name) else { return };
        counter.last_scraped = now;
        let says_gauge = |declared: &Type| declared.of_family == MetricType::Gauge;
        counter.said_by.retain(|target, _| !by_target.get(target).is_some_and(says_gauge));
        if by_target.values().any(says_gauge) && counter.said_by.values().all(|then| now.since(*then) > HOUR)
        {
            let by_time = !counter.said_by.is_empty();
            coverage.count(if by_time { Event::TypeWithdrawnAfterAnHour } else { Event::TypeWithdrawn });
            self.0.remove(name);
        }
    }
}
