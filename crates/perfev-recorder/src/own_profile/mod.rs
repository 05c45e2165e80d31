//! A process's own profiler (feature `profile`).

mod drain;
mod labels;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use perfev::Caveat;
use perfev::record::Arch;
use perfev_profile::{Profile, UnnamedProfile};

use self::drain::Drain;
pub use self::labels::{LabelGuard, label, labelled, set_labels};
use crate::{CallGraph, Error, Result};

/// Settings for a [`SelfProfiler`] (feature `profile`).
#[derive(Clone, Debug)]
pub struct SelfProfilerBuilder {
    hertz: u64,
    call_graph: CallGraph,
    debug_info: bool,
}

impl Default for SelfProfilerBuilder {
    fn default() -> Self {
        Self {
            // Not 100, which would keep in step with timers.
            hertz: 99,
            call_graph: match Arch::NATIVE {
                Some(Arch::X86 | Arch::Aarch64) if usize::BITS == 64 => CallGraph::Dwarf(32 << 10),
                _ => CallGraph::FRAME_POINTERS,
            },
            debug_info: true,
        }
    }
}

impl SelfProfilerBuilder {
    /// Samples for each second of a thread's CPU time, from 1 to 10,000; 99 by default.
    pub fn hertz(&mut self, hertz: u64) -> &mut Self {
        self.hertz = hertz;
        self
    }

    /// How callers are found. On x86-64 and aarch64 the default unwinds 32 KiB of stack, which
    /// works in any release build. Frame pointers cost less, if all code keeps them.
    pub fn call_graph(&mut self, method: CallGraph) -> &mut Self {
        self.call_graph = method;
        self
    }

    /// Whether to read DWARF, for inlined functions and lines; on by default. It stays in memory.
    pub fn debug_info(&mut self, read: bool) -> &mut Self {
        self.debug_info = read;
        self
    }

    /// Starts sampling every present and future thread of this process.
    ///
    /// # Errors
    ///
    /// [`Error::Events`] with the cause and the remedy where perf events are forbidden, as in most
    /// containers; [`Error::Settings`] for a rate out of range, or [`CallGraph::Lbr`].
    pub fn start(&self) -> Result<SelfProfiler> {
        let drain = Drain::start(self)?;
        let interval = drain.interval();
        let drain = Arc::new(Mutex::new(drain));
        let ((ask, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let shared = Arc::clone(&drain);
        let thread = thread::Builder::new()
            .name("perfev-profiler".to_owned())
            .spawn(move || {
                while let Some(unnamed) = drain_until(&asked, &shared, interval) {
                    // Nobody listens only if the caller has panicked.
                    let _ = answer.send(UnnamedProfile::name(unnamed));
                }
            })
            .map_err(Error::Process)?;
        Ok(SelfProfiler {
            drain,
            interval,
            worker: Mutex::new(Some(Worker {
                ask,
                answers,
                thread,
            })),
            pid: std::process::id(),
        })
    }
}

/// Profiles the CPU time of the process that it is in (feature `profile`).
///
/// ```no_run
/// let profiler = perfev_recorder::SelfProfiler::start()?;
/// // The work to profile.
/// profiler.take()?.view(0).write_flame_graph(std::fs::File::create("flame.svg")?)?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// The kernel takes the samples, so no signal interrupts the program. The profile's one event is
/// named `cpu`, as pprof's tools expect. Dropping the profiler ends it.
///
/// It owns one thread, `perfev-profiler`, which empties the kernel's rings and reads symbols. It
/// holds a ring for each CPU, and a descriptor for each CPU and each thread that exists at its start.
pub struct SelfProfiler {
    drain: Arc<Mutex<Drain>>,
    interval: Duration,
    /// `None` only while dropping.
    worker: Mutex<Option<Worker>>,
    pid: u32,
}

struct Worker {
    ask: Sender<UnnamedProfile>,
    answers: Receiver<Profile>,
    thread: JoinHandle<()>,
}

impl SelfProfiler {
    /// The default settings, to change.
    #[must_use]
    pub fn builder() -> SelfProfilerBuilder {
        SelfProfilerBuilder::default()
    }

    /// Starts with the default settings.
    ///
    /// # Errors
    ///
    /// As for [`SelfProfilerBuilder::start`].
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// The profile since the last one, or since the start, with its losses. Sampling goes on.
    ///
    /// It blocks while symbols are read, which the first call does most of. Meanwhile the calling
    /// thread empties the rings, so that no sample is lost to it.
    ///
    /// # Errors
    ///
    /// In a forked child, or if the events can no longer be read.
    pub fn take(&self) -> Result<Profile> {
        self.check_process()?;
        let worker = lock(&self.worker);
        let unnamed = lock(&self.drain).take()?;
        let profile = worker.as_ref().and_then(|worker| {
            worker.ask.send(unnamed).ok()?;
            drain_until(&worker.answers, &self.drain, self.interval)
        });
        profile
            .ok_or_else(|| Error::Process(io::Error::other("the profiler's thread has panicked")))
    }

    /// Forgets the samples so far, without reading any symbols.
    ///
    /// # Errors
    ///
    /// As for [`Self::take`].
    pub fn reset(&self) -> Result<()> {
        self.check_process()?;
        lock(&self.drain).take().map(drop)
    }

    /// Whether time in the kernel is sampled too. That needs root, `CAP_PERFMON` or
    /// `kernel.perf_event_paranoid` 1 or less; otherwise profiles hold only user time.
    #[must_use]
    pub fn samples_the_kernel(&self) -> bool {
        self.check_process().is_ok() && lock(&self.drain).samples_the_kernel()
    }

    /// Where the events fall short of the whole process.
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        (self.check_process()).map_or_else(|_| Vec::new(), |()| lock(&self.drain).caveats())
    }

    /// A child has neither the thread nor the rings, and its locks may be held for ever.
    fn check_process(&self) -> Result<()> {
        if self.pid == std::process::id() {
            return Ok(());
        }
        let message = "the profiler belongs to the parent process; start another after the fork";
        Err(Error::Process(io::Error::other(message)))
    }
}

impl Drop for SelfProfiler {
    fn drop(&mut self) {
        let worker = self
            .worker
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        if self.check_process().is_err() {
            std::mem::forget((worker, Arc::clone(&self.drain)));
        } else if let Some(Worker { ask, thread, .. }) = worker {
            drop(ask);
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for SelfProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SelfProfiler")
            .field("pid", &self.pid)
            .finish_non_exhaustive()
    }
}

/// Empties the rings until a message comes; `None` if none ever will.
fn drain_until<T>(messages: &Receiver<T>, drain: &Mutex<Drain>, interval: Duration) -> Option<T> {
    loop {
        match messages.recv_timeout(interval) {
            Err(RecvTimeoutError::Timeout) => lock(drain).drain(),
            outcome => return outcome.ok(),
        }
    }
}

/// A profiler must not pass a panic on to the threads that it watches.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
