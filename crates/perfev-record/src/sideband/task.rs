//! Records about threads: their birth, names, context switches and end.

use perfev_sys as sys;

use super::Side;
use crate::cursor::Cursor;
use crate::raw::misc;
use crate::{RecordKind, Text};

side_record! {
    /// A thread's name changed.
    Comm
}

impl<'a> Comm<'a> {
    leading_task!();

    /// The new name.
    #[inline]
    #[must_use]
    pub fn name(&self) -> Text<'a> {
        self.0.text(8)
    }

    /// Whether an exec caused the change.
    #[inline]
    #[must_use]
    pub fn is_exec(&self) -> bool {
        self.0.has(misc::COMM_EXEC)
    }
}

side_record! {
    /// A thread began or ended. It is a process's main thread if `pid` equals `tid`.
    Task
}

impl Task<'_> {
    /// The process.
    #[inline]
    #[must_use]
    pub fn pid(&self) -> u32 {
        self.0.body().u32(0)
    }

    /// For a fork, the process that made the thread; for an exit, the parent process.
    #[inline]
    #[must_use]
    pub fn ppid(&self) -> u32 {
        self.0.body().u32(4)
    }

    /// The thread.
    #[inline]
    #[must_use]
    pub fn tid(&self) -> u32 {
        self.0.body().u32(8)
    }

    /// For a fork, the thread that made this one; for an exit, the parent process again.
    #[inline]
    #[must_use]
    pub fn ptid(&self) -> u32 {
        self.0.body().u32(12)
    }

    /// When it happened.
    #[inline]
    #[must_use]
    pub fn time(&self) -> u64 {
        self.0.body().u64(16)
    }

    /// Whether a recording tool wrote this fork for a process that was already running, so that
    /// it does not start with its parent's mappings.
    #[inline]
    #[must_use]
    pub fn is_exec(&self) -> bool {
        self.0.has(misc::FORK_EXEC)
    }
}

side_record! {
    /// A thread left a CPU or got one.
    ///
    /// The thread, the CPU and the time come from the record's [`SampleId`](crate::SampleId), so they are
    /// there only if the event asked for them.
    Switch
}

impl Switch<'_> {
    /// Whether the thread left the CPU.
    #[inline]
    #[must_use]
    pub fn is_out(&self) -> bool {
        self.0.has(misc::SWITCH_OUT)
    }

    /// Whether the thread got the CPU.
    #[inline]
    #[must_use]
    pub fn is_in(&self) -> bool {
        !self.is_out()
    }

    /// Whether it left while it could have run on. Otherwise it blocked; but kernels before 4.17
    /// never say.
    #[inline]
    #[must_use]
    pub fn is_preempted(&self) -> bool {
        self.is_out() && self.0.has(misc::SWITCH_OUT_PREEMPT)
    }

    /// Whether the event watches a CPU, so that the record names the other thread too.
    #[inline]
    #[must_use]
    pub fn is_cpu_wide(&self) -> bool {
        self.raw().kind() == RecordKind::SWITCH_CPU_WIDE
    }

    /// The process that runs next after a switch out, or that ran before a switch in.
    #[inline]
    #[must_use]
    pub fn other_pid(&self) -> Option<u32> {
        self.is_cpu_wide().then(|| self.0.body().u32(0))
    }

    /// The thread that runs next after a switch out, or that ran before a switch in.
    #[inline]
    #[must_use]
    pub fn other_tid(&self) -> Option<u32> {
        self.is_cpu_wide().then(|| self.0.body().u32(4))
    }

    /// The process that switched.
    #[inline]
    #[must_use]
    pub fn pid(&self) -> Option<u32> {
        self.sample_id().pid()
    }

    /// The thread that switched.
    #[inline]
    #[must_use]
    pub fn tid(&self) -> Option<u32> {
        self.sample_id().tid()
    }

    /// The CPU.
    #[inline]
    #[must_use]
    pub fn cpu(&self) -> Option<u32> {
        self.sample_id().cpu()
    }

    /// When it happened.
    #[inline]
    #[must_use]
    pub fn time(&self) -> Option<u64> {
        self.sample_id().time()
    }
}

open_enum! {
    /// What a namespace isolates.
    NamespaceKind(u32) {
        /// The network.
        NET = sys::NET_NS_INDEX => "net",
        /// The host name.
        UTS = sys::UTS_NS_INDEX => "uts",
        /// System V IPC and message queues.
        IPC = sys::IPC_NS_INDEX => "ipc",
        /// Process ids.
        PID = sys::PID_NS_INDEX => "pid",
        /// User and group ids.
        USER = sys::USER_NS_INDEX => "user",
        /// Mounts.
        MOUNT = sys::MNT_NS_INDEX => "mount",
        /// The cgroup root.
        CGROUP = sys::CGROUP_NS_INDEX => "cgroup",
    }
}

/// A namespace, identified as by `stat` on its file in `/proc/PID/ns`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Namespace {
    /// What it isolates.
    pub kind: NamespaceKind,
    /// The device number.
    pub device: u64,
    /// The inode number.
    pub inode: u64,
}

side_record! {
    /// The namespaces of a thread that is new, or has changed them.
    Namespaces
}

impl<'a> Namespaces<'a> {
    leading_task!();

    /// The namespace of one kind, if the record has it.
    #[must_use]
    pub fn get(&self, kind: NamespaceKind) -> Option<Namespace> {
        self.iter().find(|namespace| namespace.kind == kind)
    }

    /// The namespaces.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Namespace> + Clone + use<'a> {
        let body = self.0.body();
        let endian = body.endian;
        let pairs = namespace_pairs(Cursor::new(body.rest(8), endian)).unwrap_or_default();
        pairs
            .iter()
            .enumerate()
            .map(move |(index, &[device, inode])| Namespace {
                kind: NamespaceKind(index as u32),
                device: endian.u64(device),
                inode: endian.u64(inode),
            })
    }
}

pub(super) fn namespace_pairs(mut cursor: Cursor<'_>) -> Option<&[[[u8; 8]; 2]]> {
    let count = cursor.u64()?;
    Some(cursor.words(count.checked_mul(2)?)?.as_chunks().0)
}
