//! A service that profiles itself: what that costs it, against pprof-rs, and what a scrape costs.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use perfev_recorder::{CallGraph, SelfProfiler, label};

use crate::{Clock, Contest, Goal, Result, Role, Row, Scale, Stopwatch, Work};

const THREADS: u64 = 4;
const HERTZ: u64 = 99;

/// About a millisecond of arithmetic, twenty calls deep. It allocates nothing, because pprof-rs can
/// deadlock in the allocator.
#[inline(never)]
fn request(depth: u32, seed: u64) -> u64 {
    match depth {
        0 => (0..500_000).fold(seed, |state, round| {
            black_box(state).rotate_left(5).wrapping_mul(31) ^ round
        }),
        _ => black_box(request(depth - 1, seed)),
    }
}

/// Times `requests` on each thread, with everything else that the process does meanwhile.
fn serve(watch: &mut Stopwatch, requests: u64) -> Work {
    let work = move || (0..requests).fold(0, |sum, seed| sum ^ request(20, seed));
    let sums = watch.time(|| {
        let threads: Vec<_> = (0..THREADS).map(|_| thread::spawn(work)).collect();
        threads
            .into_iter()
            .filter_map(|thread| thread.join().ok())
            .fold(0, u64::wrapping_add)
    });
    Work {
        items: THREADS * requests,
        checksum: sums,
    }
}

fn overhead(scale: Scale, call_graph: CallGraph, hertz: u64) -> Contest<'static> {
    let requests = scale.pick(200, 40);
    Contest::new("request", scale.pick(31, 1))
        .clock(Clock::ProcessCpu)
        .enter(Role::Ours, "perfev", move |watch| {
            let profiler = SelfProfiler::builder()
                .hertz(hertz)
                .call_graph(call_graph)
                .debug_info(false)
                .start()?;
            // Unwind tables are read once in a profiler's life, at its first samples.
            serve(&mut Stopwatch::new(Clock::Cpu), 20);
            profiler.reset()?;
            let work = serve(watch, requests);
            ensure!(profiler.take()?.view(0).samples() > 0, "no samples");
            Ok(work)
        })
        .enter(Role::Floor, "no profiler", move |watch| {
            Ok(serve(watch, requests))
        })
}

fn against_pprof(scale: Scale, hertz: u64) -> Result<Row> {
    let requests = scale.pick(200, 40);
    overhead(scale, CallGraph::Dwarf(32 << 10), hertz)
        .goal(Goal::TimesPeer(1.0))
        .enter(Role::Peer, "pprof 0.15.0", move |watch| {
            let profiler = pprof::ProfilerGuard::new(hertz.try_into()?)?;
            serve(&mut Stopwatch::new(Clock::Cpu), 20);
            let work = serve(watch, requests);
            ensure!(
                !profiler.report().build_unresolved()?.data.is_empty(),
                "no samples"
            );
            Ok(work)
        })
        .run()
}

/// The CPU time of a busy four-thread service, sampled by frame pointers at 99 Hz.
pub fn frame_pointers(scale: Scale) -> Result<Row> {
    overhead(scale, CallGraph::FRAME_POINTERS, HERTZ)
        .goal(Goal::WithinFloor(1.01))
        .run()
}

/// The same with unwinding, as both profilers do by default.
pub fn unwinding(scale: Scale) -> Result<Row> {
    against_pprof(scale, HERTZ)
}

/// The same at 250 Hz, the most that pprof-rs's timer gives on common kernels, where the difference
/// stands out of the noise more.
pub fn often(scale: Scale) -> Result<Row> {
    against_pprof(scale, 250)
}

/// The CPU time of a scrape, from the rings to pprof's bytes, after 0.2 s of the service. A
/// profiler's first scrape is the peer of its later ones.
pub fn scrape(scale: Scale) -> Result<Row> {
    let scrape = |watch: &mut Stopwatch, profiler: &SelfProfiler| {
        serve(&mut Stopwatch::new(Clock::Cpu), 100);
        watch.time(|| profiler.take()?.view(0).write_pprof(Vec::new()))?;
        Ok(Work {
            items: 1,
            checksum: 0,
        })
    };
    let contender = move |is_first: bool| {
        move |watch: &mut Stopwatch| {
            let profiler = SelfProfiler::start()?;
            if !is_first {
                scrape(&mut Stopwatch::new(Clock::Cpu), &profiler)?;
            }
            scrape(watch, &profiler)
        }
    };
    Contest::new("scrape", scale.pick(9, 1))
        .clock(Clock::ProcessCpu)
        .goal(Goal::TimesPeer(10.0))
        .enter(Role::Ours, "the second scrape", contender(false))
        .enter(Role::Peer, "the first scrape", contender(true))
        .run()
}

/// An hour of scrapes every ten seconds, run 100 times as fast, while threads come and go and each
/// request has a new label. The memory is what the last three quarters added. A loss is an error.
pub fn hour(scale: Scale) -> Result<Row> {
    let scrapes = scale.pick(360, 8);
    let profiler = SelfProfiler::builder().hertz(10 * HERTZ).start()?;
    let is_over = AtomicBool::new(false);
    let mut figure = None;
    thread::scope(|scope| -> Result<()> {
        scope.spawn(|| {
            for round in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let work = move || {
                    for seed in 20 * round..20 * (round + 1) {
                        let _label = label("request", &seed.to_string());
                        request(20, seed);
                    }
                };
                thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
            }
        });
        let mut watch = Stopwatch::new(Clock::Cpu);
        let run = (0..scrapes).map(|_| {
            thread::sleep(Duration::from_millis(100));
            let profile = profiler.take()?;
            ensure!(profile.loss().is_none(), "{}", profile.loss());
            watch.time(|| profile.view(0).write_pprof(Vec::new()))?;
            resident_bytes()
        });
        let resident: Result<Vec<_>> = run.collect();
        is_over.store(true, Ordering::Relaxed);
        let resident = resident?;
        figure = Some((
            watch,
            resident[scrapes - 1].saturating_sub(resident[scrapes / 4]),
        ));
        Ok(())
    })?;
    let (watch, growth) = figure.context("no scrape")?;
    Ok(Row {
        unit: "pprof export",
        clock: Clock::Cpu,
        rounds: 1,
        goals: vec![Goal::MemoryMib(2.0)],
        figures: vec![crate::Figure {
            role: Role::Ours,
            name: "perfev".to_owned(),
            nanoseconds: watch.elapsed.as_nanos() as f64 / scrapes as f64,
            allocations: None,
            peak_memory: Some(growth),
        }],
    })
}

fn resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    Ok(line
        .context("no RssAnon")?
        .trim()
        .trim_end_matches(" kB")
        .parse::<u64>()?
        << 10)
}
