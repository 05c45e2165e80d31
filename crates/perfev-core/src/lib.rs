//! Perf descriptors and rings.
