//! Flags that people bring from perf. Each test holds perfev, and perf where it is installed, to
//! the same expected values.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use perfev_testkit::{Need, allowed_cpus, needs_met, require};
use serde_json::Value;

use super::counts::perf_stat;
use super::workload::{Waiting, running};
use super::{assert_near, parse_csv, stat};
use crate::support::{run, succeed};

fn both(flags: &str) -> Vec<Command> {
    let perf = needs_met(&[Need::Tool("perf")]).then(|| perf_stat(flags));
    [stat(flags)].into_iter().chain(perf).collect()
}

/// Without the remarks between them.
fn rows(text: &str) -> Vec<Vec<String>> {
    let lines: Vec<_> = text
        .lines()
        .filter(|line| line.matches(',').count() > 5)
        .collect();
    parse_csv(&lines.join("\n"))
}

fn values(tool: &mut Command) -> Vec<u64> {
    let said = succeed(tool).stderr;
    let value = |row: &Vec<String>| row[0].parse().unwrap_or_else(|_| panic!("{said}"));
    rows(&said).iter().map(value).collect()
}

/// A shell that runs the tool after `setup` and with `redirections`.
fn in_shell(setup: &str, tool: &Command, redirections: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup}; {{ \"$@\"; {redirections}"), "sh"]);
    shell
        .arg(tool.get_program())
        .args(tool.get_args())
        .env("LC_ALL", "C");
    shell
}

#[test]
fn a_delay_leaves_out_the_start() {
    require!(PerfEvents);

    for mut tool in both("-x, -e faults:u -D 100 --control fifo:requests,acks") {
        let directory = tempfile::tempdir().unwrap();
        succeed(
            Command::new("mkfifo")
                .args(["requests", "acks"])
                .current_dir(&directory),
        );
        let tool = running(&mut tool, "wait:0 touch:2000").current_dir(&directory);
        let tool = tool.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut tool = tool.stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(tool.stderr.take().unwrap());
        let mut lines = said.by_ref().lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "Events disabled"));
        assert!(lines.any(|line| line == "Events enabled"));
        drop(tool.stdin.take());
        let count: u64 = rows(&io::read_to_string(said).unwrap())[0][0]
            .parse()
            .unwrap();
        assert!(
            tool.wait().unwrap().success() && (2000..2500).contains(&count),
            "{count}"
        );
    }
    let never = succeed(running(&mut stat("-e faults -D 100000"), "touch:1000")).stderr;
    assert!(
        never.contains("<not counted>") && never.contains("never enabled"),
        "{never}"
    );
    for mut tool in both("-x, -e faults -D -1 true") {
        assert_eq!(rows(&succeed(&mut tool).stderr)[0][0], "<not counted>");
    }
}

#[test]
fn a_program_switches_its_own_events() {
    require!(PerfEvents, Tool("mkfifo"));
    let part = "touch:4000 ask:enable touch:1000 thread:500 ask:disable touch:4000";
    for (channels, redirections) in [
        ("fifo:requests,acks", "}"),
        ("fd:7,8", "} 7<>requests 8<>acks"),
    ] {
        for tool in both(&format!("-x, -e faults:u -D -1 --control {channels}")) {
            let directory = tempfile::tempdir().unwrap();
            let mut shell = in_shell("mkfifo requests acks", &tool, redirections);
            let steps = format!("{part} ask:ping {part}");
            assert_near(
                values(running(shell.current_dir(&directory), &steps))[0],
                3000,
            );
        }
    }
}

#[test]
fn a_timeout_ends_the_command_and_is_no_failure() {
    require!(PerfEvents, Tool("sleep"));
    for mut tool in both("-x, -e duration_time --timeout 100 sleep 1000") {
        assert!((100e6..100e9).contains(&(values(&mut tool)[0] as f64)));
    }
}

#[test]
fn scripts_run_around_each_run_and_are_not_counted() {
    require!(PerfEvents);
    let busy = "for i in 1 2 3 4 5 6 7 8 9; do env true; done";
    for mut tool in both("-x, -e faults:u -r 2") {
        tool.args([
            "--pre",
            &format!("{busy}; echo pre"),
            "--post",
            &format!("{busy}; echo post"),
        ]);
        let outcome = succeed(tool.args(["echo", "run"]));
        assert_eq!(outcome.stdout, "pre\nrun\npost\n".repeat(2));
        assert!(rows(&outcome.stderr)[0][0].parse::<u64>().unwrap() < 400);
    }
    let failed = run(&mut stat("--pre false echo ran"));
    assert_eq!((failed.code, &*failed.stdout), (Some(1), ""));
}

#[test]
fn counts_go_to_an_inherited_descriptor() {
    require!(PerfEvents);
    for tool in both("-x, -e faults:u --log-fd 3 true") {
        let directory = tempfile::tempdir().unwrap();
        let mut shell = in_shell(":", &tool, "} 3>log");
        assert_eq!(succeed(shell.current_dir(&directory)).stderr, "");
        let log = fs::read_to_string(directory.path().join("log")).unwrap();
        assert_eq!(parse_csv(&log)[0][2], "faults:u");
    }
    let closed = run(&mut in_shell(":", &stat("--log-fd 3 echo ran"), "} 3>&-"));
    assert!(
        closed.stdout.is_empty() && closed.stderr.contains("descriptor 3"),
        "{closed:?}"
    );
}

#[test]
fn one_mode_can_be_chosen_for_all_events() {
    require!(KernelMode);
    for (flag, modifier) in [("--all-user", 'u'), ("--all-kernel", 'k')] {
        let count = |tool: &mut Command| values(running(tool, "touch:1000"))[0];
        let expected = count(&mut stat(&format!("-x, -e faults:{modifier}")));
        for mut tool in both(&format!("-x, -e faults {flag}")) {
            assert_near(count(&mut tool), expected);
        }
        succeed(&mut stat(&format!("{flag} true")));
    }
    assert_eq!(run(&mut stat("--all-user -e faults:k true")).code, Some(2));
}

#[test]
fn a_filter_is_for_the_events_before_it() {
    require!(Tracefs, Tool("dd"));
    let flags = "-x, -e syscalls:sys_enter_write --filter count>99 --filter count<101 \
        -e {faults:u,syscalls:sys_enter_write} -e syscalls:sys_enter_write --filter count==200";
    for mut tool in both(flags) {
        let dd = |size, count| {
            format!("dd if=/dev/zero of=/dev/null status=none bs={size} count={count};")
        };
        let counts = values(tool.args(["sh", "-c", &(dd(100, 7) + &dd(200, 11) + &dd(50, 1))]));
        assert_eq!([counts[0], counts[2], counts[3]], [7, 19, 11]);
    }
    for (flags, message) in [
        ("--filter a==1 -e faults", "after the -e"),
        ("-e faults --filter a==1", "only tracepoints"),
        ("-e syscalls:sys_enter_write --filter nothing==1", "filter"),
    ] {
        let outcome = run(&mut stat(&format!("{flags} echo ran")));
        assert!(
            outcome.stdout.is_empty() && outcome.stderr.contains(message),
            "{outcome:?}"
        );
    }
}

#[test]
fn user_and_system_time_are_events_and_lines() {
    require!(PerfEvents);
    for mut tool in both("-x, -e user_time,task-clock,system_time") {
        let rows = rows(&succeed(running(&mut tool, "spin:200")).stderr);
        assert_eq!(
            [&rows[0][1..3], &rows[2][1..3]],
            [["ns", "user_time"], ["ns", "system_time"]]
        );
        // perf takes a time of 0 for no count.
        let [user, system] = [0, 2].map(|row| rows[row][0].parse::<f64>().unwrap_or(0.0) / 1e6);
        assert!(
            user > system && (200.0..400.0).contains(&(user + system)),
            "{rows:?}"
        );
    }
    for mut tool in both("-n") {
        let table = succeed(running(&mut tool, "spin:200")).stderr;
        let lines: Vec<_> = table
            .lines()
            .filter(|line| !line.is_empty())
            .skip(1)
            .collect();
        let lines: Vec<_> = lines
            .iter()
            .map(|line| line.trim().split_once(' ').unwrap())
            .collect();
        let names: Vec<_> = lines.iter().map(|line| line.1).collect();
        assert_eq!(
            names,
            ["seconds time elapsed", "seconds user", "seconds sys"]
        );
        assert!(lines[1].0.parse::<f64>().unwrap() > 0.1, "{table}");
    }
    let table = succeed(&mut stat("-e user_time -I 100000 true")).stderr;
    assert!(
        table.contains("<not counted>") && table.contains("whole run"),
        "{table}"
    );
}

#[test]
fn thousands_are_separated_unless_that_is_declined() {
    require!(PerfEvents);
    for (flags, is_separated) in [
        ("-B", true),
        ("--no-big-num", false),
        ("--no-big-num -B", true),
    ] {
        let table = succeed(running(
            &mut stat(&format!("-e faults {flags}")),
            "touch:1000",
        ))
        .stderr;
        let row = table.lines().find(|line| line.contains("faults")).unwrap();
        assert_eq!(row.contains(','), is_separated, "{table}");
    }
}

#[test]
fn cores_and_sockets_add_up_their_cpus() {
    require!(PerfEvents, TwoCpus);
    let [first, second] = [allowed_cpus()[0], allowed_cpus()[1]];
    let id = |cpu: u32, name: &str| {
        let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}"));
        text.ok()
            .and_then(|text| text.trim().parse::<u32>().ok())
            .unwrap_or(0)
    };
    for kind in ["core", "socket"] {
        let name = |cpu| match (
            kind,
            ["physical_package_id", "die_id", "core_id"].map(|name| id(cpu, name)),
        ) {
            ("core", [socket, die, core]) => format!("S{socket}-D{die}-C{core}"),
            (_, [socket, ..]) => format!("S{socket}"),
        };
        let mut target = Waiting::start(
            "",
            &format!("pin:{first} touch:1000 pin:{second} touch:2000"),
        );
        let flags = format!(
            "-j -e faults:u --per-{kind} -C {first},{second} -t {}",
            target.tid
        );
        let said = target.measure(&mut stat(&flags)).stderr;
        let rows: Vec<Value> = said
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert_eq!(rows.len(), if name(first) == name(second) { 1 } else { 2 });
        for row in rows {
            let own = [(first, 1000), (second, 2000)]
                .into_iter()
                .filter(|&(cpu, _)| row[kind] == name(cpu));
            assert_eq!(row["aggregate-number"], own.clone().count());
            let count: f64 = row["counter-value"].as_str().unwrap().parse().unwrap();
            assert_near(count as u64, own.map(|(_, faults)| faults).sum());
        }
    }
}

#[test]
fn cores_and_sockets_have_perfs_names_and_columns() {
    require!(SystemWide, Tool("perf"));
    for flag in ["--per-core", "--per-socket"] {
        let tables = both(&format!("-x, -a -e cpu-clock,faults {flag} true"))
            .into_iter()
            .map(|mut tool| {
                let rows = rows(&succeed(&mut tool).stderr);
                let names = |row: &Vec<String>| [0, 1, 3, 4].map(|column| row[column].clone());
                let mut rows: Vec<_> = rows.iter().map(names).collect();
                rows.sort();
                rows
            });
        let tables: Vec<_> = tables.collect();
        assert!(
            !tables[0].is_empty() && tables[0] == tables[1],
            "{tables:?}"
        );
    }
}
