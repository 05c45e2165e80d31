//! A [`Measurement`] for criterion that counts a Linux performance event instead of time.
//!
//! ```no_run
//! use criterion::{Criterion, criterion_group, criterion_main};
//! use perfev_criterion::EventCount;
//!
//! fn allocate(c: &mut Criterion<EventCount>) {
//!     c.bench_function("allocate", |b| b.iter(|| vec![1u8; 64 << 20]));
//! }
//!
//! criterion_group! {
//!     name = benches;
//!     config = Criterion::default().with_measurement(EventCount::new("page-faults").unwrap());
//!     targets = allocate
//! }
//! criterion_main!(benches);
//! ```
//!
//! Criterion labels every result `time:`; the unit says what was counted. It stores baselines by
//! benchmark name alone, so give a benchmark another name for each event.
//!
//! This crate knows only perfev's public API, and nothing of descriptors or the kernel's structs.
//! The manual's page is `docs/benchmarking.md` in perfev's repository.

#![forbid(unsafe_code)]

mod dither;
mod format;

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;

use criterion::measurement::{Measurement, ValueFormatter};
use dither::Dither;
use format::Formatter;
pub use perfev;
use perfev::{Builder, Counter, Error, ErrorKind, Result};

/// Counts one event while criterion runs a routine.
///
/// A time-shared count is scaled, with one warning on standard error. Starting and stopping the
/// counter adds a few dozen instructions to each batch, which shows only with
/// `BatchSize::PerIteration`.
///
/// ```
/// use criterion::measurement::Measurement;
/// # perfev_testkit::require!(PerfEvents);
///
/// let faults = perfev_criterion::EventCount::new("page-faults")?;
/// faults.start();
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// let count = faults.end(());
/// assert!(std::thread::spawn(move || count > 0).join().unwrap());
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// It watches the thread that made it, and so, unlike its counts, cannot move to another:
///
/// ```compile_fail,E0277
/// fn send(measurement: perfev_criterion::EventCount) {
///     std::thread::spawn(move || drop(measurement));
/// }
/// ```
///
/// # Panics
///
/// A measurement cannot return an error, so a benchmark panics if the counter cannot be read, or
/// was off the PMU for a whole batch.
#[derive(Debug)]
pub struct EventCount {
    counter: RefCell<Counter>,
    formatter: Formatter,
    has_warned: Cell<bool>,
    dither: Dither,
    this_thread_only: PhantomData<*const ()>,
}

impl EventCount {
    /// Counts `event` on the calling thread, by default in user mode. It is one event in perf's or
    /// libpfm4's spelling, such as `instructions`, `cycles:uk` or `INST_RETIRED:ANY_P`.
    ///
    /// # Errors
    ///
    /// If the text is not exactly one event, and as for [`Builder::build`].
    pub fn new(event: &str) -> Result<Self> {
        Self::by_name(event, false)
    }

    /// Like [`new`](Self::new), and also counts the threads and processes that the calling thread
    /// starts from now on. Call it before any thread pool exists.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_spawned_threads(event: &str) -> Result<Self> {
        Self::by_name(event, true)
    }

    /// Counts any event, with any options and target.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn from_builder(builder: &Builder) -> Result<Self> {
        Self::open(builder.clone(), builder.as_event().name())
    }

    fn by_name(text: &str, inherit: bool) -> Result<Self> {
        let list = perfev_metrics::parse(text)?;
        let refuse =
            |cause: String, hint| Err(Error::new(ErrorKind::InvalidInput, cause).with_hint(hint));
        let [entry] = list.entries().collect::<Vec<_>>()[..] else {
            return refuse(
                format!(
                    "{text:?} is {} events, and criterion measures one",
                    list.len()
                ),
                "make a benchmark group for each",
            );
        };
        let Some(mut builder) = entry.builder().cloned() else {
            return refuse(
                format!("{} is no counter", entry.name()),
                "criterion measures wall time by default",
            );
        };
        builder.inherit(inherit);
        Self::open(builder, entry.name())
    }

    fn open(mut builder: Builder, name: &str) -> Result<Self> {
        Ok(Self {
            counter: RefCell::new(builder.enabled(false).build()?),
            formatter: Formatter::new(builder.as_event(), name),
            has_warned: Cell::new(false),
            dither: Dither::default(),
            this_thread_only: PhantomData,
        })
    }

    fn stop(&self) -> Result<u64> {
        let mut counter = self.counter.borrow_mut();
        counter.disable()?;
        let reading = counter.reading()?;
        let Some(count) = reading.scaled() else {
            return counter.read();
        };
        if !reading.is_exact() && !self.has_warned.replace(true) {
            eprintln!(
                "warning: {} shares the PMU with other events, so its counts are estimates",
                counter.event()
            );
        }
        Ok(count)
    }
}

impl Measurement for EventCount {
    type Intermediate = ();
    type Value = u64;

    fn start(&self) {
        let mut counter = self.counter.borrow_mut();
        if let Err(error) = counter.reset().and_then(|()| counter.enable()) {
            panic!("{error}");
        }
    }

    fn end(&self, (): ()) -> u64 {
        self.stop().unwrap_or_else(|error| panic!("{error}"))
    }

    fn add(&self, first: &u64, second: &u64) -> u64 {
        first.saturating_add(*second)
    }

    fn zero(&self) -> u64 {
        0
    }

    fn to_f64(&self, count: &u64) -> f64 {
        self.dither.sample(*count)
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self.formatter.as_dyn()
    }
}
