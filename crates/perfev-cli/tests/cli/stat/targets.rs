//! Targets that change as they run, and lists of them.

use std::process::Command;

use perfev_testkit::{Isolated, require};

use super::workload::{Waiting, finish, start_with_cat};
use super::{assert_near, parse_csv, stat};
use crate::support::{Outcome, PERFEV, run, succeed};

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

#[test]
fn a_set_user_id_command_is_not_counted_and_one_below_it_is_warned_of() {
    require!(Root, OrdinaryUser, Tool("install"));
    let directory = tempfile::tempdir().unwrap();
    // Written by another process, since a file that a fork of this one holds open cannot run.
    let install =
        "chmod 755 . && install -m 4755 /bin/true gains && install -m 711 /bin/true hidden";
    succeed(
        Command::new("sh")
            .args(["-c", install])
            .current_dir(&directory),
    );
    let as_user = |flags: &str, command: &str| {
        let mut perfev = Isolated::new().ordinary_user().command(PERFEV);
        perfev
            .args(flags.split(' '))
            .arg(command)
            .env("PATH", "/usr/bin:/bin");
        run(perfev.current_dir(&directory))
    };
    // A file system may ignore the first one's bit.
    let honours_bit = !rustix::fs::statvfs(directory.path())
        .unwrap()
        .f_flag
        .contains(rustix::fs::StatVfsMountFlags::NOSUID);
    for program in ["./hidden"]
        .into_iter()
        .chain(honours_bit.then_some("./gains"))
    {
        for flags in ["", " --no-inherit", " -r 2"] {
            let outcome = as_user(&format!("stat -e faults{flags}"), program);
            let said = &outcome.stderr;
            assert!(
                said.contains("<not counted>") && said.contains("set-user-ID"),
                "{flags}: {said}"
            );
        }
        let rows = as_user("stat -x, -e faults", program).stderr;
        assert!(
            rows.lines().any(|row| row.starts_with("<not counted>,")),
            "{rows}"
        );
        let below = as_user("stat -e faults sh -c", &format!("{program}; :")).stderr;
        assert!(
            below.contains("Warning: ") && !below.contains("<not"),
            "{below}"
        );

        for command in [program, &format!("{program}; :")] {
            let gate = as_user("compare -r 2 -e faults --max-increase 900 true", command);
            assert!(
                gate.code == Some(1) && gate.stderr.contains("cannot check"),
                "{gate:?}"
            );
        }
    }
    assert!(
        !as_user("stat -e faults sh -c", "env true; :")
            .stderr
            .contains("Warning")
    );
}
