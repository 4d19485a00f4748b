//! Works out from the rules alone what they may do to a metric. Knows nothing of its series.

mod merges;
mod paths;
mod predictor;

pub(super) use predictor::Predictor;
