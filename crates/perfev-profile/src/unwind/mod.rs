//! Unwinds copies of user stacks with the binaries' call frame information.

mod files;
mod trail;

use framehop::FrameAddress;
use framehop::Unwinder as _;
use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{UnwindRegsX86_64, UnwinderX86_64};
use perfev_record::{Arch, Context, RegisterAbi, Registers};

use self::files::{Code, Files, Table};
use self::trail::{Pointers, Reads, Step, Trail};
use crate::track::places::Places;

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
/// An address in no slot, for which framehop follows the frame pointer.
const NO_TABLES: u64 = 2;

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
    x86: Option<Walker<UnwinderX86_64<Table>>>,
    aarch64: Option<Walker<UnwinderAarch64<Table>>>,
    /// The most calls that a sample's branch stack has held.
    pub deepest_branch_stack: usize,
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
    pub fn unwind(&mut self, thread: &Thread<'_>, out: &mut Vec<u64>) -> bool {
        let Start { ip, sp, fp, lr } = thread.start;
        let Some(lr) = lr else {
            let walker = self
                .x86
                .get_or_insert_with(|| Walker::new(UnwinderX86_64::new()));
            return walker.unwind(UnwindRegsX86_64::new(ip, sp, fp), thread, out);
        };
        // Pointer authentication signs the bits above the address space, which ends near the stack.
        let mask = PtrAuthMask::from_max_known_address(sp | ip | 1);
        let registers = UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr, sp, fp);
        self.aarch64().unwind(registers, thread, out)
    }

    /// On aarch64, the return address of a function that has it only in the link register. A
    /// chain of frame pointers misses that one.
    pub fn leaf_caller(
        &mut self,
        registers: &Registers<'_>,
        (pid, ip): (u32, u64),
        places: &Places,
    ) -> Option<u64> {
        if places.options.arch != Some(Arch::Aarch64) || registers.abi() == RegisterAbi::BITS_32 {
            return None;
        }
        let lr = registers.get(AARCH64_FP + 1)?;
        let mappings = &places.tasks.process(pid)?.mappings;
        let Walker { files, caches, .. } = self.aarch64();
        let code = files.code(mappings.get(ip)?, (pid, ip), places)?;
        files.offset_in_function(code)?;
        // With no stack to read, this gets on only if the function has not saved the register.
        let caller = files.unwinder.unwind_frame(
            FrameAddress::InstructionPointer(code.in_slot),
            &mut UnwindRegsAarch64::new_with_ptr_auth_mask(PtrAuthMask(u64::MAX >> 16), lr, 0, 0),
            caches.of(code.in_slot),
            &mut |_| Err(()),
        );
        caller
            .ok()?
            .filter(|&caller| mappings.get(caller).is_some())
    }

    fn aarch64(&mut self) -> &mut Walker<UnwinderAarch64<Table>> {
        self.aarch64
            .get_or_insert_with(|| Walker::new(UnwinderAarch64::new()))
    }
}

/// One sampled thread.
pub(crate) struct Thread<'a> {
    pub start: Start,
    pub stack: &'a [u8],
    pub pid: u32,
    pub is_in_kernel: bool,
    pub places: &'a Places,
}

impl Thread<'_> {
    #[inline]
    fn read(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start.sp)?).ok()?;
        Some(u64::from_le_bytes(
            *self.stack.get(offset..)?.first_chunk()?,
        ))
    }
}

/// One of framehop's caches holds 509 rules, and a compiler's stacks pass through many thousands.
struct Caches<C>(Box<[Option<C>; 64]>);

impl<C: Default> Caches<C> {
    #[inline]
    fn of(&mut self, address: u64) -> &mut C {
        self.0[address as usize % 64].get_or_insert_default()
    }
}

struct Walker<U: framehop::Unwinder> {
    files: Files<U>,
    caches: Caches<U::Cache>,
    /// By a hash of where the stack is.
    trails: Box<[Trail; 16]>,
}

impl<U> Walker<U>
where
    U: framehop::Unwinder<Module = framehop::Module<Table>, UnwindRegs: Quirks, Cache: Default>,
{
    fn new(unwinder: U) -> Self {
        Self {
            files: Files::new(unwinder),
            caches: Caches(Box::new(std::array::from_fn(|_| None))),
            trails: Box::default(),
        }
    }

    fn unwind(
        &mut self,
        registers: U::UnwindRegs,
        thread: &Thread<'_>,
        out: &mut Vec<u64>,
    ) -> bool {
        let first = out.len();
        let is_whole = self.walk(registers, thread, out);
        if self.is_just_cloned(&out[first..], thread) {
            out.truncate(first + 1);
            return true;
        }
        is_whole
    }

    /// A new thread starts in the middle of `clone`, on an empty stack. What passes for its caller
    /// there is the function that it is about to run, or its parent's link register.
    fn is_just_cloned(&mut self, frames: &[u64], thread: &Thread<'_>) -> bool {
        // The parent has more: at the least, `main` and its caller.
        let is_short = frames.len() <= 2;
        if !is_short && !thread.is_in_kernel {
            return false;
        }
        let mut code = |at: usize| self.code_at(*frames.get(at)?, thread);
        let (leaf, caller) = (code(0), code(1));
        let is_call = |caller| self.files.offset_in_function(caller) != Some(0);
        (is_short || !caller.is_some_and(is_call))
            && leaf.is_some_and(|leaf| self.files.follows_clone(leaf))
    }

    fn code_at(&mut self, address: u64, thread: &Thread<'_>) -> Option<Code> {
        let mapping = thread
            .places
            .tasks
            .process(thread.pid)?
            .mappings
            .get(address)?;
        self.files
            .code(mapping, (thread.pid, address), thread.places)
    }

    fn walk(
        &mut self,
        mut registers: U::UnwindRegs,
        thread: &Thread<'_>,
        out: &mut Vec<u64>,
    ) -> bool {
        let (mut address, mut is_return) = (thread.start.ip, false);
        let process = thread.places.tasks.process(thread.pid);
        let place = (thread.start.sp >> 21).wrapping_add(thread.pid.into());
        let slot = (place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize;
        let trail = &mut self.trails[slot];
        trail.start(thread.places.tasks.version(thread.pid));
        for _ in 0..MAX_FRAMES {
            let from = registers
                .pointers()
                .filter(|&[ip, ..]| is_return && ip == address);
            let signal = registers.saved_by_signal(thread);
            if let Some(from) = from.filter(|_| signal.is_none())
                && let Some(to) = trail.repeat(from, |address| thread.read(address))
            {
                out.push(address);
                registers.set_pointers(to);
                address = to[0];
                continue;
            }
            let inside = address.wrapping_sub(is_return.into());
            let mapping = process.and_then(|process| process.mappings.get(inside));
            // A return address outside all code is a wrong guess, not a frame.
            if mapping.is_some() || !is_return {
                out.push(address);
            }
            let Some(mapping) = mapping else {
                return false;
            };
            let code = self
                .files
                .code(mapping, (thread.pid, inside), thread.places);
            let lookup = code.map_or(NO_TABLES, |code| code.in_slot);
            let frame = FrameAddress::from_return_address(lookup + 1)
                .filter(|_| is_return)
                .unwrap_or(FrameAddress::InstructionPointer(lookup));
            let mut reads = Reads::default();
            let mut step = |registers: &mut U::UnwindRegs| {
                let mut read = |address| {
                    let value = thread.read(address);
                    reads.note(address, value);
                    value.ok_or(())
                };
                self.files.unwinder.unwind_frame(
                    frame,
                    registers,
                    self.caches.of(lookup),
                    &mut read,
                )
            };
            // framehop cannot follow a signal frame's table, and would guess by the frame pointer.
            // If it gets on without one, this is only the trace of an earlier signal.
            if let Some((interrupted, ip)) = signal
                && step(&mut registers.without_frame_pointer()).is_err()
            {
                out.push(Context::USER.0);
                (registers, address, is_return) = (interrupted, ip, false);
                continue;
            }
            registers.distrust_null_frame_pointer();
            match step(&mut registers) {
                Ok(None | Some(0)) => return code.is_some(),
                Ok(Some(caller)) => {
                    let to = registers.pointers().filter(|&[ip, ..]| ip == caller);
                    if let (Some(from), Some(to), Some(reads)) = (from, to, reads.all()) {
                        trail.add(Step { from, to, reads });
                    }
                    (address, is_return) = (caller, true);
                }
                // The dynamic loader's entry point has no table to say that it is outermost.
                Err(_) => return code.is_some_and(|code| code.is_entry_point),
            }
        }
        false
    }
}

/// Where an architecture needs help beyond framehop's.
trait Quirks: Copy {
    /// `None` if a step depends on other registers too.
    fn pointers(&self) -> Option<Pointers> {
        None
    }

    fn set_pointers(&mut self, _: Pointers) {}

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
    #[inline]
    fn pointers(&self) -> Option<Pointers> {
        Some([self.ip(), self.sp(), self.bp()])
    }

    #[inline]
    fn set_pointers(&mut self, [ip, sp, bp]: Pointers) {
        self.set_ip(ip);
        self.set_sp(sp);
        self.set_bp(bp);
    }

    #[inline]
    fn distrust_null_frame_pointer(&mut self) {
        self.set_bp(self.bp().max(1));
    }

    fn without_frame_pointer(self) -> Self {
        Self::new(self.ip(), self.sp(), 1)
    }

    #[inline(always)]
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
