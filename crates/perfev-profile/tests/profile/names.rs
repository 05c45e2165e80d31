//! Functions that have no symbol, or share their name.

use std::fs;

use perfev_profile::{Options, Profile};
use perfev_testkit::{Need, require};

use crate::support::{Library, Recording};

/// A sample at each offset.
fn profile(library: &Library, offsets: &[u64]) -> Profile {
    let mut recording = Recording::new(Options::new().arch(None));
    recording.map(0, 0x10_0000, 0, library.path.to_str().unwrap());
    for &offset in offsets {
        recording.sample(1, &[offset]);
    }
    recording.finish()
}

fn rows(library: &Library, offsets: &[u64]) -> Vec<(String, u64)> {
    let profile = profile(library, offsets);
    let functions = profile.view(0).functions();
    let mut rows = Vec::from_iter(
        functions
            .iter()
            .map(|row| (row.name.to_owned(), row.cost.own)),
    );
    rows.sort();
    rows
}

fn names(library: &Library, offsets: &[u64]) -> Vec<String> {
    rows(library, offsets)
        .into_iter()
        .map(|row| row.0)
        .collect()
}

/// The addresses of the symbols that `nm` lists with this in their name.
fn offsets(library: &Library, part: &str) -> Vec<u64> {
    let listing = library.tool("nm", &["-n", "lib.so"]);
    let lines = listing.lines().filter(|line| line.contains(part));
    lines
        .map(|line| u64::from_str_radix(&line[..16], 16).unwrap())
        .collect()
}

#[test]
fn static_functions_of_one_name_are_told_apart_by_file_or_else_by_address() {
    require!(Need::Tool("gcc"));
    const UNIT: &str = "static __attribute__((used)) int helper(int n) { return n * n; }";
    let others = tempfile::tempdir().unwrap();
    let paths = ["b.c", "source.c"].map(|name| others.path().join(name));
    paths.iter().for_each(|path| fs::write(path, UNIT).unwrap());
    let library = Library::build_with(
        "gcc",
        UNIT,
        &paths.each_ref().map(|path| path.to_str().unwrap()),
    );
    let [first, second, third] = offsets(&library, "helper")[..] else {
        panic!("not three helpers");
    };
    assert_eq!(rows(&library, &[first, first + 1]), [("helper".into(), 2)]);
    assert_eq!(
        rows(&library, &[first, first + 1, second]),
        [("helper (b.c)".into(), 1), ("helper (source.c)".into(), 2)]
    );
    assert_eq!(
        names(&library, &[first, third]),
        [first, third].map(|start| format!("helper ({start:#x})"))
    );
    let both = profile(&library, &[first, second]);
    let mut frames = both
        .view(0)
        .stacks()
        .flat_map(|stack| stack.frames())
        .collect::<Vec<_>>()
        .into_iter();
    assert!(frames.all(|frame| frame.plain_function() == "helper"));
}

#[test]
fn overloads_are_told_apart_by_their_parameters() {
    require!(Need::Tool("g++"));
    let source = "int area(int n) { return n * n; } double area(double r) { return 3 * r * r; }";
    let library = Library::build("g++", source);
    assert_eq!(
        names(&library, &offsets(&library, "area")),
        ["area(double)", "area(int)"]
    );
}

#[test]
fn instances_of_a_rust_function_are_told_apart_by_their_hash_but_its_copies_are_one() {
    require!(Need::Tool("gcc"));
    let symbols = [
        "1111111111111111E",
        "1111111111111111E.llvm.7",
        "2222222222222222E",
    ];
    let source = symbols.iter().enumerate().map(|(n, end)| {
        format!(
            r#"int f{n}(int) __asm__("_ZN3app3run17h{end}"); int f{n}(int x) {{ return x + {n}; }}"#
        )
    });
    let library = Library::build("gcc", &source.collect::<String>());
    let all = offsets(&library, "3run");
    assert_eq!(rows(&library, &all[..2]), [("app::run".into(), 2)]);
    assert_eq!(
        rows(&library, &all),
        [
            ("app::run::h1111111111111111".into(), 2),
            ("app::run::h2222222222222222".into(), 1)
        ]
    );
}

#[test]
fn a_stripped_binary_has_a_row_for_each_unwind_range() {
    require!(Need::Tool("gcc"), Need::Tool("objcopy"));
    // The exported label has no size, and must not claim the functions after it.
    let source = r#"__asm__(".text; .globl label; label: nop");
        static __attribute__((used)) int one(int n) { return n * n + 7; }
        static __attribute__((used)) int two(int n) { return n * n + 9; }"#;
    let library = Library::build("gcc", source);
    let (one, two) = (library.offset("one"), library.offset("two"));
    library.tool("objcopy", &["--strip-all", "lib.so"]);
    assert_eq!(
        rows(&library, &[one, one + 1, one + 3, two + 1, two + 2]),
        [
            (format!("lib.so+{one:#x}"), 3),
            (format!("lib.so+{two:#x}"), 2)
        ]
    );
}

/// objdump is the reference: every instruction of a stub has the name that it gives the stub.
fn check_stubs(prefix: &str, flags: &[&str]) {
    let source = "void first(void), second(void), third(void); void *volatile taken;
        void call(void) { first(); second(); third(); taken = third; }";
    let library = Library::build_with(&format!("{prefix}gcc"), source, flags);
    let listing = library.tool(&format!("{prefix}objdump"), &["-d", "lib.so"]);
    let mut stubs = 0;
    for block in listing.split("\n\n") {
        let mut lines = block.lines();
        let label = lines.next().and_then(|line| line.split(['<', '>']).nth(1));
        if let Some(name) = label.filter(|name| name.ends_with("@plt")) {
            let addresses = lines.map(|line| line.split(':').next().unwrap().trim());
            let addresses = addresses.map(|digits| u64::from_str_radix(digits, 16).unwrap());
            assert_eq!(
                names(&library, &Vec::from_iter(addresses)),
                [name],
                "{flags:?}"
            );
            stubs += 1;
        }
    }
    assert_eq!(stubs, 3, "{listing}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn plt_stubs_are_named_on_x86() {
    require!(Need::Tool("gcc"), Need::Tool("objdump"));
    for flags in [
        &[][..],
        &["-Wl,-z,now", "-s"],
        &["-Wl,-z,ibtplt"],
        &["-m32"],
    ] {
        check_stubs("", flags);
    }
}

#[test]
fn plt_stubs_are_named_on_aarch64() {
    require!(Need::Tool("aarch64-linux-gnu-gcc"));
    for flags in [&[][..], &["-mbranch-protection=standard", "-Wl,-z,pac-plt"]] {
        check_stubs("aarch64-linux-gnu-", flags);
    }
}
