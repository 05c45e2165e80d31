//! Names from symbol tables, DWARF, the vDSO, the kernel and JIT maps.

use std::fs;

use perfev_profile::{Options, Origin, Profile, WarningKind};
use perfev_record::Context;
use perfev_testkit::{Need, require};

use crate::support::{Library, PID, Recording, folded, profile_of, warning_kinds, with_functions};

/// Line 3 is inlined into line 6, and the label marks its code.
pub const SOURCE: &str = r#"
static inline __attribute__((always_inline)) void inner(void) {
    __asm__ volatile("label: nop");
}
static __attribute__((used)) void outer(void) {
    inner();
}
"#;

/// Each frame of the only stack, as `function file:line`.
pub fn described(profile: &Profile) -> Vec<String> {
    let stack = profile.view(0).stacks().next().unwrap();
    let frames = stack
        .frames()
        .map(|frame| match frame.file().zip(frame.line()) {
            Some((file, line)) => format!("{frame} {}:{line}", file.rsplit('/').next().unwrap()),
            None => frame.to_string(),
        });
    frames.collect()
}

#[test]
fn dwarf_gives_inlined_functions_files_and_lines() {
    require!(Need::Tool("gcc"));
    let library = Library::build("gcc", SOURCE);
    let label = [library.offset("label")];
    let profile = profile_of(&library.path, None, Options::new(), &label);
    assert_eq!(
        described(&profile),
        ["inner source.c:3", "outer source.c:6"]
    );
    assert_eq!(
        profile
            .view(0)
            .functions()
            .iter()
            .map(|function| function.name)
            .collect::<Vec<_>>(),
        ["outer"]
    );
    assert_eq!(
        described(&profile_of(
            &library.path,
            None,
            Options::new().debug_info(false),
            &label
        )),
        ["outer"]
    );
}

#[test]
fn cpp_names_are_demangled() {
    require!(Need::Tool("g++"));
    let library = Library::build(
        "g++",
        "namespace geo { template <class T> T twice(T x) { return x + x; } template int twice(int); }",
    );
    let profile = profile_of(
        &library.path,
        None,
        Options::new(),
        &[library.offset("_ZN3geo5twiceIiEET_S1_")],
    );
    assert_eq!(folded(&profile.view(0)), ["app;geo::twice<int> 1"]);
}

fn profile_of_this_process(address: u64) -> Profile {
    let mut recording = Recording::new(Options::new());
    recording.profiler.attach(std::process::id()).unwrap();
    recording
        .task(std::process::id(), 1)
        .sample(1, &[address])
        .finish()
}

#[test]
fn rust_names_are_demangled() {
    let profile =
        profile_of_this_process(profile_of_this_process as fn(u64) -> Profile as usize as u64);
    assert_eq!(
        profile.view(0).functions()[0].name,
        "profile::symbols::profile_of_this_process"
    );
}

#[test]
fn the_vdso_has_names() {
    let mut recording = Recording::new(Options::new());
    recording.map(1 << 40, 0x2000, 0, "[vdso]");
    for offset in (0..0x2000).step_by(4) {
        recording.sample(1, &[(1 << 40) + offset]);
    }
    let profile = recording.finish();
    assert!(
        profile
            .view(0)
            .functions()
            .iter()
            .any(|function| function.name.ends_with("clock_gettime"))
    );
    assert_eq!(profile.warnings(), []);
}

#[test]
fn kernel_frames_are_named_or_the_reason_is_given() {
    let kallsyms = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let line = kallsyms
        .lines()
        .find(|line| line.ends_with(" T schedule"))
        .unwrap_or("0");
    let address = u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap();
    let profile = Recording::new(Options::new())
        .chain(1, &[Context::KERNEL.0, address + 4])
        .finish();
    if address == 0 {
        assert_eq!(profile.warnings()[0].module(), "[kernel.kallsyms]");
    } else {
        assert_eq!(described(&profile), ["schedule"]);
    }
}

#[test]
fn another_kernels_addresses_get_no_names() {
    let mut recording = Recording::new(Options::new().origin(Origin::Release("0.1".into())));
    recording
        .profiler
        .add_build_id("[kernel.kallsyms]", &[1; 20]);
    let profile = recording
        .chain(1, &[Context::KERNEL.0, 0xffff_ffff_8100_1000])
        .finish();
    assert_eq!(
        described(&profile),
        ["[kernel.kallsyms]+0xffffffff81001000"]
    );
    assert_eq!(warning_kinds(&profile), [WarningKind::Mismatch]);
}

#[test]
fn the_last_line_of_a_jit_map_wins_and_bad_lines_are_skipped() {
    let (mut recording, root) = with_functions(Options::new(), &[]);
    let map = "1000 200 old code\nnonsense\n\n0x1100 0x10 LazyCompile:*new app.js:3\r\n2000 ffffffffffffffff\n";
    fs::write(root.path().join(format!("tmp/perf-{PID}.map")), map).unwrap();
    let profile = recording.sample(1, &[0x1104, 0x1180, 0x2004]).finish();
    assert_eq!(
        described(&profile),
        [
            "LazyCompile:*new app.js:3",
            "old code",
            "perf-100.map+0x2004"
        ]
    );
}
