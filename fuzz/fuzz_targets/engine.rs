//! The engine against the reference model, with the fuzzer's bytes in place of the property test's dice.
//!
//! The first eight bytes are a seed, so those alone play the property test's case of that number.

#![no_main]

#[path = "../../tests/suite/properties/case/mod.rs"]
mod case;
// Only the property test asks which events have happened.
#[expect(dead_code)]
#[path = "../../tests/suite/reference/mod.rs"]
mod reference;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((seed, script)) = input.split_first_chunk() else { return };
    let mut dice = case::Dice::new(u64::from_le_bytes(*seed), script);
    if let Err(transcript) = case::play(&mut dice, &mut reference::Coverage::default()) {
        panic!("{transcript}");
    }
});
