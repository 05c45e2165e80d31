//! The command, run as a user runs it.

#![cfg(target_os = "linux")]
#![allow(dead_code)]

mod dump;
mod frame;
mod record;
mod recordings;
mod machine;
mod stat;
mod support;
