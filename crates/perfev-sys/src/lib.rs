//! The `perf_event_open` ABI.
