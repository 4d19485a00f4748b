//! `check --queries`, `suggest` and `migrate`.

mod command;
mod generate;
mod live;
mod migrate;
mod migrate_files;
mod migrate_jobs;
mod migrate_keep;
mod run;
mod suggest;
