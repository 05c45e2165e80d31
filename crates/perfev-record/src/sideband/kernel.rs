//! Records about the kernel's own code and cgroups.

use perfev_sys as sys;

use super::Side;
use crate::Text;

open_enum! {
    /// What a kernel symbol belongs to.
    KsymbolKind(u16) {
        /// Not stated.
        UNKNOWN = sys::PERF_RECORD_KSYMBOL_TYPE_UNKNOWN => "unknown",
        /// A BPF program.
        BPF = sys::PERF_RECORD_KSYMBOL_TYPE_BPF => "bpf",
        /// A trampoline, or code moved by a probe.
        OUT_OF_LINE = sys::PERF_RECORD_KSYMBOL_TYPE_OOL => "out_of_line",
    }
}

side_record! {
    /// A kernel symbol was added or removed at run time.
    Ksymbol
}

impl<'a> Ksymbol<'a> {
    /// Its address.
    #[inline]
    #[must_use]
    pub fn addr(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// Its length in bytes.
    #[inline]
    #[must_use]
    pub fn len(&self) -> u32 {
        self.0.body().u32(8)
    }

    /// Whether it covers no bytes.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What it belongs to.
    #[inline]
    #[must_use]
    pub fn kind(&self) -> KsymbolKind {
        KsymbolKind(self.0.body().u16(12))
    }

    /// Whether it was removed.
    #[inline]
    #[must_use]
    pub fn is_unregister(&self) -> bool {
        self.0.body().u16(14) & sys::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER != 0
    }

    /// Its name.
    #[inline]
    #[must_use]
    pub fn name(&self) -> Text<'a> {
        self.0.text(16)
    }
}

open_enum! {
    /// What happened to a BPF program.
    BpfEventKind(u16) {
        /// Not stated.
        UNKNOWN = sys::PERF_BPF_EVENT_UNKNOWN => "unknown",
        /// It was loaded.
        LOAD = sys::PERF_BPF_EVENT_PROG_LOAD => "load",
        /// It was unloaded.
        UNLOAD = sys::PERF_BPF_EVENT_PROG_UNLOAD => "unload",
    }
}

side_record! {
    /// A BPF program was loaded or unloaded.
    BpfEvent
}

impl BpfEvent<'_> {
    /// What happened.
    #[inline]
    #[must_use]
    pub fn kind(&self) -> BpfEventKind {
        BpfEventKind(self.0.body().u16(0))
    }

    /// Flags, of which the kernel defines none yet.
    #[inline]
    #[must_use]
    pub fn flags(&self) -> u16 {
        self.0.body().u16(2)
    }

    /// The program's id.
    #[inline]
    #[must_use]
    pub fn id(&self) -> u32 {
        self.0.body().u32(4)
    }

    /// The hash of the program's instructions.
    #[inline]
    #[must_use]
    pub fn tag(&self) -> [u8; 8] {
        self.0.body().array(8)
    }
}

side_record! {
    /// A cgroup was created.
    Cgroup
}

impl<'a> Cgroup<'a> {
    /// The id that [`Sample::cgroup`](crate::Sample::cgroup) gives.
    #[inline]
    #[must_use]
    pub fn id(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// Its path from the root of the hierarchy.
    #[inline]
    #[must_use]
    pub fn path(&self) -> Text<'a> {
        self.0.text(8)
    }
}

side_record! {
    /// The kernel changed its own code.
    TextPoke
}

impl<'a> TextPoke<'a> {
    /// The address of the change.
    #[inline]
    #[must_use]
    pub fn addr(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// The code before; empty if code was added.
    #[inline]
    #[must_use]
    pub fn old_bytes(&self) -> &'a [u8] {
        let body = self.0.body();
        body.slice(12, body.u16(8).into())
    }

    /// The code after; empty if code was removed.
    #[inline]
    #[must_use]
    pub fn new_bytes(&self) -> &'a [u8] {
        let body = self.0.body();
        body.slice(12 + usize::from(body.u16(8)), body.u16(10).into())
    }
}
