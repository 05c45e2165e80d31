//! Probes that children can inherit.

use std::ffi::CStr;
use std::io;
use std::sync::Arc;

use perfev_sys as sys;

use crate::scope::Who;
use crate::{Attr, Scope, os};

/// The bit of `config` that both probe PMUs call `retprobe`.
const ON_RETURN: u64 = 1;
/// Where the uprobe PMU's `ref_ctr_offset` starts in `config`.
const SEMAPHORE_SHIFT: u32 = 32;

#[derive(Clone, Copy)]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code))]
pub(crate) enum Site<'a> {
    Address(u64),
    Function(&'a CStr, u64),
    File {
        path: &'a CStr,
        offset: u64,
        semaphore: u64,
    },
}

/// A tracepoint that stands in for a probe.
#[derive(Debug)]
pub(crate) struct StandIn {
    /// The settings that it was defined from.
    original: Attr,
    definition: os::Definition,
}

impl Attr {
    /// Whether it describes a kprobe or a uprobe.
    #[must_use]
    pub fn is_probe(&self) -> bool {
        self.probe().is_some() || self.is_of("kprobe") || self.is_of("uprobe")
    }

    /// Defines its kprobe or uprobe in tracefs, so that it can be opened with `inherit`.
    ///
    /// The kernel makes an inherited event afresh in the task that forks. For a plain probe it
    /// would look for the name in that task's memory and demand that task's privilege, and the
    /// `fork` or `pthread_create` would fail. After this call the attr opens as the tracepoint of
    /// the definition, and reads as before. Changing its type, configs or string undoes that.
    ///
    /// The definition is removed once the attr, its clones and the events opened from them are
    /// dropped. One that a killed process left is removed by the next call for the same kind of
    /// probe. If tracefs is not at `/sys/kernel/tracing`, it is mounted where nobody else sees it.
    ///
    /// An inherited uprobe takes a second descriptor, which keeps the kernel from losing track of
    /// child processes. Before Linux 6.12 that reaches only the target's own children: calls can be
    /// missed in a process that a later thread or child starts or becomes.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](io::ErrorKind::Unsupported), without an errno, if tracefs can be neither
    /// written nor mounted; [`InvalidInput`](io::ErrorKind::InvalidInput) if this is no probe; and
    /// the kernel's errno if it cannot put a probe there.
    pub fn define_probe(&mut self) -> io::Result<&mut Self> {
        let offset = self.config2();
        let site = match self.probe() {
            Some(path) if self.is_of("uprobe") => Site::File {
                path,
                offset,
                semaphore: self.config() >> SEMAPHORE_SHIFT,
            },
            Some(name) if self.is_of("kprobe") && !name.is_empty() => Site::Function(name, offset),
            _ if self.is_of("kprobe") && self.config1() == 0 => Site::Address(offset),
            _ => {
                let why = "the attr is of neither probe PMU, or lacks the string of set_probe";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
            }
        };
        let definition = os::Definition::new(site, self.config() & ON_RETURN != 0)?;
        self.stand_in = None;
        self.stand_in = Some(Arc::new(StandIn {
            original: self.clone(),
            definition,
        }));
        Ok(self)
    }

    /// The tracepoint that opens in its place, if there is one and it is still the same probe.
    pub(crate) fn stand_in(&self) -> Option<&Arc<StandIn>> {
        self.stand_in.as_ref().filter(|stand_in| {
            let numbers = |a: &Self| (a.event_type(), a.config(), a.config1(), a.config2());
            let original = &stand_in.original;
            numbers(original) == numbers(self) && original.probe() == self.probe()
        })
    }

    /// Whether its type is that of a PMU with this name, or with this name and a number.
    pub(crate) fn is_of(&self, pmu: &str) -> bool {
        self.event_type() >= sys::PERF_TYPE_MAX && os::is_pmu(self.event_type(), pmu)
    }
}

/// What an open event keeps of its stand-in.
#[derive(Debug)]
pub(crate) struct InUse {
    _anchor: Option<os::Fd>,
    _stand_in: Arc<StandIn>,
}

impl InUse {
    /// Call it before the event opens, so that no child is born between the two.
    pub(crate) fn of(attr: &Attr, scope: Scope<'_>) -> io::Result<Option<Self>> {
        let Some(stand_in) = attr.stand_in() else {
            return Ok(None);
        };
        let needs_anchor =
            attr.inherit() && matches!(scope.who, Who::Thread(_)) && attr.is_of("uprobe");
        Ok(Some(Self {
            _anchor: needs_anchor.then(|| anchor(attr, scope)).transpose()?,
            _stand_in: Arc::clone(stand_in),
        }))
    }
}

/// An idle event that keeps each task's events with that task.
///
/// Tasks with identical inherited events swap them at a context switch. But a uprobe fires only in
/// a process that one of its events was made for, so one that exits with another's events would
/// silence that other. The kernel does not swap beside an inherited event that samples its value;
/// where it has none, an event that is not inherited makes the target's children differ.
fn anchor(probe: &Attr, scope: Scope<'_>) -> io::Result<os::Fd> {
    let mut plain = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY);
    plain.set_disabled(true).set_exclude_kernel(true);
    let mut inherited = plain.clone();
    inherited
        .set_inherit(true)
        .set_inherit_thread(probe.inherit_thread())
        .set_sample_type(sys::PERF_SAMPLE_READ | sys::PERF_SAMPLE_TID);
    let open = |attr: Attr| os::open(&mut attr.for_kernel(), scope, None);
    open(inherited).or_else(|error| match error.kind() {
        io::ErrorKind::InvalidInput => open(plain),
        _ => Err(error),
    })
}

impl StandIn {
    pub(crate) fn id(&self) -> u64 {
        self.definition.id()
    }
}
