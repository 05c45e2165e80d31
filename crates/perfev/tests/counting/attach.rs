//! Running processes as targets.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Barrier, RwLock};
use std::thread;
use std::time::Duration;

use perfev::{Builder, Caveat, CounterSet, Group, Target};
use perfev_testkit::{Feature, Pages, isolated, lab_guest, open_descriptors, require};

use crate::support::{Worker, assert_about, faults, touch, touching_command, waiting_child};

fn own_faults() -> Builder {
    faults().target(Target::this_process()).clone()
}

#[test]
fn present_future_and_exited_threads_all_count() {
    require!(PerfEvents);
    isolated(|| {
        let workers = [(); 4].map(|()| Worker::start());
        let mut counter = faults()
            .observe_pid(std::process::id() as i32)
            .enabled(true)
            .build()
            .unwrap();
        workers.iter().for_each(|worker| worker.run(|| touch(1000)));
        assert_about(counter.read().unwrap(), 4000);

        counter.reset().unwrap();
        workers[2].run(|| thread::spawn(|| touch(1000)).join().unwrap());
        workers[3].run(|| touch(1000));
        workers.into_iter().for_each(Worker::exit);
        assert_about(counter.read().unwrap(), 2000);
        assert!(!counter.caveats().contains(&Caveat::ThreadsMayBeMissing));
    });
}

#[test]
fn without_inherit_only_present_threads_count() {
    require!(PerfEvents);
    isolated(|| {
        let worker = Worker::start();
        let counter = own_faults().inherit(false).enabled(true).build().unwrap();
        worker.run(|| touch(1000));
        thread::spawn(|| touch(1000)).join().unwrap();
        assert_about(counter.read().unwrap(), 1000);
    });
}

#[test]
fn children_count_only_when_asked_for() {
    require!(PerfEvents, KernelHas(Feature::InheritThread));
    isolated(|| {
        let mut present = waiting_child(10_000);
        let alone = own_faults().enabled(true).build().unwrap();
        let family = faults()
            .target(Target::this_process().with_children())
            .enabled(true)
            .build()
            .unwrap();
        present.wait().unwrap();
        assert_about(family.read().unwrap() - alone.read().unwrap(), 10_000 - 5);

        touching_command(10_000)
            .stderr(std::process::Stdio::null())
            .status()
            .unwrap();
        assert!(
            alone.read().unwrap() < 1000 && family.read().unwrap() > 20_000,
            "{alone:?} {family:?}"
        );
        assert_eq!(alone.caveats(), []);
    });
}

#[test]
fn an_old_kernel_says_that_children_are_included() {
    require!(PerfEvents, KernelLacks(Feature::InheritThread));
    assert!(
        own_faults()
            .build()
            .unwrap()
            .caveats()
            .contains(&Caveat::ChildrenIncluded)
    );
}

#[test]
fn several_processes_add_up() {
    require!(PerfEvents);
    let mut children = [waiting_child(1000), waiting_child(3000)];
    let pids = [children[0].id(), children[1].id(), children[0].id()];
    let counter = faults()
        .target(Target::processes(pids))
        .enabled(true)
        .build()
        .unwrap();
    children
        .iter_mut()
        .for_each(|child| assert!(child.wait().unwrap().success()));
    assert_about(counter.read().unwrap(), 4000);
}

/// Each thread starts a brief thread and then the next link, so most births race with the attach.
fn chain(links: usize, pages: &Arc<Vec<Pages>>, steps: &Arc<Barrier>) {
    thread::spawn(|| {}).join().unwrap();
    let (next_pages, next_steps) = (Arc::clone(pages), Arc::clone(steps));
    let next =
        (links > 1).then(|| thread::spawn(move || chain(links - 1, &next_pages, &next_steps)));
    steps.wait();
    steps.wait();
    pages[links - 1].touch();
    steps.wait();
    steps.wait();
    next.into_iter().for_each(|next| next.join().unwrap());
}

#[test]
fn churn_that_ends_misses_no_thread_and_counts_none_twice() {
    require!(PerfEvents);
    const LINKS: usize = 8;
    isolated(|| {
        let pages: Arc<Vec<_>> = Arc::new((0..LINKS).map(|_| Pages::new(100)).collect());
        for round in 0..if lab_guest().is_some() { 10 } else { 500 } {
            pages.iter().for_each(Pages::reset);
            let steps = Arc::new(Barrier::new(LINKS + 1));
            let (chain_pages, chain_steps) = (Arc::clone(&pages), Arc::clone(&steps));
            let first = thread::spawn(move || chain(LINKS, &chain_pages, &chain_steps));
            thread::sleep(Duration::from_micros(round % 10 * 100));

            let mut group = Group::builder()
                .target(Target::this_process())
                .build_group()
                .unwrap();
            let mut counter = own_faults().build().unwrap();
            let member = group.add(&faults()).unwrap();
            steps.wait();
            counter.enable().and(group.enable()).unwrap();
            steps.wait();
            steps.wait();
            for counter in [&counter, &member] {
                assert_about(counter.read().unwrap(), 100 * LINKS as u64);
                assert!(
                    !counter.caveats().contains(&Caveat::ThreadsMayBeMissing),
                    "round {round}"
                );
            }
            steps.wait();
            first.join().unwrap();
        }
    });
}

/// At one byte of input a new thread starts others, and at the next they run. Then it answers.
fn start_threads_on_demand() {
    let is_told = || std::io::stdin().read_exact(&mut [0]).is_ok();
    eprint!(" ");
    while is_told() {
        let gate = RwLock::new(());
        let closed = gate.write().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| (0..20).for_each(|_| _ = scope.spawn(|| drop(gate.read()))));
            is_told();
            drop(closed);
        });
        eprint!(" ");
    }
}

#[test]
fn a_thread_born_while_another_process_is_switched_is_switched_too() {
    const IS_CHILD: &str = "PERFEV_TEST_STARTS_THREADS";
    if std::env::var_os(IS_CHILD).is_some() {
        return start_threads_on_demand();
    }
    require!(PerfEvents);
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            "attach::a_thread_born_while_another_process_is_switched_is_switched_too",
        ])
        .env(IS_CHILD, "")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut orders, mut answers) = (child.stdin.take().unwrap(), child.stderr.take().unwrap());
    answers.read_exact(&mut [0]).unwrap();
    let target = Target::process(child.id());
    let mut clock = Builder::new(perfev::events::Software::TASK_CLOCK);
    let mut counter = clock.target(target.clone()).build().unwrap();
    let mut set = CounterSet::open(&"task-clock".parse().unwrap(), &target).unwrap();
    for round in 0..if lab_guest().is_some() { 3 } else { 300 } {
        counter.enable().and(set.enable()).unwrap();
        orders.write_all(&[0]).unwrap();
        thread::sleep(Duration::from_micros(100 + round));
        match round % 2 {
            0 => counter.disable().and(set.disable()).unwrap(),
            _ => set.disable().and(counter.disable()).unwrap(),
        }
        let times =
            || [counter.read(), set.read().unwrap()["task-clock"].exact()].map(Result::unwrap);
        let stopped = times();
        orders.write_all(&[0]).unwrap();
        answers.read_exact(&mut [0]).unwrap();
        assert_eq!(times(), stopped, "round {round}");
    }
    drop(orders);
    assert!(child.wait().unwrap().success());
}

#[test]
fn dropping_closes_every_descriptor() {
    require!(PerfEvents);
    isolated(|| {
        let _workers = [(); 4].map(|()| Worker::start());
        let before = open_descriptors();
        let counter = own_faults().build().unwrap();
        assert!(counter.descriptors().len() >= 5);
        assert_eq!(open_descriptors(), before + counter.descriptors().len());
        drop(counter);
        assert_eq!(open_descriptors(), before);
    });
}
