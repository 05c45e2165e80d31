//! How much stack memory each sample would have had to copy for a whole stack.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use perfev_record::{Arch, Sample};

/// The most that a record has room for.
const MAX_STACK_BYTES: u32 = 65_528;
const PAGE: u64 = 4096;
/// Beyond this many distinct threads and pages, further samples are not looked at.
const MAX_ENTRIES: usize = 1 << 20;

/// Advice for stacks that were cut because the copied stack memory ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackAdvice {
    /// The number of such samples.
    pub cut: u64,
    /// The bytes that were copied.
    pub copied: u32,
    /// The size to copy instead: enough for 99% of them, or else the kernel's limit. It is
    /// `copied` if that was the limit already.
    pub bytes: u32,
    /// How many of them that size is known to hold. A thread's depth is known once it has had
    /// one whole stack.
    pub held: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Depths {
    /// By thread: the lowest address up to which a copy gave a whole stack.
    tops: HashMap<u32, u64>,
    /// Cut samples, by thread and the page of the stack pointer.
    cut: HashMap<(u32, u64), u64>,
    copied: u32,
}

impl Depths {
    pub fn note(&mut self, sample: &Sample<'_>, arch: Option<Arch>, is_cut: bool) -> Option<()> {
        let (stack, tid) = (sample.stack_user()?, sample.tid()?);
        let pointer = sample.regs_user()?.get(arch?.sp_register())?;
        if self.tops.len() + self.cut.len() >= MAX_ENTRIES {
            return None;
        }
        if !is_cut {
            let end = pointer.checked_add(stack.data().len() as u64)?;
            let top = self.tops.entry(tid).or_insert(end);
            // Above the known top is another stack: the thread has made an exec.
            *top = if pointer >= *top { end } else { end.min(*top) };
        } else if stack.is_full() {
            self.copied = self.copied.max(stack.capacity() as u32);
            *self.cut.entry((tid, pointer / PAGE)).or_default() += 1;
        }
        Some(())
    }

    pub fn advice(&self) -> Option<StackAdvice> {
        let mut by_need = BTreeMap::<u64, u64>::new();
        for (&(tid, page), &samples) in &self.cut {
            let need = self
                .tops
                .get(&tid)
                .and_then(|top| top.checked_sub(page * PAGE));
            let need = need.and_then(|need| need.checked_next_multiple_of(PAGE));
            // A stack that fitted was cut for another reason, such as a missing table.
            if need.is_none_or(|need| need > u64::from(self.copied)) {
                *by_need.entry(need.unwrap_or(u64::MAX)).or_default() += samples;
            }
        }
        let cut: u64 = by_need.values().sum();
        // The kernel copies less than the limit, to leave room for the sample's other fields.
        let is_at_limit = u64::from(self.copied) + PAGE > u64::from(MAX_STACK_BYTES);
        let most = if is_at_limit {
            self.copied
        } else {
            MAX_STACK_BYTES
        };
        let (mut bytes, mut held) = (most, 0);
        for (&need, samples) in by_need.range(..=u64::from(MAX_STACK_BYTES)) {
            held += samples;
            if held * 100 >= cut * 99 {
                bytes = need as u32;
                break;
            }
        }
        (cut > 0).then_some(StackAdvice {
            cut,
            copied: self.copied,
            bytes,
            held,
        })
    }
}
