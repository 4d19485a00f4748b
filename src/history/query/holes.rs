//! Finds the holes that may take something from a query's answer.

use foldhash::{HashMap, HashSet};

use super::request::Query;
use crate::engine::Names;
use crate::history::holes::Hole;
use crate::history::scan::Rounds;
use crate::history::series::Series;
use crate::history::time::Timestamp;

/// The holes of the rounds that may take something from the query.
pub fn in_rounds(rounds: &Rounds, query: &Query) -> Vec<Hole> {
    let of_blocks = rounds.inputs.iter().flat_map(|input| &input.block.header.holes);
    let mut holes = of_blocks.filter_map(|hole| touched(hole, query, &rounds.times)).collect();
    crate::history::holes::merge(&mut holes);
    holes
}

/// The part of a hole that is at the ascending `times`, unless the query cannot select what it lacks.
fn touched(hole: &Hole, query: &Query, times: &[Timestamp]) -> Option<Hole> {
    let selector = query.selector();
    let may_have_name = match &hole.names {
        Names::One(name) => selector.matches_name(name),
        Names::StartingWith(prefix) => {
            let wanted = selector.name_prefix();
            wanted.starts_with(prefix) || (prefix.starts_with(wanted) && !query.has_one_name())
        }
    };
    let mut on_instance = query.label_matchers().filter(|matcher| matcher.label() == "instance");
    if !may_have_name || !(hole.honor_labels || on_instance.all(|matcher| matcher.matches(&hole.instance))) {
        return None;
    }
    let times: Vec<_> = hole.times.iter().copied().filter(|time| times.binary_search(time).is_ok()).collect();
    (!times.is_empty()).then(|| Hole { times, ..hole.clone() })
}

/// For a query of one name. A round has all of a target's series of a name or none, so one series of the target
/// shows that the name was not among those left out.
pub fn remove_disproved(holes: &mut Vec<Hole>, series: &[Series]) {
    let is_vague = |hole: &Hole| matches!(hole.names, Names::StartingWith(_));
    if !holes.iter().any(is_vague) {
        return;
    }
    let mut present = HashMap::<String, HashSet<Timestamp>>::default();
    for series in series {
        let times = series.values().map(|(time, _)| time);
        present.entry(series.labels().get("instance").to_owned()).or_default().extend(times);
    }
    for hole in holes.iter_mut().filter(|hole| is_vague(hole)) {
        if let Some(times) = present.get(&hole.instance) {
            hole.times.retain(|time| !times.contains(time));
        }
    }
    holes.retain(|hole| !hole.times.is_empty());
}
