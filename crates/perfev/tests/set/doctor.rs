//! The report under conditions that the tests set up.

use perfev::doctor::{Report, Status};
use perfev_testkit::{
    Isolated, Need, Paranoid, forbid_user_reads, isolated, open_descriptors, require,
};

#[track_caller]
fn assert_finds(name: &str, status: Status, fix: &str) {
    let report = Report::gather();
    let check = report.get(name).unwrap();
    assert_eq!(check.status(), status, "{report}");
    assert!(check.fix().unwrap_or_default().contains(fix), "{report}");
}

#[test]
fn it_agrees_with_the_test_kits_own_probes_and_leaves_nothing_open() {
    isolated(|| {
        let before = open_descriptors();
        let report = Report::gather();
        assert_eq!(open_descriptors(), before);
        for (name, need) in [
            ("perf_event_open", Need::PerfEvents),
            ("hardware PMU", Need::HardwarePmu),
            ("kernel mode", Need::KernelMode),
            ("breakpoints", Need::Breakpoints),
        ] {
            // An emulated x86's breakpoints open, but are too unreliable to meet the need.
            if need == Need::Breakpoints && !need.is_met() && perfev_testkit::lab_guest().is_some()
            {
                continue;
            }
            let works = report.get(name).unwrap().status() != Status::Missing;
            assert_eq!(works, need.is_met(), "{name} in\n{report}");
        }
        for check in report.checks() {
            assert_eq!(
                check.fix().is_none(),
                check.status() == Status::Ok,
                "{check}"
            );
        }
    });
}

#[test]
fn an_ordinary_user_is_told_which_level_each_use_needs() {
    require!(OrdinaryUser, Paranoid(2));
    Isolated::new().ordinary_user().run(|| {
        assert_finds("perf_event_open", Status::Ok, "");
        assert_finds("kernel mode", Status::Missing, "perf_event_paranoid=1");
        assert_finds("whole CPUs", Status::Missing, "perf_event_paranoid=0");
        assert_finds("capabilities", Status::Limited, "setcap cap_perfmon");
    });
}

#[test]
fn a_containers_filter_is_recognised() {
    Isolated::new().deny_perf_event_open().run(|| {
        assert_finds("perf_event_open", Status::Missing, "--cap-add PERFMON");
        assert_finds("seccomp", Status::Missing, "--cap-add PERFMON");
        assert_finds("hardware PMU", Status::Missing, "see perf_event_open");
    });
}

#[test]
fn a_mounted_tracefs_is_found() {
    require!(Tracefs);
    assert_finds("tracefs", Status::Ok, "");
}

#[test]
fn debians_level_3_gets_its_fix() {
    require!(ChangeSysctl);
    let _level = Paranoid::set(3);
    Isolated::new().ordinary_user().run(|| {
        assert_finds("paranoid level", Status::Missing, "perf_event_paranoid=2");
        assert_finds("seccomp", Status::Ok, "");
    });
}

#[test]
fn user_space_reads_follow_their_setting() {
    require!(ExactInstructions, UserReads, ChangeSysctl);
    assert_finds("user-space reads", Status::Ok, "");
    let _off = forbid_user_reads();
    let fix = if Need::ArmPmu.is_met() {
        "perf_user_access=1"
    } else {
        "rdpmc"
    };
    assert_finds("user-space reads", Status::Limited, fix);
}
