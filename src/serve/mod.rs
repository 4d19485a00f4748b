//! Answers HTTP requests.
