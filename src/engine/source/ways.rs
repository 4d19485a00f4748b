//! Where the rules send each label text that the names of one class have come with.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::sets::{GONE, Sets};
use crate::engine::out_sets::Destination;
use crate::engine::routing::{Class, Lanes, Memo, Route, Router, destinations_like};

/// Texts for each page of the table. Pages keep a class with few texts small among many.
const PAGE: usize = 64;

/// A route and the output label sets for its slots. Texts share ways: the partitions of a topic have one
/// between them, and so have all series that only feed a cluster's total.
#[derive(Clone, Copy)]
pub struct Way {
    pub route: u32,
    /// Where its sets start in `destinations`.
    start: u32,
    reads: ReadLabels,
}

/// The labels whose values decided a way, each as its [`label_bit`](super::sets::label_bit).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ReadLabels {
    pub by_memo: u32,
    pub anyhow: u32,
}

impl ReadLabels {
    /// For a way that no text will inherit.
    pub const ALL: ReadLabels = ReadLabels { by_memo: 0, anyhow: u32::MAX };
}

pub struct KnownRoute {
    pub route: Route,
    /// The value is of some use.
    pub staged: bool,
    /// The value may be served as it is spelled.
    pub spelled: bool,
    /// Lines of this read that took it and were not staged, unless it tests values.
    pub unstaged: u64,
}

/// The page that was looked up last.
#[derive(Clone, Copy)]
pub struct Cursor {
    page: u32,
    start: usize,
}

impl Default for Cursor {
    fn default() -> Self {
        Cursor { page: GONE, start: 0 }
    }
}

pub struct Ways {
    pub class: Arc<Class>,
    pub lanes: Lanes,
    pub routes: Vec<KnownRoute>,
    route_numbers: HashMap<Route, u32>,
    list: Vec<Way>,
    destinations: Vec<Destination>,
    way_numbers: HashTable<u32>,
    hasher: RandomState,
    /// For each text its way's number, or `GONE`, in pages.
    table: Vec<u32>,
    pages: HashMap<u32, u32>,
}

impl Ways {
    pub fn new(class: Arc<Class>) -> Ways {
        let (lanes, routes, route_numbers, list, destinations, way_numbers, hasher, table, pages) =
            Default::default();
        Ways { class, lanes, routes, route_numbers, list, destinations, way_numbers, hasher, table, pages }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// The number of the text's way, or `GONE`.
    #[inline(always)]
    pub fn find(&self, text: u32, cursor: &mut Cursor) -> u32 {
        let page = text / PAGE as u32;
        if cursor.page != page {
            let Some(&position) = self.pages.get(&page) else { return GONE };
            *cursor = Cursor { page, start: position as usize * PAGE };
        }
        self.table[cursor.start + text as usize % PAGE]
    }

    #[inline(always)]
    pub fn route_number(&self, way: u32) -> usize {
        self.list[way as usize].route as usize
    }

    /// The way's route, and its sets by slot.
    #[inline(always)]
    pub fn get(&self, way: u32) -> (&KnownRoute, &[Destination]) {
        let Way { route, start, .. } = self.list[way as usize];
        (&self.routes[route as usize], &self.destinations[start as usize..])
    }

    /// As [`find`](Self::find), but a text gets its anchor's way if they differ in no label that decided it.
    #[inline(always)]
    pub fn find_or_inherit(
        &mut self,
        text: u32,
        cursor: &mut Cursor,
        sets: &Sets,
        rules: (&Router, &Memo),
    ) -> u32 {
        match self.find(text, cursor) {
            GONE => self.inherit(text, sets, rules),
            way => way,
        }
    }

    #[inline(never)]
    fn inherit(&mut self, text: u32, sets: &Sets, (router, memo): (&Router, &Memo)) -> u32 {
        let mut way = self.find(sets.texts[text as usize].anchor, &mut Cursor::default());
        let difference = sets.difference_from_anchor(text);
        let Some(&Way { route, reads, .. }) =
            self.list.get(way as usize).filter(|it| it.reads.anyhow & difference == 0)
        else {
            return GONE;
        };
        if reads.by_memo & difference != 0 {
            let (known, anchors) = self.get(way);
            let Some(destinations) =
                destinations_like(&known.route, anchors, router, |rule| memo.get(&(rule, text)))
            else {
                return GONE;
            };
            way = self.intern(route, ReadLabels::ALL, &destinations);
        }
        self.set(text, way);
        way
    }

    pub fn add(
        &mut self,
        text: u32,
        (route, sets): (Route, Vec<Destination>),
        reads: ReadLabels,
        staged: bool,
    ) -> u32 {
        let route = *self.route_numbers.entry(route).or_insert_with_key(|route| {
            self.routes.push(KnownRoute {
                route: route.clone(),
                staged,
                spelled: route.may_serve(),
                unstaged: 0,
            });
            self.routes.len() as u32 - 1
        });
        let way = self.intern(route, reads, &sets);
        self.set(text, way);
        way
    }

    fn intern(&mut self, route: u32, reads: ReadLabels, sets: &[Destination]) -> u32 {
        let Ways { list, destinations, routes, hasher, .. } = self;
        let sets_of =
            |way: &Way| way.start as usize..way.start as usize + routes[way.route as usize].route.slots;
        let hash = hasher.hash_one((route, reads, sets));
        let is_same = |&number: &u32| {
            let way = &list[number as usize];
            (way.route, way.reads, &destinations[sets_of(way)]) == (route, reads, sets)
        };
        if let Some(&number) = self.way_numbers.find(hash, is_same) {
            return number;
        }
        let number = list.len() as u32;
        list.push(Way { route, reads, start: destinations.len() as u32 });
        destinations.extend_from_slice(sets);
        self.way_numbers.insert_unique(hash, number, |&number| {
            let way = &list[number as usize];
            hasher.hash_one((way.route, way.reads, &destinations[sets_of(way)]))
        });
        number
    }

    fn set(&mut self, text: u32, way: u32) {
        let position = *self.pages.entry(text / PAGE as u32).or_insert_with(|| {
            self.table.extend([GONE; PAGE]);
            (self.table.len() / PAGE - 1) as u32
        });
        self.table[position as usize * PAGE + text as usize % PAGE] = way;
    }

    /// Keeps the ways of the texts that have a new number.
    pub fn retain(&mut self, renumbered: &[u32]) {
        let (table, pages) = (std::mem::take(&mut self.table), std::mem::take(&mut self.pages));
        let (list, destinations) = (std::mem::take(&mut self.list), std::mem::take(&mut self.destinations));
        self.way_numbers = HashTable::new();
        let mut pages: Vec<(u32, u32)> = pages.into_iter().collect();
        pages.sort_unstable();
        let mut new_ways = vec![GONE; list.len()];
        for (page, position) in pages {
            let ways = &table[position as usize * PAGE..][..PAGE];
            for (&way, &text) in ways.iter().zip(&renumbered[page as usize * PAGE..]) {
                if way == GONE || text == GONE {
                    continue;
                }
                if new_ways[way as usize] == GONE {
                    let Way { route, start, reads } = list[way as usize];
                    let sets = &destinations[start as usize..][..self.routes[route as usize].route.slots];
                    new_ways[way as usize] = self.intern(route, reads, sets);
                }
                self.set(text, new_ways[way as usize]);
            }
        }
    }
}
