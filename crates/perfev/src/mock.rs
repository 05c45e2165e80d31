//! A scripted machine, for testing code that counts without a kernel or a PMU.
//!
//! ```
//! use perfev::{Builder, ErrorKind, events::Hardware, mock::Machine};
//!
//! fn cost() -> perfev::Result<u64> {
//!     let mut counter = Builder::new(Hardware::INSTRUCTIONS).build()?;
//!     counter.enable()?;
//!     // The work to measure.
//!     counter.disable()?;
//!     counter.read()
//! }
//!
//! let machine = Machine::install();
//! machine.count(Hardware::INSTRUCTIONS, 1000);
//! assert_eq!(cost()?, 1000);
//! machine.time_share(0.25);
//! assert_eq!(cost().unwrap_err().kind(), ErrorKind::TimeShared);
//! machine.without_pmu();
//! assert_eq!(cost().unwrap_err().kind(), ErrorKind::NoPmu);
//! # Ok::<(), perfev::Error>(())
//! ```
//!
//! Time passes in *stretches* of a millisecond: one between any two calls that enable, read or
//! disable a running counter or group. Each descriptor counts for itself, so a target of three
//! threads or CPUs counts three times as much. Threads, CPUs and the names in sysfs are those of
//! the real machine. Samplers, filters and BPF programs give [`Unsupported`] errors.
//!
//! [`Unsupported`]: crate::ErrorKind::Unsupported

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfev_core::Attr;
use perfev_sys as sys;

use crate::event::{Encoding, Event};
use crate::host::described::{self, Call, Gain};

/// In nanoseconds.
const STRETCH: u64 = 1_000_000;

/// What the calling thread opens until this is dropped opens on this machine, and stays on it.
///
/// At first every event opens and counts 0, but for the clocks. Changes take effect at once.
#[derive(Debug)]
#[must_use = "the machine is removed when this is dropped"]
pub struct Machine {
    script: Arc<Mutex<Script>>,
    /// The machine that it replaced. `Rc` keeps this on its thread.
    outer: Rc<Option<Arc<dyn described::Machine>>>,
}

#[derive(Debug, Default)]
struct Script {
    /// The last entry of an event holds. One without a count does not open.
    events: Vec<(Encoding, Option<u64>)>,
    missed: u64,
    lacks_pmu: bool,
    open_errno: Option<i32>,
    read_errno: Option<i32>,
}

fn lock(script: &Mutex<Script>) -> MutexGuard<'_, Script> {
    script.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Machine {
    /// Puts a new machine in the place of the calling thread's.
    pub fn install() -> Self {
        let script = Arc::new(Mutex::default());
        let outer = Rc::new(described::install(Some(Arc::clone(&script) as _)));
        Self { script, outer }
    }

    fn change(&self, change: impl FnOnce(&mut Script)) -> &Self {
        change(&mut lock(&self.script));
        self
    }

    /// `event` happens this often in each stretch, in whichever mode.
    pub fn count(&self, event: impl Into<Event>, count: u64) -> &Self {
        self.change(|script| script.events.push((event.into().encoding, Some(count))))
    }

    /// The machine lacks `event`.
    pub fn without(&self, event: impl Into<Event>) -> &Self {
        self.change(|script| script.events.push((event.into().encoding, None)))
    }

    /// The machine lacks all hardware events, as most virtual machines do.
    pub fn without_pmu(&self) -> &Self {
        self.change(|script| script.lacks_pmu = true)
    }

    /// Hardware events are on the PMU for this share of each stretch, and see that share of their
    /// count. At 0 they never run, and at 1 they are exact again.
    ///
    /// # Panics
    ///
    /// If `share` is not from 0 to 1.
    #[track_caller]
    pub fn time_share(&self, share: f64) -> &Self {
        assert!((0.0..=1.0).contains(&share), "a share is from 0 to 1");
        self.change(|script| script.missed = ((1.0 - share) * STRETCH as f64).round() as u64)
    }

    /// Opening any event fails with `errno`, such as `EACCES`.
    pub fn deny(&self, errno: i32) -> &Self {
        self.change(|script| script.open_errno = Some(errno))
    }

    /// Reading any event fails with `errno`.
    pub fn fail_reads(&self, errno: i32) -> &Self {
        self.change(|script| script.read_errno = Some(errno))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        described::install(Option::clone(&self.outer));
    }
}

impl Script {
    fn count(&self, attr: &Attr) -> Option<u64> {
        let encoding = Encoding::of(attr);
        match self.events.iter().rfind(|event| event.0 == encoding) {
            _ if self.lacks_pmu && is_hardware(attr) => None,
            Some(&(_, count)) => count,
            None => Some(if encoding.is_clock() { STRETCH } else { 0 }),
        }
    }
}

fn is_hardware(attr: &Attr) -> bool {
    Encoding::of(attr).is_generic_hardware() || attr.event_type() == sys::PERF_TYPE_RAW
}

impl described::Machine for Mutex<Script> {
    fn path(&self, relative: &Path) -> PathBuf {
        // Its cores are of one kind, whatever the real ones are.
        let hidden = if relative.ends_with("cpus") {
            "/nonexistent"
        } else {
            "/"
        };
        Path::new(hidden).join(relative)
    }

    fn refusal(&self, call: Call<'_>) -> Option<i32> {
        let script = lock(self);
        match call {
            Call::Open(attr, ..) => script
                .open_errno
                .or(script.count(attr).is_none().then_some(libc::ENOENT)),
            Call::Read => script.read_errno,
            Call::Switch => None,
        }
    }

    fn gain(&self, attr: &Attr, _cpu: Option<u32>) -> Gain {
        let script = lock(self);
        let running = STRETCH - if is_hardware(attr) { script.missed } else { 0 };
        Gain {
            count: script.count(attr).unwrap_or(0),
            enabled: STRETCH,
            running,
        }
    }
}
