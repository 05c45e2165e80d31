//! Unwinds copies of user stacks with the binaries' call frame information.
//!
//! framehop sees one made-up address space in which every file has a slot of its own, so all
//! processes share the parsed tables and the cache of rules.

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress};
use hashbrown::HashMap;
use perfev_record::{Arch, Context, RegisterAbi, Registers};

use crate::binary::{self, Binary, FileId, Segments};
use crate::module::{Module, ModuleId};
use crate::options::Options;
use crate::track::places::Places;
use crate::track::tasks::Mapping;

/// The registers that unwinding needs on this architecture, as a mask for `sample_regs_user`.
/// It is 0 where stacks cannot be unwound.
pub const UNWIND_REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
    0b111 << X86_BP
} else if cfg!(target_arch = "aarch64") {
    0b1111 << AARCH64_FP
} else {
    0
};

/// The kernel's number of bp; sp and ip follow.
const X86_BP: u32 = 6;
/// The kernel's number of x29; lr, sp and pc follow.
const AARCH64_FP: u32 = 29;
/// More than the largest stack dump (64 KiB) can hold, so only broken tables get this far.
const MAX_FRAMES: usize = 8192;
/// Once the tables in memory reach this size, no more are read.
const MAX_TABLE_BYTES: usize = 1 << 30;
/// framehop keeps addresses within a module in 32 bits.
const SLOT_BITS: u32 = 32;
/// An address in no slot, for which framehop follows the frame pointer.
const NO_TABLES: u64 = 2;
/// How far past a binary's entry point its first calls return to.
const ENTRY_POINT_BYTES: u64 = 64;

type Section = Box<[u8]>;

/// The registers that unwinding starts from.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    ip: u64,
    sp: u64,
    fp: u64,
    /// aarch64 only.
    lr: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Unwinder {
    x86: Option<Walker<UnwinderX86_64<Section>>>,
    aarch64: Option<Walker<UnwinderAarch64<Section>>>,
}

impl Unwinder {
    /// `None` unless these are the 64-bit registers of a supported architecture.
    pub fn start(arch: Option<Arch>, registers: &Registers<'_>) -> Option<Start> {
        let at = |index| registers.get(index);
        match arch? {
            _ if registers.abi() == RegisterAbi::BITS_32 => None,
            Arch::X86 => Some(Start {
                fp: at(X86_BP)?,
                sp: at(X86_BP + 1)?,
                ip: at(X86_BP + 2)?,
                lr: None,
            }),
            Arch::Aarch64 => Some(Start {
                fp: at(AARCH64_FP)?,
                lr: Some(at(AARCH64_FP + 1)?),
                sp: at(AARCH64_FP + 2)?,
                ip: at(AARCH64_FP + 3)?,
            }),
            _ => None,
        }
    }

    /// Appends the instruction pointer and the return addresses, as a call chain has them. Returns
    /// whether it reached the outermost frame.
    pub fn unwind(
        &mut self,
        start: Start,
        stack: &[u8],
        pid: u32,
        places: &Places,
        options: &Options,
        out: &mut Vec<u64>,
    ) -> bool {
        let thread = Thread {
            start,
            stack,
            pid,
            places,
            options,
        };
        let Some(lr) = start.lr else {
            let walker = self
                .x86
                .get_or_insert_with(|| Walker::new(UnwinderX86_64::new(), CacheX86_64::new()));
            return walker.walk(
                UnwindRegsX86_64::new(start.ip, start.sp, start.fp),
                &thread,
                out,
            );
        };
        // Pointer authentication signs the bits above the address space, which ends near the stack.
        let mask = PtrAuthMask::from_max_known_address(start.sp | start.ip | 1);
        let registers = UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr, start.sp, start.fp);
        let walker = self
            .aarch64
            .get_or_insert_with(|| Walker::new(UnwinderAarch64::new(), CacheAarch64::new()));
        walker.walk(registers, &thread, out)
    }
}

/// One sampled thread.
struct Thread<'a> {
    start: Start,
    stack: &'a [u8],
    pid: u32,
    places: &'a Places,
    options: &'a Options,
}

impl Thread<'_> {
    fn read(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start.sp)?).ok()?;
        Some(u64::from_le_bytes(
            *self.stack.get(offset..)?.first_chunk()?,
        ))
    }
}

struct Walker<U: framehop::Unwinder> {
    unwinder: U,
    cache: U::Cache,
    /// Indices into `files`; `None` for a module without usable tables.
    of_module: HashMap<ModuleId, Option<usize>>,
    of_file: HashMap<FileId, Option<usize>>,
    files: Vec<Segments>,
    table_bytes: usize,
}

impl<U> Walker<U>
where
    U: framehop::Unwinder<Module = framehop::Module<Section>, UnwindRegs: Quirks>,
{
    fn new(unwinder: U, cache: U::Cache) -> Self {
        Self {
            unwinder,
            cache,
            of_module: HashMap::new(),
            of_file: HashMap::new(),
            files: Vec::new(),
            table_bytes: 0,
        }
    }

    fn walk(
        &mut self,
        mut registers: U::UnwindRegs,
        thread: &Thread<'_>,
        out: &mut Vec<u64>,
    ) -> bool {
        let (mut address, mut is_return) = (thread.start.ip, false);
        let process = thread.places.tasks.process(thread.pid);
        for _ in 0..MAX_FRAMES {
            let inside = address.wrapping_sub(is_return.into());
            let mapping = process.and_then(|process| process.mappings.get(inside));
            // A return address outside all code is a wrong guess, not a frame.
            if mapping.is_some() || !is_return {
                out.push(address);
            }
            let code = match mapping {
                None => return false,
                Some(Mapping::Anonymous) => None,
                Some(Mapping::Module { id, bias }) => {
                    self.code(id, inside.wrapping_add(bias), thread)
                }
            };
            let lookup = code.map_or(NO_TABLES, |code| code.in_slot);
            let frame = FrameAddress::from_return_address(lookup + 1)
                .filter(|_| is_return)
                .unwrap_or(FrameAddress::InstructionPointer(lookup));
            let mut step = |registers: &mut U::UnwindRegs| {
                let mut read = |address| thread.read(address).ok_or(());
                self.unwinder
                    .unwind_frame(frame, registers, &mut self.cache, &mut read)
            };
            // framehop cannot follow a signal frame's table, and would guess by the frame pointer.
            // If it gets on without one, this is only the trace of an earlier signal.
            if let Some((interrupted, ip)) = registers.saved_by_signal(thread)
                && step(&mut registers.without_frame_pointer()).is_err()
            {
                out.push(Context::USER.0);
                (registers, address, is_return) = (interrupted, ip, false);
                continue;
            }
            registers.distrust_null_frame_pointer();
            match step(&mut registers) {
                Ok(None | Some(0)) => return code.is_some(),
                Ok(Some(caller)) => (address, is_return) = (caller, true),
                // The dynamic loader's entry point has no table to say that it is outermost.
                Err(_) => return code.is_some_and(|code| code.is_entry_point),
            }
        }
        false
    }

    /// What a module's tables know of a file offset.
    fn code(&mut self, id: ModuleId, offset: u64, thread: &Thread<'_>) -> Option<Code> {
        let file = match self.of_module.get(&id) {
            Some(&file) => file,
            None => {
                let file = self.load(thread.places.modules.get(id), thread.options);
                self.of_module.insert(id, file);
                file
            }
        }?;
        let segments = &self.files[file];
        let address = segments.address_of(offset)?;
        let relative = u32::try_from(address.checked_sub(segments.base())?).ok()?;
        Some(Code {
            in_slot: slot(file) + u64::from(relative),
            is_entry_point: segments.entry != 0
                && address.wrapping_sub(segments.entry) < ENTRY_POINT_BYTES,
        })
    }

    /// The symboliser meets the same files, and it is the one to warn about them.
    #[cold]
    fn load(&mut self, module: &Module, options: &Options) -> Option<usize> {
        let binary = binary::find(module, options).ok()?.binary;
        *self.of_file.entry(binary.id.clone()).or_insert_with(|| {
            if self.table_bytes >= MAX_TABLE_BYTES {
                return None;
            }
            let sections = sections(&binary, options)?;
            let tables = [
                &sections.eh_frame,
                &sections.eh_frame_hdr,
                &sections.debug_frame,
            ];
            self.table_bytes += tables
                .into_iter()
                .flatten()
                .map(|table| table.len())
                .sum::<usize>();
            let (file, start) = (self.files.len(), slot(self.files.len()));
            let range = start..start + u64::from(u32::MAX);
            self.unwinder
                .add_module(framehop::Module::new(String::new(), range, start, sections));
            self.files.push(binary.segments);
            Some(file)
        })
    }
}

/// The first slot stays empty, for [`NO_TABLES`].
fn slot(file: usize) -> u64 {
    (file as u64 + 1) << SLOT_BITS
}

#[derive(Clone, Copy)]
struct Code {
    in_slot: u64,
    is_entry_point: bool,
}

/// Where an architecture needs help beyond framehop's.
trait Quirks: Copy {
    /// Stops a register that merely holds zero from passing for the end of the stack.
    fn distrust_null_frame_pointer(&mut self) {}

    fn without_frame_pointer(self) -> Self {
        self
    }

    /// If the stack pointer is at what looks like a signal's saved registers: those, and the
    /// address that the signal interrupted.
    fn saved_by_signal(&self, _: &Thread<'_>) -> Option<(Self, u64)> {
        None
    }
}

/// Its frame pointer is reserved, and its signal frames hold a frame record.
impl Quirks for UnwindRegsAarch64 {}

impl Quirks for UnwindRegsX86_64 {
    fn distrust_null_frame_pointer(&mut self) {
        self.set_bp(self.bp().max(1));
    }

    fn without_frame_pointer(self) -> Self {
        Self::new(self.ip(), self.sp(), 1)
    }

    fn saved_by_signal(&self, thread: &Thread<'_>) -> Option<(Self, u64)> {
        const USER_CODE_SEGMENT: u16 = 0x33;
        // The words of a `ucontext_t`.
        let word = |index: u64| thread.read(self.sp().checked_add(index * 8)?);
        if word(23)? as u16 != USER_CODE_SEGMENT {
            return None;
        }
        let (flags, link, bp, sp, ip) = (word(0)?, word(1)?, word(15)?, word(20)?, word(21)?);
        (flags <= 7 && link == 0 && sp > self.sp()).then(|| (Self::new(ip, sp, bp), ip))
    }
}

fn sections(binary: &Binary, options: &Options) -> Option<ExplicitModuleSectionInfo<Section>> {
    let mut sections = ExplicitModuleSectionInfo {
        base_svma: binary.segments.base(),
        text_svma: binary.addresses(".text"),
        got_svma: binary.addresses(".got"),
        eh_frame_svma: binary.addresses(".eh_frame"),
        eh_frame: binary.read(".eh_frame"),
        eh_frame_hdr_svma: binary.addresses(".eh_frame_hdr"),
        eh_frame_hdr: binary.read(".eh_frame_hdr"),
        ..ExplicitModuleSectionInfo::default()
    };
    if sections.eh_frame.is_none() {
        let separate = || binary::find_debug_file(binary, options)?.read(".debug_frame");
        sections.debug_frame = Some(binary.read(".debug_frame").or_else(separate)?);
    }
    Some(sections)
}
