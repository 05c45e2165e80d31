//! The binaries' unwind tables, as framehop sees them.
//!
//! It sees one made-up address space in which every table has a slot of its own, so all processes
//! share the parsed tables and the cache of rules.

use std::io::Read;
use std::ops::Deref;
use std::sync::Arc;

use framehop::ExplicitModuleSectionInfo;
use hashbrown::HashMap;
use perfev_record::Arch;

use crate::binary::{self, Binary, CallFrames, FileId, Segments, debug};
use crate::module::ModuleId;
use crate::track::places::Places;
use crate::track::tasks::Mapping;

/// Once the tables in memory reach this size, no more are read.
const MAX_TABLE_BYTES: usize = 1 << 30;
/// So many files stay open, for a look at their instructions. The C library is among the first.
const MAX_OPEN: usize = 32;
/// framehop keeps addresses within a module in 32 bits.
const SLOT_BITS: u32 = 32;
/// How far past a binary's entry point its first calls return to.
const ENTRY_POINT_BYTES: u64 = 64;

#[derive(Clone)]
pub(super) struct Table(Arc<Vec<u8>>);

impl Deref for Table {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

struct File {
    segments: Segments,
    /// What addresses in its slots count from.
    base: u64,
    frames: CallFrames,
    binary: Option<Arc<Binary>>,
}

/// An instruction in a file that has tables.
#[derive(Clone, Copy)]
pub(super) struct Code {
    file: usize,
    offset: u64,
    address: u64,
    pub in_slot: u64,
    pub is_entry_point: bool,
}

pub(super) struct Files<U> {
    pub unwinder: U,
    /// By module: an index into `files`, or `None` if it has no usable tables.
    of_module: Vec<Option<Option<usize>>>,
    of_file: HashMap<FileId, Option<usize>>,
    files: Vec<File>,
    table_bytes: usize,
}

impl<U: framehop::Unwinder<Module = framehop::Module<Table>>> Files<U> {
    pub fn new(unwinder: U) -> Self {
        Self {
            unwinder,
            of_module: Vec::new(),
            of_file: HashMap::new(),
            files: Vec::new(),
            table_bytes: 0,
        }
    }

    /// What the tables know of an address in a process's mapping.
    #[inline]
    pub fn code(
        &mut self,
        mapping: Mapping,
        (pid, address): (u32, u64),
        places: &Places,
    ) -> Option<Code> {
        let Mapping::Module { id, bias } = mapping else {
            return None;
        };
        let index = match self.of_module.get(id.0 as usize) {
            Some(&Some(index)) => index,
            _ => self.load(id, (pid, address), places),
        }?;
        let (file, offset) = (&self.files[index], address.wrapping_add(bias));
        let address = file.segments.address_of(offset)?;
        let relative = u32::try_from(address.checked_sub(file.base)?).ok()?;
        // Start-up code brings an `.eh_frame` even to a program that has its own in `.debug_frame`.
        let frames = &file.frames;
        let in_debug_frame =
            !frames.debug_frame.is_empty() && frames.in_debug_frame(address).is_some();
        let entry = file.segments.entry;
        Some(Code {
            file: index,
            offset,
            address,
            in_slot: slot(index, in_debug_frame) + u64::from(relative),
            is_entry_point: entry != 0 && address.wrapping_sub(entry) < ENTRY_POINT_BYTES,
        })
    }

    /// How far the code is into the function that the tables have it in.
    pub fn offset_in_function(&self, code: Code) -> Option<u64> {
        let covered = self.files[code.file].frames.find(code.address)?;
        code.address.checked_sub(covered.addresses.start)
    }

    /// Whether the code comes just after a `clone` or `clone3` system call.
    pub fn follows_clone(&self, code: Code) -> bool {
        let Some(binary) = &self.files[code.file].binary else {
            return false;
        };
        let mut before = [0; 64];
        let start = code.offset.saturating_sub(before.len() as u64);
        let has = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|at| at == part);
        // The system call among the last few instructions, and before it the load of its number.
        let (call, numbers): (&[u8], &[&[u8]]) = match binary.arch() {
            Some(Arch::Aarch64) => (b"\x01\0\0\xd4", &[b"\x88\x1b\x80\xd2", b"\x68\x36\x80\xd2"]),
            _ => (
                b"\x0f\x05",
                &[b"\xb8\x38\0\0\0", b"\xb8\xb3\x01\0\0", b"\xb0\x38"],
            ),
        };
        binary.reader(start).read_exact(&mut before).is_ok()
            && has(&before[52..], call)
            && numbers.iter().any(|number| has(&before, number))
    }

    /// The symboliser meets the same files, and it is the one to warn about them.
    #[cold]
    fn load(&mut self, id: ModuleId, (pid, address): (u32, u64), places: &Places) -> Option<usize> {
        let (module, options) = (places.sight(id, pid, address), &places.options);
        let index = binary::find(module, options).ok().and_then(|binary| {
            if let Some(&known) = self.of_file.get(&binary.id) {
                return known;
            }
            let index = (self.table_bytes < MAX_TABLE_BYTES).then(|| {
                let debug_file = debug::find(module, &binary, options);
                self.add(&binary, CallFrames::read(&binary, debug_file.as_deref()))
            });
            self.of_file.insert(binary.id.clone(), index.flatten());
            index.flatten()
        });
        let at = id.0 as usize;
        self.of_module
            .resize(self.of_module.len().max(at + 1), None);
        self.of_module[at] = Some(index);
        index
    }

    fn add(&mut self, binary: &Arc<Binary>, frames: CallFrames) -> Option<usize> {
        if frames.len() == 0 {
            return None;
        }
        // framehop refuses a table with an entry below the base, and dropped functions are at 0.
        let base = Some(binary.segments.base()).filter(|&base| base >= 1 << 31);
        let base = base.unwrap_or(0);
        let addresses = |name| Some(binary.section(name)?.addresses.clone());
        let table = |bytes: &Arc<Vec<u8>>| (!bytes.is_empty()).then(|| Table(Arc::clone(bytes)));
        let empty = ExplicitModuleSectionInfo {
            base_svma: base,
            text_svma: addresses(".text"),
            text: None,
            stubs_svma: None,
            stub_helper_svma: None,
            got_svma: addresses(".got"),
            unwind_info: None,
            eh_frame_svma: addresses(".eh_frame"),
            eh_frame: None,
            eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
            eh_frame_hdr: None,
            debug_frame: None,
            text_segment_svma: None,
            text_segment: None,
        };
        let eh_frame = ExplicitModuleSectionInfo {
            eh_frame: table(&frames.eh_frame),
            eh_frame_hdr: table(&frames.eh_frame_hdr),
            ..empty.clone()
        };
        let debug_frame = ExplicitModuleSectionInfo {
            debug_frame: table(&frames.debug_frame),
            ..empty
        };
        let index = self.files.len();
        for (is_debug_frame, sections) in [(false, eh_frame), (true, debug_frame)] {
            let start = slot(index, is_debug_frame);
            let range = start..start + u64::from(u32::MAX);
            let module = framehop::Module::new(String::new(), range, start, sections);
            self.unwinder.add_module(module);
        }
        self.table_bytes += frames.len();
        self.files.push(File {
            segments: binary.segments.clone(),
            base,
            frames,
            binary: (index < MAX_OPEN).then(|| Arc::clone(binary)),
        });
        Some(index)
    }
}

/// The first slot stays empty, for addresses without tables.
fn slot(file: usize, is_debug_frame: bool) -> u64 {
    (2 * file as u64 + 1 + u64::from(is_debug_frame)) << SLOT_BITS
}
