//! The engine against the reference model, with the fuzzer's bytes in place of the property test's dice.

#![no_main]

#[path = "../../tests/suite/properties/broker.rs"]
mod broker;
#[path = "../../tests/suite/properties/case.rs"]
mod case;
#[path = "../../tests/suite/properties/dice.rs"]
mod dice;
#[path = "../../tests/suite/reference/mod.rs"]
mod reference;
#[path = "../../tests/suite/properties/rule_maker.rs"]
mod rule_maker;

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    if let Err(history) = case::run(&mut dice::Dice::new(0, script)) {
        panic!("{history}");
    }
});
