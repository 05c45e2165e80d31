//! Which code a binary's unwind tables cover, function by function.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    RunTimeEndian, UnwindSection,
};

use super::Binary;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// A function, or a part of one that the compiler moved elsewhere.
#[derive(Clone, Debug)]
pub(crate) struct Covered {
    pub addresses: Range<u64>,
    /// Whether signal handlers return to it.
    pub is_trampoline: bool,
}

impl From<FrameDescriptionEntry<Slice<'_>>> for Covered {
    fn from(entry: FrameDescriptionEntry<Slice<'_>>) -> Self {
        Self {
            addresses: entry.initial_address()..entry.end_address(),
            is_trampoline: entry.is_signal_trampoline(),
        }
    }
}

/// A table that is missing or cannot be read is empty.
pub(crate) struct CallFrames {
    pub eh_frame: Arc<Vec<u8>>,
    pub eh_frame_hdr: Arc<Vec<u8>>,
    pub debug_frame: Arc<Vec<u8>>,
    bases: BaseAddresses,
    endian: RunTimeEndian,
    address_bytes: u8,
    /// Sorted, for the tables that bring no index.
    in_eh_frame: OnceLock<Vec<Covered>>,
    in_debug_frame: OnceLock<Vec<Covered>>,
}

impl CallFrames {
    pub fn read(binary: &Binary, debug_file: Option<&Binary>) -> Self {
        let read = |file: &Binary, name| Arc::new(file.read(name).unwrap_or_default());
        let start = |name| {
            binary
                .section(name)
                .map_or(0, |found| found.addresses.start)
        };
        let separate = debug_file.filter(|_| !binary.has(".debug_frame"));
        Self {
            eh_frame: read(binary, ".eh_frame"),
            eh_frame_hdr: read(binary, ".eh_frame_hdr"),
            debug_frame: read(separate.unwrap_or(binary), ".debug_frame"),
            bases: BaseAddresses::default()
                .set_eh_frame(start(".eh_frame"))
                .set_eh_frame_hdr(start(".eh_frame_hdr"))
                .set_text(start(".text"))
                .set_got(start(".got")),
            endian: binary.byte_order(),
            address_bytes: if binary.is_64 { 8 } else { 4 },
            in_eh_frame: OnceLock::new(),
            in_debug_frame: OnceLock::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.eh_frame.len() + self.eh_frame_hdr.len() + self.debug_frame.len()
    }

    pub fn find(&self, address: u64) -> Option<Covered> {
        self.in_eh_frame(address)
            .or_else(|| self.in_debug_frame(address))
    }

    pub fn in_debug_frame(&self, address: u64) -> Option<Covered> {
        let mut table = DebugFrame::new(&self.debug_frame, self.endian);
        table.set_address_size(self.address_bytes);
        search(
            self.in_debug_frame.get_or_init(|| self.list(&table)),
            address,
        )
    }

    fn in_eh_frame(&self, address: u64) -> Option<Covered> {
        let mut table = EhFrame::new(&self.eh_frame, self.endian);
        table.set_address_size(self.address_bytes);
        let header = EhFrameHdr::new(&self.eh_frame_hdr, self.endian);
        let header = header.parse(&self.bases, self.address_bytes).ok();
        match header.as_ref().and_then(|header| header.table()) {
            Some(index) => index
                .fde_for_address(&table, &self.bases, address, EhFrame::cie_from_offset)
                .ok()
                .map(Covered::from),
            None => search(self.in_eh_frame.get_or_init(|| self.list(&table)), address),
        }
    }

    fn list<'a, T: UnwindSection<Slice<'a>>>(&self, table: &T) -> Vec<Covered> {
        let (mut entries, mut list) = (table.entries(&self.bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry {
                list.extend(partial.parse(T::cie_from_offset).map(Covered::from));
            }
        }
        // The linker moves the entries of functions that it dropped to 0.
        list.retain(|covered| covered.addresses.start != 0);
        list.sort_by_key(|covered| covered.addresses.start);
        list
    }
}

fn search(sorted: &[Covered], address: u64) -> Option<Covered> {
    let before = sorted.partition_point(|covered| covered.addresses.start <= address);
    let last = sorted[..before].last();
    last.filter(|covered| address < covered.addresses.end)
        .cloned()
}
