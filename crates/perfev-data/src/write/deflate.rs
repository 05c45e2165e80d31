//! Packs kernel records into compressed ones, of the older kind that every perf since 5.2 reads.

use perfev_record::Endian;

use crate::wire::Output;
use crate::{Error, Result, kind};

/// Records are packed once this many bytes of them have gathered.
const BATCH_BYTES: usize = 112 << 10;

/// The most that goes into one compressed record, where it fits even if it does not shrink.
///
/// perf gives up at a record that unpacks to nothing, so no zstd block may span two. A block's
/// fixed cost also keeps the dullest records within the reader's limit on expansion.
const PIECE_BYTES: usize = 60 << 10;

/// perf sizes its buffer by this: a piece, the rest of an earlier record, and room to spare.
pub(super) const MAX_UNPACKED_BYTES: u32 = 512 << 10;

pub(super) struct Deflater {
    encoder: Encoder,
    plain: Vec<u8>,
    packed: Vec<u8>,
}

impl Deflater {
    pub(super) fn new(level: u8) -> Result<Self> {
        if !(1..=22).contains(&level) {
            return Err(Error::invalid(format!(
                "compression level {level} is not from 1 to 22"
            )));
        }
        Ok(Self {
            encoder: encoder(level)?,
            plain: Vec::new(),
            packed: Vec::new(),
        })
    }

    /// Adds a record. Returns whether it is time to [`pack`](Self::pack).
    #[inline]
    pub(super) fn push(&mut self, record: &[u8]) -> bool {
        self.plain.extend_from_slice(record);
        self.plain.len() >= BATCH_BYTES
    }

    /// Appends compressed records that hold everything pushed so far.
    pub(super) fn pack(&mut self, endian: Endian, out: &mut Vec<u8>) -> Result<()> {
        for piece in self.plain.chunks(PIECE_BYTES) {
            self.packed.clear();
            compress(&mut self.encoder, piece, &mut self.packed)?;
            let mut record = Output::new(endian);
            record
                .unpadded_record(kind::COMPRESSED, 0, &self.packed)
                .expect("zstd adds less than 4 KiB to a piece");
            out.append(&mut record.finish());
        }
        self.plain.clear();
        Ok(())
    }
}

#[cfg(feature = "zstd")]
type Encoder = zstd::stream::raw::Encoder<'static>;

#[cfg(feature = "zstd")]
fn encoder(level: u8) -> Result<Encoder> {
    Ok(Encoder::new(level.into())?)
}

/// Flushes without ending the frame, so that later records can refer to earlier ones.
#[cfg(feature = "zstd")]
fn compress(encoder: &mut Encoder, plain: &[u8], packed: &mut Vec<u8>) -> Result<()> {
    use zstd::stream::raw::{InBuffer, Operation, OutBuffer};

    let mut input = InBuffer::around(plain);
    loop {
        packed.reserve(BATCH_BYTES);
        let mut output = OutBuffer::around_pos(packed, packed.len());
        if input.pos() < plain.len() {
            encoder.run(&mut input, &mut output)?;
        } else if encoder.flush(&mut output)? == 0 {
            return Ok(());
        }
    }
}

#[cfg(not(feature = "zstd"))]
enum Encoder {}

#[cfg(not(feature = "zstd"))]
fn encoder(_: u8) -> Result<Encoder> {
    let message = "to compress records, build perfev-data with its `zstd` feature";
    Err(Error::new(crate::ErrorKind::Unsupported, message))
}

#[cfg(not(feature = "zstd"))]
fn compress(encoder: &mut Encoder, _: &[u8], _: &mut Vec<u8>) -> Result<()> {
    match *encoder {}
}
