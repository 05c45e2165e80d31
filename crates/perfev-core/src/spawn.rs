//! A child that waits before `exec`, so that events can open on it first.

use std::io;
use std::process::{Child, Command};
use std::thread::{self, JoinHandle};

use crate::os::{self, Gate};

/// A child that has forked and not yet called `exec`. Dropping it kills and reaps the child.
///
/// [`Command::spawn`] returns only after `exec`, so a thread waits in it until the release. Until
/// then the child has a copy of every descriptor that this process had open, so a pipe's reader
/// does not see its end, and a spawn that another thread had begun does not return.
#[derive(Debug)]
pub struct HeldChild {
    pid: u32,
    gate: Gate,
    spawner: Option<JoinHandle<io::Result<Child>>>,
}

impl HeldChild {
    /// Forks, applies everything that `command` asks for, and stops short of `exec`.
    ///
    /// # Errors
    ///
    /// If the child cannot be made or set up. A missing program shows only on release.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let gate = Gate::install(&mut command)?;
        let spawners_gate = gate.clone();
        let spawner = thread::Builder::new().spawn(move || {
            let child = command.spawn();
            spawners_gate.close();
            child
        })?;
        match gate.child_pid() {
            Ok(pid) => Ok(Self {
                pid,
                gate,
                spawner: Some(spawner),
            }),
            Err(_) => {
                gate.close();
                let status = join(spawner)?.wait()?;
                Err(io::Error::other(format!(
                    "the child ended before exec: {status}"
                )))
            }
        }
    }

    /// The child's process id.
    #[must_use]
    pub fn id(&self) -> u32 {
        self.pid
    }

    /// Lets the child call `exec`.
    ///
    /// # Errors
    ///
    /// The error of `exec`, as [`Command::spawn`] gives it.
    pub fn release(mut self) -> io::Result<Child> {
        self.gate.open();
        join(
            self.spawner
                .take()
                .expect("only release and drop take the spawner"),
        )
    }
}

fn join(spawner: JoinHandle<io::Result<Child>>) -> io::Result<Child> {
    spawner
        .join()
        .unwrap_or_else(|_| Err(io::Error::other("spawning the child panicked")))
}

impl Drop for HeldChild {
    fn drop(&mut self) {
        if let Some(spawner) = self.spawner.take() {
            // The pid is still the child's, since nothing has waited for it.
            os::kill(self.pid);
            self.gate.close();
            let _ = join(spawner).and_then(|mut child| child.wait());
        }
    }
}
