//! Tests that need nothing but Rust, in one binary so that they link once.
