//! Makes one label table of several, and keeps where each of their label sets went.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use super::allowance::Allowance;
use super::cache::{Cache, Key};
use super::error::ReadError;
use super::index::UsedTable;
use crate::history::block::TableId;
use crate::history::labels::LabelTable;
use crate::promql::Matcher;

/// A label set of a block's table, and its row in a scan.
#[derive(Clone, Copy)]
pub struct Row {
    pub set: u32,
    pub row: u32,
}

/// For each table, the label sets that a scan wants. Both their numbers and their rows ascend.
#[derive(Default)]
pub struct Rows(HashMap<TableId, Vec<Row>>);

impl Rows {
    /// Wants a whole table, as the rows from `first_row` on.
    pub fn add_table(&mut self, id: TableId, sets: u32, first_row: u32) {
        self.0.insert(id, (0..sets).map(|set| Row { set, row: first_row + set }).collect());
    }

    /// Wants what `other` does, as the rows from `first_row` on.
    pub fn append(&mut self, other: Rows, first_row: u32) {
        for (id, mut rows) in other.0 {
            rows.iter_mut().for_each(|wanted| wanted.row += first_row);
            self.0.insert(id, rows);
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.values().map(|rows| size_of_val(&rows[..]) + 128).sum()
    }

    pub fn of(&self, table: TableId) -> &[Row] {
        self.0.get(&table).map_or(&[], Vec::as_slice)
    }
}

/// A row is the number of a label set in `table`.
pub struct Union {
    pub table: Arc<LabelTable>,
    pub rows: Rows,
    /// A hash of the tables and the matchers that it was selected by.
    pub key: Option<u128>,
}

impl Union {
    /// Of the label sets that pass all `matchers`.
    pub fn select(
        tables: &[UsedTable],
        matchers: &[&Matcher],
        cache: &Cache,
        allowance: &Allowance,
    ) -> Result<Arc<Union>, ReadError> {
        let key = key_of(tables, matchers);
        if let Some(union) = cache.get(Key::Union(key)) {
            return Ok(union);
        }
        let mut union = UnionBuilder::default();
        let mut charge = allowance.charge();
        for used in tables {
            allowance.check()?;
            charge.set(2 * (union.memory_bytes() + used.entry().memory_bytes))?;
            let table = used.block.table(used.number)?;
            let sets = table.select(matchers);
            if !sets.is_empty() {
                let part = if sets.len() == table.len() { table } else { table.subset(&sets).into() };
                union.add(used.entry().id, part, sets);
            }
        }
        Ok(Union { key: Some(key), ..union.finish() }.into())
    }

    /// To be called after its use, since the table keeps the labels that it has given.
    pub fn keep_in(self: &Arc<Self>, cache: &Cache) {
        if let Some(key) = self.key {
            cache.put(Key::Union(key), self, self.memory_bytes() + self.table.cached_bytes());
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.table.memory_bytes() + self.rows.memory_bytes()
    }
}

fn key_of(tables: &[UsedTable], matchers: &[&Matcher]) -> u128 {
    let mut hash = Xxh3::new();
    hash.update(&tables.len().to_le_bytes());
    tables.iter().for_each(|used| hash.update(&used.entry().id.0.to_le_bytes()));
    for text in matchers.iter().flat_map(|one| [one.label(), one.operator().symbol(), one.value()]) {
        hash.update(&text.len().to_le_bytes());
        hash.update(text.as_bytes());
    }
    hash.digest128()
}

/// Each addition costs as much as the union so far, so the small tables should come first.
#[derive(Default)]
pub struct UnionBuilder {
    table: Arc<LabelTable>,
    additions: Vec<Addition>,
    addition_bytes: usize,
}

struct Addition {
    id: TableId,
    sets: Vec<u32>,
    /// Where `sets` went, and where the rows before this addition went.
    rows: Vec<u32>,
    earlier_rows: Vec<u32>,
}

impl UnionBuilder {
    /// `part` has the label sets that are `sets` in the table `id`.
    pub fn add(&mut self, id: TableId, part: Arc<LabelTable>, sets: Vec<u32>) {
        let (table, [earlier_rows, rows]) = if self.additions.is_empty() {
            (part, [Vec::new(), (0..sets.len() as u32).collect()])
        } else {
            let (table, rows) = self.table.union(&part);
            (table.into(), rows)
        };
        self.table = table;
        self.addition_bytes += size_of::<u32>() * (sets.len() + rows.len() + earlier_rows.len());
        self.additions.push(Addition { id, sets, rows, earlier_rows });
    }

    pub fn table(&self) -> &LabelTable {
        &self.table
    }

    pub fn memory_bytes(&self) -> usize {
        self.table.memory_bytes() + self.addition_bytes
    }

    pub fn finish(self) -> Union {
        let mut rows = Rows::default();
        // For each row as it was after the addition in hand, the row that it is in the end.
        let mut in_the_end = Vec::from_iter(0..self.table.len() as u32);
        for addition in self.additions.into_iter().rev() {
            let wanted = addition.sets.iter().zip(&addition.rows);
            let wanted = wanted.map(|(&set, &row)| Row { set, row: in_the_end[row as usize] });
            rows.0.insert(addition.id, wanted.collect());
            in_the_end = addition.earlier_rows.iter().map(|&row| in_the_end[row as usize]).collect();
        }
        Union { table: self.table, rows, key: None }
    }
}
