//! The kit is judged by the kernel's own accounting, and by running this executable again.

#![cfg(target_os = "linux")]

use std::process::{Command, Output};

use perfev_testkit::{
    Feature, Isolated, Limit, Need, Pages, allowed_cpus, also_run_with, is_root, isolated,
    lab_guest, pin_to_cpu, require,
};

fn minor_faults() -> i64 {
    // SAFETY: all zeroes is a valid rusage, which the call fills.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage.ru_minflt as _
    }
}

fn run_subject(name: &str, promises: &str) -> Output {
    Command::new(std::env::current_exe().unwrap())
        .args([name, "--exact", "--ignored"])
        .env("PERFEV_LAB_SUPPLIES", promises)
        .env_remove("PERFEV_JOURNAL")
        .output()
        .unwrap()
}

#[test]
#[ignore = "the subject of other tests"]
fn subject_with_an_unmet_need() -> std::io::Result<()> {
    require!(Need::Tool("no-such-tool"));
    panic!("ran without its need");
}

#[test]
#[ignore = "the subject of other tests"]
fn subject_whose_second_body_fails() {
    isolated(|| ());
    isolated(|| panic!("the second body"));
}

#[test]
#[ignore = "the subject of other tests"]
fn subject_with_needs_in_a_helper_and_in_an_isolated_body() {
    let helper = || require!(Tool("sh"), Tool("no-such-tool"));
    helper();
    let without_files = Isolated::new().ordinary_user().limit(Limit::FileSize, 0);
    without_files.run(|| also_run_with(Need::Guest("none")));
}

#[test]
fn the_journal_has_every_need_wherever_it_was_asked_for() {
    let name = "subject_with_needs_in_a_helper_and_in_an_isolated_body";
    let directory = format!(
        "{}/journal-{}",
        env!("CARGO_TARGET_TMPDIR"),
        std::process::id()
    );
    std::fs::create_dir_all(&directory).unwrap();
    let mut subject = Command::new(std::env::current_exe().unwrap());
    subject.args([name, "--exact", "--ignored"]);
    subject.envs([("PERFEV_JOURNAL", &*directory), ("CARGO_PKG_NAME", "kit")]);
    assert!(subject.output().unwrap().status.success());
    let journal = std::fs::read_to_string(format!("{directory}/needs")).unwrap();
    std::fs::remove_dir_all(directory).unwrap();
    for needs in [
        "Tool(\"sh\") Tool(\"no-such-tool\")\tTool(\"no-such-tool\")",
        "Guest(\"none\")\tGuest(\"none\")",
    ] {
        let line = format!("{needs}\tkit\ttest\ttestkit\t{name}\n");
        assert!(journal.contains(&line), "{journal}");
    }
}

#[test]
fn a_skip_is_printed_despite_capture() {
    let output = run_subject("subject_with_an_unmet_need", "");
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "SKIPPED subject_with_an_unmet_need: needs Tool(\"no-such-tool\"): \
         no-such-tool is not on PATH\n"
    );
}

#[test]
fn a_skip_fails_where_the_need_was_promised() {
    let output = run_subject("subject_with_an_unmet_need", "Root Tool(\"no-such-tool\")");
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("should supply"));
}

#[test]
fn a_failure_in_an_isolated_body_fails_the_test() {
    let output = run_subject("subject_whose_second_body_fails", "");
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("the second body"));
}

#[test]
fn each_page_faults_once_until_reset() {
    isolated(|| {
        let pages = Pages::new(1000);
        let faults_of_touch = || {
            let before = minor_faults();
            pages.touch();
            minor_faults() - before
        };
        minor_faults();
        assert_eq!([faults_of_touch(), faults_of_touch()], [1000, 0]);
        pages.reset();
        assert_eq!(faults_of_touch(), 1000);
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_library_is_there_if_it_loads() {
    assert!(Need::Library("libm.so.6").is_met());
    assert!(!Need::Library("libno-such.so.0").is_met());
}

#[test]
fn pinning_leaves_one_cpu() {
    let last = *allowed_cpus().last().unwrap();
    pin_to_cpu(last);
    assert_eq!(allowed_cpus(), [last]);
}

#[test]
fn a_denied_system_call_meets_no_need() {
    Isolated::new().deny_perf_event_open().run(|| {
        assert!(
            Need::PerfEvents
                .check()
                .unwrap_err()
                .contains("Operation not permitted")
        );
        assert!(!Need::NoHardwarePmu.is_met());
        assert!(!Need::KernelLacks(Feature::Config4).is_met());
    });
}

#[test]
fn an_ordinary_user_counts_only_user_mode_at_level_two() {
    require!(Need::OrdinaryUser, Need::Paranoid(2));
    Isolated::new().ordinary_user().run(|| {
        assert!(!is_root());
        assert!(Need::PerfEvents.is_met());
        assert!(!Need::KernelMode.is_met());
    });
}

#[test]
fn a_command_gets_the_user_and_the_limit() {
    let conditions = Isolated::new().ordinary_user().limit(Limit::OpenFiles, 37);
    let script = "ulimit -n; test $(id -u) != 0";
    let output = conditions
        .command("/bin/sh")
        .args(["-c", script])
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(output.stdout, b"37\n");
}

#[test]
fn tracefs_is_readable_once_required() {
    require!(Need::Tracefs);
    let format = std::fs::read_to_string("/sys/kernel/tracing/events/sched/sched_switch/format");
    assert!(format.unwrap().contains("prev_pid"));
}

/// A need that a guest meets without promising it could be lost, and its tests skipped, unnoticed.
#[test]
fn a_guest_promises_exactly_what_it_has_and_a_host_allows_nothing_global() {
    use {Feature::*, Need::*};

    also_run_with(Lab);
    let global = [
        ExactInstructions,
        Kprobes,
        SystemWide,
        Cgroups,
        Bpf,
        ChangeSysctl,
    ];
    if lab_guest().is_none() {
        assert!(!global.into_iter().any(Need::is_met));
        return;
    }
    let local = [
        PerfEvents,
        KernelMode,
        HardwarePmu,
        NoHardwarePmu,
        UniformPmu,
        ArmPmu,
        IntelPmu,
        AmdPmu,
        TopDownSlots,
        PreciseSamples,
        BranchStacks,
        NewerPerf,
        UserReads,
        Rdpmc,
        HybridPmu,
        HybridWithExtendedTypes,
        HybridWithoutExtendedTypes,
        Breakpoints,
        Tracefs,
        Uprobes,
        Root,
        OrdinaryUser,
        Paranoid(2),
        TwoCpus,
        Pmu("msr"),
    ];
    let features = [
        PageSizes,
        BuildId,
        WeightStruct,
        Sigtrap,
        RemoveOnExec,
        InheritThread,
        CgroupSwitches,
        LostCount,
        Config3,
        InheritedSampleRead,
        Config4,
        DeferredCallchains,
    ];
    let features = features
        .into_iter()
        .flat_map(|feature| [KernelHas(feature), KernelLacks(feature)]);
    let needs = global.into_iter().chain(local).chain(features);
    let wrong = needs.filter(|need| need.is_met() != need.is_promised());
    assert_eq!(
        wrong.map(|need| (need, need.check())).collect::<Vec<_>>(),
        []
    );
}
