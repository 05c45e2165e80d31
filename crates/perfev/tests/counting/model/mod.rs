//! Random sequences of calls on counters and groups, against a plain model of their counts.

mod stage;

use std::cell::RefCell;
use std::sync::mpsc;

use perfev::{Counter, ErrorKind, Group, Snapshot, Target};
use perfev_testkit::{Feature, Need, isolated, lab_guest, require};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use stage::{Actor, Job, Kind, Place, Stage, Tasks, WARM_UP, Watched};

use crate::support::Worker;

/// Members are picked among those that exist by then.
#[derive(Clone, Debug)]
enum Step {
    Add(Kind),
    SwitchLeader(bool),
    Switch(Index, bool),
    SwitchOwned(bool),
    Reset(Option<Index>),
    Move(Index, u8),
    Work(Actor, Job),
    Read,
    Snapshot(Index),
}

#[derive(Clone, Debug)]
struct Sequence {
    watched: Watched,
    leader: Kind,
    is_group: bool,
    steps: Vec<Step>,
}

struct Member {
    kind: Kind,
    is_on: bool,
    expected: u64,
    /// With the count expected at the time, or without one after a reset.
    snapshot: Option<(Snapshot, Option<u64>)>,
}

enum Leader {
    Alone(Counter),
    Of(Group),
}

struct Run<'a> {
    stage: &'a mut Stage,
    watched: Watched,
    leader: Leader,
    /// The members after the leader.
    counters: Vec<Counter>,
    model: Vec<Member>,
    was_on: bool,
    /// Faults and instructions also happen outside the jobs. For each, a plain counter that is
    /// always on and the jobs' share of its count bound how many.
    totals: Vec<(Kind, Counter, u64)>,
}

impl Member {
    fn new(kind: Kind, is_on: bool) -> Self {
        Self {
            kind,
            is_on,
            expected: 0,
            snapshot: None,
        }
    }
}

impl Run<'_> {
    fn counter(&self, member: usize) -> &Counter {
        match (member, &self.leader) {
            (0, Leader::Alone(counter)) => counter,
            (0, Leader::Of(group)) => group.leader(),
            _ => &self.counters[member - 1],
        }
    }

    #[track_caller]
    fn check(&self, member: usize, count: u64, expected: u64) {
        let kind = self.model[member].kind;
        let total = self.totals.iter().find(|total| total.0 == kind);
        let strays = total.map_or(0, |(_, all, jobs)| {
            all.read().unwrap().saturating_sub(*jobs)
        });
        assert!(
            kind == Kind::Clock || (expected..=expected + strays).contains(&count),
            "member {member}, {kind:?}, counted {count} for {expected} and up to {strays} strays"
        );
    }

    fn add(&mut self, kind: Kind) {
        let is_like = |member: &&Member| {
            std::mem::discriminant(&member.kind) == std::mem::discriminant(&kind)
        };
        let Leader::Of(group) = &mut self.leader else {
            return;
        };
        // Registers are few, and a group that opens afresh needs twice its own.
        if self.model.iter().filter(is_like).count() == 2 {
            return;
        }
        let may_reopen = self.watched.inherits() || kind == Kind::Instructions;
        match group.add(&kind.builder()) {
            Err(error) if may_reopen && self.was_on => {
                assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}")
            }
            added => {
                self.counters.push(added.unwrap());
                self.model.push(Member::new(kind, true));
                if may_reopen {
                    self.model
                        .iter_mut()
                        .for_each(|member| member.snapshot = None);
                }
            }
        }
    }

    fn switch(&mut self, member: usize, on: bool) {
        match (member, &mut self.leader, on) {
            (0, Leader::Alone(counter), true) => counter.enable(),
            (0, Leader::Alone(counter), false) => counter.disable(),
            (0, Leader::Of(group), true) => group.enable(),
            (0, Leader::Of(group), false) => group.disable(),
            (_, _, true) => self.counters[member - 1].enable(),
            (_, _, false) => self.counters[member - 1].disable(),
        }
        .unwrap();
        self.model[member].is_on = on && !(member == 0 && self.stage.is_holding());
    }

    fn reset(&mut self, only: Option<usize>) {
        match (only, &mut self.leader) {
            (None, Leader::Alone(counter)) => counter.reset(),
            (None, Leader::Of(group)) => group.reset(),
            (Some(member), _) => self.counters[member - 1].reset(),
        }
        .unwrap();
        for (index, member) in self.model.iter_mut().enumerate() {
            if only.is_none_or(|only| only == index) {
                member.expected = 0;
                member
                    .snapshot
                    .iter_mut()
                    .for_each(|(_, then)| *then = None);
            }
        }
    }

    fn note_work(&mut self, actor: Actor, job: Job, splits_forks: bool) {
        if !self.watched.sees(actor, job.place, splits_forks) {
            return;
        }
        let is_running = self.model[0].is_on;
        for member in self
            .model
            .iter_mut()
            .filter(|member| is_running && member.is_on)
        {
            member.expected += member.kind.in_job(job);
        }
        self.totals
            .iter_mut()
            .for_each(|(kind, _, jobs)| *jobs += kind.in_job(job));
    }

    fn read(&mut self) {
        if let Leader::Of(group) = &mut self.leader {
            let data = group.read().unwrap().into_owned();
            for (index, member) in self.model.iter().enumerate() {
                self.check(index, data[self.counter(index)], member.expected);
            }
        }
        for (index, member) in self.model.iter().enumerate() {
            self.check(index, self.counter(index).read().unwrap(), member.expected);
        }
    }

    fn snapshot(&mut self, member: usize) {
        let (now, expected) = (
            self.counter(member).snapshot().unwrap(),
            self.model[member].expected,
        );
        match self.model[member]
            .snapshot
            .replace((now.clone(), Some(expected)))
        {
            Some((earlier, Some(then))) => {
                self.check(member, (now - earlier).exact().unwrap(), expected - then)
            }
            Some((earlier, None)) => assert!(now.since(&earlier).is_err()),
            None => self.check(member, now.reading().exact().unwrap(), expected),
        }
    }

    fn step(&mut self, step: &Step, splits_forks: bool) {
        let len = self.model.len();
        match *step {
            Step::Add(kind) => self.add(kind),
            Step::SwitchLeader(on) => self.switch(0, on),
            Step::Switch(member, on) => self.switch(member.index(len), on),
            Step::SwitchOwned(_) if self.stage.is_holding() => {}
            Step::SwitchOwned(on) => {
                [perfev::disable_owned_events, perfev::enable_owned_events][usize::from(on)]()
                    .unwrap();
                self.model.iter_mut().for_each(|member| member.is_on = on);
            }
            Step::Reset(only) => {
                self.reset(only.map(|only| only.index(len)).filter(|&only| only > 0))
            }
            Step::Move(from, cell) => {
                let mut members = (0..len).cycle().skip(from.index(len)).take(len);
                if let Some(member) =
                    members.find(|&member| matches!(self.model[member].kind, Kind::Writes(_)))
                {
                    self.counter(member)
                        .move_breakpoint(stage::watch(cell))
                        .unwrap();
                    self.model[member].kind = Kind::Writes(cell);
                }
            }
            Step::Work(actor, job) => {
                if self.stage.is_holding() {
                    self.stage.release();
                    self.model[0].is_on = true;
                    self.note_work(Actor::OtherProcess, WARM_UP, splits_forks);
                }
                self.stage.work(actor, job);
                self.note_work(actor, job, splits_forks);
            }
            Step::Read => self.read(),
            Step::Snapshot(member) => self.snapshot(member.index(len)),
        }
        self.was_on |= self.model[0].is_on;
    }
}

fn sequences(kinds: &[Kind], tasks: &[Tasks]) -> impl Strategy<Value = Sequence> + use<> {
    let kind = select(kinds.to_vec());
    let is_long = kinds.contains(&Kind::Instructions);
    let on = || prop::bool::weighted(0.65);
    let place = prop_oneof![8 => Just(Place::Itself), 1 => Just(Place::NewThread), 1 => Just(Place::NewProcess)];
    let actor = select(vec![
        Actor::Caller,
        Actor::Caller,
        Actor::OtherThread,
        Actor::OtherProcess,
    ]);
    let step = prop_oneof![
        2 => kind.clone().prop_map(Step::Add),
        3 => on().prop_map(Step::SwitchLeader),
        4 => (any::<Index>(), on()).prop_map(|(member, on)| Step::Switch(member, on)),
        1 => on().prop_map(Step::SwitchOwned),
        1 => any::<Option<Index>>().prop_map(Step::Reset),
        2 => (any::<Index>(), 0..2u8).prop_map(|(member, cell)| Step::Move(member, cell)),
        7 => (actor, place, 0..2u8).prop_map(move |(actor, place, cell)| Step::Work(actor, Job { place, cell, is_long })),
        1 => Just(Step::Read),
        1 => any::<Index>().prop_map(Step::Snapshot),
    ];
    let watched = (
        select(tasks.to_vec()),
        prop::bool::weighted(0.3),
        prop::bool::weighted(0.3),
    );
    let first = prop::collection::vec(kind.clone().prop_map(Step::Add), 0..3);
    let steps = (first, prop::collection::vec(step, 1..24));
    (watched, kind, prop::bool::weighted(0.85), steps).prop_map(
        |((tasks, with_children, per_cpu), leader, is_group, (first, rest))| Sequence {
            watched: Watched {
                tasks,
                with_children,
                per_cpu,
            },
            leader,
            is_group,
            steps: [first, rest].concat(),
        },
    )
}

/// Opens on another thread, which the calling thread's `SwitchOwned` does not reach.
fn open_aside(bystander: &Worker, kind: Kind, target: &Target) -> Counter {
    let (mut builder, (send, receive)) = (kind.builder(), mpsc::channel());
    builder.target(target.clone()).enabled(true);
    bystander.run(move || send.send(builder.build()).unwrap());
    receive.recv().unwrap().unwrap()
}

fn run_sequences(cases: u32, kinds: &[Kind], tasks: &[Tasks]) {
    let splits_forks = Need::KernelHas(Feature::InheritThread).is_met();
    let stage = RefCell::new(Stage::new(tasks.contains(&Tasks::Cgroup)));
    let bystander = Worker::start();
    // The last close of a tracepoint takes the kernel milliseconds.
    let _keeps_tracepoint = kinds
        .contains(&Kind::Syscalls)
        .then(|| open_aside(&bystander, Kind::Syscalls, &Target::this_thread()));
    let run = |sequence: Sequence| {
        let stage = &mut *stage.borrow_mut();
        let [target, from_aside] = stage.target(sequence.watched);
        let straying = [Kind::Faults, Kind::Instructions]
            .into_iter()
            .filter(|kind| kinds.contains(kind));
        let totals = straying
            .map(|kind| (kind, open_aside(&bystander, kind, &from_aside), 0))
            .collect();
        let mut leader = sequence.leader.builder();
        leader.target(target);
        let mut run = Run {
            stage,
            watched: sequence.watched,
            leader: match sequence.is_group {
                true => Leader::Of(leader.build_group().unwrap()),
                false => Leader::Alone(leader.build().unwrap()),
            },
            counters: Vec::new(),
            model: vec![Member::new(sequence.leader, false)],
            was_on: false,
            totals,
        };
        sequence
            .steps
            .iter()
            .for_each(|step| run.step(step, splits_forks));
        run.read();
        Ok(())
    };
    // Emulation is slow, and the host runs them all.
    let cases = lab_guest().map_or(cases, |_| cases.min(20));
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(cases.into()),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    if let Err(failure) = TestRunner::new(config).run(&sequences(kinds, tasks), run) {
        panic!("{failure}");
    }
}

const OWN_TASKS: [Tasks; 7] = [
    Tasks::ThisThread,
    Tasks::ThisThread,
    Tasks::OtherThread,
    Tasks::BothThreads,
    Tasks::ThisProcess,
    Tasks::OtherProcess,
    Tasks::Command,
];
const SOFTWARE: [Kind; 3] = [Kind::Dummy, Kind::Clock, Kind::Faults];
const BREAKPOINTS: [Kind; 2] = [Kind::Writes(0), Kind::Writes(1)];

fn with_software(kinds: &[&[Kind]]) -> Vec<Kind> {
    [&SOFTWARE[..], &kinds.concat()].concat()
}

#[test]
fn software_events_follow_the_model() {
    require!(PerfEvents);
    isolated(|| run_sequences(200, &SOFTWARE, &OWN_TASKS));
}

#[test]
fn breakpoints_follow_the_model() {
    require!(Breakpoints);
    isolated(|| run_sequences(300, &with_software(&[&BREAKPOINTS]), &OWN_TASKS));
}

#[test]
fn tracepoints_follow_the_model() {
    require!(Tracefs);
    isolated(|| run_sequences(100, &with_software(&[&[Kind::Syscalls]]), &OWN_TASKS));
}

#[test]
fn probes_follow_the_model() {
    require!(Uprobes, Tracefs, KernelHas(Feature::InheritedSampleRead));
    isolated(|| run_sequences(25, &with_software(&[&[Kind::Calls]]), &OWN_TASKS));
}

#[test]
fn instructions_follow_the_model() {
    require!(ExactInstructions);
    isolated(|| run_sequences(20, &with_software(&[&[Kind::Instructions; 2]]), &OWN_TASKS));
}

#[test]
fn cpus_and_cgroups_follow_the_model() {
    require!(SystemWide, Cgroups, Tracefs);
    let tasks = [Tasks::System, Tasks::Cgroup];
    isolated(|| run_sequences(20, &with_software(&[&[Kind::Syscalls]]), &tasks));
}

#[test]
#[ignore = "takes twenty minutes"]
fn a_hundred_thousand_sequences_follow_the_model() {
    require!(Breakpoints, Tracefs, Uprobes);
    let kinds = with_software(&[&BREAKPOINTS, &[Kind::Syscalls]]);
    isolated(|| run_sequences(99_000, &kinds, &OWN_TASKS));
    // Closing a probe takes the kernel tens of milliseconds.
    isolated(|| run_sequences(1000, &[&kinds[..], &[Kind::Calls]].concat(), &OWN_TASKS));
}
