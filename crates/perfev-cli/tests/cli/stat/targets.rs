//! Targets that change as they run, and lists of them.

use std::process::Command;

use perfev_testkit::require;

use super::workload::{Waiting, finish, start_with_cat};
use super::{assert_near, parse_csv, stat};
use crate::support::{Outcome, PERFEV, run};

fn count(outcome: &Outcome) -> u64 {
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    parse_csv(&outcome.stderr)[0][0].parse().unwrap()
}

/// The thread takes its process's id at `exec`, and its own is gone.
#[test]
fn a_thread_that_execs_is_counted_to_its_end() {
    require!(PerfEvents);
    for flag in ["-t", "-p"] {
        let [few, many] = [1, 2001].map(|pages| {
            let mut target = Waiting::start("", &format!("exec:sleep:300+touch:{pages}"));
            assert_ne!(target.tid, target.pid());
            let id = if flag == "-t" {
                target.tid
            } else {
                target.pid()
            };
            count(&target.measure(&mut stat(&format!("-x, -e faults:u {flag} {id}"))))
        });
        assert_near(many.saturating_sub(few), 2000);
    }
}

#[test]
fn lists_of_tasks_are_taken_as_tools_print_them() {
    require!(PerfEvents);
    for (flag, separator) in [("-p", " "), ("-p", "\n"), ("-t", ", ")] {
        let mut targets = ["touch:1000", "touch:2000"].map(|steps| Waiting::start("", steps));
        let ids = targets.each_ref().map(|target| match flag {
            "-p" => format!("{}{separator}", target.pid()),
            _ => format!("{}{separator}", target.tid),
        });
        let stat = start_with_cat(stat("-x, -e faults:u").args([flag, &ids.concat()]));
        targets.iter_mut().for_each(Waiting::release);
        assert_near(count(&finish(stat)), 3000);
    }
}

#[test]
fn an_empty_or_unquoted_list_is_explained() {
    for command in ["stat", "record -o /dev/null"] {
        for (flags, message) in [
            (&["-p", ""][..], "empty"),
            (&["-t", "\n"], "empty"),
            (&["-C", " "], "empty"),
            (&["-G", ""], "empty"),
            (&["-p", "0"], "id 0"),
            (&["-p", "1073741824", "1073741825"], "quote the list"),
        ] {
            let mut command = crate::support::perfev(command);
            let outcome = run(command.args(flags).args(["--", "echo", "ran"]));
            assert_eq!((outcome.code, &*outcome.stdout), (Some(2), ""));
            assert!(outcome.stderr.contains(message), "{outcome:?}");
        }
    }
}

/// Each id is another task's in that /proc, or nobody's.
#[test]
fn in_a_pid_namespace_with_the_hosts_procfs_counts_are_whole_or_refused() {
    require!(Tracefs, Root, Tool("unshare"), Tool("dd"));
    let inside = |flag: &str, padding: u32, writes: u32| {
        // The target waits until `stat` has started its command, which only sets a limit.
        let script = format!(
            "for _ in $(seq {padding}); do /bin/true; done
            mkfifo go
            (read _ < go; sleep 0.3
             exec dd if=/dev/zero of=/dev/null bs=64K count={writes} status=none) &
            \"$0\" stat -x, -e syscalls:sys_enter_write {flag} $! -- sh -c 'echo > go; exec sleep 100'"
        );
        let directory = tempfile::tempdir().unwrap();
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--fork", "sh", "-c", &script, PERFEV]);
        run(unshare.current_dir(&directory))
    };
    for padding in [0, 200] {
        let started = std::time::Instant::now();
        assert_eq!(count(&inside("-t", padding, 37)), 37);
        assert!(started.elapsed().as_secs() < 100, "it outlasted the thread");
    }
    let refused = inside("-p", 0, 37);
    assert!(
        refused.code == Some(1) && refused.stderr.contains("PID namespace"),
        "{refused:?}"
    );
}
