//! The first bytes of a recording.

use perfev_record::Endian;

use crate::wire::{self, Input, Output};
use crate::{Error, ErrorKind, Feature, Result};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const MAGIC_V1: &[u8] = b"PERFFILE";

pub(crate) const PIPE_HEADER_BYTES: usize = 16;
pub(crate) const FILE_HEADER_BYTES: usize = 104;
const FILE_HEADER_BYTES_WITHOUT_FEATURES: usize = 72;

/// No storage holds this much, so no cut explains a section that ends beyond it.
const ABSURD_OFFSET: u64 = 1 << 56;

/// Stands in the obsolete section of event types until our writer has finished the file. Other
/// readers ignore an empty section.
const UNFINISHED_MARK: Section = Section { offset: 1, size: 0 };

/// How a recording is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Sections for events, records and features, which a header points to.
    File,
    /// Nothing but records, metadata included. Such a recording may be stored in a file too.
    Pipe,
}

impl Mode {
    /// The mode of a recording that begins with these 16 or more bytes; `None` if they begin
    /// something else.
    #[must_use]
    pub fn detect(start: &[u8]) -> Option<Self> {
        Preamble::parse(start).ok().map(|preamble| preamble.mode)
    }
}

/// The magic number and header size, which both modes share.
pub(crate) struct Preamble {
    pub(crate) endian: Endian,
    pub(crate) mode: Mode,
    pub(crate) header_bytes: usize,
}

impl Preamble {
    pub(crate) fn parse(start: &[u8]) -> Result<Self> {
        let magic = &start[..start.len().min(8)];
        let endian = [Endian::Little, Endian::Big]
            .into_iter()
            .find(|endian| !magic.is_empty() && endian.u64_bytes(MAGIC).starts_with(magic))
            .ok_or_else(|| not_a_recording(start))?;
        let size = Input::new(&start[magic.len()..], endian).u64();
        let size = size.ok_or_else(|| cut_header(start))?;
        let header_bytes = usize::try_from(size).unwrap_or(0);
        let mode = match header_bytes {
            PIPE_HEADER_BYTES => Mode::Pipe,
            FILE_HEADER_BYTES | FILE_HEADER_BYTES_WITHOUT_FEATURES => Mode::File,
            _ => {
                let message = format!("the header claims {size} bytes, not 16 or 104");
                return Err(Error::malformed(message).at(8));
            }
        };
        Ok(Self {
            endian,
            mode,
            header_bytes,
        })
    }
}

fn cut_header(start: &[u8]) -> Error {
    Error::new(ErrorKind::Truncated, "the input ends inside its header").at(start.len() as u64)
}

fn not_a_recording(start: &[u8]) -> Error {
    let what = match start {
        [] => return Error::new(ErrorKind::Empty, "the input is empty: nothing was recorded"),
        _ if start.starts_with(MAGIC_V1) => {
            let message = "the recording has format version 1, from before perf 3.4; \
                           convert it with `perf inject`";
            return Error::new(ErrorKind::Unsupported, message);
        }
        [0x1f, 0x8b, ..] => "it is a gzip file, so unpack it first",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "it is a zstd file, so unpack it first",
        _ if wire::is_text(start) => "it is a text file",
        _ => "it does not begin with PERFILE2",
    };
    Error::new(
        ErrorKind::NotPerfData,
        format!("not a perf.data recording: {what}"),
    )
}

pub(crate) fn pipe_header(endian: Endian) -> Vec<u8> {
    Output::new(endian)
        .u64(MAGIC)
        .u64(PIPE_HEADER_BYTES as u64)
        .finish()
}

/// A range of a file. Its end never overflows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Section {
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

impl Section {
    pub(crate) const BYTES: usize = 16;

    /// Reads the section `name`, which is described at `offset`.
    pub(crate) fn parse(input: &mut Input<'_>, name: &str, offset: u64) -> Result<Self> {
        let described = input.u64().zip(input.u64());
        match described {
            Some((offset, size)) if offset.saturating_add(size) < ABSURD_OFFSET => {
                Ok(Self { offset, size })
            }
            Some((start, size)) => Err(Error::malformed(format!(
                "the section of {name} claims {size} bytes at offset {start}"
            ))),
            None => Err(Error::malformed(format!(
                "the section of {name} is not described"
            ))),
        }
        .map_err(|error| error.at(offset))
    }

    pub(crate) fn end(self) -> u64 {
        self.offset + self.size
    }

    pub(crate) fn encode(self, out: &mut Output) {
        out.u64(self.offset).u64(self.size);
    }
}

/// The header of file mode.
#[derive(Clone, Debug)]
pub(crate) struct FileHeader {
    pub(crate) endian: Endian,
    /// An attr and the section of its ids.
    pub(crate) entry_bytes: u64,
    pub(crate) attrs: Section,
    pub(crate) data: Section,
    pub(crate) event_types: Section,
    pub(crate) features: [u64; 4],
}

impl FileHeader {
    pub(crate) fn parse(bytes: &[u8], preamble: &Preamble) -> Result<Self> {
        let endian = preamble.endian;
        let fields = bytes.get(PIPE_HEADER_BYTES..preamble.header_bytes);
        let mut input = Input::new(fields.ok_or_else(|| cut_header(bytes))?, endian);
        let entry_bytes = input.u64().unwrap_or(0);
        let attrs = Section::parse(&mut input, "events", 24)?;
        let data = Section::parse(&mut input, "records", 40)?;
        // Only names come from this section, so nonsense here need not cost the records.
        let event_types = Section::parse(&mut input, "event types", 56).unwrap_or_default();
        let features = feature_bits([(); 4].map(|()| input.u64().unwrap_or(0)), endian);
        if entry_bytes == 0 && attrs.size == 0 {
            let message = "the header is blank: the recorder stopped before it wrote anything";
            return Err(Error::new(ErrorKind::Unfinished, message).at(16));
        }
        if data.offset < preamble.header_bytes as u64 {
            return Err(Error::malformed("the records overlap the header").at(40));
        }
        Ok(Self {
            endian,
            entry_bytes,
            attrs,
            data,
            event_types,
            features,
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Output::new(self.endian);
        out.u64(MAGIC)
            .u64(FILE_HEADER_BYTES as u64)
            .u64(self.entry_bytes);
        for section in [self.attrs, self.data, self.event_types] {
            section.encode(&mut out);
        }
        out.words(&self.features).finish()
    }

    /// The features present, in the order of their table.
    pub(crate) fn features(&self) -> impl Iterator<Item = Feature> + use<> {
        let bits = self.features;
        let is_set = move |bit: &u8| bits[usize::from(bit / 64)] >> (bit % 64) & 1 == 1;
        (0..=u8::MAX).filter(is_set).map(Feature)
    }

    pub(crate) fn set_features(&mut self, features: impl Iterator<Item = Feature>) {
        self.features = [0; 4];
        for Feature(bit) in features {
            self.features[usize::from(bit / 64)] |= 1 << (bit % 64);
        }
    }

    pub(crate) fn is_marked_unfinished(&self) -> bool {
        self.event_types == UNFINISHED_MARK
    }

    pub(crate) fn mark_unfinished(&mut self, unfinished: bool) {
        self.event_types = if unfinished {
            UNFINISHED_MARK
        } else {
            Section::default()
        };
    }
}

/// The bitmap is an array of the writer's `long`, whose width no field gives. It matters on
/// big-endian machines, where a 32-bit writer's halves appear exchanged. The host name, or
/// failing that any of the first 32 features, shows which half is the low one.
fn feature_bits(words: [u64; 4], endian: Endian) -> [u64; 4] {
    let exchanged = words.map(|word| word.rotate_left(32));
    let has_hostname = |words: [u64; 4]| words[0] >> Feature::HOSTNAME.0 & 1 == 1;
    let low_half_is_empty = words[0] << 32 == 0;
    let narrow = !has_hostname(words) && (has_hostname(exchanged) || low_half_is_empty);
    if endian == Endian::Big && narrow {
        exchanged
    } else {
        words
    }
}
