//! Writes side records.

use perfev_sys as sys;

use super::sample::Values;
use super::{EncodeError, Encoder, Origin, Problem, Writer};
use crate::raw::misc;
use crate::sideband::mmap::MAX_BUILD_ID;
use crate::{AuxFlag, BpfEventKind, Inode, KsymbolKind, ReadValue, RecordKind};

const PROT_READ: u32 = 1;
const PROT_EXEC: u32 = 4;
const MAP_PRIVATE: u32 = 2;

/// A mapping to encode.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Mapping<'a> {
    addr: u64,
    len: u64,
    page_offset: u64,
    filename: &'a [u8],
    prot: u32,
    flags: u32,
    inode: Inode,
    build_id: &'a [u8],
}

impl<'a> Mapping<'a> {
    /// A private, readable and executable mapping of `len` bytes from `page_offset` in a file.
    pub fn new(addr: u64, len: u64, page_offset: u64, filename: &'a [u8]) -> Self {
        Self {
            addr,
            len,
            page_offset,
            filename,
            prot: PROT_READ | PROT_EXEC,
            flags: MAP_PRIVATE,
            inode: Inode::default(),
            build_id: &[],
        }
    }

    setters! {
        /// Sets the `PROT_*` bits. Without `PROT_EXEC`, the record is marked as mapping data.
        prot: u32,
        /// Sets the `MAP_*` bits.
        flags: u32,
        /// Sets the file's identity.
        inode: Inode,
        /// Sets a build id of up to 20 bytes, which takes the place of the inode.
        build_id: &'a [u8],
    }

    fn misc(&self) -> u16 {
        bit(self.prot & PROT_EXEC == 0, misc::MMAP_DATA)
    }

    fn write_range(&self, writer: &mut Writer<'_>) {
        writer
            .task()
            .words(&[self.addr, self.len, self.page_offset]);
    }

    fn write_identity(&self, writer: &mut Writer<'_>) -> Result<(), Problem> {
        let Inode {
            major,
            minor,
            number,
            generation,
        } = self.inode;
        match self.build_id.len() {
            0 => writer.u32(major).u32(minor).words(&[number, generation]),
            len @ ..=MAX_BUILD_ID => writer
                .bytes(&[len as u8, 0, 0, 0])
                .bytes(self.build_id)
                .zeros(MAX_BUILD_ID - len),
            len => return Err(Problem::BuildIdLength(len)),
        };
        Ok(())
    }
}

fn bit(set: bool, bit: u16) -> u16 {
    if set { bit } else { 0 }
}

fn switched_out(preempted: bool) -> u16 {
    misc::SWITCH_OUT | bit(preempted, misc::SWITCH_OUT_PREEMPT)
}

impl Encoder<'_> {
    /// Writes a record whose fields cannot be wrong.
    fn fixed(
        &mut self,
        kind: RecordKind,
        misc: u16,
        body: impl for<'w, 'out> FnOnce(&'w mut Writer<'out>) -> &'w mut Writer<'out>,
    ) -> Result<(), EncodeError> {
        self.record(kind, misc, |writer| {
            body(writer);
            Ok(())
        })
    }

    fn task_record(
        &mut self,
        kind: RecordKind,
        misc: u16,
        ppid: u32,
        ptid: u32,
    ) -> Result<(), EncodeError> {
        let Origin { pid, tid, time, .. } = self.origin;
        self.fixed(kind, misc, |writer| {
            writer.u32(pid).u32(ppid).u32(tid).u32(ptid).u64(time)
        })
    }

    fn throttle_record(&mut self, kind: RecordKind) -> Result<(), EncodeError> {
        let Origin {
            time,
            id,
            stream_id,
            ..
        } = self.origin;
        self.fixed(kind, 0, |writer| writer.words(&[time, id, stream_id]))
    }

    /// Writes an `MMAP` record, which has no room for protection, flags, inode or build id.
    ///
    /// # Errors
    ///
    /// If the file name has a NUL byte or makes the record too long.
    pub fn mmap(&mut self, mapping: &Mapping<'_>) -> Result<(), EncodeError> {
        self.record(RecordKind::MMAP, mapping.misc(), |writer| {
            mapping.write_range(writer);
            writer.name(mapping.filename)
        })
    }

    /// Writes an `MMAP2` record.
    ///
    /// # Errors
    ///
    /// As [`Self::mmap`], and if the build id has more than 20 bytes.
    pub fn mmap2(&mut self, mapping: &Mapping<'_>) -> Result<(), EncodeError> {
        let misc = mapping.misc() | bit(!mapping.build_id.is_empty(), misc::MMAP_BUILD_ID);
        self.record(RecordKind::MMAP2, misc, |writer| {
            mapping.write_range(writer);
            mapping.write_identity(writer)?;
            writer
                .u32(mapping.prot)
                .u32(mapping.flags)
                .name(mapping.filename)
        })
    }

    /// Writes the thread's new name.
    ///
    /// # Errors
    ///
    /// If the name has a NUL byte or makes the record too long.
    pub fn comm(&mut self, name: &[u8], exec: bool) -> Result<(), EncodeError> {
        self.record(RecordKind::COMM, bit(exec, misc::COMM_EXEC), |writer| {
            writer.task().name(name)
        })
    }

    /// Writes the thread's birth from the given parent.
    pub fn fork(&mut self, ppid: u32, ptid: u32) -> Result<(), EncodeError> {
        self.task_record(RecordKind::FORK, 0, ppid, ptid)
    }

    /// The same for a thread that was already running, which does not get its parent's mappings.
    pub fn synthesized_fork(&mut self, ppid: u32, ptid: u32) -> Result<(), EncodeError> {
        self.task_record(RecordKind::FORK, misc::FORK_EXEC, ppid, ptid)
    }

    /// Writes the thread's end.
    pub fn exit(&mut self, ppid: u32, ptid: u32) -> Result<(), EncodeError> {
        self.task_record(RecordKind::EXIT, 0, ppid, ptid)
    }

    /// Writes that `count` records did not fit in the ring.
    pub fn lost(&mut self, count: u64) -> Result<(), EncodeError> {
        let id = self.origin.id;
        self.fixed(RecordKind::LOST, 0, |writer| writer.u64(id).u64(count))
    }

    /// Writes that `count` samples were dropped.
    pub fn lost_samples(&mut self, count: u64) -> Result<(), EncodeError> {
        self.fixed(RecordKind::LOST_SAMPLES, 0, |writer| writer.u64(count))
    }

    /// Writes that the thread got a CPU.
    pub fn switch_in(&mut self) -> Result<(), EncodeError> {
        self.fixed(RecordKind::SWITCH, 0, |writer| writer)
    }

    /// Writes that the thread left its CPU.
    pub fn switch_out(&mut self, preempted: bool) -> Result<(), EncodeError> {
        self.fixed(RecordKind::SWITCH, switched_out(preempted), |writer| writer)
    }

    /// Writes that the thread took the CPU from another.
    pub fn cpu_switch_in(&mut self, prev_pid: u32, prev_tid: u32) -> Result<(), EncodeError> {
        self.fixed(RecordKind::SWITCH_CPU_WIDE, 0, |writer| {
            writer.u32(prev_pid).u32(prev_tid)
        })
    }

    /// Writes that the thread left the CPU to another.
    pub fn cpu_switch_out(
        &mut self,
        preempted: bool,
        next_pid: u32,
        next_tid: u32,
    ) -> Result<(), EncodeError> {
        let misc = switched_out(preempted);
        self.fixed(RecordKind::SWITCH_CPU_WIDE, misc, |writer| {
            writer.u32(next_pid).u32(next_tid)
        })
    }

    /// Writes that the event was paused.
    pub fn throttle(&mut self) -> Result<(), EncodeError> {
        self.throttle_record(RecordKind::THROTTLE)
    }

    /// Writes that the event resumed.
    pub fn unthrottle(&mut self) -> Result<(), EncodeError> {
        self.throttle_record(RecordKind::UNTHROTTLE)
    }

    /// Writes an inherited counter's final values.
    ///
    /// # Errors
    ///
    /// If there are several values and the read format lacks `GROUP`, or too many for a record.
    pub fn read(
        &mut self,
        enabled: u64,
        running: u64,
        values: &[ReadValue],
    ) -> Result<(), EncodeError> {
        let (values, format) = (
            Values {
                enabled,
                running,
                values,
            },
            self.layout.read_format(),
        );
        self.record(RecordKind::READ, 0, |writer| {
            values.write(writer.task(), format)
        })
    }

    /// Writes that there is new data in the AUX area.
    pub fn aux(&mut self, offset: u64, size: u64, flags: AuxFlag) -> Result<(), EncodeError> {
        self.fixed(RecordKind::AUX, 0, |writer| {
            writer.words(&[offset, size, flags.bits()])
        })
    }

    /// Writes that instruction tracing began for the thread.
    pub fn itrace_start(&mut self) -> Result<(), EncodeError> {
        self.fixed(RecordKind::ITRACE_START, 0, |writer| writer.task())
    }

    /// Writes the hardware's id for the event.
    pub fn aux_output_hw_id(&mut self, hw_id: u64) -> Result<(), EncodeError> {
        self.fixed(RecordKind::AUX_OUTPUT_HW_ID, 0, |writer| writer.u64(hw_id))
    }

    /// Writes the device and inode of each of the thread's namespaces, in the order of their kinds.
    ///
    /// # Errors
    ///
    /// If the record would be too long.
    pub fn namespaces(&mut self, namespaces: &[[u64; 2]]) -> Result<(), EncodeError> {
        self.fixed(RecordKind::NAMESPACES, 0, |writer| {
            writer
                .task()
                .u64(namespaces.len() as u64)
                .words(namespaces.as_flattened())
        })
    }

    /// Writes that a kernel symbol was added or removed.
    ///
    /// # Errors
    ///
    /// If the name has a NUL byte or makes the record too long.
    pub fn ksymbol(
        &mut self,
        addr: u64,
        len: u32,
        kind: KsymbolKind,
        unregister: bool,
        name: &[u8],
    ) -> Result<(), EncodeError> {
        let flags = bit(unregister, sys::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
        self.record(RecordKind::KSYMBOL, 0, |writer| {
            writer.u64(addr).u32(len).u16(kind.0).u16(flags).name(name)
        })
    }

    /// Writes that a BPF program was loaded or unloaded.
    pub fn bpf_event(
        &mut self,
        kind: BpfEventKind,
        program_id: u32,
        tag: [u8; 8],
    ) -> Result<(), EncodeError> {
        self.fixed(RecordKind::BPF_EVENT, 0, |writer| {
            writer.u16(kind.0).u16(0).u32(program_id).bytes(&tag)
        })
    }

    /// Writes that a cgroup was created.
    ///
    /// # Errors
    ///
    /// If the path has a NUL byte or makes the record too long.
    pub fn cgroup(&mut self, cgroup: u64, path: &[u8]) -> Result<(), EncodeError> {
        self.record(RecordKind::CGROUP, 0, |writer| {
            writer.u64(cgroup).name(path)
        })
    }

    /// Writes that kernel code changed.
    ///
    /// # Errors
    ///
    /// If the record would be too long.
    pub fn text_poke(&mut self, addr: u64, old: &[u8], new: &[u8]) -> Result<(), EncodeError> {
        // A length that does not fit makes the whole record too long.
        self.fixed(RecordKind::TEXT_POKE, 0, |writer| {
            writer
                .u64(addr)
                .u16(old.len() as u16)
                .u16(new.len() as u16)
                .bytes(old)
                .bytes(new)
        })
    }

    /// Writes the user frames of the samples that have `cookie`.
    ///
    /// # Errors
    ///
    /// If the record would be too long.
    pub fn callchain_deferred(&mut self, cookie: u64, frames: &[u64]) -> Result<(), EncodeError> {
        self.fixed(RecordKind::CALLCHAIN_DEFERRED, 0, |writer| {
            writer.u64(cookie).u64(frames.len() as u64).words(frames)
        })
    }
}
