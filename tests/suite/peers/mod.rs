//! Histories that copy from each other, joined without a network. Whole processes are in `serve::replicas`.

mod bucket;
mod copying;
mod protocol;
mod rig;
