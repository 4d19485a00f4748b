//! One query, and where it was found. Knows no PromQL.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Why a library panel's queries are missing.
pub(super) const LIBRARY_PANEL: &str =
    "a library panel keeps its queries in Grafana; pass Grafana's URL, or export the dashboard for sharing";

/// One query, as it is written.
#[derive(Clone, Debug)]
pub struct Query {
    pub place: Place,
    pub text: Result<String, Unreadable>,
    /// A Grafana variable's `regex`, which picks its options out of the answer.
    pub regex: Option<String>,
    pub variables: Arc<Variables>,
    /// The labels of the dashboard's saved ad hoc filters. Grafana adds a matcher on each to every selector, and
    /// a viewer can give it any value.
    pub filter_labels: Vec<String>,
    /// `None` if the query cannot be edited where it stands.
    pub site: Option<Site>,
}

impl Query {
    pub fn new(place: Place, text: Result<String, Unreadable>) -> Query {
        Query { place, text, regex: None, variables: Arc::default(), filter_labels: Vec::new(), site: None }
    }

    /// Stands for a file that may hold queries, and that could not be read.
    pub fn unreadable_file(file: &str, problem: impl Into<String>, content: &str) -> Query {
        let place = Place { file: file.into(), group: String::new(), kind: Role::File, name: String::new() };
        Query::new(place, Err(Unreadable { problem: problem.into(), content: content.into() }))
    }

    /// The uid of the library panel that this stands for, if its queries are not in the file.
    pub fn library_panel(&self) -> Option<&String> {
        let unreadable = self.text.as_ref().err()?;
        (unreadable.problem == LIBRARY_PANEL).then_some(&unreadable.content)
    }

    pub fn with_text(&self, text: String) -> Query {
        Query { text: Ok(text), ..self.clone() }
    }
}

/// Why there is no query to judge.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub problem: String,
    /// The text that may name metrics. It may also hold secrets, so it is never shown.
    pub content: String,
}

impl From<&str> for Unreadable {
    fn from(problem: &str) -> Unreadable {
        Unreadable { problem: problem.into(), content: String::new() }
    }
}

/// Where a query stands, in words.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    pub file: String,
    /// The dashboard's title, or the rule group's name.
    pub group: String,
    pub kind: Role,
    /// The panel's title, or the name of the variable, alert or recorded metric.
    pub name: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.name.as_str()) {
            (Role::File, _) => f.write_str(&self.file),
            (kind, "") => write!(f, "{}: {kind}", self.file),
            (kind, name) => write!(f, "{}: {kind} {name}", self.file),
        }
    }
}

/// What a query is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Panel,
    Variable,
    Annotation,
    Alert,
    Record,
    /// Asked through Prometheus's API, as its query log shows.
    Logged,
    /// In some other manifest, such as an autoscaler's.
    Other,
    /// Stands for a whole file that could not be read.
    File,
}

impl Role {
    /// History is short and may be off, so only what a person looks at may depend on it.
    pub fn may_read_history(self) -> bool {
        matches!(self, Role::Panel | Role::Variable | Role::Annotation | Role::Logged)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Panel => "panel",
            Role::Variable => "variable",
            Role::Annotation => "annotation",
            Role::Alert => "alert",
            Role::Record => "recording rule",
            Role::Logged => "logged query",
            Role::Other => "query",
            Role::File => "file",
        })
    }
}

/// Where a query stands in its document, for editing it.
#[derive(Clone, Debug)]
pub struct Site {
    pub text: Vec<Step>,
    /// Where Grafana may keep a copy of a variable's query, to show in its list of variables.
    pub copy: Option<Vec<Step>>,
}

/// One step from the top of a document to a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Parses the text that has been reached, and takes its document of this number.
    Parse(Format, usize),
    Key(String),
    Index(usize),
}

/// The path that goes on from `path` through these keys.
pub(super) fn joined(path: &[Step], keys: &[&str]) -> Vec<Step> {
    path.iter().cloned().chain(keys.iter().map(|key| Step::Key((*key).into()))).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Json,
    Yaml,
}

/// A dashboard's variables, by name.
pub type Variables = BTreeMap<String, Variable>;

/// What a dashboard says of a variable's values.
#[derive(Debug)]
pub enum Variable {
    OneOf(Vec<String>),
    /// Free or computed, and a number when the dashboard was saved.
    Number,
    Anything,
}
