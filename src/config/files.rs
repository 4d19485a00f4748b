//! The files that a config names. A change to one of them causes a reload.

use std::path::{Path, PathBuf};

use anyhow::Context;

/// Resolves a config's paths, and remembers which files were read.
pub struct Files {
    base: PathBuf,
    watched: Vec<PathBuf>,
}

impl Files {
    pub fn new(base: &Path) -> Files {
        Files { base: base.to_owned(), watched: Vec::new() }
    }

    /// The folder from which relative paths start.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// Watches a file that the caller has read. `path` is not joined to the base.
    pub fn watch(&mut self, path: PathBuf) {
        self.watched.push(path);
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.watched
    }

    /// Reads and watches a text file, by the path that the config gives.
    pub fn read(&mut self, path: &Path) -> anyhow::Result<String> {
        let path = self.base.join(path);
        self.watch(path.clone());
        crate::text::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}
