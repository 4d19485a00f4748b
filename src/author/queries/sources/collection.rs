//! Gathers the queries of files, folders and servers, and keeps the texts that they came from.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::document::{has_known_extension, needs_unpacking, parse};
use super::live::{self, Fetched, Token};
use super::query::Query;
use super::query_log;
use crate::text::printable_path;

/// Prose may quote queries, but nothing runs them.
const PROSE: [&str; 3] = [".md", ".adoc", ".rst"];
const VERSION_CONTROL: [&str; 3] = [".git", ".hg", ".svn"];

#[derive(Default)]
pub struct Collection {
    pub queries: Vec<Query>,
    pub documents: Vec<Document>,
    /// The files in which no query was found.
    pub without_queries: Vec<String>,
    /// For each Grafana, how much of it the token could see.
    pub servers_read: Vec<String>,
    seen: HashSet<PathBuf>,
}

/// A file, or what a server gave in place of one.
pub struct Document {
    /// Its path below the folder that was named, or else its own name.
    pub name: PathBuf,
    /// `None` for what came from a server.
    pub file: Option<PathBuf>,
    pub text: String,
    /// It records what was asked, so there is nothing in it to edit.
    pub is_query_log: bool,
    /// Its part of [`Collection::queries`].
    pub queries: Range<usize>,
}

impl Collection {
    /// Each source is a file, a folder, or the URL of a Prometheus or a Grafana. `token` is for Grafana.
    pub fn load(sources: &[impl AsRef<Path>], token: Option<&Token>) -> Result<Collection> {
        let mut collection = Collection::default();
        for source in sources.iter().map(AsRef::as_ref) {
            if let Some(url) = source.to_str().filter(|source| source.contains("://")) {
                collection.add_server(url, token)?;
                continue;
            }
            let before = collection.queries.len();
            let is_repeated = source.canonicalize().is_ok_and(|real| collection.seen.contains(&real));
            let name = if source.is_dir() { None } else { source.file_name() };
            collection.visit(source, Path::new(name.unwrap_or_default()))?;
            ensure!(
                collection.queries.len() > before || is_repeated,
                "{}: no queries found; expected Grafana dashboards, Prometheus rule files, manifests that hold \
                 them, or a query log{}",
                printable_path(source),
                if sources.len() > 1 {
                    ". If it is the scrape, put it before --queries, or after --sample in check and migrate"
                } else {
                    ""
                }
            );
        }
        Ok(collection)
    }

    fn add_server(&mut self, url: &str, token: Option<&Token>) -> Result<()> {
        let server = live::fetch(url, token)?;
        let before = self.queries.len();
        for Fetched { name, text } in server.files {
            let file = format!("{}/{name}", server.url);
            match text {
                Ok(text) => {
                    let mut queries = parse(&file, &text);
                    // The server's library panels are files of their own.
                    queries.retain(|query| {
                        query.library_panel().is_none_or(|uid| !server.library_panels.contains(uid))
                    });
                    self.add(name.into(), None, text, queries);
                }
                Err(problem) => self.queries.push(Query::unreadable_file(&file, problem, "")),
            }
        }
        if self.queries.len() == before {
            let seen = server.seen.map(|seen| format!("; {seen}")).unwrap_or_default();
            bail!("{}: no queries found on this server{seen}", server.url);
        }
        self.servers_read.extend(server.seen.map(|seen| format!("{}: {seen}.", server.url)));
        Ok(())
    }

    fn add(&mut self, name: PathBuf, file: Option<PathBuf>, text: String, queries: Vec<Query>) {
        let start = self.queries.len();
        let is_query_log = query_log::is_query_log(&text);
        self.queries.extend(queries);
        self.documents.push(Document { name, file, text, is_query_log, queries: start..self.queries.len() });
    }

    fn visit(&mut self, path: &Path, name: &Path) -> Result<()> {
        let failed = || format!("cannot read {}", printable_path(path));
        // A pipe has no real path, and cannot be met twice.
        if path.canonicalize().is_ok_and(|real| !self.seen.insert(real)) {
            return Ok(());
        }
        if !path.is_dir() {
            return self.add_file(path, name).with_context(failed);
        }
        let entries = path.read_dir().and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
        let mut names: Vec<_> = entries.with_context(failed)?.iter().map(|entry| entry.file_name()).collect();
        // A mounted ConfigMap has its files in a hidden folder too, and they should go by their plain names.
        names.sort_by_key(|name| (name.as_encoded_bytes().starts_with(b"."), name.clone()));
        for entry in names.iter().filter(|entry| !VERSION_CONTROL.iter().any(|name| entry == name)) {
            let inner = path.join(entry);
            if inner.is_dir() || inner.is_file() || has_known_extension(&entry.to_string_lossy()) {
                self.visit(&inner, &name.join(entry))?;
            } else {
                self.without_queries.push(inner.display().to_string());
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, name: &Path) -> io::Result<()> {
        let file = path.display().to_string();
        let (text, queries) = match crate::text::read(path) {
            Ok(text) if PROSE.iter().any(|end| file.ends_with(end)) => (text, Vec::new()),
            Ok(text) => {
                let queries = parse(&file, &text);
                (text, queries)
            }
            Err(error) if error.kind() != ErrorKind::InvalidData || has_known_extension(&file) => {
                return Err(error);
            }
            Err(_) if needs_unpacking(&file) || file.ends_with(".gz") => {
                let problem = "it may hold queries, but it is not text; unpack it";
                (String::new(), vec![Query::unreadable_file(&file, problem, "")])
            }
            Err(_) => {
                let lossy = String::from_utf8_lossy(&std::fs::read(path)?).into_owned();
                let problem = "it holds queries, but is not valid UTF-8: save it as UTF-8";
                let has_queries = parse(&file, &lossy).iter().any(|query| query.text.is_ok());
                (
                    String::new(),
                    Vec::from_iter(has_queries.then(|| Query::unreadable_file(&file, problem, &lossy))),
                )
            }
        };
        if queries.is_empty() {
            self.without_queries.push(file);
        } else {
            self.add(name.to_owned(), Some(path.to_owned()), text, queries);
        }
        Ok(())
    }
}
