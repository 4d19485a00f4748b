//! PromQL as Prometheus 3 has it: the one parser and the one matcher. Knows no rules and no files.
//!
//! [`parse`] gives a tree whose nodes know their place in the text, so that an error can point there and an
//! [`Edit`] can change one part and leave the rest.

pub mod ast;
mod edit;
mod functions;
mod matcher;
mod operators;
mod parser;
pub mod regex;
mod spelling;
pub mod variables;

pub use edit::{Edit, edited};
pub use functions::Function;
pub use matcher::{Matcher, Operator};
pub use parser::{MAX_DEPTH, MAX_LENGTH, parse, parse_rule_selector, parse_with_variables};
pub use spelling::{is_metric_name, label_name, line_and_column, quote};
