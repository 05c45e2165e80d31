//! Decodes perf records.
