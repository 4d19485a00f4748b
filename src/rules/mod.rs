//! Rule files in, a validated and immutable [`Plan`] out. Knows nothing of scrapes, state or time.
//!
//! [`load`] finds the files, [`yaml`](crate::config::yaml) reads each into the written form in `schema`,
//! and `compile` checks that form and turns it into [`Rule`]s. What a plan means is stated once, for the
//! engine and the query check: the order of rules in `order`, merges and output names in `output`,
//! collisions in `collision`, and what a budget does in `fold`.
//!
//! ```
//! let plan = promprune::rules::parse("mine.yaml", "rules: [drop: jvm_*]")?;
//! assert!(plan.rules[0].selectors[0].matches_name("jvm_threads"));
//! # Ok::<(), promprune::config::Error>(())
//! ```

mod budget;
mod built_in;
mod collision;
mod comparison;
mod compile;
mod fold;
mod load;
mod order;
mod output;
mod overlap;
mod partitions;
mod parts;
mod pasted;
mod plan;
mod relabel;
mod schema;
mod selector;
mod size;
mod sources;

pub use budget::Budget;
pub use built_in::{Pack, pack, packs};
pub use collision::{Claim, Writer};
pub use comparison::Comparison;
pub use compile::{format_time, parse_time};
pub use fold::{Fold, FoldReason, NameFold, Sum, ValueFold, common_words};
pub use load::{MAX_CONDITIONAL_RELABELS, MAX_FILE_BYTES, load, load_again, load_for_job, parse, parse_then};
pub use order::Progress;
pub use output::{OutputName, ROLLUP, merge_by_type, rollup_label, stated_merge};
pub use partitions::PartitionNaming;
pub use parts::{is_on_one_target, is_part_label};
pub use plan::{
    Action, Aggregate, Grouping, IdlePack, Merge, MergePolicy, OTHER, Plan, Rename, Rule, RuleId,
    TARGET_LABELS, Top,
};
pub use relabel::{Relabel, RelabelConfigs};
pub use schema::json_schema;
pub use selector::Selector;
pub use sources::{Source, Sources};
