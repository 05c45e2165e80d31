//! Samples its own thread, and prints the hottest functions.

use perfev::{Builder, SampleFlag, events::Software};
use perfev_profile::Profiler;

fn work() {
    let mut words: Vec<_> = (0..500_000_u64)
        .map(|n| (n * 7919 % 100_003).to_string())
        .collect();
    words.sort();
    std::hint::black_box(words);
}

fn main() -> std::io::Result<()> {
    let mut sampler = Builder::new(Software::CPU_CLOCK)
        .sample_period(500_000)
        .sample(SampleFlag::IP | SampleFlag::TID)
        .build_sampler(256 << 10)?;
    sampler.enable()?;
    work();
    sampler.disable()?;

    let mut profiler = Profiler::default();
    let clock = profiler.add_event("cpu-clock");
    profiler.attach(std::process::id())?;
    for record in sampler.batch().records() {
        profiler.push(clock, &record?);
    }
    profiler.set_lost(sampler.lost()?);
    let profile = profiler.finish();
    let view = profile.view(clock);
    println!("{} samples; {}", view.samples(), profile.loss());
    for function in view.functions().iter().take(10) {
        let percent = function.cost.own as f64 * 100.0 / view.weight() as f64;
        println!("{percent:5.1}%  {function}");
    }
    Ok(())
}
