//! Discovery from JSON and YAML files.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::config::FileSd;
use super::discovered::Update;
use super::list::TargetList;
use crate::config::positive;
use crate::config::yaml::Document;
use crate::promql::regex::Glob;

/// Prometheus also watches the files, so its users expect a change to show at once.
const MAX_REFRESH: Duration = Duration::from_secs(2);

/// The files that match one pattern.
#[derive(PartialEq)]
pub(super) struct FileProvider {
    /// The pattern as the config gives it.
    written: PathBuf,
    pattern: PathBuf,
    pub refresh: Duration,
}

impl FileProvider {
    pub fn all(config: &FileSd, base: &Path) -> anyhow::Result<Vec<FileProvider>> {
        ensure!(!config.files.is_empty(), "files is empty");
        let refresh = positive("refresh_interval", config.refresh_interval)?;
        let refresh = refresh.unwrap_or(MAX_REFRESH).min(MAX_REFRESH);
        let provider = |written: &PathBuf| {
            let in_folder = written.parent().is_some_and(|folder| folder.to_string_lossy().contains('*'));
            ensure!(!in_folder, "{}: only the last part of a path may hold *", written.display());
            let pattern = Path::new(".").join(base).join(written);
            Ok(FileProvider { written: written.clone(), pattern, refresh })
        };
        config.files.iter().map(provider).collect()
    }

    pub fn name(&self) -> String {
        format!("file {}", self.written.display())
    }

    /// Reads on another thread, which a stuck disk may hold for ever.
    pub async fn read(&self) -> anyhow::Result<Update> {
        let pattern = self.pattern.clone();
        tokio::task::spawn_blocking(move || read_files(&pattern)).await?
    }
}

/// A file that cannot be read keeps its earlier targets while the others change.
fn read_files(pattern: &Path) -> anyhow::Result<Update> {
    let (Some(folder), Some(name)) = (pattern.parent(), pattern.file_name()) else { bail!("not a file") };
    let name = Glob::new(&name.to_string_lossy());
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?.collect::<Result<Vec<_>, _>>()?,
    };
    let matching = entries.iter().filter(|entry| name.matches(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<PathBuf> = matching.map(|entry| entry.path()).collect();
    paths.retain(|path| path.exists() && !path.is_dir());
    paths.sort();

    let mut update = Update::default();
    let mut existing = HashSet::new();
    for path in paths {
        let label = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        match read_file(&path, &label) {
            Ok(list) => update.groups.push((label.clone(), list.targets("__meta_filepath", &label))),
            Err(error) => update.error = update.error.or(Some(error)),
        }
        existing.insert(label);
    }
    Ok(Update { existing: Some(existing), ..update })
}

fn read_file(path: &Path, label: &str) -> anyhow::Result<TargetList> {
    let text = crate::text::read(path).with_context(|| format!("cannot read {label}"))?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return TargetList::from_json(text.as_bytes()).context(label.to_owned());
    }
    let document = Document::with_secrets(label, &text);
    // An empty file is most often one that is being written.
    ensure!(!document.is_blank(), "{label} is empty: write [] for no targets");
    Ok(document.parse()?)
}
