//! A thread that profiles itself with a live sampler.

use std::time::Duration;

use perfev::{Builder, SampleFlag, Sampler, events::Software};
use perfev_profile::{Options, Profiler, State, UNWIND_REGISTERS};
use perfev_testkit::{Isolated, Need, lab_guest, require, spin};

/// An emulator's clock jumps with its host's load, unless it counts instructions.
fn require_steady_time() {
    if lab_guest().is_some() {
        require!(Need::ExactInstructions);
    }
}

fn attached(options: Options) -> Profiler {
    let mut profiler = Profiler::new(options);
    profiler.add_event("cpu-clock");
    profiler.attach(std::process::id()).unwrap();
    profiler
}

fn drain(sampler: &mut Sampler, profiler: &mut Profiler) {
    sampler.disable().unwrap();
    for record in sampler.batch().records() {
        profiler.push(0, &record.unwrap());
    }
}

#[inline(never)]
fn heavy() {
    spin(Duration::from_micros(7500));
}

#[inline(never)]
fn light() {
    spin(Duration::from_micros(2500));
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn unwinding_gives_whole_stacks_with_three_quarters_and_one_quarter() {
    require!(Need::PerfEvents);
    require_steady_time();
    let mut sampler = Builder::new(Software::CPU_CLOCK)
        .sample_period(500_000)
        .sample(SampleFlag::IP | SampleFlag::TID)
        .sample_regs_user(UNWIND_REGISTERS)
        .sample_stack_user(16 << 10)
        .build_sampler(512 << 10)
        .unwrap();
    let mut profiler = attached(Options::new().debug_info(false));
    for _ in 0..40 {
        sampler.enable().unwrap();
        heavy();
        light();
        drain(&mut sampler, &mut profiler);
    }
    let profile = profiler.finish();
    let view = profile.view(0);
    let functions = view.functions();
    for (name, truth) in [
        ("profile::live::heavy", 75.0),
        ("profile::live::light", 25.0),
    ] {
        let function = functions
            .iter()
            .find(|function| function.name == name)
            .unwrap();
        let share = function.cost.total as f64 * 100.0 / view.weight() as f64;
        assert!((share - truth).abs() < 3.0, "{name}: {share}");
    }
    let cut: Vec<_> = view.stacks().filter(|stack| stack.is_cut()).collect();
    let names = |stack: &perfev_profile::Stack<'_>| {
        stack.frames().map(ToString::to_string).collect::<Vec<_>>()
    };
    let samples_cut: u64 = cut.iter().map(|stack| stack.samples()).sum();
    assert!(
        samples_cut * 50 < view.samples(),
        "{:?}",
        cut.iter().map(names).collect::<Vec<_>>()
    );
}

#[test]
fn twenty_sleeps_are_twenty_blocked_spans_without_privilege() {
    require_steady_time();
    Isolated::new().ordinary_user().run(|| {
        require!(Need::PerfEvents);
        const NAP: Duration = Duration::from_millis(10);
        // The timer starts just before the thread leaves the CPU; a rare stall in between shortens the span.
        let mut attempts = std::iter::repeat_with(|| {
            let mut builder = Builder::new(Software::DUMMY);
            builder
                .context_switch(true)
                .sample_id_all(true)
                .sample(SampleFlag::TID | SampleFlag::TIME);
            let (mut sampler, mut profiler) = (
                builder.build_sampler(64 << 10).unwrap(),
                attached(Options::new().keep_samples(true)),
            );
            sampler.enable().unwrap();
            (0..20).for_each(|_| std::thread::sleep(NAP));
            drain(&mut sampler, &mut profiler);
            let profile = profiler.finish();
            let blocked = profile.timelines()[0]
                .spans()
                .iter()
                .filter(|span| span.state == State::Blocked);
            blocked.map(|span| span.duration).collect::<Vec<_>>()
        });
        let is_right =
            |spans: &Vec<Duration>| spans.len() == 20 && spans.iter().all(|&span| span >= NAP);
        assert!(
            attempts.by_ref().take(10).any(|spans| is_right(&spans)),
            "{:?}",
            attempts.next()
        );
    });
}
