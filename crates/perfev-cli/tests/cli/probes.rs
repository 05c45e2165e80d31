//! Probes on a program that starts threads and children.

use std::fs;
use std::process::{Command, Stdio};

use perfev_testkit::{Isolated, Need, require};
use tempfile::TempDir;

use crate::stat::workload::{finish, start_with_cat};
use crate::support::{PERFEV, perfev, run, succeed};

/// Once its input ends it calls `hot` three times, and exits with 0 if nothing failed.
const PROGRAM: &str = "
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
void *hot(void *none) { return none; }
int main(void) {
    pthread_t thread;
    int status = read(0, &status, 1);
    hot(0);
    if (pthread_create(&thread, 0, hot, 0) || pthread_join(thread, 0)) return 1;
    if (!fork()) return hot(0) != 0;
    return wait(&status) < 0 || status;
}";

/// A directory with `./forker` in it.
fn with_forker() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("forker.c"), PROGRAM).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-pthread", "forker.c", "-o", "forker"]);
    succeed(gcc.current_dir(&directory));
    directory
}

fn probing(subcommand: &str, rest: &str, directory: &TempDir) -> Command {
    let mut command = perfev(&format!("{subcommand} -e uprobe:./forker:hot {rest}"));
    command.current_dir(directory);
    command
}

fn is_defined(directory: &TempDir) -> bool {
    let definitions = fs::read("/sys/kernel/tracing/uprobe_events").unwrap();
    String::from_utf8_lossy(&definitions).contains(directory.path().to_str().unwrap())
}

#[test]
fn a_uprobe_counts_and_samples_across_threads_and_children_and_leaves_nothing() {
    require!(Need::Uprobes, Need::Tracefs, Need::Tool("gcc"));
    let directory = with_forker();
    let said = succeed(&mut probing("stat -x,", "./forker", &directory)).stderr;
    assert!(said.lines().any(|line| line.starts_with("3,")), "{said}");
    let said = succeed(&mut probing("record", "./forker", &directory)).stderr;
    assert!(said.contains(" 3 samples"), "{said}");

    let mut forker = Command::new(directory.path().join("forker"));
    let mut forker = forker.stdin(Stdio::piped()).spawn().unwrap();
    let attached = format!("-p {}", forker.id());
    let stat = start_with_cat(&mut probing("stat -x,", &attached, &directory));
    assert!(forker.wait().unwrap().success());
    let said = finish(stat).stderr;
    assert!(said.lines().any(|line| line.starts_with("3,")), "{said}");
    assert!(!is_defined(&directory));
}

#[test]
fn the_probe_of_a_killed_run_is_cleared_by_the_next() {
    require!(Need::Uprobes, Need::Tracefs, Need::Tool("gcc"));
    let [first, second] = [with_forker(), with_forker()];
    let mut killed = start_with_cat(&mut probing("stat", "", &first));
    assert!(is_defined(&first));
    killed.kill().unwrap();
    killed.wait_with_output().unwrap();
    succeed(&mut probing("stat", "true", &second));
    assert!(!is_defined(&first));
}

#[test]
fn an_ordinary_user_is_told_the_privilege_that_a_probe_needs() {
    require!(Need::Uprobes, Need::OrdinaryUser);
    let mut stat = Isolated::new().ordinary_user().command(PERFEV);
    let said = run(stat.args(["stat", "-e", "uprobe:/bin/sh:0x1000", "true"])).stderr;
    assert!(said.contains("CAP_SYS_ADMIN"), "{said}");
}
