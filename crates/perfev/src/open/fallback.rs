//! What only the kernel can tell: which events, options and groups its drivers accept.

use super::descriptors::{Job, Planned};
use super::quirks::{self, Drivers};
use super::{Plain, Request};
use crate::event::{Event, Hardware};
use crate::host::{Host, PMU_DIRECTORY, Scope};
use crate::{Caveat, Error, ErrorKind, Result, Target};

impl Drivers {
    /// Reads nothing for events that no quirk concerns.
    pub(crate) fn of<'a>(host: &Host, requests: impl Iterator<Item = &'a Request> + Clone) -> Self {
        let mut drivers = Self::default();
        if requests.clone().any(quirks::may_need_head) {
            drivers.has_slots = names_event(host, "slots");
            drivers.has_mem_loads_aux = names_event(host, "mem-loads-aux");
        }
        let may_use_ibs =
            |r: &Request| !r.is_software() && (r.attr.precise_ip() > 0 || !r.is_on_core());
        if requests.into_iter().any(may_use_ibs) {
            let type_of = |pmu| host.value::<u32>(format!("{PMU_DIRECTORY}/{pmu}/type"));
            drivers.ibs = ["ibs_op", "ibs_fetch"]
                .into_iter()
                .filter_map(type_of)
                .collect();
            drivers.ibs_has_swfilt = has_file(host, "ibs_op/format/swfilt");
        }
        drivers
    }
}

fn has_file(host: &Host, file: &str) -> bool {
    host.path(PMU_DIRECTORY).join(file).exists()
}

/// Whether the PMU of Intel's big cores has an event of this name.
pub(crate) fn names_event(host: &Host, name: &str) -> bool {
    let pmus = ["cpu", "cpu_core"].into_iter();
    pmus.map(|pmu| format!("{pmu}/events/{name}"))
        .any(|file| has_file(host, &file))
}

/// As on Apple's M1 (`m1_pmu_set_event_filter`), and while a guest has a mediated PMU
/// (`mediated_pmu_account_event`).
pub(super) fn must_exclude_guests(host: &Host) -> bool {
    let cycles = Event::from(Hardware::CPU_CYCLES).encoding;
    host.refusal(&cycles.trial(), Scope::this_thread()) == Some(libc::EOPNOTSUPP)
        && cycles.is_known(host)
}

/// Changes the requests so that they may get past `error`, and tells whether it did. Each change
/// can be made only so often, so trying again comes to an end.
pub(super) fn relax(job: &mut Job<'_>, error: &Error) -> bool {
    let errno = error.raw_os_error();
    if !matches!(errno, Some(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP)) {
        return false;
    }
    let is_blamed = |request: &Request| Some(request.name()) == error.event();
    let host = job.host;
    let groups = job.groups.iter_mut();
    let mut blamed = groups.filter(|group| group.requests.iter().any(is_blamed));
    blamed.any(|group| {
        let drivers = Drivers::of(host, group.requests.iter());
        errno == Some(libc::EOPNOTSUPP) && exclude_guests(&mut group.requests, &drivers, host)
            || leave_out_kinds(group, host)
            || lower_precision(&mut group.requests, is_blamed, &drivers)
    })
}

fn exclude_guests(group: &mut [Request], drivers: &Drivers, host: &Host) -> bool {
    let is_open_to_it = |request: &&mut Request| {
        let attr = &request.attr;
        request.is_on_core()
            && !(attr.exclude_guest() || attr.exclude_host() || drivers.uses_ibs(attr))
    };
    let requests = Vec::from_iter(group.iter_mut().filter(is_open_to_it));
    let is_needed = !requests.is_empty() && must_exclude_guests(host);
    for request in requests.into_iter().filter(|_| is_needed) {
        request.attr.set_exclude_guest(true);
    }
    is_needed
}

/// Each kind of core has its own table of generic events, as in `set_ext_hw_attr`.
fn leave_out_kinds(group: &mut Planned, host: &Host) -> bool {
    let mut has_changed = false;
    for (request, homes) in group.requests.iter_mut().zip(&group.placements) {
        let generic = homes
            .iter()
            .filter(|home| home.encoding.is_generic_hardware());
        let lacking = generic.filter(|home| !home.encoding.is_known(host));
        let lacking = Vec::from_iter(lacking.map(|home| home.pmu.clone()));
        if (1..homes.len()).contains(&lacking.len()) {
            request.lacking_pmus.extend(lacking);
            has_changed = true;
        }
    }
    has_changed
}

/// The refused event gives way first. Others follow, since precision narrows the choice of counters.
fn lower_precision(
    group: &mut [Request],
    is_blamed: impl Fn(&Request) -> bool,
    drivers: &Drivers,
) -> bool {
    let can_give = |request: &&mut Request| request.attr.precise_ip() > request.least_precision;
    let giving = group.iter_mut().filter(can_give);
    let Some(request) =
        giving.max_by_key(|request| (is_blamed(request), request.attr.precise_ip()))
    else {
        return false;
    };
    let level = request.attr.precise_ip() - 1;
    let is_lost_to_modes = level == 0 && drivers.ibs_refuses_modes(&request.attr);
    request.attr.set_precise_ip(level);
    if is_lost_to_modes {
        group[0].warn(Caveat::PrecisionNeedsAllModes);
    }
    true
}

/// Arm's `validate_event` does not count a disabled leader, so it accepts a group that is one too
/// large. That group would never run, and would fail its target's `fork`. A leader that waits for
/// `exec` does count, so a copy of the group is tried with one.
pub(super) fn check_fit(group: &[Request], target: &Target, host: &Host) -> Result<()> {
    let is_x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64")) && host.is_real();
    if is_x86 || !group[0].is_on_core() || group[0].attr.enable_on_exec() {
        return Ok(());
    }
    let mut copy = Vec::from_iter(group.iter().filter(|r| r.is_on_core()).cloned());
    if copy.len() < 2 {
        return Ok(());
    }
    for Request { attr, .. } in &mut copy {
        attr.set_disabled(false)
            .set_inherit(false)
            .set_inherit_thread(false);
        attr.set_remove_on_exec(false).set_sigtrap(false);
    }
    copy[0].attr.set_disabled(true).set_enable_on_exec(true);
    match super::groups(vec![copy], &Target::this_thread(), host, &mut Plain) {
        Err(error) if error.kind() == ErrorKind::GroupTooLarge => Err(error.with_target(target)),
        _ => Ok(()),
    }
}
