//! Real records, taken from this process's own page faults.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use perfev_core::{Attr, Descriptor, Reach, Ring, RingSize, Scope};
use perfev_record::{Arch, Endian, Layout, Layouts, SampleFlag};
use perfev_sys as sys;

use crate::faults::{Faults, MAX_FRAMES};

/// The fields of a plain sample, which takes 48 bytes.
pub const PLAIN: SampleFlag = SampleFlag::IP
    .union(SampleFlag::TID)
    .union(SampleFlag::TIME)
    .union(SampleFlag::CPU)
    .union(SampleFlag::PERIOD);

/// The same with a call chain.
pub const STACKS: SampleFlag = PLAIN.union(SampleFlag::CALLCHAIN);

/// The size of the rings. An ordinary user may lock a few of them.
pub const RING_BYTES: usize = 1 << 20;

/// A disabled event that samples each page fault of this thread in user mode.
#[must_use]
pub fn fault_attr(fields: SampleFlag) -> Attr {
    let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
    attr.set_disabled(true)
        .set_exclude_kernel(true)
        .set_exclude_hv(true);
    attr.set_sample_period(1).set_sample_type(fields.bits());
    attr.set_exclude_callchain_kernel(true)
        .set_sample_max_stack(MAX_FRAMES);
    attr
}

/// Opens an event on this thread with a ring of [`RING_BYTES`].
///
/// # Errors
///
/// If the kernel refuses.
pub fn open_ring(attr: &Attr) -> Result<Ring> {
    let size = RingSize::at_least(RING_BYTES).expect("a mebibyte is a valid size");
    Ok(Ring::open(attr, Scope::this_thread(), None, size)?)
}

/// Records in this machine's byte order, and the events that wrote them.
#[derive(Debug)]
pub struct Capture {
    /// Each event's attr and id.
    pub events: Vec<(Vec<u8>, u64)>,
    /// The records, back to back.
    pub bytes: Vec<u8>,
}

impl Capture {
    /// Repeats `activity` under events that share a ring, until they have written `size` bytes.
    ///
    /// # Errors
    ///
    /// If the kernel refuses an event, or the activity fails or causes no record.
    pub fn record(
        attrs: &[Attr],
        size: usize,
        mut activity: impl FnMut() -> Result<()>,
    ) -> Result<Self> {
        let mut ring = open_ring(&attrs[0])?;
        let mut descriptors = vec![ring.descriptor().clone()];
        for attr in &attrs[1..] {
            let descriptor = Descriptor::open(attr, Scope::this_thread(), None)?;
            descriptor.set_output(Some(ring.descriptor()))?;
            descriptors.push(descriptor.into());
        }
        let mut bytes = Vec::with_capacity(size + RING_BYTES);
        while bytes.len() < size {
            descriptors
                .iter()
                .try_for_each(|event| event.enable(Reach::Event))?;
            activity()?;
            descriptors
                .iter()
                .try_for_each(|event| event.disable(Reach::Event))?;
            ensure!(ring.unread_bytes() > 0, "the activity caused no record");
            for record in ring.batch().records() {
                bytes.extend(record?);
            }
        }
        let events = attrs
            .iter()
            .zip(&descriptors)
            .map(|(attr, event)| Ok((attr.as_bytes().to_vec(), event.id()?)));
        Ok(Self {
            events: events.collect::<Result<_>>()?,
            bytes,
        })
    }

    /// About `size` bytes of samples with these fields.
    ///
    /// # Errors
    ///
    /// As [`Self::record`].
    pub fn samples(fields: SampleFlag, size: usize) -> Result<Self> {
        let faults = Faults::new();
        Self::record(&[fault_attr(fields)], size, || {
            faults.cause(2048);
            Ok(())
        })
    }

    /// About `size` bytes from the events of [`mix_attrs`].
    ///
    /// # Errors
    ///
    /// As [`Self::record`].
    pub fn mix(size: usize) -> Result<Self> {
        let (faults, program) = (Faults::new(), File::open(std::env::current_exe()?)?);
        Self::record(&mix_attrs(), size, || {
            for _ in 0..4 {
                faults.cause(128);
                side_effects(&program)?;
            }
            Ok(())
        })
    }

    /// The events' layouts.
    ///
    /// # Errors
    ///
    /// If an attr is not valid.
    pub fn layouts(&self) -> Result<Layouts> {
        let mut layouts = Layouts::new();
        for (attr, id) in &self.events {
            layouts.push(Layout::from_attr(attr, Endian::NATIVE)?, [*id]);
        }
        Ok(layouts)
    }
}

/// The registers in the mix: the two that every architecture has.
#[must_use]
pub fn mix_registers() -> [u32; 2] {
    let arch = Arch::NATIVE.expect("perf_event_open samples registers on this architecture");
    [arch.ip_register(), arch.sp_register()]
}

/// Three events: plain samples of every fault; a call chain, registers and 512 bytes of stack for
/// every fourth; and side records.
#[must_use]
pub fn mix_attrs() -> [Attr; 3] {
    let mut deep = fault_attr(
        STACKS.difference(SampleFlag::PERIOD) | SampleFlag::REGS_USER | SampleFlag::STACK_USER,
    );
    deep.set_sample_period(4).set_sample_stack_user(512);
    deep.set_sample_regs_user(mix_registers().iter().map(|index| 1 << index).sum());
    let mut side = fault_attr(PLAIN);
    side.set_config(sys::PERF_COUNT_SW_DUMMY)
        .set_mmap(true)
        .set_mmap2(true)
        .set_mmap_data(true);
    side.set_comm(true).set_task(true).set_context_switch(true);
    [fault_attr(PLAIN), deep, side].map(|mut attr| {
        let fields = attr.sample_type() | SampleFlag::IDENTIFIER.bits();
        attr.set_sample_id_all(true).set_sample_type(fields);
        attr
    })
}

/// Causes mappings of `file`, changes of name, context switches and a fork.
///
/// # Errors
///
/// If the file cannot be mapped.
pub fn side_effects(file: &File) -> Result<()> {
    for _ in 0..4 {
        // SAFETY: nothing reads the new mapping before it is removed, and the name ends in NUL.
        unsafe {
            let address = libc::mmap(
                std::ptr::null_mut(),
                1,
                libc::PROT_READ,
                libc::MAP_PRIVATE,
                file.as_raw_fd(),
                0,
            );
            ensure!(address != libc::MAP_FAILED, std::io::Error::last_os_error());
            libc::munmap(address, 1);
            libc::prctl(libc::PR_SET_NAME, c"perfev-bench".as_ptr());
        }
    }
    std::thread::sleep(Duration::from_micros(1));
    std::thread::spawn(|| ())
        .join()
        .expect("the thread does nothing");
    Ok(())
}
