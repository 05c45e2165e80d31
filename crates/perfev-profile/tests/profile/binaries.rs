//! Which file is read for a module, and what happens when it is the wrong one.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use perfev_profile::{Options, Origin, Profile, WarningKind};
use perfev_record::Inode;
use perfev_record::encode::Mapping;
use perfev_testkit::{Need, require};
use tempfile::TempDir;

use crate::support::{Library, PID, Recording, profile_of, run, warning_kinds, with_functions};
use crate::symbols::{SOURCE, described};

pub const NAMED: [&str; 2] = ["inner source.c:3", "outer source.c:6"];
const ID: Option<&[u8]> = Some(&Library::BUILD_ID);

/// The library, and the offset of its inlined code.
pub fn library() -> (Library, [u64; 1]) {
    let library = Library::build("gcc", SOURCE);
    let label = library.offset("label");
    (library, [label])
}

fn assert_unnamed(profile: &Profile, [offset]: [u64; 1], reason: WarningKind) {
    assert_eq!(
        (described(profile), warning_kinds(profile)),
        (vec![format!("lib.so+{offset:#x}")], vec![reason])
    );
}

#[test]
fn a_binary_with_another_build_id_is_not_used() {
    require!(Need::Tool("gcc"));
    let (library, label) = library();
    assert_eq!(
        described(&profile_of(&library.path, ID, Options::new(), &label)),
        NAMED
    );
    let profile = profile_of(&library.path, Some(&[9; 20]), Options::new(), &label);
    assert_unnamed(&profile, label, WarningKind::Mismatch);
    assert!(
        profile.warnings()[0]
            .to_string()
            .contains("abcd020304050607")
    );
}

#[test]
fn a_build_id_from_a_header_applies_even_if_it_comes_late() {
    require!(Need::Tool("gcc"));
    let (library, label) = library();
    let (mut recording, path) = (
        Recording::new(Options::new()),
        library.path.to_str().unwrap(),
    );
    recording
        .map(0, 0x10_0000, 0, path)
        .sample(1, &label)
        .profiler
        .add_build_id(path, &[9; 20]);
    assert_unnamed(&recording.finish(), label, WarningKind::Mismatch);
}

#[test]
fn without_a_build_id_a_replaced_or_foreign_file_is_not_used() {
    require!(Need::Tool("gcc"));
    let (library, label) = library();
    let inode = Inode {
        major: 0,
        minor: 0,
        number: 1,
        generation: 0,
    };
    let mapping =
        Mapping::new(0, 0x10_0000, 0, library.path.to_str().unwrap().as_bytes()).inode(inode);
    let replaced = Recording::new(Options::new())
        .put(|to| to.mmap2(&mapping))
        .sample(1, &label)
        .finish();
    assert_unnamed(&replaced, label, WarningKind::Mismatch);

    let before_the_build = Options::new().recorded_before(std::time::UNIX_EPOCH);
    for doubtful in [before_the_build, Options::new().origin(Origin::Unknown)] {
        let profile = profile_of(&library.path, None, doubtful.clone(), &label);
        assert_unnamed(&profile, label, WarningKind::Mismatch);
        let vouched_for = profile_of(&library.path, None, doubtful.root("/"), &label);
        assert_eq!(described(&vouched_for), NAMED);
    }

    let foreign = Options::new().origin(Origin::Release("0.1".into()));
    assert_unnamed(
        &profile_of(&library.path, None, foreign.clone(), &label),
        label,
        WarningKind::Mismatch,
    );
    assert_eq!(
        described(&profile_of(
            Path::new("/lib.so"),
            None,
            foreign.root(library.dir.path()),
            &label
        )),
        NAMED
    );
}

#[test]
fn a_stripped_binary_warns_once_until_its_debug_file_is_found_by_build_id() {
    require!(Need::Tool("gcc"), Need::Tool("objcopy"));
    let (library, label) = library();
    fs::create_dir_all(library.dir.path().join(".build-id/ab")).unwrap();
    library.tool(
        "objcopy",
        &[
            "--only-keep-debug",
            "--compress-debug-sections",
            "lib.so",
            ".build-id/ab/cd020304050607.debug",
        ],
    );
    library.tool("objcopy", &["--strip-all", "lib.so"]);
    assert_unnamed(
        &profile_of(&library.path, ID, Options::new(), &label),
        label,
        WarningKind::Stripped,
    );
    let profile = profile_of(
        &library.path,
        ID,
        Options::new().debug_dir(library.dir.path()),
        &label,
    );
    assert_eq!(
        (described(&profile), profile.warnings()),
        (NAMED.map(String::from).into(), &[][..])
    );
}

#[test]
fn a_debug_link_is_followed() {
    require!(Need::Tool("gcc"), Need::Tool("objcopy"));
    let (library, label) = library();
    library.tool("objcopy", &["--only-keep-debug", "lib.so", "lib.debug"]);
    library.tool(
        "objcopy",
        &["--strip-all", "--add-gnu-debuglink=lib.debug", "lib.so"],
    );
    assert_eq!(
        described(&profile_of(&library.path, None, Options::new(), &label)),
        NAMED
    );
}

#[test]
fn a_missing_binary_is_replaced_by_the_copy_in_perfs_cache() {
    require!(Need::Tool("gcc"));
    let (library, label) = library();
    let cached = library.dir.path().join(".build-id/ab/cd020304050607");
    fs::create_dir_all(&cached).unwrap();
    fs::rename(&library.path, cached.join("elf")).unwrap();
    assert_unnamed(
        &profile_of(&library.path, ID, Options::new(), &label),
        label,
        WarningKind::Missing,
    );
    assert_eq!(
        described(&profile_of(
            &library.path,
            ID,
            Options::new().debug_dir(library.dir.path()),
            &label
        )),
        NAMED
    );
}

#[test]
fn fifos_directories_devices_text_and_huge_files_are_refused() {
    require!(Need::Tool("mkfifo"));
    let dir = TempDir::new().unwrap();
    let at = |name| dir.path().join(name);
    run(Command::new("mkfifo").arg(at("fifo")));
    std::os::unix::fs::symlink("/dev/null", at("device")).unwrap();
    fs::write(at("text"), "not a binary, whatever the recording says").unwrap();
    File::create(at("huge")).unwrap().set_len(17 << 30).unwrap();
    for (name, reason) in [
        ("fifo", "regular"),
        (".", "regular"),
        ("device", "regular"),
        ("text", "ELF"),
        ("huge", "16 GiB"),
    ] {
        let profile = profile_of(&at(name), None, Options::new(), &[1, 2, 3]);
        assert_eq!(warning_kinds(&profile), [WarningKind::Unreadable], "{name}");
        assert!(
            profile.warnings()[0].to_string().contains(reason),
            "{}",
            profile.warnings()[0]
        );
    }
}

#[test]
fn a_jit_map_that_is_a_fifo_or_one_endless_line_is_refused() {
    require!(Need::Tool("mkfifo"));
    let fifo = |path: &Path| drop(run(Command::new("mkfifo").arg(path)));
    let zeros = |path: &Path| File::create(path).unwrap().set_len(1 << 29).unwrap();
    for make in [&fifo as &dyn Fn(&Path), &zeros] {
        let (mut recording, root) = with_functions(Options::new(), &[]);
        let map = root.path().join(format!("tmp/perf-{PID}.map"));
        fs::remove_file(&map).unwrap();
        make(&map);
        assert_eq!(
            warning_kinds(&recording.sample(1, &[0x1004]).finish()),
            [WarningKind::Unreadable]
        );
    }
}

#[test]
fn fifos_that_a_binary_links_to_are_not_opened() {
    require!(
        Need::Tool("gcc"),
        Need::Tool("objcopy"),
        Need::Tool("mkfifo")
    );
    for (section, warnings) in [
        (".gnu_debuglink", &[][..]),
        (".gnu_debugaltlink", &[WarningKind::Missing]),
    ] {
        let (library, label) = library();
        fs::write(library.dir.path().join("link"), b"fifo\0\0\0\0abcd").unwrap();
        library.tool(
            "objcopy",
            &[&format!("--add-section={section}=link"), "lib.so"],
        );
        library.tool("mkfifo", &["fifo", "lib.so.dwp"]);
        let profile = profile_of(&library.path, None, Options::new(), &label);
        assert_eq!(described(&profile), NAMED);
        assert_eq!(warning_kinds(&profile), warnings);
    }
}

#[test]
fn a_damaged_binary_still_gives_a_profile() {
    require!(Need::Tool("gcc"));
    let (library, label) = library();
    let whole = fs::read(&library.path).unwrap();
    let used: Vec<_> = (0..whole.len()).filter(|&at| whole[at] != 0).collect();
    for (round, &at) in used.iter().step_by(3).enumerate() {
        let mut damaged = whole.clone();
        damaged[at] = [0, 0xff, 0x7f][round % 3];
        fs::write(&library.path, damaged).unwrap();
        assert_eq!(
            profile_of(&library.path, None, Options::new(), &label)
                .view(0)
                .samples(),
            1
        );
    }
}
