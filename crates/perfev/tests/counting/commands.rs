use std::process::{Command, Stdio};

use perfev::{ErrorKind, Group, HeldCommand};
use perfev_testkit::require;

use crate::support::{faults, touch, touching_command};

fn held(pages: usize) -> HeldCommand {
    let mut command = touching_command(pages);
    command.stderr(Stdio::null());
    HeldCommand::spawn(command).unwrap()
}

#[test]
fn a_command_is_counted_from_exec_to_exit() {
    require!(PerfEvents);
    let count = |pages| {
        let held = held(pages);
        let counter = faults()
            .target(held.target())
            .enabled(true)
            .build()
            .unwrap();
        let mut group = Group::builder()
            .target(held.target())
            .build_group()
            .unwrap();
        let member = group.add(&faults()).unwrap();
        group.enable().unwrap();
        touch(5000);
        assert_eq!(counter.reading().unwrap(), perfev::Reading::default());
        assert!(held.release().unwrap().wait().unwrap().success());
        assert_eq!(group.read().unwrap()[&member], counter.read().unwrap());
        counter.read().unwrap()
    };
    let (start_up, with_work) = (count(1), count(1001));
    assert!(
        start_up < 1000 && with_work.abs_diff(start_up + 1000) < 50,
        "{start_up} and {with_work}"
    );
}

#[test]
fn a_commands_children_count_unless_inherit_is_off() {
    require!(PerfEvents, Tool("sh"));
    let child = touching_command(5000);
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "\"$@\"; true", "sh"])
        .arg(child.get_program())
        .args(child.get_args());
    shell.envs(
        child
            .get_envs()
            .filter_map(|(key, value)| Some((key, value?))),
    );
    shell
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());

    let held = HeldCommand::spawn(shell).unwrap();
    let family = faults().target(held.target()).build().unwrap();
    let alone = faults()
        .target(held.target())
        .inherit(false)
        .build()
        .unwrap();
    held.release().unwrap().wait().unwrap();
    let (family, alone) = (family.read().unwrap(), alone.read().unwrap());
    assert!(
        family > 5000 && (1..1000).contains(&alone),
        "{family} and {alone}"
    );
}

#[test]
fn a_missing_program_or_directory_is_named() {
    let error = HeldCommand::spawn(Command::new("no-such-program"))
        .unwrap()
        .release()
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.raw_os_error()),
        (ErrorKind::TargetNotFound, Some(libc::ENOENT))
    );
    assert!(error.to_string().contains("no-such-program"), "{error}");

    let mut lost = touching_command(1);
    lost.current_dir("/no/such/directory");
    assert_eq!(
        HeldCommand::spawn(lost).unwrap_err().raw_os_error(),
        Some(libc::ENOENT)
    );
}

#[test]
fn a_dropped_command_never_runs_and_leaves_no_process() {
    require!(Tool("touch"));
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new("touch");
    command.arg(directory.path().join("ran"));
    let pid = HeldCommand::spawn(command).unwrap().id();
    assert!(!std::fs::exists(format!("/proc/{pid}")).unwrap());
    assert!(!directory.path().join("ran").exists());
}

#[test]
fn held_commands_are_released_in_any_order() {
    let (first, second) = (held(1), held(1));
    assert!(first.release().unwrap().wait().unwrap().success());
    assert!(second.release().unwrap().wait().unwrap().success());
}

#[test]
fn a_released_command_is_no_target() {
    let held = held(1);
    let target = held.target();
    let mut child = held.release().unwrap();
    assert_eq!(
        faults().target(target).build().unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    child.wait().unwrap();
}
