//! Finds rule files and packs, follows `use`, and checks what only the whole plan shows.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytesize::ByteSize;

use super::budget::Budget;
use super::built_in::{self, pack, packs};
use super::compile::{Compiler, Entry};
use super::order::mark_rules_before_totals;
use super::overlap;
use super::pasted::parse_rule_file;
use super::plan::{Action, MergePolicy, Plan, Rule, Validated};
use super::relabel::RelabelConfigs;
use super::size::{PLAN_BYTES, estimated_bytes};
use super::sources::{Source, Sources};
use crate::config::yaml::{At, Document, Position};
use crate::config::{Error, advice};
use crate::memory::{MemoryLimit, Reservation};
use crate::promql::regex::Patterns;

/// The size of the largest rule file.
pub const MAX_FILE_BYTES: u64 = 8 << 20;
/// Each `relabel` rule with `where` doubles the routes that a series can take.
pub const MAX_CONDITIONAL_RELABELS: usize = 8;
/// Without these three limits, files that each `use` the next one twice would give rules without end.
const MAX_FILES: usize = 10_000;
const MAX_TOTAL_BYTES: u64 = 4 * MAX_FILE_BYTES;
const MAX_DEPTH: usize = 32;

/// Loads packs and files as one plan. Relative paths start at `base`. A pack's name wins over a file's.
pub fn load(sources: &[impl AsRef<str>], base: &Path) -> Result<Plan, Error> {
    Loader::default().load(sources, base)
}

/// A job's `metric_relabel_configs`, from the config file that errors call `label`, followed by `sources`
/// as [`load`] reads them. The plan is charged to `memory` for as long as it lives.
pub fn load_for_job(
    configs: &RelabelConfigs,
    label: &str,
    sources: &[impl AsRef<str>],
    base: &Path,
    memory: &MemoryLimit,
) -> Result<Plan, Error> {
    Loader::for_job(configs, label, memory)?.load(sources, base)
}

/// The plan that had these [`sources`](Plan::sources). It reads no file, and no pack or table of this release.
pub fn load_again(sources: Sources, memory: &MemoryLimit) -> Result<Plan, Error> {
    const LABEL: &str = "metric_relabel_configs";
    let configs = sources.metric_relabel_configs.map(|yaml| Document::with_secrets(LABEL, &yaml).parse());
    let mut loader = Loader::for_job(&configs.transpose()?.unwrap_or_default(), LABEL, memory)?;
    loader.earlier_files = Some(sources.files.into());
    while let Some(next) = loader.earlier_files.as_ref().and_then(VecDeque::front) {
        let file = loader.open(&next.name.clone(), None).map_err(Error::new)?;
        loader.add(file, None)?;
    }
    let built_in = built_in::compile(&sources.tables, Patterns::default())?;
    loader.finish(sources.tables, &built_in)
}

/// Loads the text of a rule file, which errors call `label`. It may `use` packs, but no file is ever read.
pub fn parse(label: &str, yaml: &str) -> Result<Plan, Error> {
    parse_then(label, yaml, &[""; 0], Path::new(""))
}

/// The text as [`parse`] reads it, followed by `sources` as [`load`] reads them.
pub fn parse_then(label: &str, yaml: &str, sources: &[impl AsRef<str>], base: &Path) -> Result<Plan, Error> {
    if yaml.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::new(format!("{label} is over the limit of {}", ByteSize(MAX_FILE_BYTES))));
    }
    let mut loader = Loader::default();
    loader.sources.files.push(Source { name: label.to_owned(), text: yaml.to_owned().into() });
    loader.add(File { label: label.to_owned(), text: yaml.to_owned().into(), origin: Origin::Text }, None)?;
    loader.load(sources, base)
}

struct File {
    label: String,
    text: Cow<'static, str>,
    origin: Origin,
}

#[derive(Clone, PartialEq)]
enum Origin {
    Text,
    Pack(&'static str),
    /// One of the sources of an earlier plan, by its position.
    Earlier(usize),
    /// The same file has the same `identity` by whichever path it is reached.
    Disk {
        folder: PathBuf,
        identity: PathBuf,
    },
}

#[derive(Default)]
struct Loader {
    rules: Vec<Rule>,
    merge_policies: Vec<MergePolicy>,
    budget: Option<Budget>,
    paths: Vec<PathBuf>,
    blank_paths: Vec<PathBuf>,
    patterns: Patterns,
    /// The files whose `use` is being followed, outermost first.
    open: Vec<(String, Origin)>,
    /// Kept to show a line in errors about the whole plan.
    done: Vec<File>,
    bytes: u64,
    sources: Sources,
    /// For [`load_again`]: the files that are still to be opened, in place of whatever is named.
    earlier_files: Option<VecDeque<Source>>,
}

impl Loader {
    fn for_job(configs: &RelabelConfigs, label: &str, memory: &MemoryLimit) -> Result<Loader, Error> {
        let mut loader = Loader::default();
        loader.patterns.memory = Reservation::new(memory);
        loader
            .patterns
            .memory
            .grow(PLAN_BYTES)
            .map_err(|no_room| Error::new(format!("its rules {no_room}")))?;
        if let Some(first) = configs.0.first() {
            let document = Document::with_secrets(label, "");
            let list = At { value: configs.0.clone(), position: first.position };
            let rule = Compiler { document, patterns: &mut loader.patterns }.pasted(&list)?;
            loader.rules.push(Rule {
                name: "metric_relabel_configs".to_owned(),
                has_given_name: true,
                ..rule
            });
            loader.sources.metric_relabel_configs = Some(configs.to_yaml());
        }
        Ok(loader)
    }

    fn load(mut self, sources: &[impl AsRef<str>], base: &Path) -> Result<Plan, Error> {
        for source in sources {
            let file = self.open(source.as_ref(), Some(base)).map_err(Error::new)?;
            self.add(file, None)?;
        }
        self.finish(built_in::tables(), built_in::merge_policies()?)
    }

    /// With no `base`, only packs are found.
    fn open(&mut self, source: &str, base: Option<&Path>) -> Result<File, String> {
        let file = match &mut self.earlier_files {
            Some(files) => {
                let Source { name, text } = files.pop_front().ok_or(format!("\"{source}\" is missing"))?;
                let origin =
                    pack(source).map_or(Origin::Earlier(files.len()), |pack| Origin::Pack(pack.name));
                File { label: name, text, origin }
            }
            None => self.read(source, base)?,
        };
        self.admit(&file)?;
        self.sources.files.push(Source { name: file.label.clone(), text: file.text.clone() });
        Ok(file)
    }

    fn read(&mut self, source: &str, base: Option<&Path>) -> Result<File, String> {
        let pack_advice = || advice(source, &packs().iter().map(|pack| pack.name).collect::<Vec<_>>());
        let file = match (pack(source), base) {
            (Some(pack), _) => {
                File { label: pack.name.into(), text: pack.text.into(), origin: Origin::Pack(pack.name) }
            }
            (None, None) => {
                return Err(format!("only a pack can be used here, not \"{source}\": {}", pack_advice()));
            }
            (None, Some(base)) => {
                let path: PathBuf = base.join(source).components().collect();
                let label = path.strip_prefix(".").unwrap_or(&path).display().to_string();
                let text = crate::text::read_at_most(&path, MAX_FILE_BYTES).map_err(|error| {
                    match error.kind() == io::ErrorKind::NotFound && !source.contains(['.', '/']) {
                        true => format!("there is no pack or file \"{source}\": {}", pack_advice()),
                        false => format!("cannot read the rule file {label}: {error}"),
                    }
                })?;
                let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
                let folder = path.parent().unwrap_or(base).to_owned();
                if Document::new(&label, &text).is_blank() {
                    self.blank_paths.push(path.clone());
                }
                if !self.paths.contains(&path) {
                    self.paths.push(path);
                }
                File { label, text: text.into(), origin: Origin::Disk { folder, identity } }
            }
        };
        Ok(file)
    }

    fn admit(&mut self, file: &File) -> Result<(), String> {
        let is_same = |(_, origin): &(String, Origin)| match (origin, &file.origin) {
            (Origin::Disk { identity: one, .. }, Origin::Disk { identity: other, .. }) => one == other,
            (one, other) => one == other,
        };
        if let Some(start) = self.open.iter().position(is_same) {
            let cycle: Vec<&str> = self.open[start..].iter().map(|(label, _)| label.as_str()).collect();
            return Err(format!("\"use\" goes in a circle: {} -> {}", cycle.join(" -> "), file.label));
        }
        self.bytes += file.text.len() as u64;
        if self.open.len() >= MAX_DEPTH {
            return Err(format!("\"use\" is nested deeper than the limit of {MAX_DEPTH} files"));
        }
        if self.done.len() >= MAX_FILES || self.bytes > MAX_TOTAL_BYTES {
            let size = ByteSize(MAX_TOTAL_BYTES);
            return Err(format!(
                "the rules are over the limit of {MAX_FILES} files or {size}, counting each \"use\""
            ));
        }
        let room = self.patterns.memory.grow(estimated_bytes(&file.text));
        room.map_err(|no_room| format!("the rules of {} {no_room}", file.label))
    }

    /// Adds a file's entries. None of its rules outlasts `used_until`, the earliest `until` of the `use`s that led here.
    fn add(&mut self, file: File, used_until: Option<SystemTime>) -> Result<(), Error> {
        let document = Document::new(&file.label, &file.text);
        let written = parse_rule_file(&document)?;
        self.budget = self.budget.or(written.budget);
        let mut compiler = Compiler { document, patterns: &mut self.patterns };
        for entry in written.metrics.iter().flatten() {
            self.merge_policies.push(compiler.policy(entry)?);
        }
        if let Some(configs) = &written.metric_relabel_configs {
            if written.rules.is_some() {
                let message = "\"metric_relabel_configs\" cannot stand beside \"rules\", where order matters: \
                               move the list into a rule with \"relabel: '*'\" and \"relabel_configs\"";
                return Err(document.error(configs.position, message));
            }
            self.rules.push(Rule { until: used_until, ..compiler.pasted(configs)? });
        }

        let base = if let Origin::Disk { folder, .. } = &file.origin { Some(folder.as_path()) } else { None };
        let earliest = |until: Option<SystemTime>| until.into_iter().chain(used_until).min();
        let mut names = HashMap::new();
        let first_own = self.rules.len();
        self.open.push((file.label.clone(), file.origin.clone()));
        for entry in written.rules.iter().flatten() {
            if let Some(name) = &entry.name
                && let Some(line) = names.insert(name.as_str(), name.position.line)
            {
                let message =
                    format!("the rule on line {line} is also called \"{}\": rename one", name.value);
                return Err(document.error(name.position, message));
            }
            match (Compiler { document, patterns: &mut self.patterns }).entry(entry)? {
                Entry::Rule(rule) => self.rules.push(Rule { until: earliest(rule.until), ..*rule }),
                Entry::Use { source, until } => {
                    let used = self.open(source, base).map_err(|why| document.error(source.position, why))?;
                    let first = self.rules.len();
                    self.add(used, earliest(until))?;
                    for rule in &mut self.rules[first..] {
                        rule.used_at = Some(document.location(entry.position));
                    }
                    if let Some(always) = &entry.always {
                        let mut compiler = Compiler { document, patterns: &mut self.patterns };
                        compiler.add_always(always, &mut self.rules[first..])?;
                    }
                }
            }
        }
        if let Origin::Pack(name) = file.origin {
            self.rules[first_own..].iter_mut().for_each(|rule| rule.pack = Some(name));
        }
        self.open.pop();
        self.done.push(file);
        Ok(())
    }

    fn finish(mut self, tables: Vec<Source>, built_in: &[MergePolicy]) -> Result<Plan, Error> {
        number_repeated_names(&mut self.rules);
        mark_rules_before_totals(&mut self.rules);
        let conditional =
            |rule: &&Rule| rule.condition.is_some() && matches!(rule.action, Action::Relabel(_));
        if let Some(rule) = self.rules.iter().filter(conditional).nth(MAX_CONDITIONAL_RELABELS) {
            let message = format!("at most {MAX_CONDITIONAL_RELABELS} relabel rules may have \"where\"");
            return Err(self.error(rule, message));
        }
        if let Some((first, second)) = overlap::find(&self.rules) {
            let first = &self.rules[first];
            let second = &self.rules[second];
            let message = format!(
                "the rules \"{}\" ({}) and \"{}\" write the same series: join them, or give one another \"as\"",
                first.name, first.location, second.name
            );
            return Err(self.error(second, message));
        }
        self.merge_policies.extend_from_slice(built_in);
        Ok(Plan {
            rules: self.rules,
            merge_policies: self.merge_policies,
            budget: self.budget,
            files: self.paths,
            blank_files: self.blank_paths,
            sources: Arc::new(Sources { tables, ..self.sources }),
            _memory: Arc::new(self.patterns.memory),
            _validated: Validated,
        })
    }

    fn error(&self, rule: &Rule, message: String) -> Error {
        let location = &rule.location;
        let text = self.done.iter().find(|file| file.label == location.file).map_or("", |file| &file.text);
        Document::new(&location.file, text)
            .error(Position { line: location.line, column: location.column }, message)
    }
}

/// Files by different authors may use one name, and a metric's label must still tell the rules apart.
fn number_repeated_names(rules: &mut [Rule]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for rule in rules {
        while let Some(count) = uses.get_mut(&rule.name) {
            *count += 1;
            rule.name = format!("{} ({count})", rule.name);
        }
        uses.insert(rule.name.clone(), 1);
    }
}
