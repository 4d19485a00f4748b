//! A selector prints as text that parses back to itself, and its promises about prefixes hold.
//!
//! The input is a selector, a NUL, and a text to match.

#![no_main]

use promprune::rules::Selector;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (source, text) = input.split_once('\0').unwrap_or((input, ""));
    let selector: Selector = match source.parse() {
        Ok(selector) => selector,
        Err(mistake) => return assert!(source.is_char_boundary(mistake.offset)),
    };
    assert_eq!(selector.to_string().parse().as_ref(), Ok(&selector));
    if selector.matches_name(text) {
        assert!(text.starts_with(selector.name_prefix()));
        assert!(!selector.shares_no_name_with(&selector));
    } else {
        assert!(!selector.matches_every_name());
    }
    for matcher in selector.matchers() {
        assert!(!matcher.matches(text) || text.starts_with(matcher.prefix()));
    }
});
