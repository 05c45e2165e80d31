//! Waiting for the end of a measurement: the command's, the target's, or a signal.

use std::io;
use std::process::Child;
use std::time::{Duration, Instant};

use super::os::{self, Signals};
use super::task::Task;
use crate::{exit, terminal};

/// Nothing signals the exit of a task that is not our child, so procfs is read this often.
const TASK_CHECK_PERIOD: Duration = Duration::from_millis(50);
/// Ctrl-C reaches the command too. It gets this long to act on that, before SIGTERM.
const GRACE_BEFORE_SIGTERM: Duration = Duration::from_millis(500);
const GRACE_AFTER_SIGTERM: Duration = Duration::from_secs(2);

/// A measurement under way. Dropping it ends the command.
#[derive(Debug)]
pub struct Running {
    child: Option<Child>,
    tasks: Vec<Task>,
    next_task_check: Instant,
    signals: &'static Signals,
}

impl Running {
    pub(super) fn new(child: Option<Child>, tasks: Vec<Task>, signals: &'static Signals) -> Self {
        Self {
            child,
            tasks,
            next_task_check: Instant::now(),
            signals,
        }
    }

    /// Whether SIGINT, SIGTERM or SIGHUP has arrived.
    pub fn is_interrupted(&self) -> bool {
        self.signals.received().is_some()
    }

    /// Whether a signal has arrived, the command has exited, or all of `-p` or `-t` has.
    pub fn has_ended(&mut self) -> io::Result<bool> {
        if self.is_interrupted() {
            return Ok(true);
        }
        if let Some(child) = &mut self.child
            && child.try_wait()?.is_some()
        {
            return Ok(true);
        }
        if !self.tasks.is_empty() && Instant::now() >= self.next_task_check {
            if !self.tasks.iter().any(Task::is_alive) {
                return Ok(true);
            }
            self.next_task_check = Instant::now() + TASK_CHECK_PERIOD;
        }
        Ok(false)
    }

    /// Sleeps until the end, which gives `true`, or until the deadline.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<bool> {
        while !self.has_ended()? {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
            let task_check = (!self.tasks.is_empty()).then_some(self.next_task_check);
            self.signals
                .sleep(deadline.into_iter().chain(task_check).min())?;
        }
        Ok(true)
    }

    /// Ends the command if it still runs, and gives the code to exit with.
    pub fn finish(mut self) -> io::Result<u8> {
        self.stop()
    }

    /// Like [`finish`](Self::finish), given how the measurement went. Our failure is no reason to
    /// end the user's command, and its status matters even when nobody reads our output.
    pub fn finish_after(mut self, outcome: anyhow::Result<()>) -> io::Result<u8> {
        let Err(error) = outcome else {
            return self.finish();
        };
        let has_failed = !exit::is_closed_pipe(&error);
        if has_failed {
            terminal::error(format_args!("{error:#}"));
        }
        if self.child.is_some() && !self.has_ended()? {
            if has_failed {
                terminal::note("the command goes on unmeasured");
            }
            self.wait(None)?;
        }
        let code = self.finish()?;
        Ok(if has_failed { exit::FAILURE } else { code })
    }

    fn stop(&mut self) -> io::Result<u8> {
        let Some(mut child) = self.child.take() else {
            return Ok(0);
        };
        let signal = self.signals.received();
        let grace = signal.map_or(Duration::ZERO, |_| GRACE_BEFORE_SIGTERM);
        if let Some(code) = self.exit_code_within(&mut child, grace)? {
            return Ok(code);
        }
        os::terminate(&child);
        if self
            .exit_code_within(&mut child, GRACE_AFTER_SIGTERM)?
            .is_none()
        {
            let pid = child.id();
            terminal::warning(format_args!(
                "the command still runs after SIGTERM, as process {pid}"
            ));
        }
        Ok(signal.map_or(0, os::exit_code_of_signal))
    }

    fn exit_code_within(&self, child: &mut Child, time: Duration) -> io::Result<Option<u8>> {
        let deadline = Instant::now() + time;
        while child.try_wait()?.is_none() && Instant::now() < deadline {
            self.signals.sleep(Some(deadline))?;
        }
        Ok(child.try_wait()?.map(os::exit_code))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
