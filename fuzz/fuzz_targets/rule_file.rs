//! Any text is a plan with unique rule names, or an error that is safe to print.

#![no_main]

use std::collections::HashSet;

libfuzzer_sys::fuzz_target!(|yaml: &str| match promprune::rules::parse("fuzz.yaml", yaml) {
    Ok(plan) => {
        let names: HashSet<&str> = plan.rules.iter().map(|rule| rule.name.as_str()).collect();
        assert_eq!(names.len(), plan.rules.len());
    }
    Err(error) => assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n')),
});
