//! Samples call chains, and prints the deepest. The kernel follows frame pointers, so run it with
//! `RUSTFLAGS=-Cforce-frame-pointers=yes`. `perfev-profile` turns the addresses into names.

use std::hint::black_box;

use perfev::{Builder, Record, SampleFlag, events::Software};

#[inline(never)]
fn fibonacci(n: u32) -> u64 {
    match n {
        0 | 1 => n.into(),
        _ => black_box(fibonacci(n - 1)) + black_box(fibonacci(n - 2)),
    }
}

fn main() -> perfev::Result<()> {
    let mut sampler = Builder::new(Software::CPU_CLOCK)
        .sample_frequency(997)
        .sample(SampleFlag::CALLCHAIN)
        .build_sampler(256 << 10)?;
    sampler.enable()?;
    black_box(fibonacci(black_box(35)));
    sampler.disable()?;

    // The chains are borrowed from the ring, for as long as the batch lives.
    let mut batch = sampler.batch();
    let mut chains = Vec::new();
    for record in batch.records() {
        if let Record::Sample(sample) = record? {
            chains.extend(sample.callchain());
        }
    }
    println!("the deepest of {} call chains:", chains.len());
    let deepest = chains.into_iter().max_by_key(|chain| chain.len());
    for frame in deepest.into_iter().flat_map(|chain| chain.frames()) {
        println!("  {:#018x} {:?}", frame.address(), frame.context());
    }
    Ok(())
}
