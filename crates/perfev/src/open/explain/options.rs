//! Finding the option that the kernel refuses, by taking options away until it accepts.

use perfev_core::Attr;
use perfev_sys as sys;

use crate::host::{Host, Scope};
use crate::{Error, ErrorKind};

struct Setting {
    name: &'static str,
    /// The Linux release that added it, where a kernel still in use may predate that.
    since: Option<&'static str>,
    unset: fn(&mut Attr) -> &mut Attr,
}

const fn new(
    name: &'static str,
    since: &'static str,
    unset: fn(&mut Attr) -> &mut Attr,
) -> Setting {
    Setting {
        name,
        since: Some(since),
        unset,
    }
}

const fn old(name: &'static str, unset: fn(&mut Attr) -> &mut Attr) -> Setting {
    Setting {
        name,
        since: None,
        unset,
    }
}

fn without(attr: &mut Attr, fields: u64) -> &mut Attr {
    attr.set_sample_type(attr.sample_type() & !fields)
}

fn without_branch(attr: &mut Attr, kinds: u64) -> &mut Attr {
    attr.set_branch_sample_type(attr.branch_sample_type() & !kinds)
}

/// An option comes before any that it depends on.
const SETTINGS: &[Setting] = &[
    new("sample_simd_regs_enabled", "7.3", |a| {
        a.set_sample_simd_regs_enabled(0)
            .set_sample_simd_vec_reg_qwords(0)
            .set_sample_simd_pred_reg_qwords(0);
        a.set_sample_simd_vec_reg_user(0)
            .set_sample_simd_vec_reg_intr(0);
        a.set_sample_simd_pred_reg_user(0)
            .set_sample_simd_pred_reg_intr(0)
    }),
    new("config4", "6.19", |a| a.set_config4(0)),
    new("defer_callchain", "6.19", |a| a.set_defer_callchain(false)),
    new("defer_output", "6.19", |a| a.set_defer_output(false)),
    new("aux_start_paused", "6.13", |a| {
        a.set_aux_start_paused(false)
    }),
    new("aux_pause", "6.13", |a| a.set_aux_pause(false)),
    new("aux_resume", "6.13", |a| a.set_aux_resume(false)),
    new("SampleFlag::READ with inherit", "6.12", |a| {
        without(
            a,
            if a.inherit() {
                sys::PERF_SAMPLE_READ
            } else {
                0
            },
        )
    }),
    new("SampleBranchFlag::COUNTERS", "6.8", |a| {
        without_branch(a, sys::PERF_SAMPLE_BRANCH_COUNTERS)
    }),
    new("config3", "6.3", |a| a.set_config3(0)),
    new("SampleBranchFlag::PRIV_SAVE", "6.1", |a| {
        without_branch(a, sys::PERF_SAMPLE_BRANCH_PRIV_SAVE)
    }),
    new("ReadFormat::LOST", "6.0", |a| {
        a.set_read_format(a.read_format() & !sys::PERF_FORMAT_LOST)
    }),
    new("sig_data", "5.13", |a| a.set_sig_data(0)),
    new("sigtrap", "5.13", |a| a.set_sigtrap(false)),
    new("remove_on_exec", "5.13", |a| a.set_remove_on_exec(false)),
    new("inherit_thread", "5.13", |a| a.set_inherit_thread(false)),
    new("build_id", "5.12", |a| a.set_build_id(false)),
    new("SampleFlag::WEIGHT_STRUCT", "5.12", |a| {
        without(a, sys::PERF_SAMPLE_WEIGHT_STRUCT)
    }),
    new("SampleFlag::DATA_PAGE_SIZE", "5.11", |a| {
        without(a, sys::PERF_SAMPLE_DATA_PAGE_SIZE)
    }),
    new("SampleFlag::CODE_PAGE_SIZE", "5.11", |a| {
        without(a, sys::PERF_SAMPLE_CODE_PAGE_SIZE)
    }),
    new("text_poke", "5.8", |a| a.set_text_poke(false)),
    new("cgroup", "5.7", |a| a.set_cgroup(false)),
    new("SampleFlag::CGROUP", "5.7", |a| {
        without(a, sys::PERF_SAMPLE_CGROUP)
    }),
    new("SampleBranchFlag::HW_INDEX", "5.7", |a| {
        without_branch(a, sys::PERF_SAMPLE_BRANCH_HW_INDEX)
    }),
    new("aux_sample_size", "5.5", |a| {
        without(a, sys::PERF_SAMPLE_AUX).set_aux_sample_size(0)
    }),
    new("aux_output", "5.4", |a| a.set_aux_output(false)),
    new("ksymbol", "5.1", |a| a.set_ksymbol(false)),
    new("bpf_event", "5.1", |a| a.set_bpf_event(false)),
    old("a sample field that has no name", |a| {
        without(a, !crate::SampleFlag::all().bits())
    }),
    old("precise_ip", |a| a.set_precise_ip(0)),
    old("branch_sample_type", |a| {
        without(a, sys::PERF_SAMPLE_BRANCH_STACK).set_branch_sample_type(0)
    }),
    old("this sample_regs_intr mask", |a| {
        without(a, sys::PERF_SAMPLE_REGS_INTR).set_sample_regs_intr(0)
    }),
    old("this sample_regs_user mask", |a| {
        without(a, sys::PERF_SAMPLE_REGS_USER).set_sample_regs_user(0)
    }),
    old("sample_stack_user", |a| {
        without(a, sys::PERF_SAMPLE_STACK_USER).set_sample_stack_user(0)
    }),
    old("this clockid", |a| a.set_use_clockid(false).set_clockid(0)),
    old("sampling", |a| a.set_freq(false).set_sample_period(0)),
    old("exclude_idle", |a| a.set_exclude_idle(false)),
    old("exclude_host", |a| a.set_exclude_host(false)),
    old("exclude_guest", |a| a.set_exclude_guest(false)),
    old("exclude_user", |a| a.set_exclude_user(false)),
    old("exclude_hv", |a| a.set_exclude_hv(false)),
    old("exclude_kernel", |a| a.set_exclude_kernel(false)),
];

pub(super) fn blame(attr: &Attr, scope: Scope<'_>, errno: i32, host: &Host) -> Option<Error> {
    let mut reduced = attr.clone();
    let setting = SETTINGS.iter().find(|setting| {
        let before = reduced.clone();
        if *(setting.unset)(&mut reduced) == before {
            return false;
        }
        // The attr's size is checked first of all, so another errno means that it now fits.
        host.refusal(&reduced, scope)
            .is_none_or(|now| errno == libc::E2BIG && now != errno)
    })?;
    let name = setting.name;
    let error = match setting.since {
        Some(since) => {
            let release = host
                .sysctl::<String>("osrelease")
                .unwrap_or_else(|| "unknown".into());
            let cause = format!(
                "the kernel refuses {name}, which came with Linux {since}; this is {release}"
            );
            Error::new(ErrorKind::Unsupported, cause)
                .with_hint("do without it, or use a kernel and PMU that have it")
        }
        None => {
            let hint = match name.strip_prefix("exclude_") {
                Some(_) => format!("its PMU cannot filter by mode, so set {name} to false"),
                None => "do without it, or choose an event that supports it".into(),
            };
            Error::new(
                ErrorKind::Unsupported,
                format!("this event does not support {name}"),
            )
            .with_hint(hint)
        }
    };
    Some(error)
}
