//! The one zstd stream that runs through all compressed records.

use crate::{Error, ErrorKind, Result};

#[cfg(feature = "zstd")]
pub(super) struct Inflater {
    decoder: zstd::stream::raw::Decoder<'static>,
    /// How many more bytes the input so far may expand to.
    allowance: u64,
}

#[cfg(feature = "zstd")]
impl Inflater {
    pub(super) fn new() -> Result<Self> {
        use crate::limits;
        use zstd::stream::raw::{DParameter, Decoder};

        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(limits::ZSTD_WINDOW_BYTES.ilog2()))?;
        Ok(Self {
            decoder,
            allowance: limits::EXPANSION_ALLOWANCE_BYTES,
        })
    }

    /// Consumes `input` until there is output. Returns its length, which is zero only once the
    /// input is used up.
    pub(super) fn inflate(&mut self, input: &mut &[u8], output: &mut [u8]) -> Result<usize> {
        use crate::limits::EXPANSION_RATIO;
        use zstd::stream::raw::Operation;

        loop {
            let status = self
                .decoder
                .run_on_buffers(input, output)
                .map_err(does_not_unpack)?;
            *input = &input[status.bytes_read..];
            let earned = self
                .allowance
                .saturating_add(status.bytes_read as u64 * EXPANSION_RATIO);
            self.allowance = earned
                .checked_sub(status.bytes_written as u64)
                .ok_or_else(|| {
                    let message = format!(
                        "compressed records expand more than {EXPANSION_RATIO} times; \
                     record without compression"
                    );
                    Error::new(ErrorKind::LimitExceeded, message)
                })?;
            if status.bytes_written > 0 || input.is_empty() {
                return Ok(status.bytes_written);
            }
        }
    }
}

#[cfg(feature = "zstd")]
fn does_not_unpack(cause: std::io::Error) -> Error {
    let message = format!("a compressed record does not unpack: {cause}");
    // The zstd crate passes on only the text of an error.
    match message.contains("too much memory") {
        true => Error::new(ErrorKind::LimitExceeded, message),
        false => Error::malformed(message),
    }
}

#[cfg(not(feature = "zstd"))]
pub(super) enum Inflater {}

#[cfg(not(feature = "zstd"))]
impl Inflater {
    pub(super) fn new() -> Result<Self> {
        let message = "the records are compressed; build perfev-data with its `zstd` feature";
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    pub(super) fn inflate(&mut self, _: &mut &[u8], _: &mut [u8]) -> Result<usize> {
        match *self {}
    }
}

impl std::fmt::Debug for Inflater {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Inflater")
    }
}
