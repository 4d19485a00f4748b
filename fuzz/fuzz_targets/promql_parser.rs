//! Any text gets a mistake that points into it, or a tree whose nodes are each a query of the same type.
//!
//! The text is read as a query, and as a dashboard's query with variables.

#![no_main]

use promprune::promql::{parse, parse_with_variables};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for parsed in [parse(text), parse_with_variables(text, &|name| name.starts_with('n'))] {
        let query = match parsed {
            Ok(query) => query,
            Err(mistake) => {
                assert!(text.is_char_boundary(mistake.offset));
                continue;
            }
        };
        for node in query.nodes() {
            assert!(text.get(node.span.clone()).is_some());
            let mut unused = node.span.clone();
            for child in node.kind.children() {
                assert!(unused.start <= child.span.start && child.span.end <= unused.end);
                unused.start = child.span.end;
            }
        }
    }
    let Ok(query) = parse(text) else { return };
    for node in query.nodes() {
        let alone = parse(&text[node.span.clone()]).expect("a node is a query");
        assert_eq!(alone.value_type(), node.value_type());
    }
});
