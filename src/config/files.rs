//! The files that a config names. A change to one of them causes a reload.

use std::path::{Path, PathBuf};

use anyhow::Context;

/// Resolves a config's paths, and remembers which files were read.
pub struct Files {
    base: PathBuf,
    config_name: String,
    watched: Vec<PathBuf>,
}

impl Files {
    pub fn new(base: &Path) -> Files {
        Files { base: base.to_owned(), config_name: "config".to_owned(), watched: Vec::new() }
    }

    /// Sets the name by which errors call the config file.
    pub fn with_config_name(self, name: &str) -> Files {
        Files { config_name: name.to_owned(), ..self }
    }

    pub fn config_name(&self) -> &str {
        &self.config_name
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
