use std::ffi::CString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use perfev_core::{Descriptor, Reach, Ring, RingSize, Scope};
use perfev_sys::{PERF_FORMAT_GROUP, PERF_RECORD_SAMPLE, PERF_SAMPLE_RAW};
use perfev_testkit::{Need, gettid, require};

use crate::support::{GETPPID, call_getppid, counts, open, tracepoint, u32_at};

const WRITE: &str = "syscalls/sys_enter_write";

fn write_times(mut file: &File, times: usize) {
    for _ in 0..times {
        file.write_all(b"x").unwrap();
    }
}

#[test]
fn a_tracepoint_counts_each_call() {
    require!(Need::Tracefs);
    assert_eq!(
        counts(&[&open(&tracepoint(GETPPID))], || call_getppid(37)),
        [37]
    );
}

#[test]
fn tracepoints_count_side_by_side_in_a_group() {
    require!(Need::Tracefs);
    let null = File::create("/dev/null").unwrap();
    let leader = open(tracepoint(GETPPID).set_read_format(PERF_FORMAT_GROUP));
    let _member = Descriptor::open(
        tracepoint(WRITE).set_disabled(false),
        Scope::this_thread(),
        Some(&leader),
    )
    .unwrap();

    leader.enable(Reach::Event).unwrap();
    call_getppid(37);
    write_times(&null, 10);
    leader.disable(Reach::Event).unwrap();

    let mut words = [0; 3];
    leader.read(&mut words).unwrap();
    assert_eq!(words, [2, 37, 10]);
}

#[test]
fn a_filter_keeps_only_matching_hits() {
    require!(Need::Tracefs);
    let [watched, other] = [(); 2].map(|()| File::create("/dev/null").unwrap());
    let writes = open(&tracepoint(WRITE));
    let error = writes.set_filter(c"no_such_field == 1").unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::EINVAL));

    writes
        .set_filter(&CString::new(format!("fd == {}", watched.as_raw_fd())).unwrap())
        .unwrap();
    let counted = counts(&[&writes], || {
        write_times(&watched, 10);
        write_times(&other, 5);
    });
    assert_eq!(counted, [10]);
}

#[test]
fn each_hit_delivers_its_payload_through_the_ring() {
    require!(Need::Tracefs);
    // The header and the payload's size come first, then `common_type` and, 4 on, `common_pid`.
    const PAYLOAD: usize = 12;
    let mut attr = tracepoint(GETPPID);
    attr.set_sample_period(1).set_sample_type(PERF_SAMPLE_RAW);
    let size = RingSize::at_least(4096).unwrap();
    let mut ring = Ring::open(&attr, Scope::this_thread(), None, size).unwrap();
    assert_eq!(counts(&[ring.descriptor()], || call_getppid(37)), [37]);

    let mut batch = ring.batch();
    let hits = batch.records().map(Result::unwrap).map(|record| {
        let id = u16::from_ne_bytes([record[PAYLOAD], record[PAYLOAD + 1]]);
        (
            u32_at(record, 0),
            u64::from(id),
            u32_at(record, PAYLOAD + 4),
        )
    });
    let hits: Vec<_> = hits.collect();
    // A payload's pid is the machine's, which differs from ours inside a container.
    let pid = if perfev_testkit::lab_guest().is_some() {
        gettid()
    } else {
        hits[0].2
    };
    assert_eq!(hits, [(PERF_RECORD_SAMPLE, attr.config(), pid); 37]);
}
