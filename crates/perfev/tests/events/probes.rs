use std::hint::black_box;
use std::path::PathBuf;
use std::{env, fs};

use perfev::events::{KProbe, UProbe};
use perfev::{Builder, ErrorKind};
use perfev_testkit::{Need, require};

use crate::{builder, count, writer};

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn perfev_probed_function(value: u64) -> u64 {
    black_box(value) + 1
}

fn call_37_times() {
    for value in 0..37 {
        black_box(perfev_probed_function(value));
    }
}

/// The file and the offset in it of an address in this process, by the kernel's account.
fn locate(address: u64) -> (PathBuf, u64) {
    let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let found = maps.lines().find_map(|line| {
        let columns: Vec<_> = line.split(' ').collect();
        let (start, end) = columns[0].split_once('-')?;
        let offset = address
            .checked_sub(hex(start))
            .filter(|_| address < hex(end))?;
        Some((line[line.find('/')?..].into(), hex(columns[2]) + offset))
    });
    found.unwrap()
}

#[test]
fn a_uprobe_by_offset_counts_calls_and_returns() {
    require!(Need::Uprobes);
    let (file, offset) = locate(perfev_probed_function as *const () as u64);
    assert_eq!(file, env::current_exe().unwrap());
    for probe in [
        Builder::new(UProbe::probe(&file, offset).unwrap()),
        Builder::new(UProbe::retprobe(&file, offset).unwrap()),
        builder(&format!("uprobe:'{}':{offset:#x}", file.display())),
    ] {
        assert_eq!(count(&probe, call_37_times), 37, "{}", probe.as_event());
    }
}

#[test]
fn a_nul_in_a_path_is_an_error() {
    assert_eq!(
        UProbe::probe("/a\0b", 0).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        KProbe::probe("a\0b", 0).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn a_kprobe_counts_calls_and_returns() {
    require!(Need::Kprobes);
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let address = symbols
        .lines()
        .find_map(|line| line.strip_suffix(" T ksys_write"))
        .unwrap();
    let write = writer();
    for probe in [
        Builder::new(KProbe::probe("ksys_write", 0).unwrap()),
        Builder::new(KProbe::for_addr(false, u64::from_str_radix(address, 16).unwrap()).unwrap()),
        builder("kretprobe:ksys_write"),
    ] {
        assert_eq!(count(&probe, || write(10)), 10, "{}", probe.as_event());
    }
    let error = builder("kprobe:no_such_function").build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnsupportedEvent, "{error}");
}

#[test]
fn without_tracefs_an_inherited_kprobe_is_refused_with_the_way_out() {
    require!(Need::Kprobes);
    perfev_testkit::isolated(|| {
        // Version 3, this thread; then CAP_PERFMON alone as effective and permitted.
        let (mut header, sets) = ([0x2008_0522u32, 0], [0u32, 0, 0, 1 << 6, 1 << 6, 0]);
        // SAFETY: `capset` reads a header and two rows of three; the others take no pointer.
        unsafe {
            libc::prctl(libc::PR_SET_KEEPCAPS, 1);
            assert_eq!(libc::syscall(libc::SYS_setuid, 65_534), 0);
            assert_eq!(libc::syscall(libc::SYS_capset, &raw mut header, &sets), 0);
        }
        let mut probe = builder("kprobe:ksys_write");
        let error = probe.inherit(true).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
        assert!(error.hint().unwrap().contains("/no-inherit/"), "{error}");
        let write = writer();
        assert_eq!(
            count(&builder("kprobe:ksys_write/no-inherit/"), || write(3)),
            3
        );
    });
}

#[test]
fn a_uprobe_defined_in_tracefs_counts_in_user_mode() {
    // Definitions are shared by the whole machine, so this runs only where kprobes may.
    require!(Need::Kprobes, Need::Uprobes, Need::Tracefs);
    let (file, offset) = locate(perfev_probed_function as *const () as u64);
    let definitions = perfev::events::tracefs().unwrap().join("uprobe_events");
    fs::write(
        &definitions,
        format!("p:perfev/probed {}:{offset:#x}\n", file.display()),
    )
    .unwrap();
    let calls = count(&builder("perfev:probed:u"), call_37_times);
    fs::write(&definitions, "").unwrap();
    assert_eq!(calls, 37);
}

#[cfg(not(feature = "symbols"))]
#[test]
fn a_function_by_name_says_which_feature_it_needs() {
    let error = "uprobe:/bin/sh:main".parse::<Builder>().unwrap_err();
    assert!(error.hint().unwrap().contains("`symbols`"), "{error}");
}

#[cfg(feature = "symbols")]
mod by_name {
    use perfev_testkit::{Isolated, Limit};

    use super::*;

    #[test]
    fn a_uprobe_counts_calls_in_a_position_independent_program() {
        require!(Need::Uprobes);
        let program = env::current_exe().unwrap();
        for probe in [
            Builder::new(UProbe::symbol(&program, "perfev_probed_function").unwrap()),
            Builder::new(UProbe::symbol_return(&program, "perfev_probed_function").unwrap()),
            builder(&format!(
                "uprobe:'{}':perfev_probed_function",
                program.display()
            )),
        ] {
            assert_eq!(count(&probe, call_37_times), 37, "{}", probe.as_event());
        }
    }

    /// glibc keeps an older `realpath` or `glob` beside the one that programs get.
    #[cfg(target_env = "gnu")]
    #[test]
    fn a_library_s_function_is_the_version_that_the_loader_binds() {
        require!(Need::Pmu("uprobe"));
        for (name, function) in [
            ("realpath", libc::realpath as *const ()),
            ("glob", libc::glob as *const ()),
        ] {
            let (library, offset) = locate(function as u64);
            let probe = Builder::new(UProbe::symbol(&library, name).unwrap());
            assert_eq!(probe.attr().config2(), offset, "{name}");
        }
        if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            let error =
                UProbe::symbol(locate(libc::glob as *const () as u64).0, "memcpy").unwrap_err();
            assert!(
                error.reason().contains("only chooses an implementation"),
                "{error}"
            );
        }
    }

    /// An ELF file of about 1 MiB, in which 20,000 functions each have one name of 512 KiB.
    fn file_of_endless_names() -> Vec<u8> {
        const SYMBOLS: u64 = 20_000;
        const STRINGS: u64 = 512 << 10;
        let mut file = b"\x7fELF\x02\x01\x01".to_vec();
        file.resize(16, 0);
        let mut put = |fields: &[(usize, u64)]| {
            for &(size, value) in fields {
                file.extend(&value.to_le_bytes()[..size]);
            }
        };
        let (sections, symbols) = (64 + 56, 64 + 56 + 3 * 64);
        put(&[
            (2, 3),
            (2, 62),
            (4, 1),
            (8, 0),
            (8, 64),
            (8, sections),
            (4, 0),
        ]);
        put(&[64, 56, 1, 64, 3, 2].map(|value| (2, value)));
        // One loaded segment, then the null section, the symbols and the strings.
        put(&[(4, 1), (4, 5)]);
        put(&[0, 0, 0, 4096, 4096, 4096].map(|value| (8, value)));
        for (kind, offset, size, link, entry) in [
            (0, 0, 0, 0, 0),
            (2, symbols, 24 * SYMBOLS, 2, 24),
            (3, symbols + 24 * SYMBOLS, STRINGS, 0, 0),
        ] {
            put(&[(4, 0), (4, kind), (8, 0), (8, 0), (8, offset), (8, size)]);
            put(&[(4, link), (4, 0), (8, 1), (8, entry)]);
        }
        (0..SYMBOLS).for_each(|_| put(&[(4, 0), (1, 0x12), (1, 0), (2, 1), (8, 64), (8, 1)]));
        file.resize(file.len() + STRINGS as usize, b'f');
        file
    }

    #[test]
    fn a_damaged_symbol_table_costs_no_more_than_its_size() {
        let capped = Isolated::new().limit(Limit::AddressSpace, 512 << 20);
        capped.run(|| {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, file_of_endless_names()).unwrap();
            let error = UProbe::symbol(&file, "ffff").unwrap_err();
            assert!(error.reason().contains("defines no function"), "{error}");
        });
    }

    #[test]
    fn a_function_that_cannot_be_found_is_explained() {
        let program = env::current_exe().unwrap();
        let error = UProbe::symbol(&program, "perfev_probed_functoin").unwrap_err();
        assert_eq!(error.hint(), Some("did you mean `perfev_probed_function`?"));
        let beyond = format!(
            "uprobe:'{}':perfev_probed_function+0x10000",
            program.display()
        );
        assert!(
            beyond
                .parse::<Builder>()
                .unwrap_err()
                .reason()
                .contains("bytes long")
        );

        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("program");
        let kind = |path| UProbe::symbol(path, "main").unwrap_err().kind();
        assert_eq!(kind(file.as_path()), ErrorKind::TargetNotFound);
        assert_eq!(kind(scratch.path()), ErrorKind::InvalidInput);
        for bytes in [&b"#!/bin/sh\n"[..], &fs::read(&program).unwrap()[..4096]] {
            fs::write(&file, bytes).unwrap();
            assert_eq!(kind(file.as_path()), ErrorKind::InvalidInput);
        }
    }
}
