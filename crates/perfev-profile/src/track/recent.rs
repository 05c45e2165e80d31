//! Caches of what the last samples worked out. None changes a result.

use perfev_record::{Context, CpuMode, Sample, SampleFlag};

use super::stacks::StackId;

/// The versions of a process's mappings and of the kernel's. Together they say what is where.
pub(super) type Versions = (u64, u64);

/// What a stack follows from, beside the entries of its call chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Setting {
    versions: Versions,
    event: usize,
    ip: Option<u64>,
    mode: CpuMode,
}

/// A sample whose stack follows from its call chain.
pub(super) struct Chained<'a> {
    slot: usize,
    setting: Setting,
    chain: &'a [u8],
}

impl<'a> Chained<'a> {
    #[inline(always)]
    pub fn of(sample: &Sample<'a>, event: usize, versions: Versions) -> Option<Self> {
        let others = SampleFlag::REGS_USER | SampleFlag::BRANCH_STACK;
        if sample.sample_type().intersects(others) {
            return None;
        }
        Some(Self {
            chain: sample.callchain()?.as_bytes(),
            slot: sample.tid().unwrap_or(0) as usize % THREADS,
            setting: Setting {
                versions,
                event,
                ip: sample.ip(),
                mode: sample.cpu_mode(),
            },
        })
    }
}

const THREADS: usize = 32;

/// Each thread's last chain, by the low bits of its id. A loop repeats it many times over.
#[derive(Debug, Default)]
pub(super) struct LastChains(Box<[Last; THREADS]>);

#[derive(Debug, Default)]
struct Last {
    known: Option<(Setting, StackId)>,
    chain: Vec<u8>,
}

impl LastChains {
    #[inline(always)]
    pub fn get(&self, sample: &Chained<'_>) -> Option<StackId> {
        let last = &self.0[sample.slot];
        let (setting, stack) = last.known.as_ref()?;
        (*setting == sample.setting && last.chain == sample.chain).then_some(*stack)
    }

    #[inline]
    pub fn set(&mut self, sample: &Chained<'_>, stack: StackId) {
        let last = &mut self.0[sample.slot];
        last.known = Some((sample.setting, stack));
        sample.chain.clone_into(&mut last.chain);
    }
}

/// An entry of a call chain, with all that decides which location it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub address: u64,
    pub versions: Versions,
    pub context: Context,
    pub is_return: bool,
}

/// The locations of some addresses. Even new stacks are mostly made of the same few.
#[derive(Debug, Default)]
pub(super) struct Locations(Vec<Option<(Address, u32)>>);

impl Locations {
    const BITS: u32 = 13;

    #[inline(always)]
    pub fn get(&mut self, address: Address, find: impl FnOnce() -> u32) -> u32 {
        if self.0.is_empty() {
            self.0 = vec![None; 1 << Self::BITS];
        }
        let mixed = (address.address ^ address.versions.0).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        match &mut self.0[(mixed >> (64 - Self::BITS)) as usize] {
            Some((known, location)) if *known == address => *location,
            slot => slot.insert((address, find())).1,
        }
    }
}
