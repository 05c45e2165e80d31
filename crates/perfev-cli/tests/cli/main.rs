//! The command, run as a user runs it.

#![cfg(target_os = "linux")]

mod dump;
mod frame;
mod machine;
mod record;
mod recordings;
mod report;
mod script;
mod stat;
mod support;
