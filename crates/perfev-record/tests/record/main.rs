//! Tests of perfev-record through its public API.

mod attr;
mod constants;
mod encoder;
mod framing;
mod layouts;
mod maps;
mod output;
mod round_trip;
mod samples;
mod side_records;
mod support;
mod tracepoint;
mod traits;
