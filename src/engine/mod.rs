//! Applies a plan to scrapes.
