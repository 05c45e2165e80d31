//! Safe code that knows its one layout. The peers, which leave framing to their users, share its
//! framing.

use anyhow::{Context, Result};

use crate::Work;

const SAMPLE: u32 = 9;

/// A record's header fields and its bytes, header included.
#[derive(Clone, Copy, Debug)]
pub struct Framed<'a> {
    /// The header's `type`.
    pub kind: u32,
    /// The header's `misc`.
    pub misc: u16,
    /// The whole record.
    pub bytes: &'a [u8],
}

impl<'a> Framed<'a> {
    /// Takes the first record off `buffer`.
    #[inline(always)]
    pub fn take(buffer: &mut &'a [u8]) -> Option<Self> {
        let &[a, b, c, d, e, f, g, h] = buffer.first_chunk()?;
        let size = usize::from(u16::from_ne_bytes([g, h]));
        let (bytes, rest) = buffer.split_at_checked(size).filter(|_| size >= 8)?;
        *buffer = rest;
        Some(Self {
            kind: u32::from_ne_bytes([a, b, c, d]),
            misc: u16::from_ne_bytes([e, f]),
            bytes,
        })
    }

    /// What belongs to the record's event, among a few that all have `IDENTIFIER`.
    #[inline(always)]
    pub fn event<'e, T>(&self, events: &'e [(u64, T)]) -> Option<&'e T> {
        let id = match self.kind {
            SAMPLE => self.bytes.get(8..)?.first_chunk()?,
            _ => self.bytes.last_chunk()?,
        };
        events
            .iter()
            .find(|(known, _)| *known == u64::from_ne_bytes(*id))
            .map(|(_, event)| event)
    }
}

/// Sums a plain sample, or one with a call chain, except for its time, which it returns.
#[inline(always)]
pub(crate) fn add_sample<const CHAINS: bool>(work: &mut Work, record: &[u8]) -> Option<u64> {
    let half = |word: &[u8; 8], index: usize| u32::from_ne_bytes(word.as_chunks().0[index]);
    let ([_, ip, task, time, cpu, period], rest) = record.as_chunks().0.split_first_chunk()?;
    work.items += 1;
    work.add(u64::from_ne_bytes(*ip));
    work.add(half(task, 0));
    work.add(half(task, 1));
    work.add(half(cpu, 0));
    work.add(u64::from_ne_bytes(*period));
    if CHAINS {
        let (count, rest) = rest.split_first()?;
        let chain = rest.get(..usize::try_from(u64::from_ne_bytes(*count)).ok()?)?;
        work.all(chain.iter().map(|entry| u64::from_ne_bytes(*entry)));
    }
    Some(u64::from_ne_bytes(*time))
}

/// Sums plain samples, or those with call chains.
#[inline(never)]
pub fn samples<const CHAINS: bool>(mut bytes: &[u8]) -> Result<Work> {
    let mut work = Work::default();
    while let Some(record) = Framed::take(&mut bytes) {
        if record.kind == SAMPLE {
            let time = add_sample::<CHAINS>(&mut work, record.bytes).context("a short sample")?;
            work.add(time);
        }
    }
    Ok(work)
}
