//! Where each value of a JSON or YAML text stands. Knows nothing of what the values mean.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::scalar::{Scalar, Style};
use crate::author::queries::{Format, Step};

pub(super) enum Node {
    Scalar(Scalar),
    List { items: Vec<Rc<Node>>, start: usize },
    Map(Map),
}

pub(super) struct Map {
    entries: BTreeMap<String, Rc<Node>>,
    /// In YAML: by each key but the last, where the key after it starts.
    pub next_keys: HashMap<String, usize>,
    /// It is written in braces.
    pub is_flow: bool,
}

impl Node {
    pub fn child(&self, step: &Step) -> Option<&Node> {
        match (self, step) {
            (Node::List { items, .. }, Step::Index(index)) => items.get(*index).map(|item| &**item),
            (Node::Map(map), Step::Key(key)) => {
                map.entries.get(key).map(|value| &**value).or_else(|| match &**map.entries.get("<<")? {
                    Node::List { items: merged, .. } => merged.iter().find_map(|merged| merged.child(step)),
                    merged => merged.child(step),
                })
            }
            _ => None,
        }
    }
}

/// The documents of a text that is known to parse. Those that are empty are left out.
pub(super) fn documents(format: Format, text: &str) -> Option<Vec<Rc<Node>>> {
    match format {
        Format::Json => Some(vec![json(text, serde_json::from_str(text).ok()?)?]),
        Format::Yaml => {
            let mut yaml = Yaml {
                events: Parser::new_from_str(text).collect::<Result<Vec<_>, _>>().ok()?.into_iter(),
                anchors: HashMap::new(),
            };
            let documents = std::iter::from_fn(|| yaml.node(false));
            Some(documents.map(|(node, _)| node).filter(|node| !matches!(**node, Node::Scalar(_))).collect())
        }
    }
}

/// `value` borrows from `text`, so its address tells its place.
fn json(text: &str, value: &RawValue) -> Option<Rc<Node>> {
    let raw = value.get();
    let start = raw.as_ptr() as usize - text.as_ptr() as usize;
    Some(Rc::new(match raw.as_bytes().first()? {
        b'{' => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw).ok()?;
            let entries = fields.into_iter().map(|(key, value)| Some((key, json(text, value)?)));
            Node::Map(Map {
                entries: entries.collect::<Option<_>>()?,
                next_keys: HashMap::new(),
                is_flow: true,
            })
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(raw).ok()?;
            Node::List {
                items: items.into_iter().map(|item| json(text, item)).collect::<Option<_>>()?,
                start,
            }
        }
        first => {
            let (value, style) = match first {
                b'"' => (serde_json::from_str(raw).ok()?, Style::DoubleQuoted),
                _ => (raw.to_owned(), Style::Plain { in_flow: true }),
            };
            Node::Scalar(Scalar { span: start..start + raw.len(), value, style })
        }
    }))
}

struct Yaml<'a> {
    events: std::vec::IntoIter<(Event<'a>, Span)>,
    anchors: HashMap<usize, Rc<Node>>,
}

impl Yaml<'_> {
    /// The next node and its span. `None` at the end of a list, a map or the text.
    fn node(&mut self, in_flow: bool) -> Option<(Rc<Node>, Range<usize>)> {
        loop {
            let (event, span) = self.events.next()?;
            let span = span.byte_range().unwrap_or_default();
            let (node, anchor) = match event {
                Event::Alias { anchor_id, .. } => {
                    return Some((Rc::clone(self.anchors.get(&anchor_id)?), span));
                }
                Event::Scalar { value, style, anchor_id, .. } => {
                    let style = match style {
                        ScalarStyle::Plain { .. } => Style::Plain { in_flow },
                        ScalarStyle::SingleQuoted { .. } => Style::SingleQuoted,
                        ScalarStyle::DoubleQuoted { .. } => Style::DoubleQuoted,
                        ScalarStyle::Literal { .. } => Style::Literal,
                        _ => Style::Folded,
                    };
                    (Node::Scalar(Scalar { span: span.clone(), value: value.into_owned(), style }), anchor_id)
                }
                Event::SequenceStart { style, anchor_id, .. } => {
                    let items = std::iter::from_fn(|| self.node(is_flow(style)));
                    (
                        Node::List { items: items.map(|(item, _)| item).collect(), start: span.start },
                        anchor_id,
                    )
                }
                Event::MappingStart { style, anchor_id, .. } => {
                    (Node::Map(self.map(is_flow(style))), anchor_id)
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return None,
                _ => continue,
            };
            let node = Rc::new(node);
            self.anchors.insert(anchor, Rc::clone(&node));
            return Some((node, span));
        }
    }

    fn map(&mut self, is_flow: bool) -> Map {
        let mut map = Map { entries: BTreeMap::new(), next_keys: HashMap::new(), is_flow };
        let mut previous_key = None;
        while let Some((key, span)) = self.node(is_flow) {
            map.next_keys.extend(previous_key.take().map(|previous| (previous, span.start)));
            if let (Some((value, _)), Node::Scalar(key)) = (self.node(is_flow), &*key) {
                map.entries.insert(key.value.clone(), value);
                previous_key = Some(key.value.clone());
            }
        }
        map
    }
}

fn is_flow(style: StructureStyle) -> bool {
    matches!(style, StructureStyle::Flow)
}
