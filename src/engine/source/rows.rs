//! The label texts that the names of one class have come with, each with its route.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::sets::GONE;
use crate::engine::routing::{Class, Lanes, Route};

#[derive(Clone, Copy)]
pub struct Row {
    pub text: u32,
    /// The row that followed this one last time. Brokers repeat their order, so it is tried first.
    pub next: u32,
    pub route: u32,
    /// The last read that met it.
    pub seen: u32,
}

pub struct Routed {
    pub route: Route,
    /// The value is of some use.
    pub staged: bool,
    /// The value may be served as it is spelled.
    pub spelled: bool,
}

pub struct Rows {
    pub class: Arc<Class>,
    pub list: Vec<Row>,
    /// Rows share routes: the partitions of a topic have one between them.
    pub routes: Vec<Routed>,
    pub lanes: Lanes,
    by_text: HashMap<u32, u32>,
    route_numbers: HashTable<u32>,
    hasher: RandomState,
}

impl Rows {
    pub fn new(class: Arc<Class>) -> Rows {
        Rows {
            class,
            list: Vec::new(),
            routes: Vec::new(),
            lanes: Lanes::default(),
            by_text: HashMap::default(),
            route_numbers: HashTable::new(),
            hasher: RandomState::default(),
        }
    }

    #[inline]
    pub fn find(&self, text: u32) -> Option<u32> {
        self.by_text.get(&text).copied()
    }

    #[inline]
    pub fn routed(&self, row: u32) -> &Routed {
        &self.routes[self.list[row as usize].route as usize]
    }

    pub fn add(&mut self, text: u32, route: Route, staged: bool) -> u32 {
        let number = self.list.len() as u32;
        let route = self.route_number(Routed { spelled: route.may_serve(), route, staged });
        self.list.push(Row { text, next: number + 1, route, seen: 0 });
        self.by_text.insert(text, number);
        number
    }

    fn route_number(&mut self, routed: Routed) -> u32 {
        let hash = self.hasher.hash_one(&routed.route);
        if let Some(&number) =
            self.route_numbers.find(hash, |&known| self.routes[known as usize].route == routed.route)
        {
            return number;
        }
        let number = self.routes.len() as u32;
        self.routes.push(routed);
        self.route_numbers
            .insert_unique(hash, number, |&known| self.hasher.hash_one(&self.routes[known as usize].route));
        number
    }

    /// Keeps the rows that `keep` accepts, under their texts' new numbers.
    pub fn retain(&mut self, keep: impl Fn(&Row) -> bool, texts: &[u32]) {
        let mut count = 0;
        let number = |row| if keep(row) { (count, count += 1).0 } else { GONE };
        let renumbered: Vec<u32> = self.list.iter().map(number).collect();
        self.list.retain(&keep);
        self.list.shrink_to(2 * self.list.len());

        let mut routes: Vec<_> =
            std::mem::take(&mut self.routes).into_iter().map(|it| (Some(it), GONE)).collect();
        self.route_numbers = HashTable::new();
        for at in 0..self.list.len() {
            let Row { text, next, route, seen } = self.list[at];
            let (unmoved, route) = &mut routes[route as usize];
            if let Some(routed) = unmoved.take() {
                *route = self.route_number(routed);
            }
            let next = renumbered.get(next as usize).copied().unwrap_or(GONE);
            self.list[at] = Row { text: texts[text as usize], next, route: *route, seen };
        }
        self.by_text = self.list.iter().zip(0..).map(|(row, number)| (row.text, number)).collect();
    }
}
