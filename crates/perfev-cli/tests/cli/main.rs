//! The command, run as a user runs it.

#![cfg(target_os = "linux")]

mod compare;
mod contract;
mod dump;
mod frame;
mod hybrid;
mod interrupts;
mod live;
mod machine;
mod mishaps;
mod probes;
mod record;
mod recordings;
mod report;
mod script;
mod stat;
mod support;
mod symbols;
mod verify;
