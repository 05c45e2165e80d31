//! What drivers demand that nobody would think to ask for. Nothing here touches the system.

use perfev_core::Attr;
use perfev_sys as sys;

use super::Request;
use super::plan::{Placements, Plan};
use crate::event::{Encoding, Event, Hardware, Software};
use crate::{Caveat, Error, ReadFormat, Result, SampleFlag};

/// Intel's codes, as `umask << 8 | event`.
pub(crate) const SLOTS: u64 = 0x0400;
const MEM_LOADS: u64 = 0x01cd;
const MEM_LOADS_AUX: u64 = 0x8203;

/// The bit of `config2` with which AMD's IBS filters by mode, in software.
const IBS_SWFILT: u64 = 1;

/// What sysfs says about the drivers, as far as the events in question could depend on it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Drivers {
    pub(crate) has_slots: bool,
    pub(crate) has_mem_loads_aux: bool,
    /// The types of AMD's IBS PMUs.
    pub(crate) ibs: Vec<u32>,
    pub(crate) ibs_has_swfilt: bool,
}

/// The leader that a driver demands of a group, where that is not the group's first event.
pub(super) struct Head {
    pub(super) request: Request,
    /// The member that it is, unless it is added.
    pub(super) moved: Option<usize>,
    /// What it counts on each PMU of the plan; empty if the plan has none.
    pub(super) encodings: Vec<Encoding>,
}

/// The event's code on Intel's big cores, whose PMU has the raw type on hybrid CPUs too.
pub(crate) fn intel_code(event: &Event, attr: &Attr) -> Option<u64> {
    let instances = event.instances.iter().map(|instance| instance.encoding);
    let mut all = [Encoding::of(attr)].into_iter().chain(instances);
    all.find_map(|encoding| code_of(&encoding))
}

fn code_of(encoding: &Encoding) -> Option<u64> {
    (encoding.event_type == sys::PERF_TYPE_RAW).then_some(encoding.config[0] & 0xffff)
}

/// Whether it is one of `topdown-retiring` and its seven siblings, which are shares of `slots`.
pub(crate) fn is_share_of_slots(code: u64) -> bool {
    code & !0x0700 == 0x8000
}

/// Whether a group with this event may need a [`Head`].
pub(super) fn may_need_head(request: &Request) -> bool {
    intel_code(&request.event, &request.attr)
        .is_some_and(|code| is_share_of_slots(code) || code == MEM_LOADS)
}

impl Drivers {
    /// Whether IBS takes the event: its own, and those that `forward_event_to_ibs` hands it.
    pub(crate) fn uses_ibs(&self, attr: &Attr) -> bool {
        let can_forward = match attr.event_type() {
            sys::PERF_TYPE_HARDWARE => attr.config() == Hardware::CPU_CYCLES.0,
            sys::PERF_TYPE_RAW => matches!(attr.config(), 0x76 | 0xc1),
            other => return self.ibs.contains(&other),
        };
        can_forward && attr.precise_ip() > 0 && !self.ibs.is_empty()
    }

    /// Whether `perf_ibs_init` will refuse the event's choice of modes.
    pub(crate) fn ibs_refuses_modes(&self, attr: &Attr) -> bool {
        self.uses_ibs(attr) && excludes_a_mode(attr) && !self.ibs_has_swfilt
    }

    pub(super) fn adapt(&self, attr: &mut Attr) {
        if self.uses_ibs(attr) && excludes_a_mode(attr) && self.ibs_has_swfilt {
            attr.set_config2(attr.config2() | IBS_SWFILT);
        }
    }

    /// `intel_pmu_hw_config` wants `slots` to lead its shares, and on Golden Cove `mem-loads-aux`
    /// before a `mem-loads` that samples its data source.
    pub(super) fn head(&self, group: &[Request], placements: &Placements) -> Result<Option<Head>> {
        let code = |member: usize| match &placements[member][..] {
            [] => code_of(&Encoding::of(&group[member].attr)),
            homes => homes.iter().find_map(|home| code_of(&home.encoding)),
        };
        let find = |wanted| (0..group.len()).find(|&member| code(member) == Some(wanted));
        let members = || (0..group.len()).filter_map(|member| Some((member, code(member)?)));
        let mut shares = members().filter(|&(_, code)| self.has_slots && is_share_of_slots(code));
        let loads = members().find(|&(member, code)| {
            let has_source = group[member].sample_type().contains(SampleFlag::DATA_SRC);
            self.has_mem_loads_aux && code == MEM_LOADS && has_source
        });
        let (needy, wanted, name) = match (shares.next(), loads) {
            (Some((first, _)), _) => {
                let all = [first].into_iter().chain(shares.map(|(member, _)| member));
                check_top_down(all.chain(find(SLOTS)).map(|member| &group[member]))?;
                (first, SLOTS, "slots")
            }
            (_, Some((loads, _))) if find(MEM_LOADS_AUX).is_none_or(|aux| aux > loads) => {
                (loads, MEM_LOADS_AUX, "mem-loads-aux")
            }
            _ => return Ok(None),
        };
        let moved = find(wanted);
        if moved == Some(0) {
            return Ok(None);
        }
        let samples_group = |request: &Request| {
            request.sample_type().contains(SampleFlag::READ)
                && request.read_format().contains(ReadFormat::GROUP)
        };
        if group.iter().any(samples_group) {
            let cause = format!("{name} must lead its group, whose samples list every member");
            let error = Error::invalid(cause, format!("put {name} first in the group"));
            return Err(error.with_event(group[needy].name()));
        }

        let model = moved.unwrap_or(needy);
        let mut request = group[model].clone();
        let mut encodings = Vec::from_iter(placements[model].iter().map(|home| home.encoding));
        if moved.is_none() {
            request.attr = in_modes_of(&request.attr, wanted);
            // A kind of core that demands no leader gets one that counts nothing.
            for encoding in &mut encodings {
                *encoding = match code_of(encoding) {
                    Some(_) => Encoding::of(&request.attr),
                    None => Event::from(Software::DUMMY).encoding,
                };
            }
        }
        take_the_lead(&mut request.attr, &group[0].attr);
        Ok(Some(Head {
            request,
            moved,
            encodings,
        }))
    }
}

fn excludes_a_mode(attr: &Attr) -> bool {
    attr.exclude_user() || attr.exclude_kernel() || attr.exclude_hv()
}

/// `slots` and its shares are one counter, so they have one set of modes, and cannot overflow.
fn check_top_down<'a>(mut events: impl Iterator<Item = &'a Request>) -> Result<()> {
    let mut modes = None;
    events.try_for_each(|Request { event, attr, .. }| {
        let own = (attr.exclude_user(), attr.exclude_kernel());
        let (cause, hint) = if attr.sample_period() != 0 {
            (
                "top-down events, and slots beside them, count but cannot sample",
                "sample another event, such as cycles",
            )
        } else if *modes.get_or_insert(own) != own {
            (
                "slots and the top-down events of one group count in the same modes",
                "give them the same modifiers, or separate groups",
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(cause, hint).with_event(event.name()))
    })
}

fn in_modes_of(model: &Attr, code: u64) -> Attr {
    let mut attr = Attr::new(sys::PERF_TYPE_RAW, code);
    attr.set_exclude_user(model.exclude_user())
        .set_exclude_kernel(model.exclude_kernel())
        .set_exclude_hv(model.exclude_hv())
        .set_exclude_host(model.exclude_host())
        .set_exclude_guest(model.exclude_guest());
    attr
}

fn take_the_lead(head: &mut Attr, first: &Attr) {
    head.set_disabled(first.disabled())
        .set_pinned(first.pinned())
        .set_exclusive(first.exclusive())
        .set_enable_on_exec(first.enable_on_exec())
        .set_remove_on_exec(first.remove_on_exec())
        .set_inherit(first.inherit())
        .set_inherit_thread(first.inherit_thread())
        .set_use_clockid(first.use_clockid())
        .set_clockid(first.clockid())
        .set_read_format(first.read_format() | sys::PERF_FORMAT_GROUP);
}

/// Makes a group's first event fit to open behind a [`Head`].
pub(super) fn give_up_the_lead(first: &mut Attr) {
    first
        .set_disabled(false)
        .set_pinned(false)
        .set_exclusive(false)
        .set_enable_on_exec(false);
}

/// Notes in the requests what their counts will mean on a hybrid CPU.
pub(super) fn label(group: &mut [Request], plan: &Plan, placements: &Placements, is_whole: bool) {
    let kinds = plan.pmus.iter().filter(|pmu| pmu.is_core && !is_whole);
    let kinds = Vec::from_iter(kinds.map(|pmu| &*pmu.name));
    let kind = Some(kinds.join("+")).filter(|kind| !kind.is_empty());
    let mut caveats = Vec::new();
    for (request, homes) in group.iter_mut().zip(placements) {
        let spelling = request.event.spelling();
        if !request.is_dummy() && kinds.iter().any(|kind| !spelling.contains(kind)) {
            caveats.push(Caveat::SomeCoresOnly);
        }
        let is_code = request.event.instances.is_empty()
            && request.attr.event_type() == sys::PERF_TYPE_RAW
            || spelling.contains("event=")
            || spelling.contains("config=") && !Encoding::of(&request.attr).is_generic_hardware();
        // The parts of a sum were each written for their own kind.
        if is_code
            && !spelling.contains("/+")
            && homes.iter().filter(|home| home.is_core).count() > 1
        {
            caveats.push(Caveat::OneCodeForAllCores);
        }
        request.core_kind.clone_from(&kind);
    }
    caveats.into_iter().for_each(|caveat| group[0].warn(caveat));
}
