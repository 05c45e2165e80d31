//! Reading the trace that hardware writes beside each ring.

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
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) without [`aux_bytes`](super::SamplerBuilder::aux_bytes).
    pub fn read_aux(&mut self, mut read: impl FnMut(AuxData<'_>)) -> Result<()> {
        self.check_aux(AuxMode::Forward, "aux_bytes")?;
        for (ring, &cpu) in self.rings.iter_mut().zip(&self.ring_cpus) {
            ring.read_aux(|mut position, parts| {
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
        Ok(())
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
        match self.aux == Some(mode) {
            true => Ok(()),
            false => Err(Error::invalid(
                "the sampler has no such AUX area",
                format!("build it with {option}"),
            )),
        }
    }
}
