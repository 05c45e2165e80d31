//! A section's bytes, read from its file only as they are used.
//!
//! Mapping the file would do the same, but ends the process if the file is then cut short.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gimli::{Error, ReaderOffsetId, RunTimeEndian};

const PAGE_BYTES: usize = 16 << 10;

/// What holds an ELF file.
#[derive(Debug)]
pub(super) enum Storage {
    File(Mutex<File>),
    Memory(Vec<u8>),
}

impl Storage {
    /// A reader that starts at `position`, and disturbs no other.
    pub fn reader(&self, position: u64) -> StorageReader<'_> {
        StorageReader {
            storage: self,
            position,
        }
    }
}

pub(crate) struct StorageReader<'a> {
    storage: &'a Storage,
    position: u64,
}

impl Read for StorageReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = match self.storage {
            Storage::File(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(self.position))?;
                file.read(buffer)?
            }
            Storage::Memory(image) => {
                let rest = usize::try_from(self.position).ok();
                let mut rest = rest.and_then(|at| image.get(at..)).unwrap_or_default();
                rest.read(buffer)?
            }
        };
        self.position += len as u64;
        Ok(len)
    }
}

struct Pages {
    /// Where a page that is not yet in memory comes from.
    source: Option<(Arc<Storage>, u64)>,
    len: usize,
    pages: Box<[OnceLock<Box<[u8]>>]>,
}

impl Pages {
    /// The bytes from `at` to the end of their page; none if they cannot be read.
    #[inline]
    fn rest_of_page(&self, at: usize) -> &[u8] {
        let index = at / PAGE_BYTES;
        let page = self.pages.get(index);
        let page = page.map(|page| page.get_or_init(|| self.load(index)));
        page.and_then(|page| page.get(at % PAGE_BYTES..))
            .unwrap_or_default()
    }

    #[cold]
    fn load(&self, index: usize) -> Box<[u8]> {
        let at = index * PAGE_BYTES;
        let mut page = vec![0; PAGE_BYTES.min(self.len - at)];
        let read = self.source.as_ref().map(|(storage, start)| {
            let mut reader = storage.reader(start.saturating_add(at as u64));
            reader.read_exact(&mut page)
        });
        match read {
            Some(Ok(())) => page.into(),
            _ => Box::default(),
        }
    }
}

/// A part of a section. Clones share what has been read.
#[derive(Clone)]
pub(crate) struct Bytes {
    pages: Arc<Pages>,
    at: usize,
    end: usize,
    endian: RunTimeEndian,
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bytes({}..{})", self.at, self.end)
    }
}

impl Bytes {
    pub(super) fn stored(
        storage: &Arc<Storage>,
        start: u64,
        len: usize,
        endian: RunTimeEndian,
    ) -> Self {
        let pages = (0..len.div_ceil(PAGE_BYTES)).map(|_| OnceLock::new());
        let source = Some((Arc::clone(storage), start));
        Self::new(source, len, pages.collect(), endian)
    }

    /// All that a reader gives.
    pub(super) fn read(mut reader: impl Read, endian: RunTimeEndian) -> io::Result<Self> {
        let (mut pages, mut len) = (Vec::new(), 0);
        while len == pages.len() * PAGE_BYTES {
            let mut page = Vec::with_capacity(PAGE_BYTES);
            let mut next = reader.by_ref().take(PAGE_BYTES as u64);
            len += next.read_to_end(&mut page)?;
            pages.push(OnceLock::from(page.into_boxed_slice()));
        }
        Ok(Self::new(None, len, pages.into(), endian))
    }

    pub(super) fn none(endian: RunTimeEndian) -> Self {
        Self::new(None, 0, Box::default(), endian)
    }

    fn new(
        source: Option<(Arc<Storage>, u64)>,
        len: usize,
        pages: Box<[OnceLock<Box<[u8]>>]>,
        endian: RunTimeEndian,
    ) -> Self {
        Self {
            pages: Arc::new(Pages { source, len, pages }),
            at: 0,
            end: len,
            endian,
        }
    }

    /// The text that starts at an offset and ends before a zero.
    pub fn string_at(&self, offset: usize) -> Option<String> {
        use gimli::Reader;
        let mut rest = self.clone();
        rest.skip(offset).ok()?;
        let text = rest.read_null_terminated_slice().ok()?;
        Some(text.to_string_lossy().ok()?.into_owned())
    }

    /// What is left in the page that holds `at`.
    #[inline]
    fn piece(&self, at: usize) -> gimli::Result<&[u8]> {
        let rest = self.pages.rest_of_page(at);
        match rest.len().min(self.end - at) {
            0 => Err(self.too_short()),
            len => Ok(&rest[..len]),
        }
    }

    #[inline]
    fn check(&self, len: usize) -> gimli::Result<()> {
        if len <= self.end - self.at {
            Ok(())
        } else {
            Err(self.too_short())
        }
    }

    #[cold]
    fn too_short(&self) -> Error {
        Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }
}

impl gimli::Reader for Bytes {
    type Endian = RunTimeEndian;
    type Offset = usize;

    #[inline]
    fn endian(&self) -> RunTimeEndian {
        self.endian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.at
    }

    fn empty(&mut self) {
        self.end = self.at;
    }

    fn truncate(&mut self, len: usize) -> gimli::Result<()> {
        self.check(len)?;
        self.end = self.at + len;
        Ok(())
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.at.wrapping_sub(base.at)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.at as u64)
    }

    /// An id does not say which section it is in.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let mut at = self.at;
        loop {
            let piece = self.piece(at)?;
            match piece.iter().position(|&found| found == byte) {
                Some(index) => return Ok(at + index - self.at),
                None => at += piece.len(),
            }
        }
    }

    #[inline]
    fn skip(&mut self, len: usize) -> gimli::Result<()> {
        self.check(len)?;
        self.at += len;
        Ok(())
    }

    #[inline]
    fn split(&mut self, len: usize) -> gimli::Result<Self> {
        let mut head = self.clone();
        head.truncate(len)?;
        self.at += len;
        Ok(head)
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        let mut bytes = Cow::from(self.piece(self.at).unwrap_or_default());
        while bytes.len() < self.len() {
            let piece = self.piece(self.at + bytes.len())?;
            bytes.to_mut().extend(piece);
        }
        Ok(bytes)
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        str::from_utf8(&self.to_slice()?).map_err(|_| Error::BadUtf8)?;
        self.to_string_lossy()
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Ok(match self.to_slice()? {
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        })
    }

    #[inline]
    fn read_slice(&mut self, mut buffer: &mut [u8]) -> gimli::Result<()> {
        self.check(buffer.len())?;
        if let Some(bytes) = self.pages.rest_of_page(self.at).get(..buffer.len()) {
            buffer.copy_from_slice(bytes);
            self.at += buffer.len();
            return Ok(());
        }
        while !buffer.is_empty() {
            let piece = self.piece(self.at)?;
            let (head, tail) = buffer.split_at_mut(piece.len().min(buffer.len()));
            head.copy_from_slice(&piece[..head.len()]);
            self.at += head.len();
            buffer = tail;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gimli::Reader;

    use super::*;

    #[test]
    fn reads_cross_pages_and_stop_where_the_file_does() {
        let endian = RunTimeEndian::Little;
        let mut image = vec![b'a'; 2 * PAGE_BYTES];
        image[PAGE_BYTES + 2] = 0;
        let storage = Arc::new(Storage::Memory(image.clone()));
        for mut bytes in [
            Bytes::stored(&storage, 0, 3 * PAGE_BYTES, endian),
            Bytes::read(&image[..], endian).unwrap(),
        ] {
            assert_eq!(bytes.string_at(PAGE_BYTES - 3).unwrap(), "aaaaa");
            assert_eq!(bytes.string_at(PAGE_BYTES + 3), None);
            bytes.skip(PAGE_BYTES - 1).unwrap();
            assert_eq!(bytes.read_u32(), Ok(0x0061_6161));
            bytes.skip(PAGE_BYTES - 4).unwrap();
            assert!(bytes.read_u16().is_err());
        }
    }
}
