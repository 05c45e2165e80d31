//! Compares perfev's results with the peers', and tests the benchmark itself.

mod contest;
mod peers;
mod recordings;
