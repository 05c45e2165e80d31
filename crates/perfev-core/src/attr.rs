use std::ffi::{CStr, CString};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::{fmt, io, slice};

use perfev_sys::bits::{attr, aux_action};
use perfev_sys::perf_event_attr;

use crate::probe::StandIn;

const SIZE: usize = size_of::<perf_event_attr>();

/// An event's settings: a safe view of every field of `perf_event_attr`.
///
/// Fields keep the kernel's names, so `man 2 perf_event_open` describes them. Nothing is checked
/// until the event opens. `size` is always the whole struct's, which older kernels accept while
/// the fields that they lack are zero.
///
/// ```
/// let mut attr = perfev_core::Attr::new(1, 2);
/// attr.set_exclude_kernel(true).set_sample_period(1000);
///
/// assert_eq!(perfev_core::Attr::from_bytes(attr.as_bytes())?, attr);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Attr {
    raw: perf_event_attr,
    probe: Option<CString>,
    pub(crate) stand_in: Option<Arc<StandIn>>,
}

impl Attr {
    /// The given `type` and `config`, with every other setting zero.
    #[must_use]
    pub fn new(event_type: u32, config: u64) -> Self {
        let mut raw = perf_event_attr::ZEROED;
        raw.type_ = event_type;
        raw.config = config;
        raw.into()
    }

    /// Reads an attr in this machine's byte order. A shorter one is extended with zeros.
    ///
    /// # Errors
    ///
    /// If a byte beyond the fields that this version knows is not zero.
    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        let (known, excess) = bytes.split_at(bytes.len().min(SIZE));
        if excess.iter().any(|&byte| byte != 0) {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!("the attr sets a field beyond the {SIZE} bytes that perfev knows"),
            ));
        }
        let mut whole = [0; SIZE];
        whole[..known.len()].copy_from_slice(known);
        // SAFETY: the struct consists of integers, so any bytes are a valid value.
        Ok(unsafe { std::mem::transmute::<[u8; SIZE], perf_event_attr>(whole) }.into())
    }

    /// The struct as the kernel reads it, except that it never holds the probe string's address.
    /// It gets longer as releases learn new fields.
    #[must_use]
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the struct consists of integers and has no padding, which a test below checks.
        unsafe { slice::from_raw_parts((&raw const self.raw).cast(), SIZE) }
    }

    /// The function of a kprobe, or the file of a uprobe.
    #[must_use]
    pub fn probe(&self) -> Option<&CStr> {
        self.probe.as_deref()
    }

    /// Sets the string whose address takes the place of `config1` while the event opens.
    pub fn set_probe(&mut self, probe: Option<CString>) -> &mut Self {
        self.probe = probe;
        self
    }

    /// `precise_ip`: how little skid a sample may have, from 0 (any) to 3 (none).
    #[must_use]
    pub fn precise_ip(&self) -> u8 {
        attr::PRECISE_IP.get(self.raw.flags) as u8
    }

    /// Sets [`precise_ip`](Self::precise_ip). Values above 3 mean 3.
    pub fn set_precise_ip(&mut self, level: u8) -> &mut Self {
        self.raw.flags = attr::PRECISE_IP.set(self.raw.flags, level.min(3).into());
        self
    }

    /// A copy for one system call, valid while `self` is borrowed.
    pub(crate) fn for_kernel(&self) -> perf_event_attr {
        let mut raw = self.raw;
        if let Some(tracepoint) = self.stand_in() {
            (raw.type_, raw.config) = (perfev_sys::PERF_TYPE_TRACEPOINT, tracepoint.id());
            (raw.bp_addr, raw.bp_len) = (0, 0);
        } else if let Some(probe) = &self.probe {
            raw.bp_addr = probe.as_ptr().expose_provenance() as u64;
        }
        raw
    }
}

macro_rules! fields {
    ($($get:ident, $set:ident, $field:ident: $type:ty, $doc:literal;)*) => {
        impl Attr {
            $(
                #[doc = concat!($doc, ".")]
                #[inline]
                #[must_use]
                pub fn $get(&self) -> $type {
                    self.raw.$field
                }

                #[doc = concat!("Sets [`", stringify!($get), "`](Self::", stringify!($get), ").")]
                #[inline]
                pub fn $set(&mut self, value: $type) -> &mut Self {
                    self.raw.$field = value;
                    self
                }
            )*

            fn debug_fields(&self, out: &mut fmt::DebugStruct<'_, '_>) {
                $(if self.$get() != 0 {
                    out.field(stringify!($get), &format_args!("{:#x}", self.$get()));
                })*
            }
        }
    };
}

macro_rules! flags {
    ($($get:ident, $set:ident, $word:ident: $bit:expr;)*) => {
        impl Attr {
            $(
                #[doc = concat!("The `", stringify!($get), "` bit.")]
                #[inline]
                #[must_use]
                pub fn $get(&self) -> bool {
                    $bit.is_set(self.raw.$word as _)
                }

                #[doc = concat!("Sets [`", stringify!($get), "`](Self::", stringify!($get), ").")]
                #[inline]
                pub fn $set(&mut self, on: bool) -> &mut Self {
                    self.raw.$word = $bit.set(self.raw.$word as _, on.into()) as _;
                    self
                }
            )*

            fn debug_flags(&self, out: &mut fmt::DebugStruct<'_, '_>) {
                $(if self.$get() {
                    out.field(stringify!($get), &true);
                })*
            }
        }
    };
}

fields! {
    event_type, set_event_type, type_: u32, "`type`: a `PERF_TYPE_*` number, or a PMU's number from sysfs";
    config, set_config, config: u64, "`config`: which event of the type";
    config1, set_config1, bp_addr: u64, "`config1`, also known as `bp_addr`";
    config2, set_config2, bp_len: u64, "`config2`, also known as `bp_len`, `kprobe_addr` and `probe_offset`";
    config3, set_config3, config3: u64, "`config3`";
    config4, set_config4, config4: u64, "`config4`";
    sample_period, set_sample_period, sample_period: u64, "`sample_period`, which is `sample_freq` while [`freq`](Self::freq) is set";
    sample_type, set_sample_type, sample_type: u64, "`sample_type`: `PERF_SAMPLE_*` bits";
    read_format, set_read_format, read_format: u64, "`read_format`: `PERF_FORMAT_*` bits";
    wakeup_events, set_wakeup_events, wakeup_events: u32, "`wakeup_events`, which is in bytes while [`watermark`](Self::watermark) is set";
    bp_type, set_bp_type, bp_type: u32, "`bp_type`: `HW_BREAKPOINT_*` bits";
    branch_sample_type, set_branch_sample_type, branch_sample_type: u64, "`branch_sample_type`: `PERF_SAMPLE_BRANCH_*` bits";
    sample_regs_user, set_sample_regs_user, sample_regs_user: u64, "`sample_regs_user`: one bit per register";
    sample_stack_user, set_sample_stack_user, sample_stack_user: u32, "`sample_stack_user`, in bytes";
    clockid, set_clockid, clockid: i32, "`clockid`, which counts while [`use_clockid`](Self::use_clockid) is set";
    sample_regs_intr, set_sample_regs_intr, sample_regs_intr: u64, "`sample_regs_intr`: one bit per register";
    aux_watermark, set_aux_watermark, aux_watermark: u32, "`aux_watermark`, in bytes";
    sample_max_stack, set_sample_max_stack, sample_max_stack: u16, "`sample_max_stack`, in frames";
    aux_sample_size, set_aux_sample_size, aux_sample_size: u32, "`aux_sample_size`, in bytes";
    sig_data, set_sig_data, sig_data: u64, "`sig_data`, which a `SIGTRAP` handler receives";
    sample_simd_regs_enabled, set_sample_simd_regs_enabled, sample_simd_regs_enabled: u16, "`sample_simd_regs_enabled`";
    sample_simd_pred_reg_qwords, set_sample_simd_pred_reg_qwords, sample_simd_pred_reg_qwords: u16, "`sample_simd_pred_reg_qwords`";
    sample_simd_vec_reg_qwords, set_sample_simd_vec_reg_qwords, sample_simd_vec_reg_qwords: u16, "`sample_simd_vec_reg_qwords`";
    sample_simd_pred_reg_intr, set_sample_simd_pred_reg_intr, sample_simd_pred_reg_intr: u32, "`sample_simd_pred_reg_intr`";
    sample_simd_pred_reg_user, set_sample_simd_pred_reg_user, sample_simd_pred_reg_user: u32, "`sample_simd_pred_reg_user`";
    sample_simd_vec_reg_intr, set_sample_simd_vec_reg_intr, sample_simd_vec_reg_intr: u64, "`sample_simd_vec_reg_intr`";
    sample_simd_vec_reg_user, set_sample_simd_vec_reg_user, sample_simd_vec_reg_user: u64, "`sample_simd_vec_reg_user`";
}

flags! {
    disabled, set_disabled, flags: attr::DISABLED;
    inherit, set_inherit, flags: attr::INHERIT;
    pinned, set_pinned, flags: attr::PINNED;
    exclusive, set_exclusive, flags: attr::EXCLUSIVE;
    exclude_user, set_exclude_user, flags: attr::EXCLUDE_USER;
    exclude_kernel, set_exclude_kernel, flags: attr::EXCLUDE_KERNEL;
    exclude_hv, set_exclude_hv, flags: attr::EXCLUDE_HV;
    exclude_idle, set_exclude_idle, flags: attr::EXCLUDE_IDLE;
    mmap, set_mmap, flags: attr::MMAP;
    comm, set_comm, flags: attr::COMM;
    freq, set_freq, flags: attr::FREQ;
    inherit_stat, set_inherit_stat, flags: attr::INHERIT_STAT;
    enable_on_exec, set_enable_on_exec, flags: attr::ENABLE_ON_EXEC;
    task, set_task, flags: attr::TASK;
    watermark, set_watermark, flags: attr::WATERMARK;
    mmap_data, set_mmap_data, flags: attr::MMAP_DATA;
    sample_id_all, set_sample_id_all, flags: attr::SAMPLE_ID_ALL;
    exclude_host, set_exclude_host, flags: attr::EXCLUDE_HOST;
    exclude_guest, set_exclude_guest, flags: attr::EXCLUDE_GUEST;
    exclude_callchain_kernel, set_exclude_callchain_kernel, flags: attr::EXCLUDE_CALLCHAIN_KERNEL;
    exclude_callchain_user, set_exclude_callchain_user, flags: attr::EXCLUDE_CALLCHAIN_USER;
    mmap2, set_mmap2, flags: attr::MMAP2;
    comm_exec, set_comm_exec, flags: attr::COMM_EXEC;
    use_clockid, set_use_clockid, flags: attr::USE_CLOCKID;
    context_switch, set_context_switch, flags: attr::CONTEXT_SWITCH;
    write_backward, set_write_backward, flags: attr::WRITE_BACKWARD;
    namespaces, set_namespaces, flags: attr::NAMESPACES;
    ksymbol, set_ksymbol, flags: attr::KSYMBOL;
    bpf_event, set_bpf_event, flags: attr::BPF_EVENT;
    aux_output, set_aux_output, flags: attr::AUX_OUTPUT;
    cgroup, set_cgroup, flags: attr::CGROUP;
    text_poke, set_text_poke, flags: attr::TEXT_POKE;
    build_id, set_build_id, flags: attr::BUILD_ID;
    inherit_thread, set_inherit_thread, flags: attr::INHERIT_THREAD;
    remove_on_exec, set_remove_on_exec, flags: attr::REMOVE_ON_EXEC;
    sigtrap, set_sigtrap, flags: attr::SIGTRAP;
    defer_callchain, set_defer_callchain, flags: attr::DEFER_CALLCHAIN;
    defer_output, set_defer_output, flags: attr::DEFER_OUTPUT;
    aux_start_paused, set_aux_start_paused, aux_action: aux_action::AUX_START_PAUSED;
    aux_pause, set_aux_pause, aux_action: aux_action::AUX_PAUSE;
    aux_resume, set_aux_resume, aux_action: aux_action::AUX_RESUME;
}

impl From<perf_event_attr> for Attr {
    fn from(mut raw: perf_event_attr) -> Self {
        raw.size = SIZE as u32;
        Self {
            raw,
            probe: None,
            stand_in: None,
        }
    }
}

/// Leaves the probe string behind.
impl From<&Attr> for perf_event_attr {
    fn from(attr: &Attr) -> Self {
        attr.raw
    }
}

impl Default for Attr {
    fn default() -> Self {
        Self::new(0, 0)
    }
}

impl PartialEq for Attr {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes() && self.probe == other.probe
    }
}

impl Eq for Attr {}

impl Hash for Attr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.as_bytes(), &self.probe).hash(state);
    }
}

/// Shows the settings that are not zero.
impl fmt::Debug for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Attr");
        self.debug_fields(&mut out);
        self.debug_flags(&mut out);
        if self.precise_ip() != 0 {
            out.field("precise_ip", &self.precise_ip());
        }
        if let Some(probe) = &self.probe {
            out.field("probe", probe);
        }
        out.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `Hash` is derived, so it visits every member and no padding.
    #[test]
    fn the_kernels_struct_has_no_padding() {
        struct CountBytes(usize);
        impl Hasher for CountBytes {
            fn write(&mut self, bytes: &[u8]) {
                self.0 += bytes.len();
            }

            fn finish(&self) -> u64 {
                self.0 as u64
            }
        }

        let mut members = CountBytes(0);
        perf_event_attr::ZEROED.hash(&mut members);
        assert_eq!(members.finish(), SIZE as u64);
    }
}
