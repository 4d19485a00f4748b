//! `promprune migrate`: dashboards and rule files, written again for the pruned series.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, ValueEnum};

use super::query_flags::QueryFlags;
use super::subject::{JobFlags, ServingFlags, Subject};
use super::{input, output};
use crate::author::migrate::{KEEP_FILE, OtherJob, Outcome, migrate};
use crate::author::queries::{Collection, Detail, Document, write_skipped};
use crate::config::Period;
use crate::text::printable_path;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Rewrite dashboards and alerts so that they give the same answers once the rules are on
///
/// Each file is written again under --out, with only its queries changed. A panel with no equal query on what
/// is stored stays as it is, for the query API to answer from history. keep.yaml gets the rules that save the
/// alerts which have none. The exit status is 1 if a query would be wrong or empty.
#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").args(["config", "rules"]).required(true).multiple(true)))]
#[command(mut_arg("queries", |queries| queries.required(true)))]
pub struct Args {
    #[command(flatten)]
    job: JobFlags,
    /// Built-in packs or rule files, which act as one in this order. They replace the rules of the config's job
    #[arg(long, short, num_args = 1.., value_name = "PACK|FILE")]
    rules: Vec<String>,
    /// The job keeps history, from which the query API answers panels. It keeps 6h unless this says otherwise
    #[arg(long, value_name = "RETENTION")]
    history: Option<Option<Period>>,
    /// Raw scrapes, one for each target: a file (plain or gzip), a URL, HOST:PORT, or -. The default is the
    /// targets of the config's job
    #[arg(long, num_args = 0.., value_name = "SOURCE", required_unless_present = "config")]
    sample: Vec<String>,
    #[command(flatten)]
    queries: QueryFlags,
    /// The folder for the new files
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    serving: ServingFlags,
    /// How to print the report
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Do not fail on queries that the rules may or may not affect
    #[arg(long, value_enum, value_name = "VERDICT")]
    allow: Option<Allowed>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Allowed {
    Undecided,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut subject = args.job.subject(&args.rules)?;
    ensure!(!args.sample.is_empty() || subject.spec.is_some(), "--sample needs a SOURCE, or --config");
    let collection = args.queries.load()?;
    check_destinations(&collection, &args.out)?;
    let sample = input::sample(&input::sources(&args.sample, &mut subject)?)?;
    args.serving.apply(args.history, &mut subject.job)?;
    let other_jobs: Vec<_> = subject.others().map(|other| other_job(other, args.sample.is_empty())).collect();
    let migration = migrate(&collection, &subject.job, &other_jobs, &sample, SystemTime::now());

    if let Some(keep) = &migration.keep {
        write_keep_file(&keep.yaml, &collection, &subject.job.plan.files, &args.out)?;
    }
    for (document, text) in
        collection.documents.iter().zip(&migration.documents).filter(|(document, _)| !document.is_query_log)
    {
        let path = args.out.join(&document.name);
        write(document, text.as_deref(), &path)
            .with_context(|| format!("cannot write {}", printable_path(&path)))?;
    }
    let mut out = BufWriter::new(output::stdout());
    match args.format {
        Format::Table => migration.write_text(&mut out)?,
        Format::Json => migration.write_json(&mut out)?,
    }
    out.flush()?;
    write_skipped(&collection.without_queries, Detail::Examples, &mut output::stderr())?;
    let undecided = if args.allow.is_some() { 0 } else { migration.count(Outcome::Undecided) };
    Ok(if migration.count(Outcome::Left) + undecided == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A job that cannot be fetched does not stop the migration of another.
fn other_job(mut subject: Subject, may_fetch: bool) -> OtherJob {
    let mut sample = None;
    if may_fetch && subject.spec.as_ref().is_some_and(|spec| spec.has_targets()) {
        match input::sources(&[], &mut subject).and_then(|sources| input::sample(&sources)) {
            Ok(fetched) => sample = Some(fetched),
            Err(error) => output::say(format!(
                "warning: only its rules and the queries show which metrics {} has: {error:#}",
                subject.title
            )),
        }
    }
    OtherJob { job: subject.job, sample }
}

/// No input may be overwritten, and no output by another.
fn check_destinations(collection: &Collection, out: &Path) -> Result<()> {
    let inputs = inputs(collection);
    let mut taken = HashMap::new();
    for document in collection.documents.iter().filter(|document| !document.is_query_log) {
        let path = out.join(&document.name);
        ensure_is_no_input(&path, &inputs)?;
        let origin = document.file.as_deref().map_or("a server's file".into(), printable_path);
        if let Some(other) = taken.insert(&document.name, origin.clone()) {
            bail!(
                "{other} and {origin} would both be written to {}: pass a folder that holds both, or migrate them apart",
                printable_path(&path)
            );
        }
    }
    Ok(())
}

fn inputs(collection: &Collection) -> HashSet<PathBuf> {
    let files = collection.documents.iter().filter_map(|document| document.file.clone());
    let files = files.chain(collection.without_queries.iter().map(PathBuf::from));
    files.filter_map(|file| file.canonicalize().ok()).collect()
}

fn ensure_is_no_input(path: &Path, inputs: &HashSet<PathBuf>) -> Result<()> {
    ensure!(
        !path.canonicalize().is_ok_and(|real| inputs.contains(&real)),
        "{} is one of the inputs, and those are never overwritten: choose another --out",
        printable_path(path)
    );
    Ok(())
}

fn write_keep_file(yaml: &str, collection: &Collection, rule_files: &[PathBuf], out: &Path) -> Result<()> {
    let path = out.join(KEEP_FILE);
    let mut inputs = inputs(collection);
    inputs.extend(rule_files.iter().filter_map(|file| file.canonicalize().ok()));
    ensure_is_no_input(&path, &inputs)?;
    ensure!(
        collection.documents.iter().all(|document| document.name != Path::new(KEEP_FILE)),
        "the extra rules and a file of queries would both be written to {}: rename that file",
        printable_path(&path)
    );
    make_way(&path)
        .and_then(|()| fs::write(&path, yaml))
        .with_context(|| format!("cannot write {}", printable_path(&path)))
}

fn make_way(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // It may be a link to an input.
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn write(document: &Document, new_text: Option<&str>, path: &Path) -> io::Result<()> {
    make_way(path)?;
    let Some(original) = document.file.as_ref().filter(|file| file.is_file()) else {
        return fs::write(path, new_text.unwrap_or(&document.text));
    };
    let Some(text) = new_text else { return fs::copy(original, path).map(drop) };
    let mark = if fs::read(original)?.starts_with(BYTE_ORDER_MARK.as_bytes()) { BYTE_ORDER_MARK } else { "" };
    // A manifest may hold a Secret, so the file is no more open than the original at any time.
    let mut file = fs::File::create(path)?;
    file.set_permissions(original.metadata()?.permissions())?;
    write!(file, "{mark}{text}")
}
