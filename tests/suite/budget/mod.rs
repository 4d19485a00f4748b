//! A job's budget: in the engine, in the commands, and in a running exporter.

mod commands;
mod floods;
mod serving;
mod size;
mod watch;
