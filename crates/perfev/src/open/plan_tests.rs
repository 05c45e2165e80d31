//! Plans for described machines.

use super::*;
use crate::Builder;
use crate::event::{Event, Hardware, Raw, Software};

fn machine(online: &str, kinds: &[(&str, u32, &str)]) -> Machine {
    let kind = |&(name, event_type, cpus): &(&str, u32, &str)| CoreKind {
        name: name.into(),
        event_type,
        cpus: cpus.parse().unwrap(),
    };
    Machine {
        online: online.parse().unwrap(),
        core_kinds: kinds.iter().map(kind).collect(),
        neighbours: Vec::new(),
    }
}

fn hybrid_intel() -> Machine {
    machine("0-5", &[("cpu_core", 4, "0-3"), ("cpu_atom", 10, "4-5")])
}

fn on_pmus(pmus: &[(&str, u32, &str)], is_core: bool) -> Event {
    let mut event = Event::new(pmus[0].1, 7);
    for &(pmu, event_type, cpus) in pmus {
        let encoding = Encoding {
            event_type,
            ..event.encoding
        };
        event.instances.push(Instance {
            pmu: pmu.into(),
            encoding,
            cpus: cpus.parse().ok(),
            is_core,
        });
    }
    event
}

/// Each lane's CPU, with the last member's type and config there.
type Opens = Vec<(Option<u32>, u32, u64)>;

fn planned(
    events: &[Event],
    target: &Target,
    machine: &Machine,
    per_cpu: bool,
) -> Result<(Opens, Timing)> {
    let builders: Vec<_> = events.iter().map(Builder::new).collect();
    let group = Request::group(
        &builders.iter().collect::<Vec<_>>(),
        target,
        &crate::host::Host::current(),
    )?;
    let (plan, placements) = plan(&group, target, machine, per_cpu)?;
    let last = group.len() - 1;
    let open = |lane: &Lane| {
        let placed = lane.pmu.and_then(|pmu| placements[last].get(pmu));
        let encoding = placed.map_or(events[last].encoding, |instance| instance.encoding);
        (lane.cpu, encoding.event_type, encoding.config[0])
    };
    Ok((plan.lanes.iter().map(open).collect(), plan.timing))
}

fn one(event: impl Into<Event>, target: Target, machine: &Machine) -> (Opens, Timing) {
    planned(&[event.into()], &target, machine, false).unwrap()
}

#[test]
fn a_thread_on_a_uniform_machine_takes_one_descriptor() {
    let plan = one(
        Hardware::INSTRUCTIONS,
        Target::this_thread(),
        &machine("0-511", &[]),
    );
    assert_eq!(plan, (vec![(None, 0, 1)], Timing::Own));
}

#[test]
fn the_system_is_every_online_cpu_once() {
    for (online, expected) in [("0,2-3", vec![0, 2, 3]), ("0-511", (0..512).collect())] {
        let plan = one(
            Hardware::CPU_CYCLES,
            Target::system(),
            &machine(online, &[]),
        );
        assert_eq!(
            plan,
            (
                expected.into_iter().map(|cpu| (Some(cpu), 0, 0)).collect(),
                Timing::Own
            )
        );
    }
}

#[test]
fn an_offline_cpu_is_named() {
    let events = [Software::PAGE_FAULTS.into()];
    let error = planned(
        &events,
        &Target::system().on([0, 1]),
        &machine("0,2-3", &[]),
        false,
    )
    .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TargetNotFound);
    assert!(
        error.reason().contains("CPU 1") && error.hint().unwrap().contains("0,2-3"),
        "{error}"
    );
}

#[test]
fn uncore_pmus_open_once_per_socket_and_instance() {
    let two_sockets = machine("0-63", &[]);
    let memory = on_pmus(
        &[("uncore_imc_0", 20, "0,32"), ("uncore_imc_1", 21, "0,32")],
        false,
    );
    let (opens, _) = one(&memory, Target::system(), &two_sockets);
    assert_eq!(
        opens,
        [
            (Some(0), 20, 7),
            (Some(32), 20, 7),
            (Some(0), 21, 7),
            (Some(32), 21, 7)
        ]
    );

    let (opens, _) = one(&memory, Target::system().on([31, 32]), &two_sockets);
    assert_eq!(opens, [(Some(32), 20, 7), (Some(32), 21, 7)]);

    let error = planned(&[memory], &Target::system().on([1]), &two_sockets, false).unwrap_err();
    assert!(error.reason().contains("CPUs 0,32"), "{error}");
}

#[test]
fn a_generic_event_follows_a_task_to_every_kind_of_core() {
    let plan = one(
        Hardware::INSTRUCTIONS,
        Target::this_thread(),
        &hybrid_intel(),
    );
    assert_eq!(
        plan,
        (
            vec![(None, 0, 0x4_0000_0001), (None, 0, 0xa_0000_0001)],
            Timing::Pooled
        )
    );

    let big_little = machine(
        "0-7",
        &[("a55", 8, "0-3"), ("a78", 9, "4-6"), ("x1", 11, "7")],
    );
    let plan = one(Raw::new(0x11), Target::this_thread(), &big_little);
    assert_eq!(
        plan,
        (
            vec![(None, 8, 0x11), (None, 9, 0x11), (None, 11, 0x11)],
            Timing::Pooled
        )
    );
}

#[test]
fn a_kind_of_core_that_is_offline_is_left_out() {
    let machine = machine("0-3", &[("cpu_core", 4, "0-3"), ("cpu_atom", 10, "")]);
    let plan = one(Hardware::CPU_CYCLES, Target::this_thread(), &machine);
    assert_eq!(plan, (vec![(None, 0, 4 << 32)], Timing::Own));
}

#[test]
fn each_cpu_of_a_hybrid_machine_gets_its_own_kind() {
    let (opens, _) = one(
        Hardware::CPU_CYCLES,
        Target::system().on([3, 4]),
        &hybrid_intel(),
    );
    assert_eq!(opens, [(Some(3), 0, 4 << 32), (Some(4), 0, 10 << 32)]);
}

#[test]
fn software_events_split_only_with_hardware_in_their_group() {
    let faults = Event::from(Software::PAGE_FAULTS);
    assert_eq!(
        one(&faults, Target::this_thread(), &hybrid_intel()).0,
        [(None, 1, 2)]
    );

    let group = [Hardware::CPU_CYCLES.into(), faults];
    let plan = planned(&group, &Target::this_thread(), &hybrid_intel(), false).unwrap();
    assert_eq!(plan, (vec![(None, 1, 2), (None, 1, 2)], Timing::Pooled));
}

#[test]
fn a_task_on_some_cpus_is_timed_by_witnesses_unless_it_never_scales() {
    let (uniform, restricted) = (machine("0-3", &[]), Target::thread(7).on([1]));
    assert_eq!(
        one(Hardware::CPU_CYCLES, restricted.clone(), &uniform).1,
        Timing::Witnessed
    );
    assert_eq!(
        one(Software::PAGE_FAULTS, restricted, &uniform).1,
        Timing::Always
    );

    let atom_only = on_pmus(&[("cpu_atom", 10, "4-5")], true);
    let plan = one(atom_only, Target::thread(7), &hybrid_intel());
    assert_eq!(
        plan,
        (vec![(Some(4), 10, 7), (Some(5), 10, 7)], Timing::Witnessed)
    );
}

#[test]
fn per_cpu_rings_pool_a_tasks_times() {
    let events = [Hardware::CPU_CYCLES.into()];
    let plan = planned(&events, &Target::thread(7), &machine("0,2", &[]), true).unwrap();
    assert_eq!(
        plan,
        (vec![(Some(0), 0, 0), (Some(2), 0, 0)], Timing::Pooled)
    );
}

#[test]
fn a_group_narrows_to_its_common_kind_of_core_and_cannot_span_pmus() {
    let atom = on_pmus(&[("cpu_atom", 10, "4-5")], true);
    let group = [atom.clone(), Hardware::CPU_CYCLES.into()];
    let (opens, _) = planned(&group, &Target::this_thread(), &hybrid_intel(), false).unwrap();
    assert_eq!(opens, [(Some(4), 0, 10 << 32), (Some(5), 0, 10 << 32)]);

    let group = [on_pmus(&[("cpu_core", 4, "0-3")], true), atom];
    let error = planned(&group, &Target::this_thread(), &hybrid_intel(), false).unwrap_err();
    assert!(error.reason().contains("cannot span PMUs"), "{error}");
}
