//! The protocol against a simulated page and CPU.

use std::cell::Cell;

use perfev_sys::bits::page::{CAP_USER_RDPMC, CAP_USER_TIME, CAP_USER_TIME_SHORT};
use perfev_sys::perf_event_mmap_page;
use proptest::prelude::*;

use super::protocol::{Cpu, Page};
use super::*;
use crate::ring::tests::seeded;

struct Machine {
    ours: Mapping,
    kernels: Mapping,
    counter: Cell<u64>,
    cycles: u64,
    /// The page and counter that an interrupt installs just after the next counter read.
    interrupt: Cell<Option<(perf_event_mmap_page, u64)>>,
}

impl Machine {
    fn new(page: perf_event_mmap_page, counter: u64, cycles: u64) -> Self {
        let (ours, kernels) = Mapping::simulated(page_size());
        let machine = Self {
            ours,
            kernels,
            counter: counter.into(),
            cycles,
            interrupt: None.into(),
        };
        machine.update(page);
        machine
    }

    fn update(&self, page: perf_event_mmap_page) {
        // SAFETY: the simulated mapping is a writable page.
        unsafe {
            self.kernels
                .as_ptr()
                .cast::<perf_event_mmap_page>()
                .write_volatile(page)
        };
    }

    fn count(&self) -> Option<(u64, u64)> {
        let now = Page::new(&self.ours).count(self)?;
        Some((now.count, now.time_missed))
    }

    fn reading(&self) -> Option<UserReading> {
        Page::new(&self.ours).reading(self)
    }
}

impl Cpu for Machine {
    unsafe fn counter(&self, number: u32) -> Option<u64> {
        assert_eq!(
            number, 4,
            "the page's index is one more than the counter's number"
        );
        let value = self.counter.get();
        if let Some((page, counter)) = self.interrupt.take() {
            self.update(page);
            self.counter.set(counter);
        }
        Some(value)
    }

    fn cycles(&self) -> u64 {
        self.cycles
    }
}

fn running(width: u16, offset: i64) -> perf_event_mmap_page {
    let mut page = perf_event_mmap_page::ZEROED;
    page.capabilities = CAP_USER_RDPMC.mask();
    (page.index, page.pmc_width, page.offset) = (5, width, offset);
    page
}

proptest! {
    #![proptest_config(seeded())]

    /// The kernel starts a counter `left` below its overflow, and publishes `count + left`.
    #[test]
    fn the_count_goes_on_across_the_counters_overflow(
        width in prop::sample::select(vec![32u16, 40, 48, 64]),
        count in 0..1u64 << 62,
        left in 1..1u64 << 31,
        events in 0..1u64 << 31,
        junk: u64,
    ) {
        let mask = u64::MAX >> (64 - width);
        let bits = (events.wrapping_sub(left) & mask) | (junk & !mask);
        let machine = Machine::new(running(width, (count + left) as i64), bits, 0);
        prop_assert_eq!(machine.count(), Some((count + events, 0)));
    }

    /// With this `mult` and `shift`, a cycle is 1.25 ns.
    #[test]
    fn both_times_advance_by_the_time_since_the_update(
        updated in 0..1u64 << 58,
        elapsed in 0..1u64 << 28,
        time_running in 0..1u64 << 50,
        missed in 0..1u64 << 50,
        short: bool,
    ) {
        let mut page = running(48, 7);
        page.capabilities |= CAP_USER_TIME.mask();
        (page.time_mult, page.time_shift) = (5 << 28, 30);
        page.time_offset = (updated * 5).wrapping_neg();
        (page.time_enabled, page.time_running) = (time_running + missed, time_running);
        let mut cycles = (updated + elapsed) * 4;
        if short {
            page.capabilities |= CAP_USER_TIME_SHORT.mask();
            (page.time_cycles, page.time_mask) = (updated * 4, 0xffff_ffff);
            cycles &= page.time_mask;
        }
        let machine = Machine::new(page, 0, cycles);

        let time_running = time_running + elapsed * 5;
        let expected = UserReading { count: 7, time_enabled: time_running + missed, time_running };
        prop_assert_eq!(machine.reading(), Some(expected));
        prop_assert_eq!(machine.count(), Some((7, missed)));
    }
}

#[test]
fn a_read_that_the_kernel_interrupts_is_repeated() {
    let machine = Machine::new(running(48, 1000), 900, 0);
    let mut restarted = running(48, 1950);
    restarted.lock = 2;
    machine.interrupt.set(Some((restarted, 3)));
    assert_eq!(machine.count(), Some((1953, 0)));
}

#[test]
fn a_stale_page_gives_no_number() {
    let mut off_the_pmu = running(48, 1000);
    off_the_pmu.index = 0;
    let mut forbidden = running(48, 1000);
    forbidden.capabilities = CAP_USER_TIME.mask();
    let mut half_written = running(48, 1000);
    half_written.lock = 3;
    for page in [off_the_pmu, forbidden, half_written] {
        let machine = Machine::new(page, 1, 1);
        assert_eq!((machine.count(), machine.reading()), (None, None));
    }

    let without_clock = Machine::new(running(48, 1000), 1, 1);
    assert_eq!(
        (without_clock.count(), without_clock.reading()),
        (Some((1001, 0)), None)
    );
}

/// The numbers are `INTEL_PMC_FIXED_RDPMC_METRICS` and fixed counter 3 in the kernel.
#[test]
#[cfg(target_arch = "x86_64")]
fn intels_top_down_registers_are_left_to_the_kernel() {
    for number in [0x2000_0000, 0x4000_0003] {
        let mut page = running(48, 1000);
        page.index = number + 1;
        let machine = Machine::new(page, 0, 0);
        assert_eq!(Page::new(&machine.ours).count(&ThisCpu), None);
    }
}
