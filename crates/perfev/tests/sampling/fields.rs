//! What samples and switch records hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, SystemTime};

use perfev::events::Software;
use perfev::record::{Arch, Context};
use perfev::{Builder, Clock, ErrorKind, ReadFormat, Record, SampleFlag, Sampler, Target};
use perfev_testkit::{
    Feature, Isolated, Need, Pages, allowed_cpus, gettid, pin_to_cpu, require, spin,
};

use crate::support::*;

fn switches() -> Builder {
    let mut builder = Builder::new(Software::DUMMY);
    builder.context_switch(true);
    builder
}

/// How often this thread has slept and been preempted, by the scheduler's own count.
fn switches_so_far() -> (usize, usize) {
    // SAFETY: all zeroes is a valid `rusage`, which the call fills.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage
    };
    (usage.ru_nvcsw as usize, usage.ru_nivcsw as usize)
}

#[test]
fn a_sleep_is_one_switch_out_and_one_in() {
    require!(PerfEvents);
    let (time, cpu) = (SampleFlag::TIME, SampleFlag::CPU);
    for fields in [SampleFlag::empty(), time, cpu, time | cpu] {
        let mut sampler = switches().sample(fields).build_sampler(64 << 10).unwrap();
        let outside = switches_so_far().0;
        let inside = while_enabled(&mut sampler, || {
            let before = switches_so_far().0;
            // A thread that is preempted on its way to sleep may find its time is up.
            while switches_so_far().0 == before {
                thread::sleep(Duration::from_millis(2));
            }
            switches_so_far().0 - before
        });
        let outside = switches_so_far().0 - outside;
        let found = read(&mut sampler, |record| {
            let Record::Switch(switch) = record else {
                panic!("unexpected {record}");
            };
            assert_eq!(switch.time().is_some(), fields.contains(time));
            assert_eq!(switch.cpu().is_some(), fields.contains(cpu));
            assert!(!switch.is_cpu_wide());
            Some((switch.is_out(), switch.is_preempted()))
        });
        assert!(
            found
                .chunks(2)
                .all(|pair| matches!(pair, [(true, _), (false, false)]))
        );
        let sleeps = found.iter().filter(|&&switch| switch == (true, false));
        assert!((inside..=outside).contains(&sleeps.count()), "{found:?}");
    }
}

#[test]
fn a_thread_that_never_sleeps_is_preempted() {
    require!(PerfEvents);
    let (cpu, rival, stop) = (
        allowed_cpus()[0],
        Worker::new(),
        Arc::new(AtomicBool::new(false)),
    );
    pin_to_cpu(cpu);
    let stopped = Arc::clone(&stop);
    rival.start(move || {
        pin_to_cpu(cpu);
        while !stopped.load(Relaxed) {}
    });
    let mut sampler = switches().enabled(true).build_sampler(64 << 10).unwrap();
    let before = switches_so_far().1;
    while switches_so_far().1 < before + 3 {
        spin(Duration::from_millis(1));
    }
    let preempted =
        |r: Record<'_>| matches!(r, Record::Switch(s) if s.is_preempted()).then_some(());
    let preemptions = read(&mut sampler, preempted).len();
    stop.store(true, Relaxed);
    assert!(preemptions >= 3);
}

#[test]
fn the_period_field_does_not_cancel_the_period() {
    require!(PerfEvents);
    let mut builder = faults();
    builder.sample_period(10).sample(SampleFlag::PERIOD);
    let mut sampler = builder.build_sampler(RING).unwrap();
    let pages = touch(&mut sampler, 1000);
    let periods = read(&mut sampler, |record| fault_in(&pages, record)?.period());
    assert!((99..=101).contains(&periods.len()), "{}", periods.len());
    assert!(periods.iter().all(|&period| period == 10));
}

#[test]
fn samples_hold_the_counts_of_their_event_or_its_whole_group() {
    require!(PerfEvents);
    let mut leader = faults();
    // The call chain comes after the counts, where a wrong length of theirs would show.
    leader.read_format(ReadFormat::ID).sample(SampleFlag::READ);
    leader.sample(SampleFlag::CALLCHAIN | SampleFlag::IP);
    let members = [Software::PAGE_FAULTS_MIN, Software::DUMMY].map(Builder::new);

    for size in [1, 3] {
        let events = [&leader].into_iter().chain(&members).take(size);
        let mut sampler = Sampler::builder()
            .group(events)
            .ring_bytes(RING)
            .build()
            .unwrap();
        let ids: Vec<_> = sampler.events().iter().map(|e| Some(e.ids()[0])).collect();
        let pages = touch(&mut sampler, 50);
        let counts = read(&mut sampler, |record| {
            let sample = fault_in(&pages, record)?;
            let values = sample.read()?;
            assert_eq!(values.is_group(), size > 1);
            assert!(
                values
                    .iter()
                    .map(|value| value.id())
                    .eq(ids.iter().copied())
            );
            assert_eq!(
                Some(sample.callchain()?.frames().next()?.address()),
                sample.ip()
            );
            Some(values.iter().map(|value| value.value()).collect::<Vec<_>>())
        });
        assert_eq!(counts.len(), 50);
        for pair in counts.windows(2) {
            let steps = pair[1]
                .iter()
                .zip(&pair[0])
                .map(|(now, before)| now - before);
            assert_eq!(steps.collect::<Vec<_>>(), [1, 1, 0][..size]);
        }
    }
}

#[test]
fn each_thread_reads_its_own_counts_or_an_old_kernel_says_why_not() {
    require!(PerfEvents);
    let mut leader = faults();
    leader.sample(SampleFlag::READ).inherit(true);
    let mut builder = Sampler::builder();
    builder.group([&leader, &Builder::new(Software::PAGE_FAULTS_MIN)]);
    let result = builder.ring_bytes(64 << 10).build();
    if !Need::KernelHas(Feature::InheritedSampleRead).is_met() {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        return assert!(error.to_string().contains("SampleFlag::READ"), "{error}");
    }
    // One CPU, since each has a copy of the group that counts by itself.
    pin_to_cpu(allowed_cpus()[0]);
    let mut sampler = result.unwrap();
    // Kept, or the worker's pages could take their addresses.
    let _ours = touch(&mut sampler, 300);
    let pages = while_enabled(&mut sampler, || Worker::new().touch(20));
    let counts = read(&mut sampler, |record| {
        Some(fault_in(&pages, record)?.read()?.get(1)?.value())
    });
    assert!(counts[0] < 300);
    assert!(counts.iter().copied().eq(counts[0]..counts[0] + 20));
}

#[test]
fn fields_after_a_weight_struct_are_in_place() {
    require!(PerfEvents, KernelHas(Feature::WeightStruct));
    let mut builder = faults();
    builder.sample(SampleFlag::WEIGHT_STRUCT | SampleFlag::DATA_SRC | SampleFlag::TRANSACTION);
    builder.sample(SampleFlag::IP | SampleFlag::CODE_PAGE_SIZE);
    let arch = Arch::NATIVE.unwrap();
    builder.sample_regs_intr(1 << arch.ip_register());
    let mut sampler = builder.build_sampler(RING).unwrap();
    let pages = touch(&mut sampler, 10);
    let sizes = read(&mut sampler, |record| {
        let sample = fault_in(&pages, record)?;
        assert!(sample.weight().is_some() && sample.data_source().is_some());
        assert_eq!(sample.regs_intr()?.get(arch.ip_register()), sample.ip());
        sample.code_page_size()
    });
    assert_eq!(sizes.len(), 10);
    let page = perfev_testkit::page_size() as u64;
    assert!(
        sizes
            .iter()
            .all(|&size| size >= page && size.is_power_of_two())
    );
}

#[test]
fn fields_after_the_missing_user_registers_of_a_kernel_thread_are_in_place() {
    require!(SystemWide, Tracefs);
    let ip = Arch::NATIVE.unwrap().ip_register();
    let mut builder = Builder::new(tracepoint("sched:sched_switch"));
    builder
        .target(Target::system())
        .sample(SampleFlag::IP | SampleFlag::TID);
    builder
        .sample_regs_user(1 << ip)
        .sample_stack_user(64)
        .sample_regs_intr(1 << ip);
    let mut sampler = builder.build_sampler(RING).unwrap();
    while_enabled(&mut sampler, || {
        (0..20).for_each(|_| thread::sleep(Duration::from_millis(2)));
    });
    let has_registers = read(&mut sampler, |record| {
        let sample = sample(record)?;
        assert_eq!(sample.regs_intr().unwrap().get(ip), sample.ip());
        Some((sample.tid()?, sample.regs_user().is_some()))
    });
    assert!(has_registers.contains(&(gettid(), true)));
    assert!(has_registers.iter().any(|&(_, has)| !has));
}

/// Writes to `address` with `frames` as the frame pointer and `marker` in [`MARKED`].
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
unsafe fn write_under(frames: *const u64, marker: u64, address: u64) {
    // SAFETY: the caller's address is writable, and the frame pointer is restored.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("xchg rbp, rsi", "mov byte ptr [rdi], 1", "xchg rbp, rsi",
            in("rsi") frames, in("rdi") address, in("r12") marker);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov x2, x29", "mov x29, x0", "strb wzr, [x1]", "mov x29, x2",
            in("x0") frames, in("x1") address, out("x2") _, in("x12") marker);
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
const MARKED: &str = if cfg!(target_arch = "x86_64") {
    "r12"
} else {
    "x12"
};

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn an_ordinary_user_gets_user_frames_and_registers() {
    require!(OrdinaryUser);
    Isolated::new().ordinary_user().run(|| {
        let arch = Arch::NATIVE.unwrap();
        let mut builder = faults();
        builder.sample(SampleFlag::IP | SampleFlag::CALLCHAIN);
        builder.sample_regs_user(1 << arch.register(MARKED).unwrap());
        let mut sampler = builder.build_sampler(RING).unwrap();

        // Each frame is the address of the next, and a return address.
        let mut frames = [0, 0x1110, 0, 0x2220, 0, 0x3330];
        (frames[0], frames[2]) = (&raw const frames[2] as u64, &raw const frames[4] as u64);
        let pages = Pages::new(1);
        // SAFETY: the page is mapped, and nothing else uses it.
        let write = || unsafe { write_under(frames.as_ptr(), 0xfeed, pages.addresses().start) };
        while_enabled(&mut sampler, write);

        let callers = read(&mut sampler, |record| {
            let sample = fault_in(&pages, record)?;
            assert_eq!(sample.regs_user()?.by_name(arch, MARKED), Some(0xfeed));
            let chain = sample.callchain()?;
            assert!(chain.frames().all(|frame| frame.context() == Context::USER));
            let mut addresses = chain.frames().map(|frame| frame.address());
            assert_eq!(addresses.next(), sample.ip());
            Some(addresses.collect::<Vec<_>>())
        });
        assert_eq!(callers, [[0x1110, 0x2220, 0x3330]]);
    });
}

#[test]
fn record_times_convert_to_the_time_of_day() {
    require!(PerfEvents);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap();
    for clock in [None, Some(Clock::MONOTONIC_RAW), Some(Clock::REALTIME)] {
        let mut sampler = faults().clockid(clock).build_sampler(RING).unwrap();
        let before = now();
        let pages = touch(&mut sampler, 5);
        let after = now();
        let converter = sampler.clock_converter(Clock::REALTIME).unwrap();
        let times = read(&mut sampler, |record| {
            converter.convert(fault_in(&pages, record)?.time()?)
        });
        let slack = Duration::from_millis(5);
        let span = before - slack..after + slack;
        assert_eq!(times.len(), 5);
        assert!(
            times.iter().all(|time| span.contains(time)),
            "{times:?} outside {span:?}"
        );
    }
}
