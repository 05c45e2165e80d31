//! Waiting for the end of a measurement: the command's, the target's, or a signal.

use std::io::{self, IsTerminal};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use super::os::{self, Signals};
use super::task::Task;
use crate::{exit, terminal};

/// Nothing signals the exit of a task that is not our child, so it is looked for this often.
const TASK_CHECK_PERIOD: Duration = Duration::from_millis(50);
/// A signal that ended the measurement may have reached the command too.
const GRACE_BEFORE_SIGTERM: Duration = Duration::from_millis(500);
/// The same for SIGINT, if the command handles it.
const GRACE_TO_SAVE: Duration = Duration::from_secs(5);
const GRACE_AFTER_SIGTERM: Duration = Duration::from_secs(2);
/// A command that ends sooner after Ctrl-C needs no explanation.
const QUIET_WAIT: Duration = Duration::from_millis(500);

/// What a command and the children that it waited for spent in user mode, and in the kernel.
pub type CpuTimes = [Duration; 2];

/// A measurement under way. Dropping it ends the command.
#[derive(Debug)]
pub struct Running {
    child: Option<Child>,
    /// The code to exit with, once the command is no more.
    code: u8,
    cpu_times: Option<CpuTimes>,
    tasks: Vec<Task>,
    next_task_check: Instant,
    signals: &'static Signals,
    interrupted_at: Option<Instant>,
    has_explained_wait: bool,
}

impl Running {
    pub(super) fn new(child: Option<Child>, tasks: Vec<Task>, signals: &'static Signals) -> Self {
        signals.set_command(child.as_ref());
        Self {
            child,
            code: 0,
            cpu_times: None,
            tasks,
            next_task_check: Instant::now(),
            signals,
            interrupted_at: None,
            has_explained_wait: false,
        }
    }

    /// Whether SIGINT, SIGTERM or SIGHUP has arrived.
    pub fn is_interrupted(&self) -> bool {
        self.signals.received().is_some()
    }

    /// Whether the command has exited, all of `-p` or `-t` has, or a signal has ended the
    /// measurement. A first Ctrl-C lets the command finish.
    pub fn has_ended(&mut self) -> io::Result<bool> {
        if self.signals.must_stop() || self.has_command_exited()? {
            return Ok(true);
        }
        if self
            .explanation_due()
            .is_some_and(|due| Instant::now() >= due)
        {
            self.has_explained_wait = true;
            if io::stderr().is_terminal() {
                terminal::note("waiting for the command to finish; Ctrl-C again ends it");
            }
        }
        if !self.tasks.is_empty() && Instant::now() >= self.next_task_check {
            if !self.tasks.iter_mut().any(Task::is_alive) {
                return Ok(true);
            }
            self.next_task_check = Instant::now() + TASK_CHECK_PERIOD;
        }
        Ok(false)
    }

    fn has_command_exited(&self) -> io::Result<bool> {
        self.child.as_ref().map_or(Ok(false), os::has_exited)
    }

    fn explanation_due(&mut self) -> Option<Instant> {
        let is_unexplained = self.is_interrupted() && !self.has_explained_wait;
        is_unexplained.then(|| *self.interrupted_at.get_or_insert_with(Instant::now) + QUIET_WAIT)
    }

    /// Sleeps until the end, which gives `true`, or until the deadline.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<bool> {
        while !self.has_ended()? {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
            self.sleep(deadline)?;
        }
        Ok(true)
    }

    /// Returns by the deadline, and whenever the end may have come.
    pub fn sleep(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        let task_check = (!self.tasks.is_empty()).then_some(self.next_task_check);
        let wakeups = [deadline, task_check, self.explanation_due()];
        self.signals.sleep(wakeups.into_iter().flatten().min())
    }

    /// Ends the command if it still runs. After a signal it does not wait for that, since the
    /// results come first.
    pub fn cpu_times(&mut self) -> io::Result<Option<CpuTimes>> {
        if !self.is_interrupted() || self.has_command_exited()? {
            self.stop()?;
        }
        Ok(self.cpu_times)
    }

    /// Ends the command if it still runs, and gives the code to exit with.
    pub fn finish(mut self) -> io::Result<u8> {
        self.stop().map(|()| self.code)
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

    fn stop(&mut self) -> io::Result<()> {
        let Some(child) = self.child.take() else {
            return Ok(());
        };
        let grace = match self.signals.received() {
            None => Duration::ZERO,
            Some(_) if self.signals.may_command_be_saving() => GRACE_TO_SAVE,
            Some(_) => GRACE_BEFORE_SIGTERM,
        };
        let ends_by_itself = self.exits_within(&child, grace)?;
        if !ends_by_itself {
            self.signals.terminate_command();
        }
        let has_exited = ends_by_itself || self.exits_within(&child, GRACE_AFTER_SIGTERM)?;
        self.signals.set_command(None);
        self.code = self.signals.received().map_or(0, os::exit_code_of_signal);
        if has_exited {
            let (status, cpu_times) = reap(child)?;
            self.cpu_times = cpu_times;
            if ends_by_itself && !self.signals.is_urgent() {
                self.code = os::exit_code(status);
            }
        } else {
            let pid = child.id();
            terminal::warning(format_args!(
                "the command still runs after SIGTERM, as process {pid}"
            ));
        }
        Ok(())
    }

    fn exits_within(&self, child: &Child, time: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + time;
        while !os::has_exited(child)? {
            match Instant::now() < deadline {
                true => self.signals.sleep(Some(deadline))?,
                // It is about to be killed.
                false if self.signals.is_urgent() => self.signals.sleep(None)?,
                false => return Ok(false),
            }
        }
        Ok(true)
    }
}

fn reap(mut child: Child) -> io::Result<(ExitStatus, Option<CpuTimes>)> {
    #[cfg(target_os = "linux")]
    return wait4::Wait4::wait4(&mut child)
        .map(|ended| (ended.status, Some([ended.rusage.utime, ended.rusage.stime])));
    #[cfg(not(target_os = "linux"))]
    Ok((child.wait()?, None))
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
