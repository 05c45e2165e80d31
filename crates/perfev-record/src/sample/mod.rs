//! The sample record.

pub(crate) mod branch;
pub(crate) mod callchain;
pub(crate) mod memory;
pub(crate) mod registers;
pub(crate) mod sections;

use self::sections::{ACCESS_FIELDS, PLACE_FIELDS, Sections, read_aux, read_raw, words};
use crate::cursor::Cursor;
use crate::layout::RegisterSet;
use crate::raw::misc;
use crate::{
    BranchStack, Callchain, CpuMode, DataSource, Endian, Layout, RawRecord, ReadValues, Registers,
    SampleFlag, Transaction, UserStack, Weight,
};

/// A sample. Each accessor gives `None` if the event did not ask for its field.
///
/// ```
/// use perfev_record::{Context, Record};
/// # use perfev_record::encode::{AttrBuilder, Encoder, SampleFields};
/// # use perfev_record::{Endian, RawRecord, SampleFlag};
/// # let layout = AttrBuilder::new(1, 0).sample_type(SampleFlag::CALLCHAIN).layout(Endian::NATIVE)?;
/// # let mut bytes = Vec::new();
/// # let chain = [Context::KERNEL.0, 0xffff_1000, Context::USER.0, 0x10, 0x20];
/// # Encoder::new(&layout, &mut bytes).sample(&SampleFields::new().callchain(&chain))?;
/// # let record = layout.parse(RawRecord::new(&bytes, Endian::NATIVE)?)?;
///
/// let Record::Sample(sample) = record else { panic!() };
/// let frames = sample.callchain().unwrap().frames();
/// let user = frames.filter(|frame| frame.context() == Context::USER);
/// assert!(user.map(|frame| frame.address()).eq([0x10, 0x20]));
/// assert!(sample.regs_user().is_none());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    bytes: &'a [u8],
    layout: &'a Layout,
    pub(crate) sections: Sections,
}

impl<'a> Sample<'a> {
    #[inline(always)]
    pub(crate) fn new(bytes: &'a [u8], layout: &'a Layout, sections: Sections) -> Self {
        Self {
            bytes,
            layout,
            sections,
        }
    }

    /// A cursor at `offset` after the head, if the sample has `field`.
    #[inline(always)]
    fn section(&self, field: SampleFlag, offset: usize) -> Option<Cursor<'a>> {
        if !self.sample_type().intersects(field) {
            return None;
        }
        let rest = self.bytes.get(self.layout.head.size as usize + offset..)?;
        Some(Cursor::new(rest, self.layout.endian()))
    }

    /// The field at `index` in a run of one-word fields that starts at `offset`.
    #[inline(always)]
    fn word(&self, run: &[SampleFlag], index: usize, offset: u16) -> Option<u64> {
        let (before, rest) = run.split_at_checked(index)?;
        self.section(
            *rest.first()?,
            usize::from(offset) + 8 * words(before, self.layout),
        )?
        .u64()
    }

    #[inline(always)]
    fn registers(&self, field: SampleFlag, offset: u16, set: RegisterSet) -> Option<Registers<'a>> {
        let mut cursor = self.section(field, offset.into())?;
        let abi = cursor.u64().filter(|&abi| abi != 0)?;
        Registers::read(&mut cursor, abi, set.mask, set.count)
    }

    /// The undecoded record. For the `RAW` field, see [`Self::raw_data`].
    #[inline]
    #[must_use]
    pub fn raw(&self) -> RawRecord<'a> {
        RawRecord::framed(self.bytes, self.layout.endian())
    }

    /// The layout that it was decoded with.
    #[inline]
    #[must_use]
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The fields that the record holds.
    #[inline(always)]
    #[must_use]
    pub fn sample_type(&self) -> SampleFlag {
        self.layout.sample_type()
    }

    /// What the CPU was running, and so whose address [`Self::ip`] is.
    #[inline]
    #[must_use]
    pub fn cpu_mode(&self) -> CpuMode {
        self.raw().cpu_mode()
    }

    /// Whether [`Self::ip`] is the very instruction that caused the event, without skid.
    #[inline]
    #[must_use]
    pub fn is_exact_ip(&self) -> bool {
        self.raw().misc() & misc::EXACT_IP != 0
    }

    /// The instruction pointer.
    #[inline(always)]
    #[must_use]
    pub fn ip(&self) -> Option<u64> {
        self.layout.head.ip.u64(self.bytes)
    }

    /// The process, in the namespace of whoever opened the event.
    #[inline(always)]
    #[must_use]
    pub fn pid(&self) -> Option<u32> {
        self.layout.head.task.first_u32(self.bytes)
    }

    /// The thread.
    #[inline(always)]
    #[must_use]
    pub fn tid(&self) -> Option<u32> {
        self.layout.head.task.second_u32(self.bytes)
    }

    /// The time in nanoseconds, on the event's clock.
    #[inline(always)]
    #[must_use]
    pub fn time(&self) -> Option<u64> {
        self.layout.head.time.u64(self.bytes)
    }

    /// The data address; zero for events that have none.
    #[inline(always)]
    #[must_use]
    pub fn addr(&self) -> Option<u64> {
        self.layout.head.addr.u64(self.bytes)
    }

    /// The id of the opened event, from `IDENTIFIER` or `ID`.
    #[inline(always)]
    #[must_use]
    pub fn id(&self) -> Option<u64> {
        self.layout.head.id.u64(self.bytes)
    }

    /// The id of the event's inherited copy.
    #[inline(always)]
    #[must_use]
    pub fn stream_id(&self) -> Option<u64> {
        self.layout.head.stream_id.u64(self.bytes)
    }

    /// The CPU.
    #[inline(always)]
    #[must_use]
    pub fn cpu(&self) -> Option<u32> {
        self.layout.head.cpu.first_u32(self.bytes)
    }

    /// How many events the sample stands for: its `PERIOD` field, or else the event's fixed period.
    #[inline(always)]
    #[must_use]
    pub fn period(&self) -> Option<u64> {
        match self.recorded_period() {
            None => self.layout.fixed_period(),
            recorded => recorded,
        }
    }

    /// The `PERIOD` field alone.
    #[inline(always)]
    #[must_use]
    pub fn recorded_period(&self) -> Option<u64> {
        self.layout.head.period.u64(self.bytes)
    }

    /// The value of the counter, or of its whole group.
    #[inline]
    #[must_use]
    pub fn read(&self) -> Option<ReadValues<'a>> {
        ReadValues::read(
            &mut self.section(SampleFlag::READ, 0)?,
            self.layout.read_format(),
        )
    }

    /// The call chain.
    #[inline(always)]
    #[must_use]
    pub fn callchain(&self) -> Option<Callchain<'a>> {
        if let Some(entries) = self.layout.lone_callchain(self.bytes) {
            return Some(Callchain::new(entries, Endian::NATIVE, false));
        }
        let mut cursor = self.section(SampleFlag::CALLCHAIN, self.sections.callchain.into())?;
        Some(Callchain::new(
            cursor.counted_words()?,
            cursor.endian(),
            false,
        ))
    }

    /// The event's own data, such as a tracepoint's payload, with the kernel's padding.
    #[inline]
    #[must_use]
    pub fn raw_data(&self) -> Option<&'a [u8]> {
        read_raw(&mut self.section(SampleFlag::RAW, self.sections.raw.into())?)
    }

    /// The most recent branches.
    #[inline]
    #[must_use]
    pub fn branch_stack(&self) -> Option<BranchStack<'a>> {
        let Sections {
            branches: start,
            regs_user: end,
            ..
        } = self.sections;
        let mut cursor = self.section(SampleFlag::BRANCH_STACK, start.into())?;
        let own = cursor.bytes(end.checked_sub(start)?.into())?;
        [false, true].into_iter().find_map(|other| {
            let mut own = Cursor::new(own, cursor.endian());
            BranchStack::read(&mut own, self.layout.branch_sample_type(), other)
                .filter(|_| own.remaining() == 0)
        })
    }

    /// The user-mode registers. Also `None` for a thread that has none, such as a kernel thread.
    #[inline(always)]
    #[must_use]
    pub fn regs_user(&self) -> Option<Registers<'a>> {
        self.registers(
            SampleFlag::REGS_USER,
            self.sections.regs_user,
            self.layout.regs_user,
        )
    }

    /// The top of the user stack. Also `None` for a thread that has none.
    #[inline(always)]
    #[must_use]
    pub fn stack_user(&self) -> Option<UserStack<'a>> {
        let mut cursor = self.section(SampleFlag::STACK_USER, self.sections.stack.into())?;
        let size = cursor.u64().filter(|&size| size != 0)?;
        UserStack::read(&mut cursor, size)
    }

    /// The cost of the operation, from `WEIGHT` or `WEIGHT_STRUCT`.
    #[inline]
    #[must_use]
    pub fn weight(&self) -> Option<Weight> {
        let bits = self.word(&ACCESS_FIELDS, 0, self.sections.access)?;
        Some(Weight::new(
            bits,
            self.sample_type().contains(SampleFlag::WEIGHT_STRUCT),
        ))
    }

    /// Where the data came from.
    #[inline]
    #[must_use]
    pub fn data_source(&self) -> Option<DataSource> {
        self.word(&ACCESS_FIELDS, 1, self.sections.access)
            .map(DataSource)
    }

    /// Why a memory transaction aborted.
    #[inline]
    #[must_use]
    pub fn transaction(&self) -> Option<Transaction> {
        self.word(&ACCESS_FIELDS, 2, self.sections.access)
            .map(Transaction)
    }

    /// The registers at the interrupt. Also `None` if they were the kernel's and it is excluded.
    #[inline]
    #[must_use]
    pub fn regs_intr(&self) -> Option<Registers<'a>> {
        self.registers(
            SampleFlag::REGS_INTR,
            self.sections.regs_intr,
            self.layout.regs_intr,
        )
    }

    /// The physical address of [`Self::addr`]; zero if it has none.
    #[inline]
    #[must_use]
    pub fn phys_addr(&self) -> Option<u64> {
        self.word(&PLACE_FIELDS, 0, self.sections.place)
    }

    /// The id of the thread's cgroup.
    #[inline]
    #[must_use]
    pub fn cgroup(&self) -> Option<u64> {
        self.word(&PLACE_FIELDS, 1, self.sections.place)
    }

    /// The size of the page at [`Self::addr`]; zero if it is not mapped.
    #[inline]
    #[must_use]
    pub fn data_page_size(&self) -> Option<u64> {
        self.word(&PLACE_FIELDS, 2, self.sections.place)
    }

    /// The size of the page at [`Self::ip`]; zero if it is not mapped.
    #[inline]
    #[must_use]
    pub fn code_page_size(&self) -> Option<u64> {
        self.word(&PLACE_FIELDS, 3, self.sections.place)
    }

    /// A snapshot of the AUX area.
    #[inline]
    #[must_use]
    pub fn aux(&self) -> Option<&'a [u8]> {
        let offset = usize::from(self.sections.place) + 8 * words(&PLACE_FIELDS, self.layout);
        read_aux(&mut self.section(SampleFlag::AUX, offset)?)
    }

    /// Appends the record as an event without `REGS_USER` and `STACK_USER` would have made it, with
    /// `callchain` in place of its own. Entries that would take it beyond 64 KiB are left out.
    #[cfg(feature = "alloc")]
    pub fn encode_unwound(&self, callchain: &[u64], out: &mut alloc::vec::Vec<u8>) {
        let (head, endian) = (self.layout.head.size as usize, self.layout.endian());
        let at = |offset: u16| head + usize::from(offset);
        // Parsing leaves them unlocated where that is quicker.
        let sections = Sections::locate(self.layout, self.bytes).unwrap_or(self.sections);
        let has_more = self.sample_type().intersects(sections::AFTER_STACK);
        let registers = at(sections.regs_user);
        let own = self.callchain().map(|chain| {
            let start = at(sections.callchain);
            start..start + 8 * (1 + chain.len())
        });
        let replaced = own.clone().unwrap_or(registers..registers);
        let before = &self.bytes[..replaced.start];
        let between = &self.bytes[replaced.end..registers];
        let after = &self.bytes[at(if has_more {
            sections.access
        } else {
            sections.place
        })..];

        let room = usize::from(u16::MAX) - before.len() - between.len() - after.len();
        let entries = &callchain[..callchain.len().min((room / 8).saturating_sub(1))];
        let words = [entries.len() as u64]
            .into_iter()
            .chain(entries.iter().copied());
        let is_swapped = endian != Endian::NATIVE;
        let start = out.len();
        out.extend_from_slice(before);
        for word in words.filter(|_| own.is_some()) {
            out.extend(if is_swapped { word.swap_bytes() } else { word }.to_ne_bytes());
        }
        out.extend_from_slice(between);
        out.extend_from_slice(after);
        let size = (out.len() - start) as u16;
        let size = if is_swapped { size.swap_bytes() } else { size };
        out[start + 6..start + 8].copy_from_slice(&size.to_ne_bytes());
    }
}
