//! Names and stacks of real programs, from `record` to `report`.

mod archive;
mod cache;
mod running;
mod stacks;

use std::fs;

use crate::report::fixtures::{Bench, PERFEV};

/// Spends its time in `main`, `middle` and `leaf`: as many rounds as its argument says.
const CHAIN: &str = "#include <stdlib.h>
    volatile unsigned long sink;
    __attribute__((noinline)) void leaf(long n) { for (long i = 0; i < n; i++) sink += i; }
    __attribute__((noinline)) void middle(long n) { leaf(n); sink++; }
    int main(int c, char **v) { middle(c > 1 ? atol(v[1]) : 60000000); sink++; }";

fn build(bench: &Bench, name: &str, source: &str, flags: &str) {
    fs::write(bench.path("source.c"), source).unwrap();
    bench.run(
        "gcc",
        &format!("-O1 -w -Wl,--build-id source.c -o {name} {flags}"),
    );
}

/// The folded stacks, the heaviest first.
fn stacks(bench: &Bench, arguments: &str) -> Vec<String> {
    let folded = bench.run(PERFEV, &format!("report --format folded {arguments}"));
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.parse::<u64>().unwrap()));
    lines.iter().map(|(stack, _)| (*stack).to_owned()).collect()
}

#[track_caller]
fn assert_hottest(bench: &Bench, arguments: &str, end: &str) {
    let stacks = stacks(bench, arguments);
    let hottest = &stacks[0];
    assert!(
        hottest.ends_with(end) && !hottest.contains("[cut]"),
        "{stacks:#?}"
    );
}

/// No frame may be named after the other build's `leaf`. Returns whether this build's is named.
#[track_caller]
fn has_right_names(bench: &Bench, arguments: &str) -> bool {
    let stacks = stacks(bench, arguments);
    assert!(
        stacks.iter().all(|stack| !stack.contains("lief")),
        "{stacks:#?}"
    );
    stacks[0].ends_with(";leaf")
}

/// Makes a build that differs from [`CHAIN`]'s in nothing but one name and its id. GNU ld leaves
/// the names out of the ids that it makes.
const OTHER: &str = "-Dleaf=lief -Wl,--build-id=0x0123456789abcdef";

/// Generates a function, names it in its own `/tmp`, and spends its time there.
#[cfg(target_arch = "x86_64")]
const JIT: &str = r#"#include <stdio.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    void leaf(long n) {
        void *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6); /* dec rdi; jnz; ret */
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%lx\t6\tjitted\n", code);
        fclose(map);
        ((void (*)(long))code)(4 * n);
    }
    void middle(long n) { leaf(n); }
    int main(void) { middle(60000000); printf("/tmp/perf-%d.map", getpid()); }"#;
