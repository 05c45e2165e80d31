//! `perfev report`.

mod corpus;
pub mod fixtures;
mod options;
mod rust_program;
mod shares;
mod waiting;
