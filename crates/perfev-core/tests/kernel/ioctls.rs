//! Opening, reading, and each ioctl.

use std::fs;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use perfev_core::{OpenStep, disable_owned_events, enable_owned_events};
use perfev_testkit::{allowed_cpus, isolated, pin_to_cpu, require};

use crate::bpf_program::TaskReporter;
use crate::*;

fn errno<T: std::fmt::Debug>(result: std::io::Result<T>) -> i32 {
    result.unwrap_err().raw_os_error().unwrap()
}

#[test]
fn an_event_counts_between_enable_and_disable_until_it_is_reset() {
    require!(PerfEvents);
    isolated(|| {
        let event = open(&faults());
        touch(&event, 1);
        event.reset(Reach::Event).unwrap();
        Pages::new(50).touch();
        assert_eq!(count(&event), 0);
        touch(&event, 100);
        assert_eq!(count(&event), 100);
    });
}

#[test]
fn the_group_reach_includes_members() {
    require!(PerfEvents);
    let leader = open(&faults());
    let member = Descriptor::open(&faults(), Scope::this_thread(), Some(&leader)).unwrap();
    touch(&leader, 10);
    assert_eq!(count(&member), 0);

    leader.enable(Reach::Group).unwrap();
    Pages::new(10).touch();
    leader.disable(Reach::Group).unwrap();
    let counted = count(&member);
    touch(&leader, 10);
    leader.reset(Reach::Event).unwrap();
    assert!(counted >= 10);
    assert_eq!((count(&leader), count(&member)), (0, counted));
    leader.reset(Reach::Group).unwrap();
    assert_eq!(count(&member), 0);
}

#[test]
fn a_thread_switches_all_the_events_that_it_opened() {
    require!(PerfEvents);
    let (events, pages) = ([open(&faults()), open(&faults())], Pages::new(20));
    enable_owned_events().unwrap();
    pages.touch();
    disable_owned_events().unwrap();
    Pages::new(100).touch();
    assert!(events.iter().all(|event| (20..100).contains(&count(event))));
}

#[test]
fn the_id_is_the_one_in_reads_and_a_short_buffer_is_refused() {
    require!(PerfEvents);
    let event = open(faults().set_read_format(sys::PERF_FORMAT_ID));
    let mut words = [0; 3];
    assert_eq!(event.read(&mut words).unwrap(), 2);
    assert_eq!(words, [0, event.id().unwrap(), 0]);
    assert_ne!(open(&faults()).id().unwrap(), words[1]);
    assert_eq!(errno(event.read(&mut [0])), libc::ENOSPC);
}

#[test]
fn a_descriptor_is_closed_on_exec() {
    require!(PerfEvents);
    let event = open(&faults());
    // SAFETY: takes no pointer.
    let flags = unsafe { libc::fcntl(event.as_raw_fd(), libc::F_GETFD) };
    assert_eq!(flags, libc::FD_CLOEXEC);
}

#[test]
fn an_id_that_would_turn_negative_does_not_come_to_mean_all() {
    require!(PerfEvents);
    let beyond = [
        (Scope::thread(u32::MAX).on_cpu(0), libc::ESRCH),
        (Scope::this_thread().on_cpu(u32::MAX), libc::EINVAL),
    ];
    for (scope, errno) in beyond {
        let error = Descriptor::open(&faults(), scope, None).unwrap_err();
        assert_eq!(
            (error.step(), error.raw_os_error()),
            (OpenStep::Open, Some(errno))
        );
    }
}

#[test]
fn a_kernel_that_lacks_a_field_tells_its_attr_size() {
    require!(PerfEvents, KernelLacks(perfev_testkit::Feature::Config4));
    let error = Descriptor::open(faults().set_config4(1), Scope::this_thread(), None).unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::E2BIG));
    assert!((112..=136).contains(&error.kernel_attr_size().unwrap()));
}

#[test]
fn refresh_enables_for_that_many_overflows() {
    require!(PerfEvents);
    let (mut ring, pages) = (ring(&faults(), 1), Pages::new(100));
    ring.descriptor().refresh(17).unwrap();
    pages.touch();
    assert_eq!(drain(&mut ring).len(), 17);
    for limitless in [0, 1 << 31] {
        assert!(ring.descriptor().refresh(limitless).is_err());
    }
}

#[test]
fn a_new_period_spaces_the_samples() {
    require!(PerfEvents);
    let mut ring = ring(faults().set_sample_period(3), 1);
    ring.descriptor().set_period(20).unwrap();
    let pages = touch(ring.descriptor(), 200);
    let sampled = page_numbers(&pages, drain(&mut ring));
    assert!((9..=12).contains(&sampled.len()));
    assert!(sampled[2..].windows(2).all(|pair| pair[1] - pair[0] == 20));
    assert_eq!(errno(ring.descriptor().set_period(0)), libc::EINVAL);
}

#[test]
fn records_go_to_anothers_ring_until_they_are_sent_to_none() {
    require!(PerfEvents);
    let (mut ring, other) = (ring(&faults(), 1), open(&faults()));
    other.set_output(Some(ring.descriptor())).unwrap();
    let pages = touch(&other, 10);
    assert!(page_numbers(&pages, drain(&mut ring)).into_iter().eq(0..10));

    other.set_output(None).unwrap();
    touch(&other, 10);
    assert_eq!(ring.unread_bytes(), 0);
    // The tail of a ring that we lend from must stay in charge of it.
    assert!(ring.descriptor().set_output(None).is_err());
}

#[test]
fn a_pause_is_announced_as_a_loss() {
    require!(PerfEvents);
    let mut ring = ring(&faults(), 1);
    ring.descriptor().pause_output(true).unwrap();
    touch(ring.descriptor(), 30);
    let missed = count(ring.descriptor());
    assert!(missed >= 30 && ring.unread_bytes() == 0);

    ring.descriptor().pause_output(false).unwrap();
    touch(ring.descriptor(), 1);
    let first = &drain(&mut ring)[0];
    assert_eq!(
        (kind(first), word(first, 2)),
        (sys::PERF_RECORD_LOST, missed)
    );
}

#[test]
fn modified_attributes_move_a_watchpoint() {
    require!(Breakpoints);
    const WRITE: u32 = 2;
    let [old, new] = &[const { AtomicU64::new(0) }; 2];
    let mut attr = Attr::new(sys::PERF_TYPE_BREAKPOINT, 0);
    attr.set_exclude_kernel(true)
        .set_exclude_hv(true)
        .set_bp_type(WRITE)
        .set_config2(8);
    let writes = open(attr.set_config1(old.as_ptr() as u64));
    writes
        .modify_attributes(attr.set_config1(new.as_ptr() as u64))
        .unwrap();
    old.store(1, SeqCst);
    (0..5).for_each(|_| new.store(1, SeqCst));
    assert_eq!(count(&writes), 5);
    assert_eq!(
        errno(writes.modify_attributes(attr.set_pinned(true))),
        libc::EINVAL
    );
}

fn renames() -> Descriptor {
    let id = fs::read_to_string("/sys/kernel/tracing/events/task/task_rename/id").unwrap();
    open(&Attr::new(
        sys::PERF_TYPE_TRACEPOINT,
        id.trim().parse().unwrap(),
    ))
}

fn rename(name: &str) {
    fs::write("/proc/thread-self/comm", name).unwrap();
}

#[test]
fn a_filter_selects_hits() {
    require!(Tracefs);
    let event = renames();
    assert_eq!(errno(event.set_filter(c"no_such_field == 1")), libc::EINVAL);
    event.set_filter(c"newcomm == \"b\"").unwrap();
    ["a", "b", "c", "b"].into_iter().for_each(rename);
    assert_eq!(count(&event), 2);
}

#[test]
fn an_attached_program_is_listed_and_runs() {
    require!(Bpf, Tracefs);
    let (program, event, cpu) = (TaskReporter::load(), renames(), allowed_cpus()[0]);
    pin_to_cpu(cpu);
    let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_BPF_OUTPUT);
    attr.set_sample_type(sys::PERF_SAMPLE_RAW)
        .set_sample_period(1);
    let mut output = Ring::open(&attr, Scope::cpu(cpu), None, size(1)).unwrap();
    program.send_to(cpu, &**output.descriptor());

    event.set_bpf(&program).unwrap();
    assert_eq!(event.query_bpf().unwrap(), [program.id()]);
    ["a", "b", "c"].into_iter().for_each(rename);
    assert_eq!(drain(&mut output).len(), 3);
}
