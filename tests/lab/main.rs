//! The lab: real servers with real traffic, scraped by a real Prometheus both raw and through
//! their packs. `tests/lab/run` installs the tools and runs it; see `docs/lab.md`.

mod compare;
mod java;
mod process;
mod rig;
