//! Turns YAML into a plan.
