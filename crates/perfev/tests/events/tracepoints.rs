use std::time::Duration;

use perfev::events::{EventList, Tracepoint, available};
use perfev::record::Endian;
use perfev::{Builder, ErrorKind, Group, Record, SampleFlag};
use perfev_testkit::{Isolated, Need, gettid, require};

use crate::{builder, writer};

#[test]
fn a_system_call_is_counted_in_a_group() {
    require!(Need::PerfEvents, Need::Tracefs);
    let write = writer();
    let mut group = Group::new().unwrap();
    let entered = group.add(&builder("syscalls:sys_enter_write")).unwrap();
    let left = group
        .add(&Builder::new(
            Tracepoint::with_name("syscalls/sys_exit_write").unwrap(),
        ))
        .unwrap();
    group.enable().unwrap();
    write(10);
    group.disable().unwrap();
    let counts = group.read().unwrap();
    assert_eq!((counts[&entered], counts[&left]), (10, 10));
}

#[test]
fn context_switches_are_sampled_with_default_options_and_decode() {
    require!(Need::KernelMode, Need::Tracefs, Need::Root);
    let switch = Tracepoint::with_name("sched:sched_switch").unwrap();
    let format = switch.format().unwrap();
    let mut sampler = Builder::new(switch)
        .sample(SampleFlag::RAW)
        .build_sampler(64 << 10)
        .unwrap();
    sampler.enable().unwrap();
    while sampler.events()[0].counter().read().unwrap() < 3 {
        std::thread::sleep(Duration::from_millis(2));
    }
    sampler.disable().unwrap();
    let mut leavers = Vec::new();
    for record in sampler.batch().records() {
        if let Record::Sample(sample) = record.unwrap() {
            let payload = format
                .decode(sample.raw_data().unwrap(), Endian::NATIVE)
                .unwrap();
            leavers.push(payload.get("prev_pid").unwrap().as_u64().unwrap());
        }
    }
    assert_eq!(
        leavers.len() as u64,
        sampler.events()[0].counter().read().unwrap()
    );
    // The payload has the id in the first namespace, which is ours only outside containers.
    let expected = if perfev_testkit::lab_guest().is_some() {
        gettid().into()
    } else {
        leavers[0]
    };
    assert!(
        leavers.iter().all(|&id| id == expected && id != 0),
        "{leavers:?}"
    );
}

#[test]
fn a_kernel_tracepoint_in_user_mode_alone_is_refused() {
    require!(Need::Tracefs);
    let error = builder("sched:sched_switch/period=1/u")
        .build_sampler(4096)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.reason().contains("only in the kernel"), "{error}");
}

#[test]
fn the_format_is_found_by_name_and_by_id() {
    require!(Need::Tracefs);
    let write = Tracepoint::with_name("syscalls:sys_enter_write").unwrap();
    let format = write.format().unwrap();
    assert_eq!(
        (format.name(), format.id()),
        ("sys_enter_write", write.id())
    );
    assert_eq!(Tracepoint::with_id(write.id()).format().unwrap(), format);

    let error = Tracepoint::with_name("syscalls:sys_enter_wrte").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnsupportedEvent);
    assert_eq!(
        error.hint(),
        Some("did you mean `syscalls:sys_enter_write`?")
    );
    assert_eq!(
        Tracepoint::with_name("sched:*").unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn a_wildcard_expands_to_all_that_is_listed() {
    require!(Need::Tracefs);
    let list: EventList = "*:*".parse().unwrap();
    let catalog = available();
    assert!(list.len() > 100);
    assert!(
        list.entries()
            .map(|entry| entry.name())
            .eq(catalog.matching("tracepoint").map(|event| event.name()))
    );
}

#[test]
fn a_user_who_cannot_read_tracefs_is_told_how_to() {
    require!(Need::Root, Need::Tracefs);
    Isolated::new().tracefs().ordinary_user().run(|| {
        let is_readable = std::fs::read("/sys/kernel/tracing/events/sched/sched_switch/id").is_ok();
        match "sched:sched_switch".parse::<EventList>() {
            Ok(_) => assert!(is_readable),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::PermissionDenied);
                assert!(error.hint().unwrap().contains("remount"), "{error}");
            }
        }
    });
}
