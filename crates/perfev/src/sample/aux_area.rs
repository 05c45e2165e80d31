//! Reading the trace that hardware writes beside each ring.

use std::mem;

use perfev_core::Reach;

use super::Sampler;
use super::builder::AuxMode;
use crate::{Error, Result};

/// Bytes of one ring's AUX area. They are lent for the length of a call, so copy what you keep:
///
/// ```
/// fn trace(sampler: &mut perfev::Sampler) -> perfev::Result<usize> {
///     let mut parts = Vec::new();
///     sampler.read_aux(|part| parts.push(part.bytes().to_vec()))?;
///     Ok(parts.len())
/// }
/// ```
///
/// ```compile_fail,E0521
/// fn trace(sampler: &mut perfev::Sampler) -> perfev::Result<usize> {
///     let mut parts = Vec::new();
///     sampler.read_aux(|part| parts.push(part.bytes()))?;
///     Ok(parts.len())
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct AuxData<'a> {
    cpu: Option<u32>,
    position: u64,
    bytes: &'a [u8],
}

impl<'a> AuxData<'a> {
    /// The ring's CPU, unless it follows a single thread.
    #[must_use]
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// The position of the first byte, as [`Record::Aux`](crate::Record::Aux) gives it.
    #[must_use]
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The trace.
    #[must_use]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

/// The AUX area is tested against a simulated producer only, not on hardware.
impl Sampler {
    /// Lends each ring's unread trace to `read`, in two parts if it crosses the area's end, then
    /// frees it. Call it after reading the records: those announce the trace, and a
    /// [wait](Self::wait) ends once they are read.
    ///
    /// The kernel disables a tracer whose area is full. This enables it again, and
    /// [counts the gap](Self::aux_gaps).
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) without [`aux_bytes`](super::SamplerBuilder::aux_bytes);
    /// or if the kernel refuses to enable the tracer.
    pub fn read_aux(&mut self, mut read: impl FnMut(AuxData<'_>)) -> Result<()> {
        self.check_aux(AuxMode::Forward, "aux_bytes")?;
        let (mut drained, mut full) = (Vec::new(), 0);
        for (ring, &cpu) in self.rings.iter_mut().zip(&self.ring_cpus) {
            ring.read_aux(|mut position, parts| {
                let len = parts[0].len() + parts[1].len();
                drained.extend((len > 0).then_some(cpu));
                // The kernel leaves one byte free, and writes no record if it finds no more.
                full += u64::from(len + 1 >= self.aux_bytes);
                for bytes in parts.into_iter().filter(|bytes| !bytes.is_empty()) {
                    read(AuxData {
                        cpu,
                        position,
                        bytes,
                    });
                    position = position.wrapping_add(bytes.len() as u64);
                }
            });
        }
        let truncated = mem::take(&mut self.tally.truncated);
        self.tally.gaps += truncated.max(full);
        if !self.is_enabled || (drained.is_empty() && truncated == 0) {
            return Ok(());
        }
        // The record that tells of a stop can itself be lost, and a running tracer ignores this.
        let tracer = &self.sources.events[0].counter;
        let mut descriptors = tracer.descriptors();
        descriptors.retain(|each| truncated > 0 || drained.contains(&each.cpu()));
        let outcome = descriptors
            .iter()
            .try_for_each(|each| each.descriptor.enable(Reach::Event));
        outcome.map_err(|error| tracer.describe(Error::io("enable it after a full area", &error)))
    }

    /// How often the trace has a gap because an AUX area was full.
    #[must_use]
    pub fn aux_gaps(&self) -> u64 {
        self.tally.gaps + self.tally.truncated
    }

    /// Passes a copy of each ring's latest trace to `read`. The events are disabled meanwhile.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) without
    /// [`aux_snapshot_bytes`](super::SamplerBuilder::aux_snapshot_bytes); and those of [`enable`](Self::enable).
    pub fn snapshot_aux(&mut self, mut read: impl FnMut(AuxData<'_>)) -> Result<()> {
        self.check_aux(AuxMode::Snapshot, "aux_snapshot_bytes")?;
        self.sources.switch(false)?;
        let mut bytes = Vec::new();
        for (ring, &cpu) in self.rings.iter().zip(&self.ring_cpus) {
            if let Some(end) = ring.snapshot_aux(&mut bytes) {
                read(AuxData {
                    cpu,
                    position: end.wrapping_sub(bytes.len() as u64),
                    bytes: &bytes,
                });
            }
        }
        self.sources.switch(self.is_enabled)
    }

    fn check_aux(&self, mode: AuxMode, option: &str) -> Result<()> {
        self.sources.check_process()?;
        match self.aux == Some(mode) {
            true => Ok(()),
            false => Err(Error::invalid(
                "the sampler has no such AUX area",
                format!("build it with {option}"),
            )),
        }
    }
}
