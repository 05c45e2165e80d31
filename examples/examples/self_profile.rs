//! Profiles its own process, and prints the hottest functions.

use perfev_profile::shorten;
use perfev_recorder::SelfProfiler;

fn work() {
    let mut words: Vec<_> = (0..500_000_u64)
        .map(|n| (n * 7919 % 100_003).to_string())
        .collect();
    words.sort();
    std::hint::black_box(words);
}

fn main() -> std::io::Result<()> {
    let profiler = SelfProfiler::builder().hertz(2000).start()?;
    work();
    let profile = profiler.take()?;

    let view = profile.view(0);
    println!("{}", view.summary());
    for function in view.functions().iter().take(10) {
        let percent = function.cost.own as f64 * 100.0 / view.weight() as f64;
        println!("{percent:5.1}%  {}", shorten(&function.to_string(), 90));
    }
    Ok(())
}
