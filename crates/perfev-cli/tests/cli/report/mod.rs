//! `perfev report`.

mod answers;
mod corpus;
mod diff;
pub mod fixtures;
mod habits;
mod limits;
mod options;
mod rust_program;
mod shares;
mod threads;
mod waiting;
mod written;
