//! Register names, by architecture.

use perfev_sys::regs;

use crate::macros::widen;

/// An architecture, as far as it decides the numbers of sampled registers.
///
/// ```
/// use perfev_record::Arch;
///
/// let arch = Arch::from_name("x86_64").unwrap();
/// assert_eq!(arch.register("sp"), Some(7));
/// assert_eq!(arch.register_name(arch.ip_register()), Some("ip"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86, 32- or 64-bit.
    X86,
    /// 32-bit Arm.
    Arm,
    /// 64-bit Arm.
    Aarch64,
    /// RISC-V.
    Riscv,
    /// PowerPC.
    PowerPc,
    /// IBM Z.
    S390,
    /// MIPS.
    Mips,
    /// LoongArch.
    LoongArch,
}

impl Arch {
    /// The architecture that this code was compiled for.
    pub const NATIVE: Option<Self> = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        Some(Self::X86)
    } else if cfg!(target_arch = "arm") {
        Some(Self::Arm)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Aarch64)
    } else if cfg!(any(target_arch = "riscv32", target_arch = "riscv64")) {
        Some(Self::Riscv)
    } else if cfg!(any(target_arch = "powerpc", target_arch = "powerpc64")) {
        Some(Self::PowerPc)
    } else if cfg!(target_arch = "s390x") {
        Some(Self::S390)
    } else if cfg!(any(target_arch = "mips", target_arch = "mips64")) {
        Some(Self::Mips)
    } else if cfg!(target_arch = "loongarch64") {
        Some(Self::LoongArch)
    } else {
        None
    };

    /// The architecture that `uname -m` or a perf.data header calls `name`.
    #[must_use]
    pub fn from_name(name: &str) -> Option<Self> {
        const PREFIXES: &[(&[&str], Arch)] = &[
            (&["x86", "amd64", "i386", "i486", "i586", "i686"], Arch::X86),
            (&["aarch64", "arm64"], Arch::Aarch64),
            (&["arm"], Arch::Arm),
            (&["riscv"], Arch::Riscv),
            (&["ppc", "powerpc"], Arch::PowerPc),
            (&["s390"], Arch::S390),
            (&["mips"], Arch::Mips),
            (&["loongarch"], Arch::LoongArch),
        ];
        let matches = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        PREFIXES.iter().find(|(prefixes, _)| matches(prefixes)).map(|&(_, arch)| arch)
    }

    /// The names by register number, with `-` for a number that is not used.
    fn names(self) -> impl Iterator<Item = Option<&'static str>> {
        let names = match self {
            Self::X86 => {
                "ax bx cx dx si di bp sp ip flags cs ss ds es fs gs r8 r9 r10 r11 r12 r13 r14 \
                 r15 - - - - - - - - xmm0 xmm0_high xmm1 xmm1_high xmm2 xmm2_high xmm3 \
                 xmm3_high xmm4 xmm4_high xmm5 xmm5_high xmm6 xmm6_high xmm7 xmm7_high xmm8 \
                 xmm8_high xmm9 xmm9_high xmm10 xmm10_high xmm11 xmm11_high xmm12 xmm12_high \
                 xmm13 xmm13_high xmm14 xmm14_high xmm15 xmm15_high"
            }
            Self::Arm => {
                "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 fp ip sp lr pc"
            }
            Self::Aarch64 => {
                "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 \
                 x22 x23 x24 x25 x26 x27 x28 x29 lr sp pc - - - - - - - - - - - - - vg"
            }
            Self::Riscv => {
                "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 \
                 s10 s11 t3 t4 t5 t6"
            }
            Self::PowerPc => {
                "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 r16 r17 r18 r19 r20 r21 \
                 r22 r23 r24 r25 r26 r27 r28 r29 r30 r31 nip msr orig_r3 ctr link xer ccr softe \
                 trap dar dsisr sier mmcra mmcr0 mmcr1 mmcr2 mmcr3 sier2 sier3 pmc1 pmc2 pmc3 \
                 pmc4 pmc5 pmc6 sdar siar"
            }
            Self::S390 => {
                "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 fp0 fp1 fp2 fp3 fp4 fp5 \
                 fp6 fp7 fp8 fp9 fp10 fp11 fp12 fp13 fp14 fp15 mask pc"
            }
            Self::Mips | Self::LoongArch => {
                "pc r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 r13 r14 r15 r16 r17 r18 r19 r20 r21 \
                 r22 r23 r24 r25 r26 r27 r28 r29 r30 r31"
            }
        };
        names.split(' ').map(|name| (name != "-").then_some(name))
    }

    /// The kernel's name for a register number, in lower case.
    #[must_use]
    pub fn register_name(self, index: u32) -> Option<&'static str> {
        self.names().nth(index as usize).flatten()
    }

    /// The number of the register that the kernel calls `name`, in any letter case. On x86 the
    /// assembler's `rsp` and `esp` also mean `sp`, and so on.
    #[must_use]
    pub fn register(self, name: &str) -> Option<u32> {
        let find = |name: &str| {
            self.names().position(|known| known.is_some_and(|known| known.eq_ignore_ascii_case(name)))
        };
        let without_width = || name.strip_prefix(['r', 'R', 'e', 'E']).filter(|_| self == Self::X86);
        find(name).or_else(|| find(without_width()?)).map(|index| index as u32)
    }

    /// The number of the instruction pointer.
    #[must_use]
    pub const fn ip_register(self) -> u32 {
        match self {
            Self::X86 => widen!(regs::x86::PERF_REG_X86_IP, u32),
            Self::Arm => widen!(regs::arm::PERF_REG_ARM_PC, u32),
            Self::Aarch64 => widen!(regs::arm64::PERF_REG_ARM64_PC, u32),
            Self::Riscv => widen!(regs::riscv::PERF_REG_RISCV_PC, u32),
            Self::PowerPc => widen!(regs::powerpc::PERF_REG_POWERPC_NIP, u32),
            Self::S390 => widen!(regs::s390::PERF_REG_S390_PC, u32),
            Self::Mips => widen!(regs::mips::PERF_REG_MIPS_PC, u32),
            Self::LoongArch => widen!(regs::loongarch::PERF_REG_LOONGARCH_PC, u32),
        }
    }

    /// The number of the stack pointer.
    #[must_use]
    pub const fn sp_register(self) -> u32 {
        match self {
            Self::X86 => widen!(regs::x86::PERF_REG_X86_SP, u32),
            Self::Arm => widen!(regs::arm::PERF_REG_ARM_SP, u32),
            Self::Aarch64 => widen!(regs::arm64::PERF_REG_ARM64_SP, u32),
            Self::Riscv => widen!(regs::riscv::PERF_REG_RISCV_SP, u32),
            Self::PowerPc => widen!(regs::powerpc::PERF_REG_POWERPC_R1, u32),
            Self::S390 => widen!(regs::s390::PERF_REG_S390_R15, u32),
            Self::Mips => widen!(regs::mips::PERF_REG_MIPS_R29, u32),
            Self::LoongArch => widen!(regs::loongarch::PERF_REG_LOONGARCH_R3, u32),
        }
    }
}
