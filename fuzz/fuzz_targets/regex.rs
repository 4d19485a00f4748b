//! A translated regex always compiles, and the shortcuts that avoid compiling it give the same results.
//!
//! The input is a pattern, a NUL, and a text to match.

#![no_main]

use promprune::promql::regex::{Pattern, re2};
use regex::RegexBuilder;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (source, text) = input.split_once('\0').unwrap_or((input, input));
    let translation = match re2::translate(source) {
        Ok(translation) => translation,
        Err(mistake) => return assert!(source.is_char_boundary(mistake.offset)),
    };
    // A small limit keeps the fuzzer in the translation and out of the regex compiler.
    let regex = match RegexBuilder::new(&translation.pattern).size_limit(1 << 16).build() {
        Err(regex::Error::CompiledTooBig(_)) => return,
        compiled => compiled.expect("the translation is valid"),
    };
    assert!(regex.captures_len() <= translation.groups.len() + 1);
    let pattern = Pattern::new(source).expect("it compiled above");
    for text in [text, source, pattern.prefix(), &format!("{}{text}", pattern.prefix())] {
        assert_eq!(pattern.matches(text), regex.is_match(text), "{text:?}");
        assert!(!regex.is_match(text) || text.starts_with(pattern.prefix()), "{text:?}");
    }
});
