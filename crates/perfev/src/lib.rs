//! Count and sample Linux performance events.
