//! PromQL as Prometheus 3 has it: the one parser, the one matcher, and an evaluator. Knows no rules and no files.
//!
//! [`parse`] gives a tree whose nodes know their place in the text, so that an error can point there and an
//! [`Edit`] can change one part and leave the rest. [`evaluate`] answers a query from any [`Source`] of series.
//! `functions` says how to add a function.
//!
//! ```
//! use promprune::promql::{MemorySource, Options, Steps, Value, evaluate, parse};
//!
//! let mut source = MemorySource::default();
//! source.add(&[("__name__", "backlog"), ("topic", "a")].into_iter().collect(), &[(0, 40.0)]);
//! source.add(&[("__name__", "backlog"), ("topic", "b")].into_iter().collect(), &[(0, 2.0)]);
//! let text = "scalar(sum(backlog))";
//! let answer = evaluate(text, &parse(text)?, Steps::instant(1000)?, &source, &Options::default())?;
//! assert!(matches!(answer.value, Value::Scalar(42.0)));
//! # anyhow::Ok(())
//! ```

pub mod ast;
mod edit;
mod error;
mod eval;
mod functions;
mod labels;
mod matcher;
mod operators;
mod parser;
mod reach;
pub mod regex;
mod source;
mod spelling;
mod statistics;
mod steps;
pub mod variables;

pub use edit::{Edit, edited};
pub use error::EvalError;
pub use eval::{Answer, Options, ResultSeries, Value, check_is_supported, evaluate};
pub use functions::Function;
pub use labels::SeriesLabels;
pub use matcher::{Matcher, Operator};
pub use parser::{MAX_DEPTH, MAX_LENGTH, parse, parse_rule_selector, parse_with_variables};
pub use reach::{depends_on_query_range, times_read};
pub use source::{Batch, MemorySource, STALE, Sink, Source, Windows, is_stale};
pub use spelling::{is_metric_name, label_name, line_and_column, quote, selector_text};
pub use steps::Steps;
