//! The objects of one kind as they were last seen, and which of them have changed.

use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Store<T> {
    /// By `namespace/name`.
    objects: BTreeMap<String, T>,
    /// The keys that were added, changed or removed since `forget_changes`.
    changed: BTreeSet<String>,
    /// A whole list has arrived.
    pub is_listed: bool,
    /// Why the objects may be out of date.
    pub error: Option<String>,
}

impl<T> Default for Store<T> {
    fn default() -> Store<T> {
        Store { objects: BTreeMap::new(), changed: BTreeSet::new(), is_listed: false, error: None }
    }
}

impl<T: PartialEq> Store<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.objects.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &T)> {
        self.objects.iter()
    }

    pub fn insert(&mut self, key: String, object: T) {
        if self.objects.get(&key) != Some(&object) {
            self.objects.insert(key.clone(), object);
            self.changed.insert(key);
        }
    }

    pub fn remove(&mut self, key: String) {
        self.objects.remove(&key);
        self.changed.insert(key);
    }

    /// Takes a whole list. Objects that are not in it were deleted while nobody watched.
    pub fn replace(&mut self, objects: BTreeMap<String, T>) {
        let deleted = self.objects.extract_if(.., |key, _| !objects.contains_key(key));
        self.changed.extend(deleted.map(|(key, _)| key));
        for (key, object) in objects {
            self.insert(key, object);
        }
        self.is_listed = true;
    }

    pub fn changed(&self) -> impl Iterator<Item = &String> {
        self.changed.iter()
    }

    pub fn has_changed(&self, key: &str) -> bool {
        self.changed.contains(key)
    }

    pub fn forget_changes(&mut self) {
        self.changed.clear();
    }
}
