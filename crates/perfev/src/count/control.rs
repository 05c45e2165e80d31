//! What can be done to an open event besides counting: filters, BPF, breakpoints, descriptors.

use std::ffi::CString;
use std::io;
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;

use perfev_core::{Attr, Descriptor};

use super::Counter;
use super::switching::start_member;
use crate::event::Breakpoint;
use crate::host::Fd;
use crate::{Error, ErrorKind, Result};

/// One of the descriptors behind an event, for BPF maps and other foreign uses. It keeps the
/// descriptor open.
#[derive(Clone, Debug)]
pub struct EventDescriptor {
    pub(crate) descriptor: Arc<Descriptor>,
    thread: Option<u32>,
    cpu: Option<u32>,
}

impl EventDescriptor {
    /// The thread that it was opened on, unless it watches a CPU or a cgroup.
    #[must_use]
    pub fn thread(&self) -> Option<u32> {
        self.thread
    }

    /// The CPU to which it is limited, if any.
    #[must_use]
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// The id that it has in records.
    ///
    /// # Errors
    ///
    /// If the event's PMU has been removed.
    pub fn id(&self) -> Result<u64> {
        self.descriptor
            .id()
            .map_err(|error| Error::io("get the event's id", &error))
    }
}

#[cfg(unix)]
impl AsFd for EventDescriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

#[cfg(unix)]
impl AsRawFd for EventDescriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.descriptor.as_raw_fd()
    }
}

impl Counter {
    /// Every descriptor behind the counter: one for each thread, CPU or kind of core.
    #[must_use]
    pub fn descriptors(&self) -> Vec<EventDescriptor> {
        self.shared.with(|state| {
            let group = state.group();
            let describe = |(slot, descriptor): (_, &Fd)| {
                let (thread, lane) = group.shape.slot(slot);
                Some(EventDescriptor {
                    descriptor: Arc::clone(descriptor.real().ok()?),
                    thread,
                    cpu: lane.cpu,
                })
            };
            let slots = group.descriptors[self.member].iter().enumerate();
            slots.filter_map(describe).collect()
        })
    }

    /// The kernel's id of its first descriptor, which is also its [`GroupEntry`](crate::GroupEntry)'s.
    ///
    /// # Errors
    ///
    /// If the event's PMU has been removed.
    pub fn id(&self) -> Result<u64> {
        self.with_first("get its id", Fd::id)
    }

    /// The settings that it was opened with, before they were directed to each kind of core.
    #[must_use]
    pub fn attr(&self) -> Attr {
        self.with_request(|request| request.attr.clone())
    }

    fn with_first<T>(&self, action: &str, call: impl FnOnce(&Fd) -> io::Result<T>) -> Result<T> {
        self.shared.with(|state| {
            call(&state.group().descriptors[self.member][0])
                .map_err(|error| state.failed(self.member, action, &error))
        })
    }

    pub(crate) fn with_each(
        &self,
        action: &str,
        change: impl FnMut(&Descriptor) -> io::Result<()>,
    ) -> Result<()> {
        self.shared
            .with(|state| state.change_each(self.member, action, change))
    }

    /// Enables a leader of one descriptor until it has written that many samples.
    pub(crate) fn enable_for(&self, samples: u32) -> Result<()> {
        self.with_each("limit its samples", |leader| leader.refresh(samples))?;
        // Enabling the event itself again would restart it if it has reached the limit already.
        self.shared.note_switch(true);
        self.with_first("enable it", Fd::start_head)
    }

    pub(crate) fn set_period(&self, period: u64) -> Result<()> {
        self.shared
            .with(|state| state.set_period(self.member, period))
    }

    /// Counts only the hits that pass `filter`: for a tracepoint an ftrace expression over its
    /// fields, such as `count > 100`; for an AUX event an address filter. It can be set once.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the event takes no filter or not this one.
    pub fn set_filter(&self, filter: &str) -> Result<()> {
        let hint = "only tracepoints, probes and AUX events take a filter, once, over the fields in their format";
        let text = CString::new(filter)
            .map_err(|_| self.describe(Error::invalid("the filter holds a NUL", "remove it")))?;
        self.with_each(&format!("set the filter {filter:?}"), |descriptor| {
            descriptor.set_filter(&text)
        })
        .map_err(|error| match error.raw_os_error() {
            // The kernel's parser gives this for some faults of syntax.
            Some(libc::ENOENT) => error.with_kind(ErrorKind::InvalidInput).with_hint(hint),
            _ => error.with_hint(hint),
        })
    }

    /// Runs a loaded BPF program at each hit of a tracepoint or probe, or at each overflow of a
    /// sampling event. The kernel runs a tracepoint's program for every task, whatever the target.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if its type does not suit the event.
    #[cfg(unix)]
    pub fn set_bpf(&self, program: impl AsFd) -> Result<()> {
        let mut is_attached = false;
        let attach = |descriptor: &Descriptor| match descriptor.set_bpf(program.as_fd()) {
            // A tracepoint has one list of programs, which the first descriptor has joined.
            Err(error) if is_attached && error.raw_os_error() == Some(libc::EEXIST) => Ok(()),
            result => result.map(|()| is_attached = true),
        };
        self.with_each("attach the BPF program", attach)
            .map_err(|error| {
                error.with_hint("an event takes one program, whose type must match the event's")
            })
    }

    /// The ids of the BPF programs attached to this tracepoint, by anyone.
    ///
    /// # Errors
    ///
    /// For other events, and without `CAP_PERFMON`.
    pub fn query_bpf(&self) -> Result<Vec<u32>> {
        self.with_first("list its BPF programs", |first| first.real()?.query_bpf())
            .map_err(|error| error.with_hint("this takes a tracepoint, and CAP_PERFMON"))
    }

    /// Moves a breakpoint, and keeps its count and its state.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    /// use perfev::{Builder, events::Breakpoint};
    /// # perfev_testkit::require!(Breakpoints);
    ///
    /// let [old, new] = &[AtomicU64::new(0), AtomicU64::new(0)];
    /// let writes = Builder::new(Breakpoint::write(old.as_ptr() as u64, 8)).enabled(true).build()?;
    /// writes.move_breakpoint(Breakpoint::write(new.as_ptr() as u64, 8))?;
    /// old.store(1, SeqCst);
    /// new.store(1, SeqCst);
    /// assert_eq!(writes.read()?, 1);
    /// # Ok::<(), perfev::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the event is no breakpoint, or the CPU
    /// cannot set the new one. The old one then stays.
    pub fn move_breakpoint(&self, to: Breakpoint) -> Result<()> {
        let (shared, member) = (&self.shared, self.member);
        let hint = "only a breakpoint moves, and only to one that the CPU can set";
        shared
            .with(|state| state.move_breakpoint(member, to.into(), shared.is_on()))
            .map_err(|error| error.with_hint(hint))?;
        start_member(shared, member)
    }
}
