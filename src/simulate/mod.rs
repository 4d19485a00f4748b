//! A simulated Pulsar.
