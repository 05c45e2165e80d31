//! An event, its target and its options, before anything is open.

mod options;

use std::fs::File;
use std::sync::Arc;

use perfev_core::Attr;

pub use options::{Clock, SampleSkid};

use crate::Target;
use crate::event::{Event, Modes};
use crate::target::{SameOne, Tasks};

/// An event with its target and options. It can be opened any number of times.
///
/// By default the event starts disabled, watches the calling thread, and counts in user mode only,
/// unless it [fires only in the kernel](Modes::KernelOnly). Setters check nothing; opening does.
///
/// ```
/// use perfev::{Builder, Target, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let faults = Builder::new(Software::PAGE_FAULTS)
///     .target(Target::this_process())
///     .enabled(true)
///     .build()?;
/// std::thread::spawn(|| std::hint::black_box(vec![1u8; 1 << 20])).join().unwrap();
/// assert!(faults.read()? > 0);
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Builder {
    pub(crate) event: Event,
    pub(crate) attr: Attr,
    pub(crate) target: Target,
    /// Whether the user, rather than the event, decided on kernel and hypervisor mode.
    pub(crate) modes_chosen: bool,
    /// Whether the user, rather than the target, decided on `inherit`.
    pub(crate) inherit_chosen: bool,
    pub(crate) typed: Typed,
    pub(crate) highest_precision: bool,
}

/// The text that a builder was parsed from. Two spellings of one event make equal builders.
#[derive(Clone, Debug)]
pub(crate) struct Typed(pub(crate) Option<Arc<str>>);

impl PartialEq for Typed {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Builder {
    /// Starts from the defaults.
    #[inline]
    pub fn new(event: impl Into<Event>) -> Self {
        let mut attr = Attr::default();
        attr.set_disabled(true).set_sample_id_all(true);
        let mut builder = Self {
            event: event.into(),
            attr,
            target: Target::default(),
            modes_chosen: false,
            inherit_chosen: false,
            typed: Typed(None),
            highest_precision: false,
        };
        builder.apply_event();
        builder
    }

    /// Replaces the event, and keeps the target and options.
    pub fn event(&mut self, event: impl Into<Event>) -> &mut Self {
        (self.event, self.typed) = (event.into(), Typed(None));
        self.apply_event();
        self
    }

    fn apply_event(&mut self) {
        self.event.configure(&mut self.attr);
        if !self.modes_chosen {
            self.attr
                .set_exclude_kernel(self.event.modes() == Modes::Separate);
            self.attr
                .set_exclude_hv(self.event.modes() != Modes::Unfiltered);
        }
    }

    /// The event.
    #[must_use]
    pub fn as_event(&self) -> &Event {
        &self.event
    }

    /// The name in results and errors: the text that it was parsed from, or else its event's name.
    #[must_use]
    pub fn name(&self) -> &str {
        self.typed.0.as_deref().unwrap_or(self.event.name())
    }

    /// The settings so far. Opening adds what the target and the kind of handle need.
    #[must_use]
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// Whether it was told to [inherit](Self::inherit) or not to. Otherwise its target decides.
    #[must_use]
    pub fn chosen_inherit(&self) -> Option<bool> {
        (self.inherit_chosen || self.attr.inherit()).then(|| self.attr.inherit())
    }

    /// Every field of the kernel's attr, for what has no setter here.
    pub fn attr_mut(&mut self) -> &mut Attr {
        &mut self.attr
    }
}

/// The target, and shorthands that change one half of it: the tasks or the CPUs.
impl Builder {
    /// Sets what is measured.
    pub fn target(&mut self, target: Target) -> &mut Self {
        self.target = target;
        self
    }

    /// Watches the calling thread.
    pub fn observe_self(&mut self) -> &mut Self {
        self.observe(Tasks::ThisThread)
    }

    /// Watches a [whole process](Target::process). As in the system call, 0 is the calling thread
    /// and -1 is everything.
    pub fn observe_pid(&mut self, pid: i32) -> &mut Self {
        match pid {
            0 => self.observe_self(),
            -1 => self.any_pid(),
            _ => self.observe(Tasks::Processes(vec![pid as u32])),
        }
    }

    /// Watches everything that runs.
    pub fn any_pid(&mut self) -> &mut Self {
        self.observe(Tasks::Everything)
    }

    /// Watches the cgroup whose directory is open as `cgroup`.
    pub fn observe_cgroup(&mut self, cgroup: &File) -> &mut Self {
        self.observe(Tasks::CgroupDirectory(SameOne(Arc::new(
            cgroup.try_clone(),
        ))))
    }

    fn observe(&mut self, tasks: Tasks) -> &mut Self {
        self.target.tasks = tasks;
        self
    }

    /// Counts only on this CPU.
    pub fn one_cpu(&mut self, cpu: usize) -> &mut Self {
        self.target.cpus = Some([u32::try_from(cpu).unwrap_or(u32::MAX)].into());
        self
    }

    /// Counts on every CPU.
    pub fn any_cpu(&mut self) -> &mut Self {
        self.target.cpus = None;
        self
    }
}
