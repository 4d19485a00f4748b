//! Finds targets and fetches them.
