//! Assertions for tests: a closure stays within so many instructions, page faults or context
//! switches, or calls a function so many times.
//!
//! ```
//! use perfev::budget::Budget;
//! # perfev_testkit::require!(PerfEvents);
//!
//! let mut buffer = vec![1u8; 1 << 20];
//! Budget::page_faults(5).assert(|| buffer.fill(2));
//! Budget::instructions(50_000).skip_if_unavailable().assert(|| buffer[..100].reverse());
//! ```
//!
//! # What counts
//!
//! The calling thread counts, in user mode, with the threads and processes that the closure
//! starts. Threads that already exist, such as a global pool's, do not. Each assertion first
//! measures an empty closure and takes that off, so an empty closure costs 0.
//!
//! # Parallel tests
//!
//! Other tests' events never count. Neither does being preempted, nor loading the program's code,
//! which depends on which test gets there first.
//!
//! Tests do share an address space and an allocator. If another test forks, each page faults again
//! at its next write. (`Command` forks for `pre_exec`, `uid` and the like, and otherwise seldom.)
//! What an allocation costs depends on what others have freed, and it can wait for their locks.
//! Where that matters, run the test [`alone`].
//!
//! Even then the kernel may evict or move a page, which adds a fault that can block. That is rare,
//! but a budget of faults or switches that must never fail needs a little room.

mod alone;
mod gauge;
mod preload;

use std::fmt;
use std::io::{self, Write};
use std::panic::Location;

pub use alone::alone;
use gauge::Gauge;

use crate::event::{Breakpoint, Event, Hardware, Software};
use crate::{Builder, Error, ErrorKind, Result};

/// How many events a closure may cause. See the [module](self) for what counts.
#[derive(Clone, Debug)]
#[must_use = "a budget checks nothing until `assert` is called"]
pub struct Budget {
    subject: Subject,
    least: u64,
    most: u64,
    may_skip: bool,
}

#[derive(Clone, Debug)]
enum Subject {
    Event(Box<Builder>),
    Calls { address: u64 },
    VoluntarySwitches,
}

impl Budget {
    fn new(subject: Subject, most: u64) -> Self {
        Self {
            subject,
            least: 0,
            most,
            may_skip: false,
        }
    }

    /// At most `most` instructions. This needs a hardware PMU.
    ///
    /// Many x86 CPUs count one more for each interrupt and page fault, so leave some room.
    pub fn instructions(most: u64) -> Self {
        Self::event(Hardware::INSTRUCTIONS, most)
    }

    /// At most `most` page faults. Those that the kernel takes inside a system call do not count.
    pub fn page_faults(most: u64) -> Self {
        Self::event(Software::PAGE_FAULTS, most)
    }

    /// At most `most` voluntary context switches: the times that a thread blocks or sleeps.
    /// Preemption measures the machine's load, so it is left out, and yielding with it.
    ///
    /// This reads switch records, so it needs no privilege. [`Software::CONTEXT_SWITCHES`] counts
    /// every switch, and does.
    pub fn context_switches(most: u64) -> Self {
        Self::new(Subject::VoluntarySwitches, most)
    }

    /// Exactly `times` calls of `function`. This uses a breakpoint, and needs no PMU.
    ///
    /// A call that the compiler inlined or removed is not seen, so mark the function
    /// `#[inline(never)]`. An optimised build may also merge functions whose code is the same.
    ///
    /// ```
    /// use std::hint::black_box;
    /// use perfev::budget::Budget;
    /// # perfev_testkit::require!(Breakpoints);
    ///
    /// #[inline(never)]
    /// fn look_up(key: u32) { black_box(key); }
    ///
    /// Budget::calls(look_up as *const (), 3).assert(|| (0..3).for_each(look_up));
    /// ```
    pub fn calls(function: *const (), times: u64) -> Self {
        // In a pointer to Thumb code, the lowest bit is no part of the address.
        let address = function.addr() as u64 & !u64::from(cfg!(target_arch = "arm"));
        Self::new(Subject::Calls { address }, times).at_least(times)
    }

    /// At most `most` of any event, as the kernel counts it: a clock's unit is the nanosecond.
    pub fn event(event: impl Into<Event>, most: u64) -> Self {
        Self::from_builder(&Builder::new(event), most)
    }

    /// Like [`event`](Self::event), with options such as kernel mode. `inherit` is always set.
    pub fn from_builder(builder: &Builder, most: u64) -> Self {
        Self::new(Subject::Event(Box::new(builder.clone())), most)
    }

    /// Sets a lower limit too, which catches work that was optimised away.
    pub fn at_least(self, least: u64) -> Self {
        Self { least, ..self }
    }

    /// Where this machine or user cannot count the event, [`assert`](Self::assert) runs the closure
    /// unmeasured instead of failing. It writes `SKIPPED` and the reason to standard error, past
    /// the test runner's capture.
    pub fn skip_if_unavailable(self) -> Self {
        Self {
            may_skip: true,
            ..self
        }
    }

    /// Runs `work` once, checks its count and returns its result.
    ///
    /// # Panics
    ///
    /// If the count is outside the budget or is not exact, or if the event is unavailable and
    /// [may not be skipped](Self::skip_if_unavailable).
    #[track_caller]
    pub fn assert<T>(&self, work: impl FnOnce() -> T) -> T {
        let gauge = match self.open() {
            Ok(gauge) => gauge,
            Err(error) => {
                self.skip_or_fail(&error);
                return work();
            }
        };
        match gauge.measure(work) {
            Ok((value, actual)) if (self.least..=self.most).contains(&actual) => value,
            Ok((_, actual)) => panic!(
                "budget not met\n  budget: {self}\n  actual: {actual}{}",
                self.note(actual)
            ),
            Err(error) => panic!("cannot check the budget of {self}: {error}"),
        }
    }

    /// Runs `work` once and returns its result with its count, whether or not that is within the
    /// budget. Use it to choose a budget, or to compare two closures.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::build`], and then `work` has not run; those of
    /// [`Counter::read`](crate::Counter::read); and [`ResourceLimit`](ErrorKind::ResourceLimit) for
    /// context switches far above the budget, which sizes the room for their records.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> Result<(T, u64)> {
        self.open()?.measure(work)
    }

    fn open(&self) -> Result<Gauge> {
        if self.least > self.most {
            let cause = format!(
                "its lower limit, {}, is above its upper limit, {}",
                self.least, self.most
            );
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        match &self.subject {
            Subject::Event(builder) => Gauge::counter(builder),
            Subject::Calls { address } => {
                Gauge::counter(&Builder::new(Breakpoint::execute(*address)))
            }
            Subject::VoluntarySwitches => Gauge::voluntary_switches(self.most),
        }
    }

    #[track_caller]
    fn skip_or_fail(&self, error: &Error) {
        use ErrorKind::{NoPmu, PermissionDenied, Unsupported, UnsupportedEvent};
        assert!(
            matches!(
                error.kind(),
                NoPmu | UnsupportedEvent | Unsupported | PermissionDenied
            ),
            "cannot check the budget of {self}: {error}"
        );
        assert!(
            self.may_skip,
            "cannot check the budget of {self}: {error}\n  \
             note: to skip it on such machines, call skip_if_unavailable()"
        );
        let line = format!(
            "{SKIPPED}{}: the budget of {self} at {}: {error}\n",
            std::thread::current().name().unwrap_or("a test"),
            Location::caller()
        );
        // The test runner captures `eprintln!` and hides it when a test passes, but not this.
        let written = io::stderr().write_all(line.as_bytes());
        written.expect("cannot report a skipped budget");
    }

    fn note(&self, actual: u64) -> &'static str {
        match &self.subject {
            Subject::Calls { .. } if actual < self.least => {
                "\n  note: inlined calls are not seen; mark the function #[inline(never)]"
            }
            Subject::Event(builder)
                if actual > self.most && *builder.as_event() == Software::PAGE_FAULTS.into() =>
            {
                "\n  note: if another test forks, pages fault again; see perfev::budget::alone"
            }
            _ => "",
        }
    }
}

/// Starts the line that reports a skip.
const SKIPPED: &str = "SKIPPED ";

/// For example, `at most 10 page-faults`.
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.least, self.most) {
            (least, most) if least == most => write!(f, "exactly {most} "),
            (0, most) => write!(f, "at most {most} "),
            (least, most) => write!(f, "{least} to {most} "),
        }?;
        match &self.subject {
            Subject::Event(builder) => f.write_str(builder.name()),
            Subject::Calls { address } => write!(f, "calls of the function at {address:#x}"),
            Subject::VoluntarySwitches => f.write_str("voluntary context switches"),
        }
    }
}
