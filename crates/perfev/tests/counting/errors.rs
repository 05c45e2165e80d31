//! Refusals name the cause and the fix.

use perfev::events::{Breakpoint, Hardware, Raw, Software};
use perfev::{Builder, Error, ErrorKind, Group, SampleFlag, Target};
use perfev_testkit::{Feature, Isolated, Limit, Paranoid, needs_met, open_descriptors, require};

use crate::support::{Worker, faults, waiting_child};

#[track_caller]
fn refused(builder: &Builder, kind: ErrorKind, words: &[&str]) -> Error {
    let error = builder.build().unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(
        error.hint().is_some() && words.iter().all(|word| error.to_string().contains(word)),
        "{error}"
    );
    error
}

#[test]
fn a_missing_pmu_is_named_with_an_event_to_try() {
    require!(NoHardwarePmu);
    for builder in [
        Builder::new(Hardware::CPU_CYCLES),
        Builder::new(Raw::new(0xc0)),
    ] {
        let error = refused(
            &builder,
            ErrorKind::NoPmu,
            &["this thread", "no hardware PMU", "task-clock"],
        );
        assert_eq!(error.raw_os_error(), Some(libc::ENOENT));
        assert!(!error.to_string().contains("No such file"));
        assert_eq!(
            Group::new().unwrap().add(&builder).unwrap_err().kind(),
            ErrorKind::NoPmu
        );
    }
}

#[test]
fn context_switches_never_count_a_silent_zero() {
    let mut switches = Builder::new(Software::CONTEXT_SWITCHES);
    refused(
        switches.clone().exclude_kernel(true),
        ErrorKind::InvalidInput,
        &["only in the kernel"],
    );
    require!(OrdinaryUser, Paranoid(2));
    Isolated::new().ordinary_user().run(|| {
        refused(
            &switches,
            ErrorKind::PermissionDenied,
            &["context-switches", "kernel mode", "CAP_PERFMON"],
        );
        switches.event(Software::PAGE_FAULTS).build().unwrap();
    });
}

#[test]
fn a_denial_gives_the_level_the_one_needed_and_the_command() {
    require!(OrdinaryUser, Paranoid(2));
    Isolated::new().ordinary_user().run(|| {
        let denied = ErrorKind::PermissionDenied;
        let words = [
            "perf_event_paranoid is 2",
            "CAP_PERFMON",
            "sysctl kernel.perf_event_paranoid=1",
        ];
        assert_eq!(
            refused(faults().include_kernel(), denied, &words).raw_os_error(),
            Some(libc::EACCES)
        );
        refused(
            faults().any_pid(),
            denied,
            &["all CPUs", "sysctl kernel.perf_event_paranoid=0"],
        );
        refused(
            faults().namespaces(true),
            denied,
            &["namespace", "CAP_PERFMON"],
        );
        if std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/1").unwrap()) == 0 {
            refused(
                faults().observe_pid(1),
                denied,
                &["process 1", "another user"],
            );
        }
    });
}

#[test]
fn debians_level_three_is_explained() {
    require!(ChangeSysctl);
    let _level = Paranoid::set(3);
    Isolated::new().ordinary_user().run(|| {
        let words = [
            "perf_event_paranoid is 3",
            "CAP_SYS_ADMIN",
            "sysctl kernel.perf_event_paranoid=2",
        ];
        refused(&faults(), ErrorKind::PermissionDenied, &words);
        refused(
            faults().target(Target::this_process()),
            ErrorKind::PermissionDenied,
            &words,
        );
    });
}

#[test]
fn an_option_that_the_kernel_predates_is_named() {
    require!(PerfEvents);
    type Set = fn(&mut Builder) -> &mut Builder;
    let options: [(Feature, &str, Set); 7] = [
        (Feature::BuildId, "build_id", |b| b.build_id(true)),
        (Feature::RemoveOnExec, "remove_on_exec", |b| {
            b.remove_on_exec(true)
        }),
        (Feature::InheritThread, "inherit_thread", |b| {
            b.inherit(true).inherit_thread(true)
        }),
        (Feature::PageSizes, "DATA_PAGE_SIZE", |b| {
            b.sample(SampleFlag::DATA_PAGE_SIZE)
        }),
        (Feature::InheritedSampleRead, "READ with inherit", |b| {
            b.inherit(true).sample(SampleFlag::READ | SampleFlag::TID)
        }),
        (Feature::DeferredCallchains, "defer_callchain", |b| {
            b.defer_callchain(true)
        }),
        (Feature::Config3, "config3", |b| {
            b.attr_mut().set_config3(1);
            b
        }),
    ];
    for (feature, name, set) in options {
        // An option that the kernel does have must not get the blame.
        let mut builder = faults();
        set(builder.ksymbol(true));
        if perfev_testkit::Need::KernelLacks(feature).is_met() {
            refused(&builder, ErrorKind::Unsupported, &[name, "Linux"]);
        } else if needs_met(&[perfev_testkit::Need::KernelHas(feature)]) {
            builder.build().unwrap();
        }
    }
}

#[test]
fn an_option_that_the_event_lacks_is_named() {
    require!(PerfEvents);
    let any = perfev::SampleBranchFlag::ANY;
    refused(
        faults().sample_period(1).branch_sample_type(any),
        ErrorKind::Unsupported,
        &["branch_sample_type"],
    );
    refused(
        faults().clockid(perfev::Clock::new(2)),
        ErrorKind::Unsupported,
        &["clockid"],
    );
    refused(
        faults().sample_frequency(1 << 40),
        ErrorKind::InvalidInput,
        &["perf_event_max_sample_rate"],
    );
    refused(
        &Builder::new(Software(999)),
        ErrorKind::UnsupportedEvent,
        &["software/config=0x3e7/"],
    );
}

#[test]
fn contradictions_are_refused_before_the_kernel_is_asked() {
    for (builder, word) in [
        (faults().exclude_user(true), "include_kernel"),
        (faults().inherit_thread(true), "inherit"),
        (faults().any_pid().enable_on_exec(true), "never fires"),
        (
            faults().read_format(perfev::ReadFormat::from_bits_retain(1 << 40)),
            "ReadFormat",
        ),
        (faults().sigtrap(true).sample_period(1), "remove_on_exec"),
        (faults().sample(SampleFlag::STACK_USER), "sample_stack_user"),
        (faults().sample_stack_user(12), "multiple of 8"),
        (faults().sample(SampleFlag::REGS_USER), "sample_regs_user"),
        (
            faults().sample(SampleFlag::WEIGHT | SampleFlag::WEIGHT_STRUCT),
            "WEIGHT",
        ),
        (
            faults().event(Software::CPU_CLOCK).sample_period(9999),
            "10,000",
        ),
        (faults().target(Target::threads([])), "at least one id"),
        (faults().target(Target::this_thread().on([])), "empty"),
    ] {
        assert_eq!(
            refused(builder, ErrorKind::InvalidInput, &[word]).raw_os_error(),
            None
        );
    }
}

#[test]
fn a_target_that_is_gone_is_named() {
    require!(PerfEvents);
    let mut child = waiting_child(1);
    let pid = child.id();
    child.kill().unwrap();
    let is_zombie = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    while !(is_zombie().contains("zombie") && is_zombie().contains("Threads:\t1\n")) {
        std::thread::yield_now();
    }
    let check = |target| {
        refused(
            faults().target(target),
            ErrorKind::TargetNotFound,
            &[&pid.to_string()],
        )
    };
    check(Target::process(pid));
    child.wait().unwrap();
    for target in [
        Target::process(pid),
        Target::thread(pid),
        Target::processes([pid, std::process::id()]),
    ] {
        assert_eq!(check(target).raw_os_error(), Some(libc::ESRCH));
    }
    refused(
        faults().target(Target::thread(u32::MAX)),
        ErrorKind::TargetNotFound,
        &["4294967295"],
    );
    refused(
        faults().one_cpu(60_000),
        ErrorKind::TargetNotFound,
        &["CPU 60000"],
    );
}

#[test]
fn the_descriptor_limit_is_given_with_the_need_and_nothing_stays_open() {
    require!(PerfEvents);
    Isolated::new().limit(Limit::OpenFiles, 24).run(|| {
        let _workers: Vec<_> = (0..40).map(|_| Worker::start()).collect();
        let needed = format!(
            "{} descriptors",
            std::fs::read_dir("/proc/self/task").unwrap().count()
        );
        let before = open_descriptors();
        let error = refused(
            faults().target(Target::this_process()),
            ErrorKind::ResourceLimit,
            &[&needed, "RLIMIT_NOFILE is 24"],
        );
        assert_eq!(
            (error.raw_os_error(), open_descriptors()),
            (Some(libc::EMFILE), before)
        );
    });
}

#[test]
fn breakpoints_run_out_and_need_a_possible_length() {
    require!(Breakpoints);
    let cells = [0u64; 32];
    let watch = |cell: &u64, len| Builder::new(Breakpoint::write(&raw const *cell as u64, len));
    refused(
        &watch(&cells[0], 9),
        ErrorKind::UnsupportedEvent,
        &["length"],
    );
    let opened: Vec<_> = cells
        .iter()
        .map_while(|cell| watch(cell, 8).build().ok())
        .collect();
    refused(
        &watch(&cells[opened.len()], 8),
        ErrorKind::ResourceLimit,
        &["debug register"],
    );
}
