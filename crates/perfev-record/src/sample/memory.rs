//! What a sample says about a memory access: its cost, source and transaction.

use perfev_sys as sys;

use crate::describe::{Describe, Out, Value};

/// The cost of the sampled operation, usually in cycles. The PMU defines the meaning.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Weight {
    bits: u64,
    split: bool,
}

impl Weight {
    #[inline]
    pub(crate) fn new(bits: u64, split: bool) -> Self {
        Self { bits, split }
    }

    /// The main cost: all of a `WEIGHT` field, or the first part of a `WEIGHT_STRUCT`.
    #[inline]
    #[must_use]
    pub fn value(&self) -> u64 {
        if self.split {
            self.bits & 0xffff_ffff
        } else {
            self.bits
        }
    }

    /// The three parts of a `WEIGHT_STRUCT`. On x86 they are the latencies of the memory access, of
    /// the instruction, and of its retirement.
    #[inline]
    #[must_use]
    pub fn parts(&self) -> Option<(u32, u16, u16)> {
        self.split.then_some((
            self.bits as u32,
            (self.bits >> 32) as u16,
            (self.bits >> 48) as u16,
        ))
    }

    /// The whole field.
    #[inline]
    #[must_use]
    pub fn bits(&self) -> u64 {
        self.bits
    }
}

impl Describe for Weight {
    fn describe(&self, out: &mut Out<'_>) {
        out.uint("value", self.value());
        out.optional("second", self.parts().map(|parts| parts.1));
        out.optional("third", self.parts().map(|parts| parts.2));
    }
}

flag_set! {
    /// The kind of memory access.
    MemOp(u8) {
        /// Not available.
        NA = sys::PERF_MEM_OP_NA,
        /// A load.
        LOAD = sys::PERF_MEM_OP_LOAD,
        /// A store.
        STORE = sys::PERF_MEM_OP_STORE,
        /// A prefetch.
        PREFETCH = sys::PERF_MEM_OP_PFETCH,
        /// An instruction fetch.
        EXEC = sys::PERF_MEM_OP_EXEC,
    }
}

flag_set! {
    /// Hit or miss, and the older way to name the level. Newer PMUs give a [`MemLevel`].
    MemLevelFlag(u16) {
        /// Not available.
        NA = sys::PERF_MEM_LVL_NA,
        /// The access hit at this level.
        HIT = sys::PERF_MEM_LVL_HIT,
        /// The access missed at this level.
        MISS = sys::PERF_MEM_LVL_MISS,
        /// The first-level cache.
        L1 = sys::PERF_MEM_LVL_L1,
        /// The line fill buffer.
        LFB = sys::PERF_MEM_LVL_LFB,
        /// The second-level cache.
        L2 = sys::PERF_MEM_LVL_L2,
        /// The third-level cache.
        L3 = sys::PERF_MEM_LVL_L3,
        /// This node's memory.
        LOCAL_RAM = sys::PERF_MEM_LVL_LOC_RAM,
        /// Memory one hop away.
        REMOTE_RAM_1_HOP = sys::PERF_MEM_LVL_REM_RAM1,
        /// Memory two hops away.
        REMOTE_RAM_2_HOPS = sys::PERF_MEM_LVL_REM_RAM2,
        /// A cache one hop away.
        REMOTE_CACHE_1_HOP = sys::PERF_MEM_LVL_REM_CCE1,
        /// A cache two hops away.
        REMOTE_CACHE_2_HOPS = sys::PERF_MEM_LVL_REM_CCE2,
        /// I/O memory.
        IO = sys::PERF_MEM_LVL_IO,
        /// Uncached memory.
        UNCACHED = sys::PERF_MEM_LVL_UNC,
    }
}

open_enum! {
    /// The level of the memory hierarchy that served an access.
    MemLevel(u8) {
        /// The first-level cache.
        L1 = sys::PERF_MEM_LVLNUM_L1 => "l1",
        /// The second-level cache.
        L2 = sys::PERF_MEM_LVLNUM_L2 => "l2",
        /// The third-level cache.
        L3 = sys::PERF_MEM_LVLNUM_L3 => "l3",
        /// The fourth-level cache.
        L4 = sys::PERF_MEM_LVLNUM_L4 => "l4",
        /// The second level's miss handling buffer.
        L2_MISS_BUFFER = sys::PERF_MEM_LVLNUM_L2_MHB => "l2_miss_buffer",
        /// A cache in front of memory.
        MEMORY_SIDE_CACHE = sys::PERF_MEM_LVLNUM_MSC => "memory_side_cache",
        /// The cache in front of the first level.
        L0 = sys::PERF_MEM_LVLNUM_L0 => "l0",
        /// Uncached memory.
        UNCACHED = sys::PERF_MEM_LVLNUM_UNC => "uncached",
        /// A CXL device.
        CXL = sys::PERF_MEM_LVLNUM_CXL => "cxl",
        /// I/O memory.
        IO = sys::PERF_MEM_LVLNUM_IO => "io",
        /// Some cache.
        ANY_CACHE = sys::PERF_MEM_LVLNUM_ANY_CACHE => "any_cache",
        /// The line fill buffer.
        LFB = sys::PERF_MEM_LVLNUM_LFB => "lfb",
        /// Main memory.
        RAM = sys::PERF_MEM_LVLNUM_RAM => "ram",
        /// Persistent memory.
        PMEM = sys::PERF_MEM_LVLNUM_PMEM => "pmem",
    }
}

flag_set! {
    /// What other caches answered.
    MemSnoop(u8) {
        /// Not available.
        NA = sys::PERF_MEM_SNOOP_NA,
        /// No cache was asked.
        NONE = sys::PERF_MEM_SNOOP_NONE,
        /// Another cache had the line.
        HIT = sys::PERF_MEM_SNOOP_HIT,
        /// No other cache had the line.
        MISS = sys::PERF_MEM_SNOOP_MISS,
        /// Another cache had changed the line.
        HIT_MODIFIED = sys::PERF_MEM_SNOOP_HITM,
        /// Another cache forwarded the line.
        FORWARD = sys::PERF_MEM_SNOOPX_FWD << SNOOP_WIDTH,
        /// The line came from a peer.
        PEER = sys::PERF_MEM_SNOOPX_PEER << SNOOP_WIDTH,
    }
}

/// The kernel keeps the last two snoop flags apart; [`MemSnoop`] puts them after these.
const SNOOP_WIDTH: u32 = 5;

flag_set! {
    /// Whether the access was atomic.
    MemLock(u8) {
        /// Not available.
        NA = sys::PERF_MEM_LOCK_NA,
        /// The instruction was locked.
        LOCKED = sys::PERF_MEM_LOCK_LOCKED,
    }
}

flag_set! {
    /// How the address was translated.
    MemTlb(u8) {
        /// Not available.
        NA = sys::PERF_MEM_TLB_NA,
        /// The lookup hit at this level.
        HIT = sys::PERF_MEM_TLB_HIT,
        /// The lookup missed at this level.
        MISS = sys::PERF_MEM_TLB_MISS,
        /// The first-level TLB.
        L1 = sys::PERF_MEM_TLB_L1,
        /// The second-level TLB.
        L2 = sys::PERF_MEM_TLB_L2,
        /// The hardware's page walker.
        WALKER = sys::PERF_MEM_TLB_WK,
        /// The kernel's fault handler.
        OS = sys::PERF_MEM_TLB_OS,
    }
}

flag_set! {
    /// Why the access had to wait.
    MemBlock(u8) {
        /// Not available.
        NA = sys::PERF_MEM_BLK_NA,
        /// An earlier store's data could not be forwarded.
        DATA = sys::PERF_MEM_BLK_DATA,
        /// It might have overlapped an earlier store.
        ADDR = sys::PERF_MEM_BLK_ADDR,
    }
}

open_enum! {
    /// How far away a remote source was.
    MemHops(u8) {
        /// Another core of this node.
        CORE = sys::PERF_MEM_HOPS_0 => "core",
        /// Another node of this socket.
        NODE = sys::PERF_MEM_HOPS_1 => "node",
        /// Another socket of this board.
        SOCKET = sys::PERF_MEM_HOPS_2 => "socket",
        /// Another board.
        BOARD = sys::PERF_MEM_HOPS_3 => "board",
    }
}

open_enum! {
    /// The cache or memory region that served an access.
    MemRegion(u8) {
        /// A value that the hardware reserves.
        RESERVED = sys::PERF_MEM_REGION_RSVD => "reserved",
        /// A shared cache of the local caching agent.
        LOCAL_SHARED = sys::PERF_MEM_REGION_L_SHARE => "local_shared",
        /// An unshared cache of the local caching agent.
        LOCAL_PRIVATE = sys::PERF_MEM_REGION_L_NON_SHARE => "local_private",
        /// An I/O agent of another caching agent.
        OTHER_IO = sys::PERF_MEM_REGION_O_IO => "other_io",
        /// A shared cache of another caching agent.
        OTHER_SHARED = sys::PERF_MEM_REGION_O_SHARE => "other_shared",
        /// An unshared cache of another caching agent.
        OTHER_PRIVATE = sys::PERF_MEM_REGION_O_NON_SHARE => "other_private",
        /// Memory-mapped I/O.
        MMIO = sys::PERF_MEM_REGION_MMIO => "mmio",
        /// Memory region 0.
        MEM0 = sys::PERF_MEM_REGION_MEM0 => "mem0",
        /// Memory region 1.
        MEM1 = sys::PERF_MEM_REGION_MEM1 => "mem1",
        /// Memory region 2.
        MEM2 = sys::PERF_MEM_REGION_MEM2 => "mem2",
        /// Memory region 3.
        MEM3 = sys::PERF_MEM_REGION_MEM3 => "mem3",
        /// Memory region 4.
        MEM4 = sys::PERF_MEM_REGION_MEM4 => "mem4",
        /// Memory region 5.
        MEM5 = sys::PERF_MEM_REGION_MEM5 => "mem5",
        /// Memory region 6.
        MEM6 = sys::PERF_MEM_REGION_MEM6 => "mem6",
        /// Memory region 7.
        MEM7 = sys::PERF_MEM_REGION_MEM7 => "mem7",
    }
}

/// Where in the memory hierarchy a sampled access was served.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DataSource(pub u64);

macro_rules! field {
    ($source:ident, $shift:ident, $width:expr) => {
        ($source.0 >> sys::$shift) & ((1 << $width) - 1)
    };
}

impl DataSource {
    /// The kind of access.
    #[inline]
    #[must_use]
    pub fn operation(self) -> MemOp {
        MemOp::from_bits_retain(field!(self, PERF_MEM_OP_SHIFT, 5) as u8)
    }

    /// Hit or miss, and the level as older PMUs give it.
    #[inline]
    #[must_use]
    pub fn level_flags(self) -> MemLevelFlag {
        MemLevelFlag::from_bits_retain(field!(self, PERF_MEM_LVL_SHIFT, 14) as u16)
    }

    /// The level, if the PMU gives it as a number.
    #[inline]
    #[must_use]
    pub fn level(self) -> Option<MemLevel> {
        let level = field!(self, PERF_MEM_LVLNUM_SHIFT, 4) as u8;
        (level != 0 && level != sys::PERF_MEM_LVLNUM_NA as u8).then_some(MemLevel(level))
    }

    /// Whether that level belongs to another core or node.
    #[inline]
    #[must_use]
    pub fn is_remote(self) -> bool {
        field!(self, PERF_MEM_REMOTE_SHIFT, 1) != 0
    }

    /// What other caches answered.
    #[inline]
    #[must_use]
    pub fn snoop(self) -> MemSnoop {
        let low = field!(self, PERF_MEM_SNOOP_SHIFT, SNOOP_WIDTH);
        let high = field!(self, PERF_MEM_SNOOPX_SHIFT, 2);
        MemSnoop::from_bits_retain((low | high << SNOOP_WIDTH) as u8)
    }

    /// Whether the access was atomic.
    #[inline]
    #[must_use]
    pub fn lock(self) -> MemLock {
        MemLock::from_bits_retain(field!(self, PERF_MEM_LOCK_SHIFT, 2) as u8)
    }

    /// How the address was translated.
    #[inline]
    #[must_use]
    pub fn tlb(self) -> MemTlb {
        MemTlb::from_bits_retain(field!(self, PERF_MEM_TLB_SHIFT, 7) as u8)
    }

    /// Why the access had to wait.
    #[inline]
    #[must_use]
    pub fn blocked(self) -> MemBlock {
        MemBlock::from_bits_retain(field!(self, PERF_MEM_BLK_SHIFT, 3) as u8)
    }

    /// How far away the source was, if the PMU says.
    #[inline]
    #[must_use]
    pub fn hops(self) -> Option<MemHops> {
        let hops = field!(self, PERF_MEM_HOPS_SHIFT, 3) as u8;
        (hops != 0).then_some(MemHops(hops))
    }

    /// The region, if the PMU says.
    #[inline]
    #[must_use]
    pub fn region(self) -> Option<MemRegion> {
        let region = field!(self, PERF_MEM_REGION_SHIFT, 5) as u8;
        (region != 0).then_some(MemRegion(region))
    }
}

impl Describe for DataSource {
    fn describe(&self, out: &mut Out<'_>) {
        out.put("bits", Value::Hex(self.0));
        out.put("operation", Value::List(&self.operation()));
        out.put("level_flags", Value::List(&self.level_flags()));
        out.label("level", self.level());
        out.put("remote", Value::Bool(self.is_remote()));
        out.put("snoop", Value::List(&self.snoop()));
        out.put("lock", Value::List(&self.lock()));
        out.put("tlb", Value::List(&self.tlb()));
        out.put("blocked", Value::List(&self.blocked()));
        out.label("hops", self.hops());
        out.label("region", self.region());
    }
}

flag_set! {
    /// The kind of a memory transaction, and the cause of its abort.
    TransactionFlag(u32) {
        /// It stood in for a lock.
        ELISION = sys::PERF_TXN_ELISION,
        /// It was an explicit transaction.
        TRANSACTION = sys::PERF_TXN_TRANSACTION,
        /// The sampled instruction caused the abort.
        SYNC = sys::PERF_TXN_SYNC,
        /// Something else caused the abort.
        ASYNC = sys::PERF_TXN_ASYNC,
        /// Another try may succeed.
        RETRY = sys::PERF_TXN_RETRY,
        /// Another thread touched the same memory.
        CONFLICT = sys::PERF_TXN_CONFLICT,
        /// It wrote too much.
        CAPACITY_WRITE = sys::PERF_TXN_CAPACITY_WRITE,
        /// It read too much.
        CAPACITY_READ = sys::PERF_TXN_CAPACITY_READ,
    }
}

/// Why a hardware memory transaction aborted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Transaction(pub u64);

impl Transaction {
    /// The kind of transaction and the cause.
    #[inline]
    #[must_use]
    pub fn flags(self) -> TransactionFlag {
        TransactionFlag::from_bits_retain(self.0 as u32)
    }

    /// The code that the program gave to its abort instruction.
    #[inline]
    #[must_use]
    pub fn abort_code(self) -> u32 {
        (self.0 >> sys::PERF_TXN_ABORT_SHIFT) as u32
    }
}

impl Describe for Transaction {
    fn describe(&self, out: &mut Out<'_>) {
        out.put("flags", Value::List(&self.flags()));
        out.uint("abort_code", self.abort_code());
    }
}

described!(Map: Weight, DataSource, Transaction);
