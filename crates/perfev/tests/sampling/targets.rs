//! Processes, commands, CPUs and cgroups.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use perfev::events::Software;
use perfev::{Builder, Caveat, HeldCommand, Record, SampleFlag, Sampler, Target, Wake};
use perfev_testkit::{
    Cgroup, Feature, Pages, allowed_cpus, gettid, isolated, lab_guest, pin_to_cpu, require,
};

use crate::support::*;

#[test]
fn every_thread_of_a_process_is_sampled_old_or_new() {
    require!(PerfEvents);
    isolated(|| {
        let mut workers = Worker::spread(4);
        let mut sampler = faults()
            .target(Target::this_process())
            .build_sampler(RING)
            .unwrap();
        sampler.enable().unwrap();
        workers.push(Worker::new());
        let pages: Vec<_> = workers.iter().map(|w| w.start_touching(600)).collect();
        workers.iter().for_each(Worker::finish);
        sampler.disable().unwrap();

        let found = read(&mut sampler, |record| record.tid().zip(address(record)));
        for (worker, pages) in workers.iter().zip(&pages) {
            let own = found.iter().filter(|(tid, _)| *tid == worker.tid);
            assert_each_page_once(pages, &own.map(|&(_, address)| address).collect::<Vec<_>>());
        }
        assert_eq!(found.len() as u64, produced(&sampler));
    });
}

#[test]
fn threads_that_come_and_go_during_the_attach_are_sampled_once() {
    require!(PerfEvents);
    isolated(|| {
        for _ in 0..10 {
            let churn = thread::spawn(|| {
                let survivor = |_| {
                    (0..5).for_each(|_| drop(Worker::new()));
                    Worker::new()
                };
                (0..4).map(survivor).collect::<Vec<_>>()
            });
            let mut sampler = Sampler::builder()
                .group([&faults(), &Builder::new(Software::PAGE_FAULTS_MIN)])
                .target(Target::this_process())
                .ring_bytes(RING)
                .build()
                .unwrap();
            let workers = churn.join().unwrap();
            let touch_all = || workers.iter().map(|w| w.touch(20)).collect::<Vec<_>>();
            let pages = while_enabled(&mut sampler, touch_all);

            let found = read(&mut sampler, address);
            let may_lack = sampler.caveats().contains(&Caveat::ThreadsMayBeMissing);
            for pages in &pages {
                if !(may_lack && within(pages, &found).is_empty()) {
                    assert_each_page_once(pages, &found);
                }
            }
        }
    });
}

/// Switches the sampler while a thread that has inherited it starts others. Returns how many those
/// were, and how many were then seen to change their name.
fn renames_after_switching(on: bool, delay: Duration) -> (usize, usize) {
    let mut names = Builder::new(Software::DUMMY);
    names.comm(true).inherit(true).enabled(!on);
    let mut builder = Sampler::builder();
    builder.event(&names).describe_existing(false);
    let mut sampler = builder.ring_bytes(64 << 10).build().unwrap();

    let gate = RwLock::new(());
    let is_switched = AtomicBool::new(false);
    let closed = gate.write().unwrap();
    let born = thread::scope(|scope| {
        let child = || {
            drop(gate.read());
            rename_thread(b"child");
        };
        let is_switched = &is_switched;
        let parent = scope.spawn(move || {
            let turns = (0..50).take_while(|_| !is_switched.load(SeqCst));
            turns.map(|_| scope.spawn(child)).collect::<Vec<_>>().len()
        });
        thread::sleep(delay);
        let switched = if on {
            sampler.enable()
        } else {
            sampler.disable()
        };
        is_switched.store(true, SeqCst);
        let born = parent.join();
        drop(closed);
        switched.map(|()| born.unwrap())
    });
    let renames = read(&mut sampler, |record| {
        matches!(record, Record::Comm(_)).then_some(())
    });
    (born.unwrap(), renames.len())
}

#[test]
fn a_thread_born_during_a_switch_is_switched_too() {
    require!(PerfEvents);
    isolated(|| {
        // Left to itself, the kernel passes a thread by in about one round of a hundred.
        for round in 0..if lab_guest().is_some() { 4 } else { 300 } {
            let on = round % 2 == 0;
            let (born, seen) = renames_after_switching(on, Duration::from_micros(200 + round));
            assert_eq!(seen, if on { born } else { 0 }, "round {round}");
        }
    });
}

#[test]
fn a_command_is_sampled_from_its_exec_to_the_exit_of_its_last_descendant() {
    require!(PerfEvents, Tool("sh"), Tool("sleep"));
    isolated(|| {
        let mut command = Command::new("sh");
        command.args(["-c", "sleep 0.05 & exit"]);
        let held = HeldCommand::spawn(command).unwrap();
        let (pid, mut builder) = (held.id(), faults());
        builder.target(held.target()).comm(true).task(true);
        let mut sampler = builder.build_sampler(RING).unwrap();
        held.release().unwrap().wait().unwrap();

        let (mut samples, mut story) = (0, Vec::new());
        while sampler.wait(None).unwrap() != Wake::Ended {
            for item in sampler.merged().unwrap() {
                let (_, record) = item.unwrap();
                let who = if record.pid() == Some(pid) {
                    "shell"
                } else {
                    "child"
                };
                match record {
                    Record::Sample(_) => samples += 1,
                    Record::Comm(comm) if who == "shell" => {
                        story.push(format!("{} runs", comm.name()))
                    }
                    Record::Fork(_) => story.push(format!("{who} starts")),
                    Record::Exit(_) => story.push(format!("{who} exits")),
                    _ => {}
                }
            }
        }
        assert_eq!(story[..2], ["sh runs", "child starts"]);
        story[2..].sort();
        assert_eq!(story[2..], ["child exits", "shell exits"]);
        assert_eq!(samples, produced(&sampler));
    });
}

#[test]
fn a_command_that_was_disabled_while_held_is_still_merged_with_care() {
    require!(PerfEvents, Tool("sh"));
    isolated(|| {
        let mut command = Command::new("sh");
        command.args(["-c", "echo; read line"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let held = HeldCommand::spawn(command).unwrap();
        let mut builder = Sampler::builder();
        builder.event(&faults()).target(held.target());
        let mut sampler = builder
            .merge_delay(Duration::MAX)
            .ring_bytes(RING)
            .build()
            .unwrap();
        sampler.disable().unwrap();
        let mut child = held.release().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

        assert_eq!(sampler.merged().unwrap().count(), 0);
        child.wait().unwrap();
        assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
        assert_eq!(sampler.merged().unwrap().count() as u64, produced(&sampler));
    });
}

#[test]
fn a_command_that_never_runs_ends_the_wait() {
    require!(PerfEvents);
    isolated(|| {
        let held = HeldCommand::spawn(Command::new("/no/such/program")).unwrap();
        let mut sampler = faults().target(held.target()).build_sampler(0).unwrap();
        held.release().unwrap_err();
        assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ended);
    });
}

#[test]
fn a_thread_restricted_to_a_cpu_is_sampled_only_there() {
    require!(PerfEvents, TwoCpus);
    let cpus = allowed_cpus();
    let mut builder = faults();
    builder.target(Target::this_thread().on([cpus[1]]));
    let mut sampler = builder.build_sampler(RING).unwrap();
    let [outside, inside] = [0, 1].map(|index| {
        pin_to_cpu(cpus[index]);
        touch(&mut sampler, 50)
    });
    let found = read(&mut sampler, address);
    assert_eq!(within(&outside, &found), []);
    assert_each_page_once(&inside, &found);
}

#[test]
fn every_cpu_is_sampled_and_every_process_described() {
    require!(SystemWide);
    let workers = Worker::spread(2);
    let mut builder = faults();
    builder.target(Target::system()).comm(true);
    let mut sampler = builder.build_sampler(RING).unwrap();
    let pages = while_enabled(&mut sampler, || [0, 1].map(|i| workers[i].touch(200)));
    let mut named = Vec::new();
    let found = read(&mut sampler, |record| {
        named.extend(record.tid().filter(|_| matches!(record, Record::Comm(_))));
        address(record)
    });
    pages
        .iter()
        .for_each(|pages| assert_each_page_once(pages, &found));
    assert!(
        [1, gettid(), workers[1].tid]
            .iter()
            .all(|tid| named.contains(tid))
    );
}

#[test]
fn a_cpu_that_goes_offline_keeps_its_records_and_ends_no_wait() {
    require!(
        SystemWide,
        TwoCpus,
        ChangeSysctl,
        KernelHas(Feature::LostCount)
    );
    let set_online = |state| std::fs::write("/sys/devices/system/cpu/cpu1/online", state).unwrap();
    let worker = Worker::new();
    let touch_on = |cpu| {
        worker.run(move || pin_to_cpu(cpu));
        worker.touch(50)
    };
    pin_to_cpu(0);
    for target in [Target::system(), worker.target().on([0, 1])] {
        let is_of_cpus = target == Target::system();
        let mut builder = Sampler::builder();
        builder
            .group([&faults(), &Builder::new(Software::PAGE_FAULTS_MIN)])
            .target(target);
        let mut sampler = builder.build().unwrap();
        sampler.enable().unwrap();
        let before = touch_on(1);

        let (wake, during) = thread::scope(|scope| {
            let waiter = scope.spawn(|| sampler.wait(Some(Duration::from_millis(500))));
            set_online("0");
            let during = touch_on(0);
            (waiter.join(), during)
        });
        let switched = sampler.disable().and(sampler.enable());
        set_online("1");
        assert_eq!(wake.unwrap().unwrap(), Wake::TimedOut);
        switched.unwrap();
        let after = touch_on(1);
        sampler.disable().unwrap();

        let merged = sampler.merged().unwrap();
        let found: Vec<_> = merged.flat_map(|item| address(item.unwrap().1)).collect();
        assert_each_page_once(&before, &found);
        assert_each_page_once(&during, &found);
        assert_eq!(
            found.len() as u64 + sampler.lost().unwrap(),
            produced(&sampler)
        );
        if is_of_cpus {
            assert_eq!(within(&after, &found), []);
            assert_eq!(sampler.caveats(), [Caveat::CpusChanged]);
        } else {
            assert_each_page_once(&after, &found);
            assert_eq!(sampler.caveats(), []);
        }
    }
}

#[test]
fn a_cpus_switch_records_name_both_tasks() {
    require!(SystemWide);
    let (cpu, partner) = (allowed_cpus()[0], Worker::spread(1).remove(0));
    pin_to_cpu(cpu);
    let mut builder = Builder::new(Software::DUMMY);
    builder
        .context_switch(true)
        .sample(SampleFlag::TID | SampleFlag::CPU);
    let mut sampler = builder
        .target(Target::system().on([cpu]))
        .build_sampler(RING)
        .unwrap();
    while_enabled(&mut sampler, || (0..20).for_each(|_| partner.run(|| ())));

    let switches = read(&mut sampler, |record| match record {
        Record::Switch(switch) if switch.is_cpu_wide() && switch.cpu() == Some(cpu) => {
            Some((switch.is_out(), switch.tid()?, switch.other_tid()?))
        }
        _ => panic!("unexpected {record}"),
    });
    let handovers = switches.windows(2).filter(|pair| pair[0].0);
    for pair in handovers {
        assert_eq!(pair[1], (false, pair[0].2, pair[0].1));
    }
    assert!(switches.contains(&(true, gettid(), partner.tid)));
}

#[test]
fn a_cgroup_is_sampled_only_while_the_task_is_in_it() {
    require!(Cgroups);
    let cgroup = Cgroup::new();
    let mut builder = faults();
    builder.target(Target::cgroup(cgroup.path())).enabled(true);
    let mut sampler = builder.build_sampler(RING).unwrap();
    let (outside, inside) = (Pages::new(100), Pages::new(100));
    outside.touch();
    cgroup.add_process(std::process::id());
    inside.touch();
    sampler.disable().unwrap();
    let found = read(&mut sampler, address);
    assert_eq!(within(&outside, &found), []);
    assert_each_page_once(&inside, &found);
}

#[test]
fn a_tracepoint_in_the_scheduler_is_sampled_with_default_options() {
    require!(Tracefs);
    let builder = Builder::new(tracepoint("sched:sched_switch"));
    let mut sampler = builder.build_sampler(RING).unwrap();
    while_enabled(&mut sampler, || {
        (0..20).for_each(|_| thread::sleep(Duration::from_millis(1)));
    });
    let samples = read(&mut sampler, |record| sample(record).map(drop)).len() as u64;
    assert!(samples >= 10);
    assert_eq!(samples, produced(&sampler));
}
