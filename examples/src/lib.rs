//! The programs are in `examples/`. This library only has the manual's code compiled and run.

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/testing.md"))]
struct Testing;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/sampling.md"))]
struct Sampling;

#[cfg(all(doctest, feature = "recorder"))]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/recording.md"))]
#[doc = include_str!("../../crates/perfev-recorder/README.md")]
struct Recording;

#[cfg(all(doctest, feature = "data"))]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/perf-data.md"))]
struct PerfData;

#[cfg(all(doctest, feature = "frameworks"))]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/benchmarking.md"))]
struct Benchmarking;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/counting.md"))]
struct Counting;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/migrating.md"))]
struct Migrating;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/events.md"))]
struct Events;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/metrics.md"))]
struct Metrics;

#[cfg(doctest)]
#[doc = include_str!("../../crates/perfev-metrics/README.md")]
struct MetricsReadme;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/command.md"))]
struct Command;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/permissions.md"))]
struct Permissions;

#[cfg(all(doctest, feature = "profile"))]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/profiling.md"))]
struct Profiling;

#[cfg(doctest)]
#[doc = include_str!("../../crates/perfev/README.md")]
struct FacadeReadme;

#[cfg(all(doctest, feature = "data"))]
#[doc = include_str!("../../crates/perfev-data/README.md")]
struct DataReadme;

#[cfg(all(doctest, feature = "frameworks"))]
#[doc = include_str!("../../crates/perfev-criterion/README.md")]
struct CriterionReadme;

#[cfg(all(doctest, feature = "frameworks"))]
#[doc = include_str!("../../crates/perfev-compare/README.md")]
#[doc = include_str!("../../crates/perfev-tracing/README.md")]
struct CompareAndTracingReadmes;
