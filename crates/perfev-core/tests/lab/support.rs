//! Events and workloads that the modules share.

use std::fs;
use std::hint::black_box;

use perfev_core::{Attr, Descriptor, Reach, Scope};
use perfev_sys::{PERF_COUNT_SW_PAGE_FAULTS, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT};

/// The tracepoint that [`call_getppid`] fires. Nothing else in a test makes that call.
pub const GETPPID: &str = "syscalls/sys_enter_getppid";

pub fn call_getppid(times: u64) {
    for _ in 0..times {
        black_box(std::os::unix::process::parent_id());
    }
}

fn number_in(path: &str) -> u64 {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"));
    text.trim().parse().unwrap()
}

fn disabled(event_type: u32, config: u64) -> Attr {
    let mut attr = Attr::new(event_type, config);
    attr.set_disabled(true);
    attr
}

pub fn user_mode(event_type: u32, config: u64) -> Attr {
    let mut attr = disabled(event_type, config);
    attr.set_exclude_kernel(true).set_exclude_hv(true);
    attr
}

pub fn user_faults() -> Attr {
    user_mode(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS)
}

pub fn tracepoint(name: &str) -> Attr {
    disabled(
        PERF_TYPE_TRACEPOINT,
        number_in(&format!("/sys/kernel/tracing/events/{name}/id")),
    )
}

/// A kprobe, named, on the entry of `getppid`.
pub fn getppid_kprobe() -> Attr {
    let function = if cfg!(target_arch = "aarch64") {
        c"__arm64_sys_getppid"
    } else {
        c"__x64_sys_getppid"
    };
    let mut attr = disabled(
        number_in("/sys/bus/event_source/devices/kprobe/type") as u32,
        0,
    );
    attr.set_probe(Some(function.into()));
    attr
}

pub fn open(attr: &Attr) -> Descriptor {
    Descriptor::open(attr, Scope::this_thread(), None).unwrap()
}

/// The errno with which the kernel refuses an event, or `None` if it opens.
pub fn refusal(attr: &Attr, scope: Scope<'_>) -> Option<i32> {
    Descriptor::open(attr, scope, None)
        .err()
        .map(|error| error.raw_os_error().unwrap())
}

/// What each event counts while `work` runs.
pub fn counts(events: &[&Descriptor], work: impl FnOnce()) -> Vec<u64> {
    for event in events {
        event.reset(Reach::Event).unwrap();
        event.enable(Reach::Event).unwrap();
    }
    work();
    let stop_and_read = |event: &&Descriptor| {
        event.disable(Reach::Event).unwrap();
        let mut value = [0];
        assert_eq!(event.read(&mut value).unwrap(), 1);
        value[0]
    };
    events.iter().map(stop_and_read).collect()
}

/// The native-endian `u32` at `offset` in a record.
pub fn u32_at(record: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(record[offset..offset + 4].try_into().unwrap())
}
