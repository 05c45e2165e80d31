//! Files that rotate, and rings that overwrite.

use std::fs;
use std::process::{Child, Command};

use perfev_testkit::{Need, require};

use super::workload::{Costs, costs, expected, record, with_faulter};
use crate::live::{MANY_FAULTS, attach, eventually, shell, signal, tell};
use crate::recordings::Scratch;
use crate::support::{PERFEV, run, succeed};

/// The names of the completed files, oldest first.
fn completed(scratch: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(scratch.path("")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names
        .filter(|name| name.starts_with("perf.data.2"))
        .collect();
    names.sort();
    names
}

fn rotate(scratch: &Scratch, recorder: &Child) {
    let before = completed(scratch).pop();
    signal("-USR2", recorder.id());
    eventually(|| completed(scratch).pop() != before);
}

/// It fails unless the file is whole.
fn script(scratch: &Scratch, name: &str) -> String {
    succeed(&mut scratch.perfev(&format!("dump --stats -i {name}")));
    run(&mut scratch.perfev(&format!("script -i {name}"))).stdout
}

fn of_faulter(script: &str) -> Costs {
    let lines = script
        .lines()
        .filter(|line| line.trim_start().starts_with("faulter"));
    let costs = costs(&lines.collect::<Vec<_>>().join("\n")).into_iter();
    costs
        .map(|((_, stack), cost)| (("faults".to_owned(), stack), cost))
        .collect()
}

#[test]
fn each_file_names_a_process_that_began_and_was_orphaned_in_an_earlier_one() {
    require!(PerfEvents, Tool("gcc"), Tool("mkfifo"));
    for options in ["", "-z", "--overwrite"] {
        let scratch = with_faulter();
        let mut shell = shell();
        tell(
            &mut shell,
            &format!("cd {}; mkfifo go done", scratch.path("").display()),
        );
        let mut recorder = attach(
            &scratch,
            &format!("--switch-output {options} -p {}", shell.id()),
        );
        tell(
            &mut shell,
            "(./faulter thread wait &) | head -n1 >/dev/null",
        );
        rotate(&scratch, &recorder);
        rotate(&scratch, &recorder);
        tell(&mut shell, ": >go; cat done");
        shell.wait().unwrap();
        assert!(recorder.wait().unwrap().success());

        let names = completed(&scratch);
        assert!(
            names.len() == 3 && !scratch.path("perf.data").exists(),
            "{names:?}"
        );
        let found: Vec<_> = names
            .iter()
            .map(|name| of_faulter(&script(&scratch, name)))
            .collect();
        assert_eq!(
            found,
            [Costs::new(), Costs::new(), expected("faults", 1)],
            "{options}"
        );
        if Need::Tool("perf").is_met() {
            let theirs = run(&mut scratch.perf(&format!("script -i {}", names[2]))).stdout;
            assert_eq!(of_faulter(&theirs), found[2], "{options}");
        }
    }
}

#[test]
fn rotating_by_size_amid_short_processes_loses_no_sample_and_no_name() {
    require!(PerfEvents, Tool("gcc"));
    let scratch = with_faulter();
    let mut shell = shell();
    tell(&mut shell, &format!("cd {}", scratch.path("").display()));
    let mut recorder = attach(&scratch, &format!("--switch-output=1K -p {}", shell.id()));
    let mut runs = 0;
    while completed(&scratch).len() < 4 {
        tell(&mut shell, "for i in 1 2 3 4 5; do ./faulter fork; done");
        runs += 5;
    }
    shell.wait().unwrap();
    assert!(recorder.wait().unwrap().success());
    let of_file = |name: &String| {
        of_faulter(&script(&scratch, name))
            .into_values()
            .sum::<u64>()
    };
    assert_eq!(
        completed(&scratch).iter().map(of_file).sum::<u64>(),
        80 * runs
    );
}

#[test]
fn only_the_latest_files_are_kept_and_a_time_rotates_too() {
    require!(PerfEvents);
    let (scratch, mut shell) = (Scratch::new(), shell());
    let options = format!("--switch-output=1s --switch-max-files 2 -p {}", shell.id());
    let mut recorder = attach(&scratch, &options);
    eventually(|| !completed(&scratch).is_empty());
    let first = completed(&scratch).remove(0);
    rotate(&scratch, &recorder);
    shell.wait().unwrap();
    assert!(recorder.wait().unwrap().success());
    let names = completed(&scratch);
    assert!(names.len() == 2 && names[0] > first, "{names:?}");
}

/// Rotations follow each other at once, so each kill falls into one or right beside it.
#[test]
fn a_kill_while_rotating_leaves_every_completed_file_whole() {
    require!(PerfEvents);
    for signals in [20, 50, 110, 230] {
        let (scratch, mut shell) = (Scratch::new(), shell());
        let mut recorder = attach(&scratch, &format!("--switch-output=1K -p {}", shell.id()));
        tell(&mut shell, "env true");
        rotate(&scratch, &recorder);
        let pid = recorder.id();
        let storm =
            format!("for i in $(seq {signals}); do kill -USR2 {pid}; (:); done; kill -9 {pid}");
        tell(&mut shell, &storm);
        assert_eq!(recorder.wait().unwrap().code(), None);
        shell.wait().unwrap();
        assert!(
            completed(&scratch)
                .iter()
                .map(|name| script(&scratch, name).len())
                .sum::<usize>()
                > 0
        );
    }
}

#[test]
fn a_full_disk_leaves_every_completed_file_whole() {
    require!(PerfEvents, Root, Tool("unshare"), Tool("mount"));
    let scratch = Scratch::new();
    let on_small_disk = format!(
        "mkdir disk && mount -t tmpfs -o size=1m none disk || exit 9
        \"$0\" record -e page-faults -c 1 --switch-output=10K -o disk/perf.data -- \
            sh -c 'until grep -q space log; do {MANY_FAULTS}; done' 2>log
        code=$?; cp disk/* .; exit $code"
    );
    let mut command = Command::new("unshare");
    command.args(["-m", "sh", "-c", &on_small_disk, PERFEV]);
    let outcome = run(command.current_dir(scratch.path("")));
    let said = fs::read_to_string(scratch.path("log")).unwrap();
    assert!(
        outcome.code == Some(1) && said.contains("No space left"),
        "{outcome:?} {said}"
    );
    let names = completed(&scratch);
    assert!(!names.is_empty() && names.iter().all(|name| !script(&scratch, name).is_empty()));
}

#[test]
fn rings_that_overwrite_keep_the_last_samples_of_a_command_with_their_names() {
    require!(PerfEvents, Tool("gcc"));
    let scratch = with_faulter();
    perfev_testkit::pin_to_cpu(perfev_testkit::allowed_cpus()[0]);
    fs::write(
        scratch.path("both"),
        "for i in 1 2 3 4 5 6 7 8 9; do ./faulter alone; done",
    )
    .unwrap();
    let mut recorder = scratch.perfev("record -e page-faults:u -c 1 --overwrite -m 16K -- sh both");
    let said = succeed(&mut recorder).stderr;
    let kept = of_faulter(&script(&scratch, "perf.data"))
        .into_values()
        .sum::<u64>();
    let room = perfev_testkit::page_size().max(16 << 10) as u64 / 48;
    assert!(
        (80..=room).contains(&kept) && said.contains(" 0 lost"),
        "{kept} {said}"
    );

    let stacks = record(
        &scratch,
        "-e page-faults:u -c 1 -g --overwrite -o - -- ./faulter fork",
    );
    assert_eq!(stacks, expected("page-faults:u", 3));
}
