//! Decides, once for each label set, what the rules do with a series. Knows no values and keeps no totals.
//!
//! Names that the rules cannot tell apart share a [`Class`]. A class and a label set give a [`Route`]:
//! the rules that the series meets, with all relabelling and grouping done. A route feeds [`Lane`]s,
//! which a name and its TYPE turn into [`Sink`]s: an output name and a merge.

mod class;
mod explain;
mod index;
mod memo;
mod route;
mod router;
mod sink;
mod walk;

pub use class::Class;
pub use explain::{Explained, Explanation, Met, Verdict};
pub use memo::{Memo, destinations_like};
pub use route::{Effect, PASS, Route};
pub use router::{Reads, Router};
pub use sink::{MergeOrigin, Sink};
pub use walk::{Lanes, Walk};
