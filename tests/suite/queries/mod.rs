//! `check --queries`, `suggest` and `migrate`.

mod command;
mod generate;
mod live;
mod migrate;
mod migrate_files;
mod run;
mod suggest;
