//! DWARF and symbols that a build has compressed, or moved out of the binary.

use std::fs;

use perfev_profile::{Options, WarningKind};
use perfev_testkit::{Need, require};

use crate::binaries::NAMED;
use crate::support::{Library, profile_of, warning_kinds};
use crate::symbols::{SOURCE, described};

fn at(library: &Library, offset: u64) -> (Vec<String>, Vec<WarningKind>) {
    let profile = profile_of(&library.path, None, Options::new(), &[offset]);
    (described(&profile), warning_kinds(&profile))
}

#[track_caller]
fn assert_whole(library: &Library, offset: u64) {
    assert_eq!(
        at(library, offset),
        (NAMED.map(String::from).into(), vec![])
    );
}

#[track_caller]
fn assert_warns(library: &Library, offset: u64, kind: WarningKind) {
    let (frames, warnings) = at(library, offset);
    assert!(frames.last().unwrap().starts_with("outer"), "{frames:?}");
    assert_eq!(warnings, [kind]);
}

#[test]
fn compressed_sections_are_read() {
    require!(Need::Tool("gcc"), Need::Tool("objcopy"));
    // Enough to be worth compressing.
    let more = (0..200).map(|n| format!("int variable_number_{n};"));
    let source = format!("{SOURCE}{}", more.collect::<String>());
    for kind in ["zlib-gabi", "zlib-gnu", "zstd"] {
        let library = Library::build("gcc", &source);
        if !library.tool("objcopy", &["--help"]).contains(kind) {
            continue;
        }
        let before = fs::metadata(&library.path).unwrap().len();
        let option = format!("--compress-debug-sections={kind}");
        library.tool("objcopy", &[&option, "lib.so"]);
        assert!(fs::metadata(&library.path).unwrap().len() < before);
        assert_whole(&library, library.offset("label"));
    }
}

#[test]
fn what_dwz_moved_is_read_or_missed_aloud() {
    require!(Need::Tool("gcc"), Need::Tool("dwz"));
    for form in [&["-M", "common"][..], &[], &["--dwarf-5"]] {
        let library = Library::build("gcc", SOURCE);
        let (label, common) = (library.offset("label"), library.dir.path().join("common"));
        fs::copy(&library.path, library.dir.path().join("twin.so")).unwrap();
        let files = ["-m", common.to_str().unwrap(), "lib.so", "twin.so"];
        library.tool("dwz", &[form, &files].concat());
        assert_whole(&library, label);
        fs::remove_file(common).unwrap();
        assert_warns(&library, label, WarningKind::Missing);
    }
}

#[test]
fn split_dwarf_is_read_unless_it_is_another_builds() {
    require!(Need::Tool("gcc"));
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let flags = [version, "-gsplit-dwarf"];
        let library = Library::build_with("gcc", SOURCE, &flags);
        let label = library.offset("label");
        assert_whole(&library, label);

        fs::write(
            library.dir.path().join("source.c"),
            SOURCE.replace("inner", "never_ran"),
        )
        .unwrap();
        let again = [
            "-g", "-shared", "source.c", "-dumpdir", "lib.so-", "-o", "other.so",
        ];
        library.tool("gcc", &[&flags[..], &again].concat());
        assert_warns(&library, label, WarningKind::Missing);
    }
}

#[test]
fn a_package_of_split_dwarf_is_read() {
    require!(Need::Tool("gcc"), Need::Tool("dwp"));
    let library = Library::build_with("gcc", SOURCE, &["-gdwarf-4", "-gsplit-dwarf"]);
    library.tool("dwp", &["-e", "lib.so"]);
    library.tool("sh", &["-c", "rm *.dwo"]);
    assert_whole(&library, library.offset("label"));
}

#[test]
fn mini_debug_info_names_a_stripped_binary() {
    require!(Need::Tool("gcc"), Need::Tool("objcopy"), Need::Tool("xz"));
    let library = Library::build("gcc", SOURCE);
    let label = library.offset("label");
    let script = "objcopy --only-keep-debug lib.so mini && objcopy -S --keep-symbol=outer mini && xz mini \
        && objcopy -S --add-section .gnu_debugdata=mini.xz lib.so";
    library.tool("sh", &["-c", script]);
    assert_eq!(at(&library, label), (vec!["outer".into()], vec![]));

    library.tool(
        "objcopy",
        &["--update-section", ".gnu_debugdata=source.c", "lib.so"],
    );
    assert_eq!(at(&library, label).1, [WarningKind::Unreadable]);
}

#[test]
fn without_a_build_id_a_debug_link_is_checked_by_its_checksum() {
    require!(Need::Tool("gcc"), Need::Tool("objcopy"));
    let library = Library::build_with("gcc", SOURCE, &["-Wl,--build-id=none"]);
    let label = library.offset("label");
    let script = "objcopy --only-keep-debug lib.so lib.debug \
        && objcopy --strip-debug --add-gnu-debuglink=lib.debug lib.so";
    library.tool("sh", &["-c", script]);
    assert_whole(&library, label);
    library.tool("objcopy", &["--redefine-sym", "outer=other", "lib.debug"]);
    assert_warns(&library, label, WarningKind::Stripped);
}
