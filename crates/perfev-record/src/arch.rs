//! Register names, by architecture.

use perfev_sys::regs;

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
        PREFIXES
            .iter()
            .find(|(prefixes, _)| matches(prefixes))
            .map(|&(_, arch)| arch)
    }

    fn registers(self) -> &'static [(u32, &'static str)] {
        match self {
            Self::X86 => regs::x86::ALL,
            Self::Arm => regs::arm::ALL,
            Self::Aarch64 => regs::arm64::ALL,
            Self::Riscv => regs::riscv::ALL,
            Self::PowerPc => regs::powerpc::ALL,
            Self::S390 => regs::s390::ALL,
            Self::Mips => regs::mips::ALL,
            Self::LoongArch => regs::loongarch::ALL,
        }
    }

    /// The kernel's name for a register number, in lower case.
    #[must_use]
    pub fn register_name(self, index: u32) -> Option<&'static str> {
        self.registers()
            .iter()
            .find(|(known, _)| *known == index)
            .map(|&(_, name)| name)
    }

    /// The number of the register that the kernel calls `name`, in any letter case. On x86 the
    /// assembler's `rsp` and `esp` also mean `sp`, and so on.
    #[must_use]
    pub fn register(self, name: &str) -> Option<u32> {
        let find = |name: &str| {
            self.registers()
                .iter()
                .find(|(_, known)| known.eq_ignore_ascii_case(name))
        };
        let without_width = || {
            name.strip_prefix(['r', 'R', 'e', 'E'])
                .filter(|_| self == Self::X86)
        };
        find(name)
            .or_else(|| find(without_width()?))
            .map(|&(index, _)| index)
    }

    /// The number of the instruction pointer.
    #[must_use]
    pub const fn ip_register(self) -> u32 {
        match self {
            Self::X86 => regs::x86::IP,
            Self::Arm => regs::arm::PC,
            Self::Aarch64 => regs::arm64::PC,
            Self::Riscv => regs::riscv::PC,
            Self::PowerPc => regs::powerpc::NIP,
            Self::S390 => regs::s390::PC,
            Self::Mips => regs::mips::PC,
            Self::LoongArch => regs::loongarch::PC,
        }
    }

    /// The number of the stack pointer.
    #[must_use]
    pub const fn sp_register(self) -> u32 {
        match self {
            Self::X86 => regs::x86::SP,
            Self::Arm => regs::arm::SP,
            Self::Aarch64 => regs::arm64::SP,
            Self::Riscv => regs::riscv::SP,
            Self::PowerPc => regs::powerpc::R1,
            Self::S390 => regs::s390::R15,
            Self::Mips => regs::mips::R29,
            Self::LoongArch => regs::loongarch::R3,
        }
    }
}
