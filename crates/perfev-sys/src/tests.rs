//! Compares the crate with what GCC makes of the kernel's headers. bindgen used clang.

extern crate std;

use core::mem::offset_of;
use std::io::Write;
use std::path::PathBuf;
use std::prelude::rust_2024::*;
use std::process::{Command, Stdio};
use std::{env, format, fs, vec};

use perfev_testkit::require;

use crate::bits::{self, ByteOrder};
use crate::ioctl::{self, Abi};
use crate::*;

const HEADERS: &str = "#include <linux/perf_event.h>\n#include <linux/hw_breakpoint.h>\n";

/// Compiles `source` against the headers of `architecture` alone, and fails on any error.
fn gcc(architecture: &str, arguments: &[&str], source: &str) {
    let header = PathBuf::from(env::var_os("PERFEV_UAPI_HEADER").unwrap());
    let usr = header.ancestors().nth(3).unwrap();
    let mut gcc = Command::new("gcc")
        .args(["-nostdinc", "-xc", "-"])
        .args(["-I".into(), usr.join("include")])
        .args(["-I".into(), usr.join("lib/linux/uapi").join(architecture)])
        .args(arguments)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    gcc.stdin
        .take()
        .unwrap()
        .write_all(source.as_bytes())
        .unwrap();
    let output = gcc.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{architecture}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Has GCC confirm that each C expression has the value beside it.
fn confirm(architecture: &str, prelude: &str, claims: &[(String, u64)]) {
    assert!(!claims.is_empty());
    let mut source = prelude.to_owned();
    for (expression, value) in claims {
        source += &format!("_Static_assert(({expression}) == {value}ULL, \"{expression}\");\n");
    }
    gcc(architecture, &["-fsyntax-only"], &source);
}

/// The claims about one struct. Its `Debug` output proves that no public member is left out.
macro_rules! layout {
    ($keyword:ident $name:ident: $($member:ident $(= $c_member:ident)?)*; except $($other:ident)*) => {{
        let (value, c_type) = ($name::default(), concat!(stringify!($keyword), " ", stringify!($name)));
        let debug = format!("{value:?}");
        let members = debug.split(' ').filter(|word| word.ends_with(':') && !word.starts_with("__"));
        assert_eq!(members.count(), [$(stringify!($member),)* $(stringify!($other),)*].len());
        let mut claims = vec![
            (format!("sizeof({c_type})"), size_of::<$name>() as u64),
            (format!("_Alignof({c_type})"), align_of::<$name>() as u64),
        ];
        $(
            let member = [$(stringify!($c_member),)? stringify!($member)][0];
            claims.push((format!("__builtin_offsetof({c_type}, {member})"), offset_of!($name, $member) as u64));
            claims.push((format!("sizeof((({c_type} *)0)->{member})"), size_of_val(&value.$member) as u64));
        )*
        claims
    }};
}

#[test]
fn sizes_and_offsets_are_those_of_c() {
    require!(UapiHeader, Tool("gcc"));
    // C has no offset for a bitfield, and no size for a flexible array.
    let claims = [
        layout!(struct perf_event_attr:
            type_ = type size config sample_period sample_type read_format wakeup_events bp_type
            bp_addr = config1 bp_len = config2 branch_sample_type sample_regs_user
            sample_stack_user clockid sample_regs_intr aux_watermark sample_max_stack
            aux_sample_size aux_action sig_data config3 config4 sample_simd_regs_enabled
            sample_simd_pred_reg_qwords sample_simd_vec_reg_qwords sample_simd_pred_reg_intr
            sample_simd_pred_reg_user sample_simd_vec_reg_intr sample_simd_vec_reg_user;
            except flags),
        layout!(struct perf_event_mmap_page:
            version compat_version lock index offset time_enabled time_running capabilities
            pmc_width time_shift time_mult time_offset time_zero size time_cycles time_mask
            data_head data_tail data_offset data_size aux_head aux_tail aux_offset aux_size;
            except),
        layout!(struct perf_event_header: type_ = type misc size; except),
        layout!(struct perf_event_query_bpf: ids_len prog_cnt; except ids),
        layout!(struct perf_ns_link_info: dev ino; except),
        layout!(struct perf_branch_entry: from to; except flags),
        layout!(union perf_mem_data_src: val; except),
        layout!(union perf_sample_weight: full; except),
    ];
    confirm("x86", HEADERS, &claims.concat());
}

#[test]
fn constants_have_their_c_values() {
    require!(UapiHeader, Tool("gcc"));
    let constants = include_str!("generated.rs").lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("pub const ")?.split_once(": u")?;
        let literal = rest.split_once(" = ")?.1.trim_end_matches(';');
        Some((format!("{name} == {literal}ULL"), 1))
    });
    let constants: Vec<_> = constants.collect();
    assert!(
        constants.len() > 350,
        "only {} constants were found",
        constants.len()
    );
    confirm("x86", HEADERS, &constants);
}

#[test]
fn registers_have_their_c_numbers() {
    require!(UapiHeader, Tool("gcc"));
    for (architecture, registers) in [
        ("arm", regs::arm::ALL),
        ("arm64", regs::arm64::ALL),
        ("loongarch", regs::loongarch::ALL),
        ("mips", regs::mips::ALL),
        ("parisc", regs::parisc::ALL),
        ("powerpc", regs::powerpc::ALL),
        ("riscv", regs::riscv::ALL),
        ("s390", regs::s390::ALL),
        ("x86", regs::x86::ALL),
    ] {
        let claims = registers.iter().map(|&(number, name)| {
            (
                format!("PERF_REG_{architecture}_{name}").to_uppercase(),
                u64::from(number),
            )
        });
        confirm(
            architecture,
            "#include <asm/perf_regs.h>\n",
            &claims.collect::<Vec<_>>(),
        );
    }
}

#[test]
fn ioctl_numbers_are_those_of_each_architecture() {
    require!(UapiHeader, Tool("gcc"));
    let narrow =
        ["arm", "arm64", "loongarch", "m68k", "riscv", "s390", "x86"].map(|name| (name, false));
    let wide = ["mips", "powerpc", "sparc"].map(|name| (name, true));
    for (architecture, wide_direction) in narrow.into_iter().chain(wide) {
        for pointer_bytes in [4, 8] {
            let abi = Abi {
                wide_direction,
                pointer_bytes,
            };
            let claims = ioctl::ALL.iter().map(|&(name, request)| {
                (
                    format!("(unsigned)PERF_EVENT_IOC_{name}"),
                    u64::from(abi.encode(request)),
                )
            });
            // The host's GCC has one pointer width, so the other is imitated. 5 is its type class.
            let prelude = format!(
                "#define __MIPSEB__ 1\n{HEADERS}#define sizeof(type) \
                 (__builtin_classify_type(*(type *)0) == 5 ? {pointer_bytes} : sizeof(type))\n"
            );
            confirm(architecture, &prelude, &claims.collect::<Vec<_>>());
        }
    }
}

/// libc's own ioctl numbers show which encoding the compile target uses.
#[test]
#[cfg(target_os = "linux")]
fn the_compile_target_gets_its_own_encoding() {
    use crate::ioctl::{Argument, Direction, Request};

    let get_flags = Request(b'f', 1, Direction::Read, Argument::Pointer);
    assert_eq!(Abi::TARGET.encode(get_flags), libc::FS_IOC_GETFLAGS as u32);
}

#[test]
fn bitfields_lie_where_c_puts_them_in_both_byte_orders() {
    require!(UapiHeader, Tool("gcc"));
    let words = [
        (
            "struct perf_event_attr",
            offset_of!(perf_event_attr, flags),
            8,
            bits::attr::ALL,
        ),
        (
            "struct perf_event_attr",
            offset_of!(perf_event_attr, aux_action),
            4,
            bits::aux_action::ALL,
        ),
        (
            "struct perf_event_mmap_page",
            offset_of!(perf_event_mmap_page, capabilities),
            8,
            bits::page::ALL,
        ),
        (
            "struct perf_branch_entry",
            offset_of!(perf_branch_entry, flags),
            8,
            bits::branch::ALL,
        ),
        ("union perf_mem_data_src", 0, 8, bits::data_src::ALL),
        ("union perf_sample_weight", 0, 8, bits::weight::ALL),
    ];
    for (order, pragma, architecture) in [
        (ByteOrder::Little, "little-endian", "x86"),
        (ByteOrder::Big, "big-endian", "s390"),
    ] {
        // The program fills one field at a time with ones, and prints the bytes of its word.
        let mut source = format!(
            "#pragma scalar_storage_order {pragma}\n{HEADERS}int printf(const char *, ...);\n\
             int main(void) {{\n"
        );
        let mut expected = Vec::new();
        for (c_type, offset, size, fields) in words {
            for (name, field) in fields {
                source += &format!(
                    "{{ static {c_type} value; value.{name} = ~0ULL; printf(\"{name} \"); \
                     for (int i = 0; i < {size}; i++) \
                     printf(\"%02x\", ((volatile unsigned char *)&value)[{offset} + i]); \
                     printf(\"\\n\"); }}\n"
                );
                let word = field.set_in(0, u64::MAX, order);
                assert_eq!(field.get_in(word, order), field.max());
                let bytes = match order {
                    ByteOrder::Little => word.to_le_bytes()[..size].to_vec(),
                    ByteOrder::Big => word.to_be_bytes()[8 - size..].to_vec(),
                };
                let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                expected.push(format!("{name} {}", hex.concat()));
            }
        }
        let program = env::temp_dir().join(format!("perfev-bits-{}", std::process::id()));
        gcc(
            architecture,
            &["-w", "-o", program.to_str().unwrap()],
            &(source + "}\n"),
        );
        let printed = String::from_utf8(Command::new(&program).output().unwrap().stdout).unwrap();
        fs::remove_file(program).unwrap();
        assert_eq!(printed.lines().collect::<Vec<_>>(), expected, "{pragma}");
    }
}

#[test]
fn setting_a_field_leaves_its_neighbours() {
    let precise_ip = bits::attr::PRECISE_IP;
    assert_eq!(
        precise_ip.set_in(u64::MAX, 1, ByteOrder::Little),
        !(1 << 16)
    );
    assert_eq!(precise_ip.set_in(0, 0xff, ByteOrder::Big), 3 << 47);
}
