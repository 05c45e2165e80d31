//! Under every kind of event and target, counted and sampled, a program behaves as it does
//! unmeasured, and the events that count exactly see each of its steps.

#![cfg(target_os = "linux")]

mod program;

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use perfev::events::{Breakpoint, Event, KProbe, UProbe};
use perfev::record::MapsLine;
use perfev::{Builder, Caveat, Counter, HeldCommand, Record, SampleFlag, Sampler, Target};
use perfev_testkit::{Cgroup, Isolated, Need, require};
use program::{CHILDREN_STEPS, OWN_STEPS, THREADS_STEPS};

const AFTER_EXEC: u64 = 1;
const IN_PROCESS: u64 = OWN_STEPS + THREADS_STEPS + AFTER_EXEC;
const ALL_STEPS: u64 = IN_PROCESS + CHILDREN_STEPS;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// It counts the program's steps, and nothing else.
    Steps,
    /// It counts something.
    Other,
    /// It counts something, and cannot sample.
    Unsampled,
}

#[derive(Debug)]
enum Handle {
    Counted(Counter),
    Sampled(Box<Sampler>),
}

/// One event, and how it is watched.
#[derive(Clone, Copy, Debug)]
struct Case<'a> {
    event: &'a Builder,
    kind: Kind,
    is_sampled: bool,
}

impl Case<'_> {
    fn each(event: &Builder, kind: Kind) -> impl Iterator<Item = Case<'_>> {
        let ways = [false, true].into_iter();
        ways.filter(move |&is_sampled| !(is_sampled && kind == Kind::Unsampled))
            .map(move |is_sampled| Case {
                event,
                kind,
                is_sampled,
            })
    }

    fn open(self, target: &Target) -> Handle {
        let mut event = self.event.clone();
        event.target(target.clone()).enabled(true);
        let handle = if self.is_sampled {
            match self.kind {
                Kind::Other => event.sample_frequency(500),
                _ => event.sample_period(1),
            };
            event.sample(SampleFlag::TID | SampleFlag::CALLCHAIN);
            event
                .build_sampler(64 << 10)
                .map(Box::new)
                .map(Handle::Sampled)
        } else {
            event.build().map(Handle::Counted)
        };
        handle.unwrap_or_else(|error| panic!("{error}"))
    }

    fn check(self, handle: Handle, target: &Target, steps: Option<u64>) {
        let name = self.event.as_event();
        let context = format!("{name} on {target}, sampled: {}", self.is_sampled);
        let caveats = match &handle {
            Handle::Counted(counter) => counter.caveats(),
            Handle::Sampled(sampler) => sampler.caveats(),
        };
        // Older kernels.
        let excuses = [Caveat::ChildrenIncluded, Caveat::ProbeMayMissCalls];
        let is_exact = self.kind == Kind::Steps && !caveats.iter().any(|c| excuses.contains(c));
        let (count, samples) = match handle {
            Handle::Counted(counter) => (counter.reading().unwrap().count(), None),
            Handle::Sampled(mut sampler) => {
                sampler.disable().unwrap();
                let count = sampler.events()[0].counter().reading().unwrap().count();
                let mut batch = sampler.batch();
                let records = batch.records().map(Result::unwrap);
                let samples = records.filter(|record| matches!(record, Record::Sample(_)));
                (count, Some(samples.count() as u64))
            }
        };
        match steps.filter(|_| is_exact) {
            Some(steps) => assert_eq!(
                (count, samples.unwrap_or(steps)),
                (steps, steps),
                "{context}"
            ),
            None => assert!(count > 0, "{context}"),
        }
    }
}

fn piped() -> Command {
    let mut command = program::command();
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

#[derive(Clone, Copy)]
struct Ids {
    pid: u32,
    tid: u32,
}

/// Lets the program run, calling `when_ready` first, and returns what it said and its exit code.
fn run<T>(mut child: Child, when_ready: impl FnOnce(Ids) -> T) -> (T, (String, Option<i32>)) {
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let mut lines = (&mut output).lines().map(Result::unwrap);
    let tid = lines.find_map(|line| line.split_once("ready ")?.1.parse().ok());
    let (pid, tid) = (child.id(), tid.unwrap());
    let result = when_ready(Ids { pid, tid });
    drop(child.stdin.take());
    let said = io::read_to_string(output).unwrap();
    (result, (said, child.wait().unwrap().code()))
}

static UNMEASURED: LazyLock<(String, Option<i32>)> =
    LazyLock::new(|| run(piped().spawn().unwrap(), drop).1);

#[test]
fn unmeasured_the_program_does_all_that_it_should() {
    program::run_if_asked();
    let (said, code) = &*UNMEASURED;
    assert!(said.contains(program::UNDISTURBED), "{said}");
    assert!(said.contains("then: ") && *code == Some(5), "{said}");
}

fn attach(case: Case<'_>, target_of: impl Fn(Ids) -> Target, steps: Option<u64>) {
    let ((handle, target), behaviour) = run(piped().spawn().unwrap(), |ids| {
        let target = target_of(ids);
        (case.open(&target), target)
    });
    assert_eq!(behaviour, *UNMEASURED, "{case:?} on {target}");
    case.check(handle, &target, steps);
}

fn on_a_command(case: Case<'_>) {
    let held = HeldCommand::spawn(piped()).unwrap();
    let target = held.target();
    let handle = case.open(&target);
    assert_eq!(
        run(held.release().unwrap(), drop).1,
        *UNMEASURED,
        "{case:?}"
    );
    case.check(handle, &target, Some(ALL_STEPS));
}

fn on_tasks(event: impl Into<Event>, kind: Kind) {
    let event = Builder::new(event);
    // In a process of its own, since the program's work sets a handler and forks.
    Isolated::new().run(|| {
        program::map_watched();
        for case in Case::each(&event, kind) {
            for (target, steps) in [
                (Target::this_thread(), OWN_STEPS),
                (Target::this_process(), IN_PROCESS - AFTER_EXEC),
                (
                    Target::this_process().with_children(),
                    ALL_STEPS - AFTER_EXEC,
                ),
            ] {
                let handle = case.open(&target);
                assert_eq!(program::work(), program::UNDISTURBED, "{case:?}");
                case.check(handle, &target, Some(steps));
            }
        }
    });
    for case in Case::each(&event, kind) {
        on_a_command(case);
        attach(case, |ids| Target::thread(ids.tid), Some(OWN_STEPS));
        attach(
            case,
            |ids| Target::thread(ids.tid).with_children(),
            Some(ALL_STEPS),
        );
        attach(
            case,
            |ids| Target::process(ids.pid).with_children(),
            Some(ALL_STEPS),
        );
        attach(case, |ids| Target::process(ids.pid), Some(IN_PROCESS));
    }
}

fn on_cpus(event: impl Into<Event>, kind: Kind) {
    let (event, cgroup) = (Builder::new(event), Cgroup::new());
    for case in Case::each(&event, kind) {
        attach(case, |_| Target::system(), None);
        let moved = |ids: Ids| {
            cgroup.add_process(ids.pid);
            Target::cgroup(cgroup.name())
        };
        attach(case, moved, Some(ALL_STEPS));
    }
}

fn named(name: &str) -> Event {
    name.parse().unwrap()
}

fn uprobes() -> [UProbe; 2] {
    let address = program::step as *const () as u64;
    let maps = fs::read("/proc/self/maps").unwrap();
    let code = MapsLine::all(&maps).find(|line| line.range().contains(&address));
    let offset = code.map(|code| address - code.range().start + code.file_offset());
    let (file, offset) = (env::current_exe().unwrap(), offset.unwrap());
    [
        UProbe::probe(&file, offset),
        UProbe::retprobe(&file, offset),
    ]
    .map(Result::unwrap)
}

fn kprobes() -> [KProbe; 3] {
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let is_entry = |line: &&str| line.ends_with("64_sys_getppid") && !line.contains("__pfx");
    let line = symbols.lines().find(is_entry).unwrap();
    let (address, name) = (&line[..16], line.rsplit(' ').next().unwrap());
    let by_address = KProbe::for_addr(false, u64::from_str_radix(address, 16).unwrap());
    [
        KProbe::probe(name, 0),
        KProbe::retprobe(name, 0),
        by_address,
    ]
    .map(Result::unwrap)
}

#[test]
fn software_events() {
    require!(Need::PerfEvents);
    on_tasks(named("task-clock"), Kind::Other);
    on_tasks(named("page-faults"), Kind::Other);
}

#[test]
fn events_of_the_scheduler() {
    require!(Need::KernelMode);
    on_tasks(named("context-switches"), Kind::Other);
}

#[test]
fn a_register() {
    require!(Need::Pmu("msr"));
    on_tasks(named("msr/tsc/"), Kind::Unsampled);
}

#[test]
fn a_hardware_event() {
    require!(Need::HardwarePmu);
    on_tasks(named("instructions"), Kind::Other);
}

#[test]
fn a_breakpoint() {
    require!(Need::Breakpoints);
    on_tasks(Breakpoint::write(program::WATCHED, 4), Kind::Steps);
}

#[test]
fn a_tracepoint() {
    require!(Need::Tracefs);
    on_tasks(named("syscalls:sys_enter_getppid"), Kind::Steps);
}

#[test]
fn user_probes() {
    require!(Need::Uprobes);
    for probe in uprobes() {
        on_tasks(probe, Kind::Steps);
    }
}

#[test]
fn kernel_probes() {
    require!(Need::Kprobes);
    let [by_name, others @ ..] = kprobes();
    on_tasks(by_name, Kind::Steps);
    for probe in others.map(Builder::new) {
        Case::each(&probe, Kind::Steps).for_each(on_a_command);
    }
}

#[test]
fn every_kind_on_cpus_and_cgroups() {
    require!(Need::SystemWide, Need::Cgroups, Need::Tracefs);
    require!(Need::Uprobes, Need::Kprobes);
    on_cpus(named("cpu-clock"), Kind::Other);
    on_cpus(named("page-faults"), Kind::Other);
    on_cpus(named("syscalls:sys_enter_getppid"), Kind::Steps);
    uprobes()
        .into_iter()
        .for_each(|probe| on_cpus(probe, Kind::Steps));
    kprobes()
        .into_iter()
        .for_each(|probe| on_cpus(probe, Kind::Steps));
}
