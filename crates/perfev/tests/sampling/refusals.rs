//! Samplers that cannot work say why, and leave nothing behind.

use std::fs::{self, File};

use perfev::events::{Event, Software};
use perfev::sample::ClockConverter;
use perfev::{Builder, Clock, Error, ErrorKind, Group, Sampler, Target};
use perfev_testkit::{Isolated, Limit, isolated, open_descriptors, require};

use crate::support::*;

/// This process's descriptors and perf mappings.
fn resources() -> (usize, usize) {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    (open_descriptors(), maps.matches("[perf_event]").count())
}

#[track_caller]
fn assert_says(error: Error, kind: ErrorKind, words: &[&str]) {
    let text = error.to_string();
    assert_eq!(error.kind(), kind, "{text}");
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn a_ring_above_the_locked_memory_limit_names_its_size_and_both_limits() {
    require!(OrdinaryUser, Paranoid(2));
    let confined = Isolated::new()
        .ordinary_user()
        .limit(Limit::LockedMemory, 64 << 10);
    confined.run(|| {
        let before = resources();
        let error = faults().build_sampler(1 << 30).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EPERM));
        let words = ["1073741824", "perf_event_mlock_kb", "RLIMIT_MEMLOCK (65536"];
        assert_says(error, ErrorKind::ResourceLimit, &words);
        assert_eq!(resources(), before);
    });
}

#[test]
fn the_default_rings_fit_the_default_limit_and_twice_their_size_does_not() {
    // As root, the isolated child is a user whose allowance no other test draws on.
    require!(Root, OrdinaryUser, Paranoid(2), TwoCpus);
    let confined = Isolated::new()
        .ordinary_user()
        .limit(Limit::LockedMemory, 0);
    confined.run(|| {
        let before = resources();
        let mut builder = Sampler::builder();
        builder.event(&faults()).target(Target::this_process());
        assert!(builder.build().is_ok_and(|_sampler| resources().1 >= 2));
        // The first ring fits, and has to be unmapped again.
        let error = builder.ring_bytes(1 << 20).build().unwrap_err();
        assert_says(error, ErrorKind::ResourceLimit, &["1048576"]);
        assert_eq!(resources(), before);
    });
}

#[test]
fn running_out_of_descriptors_at_any_step_leaves_nothing_open() {
    require!(PerfEvents);
    Isolated::new().limit(Limit::OpenFiles, 64).run(|| {
        let worker = Worker::new();
        let mut builder = Sampler::builder();
        builder
            .event(faults().comm(true).enabled(true))
            .event(&minor_faults())
            .ring_bytes(0);
        builder.target(Target::this_process().on([perfev_testkit::allowed_cpus()[0]]));
        let before = resources();
        let opens_with = |free: &usize| {
            let mut fillers: Vec<_> = (0..).map_while(|_| File::open("/").ok()).collect();
            fillers.truncate(fillers.len() - free);
            let result = builder.build().map(drop);
            drop(fillers);
            assert_eq!(resources(), before);
            let check = |error| assert_says(error, ErrorKind::ResourceLimit, &[]);
            result.map_err(check).is_ok()
        };
        assert!((0..32).find(opens_with).unwrap() > 6);
        drop(worker);
    });
}

#[test]
fn a_later_event_or_thread_that_fails_takes_the_earlier_rings_along() {
    require!(PerfEvents);
    isolated(|| {
        let before = resources();
        let mut unknown = Builder::new(Event::new(perfev_sys::PERF_TYPE_SOFTWARE, 999));
        let error = Sampler::builder()
            .event(&faults())
            .event(unknown.sample_period(1))
            .build();
        assert_says(error.unwrap_err(), ErrorKind::UnsupportedEvent, &[]);

        let half_gone = Target::threads([perfev_testkit::gettid(), 1 << 30]);
        let error = faults()
            .target(half_gone)
            .build_flight_recorder(0)
            .unwrap_err();
        assert_says(error, ErrorKind::TargetNotFound, &["1073741824"]);
        assert_eq!(resources(), before);
    });
}

#[test]
fn a_seccomp_filter_that_denies_the_call_is_named() {
    require!(PerfEvents);
    for errno in [libc::EPERM, libc::EACCES, libc::ENOSYS] {
        Isolated::new().fail_perf_event_open(errno).run(|| {
            let before = resources();
            for target in [Target::this_thread(), Target::this_process()] {
                let mut builder = faults();
                builder.target(target);
                for error in [
                    builder.build_sampler(0).unwrap_err(),
                    builder.build_flight_recorder(0).unwrap_err(),
                    ClockConverter::measure(None, Clock::REALTIME).unwrap_err(),
                ] {
                    assert_eq!(error.raw_os_error(), Some(errno));
                    assert_says(error, ErrorKind::PermissionDenied, &["seccomp"]);
                }
            }
            assert_eq!(resources(), before);
        });
    }
}

#[test]
fn sizes_past_their_limits_are_refused_without_the_memory_for_them() {
    require!(PerfEvents);
    Isolated::new()
        .limit(Limit::AddressSpace, 512 << 20)
        .run(|| {
            use ErrorKind::{GroupTooLarge, InvalidInput, ResourceLimit};

            let before = resources();
            let of = |event: &Builder| Sampler::builder().event(event).clone();
            let plain = || of(&faults());
            let members = vec![Builder::new(Software::DUMMY); Group::MAX_EVENTS + 1];
            for (builder, kind, word) in [
                (
                    &*plain().ring_bytes((1 << 30) + 1),
                    ResourceLimit,
                    "1073741824",
                ),
                // This one is within the limit, but cannot be mapped.
                (plain().ring_bytes(1 << 30), ResourceLimit, "1073741824"),
                (plain().aux_bytes(usize::MAX), ResourceLimit, "1073741824"),
                (
                    plain().aux_snapshot_bytes(usize::MAX),
                    ResourceLimit,
                    "1073741824",
                ),
                (plain().group(&members), GroupTooLarge, "limit"),
                (
                    &of(faults().sample_stack_user(65_536)),
                    InvalidInput,
                    "65,528",
                ),
                (
                    &of(faults().sample_stack_user(u32::MAX)),
                    InvalidInput,
                    "65,528",
                ),
                (
                    &of(faults().wakeup_watermark(1 << 31)),
                    InvalidInput,
                    "wakeup_watermark",
                ),
                (&of(faults().sample_period(u64::MAX)), InvalidInput, "2^63"),
                (
                    &of(faults().sample_frequency(1 << 40)),
                    InvalidInput,
                    "max_sample_rate",
                ),
            ] {
                assert_says(builder.build().unwrap_err(), kind, &[word]);
            }
            for bytes in [1 << 30, usize::MAX] {
                let error = faults().build_flight_recorder(bytes).unwrap_err();
                assert_says(error, ResourceLimit, &["1073741824"]);
            }
            assert_eq!(resources(), before);
        });
}

#[test]
fn an_event_without_an_aux_area_is_refused_one() {
    require!(PerfEvents);
    isolated(|| {
        let before = resources();
        let mut builder = Sampler::builder();
        builder.event(&faults()).ring_bytes(0);
        let mut plain = builder.build().unwrap();
        let error = plain.read_aux(|_| ()).unwrap_err();
        assert_says(error, ErrorKind::InvalidInput, &["aux_bytes"]);
        let error = plain.snapshot_aux(|_| ()).unwrap_err();
        assert_says(error, ErrorKind::InvalidInput, &["aux_snapshot_bytes"]);
        drop(plain);

        let error = builder.aux_bytes(1).build().unwrap_err();
        assert_says(
            error,
            ErrorKind::Unsupported,
            &["page-faults", "no AUX area"],
        );
        let error = builder.aux_snapshot_bytes(1).build().unwrap_err();
        assert_says(error, ErrorKind::Unsupported, &["no AUX area"]);
        let error = builder.build_flight_recorder().unwrap_err();
        assert_says(error, ErrorKind::InvalidInput, &["AUX"]);
        assert_eq!(resources(), before);
    });
}

#[test]
fn settings_that_would_stay_silent_or_mislead_are_refused() {
    require!(PerfEvents);
    let refuses = |events: &[&Builder], words: &[&str]| {
        let mut builder = Sampler::builder();
        events.iter().for_each(|event| _ = builder.event(event));
        let error = builder.ring_bytes(64 << 10).build().unwrap_err();
        assert_says(error, ErrorKind::InvalidInput, words);
    };
    refuses(&[], &["no events"]);
    refuses(&[&faults(), &faults()], &["page-faults", "twice"]);
    refuses(
        &[&Builder::new(Software::CPU_CLOCK)],
        &["cpu-clock", "sample_period"],
    );
    refuses(
        &[faults().wakeup_watermark(65_528)],
        &["wakeup_watermark", "65536"],
    );
    refuses(
        &[faults().wakeup_events(5), faults().wakeup_watermark(64)],
        &["first"],
    );
    refuses(
        &[faults().sample_stack_user(65_528)],
        &["65528", "larger ring"],
    );
    let clocks = [Clock::MONOTONIC, Clock::BOOTTIME].map(|clock| faults().clockid(clock).clone());
    refuses(&[&clocks[0], &clocks[1]], &["clock"]);
    let targets = [1, 2].map(|tid| faults().target(Target::thread(tid)).clone());
    refuses(&[&targets[0], &targets[1]], &["thread 1", "thread 2"]);

    let error = faults().build_sampler(usize::MAX).unwrap_err();
    assert_says(error, ErrorKind::ResourceLimit, &["1073741824"]);
    let mut timeless = Builder::new(Software::PAGE_FAULTS);
    let mut sampler = timeless.sample_period(1).build_sampler(0).unwrap();
    assert_says(
        sampler.merged().unwrap_err(),
        ErrorKind::InvalidInput,
        &["TIME"],
    );
}
