//! Names on a machine that lacks the binaries: from an archive, or through debuginfod.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use perfev_testkit::{Need, require};

use super::{Bench, CHAIN, OTHER, PERFEV, build, has_right_names, stacks};
use crate::support::{run, succeed};

/// Keeps the C library and its debug file out, which a debug build is slow to compress.
const SMALL: &str = "-static";

/// Packs the recording, ends the machine that it was made on, and returns another with the archive.
fn carry_away(here: Bench) -> Bench {
    let there = Bench::new();
    here.perfev("archive");
    fs::rename(here.path("perf.data.tar.gz"), there.path("packed")).unwrap();
    there
}

#[test]
fn an_archive_gives_the_same_stacks_without_any_of_the_files() {
    require!(
        Need::PerfEvents,
        Need::Tool("gcc"),
        Need::Tool("objcopy"),
        Need::Tool("tar")
    );
    let source = CHAIN.replacen("noinline)) void", "always_inline)) static inline void", 1);
    for flags in ["-g -gsplit-dwarf", "-g -Wl,--build-id=none"] {
        let here = Bench::new();
        build(&here, "program", &source, &format!("{SMALL} {flags}"));
        here.run("objcopy", "--only-keep-debug program program.debug");
        here.run("objcopy", "-S --add-gnu-debuglink=program.debug program");
        here.record(PERFEV, "-N --call-graph dwarf -- ./program");
        let before = stacks(&here, "");
        assert!(before[0].ends_with("middle;leaf"), "{before:#?}");

        let there = carry_away(here);
        assert_eq!(stacks(&there, "-i packed"), before);
        assert!(there.perfev("script -i packed").contains("leaf"));
        let mode = fs::metadata(there.path("packed"))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0);
        fs::create_dir(there.path("unpacked")).unwrap();
        there.run("tar", "xf packed -C unpacked");
        assert_eq!(stacks(&there, "-i unpacked"), before);
    }
}

#[test]
fn perf_reads_an_unpacked_archive_and_perfs_recordings_can_be_packed() {
    require!(
        Need::PerfEvents,
        Need::Tool("gcc"),
        Need::Tool("perf"),
        Need::Tool("tar")
    );
    for flags in ["-Wl,--build-id=none", ""] {
        let here = Bench::new();
        build(&here, "program", CHAIN, &format!("{SMALL} {flags}"));
        here.record("perf", "-- ./program");
        let there = carry_away(here);
        assert!(has_right_names(&there, "-i packed"));
        if flags.is_empty() {
            there.run("tar", "xf packed");
            let arguments = format!(
                "--buildid-dir {} script -F ip,sym",
                there.path("").display()
            );
            assert!(there.run("perf", &arguments).contains(" leaf"));
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_archive_has_the_jit_map_and_the_kernels_symbols() {
    require!(
        Need::Root,
        Need::KernelMode,
        Need::Tool("gcc"),
        Need::Tool("tar")
    );
    let here = Bench::new();
    build(&here, "program", super::JIT, SMALL);
    let map = here.perfev("record -N -g -e cpu-clock -e page-faults/period=1/ -- ./program");
    let there = carry_away(here);
    fs::remove_file(map).unwrap();
    assert!(stacks(&there, "-i packed -e cpu-clock")[0].ends_with(";jitted"));

    // Renaming a function shows whose table is read. The kernel faults while it loads a program.
    there.run("tar", "xf packed");
    let table = fs::read_to_string(there.path("kallsyms")).unwrap();
    fs::write(
        there.path("kallsyms"),
        table.replace(" load_elf_binary\n", " renamed\n"),
    )
    .unwrap();
    assert!(
        stacks(&there, "-i . -e page-faults")
            .concat()
            .contains(";renamed;")
    );
}

#[test]
fn a_damaged_or_foreign_archive_is_refused_with_the_cause() {
    require!(Need::Tool("tar"), Need::Tool("gzip"));
    let bench = Bench::with_written_recording();
    bench.perfev("archive --symfs . -o whole");
    assert!(bench.perfev("report -i whole").contains("other"));
    assert!(
        bench
            .refusal("archive -o perf.data")
            .contains("the recording itself")
    );

    let whole = fs::read(bench.path("whole")).unwrap();
    for len in [whole.len() / 2, whole.len() - 1] {
        fs::write(bench.path("cut"), &whole[..len]).unwrap();
        assert!(bench.refusal("report -i cut").contains("archive"));
    }
    bench.run("gzip", "-k perf.data");
    assert!(bench.refusal("report -i perf.data.gz").contains("gunzip"));
    fs::write(bench.path("perfev-archive"), "1\n").unwrap();
    std::os::unix::fs::symlink("tmp", bench.path("link")).unwrap();
    for member in ["link", "tmp/../perf.data"] {
        bench.run("tar", &format!("cPf odd perfev-archive {member}"));
        assert!(bench.refusal("report -i odd").contains("does not write"));
    }
    fs::write(bench.path("perfev-archive"), "2\n").unwrap();
    bench.run("tar", "czf later perfev-archive perf.data");
    assert!(bench.refusal("report -i later").contains("update perfev"));
}

#[test]
fn debuginfod_is_asked_only_with_the_flag_and_its_answers_are_checked() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("objcopy"));
    let bench = Bench::new();
    build(&bench, "wrong", CHAIN, OTHER);
    build(&bench, "debuginfo", CHAIN, "-g");
    bench.run("objcopy", "-S debuginfo program");
    bench.record(PERFEV, "-N -- ./program");
    fs::rename(bench.path("program"), bench.path("executable")).unwrap();

    // A stand-in for the client, which answers every id with the file named like the request.
    fs::create_dir(bench.path("bin")).unwrap();
    fs::write(
        bench.path("client"),
        "#!/bin/sh\necho \"$@\" >>asked\necho \"$PWD/$1\"\n",
    )
    .unwrap();
    bench.run("install", "client bin/debuginfod-find");
    let report = |flag: &str, path: &str, urls: &str| {
        let mut command = bench.command(PERFEV, &format!("report --format folded {flag}"));
        command
            .env("PATH", bench.path(path))
            .env("DEBUGINFOD_URLS", urls);
        command
    };
    let url = "http://127.0.0.1:9";
    assert!(!succeed(&mut report("", "bin", url)).stdout.contains("leaf"));
    assert!(!bench.path("asked").exists());
    assert!(
        succeed(&mut report("--debuginfod", "bin", url))
            .stdout
            .contains(";leaf ")
    );
    fs::rename(bench.path("wrong"), bench.path("debuginfo")).unwrap();
    assert!(
        !succeed(&mut report("--debuginfod", "bin", url))
            .stdout
            .contains("lief")
    );

    for (path, urls, cause) in [
        ("none", url, "debuginfod-find"),
        ("bin", " ", "DEBUGINFOD_URLS"),
    ] {
        let refused = run(&mut report("--debuginfod", path, urls));
        assert!(
            refused.code == Some(2) && refused.stderr.contains(cause),
            "{refused:?}"
        );
    }
}
