//! `perfev report`.

mod corpus;
pub mod fixtures;
mod lab;
mod options;
mod shares;
mod waiting;
