//! A child that waits before `exec`, so that events can open on it first.

use std::io;
use std::process::{Child, Command};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::os::{self, Gate};

/// A child that has forked and not yet called `exec`. Dropping it kills and reaps the child.
///
/// ```
/// use perfev_core::{Attr, Descriptor, HeldChild, Scope, sys};
/// # perfev_testkit::require!(PerfEvents, Tool("true"));
///
/// let held = HeldChild::spawn(std::process::Command::new("true"))?;
/// let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
/// attr.set_exclude_kernel(true).set_disabled(true).set_enable_on_exec(true);
/// let faults = Descriptor::open(&attr, Scope::thread(held.id()), None)?;
/// held.release()?.wait()?;
///
/// let mut count = [0];
/// faults.read(&mut count)?;
/// assert!(count[0] > 0);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// [`Command::spawn`] returns only after `exec`, so a thread waits in it until the release. That
/// thread then ends, which sets off a `PR_SET_PDEATHSIG` that the command has asked for.
///
/// While it is held, the child has a copy of every descriptor that this process had open. So a
/// pipe's reader does not see its end, and a plain [`Command::spawn`] that another thread had begun
/// does not return. The child has none of this process's signal handlers.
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
        // `Command::spawn` learns of the `exec` when every copy of a socket is closed, and closes
        // its own just after the fork. Another held child must not inherit that one.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);

        let gate = Gate::install(&mut command)?;
        let spawners_gate = gate.clone();
        let (tell_id, spawners_id) = mpsc::channel();
        let spawner = thread::Builder::new().spawn(move || {
            let _ = tell_id.send(os::thread_id());
            let child = command.spawn();
            spawners_gate.close();
            child
        })?;
        match gate.child_pid() {
            Ok(pid) => {
                spawners_id.try_iter().for_each(wait_until_asleep);
                Ok(Self {
                    pid,
                    gate,
                    spawner: Some(spawner),
                })
            }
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

/// Once it has forked, the spawner next sleeps in its wait for the `exec`, with its copy closed.
fn wait_until_asleep(tid: u32) {
    // The limit, of some seconds, is for an emulator whose procfs never shows a thread asleep.
    for _ in (0..50_000).take_while(|_| os::is_awake(tid)) {
        thread::sleep(Duration::from_micros(50));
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
            // The spawner ends when the child dies. Whatever reaps all of this process's children
            // may then have freed the pid for another.
            if !spawner.is_finished() {
                os::kill(self.pid);
            }
            self.gate.close();
            let _ = join(spawner).and_then(|mut child| child.wait());
        }
    }
}
