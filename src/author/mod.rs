//! Helps to write rules.
