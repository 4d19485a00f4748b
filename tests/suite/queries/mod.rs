//! `check --queries` and `suggest`.

mod command;
mod generate;
mod suggest;
