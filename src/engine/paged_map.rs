//! A map from an id to a small value, for ids that mostly come in order.

use std::marker::PhantomData;

use foldhash::HashMap;

use crate::exposition::reader::RawLabelsId;

/// Ids in each page. Pages keep the map of a class with few series small among many.
const PAGE: usize = 64;

/// The page that was looked up last. It is valid for one map.
#[derive(Clone, Copy, Default)]
pub struct Cursor(Option<(u32, u32)>);

pub struct PagedMap<T, Id = RawLabelsId> {
    pages: Vec<[Option<T>; PAGE]>,
    /// Positions in `pages`, by page number.
    positions: HashMap<u32, u32>,
    /// The page of the last insertion.
    newest: Cursor,
    id: PhantomData<Id>,
}

impl<T, Id> Default for PagedMap<T, Id> {
    fn default() -> Self {
        PagedMap {
            pages: Vec::new(),
            positions: HashMap::default(),
            newest: Cursor::default(),
            id: PhantomData,
        }
    }
}

impl<T: Copy, Id: Copy + From<usize> + Into<usize>> PagedMap<T, Id> {
    pub fn bytes(&self) -> usize {
        self.pages.len() * (size_of::<[Option<T>; PAGE]>() + 16)
    }

    #[inline(always)]
    pub fn get(&self, id: Id, cursor: &mut Cursor) -> Option<T> {
        let page = (id.into() / PAGE) as u32;
        let position = match cursor.0 {
            Some((known, position)) if known == page => position,
            _ => cursor.0.insert((page, *self.positions.get(&page)?)).1,
        };
        self.pages[position as usize][id.into() % PAGE]
    }

    pub fn insert(&mut self, id: Id, value: T) {
        let page = (id.into() / PAGE) as u32;
        let position = match self.newest.0 {
            Some((known, position)) if known == page => position,
            _ => *self.positions.entry(page).or_insert_with(|| {
                self.pages.push([None; PAGE]);
                self.pages.len() as u32 - 1
            }),
        };
        self.newest = Cursor(Some((page, position)));
        self.pages[position as usize][id.into() % PAGE] = Some(value);
    }

    /// In the order of the ids.
    pub fn iter(&self) -> impl Iterator<Item = (Id, T)> {
        let mut pages: Vec<(u32, u32)> = self.positions.iter().map(|(&page, &at)| (page, at)).collect();
        pages.sort_unstable();
        pages.into_iter().flat_map(|(page, position)| {
            let ids = (page as usize * PAGE..).map(Id::from);
            ids.zip(&self.pages[position as usize]).filter_map(|(id, value)| Some((id, (*value)?)))
        })
    }
}
