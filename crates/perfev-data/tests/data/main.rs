//! Tests of perfev-data through its public API.

mod allocator;
mod byte_order;
mod corpus;
mod damage;
mod limits;
mod order;
mod shortcuts;
mod sinks;
mod stored;
mod support;
mod write;
