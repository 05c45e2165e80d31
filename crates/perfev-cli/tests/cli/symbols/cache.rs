//! Names after a rebuild, with the cache of binaries and without it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use perfev_testkit::{Need, require};

use super::{Bench, CHAIN, OTHER, PERFEV, assert_hottest, build, has_right_names, stacks};
use crate::support::{run, succeed};

const NO_ID: &str = "-Wl,--build-id=none";

/// As `cp -p` would: the inode, the size and the time of modification stay.
fn overwrite(bench: &Bench, flags: &str) {
    build(bench, "other", CHAIN, &format!("{OTHER} {flags}"));
    bench.run("touch", "-r program other");
    bench.run("cp", "-p other program");
}

#[test]
fn a_rebuilt_program_keeps_its_names_and_stacks_unless_the_cache_is_off() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    for flags in ["", NO_ID] {
        let bench = Bench::new();
        build(&bench, "program", CHAIN, flags);
        bench.record(PERFEV, "-N -- ./program");
        assert!(has_right_names(&bench, "") && !bench.path(".debug").exists());
        fs::rename(bench.path("perf.data"), bench.path("uncached.data")).unwrap();
        bench.record(PERFEV, "--call-graph dwarf -- ./program");
        overwrite(&bench, flags);
        assert!(has_right_names(&bench, ""), "{flags}");
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        assert_hottest(&bench, "", ";main;middle;leaf");

        fs::remove_dir_all(bench.path(".debug")).unwrap();
        assert!(!has_right_names(&bench, "-i uncached.data"), "{flags}");
        assert!(
            !has_right_names(&bench, "-i uncached.data --symfs /"),
            "{flags}"
        );
    }
}

#[test]
fn a_file_without_a_build_id_that_changed_after_perf_recorded_it_is_not_used() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf"));
    let bench = Bench::new();
    build(&bench, "program", CHAIN, NO_ID);
    bench.record("perf", "-- ./program");
    assert!(has_right_names(&bench, ""));
    overwrite(&bench, NO_ID);
    assert!(!has_right_names(&bench, ""));
}

#[test]
fn each_run_of_a_file_that_is_overwritten_during_the_recording_has_its_own_names_or_none() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    build(&bench, "program", CHAIN, NO_ID);
    build(&bench, "other", CHAIN, &format!("{OTHER} {NO_ID}"));
    // The link gives the second run a thread name of its own.
    fs::write(
        bench.path("twice"),
        "./program; cp other program; ln -s program second; ./second",
    )
    .unwrap();
    bench.record(PERFEV, "-- sh twice");
    let stacks = stacks(&bench, "");
    let has = |stack: &str| stacks.iter().any(|found| found == stack);
    assert!(!has("program;lief") && !has("second;leaf"), "{stacks:#?}");
    assert!(
        stacks.iter().any(|stack| stack.starts_with("second;")),
        "{stacks:#?}"
    );
}

#[test]
fn perf_uses_the_cache_and_still_names_files_without_a_build_id() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf"));
    for flags in ["", NO_ID] {
        let bench = Bench::new();
        build(&bench, "program", CHAIN, flags);
        bench.record(PERFEV, "-- ./program");
        if flags != NO_ID {
            overwrite(&bench, flags);
        }
        let names = bench.run("perf", "script -F ip,sym");
        assert!(
            names.contains(" leaf") && !names.contains("lief"),
            "{names}"
        );
    }
}

#[test]
fn the_cache_is_private_and_drops_its_own_oldest_copies_at_its_limit() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("du"));
    let bench = Bench::new();
    let perfs = bench.path(".debug/.build-id/ab/cdef");
    fs::create_dir_all(&perfs).unwrap();
    fs::write(perfs.join("elf"), vec![1; 1 << 20]).unwrap();
    let record = |n: u32, limit: &str| {
        // A static program is its only binary. Two of these fit in 10 MiB, and three do not.
        let source = format!("{CHAIN} char ballast[3 << 20] = {{ 1, {n} }};");
        build(&bench, "program", &source, "-static");
        let mut command = bench.command(
            PERFEV,
            &format!("record -e cpu-clock:u -o {n} -- ./program"),
        );
        let said = run(command.env("PERFEV_CACHE_SIZE", limit));
        fs::remove_file(bench.path("program")).unwrap();
        said
    };
    for n in [1, 2, 1, 3] {
        let said = record(n, " 10 mb");
        assert!(
            said.code == Some(0) && !said.stderr.contains("cache"),
            "{said:?}"
        );
    }
    let named = [1, 2, 3].map(|n| has_right_names(&bench, &format!("-i {n}")));
    assert_eq!(named, [true, false, true]);
    let used = bench.run("du", "-sk --apparent-size .debug/perfev");
    assert!(
        used.split('\t').next().unwrap().parse::<u32>().unwrap() <= 10 << 10,
        "{used}"
    );
    assert!(perfs.join("elf").exists());
    assert_eq!(bench.run("find", ".debug -xtype l"), "");
    let mode = fs::metadata(bench.path(".debug/perfev"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o700);

    assert!(record(4, "1M").stderr.contains("limit of 1024 KiB"));
    assert!(has_right_names(&bench, "-i 3"));
    let refused = record(5, "lots");
    assert!(refused.code == Some(2) && refused.stderr.contains("PERFEV_CACHE_SIZE"));
}

#[test]
fn a_cache_that_cannot_be_written_costs_one_warning() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    build(&bench, "program", CHAIN, "");
    let mut record = bench.command(PERFEV, "record -e cpu-clock:u -- ./program");
    let said = succeed(record.env("PERFEV_CACHE_DIR", bench.path("source.c/cache"))).stderr;
    assert_eq!(said.matches("not kept in the cache").count(), 1, "{said}");
    assert!(has_right_names(&bench, ""));
}

#[test]
fn root_writes_nothing_into_another_users_home() {
    require!(Need::Root, Need::Tool("gcc"));
    let bench = Bench::new();
    build(&bench, "program", CHAIN, "");
    std::os::unix::fs::chown(bench.path(""), Some(65534), None).unwrap();
    let said = succeed(&mut bench.command(PERFEV, "record -e cpu-clock:u -- ./program")).stderr;
    assert!(
        said.contains("another user's") && !bench.path(".debug").exists(),
        "{said}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_jit_map_outlives_its_file_and_its_process_id() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    build(&bench, "program", super::JIT, "");
    let map = bench.perfev("record -e cpu-clock:u -- ./program");
    let map = tempfile::TempPath::try_from_path(map).unwrap();
    fs::write(&map, "0 7fffffffffff lief\n").unwrap();
    assert_hottest(&bench, "", ";jitted");
}

/// As V8 does, it maps its jitdump while that is empty. It writes the header when it has run, and
/// the one function to the file that its argument names.
#[cfg(target_arch = "x86_64")]
const BUFFERING_JIT: &str = r#"#include <fcntl.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    int main(int c, char **v) {
        int dump = open("jit-1.dump", O_RDWR | O_CREAT | O_APPEND, 0600);
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
        void *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6); /* dec rdi; jnz; ret */
        ((void (*)(long))code)(240000000);
        /* The file stays empty until the recorder has opened it. */
        system("until ls -l /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/fd | grep -q jit-1.dump \
            || [ $((i += 1)) = 500 ]; do sleep 0.01; done");
        write(dump, (int[10]){0x4a695444, 1, 40, 62, 0, getpid()}, 40);
        struct { int kind, size; long time; int pid, tid; void *vma, *at; long bytes, index; char rest[16]; }
            load = {0, sizeof load, 1, getpid(), getpid(), code, code, 6, 1, "generated"};
        write(open(v[1], O_WRONLY | O_CREAT | O_APPEND, 0600), &load, sizeof load);
    }"#;

#[test]
#[cfg(target_arch = "x86_64")]
fn a_jitdump_is_kept_although_it_was_empty_and_is_read_on_if_it_has_grown() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    build(&bench, "program", BUFFERING_JIT, "-include stdlib.h");
    bench.record(PERFEV, "-k mono -- ./program jit-1.dump");
    fs::remove_file(bench.path("jit-1.dump")).unwrap();
    assert_hottest(&bench, "--comm program", ";generated");

    bench.record(PERFEV, "-k mono -- ./program buffered");
    let whole = ["jit-1.dump", "buffered"].map(|name| fs::read(bench.path(name)).unwrap());
    fs::write(bench.path("jit-1.dump"), whole.concat()).unwrap();
    assert_hottest(&bench, "--comm program", ";generated");
}
