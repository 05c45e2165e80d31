//! Keeps every sample inside the place that the kernel reserves for it.
//!
//! The kernel's `perf_prepare_header` cuts a sample's size to 16 bits. It reserves that much, and
//! then writes the whole sample, over records that a reader may have borrowed.

use perfev_sys as sys;

use crate::Attr;

const MAX_WORDS: u64 = u16::MAX as u64 / 8;

/// The `sample_max_stack` to open `attr` with, or why its samples might not fit.
#[inline]
pub(crate) fn checked_max_stack(
    attr: &Attr,
    system_default: impl FnOnce() -> Option<u32>,
) -> Result<u16, &'static str> {
    const TOO_LARGE: &str = "a sample could exceed 64 KiB, which would corrupt the ring; \
                             lower sample_stack_user or sample_max_stack";
    let has = |fields| attr.sample_type() & fields != 0;
    let asked = attr.sample_max_stack();
    if !has(sys::PERF_SAMPLE_CALLCHAIN | sys::PERF_SAMPLE_STACK_USER) {
        return Ok(asked);
    }
    if has(sys::PERF_SAMPLE_STACK_USER) && attr.sample_stack_user() == 0 {
        // The kernel would reserve one word and write two.
        return Err("PERF_SAMPLE_STACK_USER needs a sample_stack_user above 0");
    }
    let room = MAX_WORDS
        .checked_sub(most_words_besides_frames(attr))
        .ok_or(TOO_LARGE)? as u16;
    if !has(sys::PERF_SAMPLE_CALLCHAIN) {
        return Ok(asked);
    }
    if asked != 0 {
        return (asked <= room).then_some(asked).ok_or(TOO_LARGE);
    }
    // 0 asks for the system's default, which yields to the room unless the room is unusually small.
    match system_default().unwrap_or(sys::PERF_MAX_STACK_DEPTH) {
        default if default <= room.into() => Ok(0),
        _ if u32::from(room) >= sys::PERF_MAX_STACK_DEPTH => Ok(room),
        _ => Err(TOO_LARGE),
    }
}

fn most_words_besides_frames(attr: &Attr) -> u64 {
    /// The header, each field of one word, each field's length, and a call chain's markers.
    const SMALL_FIELDS: u64 = 64;
    let with = |fields, words| u64::from(attr.sample_type() & fields != 0) * words;
    let registers = |general: u64, vectors: u64, predicates: u32| {
        u64::from(general.count_ones())
            + u64::from(vectors.count_ones()) * u64::from(attr.sample_simd_vec_reg_qwords())
            + u64::from(predicates.count_ones()) * u64::from(attr.sample_simd_pred_reg_qwords())
            + 5
    };
    let user_registers = registers(
        attr.sample_regs_user(),
        attr.sample_simd_vec_reg_user(),
        attr.sample_simd_pred_reg_user(),
    );
    let interrupt_registers = registers(
        attr.sample_regs_intr(),
        attr.sample_simd_vec_reg_intr(),
        attr.sample_simd_pred_reg_intr(),
    );
    let is_group = attr.read_format() & sys::PERF_FORMAT_GROUP != 0;
    // The kernel trims the stack to fit, but without room for the fields that it sizes later.
    let stack = with(
        sys::PERF_SAMPLE_REGS_INTR | sys::PERF_SAMPLE_AUX,
        u64::from(attr.sample_stack_user()).div_ceil(8),
    );
    SMALL_FIELDS
        // The kernel's limits: 16 KiB for a group's values, and 8 KiB for a tracepoint's payload.
        + with(sys::PERF_SAMPLE_READ, if is_group { 2048 } else { 5 })
        + with(sys::PERF_SAMPLE_RAW, 1024)
        // Twice the deepest branch stack of any PMU so far, at four words an entry.
        + with(sys::PERF_SAMPLE_BRANCH_STACK, 128 * 4)
        + with(sys::PERF_SAMPLE_REGS_USER, user_registers)
        + with(sys::PERF_SAMPLE_REGS_INTR, interrupt_registers)
        + with(sys::PERF_SAMPLE_STACK_USER, stack)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chains(frames: u16) -> Attr {
        let mut attr = Attr::default();
        attr.set_sample_type(sys::PERF_SAMPLE_CALLCHAIN)
            .set_sample_max_stack(frames);
        attr
    }

    #[test]
    fn only_a_default_depth_that_no_sample_holds_is_lowered() {
        for default in [None, Some(127), Some(8000)] {
            assert_eq!(checked_max_stack(&chains(0), || default), Ok(0));
        }
        let lowered = checked_max_stack(&chains(0), || Some(100_000)).unwrap();
        assert!((8000..8190).contains(&lowered));
    }

    #[test]
    fn a_chosen_depth_is_kept_or_refused() {
        assert_eq!(checked_max_stack(&chains(8000), || None), Ok(8000));
        assert!(checked_max_stack(&chains(8190), || None).is_err());
    }

    #[test]
    fn a_stack_that_the_kernel_cannot_trim_competes_with_the_frames() {
        let mut attr = chains(0);
        attr.set_sample_type(attr.sample_type() | sys::PERF_SAMPLE_STACK_USER)
            .set_sample_stack_user(64_800);
        assert_eq!(checked_max_stack(&attr, || Some(127)), Ok(0));
        attr.set_sample_type(attr.sample_type() | sys::PERF_SAMPLE_REGS_INTR);
        assert!(checked_max_stack(&attr, || Some(127)).is_err());
        assert_eq!(
            checked_max_stack(attr.set_sample_max_stack(8), || None),
            Ok(8)
        );
    }
}
