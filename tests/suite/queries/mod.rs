//! `check --queries` and `suggest`.

mod generate;
mod suggest;
