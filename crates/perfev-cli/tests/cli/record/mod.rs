//! `perfev record`, checked with the installed perf where there is one.

mod flags;
mod matrix;
mod pmu;
mod series;
mod terms;
mod workload;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use perfev_testkit::{Isolated, Limit, Need, needs_met, require};
use serde_json::{Value, json};

use crate::live::{FAULTS, MANY_FAULTS, attach, eventually, shell, signal, tell};
use crate::recordings::{Scratch, number};
use crate::support::{Outcome, PERFEV, closed_pipe, run, succeed};

/// The samples, losses and bytes of the last line.
fn summary(outcome: &Outcome) -> [u64; 3] {
    let words = outcome.stderr.lines().last().unwrap().split(' ');
    let numbers: Vec<_> = words.filter_map(|word| word.parse().ok()).collect();
    numbers.try_into().unwrap_or_else(|_| panic!("{outcome:?}"))
}

fn event_names(scratch: &Scratch) -> Vec<String> {
    let header = scratch.header();
    let events = header["events"].as_array().unwrap().iter();
    events
        .map(|event| {
            event["name"]
                .as_str()
                .unwrap()
                .trim_end_matches(":u")
                .to_owned()
        })
        .collect()
}

fn has_mapping(scratch: &Scratch, pid: u32) -> bool {
    scratch
        .records("MMAP2")
        .iter()
        .any(|map| map["pid"] == pid && map["executable"] == true)
}

#[test]
fn perf_script_finds_the_same_samples() {
    require!(Need::PerfEvents, Need::Tool("perf"));
    for options in [
        "",
        "-g",
        "--call-graph dwarf",
        "-z",
        "-z=9 --call-graph dwarf,65528 -m 8M",
        "-o -",
        "-z -g -o -",
        "-e {minor-faults,major-faults} --switch-events",
        "-e minor-faults -o -",
    ] {
        if options.contains("8M") && !perfev_testkit::is_root() {
            continue;
        }
        let scratch = Scratch::new();
        let outcome = scratch.record(scratch.perfev(&format!("{FAULTS} {options} -- ls")));
        let (samples, bytes) = (
            scratch.samples(),
            fs::metadata(scratch.path("perf.data")).unwrap().len(),
        );
        assert!(samples.len() > 10, "{options}");
        assert_eq!(
            summary(&outcome),
            [samples.len() as u64, 0, bytes],
            "{options}"
        );
        assert_eq!(samples, scratch.samples_according_to_perf(), "{options}");
        let named = scratch.perf_script("-G -F comm,event,ip,dso");
        assert!(
            named.contains(" ls ") && named.contains("page-faults") && named.contains("/ls)"),
            "{named}"
        );
    }
}

#[test]
fn perf_and_the_file_agree_on_the_build_id_of_the_program() {
    require!(Need::PerfEvents, Need::Tool("perf"));
    let of_program = Scratch::new();
    let expected = succeed(of_program.perf("buildid-list -i").arg(PERFEV)).stdout;
    let started = Scratch::new();
    succeed(started.perfev(FAULTS).args(["--", PERFEV, "--version"]));
    let listed = succeed(&mut started.perf("buildid-list -i perf.data")).stdout;
    assert!(
        listed
            .lines()
            .any(|line| line.starts_with(expected.trim()) && line.ends_with("/perfev")),
        "{listed}"
    );

    // Mappings that existed before the attach come without ids, so their files are read.
    let mut waiting = Command::new(PERFEV)
        .args(["dump", "-i", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let attached = Scratch::new();
    succeed(&mut attached.perfev(&format!("{FAULTS} -p {} -- true", waiting.id())));
    waiting.wait().unwrap();
    let ids = attached.header()["build_ids"].take();
    assert!(
        ids.as_array()
            .unwrap()
            .iter()
            .any(|each| each["id"] == expected.trim()),
        "{ids}"
    );
}

#[test]
fn perf_names_kernel_functions() {
    require!(Need::KernelMode, Need::Root, Need::Tool("perf"));
    let scratch = Scratch::new();
    succeed(&mut scratch.perfev("record -e context-switches -c 1 -g -- sleep 0.05"));
    assert!(scratch.perf_script("-F ip,sym").contains("nanosleep"));
}

#[test]
fn tracepoints_are_sampled_at_every_hit_with_their_fields() {
    require!(Need::Tracefs, Need::Root);
    for (event, options) in [
        ("sched:sched_process_exec", ""),
        ("sched:sched_process_exec/name=x/", "-o -"),
    ] {
        let scratch = Scratch::new();
        scratch
            .record(scratch.perfev(&format!("record -e {event} {options} -- env env /bin/true")));
        let samples = scratch.records("SAMPLE");
        assert_eq!(samples.len(), 3);
        assert!(
            samples[2]["fields"]["filename"]
                .as_str()
                .unwrap()
                .ends_with("/true")
        );
        if Need::Tool("perf").is_met() {
            assert_eq!(
                scratch.perf_script("-F trace").matches("filename=").count(),
                3
            );
        }
    }
}

#[test]
fn a_period_takes_one_sample_in_so_many() {
    require!(Need::PerfEvents);
    let scratch = Scratch::new();
    succeed(
        scratch
            .perfev("record -e page-faults/period=1/,minor-faults -c 10 -- sh -c")
            .arg("ls; :"),
    );
    let samples = scratch.records("SAMPLE");
    let with_period = |period: u64| {
        samples
            .iter()
            .filter(|sample| sample["period"] == period)
            .count()
    };
    assert_eq!(with_period(1) + with_period(10), samples.len());
    assert!((1..=with_period(1) / 10).contains(&with_period(10)));
}

#[test]
fn without_a_pmu_it_uses_the_clock_and_says_so() {
    require!(Need::PerfEvents, Need::NoHardwarePmu);
    let scratch = Scratch::new();
    let busy = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done";
    let outcome = succeed(scratch.perfev("record -- sh -c").arg(busy));
    assert!(
        outcome.stderr.contains("using cpu-clock") && summary(&outcome)[0] > 0,
        "{outcome:?}"
    );
    assert_eq!(event_names(&scratch), ["cpu-clock"]);
    assert_eq!(
        run(&mut scratch.perfev("record -e cycles -- true")).code,
        Some(1)
    );
}

#[test]
fn with_a_pmu_it_samples_cycles() {
    require!(Need::HardwarePmu);
    let scratch = Scratch::new();
    let outcome = succeed(&mut scratch.perfev("record -c 100000 --call-graph dwarf -- ls"));
    assert!(
        !outcome.stderr.contains("cpu-clock") && summary(&outcome)[0] > 0,
        "{outcome:?}"
    );
    assert!(event_names(&scratch)[0].contains("cycles"));
}

#[test]
fn off_cpu_records_each_sleep_and_its_stack() {
    require!(Need::PerfEvents);
    let scratch = Scratch::new();
    succeed(&mut scratch.perfev("record -e cpu-clock --off-cpu -- sleep 0.3"));
    let switches = scratch.records("SWITCH");
    assert!(
        switches.iter().any(|switch| switch["preempted"] == false),
        "{switches:?}"
    );
    if needs_met(&[Need::KernelMode]) {
        let mut stacks = scratch.records("SAMPLE");
        stacks.retain(|sample| {
            sample["event"] == "context-switches" && sample["callchain"][1]["context"] == "user"
        });
        assert_eq!(
            stacks.len(),
            switches
                .iter()
                .filter(|switch| switch["direction"] == "out")
                .count()
        );
    }
}

#[test]
fn an_ordinary_user_records_user_mode_and_is_told_what_is_missing() {
    // Only root can become a user whose allowance of locked memory no other test is using.
    require!(Need::Root, Need::OrdinaryUser, Need::Paranoid(2));
    let mut command = Isolated::new()
        .ordinary_user()
        .limit(Limit::LockedMemory, 0)
        .command(PERFEV);
    let arguments = format!("{FAULTS} --call-graph dwarf,64 --off-cpu -o - -- ls /");
    let scratch = Scratch::new();
    command.args(arguments.split(' '));
    let outcome = scratch.record(command);
    assert!(
        outcome.stderr.contains("perf_event_paranoid=1") && summary(&outcome)[0] > 0,
        "{outcome:?}"
    );
    assert_eq!(scratch.header()["events"][0]["name"], "page-faults:u");
}

#[test]
fn losses_are_in_the_summary_and_in_the_file() {
    require!(
        Need::PerfEvents,
        Need::KernelHas(perfev_testkit::Feature::LostCount)
    );
    let scratch = Scratch::new();
    let mut shell = shell();
    let mut recorder = attach(&scratch, &format!("-m 1 -p {}", shell.id()));
    signal("-STOP", recorder.id());
    tell(&mut shell, MANY_FAULTS);
    shell.wait().unwrap();
    signal("-CONT", recorder.id());
    assert!(recorder.wait().unwrap().success());

    let lost: u64 = scratch
        .records("LOST")
        .iter()
        .map(|record| number(&record["lost"]))
        .sum();
    let said = fs::read_to_string(scratch.path("log")).unwrap();
    assert!(
        lost > 1000 && said.contains(&format!(" {lost} lost")) && said.contains("raise -m"),
        "{said}"
    );
}

#[test]
fn ctrl_c_finishes_the_file_of_an_attach() {
    require!(Need::PerfEvents);
    let cpu = perfev_testkit::allowed_cpus()[0];
    for option in ["-p".to_owned(), "-t".to_owned(), format!("-C {cpu} -p")] {
        let scratch = Scratch::new();
        perfev_testkit::pin_to_cpu(cpu);
        let mut shell = shell();
        let mut recorder = attach(&scratch, &format!("{option} {}", shell.id()));
        tell(&mut shell, "env true");
        signal("-INT", recorder.id());
        assert!(recorder.wait().unwrap().success());
        shell.wait().unwrap();

        succeed(&mut scratch.perfev("dump --stats"));
        assert!(
            has_mapping(&scratch, shell.id()) && scratch.samples().len() > 10,
            "{option}"
        );
        assert_eq!(scratch.records("COMM")[0]["name"], "sh");
        if Need::Tool("perf").is_met() {
            assert_eq!(
                scratch.samples(),
                scratch.samples_according_to_perf(),
                "{option}"
            );
        }
    }
}

/// The samples are too few to fill a ring or a buffer, so only the timer can have written them.
#[test]
fn after_sigkill_the_file_opens_with_its_samples() {
    require!(Need::PerfEvents);
    for options in ["", "-z"] {
        let scratch = Scratch::new();
        let mut shell = shell();
        let mut recorder = attach(&scratch, &format!("{options} -p {}", shell.id()));
        tell(&mut shell, "env true");
        eventually(|| !scratch.records("EXIT").is_empty());
        recorder.kill().unwrap();
        recorder.wait().unwrap();
        shell.wait().unwrap();

        let outcome = run(&mut scratch.perfev("dump"));
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains("unfinished at offset"),
            "{outcome:?}"
        );
        assert!(scratch.samples().len() > 10);
        if Need::Tool("perf").is_met() {
            assert_eq!(
                scratch.samples(),
                scratch.samples_according_to_perf(),
                "{options}"
            );
        }
    }
}

#[test]
fn a_full_disk_is_an_error_that_leaves_a_readable_file() {
    require!(Need::PerfEvents);
    let scratch = Scratch::new();
    let mut command = Isolated::new()
        .limit(Limit::FileSize, 60_000)
        .command(PERFEV);
    command
        .args(FAULTS.split(' '))
        .arg("-o")
        .arg(scratch.path("perf.data"));
    let outcome = run(command.args(["--", "sh", "-c", MANY_FAULTS]));
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("File too large"),
        "{outcome:?}"
    );
    assert!(
        number(
            &scratch
                .records("SAMPLE")
                .iter()
                .map(|s| s["file_offset"].clone())
                .max_by_key(number)
                .unwrap()
        ) > 50_000
    );
    if Need::Tool("perf").is_met() {
        assert_eq!(scratch.samples(), scratch.samples_according_to_perf());
    }
}

#[test]
fn the_file_is_private_and_the_previous_one_is_kept() {
    require!(Need::PerfEvents);
    let scratch = Scratch::new();
    let mode = |name| {
        fs::metadata(scratch.path(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    fs::write(scratch.path("perf.data"), "previous").unwrap();
    fs::write(scratch.path("placeholder"), "").unwrap();
    symlink("placeholder", scratch.path("link")).unwrap();
    fs::create_dir(scratch.path("in")).unwrap();
    symlink("../new", scratch.path("in/dangling")).unwrap();
    symlink("in/dangling", scratch.path("to-dangling")).unwrap();
    for output in ["perf.data", "link", "link", "to-dangling", "/dev/null"] {
        succeed(&mut scratch.perfev(&format!("{FAULTS} -o {output} -- true")));
    }
    assert_eq!(
        fs::read(scratch.path("perf.data.old")).unwrap(),
        b"previous"
    );
    assert_eq!(
        ["perf.data", "placeholder", "placeholder.old", "new"].map(mode),
        [0o600; 4]
    );
    assert!(scratch.path("link").is_symlink() && scratch.path("in/dangling").is_symlink());
}

#[test]
fn a_mistake_costs_no_recording() {
    require!(Need::PerfEvents);
    let scratch = Scratch::new();
    for name in ["perf.data", "perf.data.old"] {
        fs::write(scratch.path(name), name).unwrap();
    }
    fs::write(scratch.path("empty"), "").unwrap();
    let state = || {
        let empty = fs::metadata(scratch.path("empty")).unwrap();
        (empty.len(), empty.permissions(), empty.modified().unwrap())
    };
    let before = state();
    symlink("nowhere", scratch.path("dangling")).unwrap();
    for (arguments, code) in [
        ("-e page-faults -o empty -- ./no-such-command", 127),
        ("-e page-faults -o dangling -- ./no-such-command", 127),
        ("-e page-faults -o - -- ./no-such-command", 127),
        ("-e page-faults --switch-output -- ./no-such-command", 127),
        ("-e page-faults --switch-output -o - -- true", 2),
        ("-e page-faults --switch-output -o /dev/null -- true", 2),
        ("-e page-faults --overwrite --switch-output=1M -- true", 2),
        ("-e page-faults --overwrite --off-cpu -- true", 2),
        ("--filter x -e page-faults -- true", 2),
        ("-e page-faults --filter x -- true", 1),
        ("-e page-faults -b -- true", 1),
        ("-b --call-graph lbr -- true", 2),
        ("-D -1 -- true", 2),
        ("-e page-faults -- ./no-such-command", 127),
        ("-e page-faults -o new.data -- ./no-such-command", 127),
        ("-e page-faults -o missing/perf.data -- touch ran", 1),
        ("-e page-fualts -- true", 2),
        ("-e duration_time -- true", 2),
        ("-F 99 -c 1 -- true", 2),
        ("--call-graph lbr,8 -- true", 2),
        ("-e page-faults -F 999999999 -- true", 1),
        ("", 2),
    ] {
        let outcome = run(&mut scratch.perfev(&format!("record {arguments}")));
        assert_eq!(
            (outcome.code, &*outcome.stdout),
            (Some(code), ""),
            "{arguments}"
        );
    }
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 4);
    assert_eq!(state(), before);
    for name in ["perf.data", "perf.data.old"] {
        assert_eq!(fs::read_to_string(scratch.path(name)).unwrap(), name);
    }
}

#[test]
fn the_command_keeps_its_exit_code_and_stays_out_of_the_stream() {
    require!(Need::PerfEvents);
    let scratch = Scratch::new();
    let mut command = scratch.perfev(&format!("{FAULTS} -o - -- sh -c"));
    command
        .arg("echo hello; exit 7")
        .stdout(fs::File::create(scratch.path("perf.data")).unwrap());
    let outcome = run(&mut command);
    assert!(
        outcome.code == Some(7) && outcome.stderr.contains("hello\n"),
        "{outcome:?}"
    );
    assert_eq!(succeed(&mut scratch.perfev("dump --stats")).stderr, "");
    assert_eq!(
        succeed(
            scratch
                .perfev(&format!("{FAULTS} -o - -- true"))
                .stdout(closed_pipe())
        )
        .stderr,
        ""
    );
}

fn distinct(samples: &[Value], key: &str) -> Vec<Value> {
    let mut values: Vec<_> = samples.iter().map(|sample| sample[key].clone()).collect();
    values.sort_by_key(Value::as_i64);
    values.dedup();
    values
}

#[test]
fn every_cpu_or_only_some_are_recorded() {
    require!(Need::SystemWide, Need::TwoCpus);
    for (option, cpus) in [("-a", json!([0, 1])), ("-C 1", json!([1]))] {
        let scratch = Scratch::new();
        let mut shell = shell();
        let mut recorder = attach(&scratch, option);
        tell(
            &mut shell,
            "taskset 1 env true; taskset 2 env true; taskset 1 sleep 0",
        );
        signal("-INT", recorder.id());
        assert!(recorder.wait().unwrap().success());
        shell.wait().unwrap();

        assert_eq!(json!(distinct(&scratch.records("SAMPLE"), "cpu")), cpus);
        assert!(has_mapping(&scratch, shell.id()), "{option}");
        let kernel = scratch.records("MMAP")[0]["filename"].to_string();
        assert!(kernel.contains("[kernel.kallsyms]_"), "{kernel}");
        // What a task maps on another CPU is needed once it moves to a recorded one.
        assert!(
            scratch
                .records("COMM")
                .iter()
                .any(|comm| comm["name"] == "sleep" && comm["cpu"] == 0)
        );
    }
}

#[test]
fn a_cgroup_is_recorded_without_its_neighbours() {
    require!(Need::Cgroups);
    let (scratch, cgroup) = (Scratch::new(), perfev_testkit::Cgroup::new());
    let (mut inside, mut outside) = (shell(), shell());
    cgroup.add_process(inside.id());
    let mut recorder = attach(&scratch, &format!("-G {}", cgroup.name()));
    for shell in [&mut inside, &mut outside] {
        tell(shell, "env true");
        shell.wait().unwrap();
    }
    signal("-INT", recorder.id());
    assert!(recorder.wait().unwrap().success());
    let pids = distinct(&scratch.records("SAMPLE"), "pid");
    assert!(
        pids.contains(&json!(inside.id())) && !pids.contains(&json!(outside.id())),
        "{pids:?}"
    );
}
