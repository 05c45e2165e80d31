//! From a group of events and a target to the descriptors needed. Nothing here touches the system.

use super::Request;
use crate::event::pmu::{offline, on_core_kind};
use crate::event::{Encoding, Instance};
use crate::host::CoreKind;
use crate::{CpuSet, Error, ErrorKind, Result, Target};

#[derive(Clone, Debug, Default)]
pub(crate) struct Machine {
    pub(crate) online: CpuSet,
    /// Empty unless there are several.
    pub(crate) core_kinds: Vec<CoreKind>,
    /// For each chosen CPU, the sets that it shares hardware with, the smallest first. Only
    /// uncore events need them.
    pub(crate) neighbours: Vec<Vec<CpuSet>>,
}

/// One copy of the group. Each watched task gets one copy for every lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub(crate) cpu: Option<u32>,
    /// An index into [`Plan::pmus`].
    pub(crate) pmu: Option<usize>,
}

/// How to tell for how long a lane should have been counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    /// By its own enabled time.
    Own,
    /// It counts whenever it should, as software events do.
    Always,
    /// A task is in one lane at a time while all are enabled, so their running times add up to
    /// the enabled time. Scaling each by itself would count the task once per lane.
    Pooled,
    /// The task also runs outside the lanes, so a dummy event beside each measures its stay.
    Witnessed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pmu {
    pub(crate) name: String,
    pub(crate) is_core: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) lanes: Vec<Lane>,
    /// Empty unless the events belong to particular PMUs.
    pub(crate) pmus: Vec<Pmu>,
    pub(crate) timing: Timing,
}

/// Where each member is counted, in the order of [`Plan::pmus`]; empty if that makes no difference.
pub(crate) type Placements = Vec<Vec<Instance>>;

/// With `per_cpu`, no lane spans CPUs, which rings need when several tasks write to them.
pub(crate) fn plan(
    group: &[Request],
    target: &Target,
    machine: &Machine,
    per_cpu: bool,
) -> Result<(Plan, Placements)> {
    let mut placements: Placements = group
        .iter()
        .map(|request| place(request, machine))
        .collect();
    narrow(group, &mut placements);
    let homes = shared_homes(group, &placements, target)?;
    let wanted = wanted_cpus(target, machine).map_err(|error| group[0].describe(error, target))?;

    let is_home = |home: &Instance, cpu| home.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu));
    let covers_machine = homes.is_empty()
        || machine
            .online
            .iter()
            .all(|cpu| homes.iter().any(|home| home.is_core && is_home(home, cpu)));
    let is_partial = target.cpus.is_some() || !covers_machine;
    let splits_cpus = per_cpu || is_partial || target.is_cpu_wide();

    let mut lanes = Vec::new();
    for pmu in 0..homes.len().max(1) {
        let home = homes.get(pmu);
        let pmu = home.map(|_| pmu);
        if splits_cpus {
            let cpus = match home.and_then(|home| Some((home.cpus.as_ref()?, home.is_core))) {
                Some((mask, false)) => readers(mask, wanted, machine),
                Some((own, true)) => wanted.iter().filter(|&cpu| own.contains(cpu)).collect(),
                None => wanted.clone(),
            };
            let cpus = cpus.iter();
            lanes.extend(cpus.map(|cpu| Lane {
                cpu: Some(cpu),
                pmu,
            }));
        } else if home.is_none_or(|home| home.cpus.as_ref().is_none_or(|cpus| !cpus.is_empty())) {
            // A kind of core that is all offline takes no events.
            lanes.push(Lane { cpu: None, pmu });
        }
    }
    if lanes.is_empty() {
        let cpus: CpuSet = homes
            .iter()
            .flat_map(|home| home.cpus.iter().flatten())
            .collect();
        let error = match cpus.is_empty() {
            true => offline(&names(homes)),
            false => Error::invalid(
                format!("only {} can count it, on CPUs {cpus}", names(homes)),
                "include one of those in the target",
            ),
        };
        return Err(group.last().unwrap_or(&group[0]).describe(error, target));
    }

    let timing = if splits_cpus && group.iter().all(Request::is_software) {
        Timing::Always
    } else if target.is_cpu_wide() {
        Timing::Own
    } else if is_partial {
        Timing::Witnessed
    } else if lanes.len() > 1 {
        Timing::Pooled
    } else {
        Timing::Own
    };
    let pmus = homes
        .iter()
        .map(|home| Pmu {
            name: home.pmu.clone(),
            is_core: home.is_core,
        })
        .collect();
    Ok((
        Plan {
            lanes,
            pmus,
            timing,
        },
        placements,
    ))
}

/// The CPUs through which an uncore PMU counts for the wanted ones. Its `cpumask` has one CPU of
/// each package, die or core, without saying which, so it is the nearest that counts.
fn readers(mask: &CpuSet, wanted: &CpuSet, machine: &Machine) -> CpuSet {
    let in_mask = |cpus: &CpuSet| Vec::from_iter(cpus.iter().filter(|&cpu| mask.contains(cpu)));
    let nearest = |sets: &Vec<CpuSet>| sets.iter().map(in_mask).find(|cpus| !cpus.is_empty());
    let others = machine.neighbours.iter().filter_map(nearest).flatten();
    in_mask(wanted).into_iter().chain(others).collect()
}

/// Whether the plan's kinds of core, if it has any, cover every CPU of the target.
pub(crate) fn is_whole(plan: &Plan, target: &Target, machine: &Machine) -> bool {
    let is_planned = |kind: &CoreKind| plan.pmus.iter().any(|pmu| pmu.name == kind.name);
    let wanted = target.cpus.as_ref().unwrap_or(&machine.online);
    let mut kinds = machine.core_kinds.iter();
    kinds.all(|kind| is_planned(kind) || !kind.cpus.iter().any(|cpu| wanted.contains(cpu)))
}

/// Keeps a group to the kinds of core that have all of its events, if there are such.
fn narrow(group: &[Request], placements: &mut Placements) {
    for (request, homes) in group.iter().zip(&mut *placements) {
        homes.retain(|home| !request.lacking_pmus.contains(&home.pmu));
    }
    let placed = || placements.iter().filter(|homes| !homes.is_empty());
    let is_common = |home: &&Instance| {
        home.is_core && placed().all(|homes| homes.iter().any(|other| other.pmu == home.pmu))
    };
    let common = placed().next().into_iter().flatten().filter(is_common);
    let common = Vec::from_iter(common.map(|home| home.pmu.clone()));
    for homes in placements.iter_mut().filter(|_| !common.is_empty()) {
        homes.retain(|home| common.contains(&home.pmu));
    }
}

fn names(homes: &[Instance]) -> String {
    Vec::from_iter(homes.iter().map(|home| &*home.pmu)).join(" and ")
}

fn wanted_cpus<'a>(target: &'a Target, machine: &'a Machine) -> Result<&'a CpuSet> {
    let Some(cpus) = &target.cpus else {
        return Ok(&machine.online);
    };
    let hint = format!("choose among the online CPUs, {}", machine.online);
    match cpus.iter().find(|&cpu| !machine.online.contains(cpu)) {
        Some(cpu) => Err(Error::new(
            ErrorKind::TargetNotFound,
            format!("CPU {cpu} is offline or does not exist"),
        )
        .with_hint(hint)),
        None if cpus.is_empty() => Err(Error::invalid("the set of CPUs is empty", hint)),
        None => Ok(cpus),
    }
}

fn place(request: &Request, machine: &Machine) -> Vec<Instance> {
    let encoding = Encoding::of(&request.attr);
    match &request.event.instances[..] {
        [] => machine
            .core_kinds
            .iter()
            .filter_map(|kind| on_core_kind(encoding, kind))
            .collect(),
        [only] if only.cpus.is_none() || (only.is_core && machine.core_kinds.is_empty()) => {
            Vec::new()
        }
        instances => {
            let mut instances = instances.to_vec();
            for instance in &mut instances {
                // What the user changed through `attr_mut` holds for every instance.
                let changes = encoding.config.iter().zip(request.event.encoding.config);
                for (word, (&set, original)) in instance.encoding.config.iter_mut().zip(changes) {
                    if set != original {
                        *word = set;
                    }
                }
            }
            let kind = |instance: &Instance| {
                machine
                    .core_kinds
                    .iter()
                    .position(|kind| kind.name == instance.pmu)
            };
            instances.sort_by_key(kind);
            instances
        }
    }
}

/// The PMUs of the members that have any, which must be the same for all.
fn shared_homes<'a>(
    group: &[Request],
    placements: &'a Placements,
    target: &Target,
) -> Result<&'a [Instance]> {
    let mut placed = group
        .iter()
        .zip(placements)
        .filter(|(_, homes)| !homes.is_empty());
    let Some((first, homes)) = placed.next() else {
        return Ok(&[]);
    };
    match placed.find(|(_, others)| names(others) != names(homes)) {
        None => Ok(homes),
        Some((other, others)) => {
            let cause = format!(
                "a group cannot span PMUs: this event is on {}, and {} on {}",
                names(others),
                first.event,
                names(homes),
            );
            Err(other.describe(Error::invalid(cause, "put them in separate groups"), target))
        }
    }
}

#[cfg(test)]
#[path = "plan_tests.rs"]
mod tests;
