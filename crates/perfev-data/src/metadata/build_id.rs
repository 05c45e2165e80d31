use perfev_record::{CpuMode, Endian, RawRecord, RawRecords};

use crate::wire::{self, Input, Output};
use crate::{Error, Result, kind};

const ID_BYTES: usize = 20;

/// The kernel reports no longer path, and a little more overflows a buffer in perf.
const PATH_BYTES: usize = 4088;

/// In a record's `misc`: the byte after the id holds its length.
const HAS_LENGTH: u16 = 1 << 15;

/// The `pid` of files on the host, as opposed to a guest.
const HOST: u32 = u32::MAX;

/// The build id that a file had when it was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildId {
    path: Vec<u8>,
    id: [u8; ID_BYTES],
    len: Option<u8>,
    cpu_mode: CpuMode,
    machine: u32,
}

impl BuildId {
    /// The build id of the file at `path`, which runs in user or kernel mode.
    ///
    /// The kernel's path is `[kernel.kallsyms]`, and the vDSO's is `[vdso]`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `id` is longer than 20 bytes, or `path`
    /// is longer than 4,088 bytes or has a NUL.
    pub fn new(path: &[u8], id: &[u8], cpu_mode: CpuMode) -> Result<Self> {
        if id.len() > ID_BYTES {
            return Err(Error::invalid(
                "perf.data holds build ids of at most 20 bytes",
            ));
        }
        if path.len() > PATH_BYTES || path.contains(&0) {
            return Err(Error::invalid(
                "a build id's path is longer than 4,088 bytes or has a NUL",
            ));
        }
        let mut padded = [0; ID_BYTES];
        padded[..id.len()].copy_from_slice(id);
        let len = u8::try_from(id.len()).ok();
        Ok(Self {
            path: path.to_vec(),
            id: padded,
            len,
            cpu_mode,
            machine: HOST,
        })
    }

    /// The file's path, as mapping records give it.
    #[must_use]
    pub fn path(&self) -> &[u8] {
        &self.path
    }

    /// The id. It may end in padding; see [`is_padded`](Self::is_padded).
    #[must_use]
    pub fn id(&self) -> &[u8] {
        &self.id[..self.len.map_or(ID_BYTES, usize::from)]
    }

    /// Whether the recorder stored no length, so that a shorter id is filled to 20 bytes with zeros.
    #[must_use]
    pub fn is_padded(&self) -> bool {
        self.len.is_none()
    }

    /// Whether a file with the build id `id` is the one recorded, allowing for padding and for
    /// ids that were cut to 20 bytes.
    #[must_use]
    pub fn matches(&self, id: &[u8]) -> bool {
        let id = &id[..id.len().min(ID_BYTES)];
        let is_padding = |rest: &[u8]| self.is_padded() && rest.iter().all(|&byte| byte == 0);
        !id.is_empty()
            && self
                .id()
                .strip_prefix(id)
                .is_some_and(|rest| rest.is_empty() || is_padding(rest))
    }

    /// Whether the file is part of the kernel or of a user's program, on the host or in a guest.
    #[must_use]
    pub fn cpu_mode(&self) -> CpuMode {
        self.cpu_mode
    }

    pub(crate) fn decode(raw: RawRecord<'_>) -> Option<Self> {
        let mut input = Input::new(raw.body(), raw.endian());
        let machine = input.u32()?;
        let id = input.bytes(ID_BYTES)?.try_into().ok()?;
        let len = (raw.misc() & HAS_LENGTH != 0).then_some(input.bytes(4)?[0]);
        if len.is_some_and(|len| usize::from(len) > ID_BYTES) {
            return None;
        }
        let path = wire::until_nul(input.rest()).to_vec();
        Some(Self {
            path,
            id,
            len,
            cpu_mode: raw.cpu_mode(),
            machine,
        })
    }

    pub(crate) fn decode_all(bytes: &[u8], endian: Endian) -> Option<Vec<Self>> {
        RawRecords::new(bytes, endian)
            .map(|raw| Self::decode(raw.ok()?))
            .collect()
    }

    pub(crate) fn encode(&self, endian: Endian) -> Result<Vec<u8>> {
        let mut body = Output::new(endian);
        body.u32(self.machine)
            .bytes(&self.id)
            .bytes(&[self.len.unwrap_or(0), 0, 0, 0]);
        let misc = u16::from(self.cpu_mode.0) | self.len.map_or(0, |_| HAS_LENGTH);
        Output::new(endian)
            .record(kind::BUILD_ID, misc, &body.c_string(&self.path).finish())
            .filter(|_| self.path.len() <= PATH_BYTES)
            .map(Output::finish)
            .ok_or_else(|| Error::invalid("a build id's path is longer than 4,088 bytes"))
    }
}
