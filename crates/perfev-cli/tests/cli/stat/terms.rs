//! Every term and modifier takes effect, or is refused.

use std::fs;
use std::process::Command;

use perfev_testkit::require;

use super::workload::{Waiting, running};
use super::{assert_near, csv_of, parse_csv, stat};
use crate::support::{PERFEV, run, succeed};

#[test]
fn an_events_own_term_decides_whether_it_is_inherited() {
    require!(PerfEvents);
    // The steps run on a second thread, which only an inherited event sees.
    for (flags, inherited) in [
        ("-e faults/no-inherit/,faults", [false, true]),
        ("-e faults/inherit/,faults --no-inherit", [true, false]),
        ("-e faults/inherit=0/,faults/no-inherit=0/", [false, true]),
        ("-e {faults/no-inherit/,faults}", [false, false]),
        ("-e {faults,faults/no-inherit/} -r 2", [false, false]),
        ("-e {faults,faults/inherit/} --no-inherit", [true, true]),
    ] {
        let rows = csv_of(running(stat(flags).arg("-x,"), "thread:3000"));
        let counts = [0, 1].map(|row| rows[row][0].parse::<u64>().unwrap());
        assert!(counts.iter().all(|&count| count > 10), "{flags}: {rows:?}");
        assert_eq!(counts.map(|count| count > 3000), inherited, "{flags}");
    }

    let mut target = Waiting::start("", "touch:1000 thread:2000");
    let flags = format!("-x, -e faults/no-inherit/,faults -p {}", target.pid());
    let rows = parse_csv(&target.measure(&mut stat(&flags)).stderr);
    assert_near(rows[0][0].parse().unwrap(), 1000);
    assert_near(rows[1][0].parse().unwrap(), 3000);
}

#[test]
fn each_setting_reaches_the_kernel() {
    require!(KernelMode, Tool("strace"));
    let settings = [
        ("/period=1000/", "sample_period=1000,"),
        ("/freq=99/", "sample_freq=99,"),
        ("/no-inherit/", "inherit=0"),
        ("/max-stack=2/", "sample_max_stack=2,"),
        ("/aux-output/", "aux_output=1"),
        ("/aux-sample-size=64/", "aux_sample_size=64"),
        ("/config1=5/", "config1=0x5"),
        ("/config2=6/", "config2=0x6"),
        (":u", "exclude_user=0, exclude_kernel=1, exclude_hv=1"),
        (":k", "exclude_user=1, exclude_kernel=0, exclude_hv=1"),
        (":h", "exclude_user=1, exclude_kernel=1, exclude_hv=0"),
        (":H", "exclude_guest=1"),
        (":I", "exclude_idle=1"),
        (":pp", "precise_ip=2"),
        (":S", "PERF_SAMPLE_READ"),
        (":D", "pinned=1"),
        (":e", "exclusive=1"),
    ];
    let directory = tempfile::tempdir().unwrap();
    let calls = directory.path().join("calls");
    for (setting, expected) in settings {
        let mut strace = Command::new("strace");
        strace
            .args(["-v", "-e", "perf_event_open", "-o"])
            .arg(&calls);
        let event = format!("major-faults{setting}");
        succeed(strace.args([PERFEV, "stat", "-e", &event, "true"]));
        let calls = fs::read_to_string(&calls).unwrap();
        let mut ours = calls.lines().filter(|call| call.contains("FAULTS_MAJ"));
        assert!(ours.any(|call| call.contains(expected)), "{event}: {calls}");
    }
}

#[test]
fn what_the_kernel_would_ignore_is_refused() {
    require!(PerfEvents);
    for (flags, message) in [
        ("-e faults:G", "drop `G`"),
        ("-e task-clock:k", "a clock counts user mode"),
        ("-a -e cpu-clock:I", "drop `I`"),
        ("-a -e faults/no-inherit/", "`no-inherit` is for tasks"),
        ("-e {faults/inherit/,faults/no-inherit/}", "either"),
    ] {
        let outcome = run(&mut stat(&format!("{flags} -- echo ran")));
        assert_eq!((outcome.code, &*outcome.stdout), (Some(2), ""), "{flags}");
        assert!(outcome.stderr.contains(message), "{outcome:?}");
    }
}

#[test]
fn a_setting_for_samples_is_remarked_on() {
    require!(PerfEvents);
    for setting in ["/period=10/", "/freq=10/", "/max-stack=2/", ":S"] {
        let said = succeed(&mut stat(&format!("-e faults{setting} true"))).stderr;
        assert_eq!(said.matches("stat takes none").count(), 1, "{said}");
    }
}
