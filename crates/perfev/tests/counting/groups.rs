use std::io::Read;
use std::process::{Command, Stdio};
use std::thread;

use perfev::events::Software;
use perfev::{Builder, ErrorKind, Group, LocalGroup, Target};
use perfev_testkit::{Feature, Isolated, Limit, Pages, isolated, require};

use crate::support::{Worker, assert_about, faults, touch, touching_command, waiting_child};

#[test]
fn members_of_different_pmus_start_and_stop_together() {
    require!(PerfEvents);
    isolated(|| {
        let mut group = Group::new().unwrap();
        let clock = group.add(&Builder::new(Software::TASK_CLOCK)).unwrap();
        let faults = group.add(&faults()).unwrap();
        let pages = Pages::new(100);
        // Round 0 faults the code in.
        for round in 0..=200 {
            pages.reset();
            group.reset().unwrap();
            group.enable().unwrap();
            pages.touch();
            group.disable().unwrap();
            let counts = group.read().unwrap();
            assert!(
                round == 0 || (counts[&faults] == 100 && counts[&clock] > 0),
                "round {round}: {counts:?}"
            );
        }
    });
}

#[test]
fn sixteen_members_are_all_read() {
    require!(PerfEvents);
    let mut group = Group::new().unwrap();
    let kinds = [Software::PAGE_FAULTS, Software::EMULATION_FAULTS];
    let members: Vec<_> = (0..16)
        .map(|n| group.add(&Builder::new(kinds[n % 2])).unwrap())
        .collect();
    group.enable().unwrap();
    touch(400);
    group.disable().unwrap();

    let counts = group.read().unwrap().into_owned();
    assert_eq!(counts.len(), 16);
    assert_about(counts[&members[0]], 400);
    for (n, (member, entry)) in members.iter().zip(&counts).enumerate() {
        let expected = if n % 2 == 0 { counts[&members[0]] } else { 0 };
        assert_eq!(
            (counts[member], entry.value(), member.read().unwrap()),
            (expected, expected, expected)
        );
        assert_eq!(entry.id(), member.id().unwrap());
    }
    assert!(counts.get(&faults().build().unwrap()).is_none());
}

#[test]
fn seven_hundred_members_are_too_many_and_the_rest_still_count() {
    require!(PerfEvents);
    Isolated::new().limit(Limit::OpenFiles, 1000).run(|| {
        let mut group = Group::new().unwrap();
        let error = (0..700).find_map(|_| group.add(&faults()).err()).unwrap();
        assert_eq!(error.kind(), ErrorKind::GroupTooLarge);
        assert!(
            error.to_string().contains("too large") && !error.to_string().contains("kernel"),
            "{error}"
        );

        group.enable().unwrap();
        touch(100);
        let counts = group.read().unwrap();
        assert_eq!(counts.len(), Group::MAX_EVENTS - 1);
        counts
            .iter()
            .for_each(|entry| assert_about(entry.value(), 100));
    });
}

#[test]
fn a_leader_that_counts_is_among_the_results() {
    require!(PerfEvents);
    let mut group = faults().enabled(true).build_group().unwrap();
    touch(200);
    let late = group.add(&faults()).unwrap();
    touch(300);
    let counts = group.read().unwrap().into_owned();
    assert_eq!(counts.len(), 2);
    assert_about(counts[group.leader()], 500);
    assert_about(counts[&late], 300);
}

#[test]
fn a_member_can_be_reset_and_disabled_alone_and_outlives_its_group() {
    require!(PerfEvents);
    let mut group = Group::new().unwrap();
    let [plain, mut reset, mut disabled] = [(); 3].map(|()| group.add(&faults()).unwrap());
    group.enable().unwrap();
    touch(200);
    group.read().unwrap();
    reset.reset().unwrap();
    disabled.disable().unwrap();
    touch(500);
    let counts = group.read().unwrap();
    for (member, expected) in [(&plain, 700), (&reset, 500), (&disabled, 200)] {
        assert_about(counts[member], expected);
    }
    drop(group);
    touch(300);
    assert_about(plain.read().unwrap(), 1000);
}

#[test]
fn members_share_a_child_process_as_their_target() {
    require!(PerfEvents);
    let mut child = waiting_child(1000);
    let mut group = Group::builder()
        .observe_pid(child.id() as i32)
        .build_group()
        .unwrap();
    let all = group.add(&faults()).unwrap();
    let minor = group.add(&Builder::new(Software::PAGE_FAULTS_MIN)).unwrap();
    group.enable().unwrap();
    touch(5000);
    child.wait().unwrap();

    let counts = group.read().unwrap();
    assert_about(counts[&all], 1000);
    assert_about(counts[&minor], 1000);
}

#[test]
fn an_inheriting_group_takes_members_after_a_thread_was_born_but_not_once_enabled() {
    require!(PerfEvents);
    let mut group = Group::builder().inherit(true).build_group().unwrap();
    let first = group.add(&faults()).unwrap();
    let bystander = Worker::start();
    let second = group.add(&faults()).unwrap();
    group.enable().unwrap();
    assert_eq!(
        group.add(&faults()).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );

    thread::spawn(|| touch(1000)).join().unwrap();
    let counts = group.read().unwrap();
    assert_about(counts[&first], 1000);
    assert_about(counts[&second], 1000);
    bystander.exit();
}

#[test]
fn a_disabled_member_stays_so_when_its_group_opens_afresh() {
    require!(PerfEvents);
    let mut group = Group::builder().inherit(true).build_group().unwrap();
    let mut first = group.add(&faults()).unwrap();
    first.disable().unwrap();
    let second = group.add(&faults()).unwrap();
    group.enable().unwrap();
    touch(300);
    assert_eq!(first.read().unwrap(), 0);
    assert_about(second.read().unwrap(), 300);
}

#[test]
fn a_group_that_was_enabled_some_other_way_does_not_lose_its_counts() {
    require!(PerfEvents);
    let mut group = Group::builder().inherit(true).build_group().unwrap();
    let first = group.add(&faults()).unwrap();
    perfev::enable_owned_events().unwrap();
    touch(300);
    assert_eq!(
        group.add(&faults()).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_about(first.read().unwrap(), 300);
}

#[test]
fn members_end_at_exec_with_their_leader() {
    require!(PerfEvents, KernelHas(Feature::RemoveOnExec), Tool("sh"));
    for ends_at_exec in [false, true] {
        let touching = touching_command(5000);
        let mut shell = Command::new("sh")
            .args(["-c", "echo >&2; read line; exec \"$@\" 2>&1", "sh"])
            .arg(touching.get_program())
            .args(touching.get_args())
            .envs(
                touching
                    .get_envs()
                    .map(|(name, value)| (name, value.unwrap())),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        shell.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let mut group = Group::builder()
            .target(Target::process(shell.id()))
            .remove_on_exec(ends_at_exec)
            .build_group()
            .unwrap();
        let member = group.add(&faults()).unwrap();
        group.enable().unwrap();
        assert!(shell.wait().unwrap().success());
        assert_eq!(group.read().unwrap()[&member] < 5000, ends_at_exec);
    }
}

#[test]
fn a_group_that_ends_at_exec_cannot_follow_child_processes() {
    require!(PerfEvents, KernelHas(Feature::RemoveOnExec));
    let mut leader = Group::builder();
    leader.inherit(true).remove_on_exec(true);
    let error = leader.build_group().unwrap().add(&faults()).unwrap_err();
    assert!(error.hint().unwrap().contains("inherit_thread"), "{error}");
    leader
        .inherit_thread(true)
        .build_group()
        .unwrap()
        .add(&faults())
        .unwrap();
}

#[test]
fn an_inheriting_group_reads_while_its_threads_come_and_go() {
    require!(PerfEvents);
    let mut group = Group::builder().inherit(true).build_group().unwrap();
    let members = [(); 6].map(|()| group.add(&faults()).unwrap());
    group.enable().unwrap();
    let churn =
        thread::spawn(|| (0..300).for_each(|_| thread::spawn(|| touch(10)).join().unwrap()));
    while !churn.is_finished() {
        group.read().unwrap();
    }
    let counts = group.read().unwrap();
    assert!(
        members.iter().all(|member| counts[member] >= 3000),
        "{counts:?}"
    );
}

#[test]
fn a_group_stays_on_its_thread_when_it_moves() {
    require!(PerfEvents);
    for inherit in [false, true] {
        let mut group = Group::builder().inherit(inherit).build_group().unwrap();
        let member = thread::scope(|scope| {
            scope
                .spawn(|| group.add(&faults()).unwrap())
                .join()
                .unwrap()
        });
        group.enable().unwrap();
        touch(500);
        assert_about(member.read().unwrap(), 500);
    }
}

#[test]
fn a_member_cannot_differ_in_what_the_leader_decides() {
    require!(PerfEvents);
    let mut group = Group::new().unwrap();
    for member in [
        faults().pinned(true),
        faults().inherit(true),
        faults().target(Target::this_process()),
        faults().enable_on_exec(true),
        faults().remove_on_exec(true),
    ] {
        assert_eq!(
            group.add(member).unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{member:?}"
        );
    }
    assert!(group.read().unwrap().is_empty());
}

#[test]
fn a_local_group_of_software_events_takes_the_system_call() {
    require!(PerfEvents);
    let mut group =
        LocalGroup::open(&[Builder::new(Software::EMULATION_FAULTS), faults()]).unwrap();
    group.enable().unwrap();
    touch(300);
    let &[emulated, faults] = group.read().unwrap() else {
        panic!("two members give two counts")
    };
    assert_eq!(
        (emulated, group.read_method()),
        (0, perfev::ReadMethod::SystemCall)
    );
    assert_about(faults, 300);
    assert_eq!(
        LocalGroup::open([]).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}
