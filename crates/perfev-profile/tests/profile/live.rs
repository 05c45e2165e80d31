//! A thread that profiles itself with a live sampler.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use perfev::{Builder, SampleFlag, Sampler, events::Software};
use perfev_profile::{Options, Profiler, State, UNWIND_REGISTERS, Unit};
use perfev_testkit::{Isolated, Need, lab_guest, require, spin};

use crate::support::{Recording, run};

/// An emulator's clock jumps with its host's load, unless it counts instructions.
fn steady_time() -> Need {
    lab_guest().map_or(Need::PerfEvents, |_| Need::ExactInstructions)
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
    require!(steady_time());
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

/// The kernel's own count of the times that this thread has blocked.
fn voluntary_switches() -> usize {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let mut lines = status.lines();
    let count = lines.find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

#[test]
fn twenty_waits_are_blocked_spans_of_at_least_their_length_without_privilege() {
    require!(steady_time());
    Isolated::new().ordinary_user().run(|| {
        require!(Need::PerfEvents);
        const NAP: Duration = Duration::from_millis(10);
        let mut sampler = Builder::new(Software::DUMMY)
            .context_switch(true)
            .sample_id_all(true)
            .sample(SampleFlag::TID | SampleFlag::TIME)
            .build_sampler(256 << 10)
            .unwrap();
        let mut profiler = attached(Options::new().keep_samples(true));
        let (mut woken, mut wake) = std::io::pipe().unwrap();
        let descriptor = format!("{:#x}", woken.as_raw_fd());
        let before = voluntary_switches();
        sampler.enable().unwrap();
        let own = std::fs::canonicalize("/proc/thread-self").unwrap();
        let waker = std::thread::spawn(move || {
            // A timer of the thread's own would start before it leaves its CPU. This file says
            // `running` until it has, and then lists the arguments of its call.
            let is_reading = || {
                let call = std::fs::read_to_string(own.join("syscall")).unwrap();
                call.split(' ').nth(1) == Some(&descriptor)
            };
            for _ in 0..20 {
                while !is_reading() {
                    std::thread::sleep(Duration::from_millis(1));
                }
                std::thread::sleep(NAP + NAP / 10);
                wake.write_all(b"!").unwrap();
            }
        });
        (0..20).for_each(|_| woken.read_exact(&mut [0]).unwrap());
        drain(&mut sampler, &mut profiler);
        let blocks = voluntary_switches() - before;
        waker.join().unwrap();

        let profile = profiler.finish();
        let spans = profile.timelines()[0].spans().iter();
        let blocked: Vec<_> = spans.filter(|span| span.state == State::Blocked).collect();
        let long = blocked.iter().filter(|span| span.duration >= NAP).count();
        assert!(
            long >= 20 && blocked.len() <= blocks,
            "{blocks}: {blocked:?}"
        );
    });
}

#[test]
fn a_clock_sampled_by_frequency_without_periods_counts_samples_and_not_time() {
    require!(Need::PerfEvents);
    let mut sampler = Builder::new(Software::CPU_CLOCK)
        .sample_frequency(1000)
        .sample(SampleFlag::IP | SampleFlag::TID)
        .build_sampler(64 << 10)
        .unwrap();
    let mut profiler = attached(Options::new().debug_info(false));
    sampler.enable().unwrap();
    spin(Duration::from_millis(30));
    drain(&mut sampler, &mut profiler);
    let profile = profiler.finish();
    let view = profile.view(0);
    assert!(view.samples() > 0);
    assert_eq!((view.unit(), view.weight()), (Unit::Count, view.samples()));
}

#[test]
fn a_process_whose_main_thread_has_exited_still_has_its_mappings() {
    require!(Need::Tool("gcc"));
    const SOURCE: &str = r#"
        #include <pthread.h>
        #include <stdio.h>
        static pthread_t first;
        void *survivor(void *unused) {
            pthread_join(first, NULL);
            printf("%lu\n", (unsigned long)survivor);
            fflush(stdout);
            getchar();
            return NULL;
        }
        int main(void) {
            pthread_t thread;
            first = pthread_self();
            pthread_create(&thread, NULL, survivor, NULL);
            pthread_exit(NULL);
        }"#;
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("app.c"), SOURCE).unwrap();
    let flags = ["-pthread", "-Wl,--build-id", "app.c", "-o", "app"];
    run(Command::new("gcc").current_dir(&dir).args(flags));
    let mut command = Command::new(dir.path().join("app"));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let address = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    while !std::fs::read(format!("/proc/{}/maps", child.id()))
        .unwrap()
        .is_empty()
    {
        std::thread::yield_now();
    }

    let mut recording = Recording::new(Options::new());
    recording.profiler.attach(child.id()).unwrap();
    recording
        .task(child.id(), child.id())
        .sample(1, &[address.parse().unwrap()]);
    let profile = recording.finish();
    child.wait().unwrap();
    let function = profile.view(0).functions()[0];
    assert_eq!(
        (function.name, function.module.build_id().map(<[u8]>::len)),
        ("survivor", Some(20))
    );
}
