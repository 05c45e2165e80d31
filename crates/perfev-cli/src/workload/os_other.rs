//! Where there are no signals there are no events either, but files can still be read.

use std::io;
use std::process::{Child, ExitStatus};
use std::time::Instant;

#[derive(Debug)]
pub enum Signals {}

impl Signals {
    pub fn catch() -> io::Result<&'static Self> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "measuring needs Linux",
        ))
    }

    pub fn received(&self) -> Option<i32> {
        match *self {}
    }

    pub fn can_spawn_after_catching() -> bool {
        false
    }

    pub fn must_stop(&self) -> bool {
        match *self {}
    }

    pub fn is_urgent(&self) -> bool {
        match *self {}
    }

    pub fn may_command_be_saving(&self) -> bool {
        match *self {}
    }

    pub fn set_command(&self, _: Option<&Child>) {}

    pub fn wake(&self) {}

    pub fn terminate_command(&self) {}

    pub fn sleep(&self, _: Option<Instant>) -> io::Result<()> {
        match *self {}
    }
}

pub fn raise_descriptor_limit_after<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

pub fn has_exited(_: &Child) -> io::Result<bool> {
    Ok(true)
}

pub fn exit_code(status: ExitStatus) -> u8 {
    u8::from(!status.success())
}

pub fn exit_code_of_signal(_: i32) -> u8 {
    1
}
