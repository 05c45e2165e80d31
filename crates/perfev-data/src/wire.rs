//! The integers and strings that headers and features are made of.

use perfev_record::{Endian, RecordKind};

use crate::limits;

/// Checked reads. `None` means that the bytes ran out.
pub(crate) struct Input<'a> {
    rest: &'a [u8],
    endian: Endian,
}

impl<'a> Input<'a> {
    pub(crate) fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self {
            rest: bytes,
            endian,
        }
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub(crate) fn bytes(&mut self, len: impl TryInto<usize>) -> Option<&'a [u8]> {
        self.rest.split_off(..len.try_into().ok()?)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        Some(self.endian.u32(self.array()?))
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        Some(self.endian.u64(self.array()?))
    }

    /// All the whole words that remain.
    pub(crate) fn words(mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.u64()).collect()
    }

    /// Text that ends at a NUL.
    pub(crate) fn c_string(&mut self) -> Option<&'a [u8]> {
        let text = self.bytes(until_nul(self.rest).len())?;
        self.bytes(1).map(|_| text)
    }

    /// Text after its padded length.
    pub(crate) fn string(&mut self) -> Option<String> {
        self.padded_string().map(text)
    }

    pub(crate) fn padded_string(&mut self) -> Option<&'a [u8]> {
        let len = self.u32()?;
        self.bytes(len)
    }

    /// Items after their count. The list grows only as items turn out to be there.
    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let count = self.u32().filter(|&count| count <= limits::LIST_ITEMS)?;
        (0..count).map(|_| item(self)).collect()
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, std::ffi::CStr::to_bytes)
}

/// NUL-padded bytes as text.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(bytes)).into_owned()
}

/// Whether a terminal could have been meant to show these bytes.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    bytes
        .iter()
        .all(|&byte| byte >= b' ' || b"\t\n\r\x1b".contains(&byte))
}

/// The counterpart of [`Input`].
pub(crate) struct Output {
    bytes: Vec<u8>,
    endian: Endian,
}

impl Output {
    /// perf pads the strings of features to a multiple of this.
    const STRING_ALIGN: usize = 64;

    pub(crate) fn new(endian: Endian) -> Self {
        Self {
            bytes: Vec::new(),
            endian,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub(crate) fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&self.endian.u16_bytes(value))
    }

    pub(crate) fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&self.endian.u32_bytes(value))
    }

    pub(crate) fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&self.endian.u64_bytes(value))
    }

    /// A length in 32 bits. Anything longer is beyond the limit on metadata, and refused there.
    pub(crate) fn count(&mut self, count: usize) -> &mut Self {
        self.u32(u32::try_from(count).unwrap_or(u32::MAX))
    }

    pub(crate) fn words(&mut self, words: &[u64]) -> &mut Self {
        words.iter().fold(self, |out, &word| out.u64(word))
    }

    pub(crate) fn c_string(&mut self, text: &[u8]) -> &mut Self {
        self.bytes(text).bytes(&[0])
    }

    pub(crate) fn string(&mut self, text: &str) -> &mut Self {
        let padded = (text.len() + 1).next_multiple_of(Self::STRING_ALIGN);
        self.count(padded)
            .bytes(text.as_bytes())
            .zeros(padded - text.len())
    }

    pub(crate) fn zeros(&mut self, count: usize) -> &mut Self {
        self.bytes.resize(self.bytes.len() + count, 0);
        self
    }

    /// Pads to a multiple of eight bytes.
    pub(crate) fn align(&mut self) -> &mut Self {
        self.zeros(self.len().next_multiple_of(8) - self.len())
    }

    /// A record with `body`, padded to eight bytes. `None` if its size does not fit the header.
    pub(crate) fn record(&mut self, kind: RecordKind, misc: u16, body: &[u8]) -> Option<&mut Self> {
        let padded = Self::new(self.endian).bytes(body).align().finish();
        self.unpadded_record(kind, misc, &padded)
    }

    /// The same for the few kinds that perf takes at any size.
    pub(crate) fn unpadded_record(
        &mut self,
        kind: RecordKind,
        misc: u16,
        body: &[u8],
    ) -> Option<&mut Self> {
        let size = u16::try_from(8 + body.len()).ok()?;
        Some(self.u32(kind.0).u16(misc).u16(size).bytes(body))
    }
}
