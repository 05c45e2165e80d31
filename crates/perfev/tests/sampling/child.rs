//! A process that runs a closure, to be watched and killed.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::{mem, ptr};

use perfev::Target;

/// One end of a channel of numbers between two processes.
pub struct Line(PipeReader, PipeWriter);

impl Line {
    pub fn send(&mut self, number: u64) {
        self.1.write_all(&number.to_ne_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> u64 {
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes).unwrap();
        u64::from_ne_bytes(bytes)
    }
}

/// It is killed and reaped when this is dropped, and not before, so its id stays its own.
pub struct Child {
    pub pid: u32,
    pub line: Line,
}

impl Child {
    /// Only for an isolated body whose other threads are idle.
    pub fn fork(body: impl FnOnce(&mut Line)) -> Self {
        let (down, up) = (io::pipe().unwrap(), io::pipe().unwrap());
        // SAFETY: no other thread holds a lock, and the child never returns to use or drop a ring.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            // SAFETY: takes no pointer.
            unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
            let mut line = Line(down.0, up.1);
            let result = panic::catch_unwind(AssertUnwindSafe(|| body(&mut line)));
            // SAFETY: `_exit` runs no handler.
            unsafe { libc::_exit(result.is_err().into()) };
        }
        Self {
            pid: pid.try_into().expect("cannot fork"),
            line: Line(up.0, down.1),
        }
    }

    pub fn target(&self) -> Target {
        Target::process(self.pid)
    }

    pub fn kill(&self) {
        // SAFETY: takes no pointer.
        unsafe { libc::kill(self.pid as i32, libc::SIGKILL) };
    }

    pub fn wait_until_dead(&self) {
        let options = libc::WEXITED | libc::WNOWAIT;
        // SAFETY: all zeroes is a valid `siginfo_t`, which the call fills.
        let result =
            unsafe { libc::waitid(libc::P_PID, self.pid as _, &mut mem::zeroed(), options) };
        assert_eq!(result, 0);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        // SAFETY: the status may be null.
        unsafe { libc::waitpid(self.pid as i32, ptr::null_mut(), 0) };
    }
}
