//! Event strings, and each source of events against the real kernel.

#![cfg(target_os = "linux")]

mod perf;
mod pmus;
mod probes;
mod round_trip;
mod strings;
mod tracepoints;

use perfev::Builder;

/// The count of one event while `work` runs.
fn count(builder: &Builder, work: impl FnOnce()) -> u64 {
    let mut counter = builder.build().unwrap();
    counter.enable().unwrap();
    work();
    counter.disable().unwrap();
    counter.read().unwrap()
}

fn builder(text: &str) -> Builder {
    text.parse().unwrap()
}

/// Makes `times` calls of write(2), and no other system call.
fn writer() -> impl Fn(usize) {
    use std::io::Write;

    let null = std::fs::File::options()
        .write(true)
        .open("/dev/null")
        .unwrap();
    move |times| (0..times).for_each(|_| (&null).write_all(b"seven b").unwrap())
}
