use std::io;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use perfev_core::HeldChild;

use crate::target::{Hold, SameOne, Tasks};
use crate::{Error, ErrorKind, Result, Target};

/// A command that waits before `exec`, so that it is measured from its first instruction.
///
/// Events opened on its [`target`](Self::target) switch on at `exec` by themselves, and follow all
/// of its threads and children. Dropping it unreleased kills and reaps the child.
///
/// ```
/// use perfev::{Builder, HeldCommand, events::Software};
/// # perfev_testkit::require!(PerfEvents, Tool("true"));
///
/// let held = HeldCommand::spawn(std::process::Command::new("true"))?;
/// let faults = Builder::new(Software::PAGE_FAULTS).target(held.target()).build()?;
/// assert_eq!(faults.read()?, 0);
///
/// held.release()?.wait()?;
/// assert!(faults.read()? > 0);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Release it soon. Until then the child has a copy of each of this process's descriptors, so a
/// pipe's reader does not see its end, and a spawn that another thread had begun does not return.
#[derive(Debug)]
pub struct HeldCommand {
    child: HeldChild,
    program: String,
    hold: Arc<Hold>,
}

impl HeldCommand {
    /// Starts `command` and holds it.
    ///
    /// # Errors
    ///
    /// If the child cannot be made or set up. A missing program shows only on release.
    pub fn spawn(command: Command) -> Result<Self> {
        let program = format!("{:?}", command.get_program());
        let child = HeldChild::spawn(command)
            .map_err(|error| Error::io(format_args!("start a process for {program}"), &error))?;
        Ok(Self {
            child,
            program,
            hold: Arc::default(),
        })
    }

    /// The child's process id.
    #[must_use]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The command as a target. Open events on it before the release; until then, enabling them
    /// does nothing.
    pub fn target(&self) -> Target {
        Target::of(Tasks::Command {
            pid: self.id(),
            hold: SameOne(Arc::clone(&self.hold)),
        })
    }

    /// Lets the command run.
    ///
    /// # Errors
    ///
    /// If `exec` fails: [`ErrorKind::TargetNotFound`] when there is no such program.
    pub fn release(self) -> Result<Child> {
        self.hold.is_released.store(true, Ordering::Release);
        self.child.release().map_err(|cause| {
            let error = Error::io(format_args!("run {}", self.program), &cause);
            match cause.kind() {
                io::ErrorKind::NotFound => error
                    .with_kind(ErrorKind::TargetNotFound)
                    .with_hint("check its name and PATH"),
                _ => error,
            }
        })
    }
}
