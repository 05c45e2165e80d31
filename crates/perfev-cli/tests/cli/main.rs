//! The command, run as a user runs it.

#![cfg(target_os = "linux")]
#![allow(dead_code)]

mod frame;
mod support;
