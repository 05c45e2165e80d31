//! The numbers, on each kind of target.

use std::process::Command;

use perfev_testkit::{Isolated, allowed_cpus, require};

use super::workload::{Waiting, running};
use super::{assert_near, csv_of, parse_csv, stat};
use crate::support::{PERFEV, run, succeed};

fn first_count(tool: &mut Command, steps: &str) -> u64 {
    csv_of(running(tool, steps))[0][0].parse().unwrap()
}

pub fn perf_stat(flags: &str) -> Command {
    let mut perf = Command::new("perf");
    perf.arg("stat").args(flags.split(' ')).env("LC_ALL", "C");
    perf
}

#[test]
fn a_command_is_counted_with_its_threads_unless_they_are_left_out() {
    require!(PerfEvents);
    let faults =
        |flags: &str, steps| first_count(&mut stat(&format!("-x, -e page-faults {flags}")), steps);
    assert_near(
        faults("", "touch:1000 thread:2000") - faults("", "touch:1 thread:1"),
        3000,
    );
    assert_near(
        faults("--no-inherit", "thread:2000"),
        faults("--no-inherit", "thread:1"),
    );
    assert_near(faults("-r 3", "touch:1000") - faults("", "touch:1"), 1000);
}

#[test]
fn counts_agree_with_perf() {
    require!(PerfEvents, Tool("perf"));
    for flags in [
        "page-faults",
        "minor-faults:u",
        "page-faults --no-inherit",
        "faults -r 2",
    ] {
        let flags = format!("-x, -e {flags}");
        let steps = "touch:3000 thread:2000";
        assert_near(
            first_count(&mut stat(&flags), steps),
            first_count(&mut perf_stat(&flags), steps),
        );
    }
}

#[test]
fn a_tracepoint_has_exactly_perfs_count() {
    require!(Tracefs, Tool("perf"), Tool("dd"));
    let flags =
        "-x, -e syscalls:sys_enter_write -- dd if=/dev/zero of=/dev/null count=37 status=none";
    assert_eq!(
        csv_of(&mut stat(flags))[0][..3],
        ["37", "", "syscalls:sys_enter_write"]
    );
    // perf's own warnings about the tracepoint's format may come first.
    let theirs = succeed(&mut perf_stat(flags)).stderr;
    assert!(
        theirs.lines().any(|row| row.starts_with("37,,syscalls:")),
        "{theirs}"
    );
}

#[test]
fn a_running_process_is_split_by_thread() {
    require!(PerfEvents);
    let mut target = Waiting::start("name:worker", "touch:1000 thread:2000");
    let flags = format!(
        "-x, -e page-faults,duration_time --per-thread -p {}",
        target.pid()
    );
    let outcome = target.measure(&mut stat(&flags));
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    let rows = parse_csv(&outcome.stderr);
    let worker = rows
        .iter()
        .find(|row| row[0] == format!("worker-{}", target.tid));
    assert_near(worker.unwrap()[1].parse().unwrap(), 3000);
    assert_eq!(
        rows.iter().filter(|row| row[3] == "duration_time").count(),
        1
    );
}

#[test]
fn the_table_says_where_later_threads_count() {
    require!(PerfEvents);
    let mut target = Waiting::start("name:\x1b[2J", "");
    let table = target
        .measure(&mut stat(&format!("--per-thread -p {}", target.pid())))
        .stderr;
    assert!(
        table.contains("count under the thread that they descend from"),
        "{table}"
    );
    assert!(
        table.contains(r"\u{1b}[2J-") && !table.contains('\x1b'),
        "{table}"
    );
}

#[test]
fn one_thread_is_counted_without_those_that_it_starts() {
    require!(PerfEvents);
    let mut target = Waiting::start("", "touch:1000 thread:2000");
    let flags = format!("-x, -e page-faults --no-inherit -t {}", target.tid);
    let rows = parse_csv(&target.measure(&mut stat(&flags)).stderr);
    assert_near(rows[0][0].parse().unwrap(), 1000);
}

#[test]
fn a_thread_is_split_by_cpu() {
    require!(PerfEvents, TwoCpus);
    let [first, second] = [allowed_cpus()[0], allowed_cpus()[1]];
    let mut target = Waiting::start(
        "",
        &format!("pin:{first} touch:1000 pin:{second} touch:2000"),
    );
    let flags = format!(
        "-x, -e page-faults -A -C {first},{second} -t {}",
        target.tid
    );
    let rows = parse_csv(&target.measure(&mut stat(&flags)).stderr);
    for (row, (cpu, faults)) in rows.iter().zip([(first, 1000), (second, 2000)]) {
        assert_eq!(row[0], format!("CPU{cpu}"));
        assert_near(row[1].parse().unwrap(), faults);
    }
    assert_eq!(rows.len(), 2);
}

#[test]
fn kernel_mode_is_included_where_permitted() {
    require!(KernelMode, Tool("dd"));
    // The kernel takes these faults, as it fills a fresh buffer.
    let flags = "-x, -e page-faults,page-faults:u -- dd if=/dev/zero of=/dev/null bs=1M count=1 status=none";
    let rows = csv_of(&mut stat(flags));
    assert_eq!(rows[0][2], "page-faults");
    let [all, user] = [0, 1].map(|row| rows[row][0].parse::<u64>().unwrap());
    assert!(all > user, "{rows:?}");
}

#[test]
fn without_kernel_mode_names_get_u_and_kernel_events_are_not_zero() {
    require!(OrdinaryUser, Paranoid(2));
    let as_user = |flags: &str| {
        let mut command = Isolated::new().ordinary_user().command(PERFEV);
        command
            .args(flags.split(' '))
            .current_dir("/")
            .env("PATH", "/usr/bin:/bin");
        command
    };
    let rows = csv_of(&mut as_user(
        "stat -x, -e faults,faults:u,software/config=2/,cs true",
    ));
    let names: Vec<_> = rows.iter().map(|row| &*row[2]).collect();
    assert_eq!(names, ["faults:u", "faults:u", "software/config=2/u", "cs"]);
    assert_eq!(rows[3][0], "<not supported>");
    assert!(
        succeed(&mut as_user("stat true"))
            .stderr
            .contains("perf_event_paranoid=1")
    );

    let refused = run(&mut as_user("stat -a echo ran"));
    assert_eq!((refused.code, &*refused.stdout), (Some(1), ""));
    assert!(
        refused.stderr.contains("perf_event_paranoid=0"),
        "{refused:?}"
    );
}

#[test]
fn a_command_counts_the_same_whether_or_not_it_is_held() {
    require!(PerfEvents);
    // `--no-inherit` holds the command, which starts no child that it could leave out.
    let faults = |flags: &str| {
        let mut command = stat(&format!("-x, -e page-faults:u {flags} -- sh -c :"));
        csv_of(&mut command)[0][0].parse::<u64>().unwrap()
    };
    let (spawned, held) = (faults("-r 5"), faults("-r 5 --no-inherit"));
    assert!(
        held > 10 && spawned.abs_diff(held) < 15,
        "{spawned} and {held}"
    );
}

#[cfg(target_env = "gnu")]
#[test]
fn a_script_without_an_interpreter_line_is_counted() {
    require!(PerfEvents, Tool("chmod"));
    let directory = tempfile::tempdir().unwrap();
    // Written by another process, since a file that a fork of this one holds open cannot run.
    let write = "echo 'exit 0' > script && chmod +x script";
    succeed(
        Command::new("sh")
            .args(["-c", write])
            .current_dir(&directory),
    );
    let rows = csv_of(stat("-x, -e page-faults:u -- ./script").current_dir(&directory));
    assert!(rows[0][0].parse::<u64>().unwrap() > 10, "{rows:?}");
}
