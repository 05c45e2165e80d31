//! Counts the instructions that some work retires. It needs a hardware PMU.

use perfev::{Builder, events::Hardware};

fn work() {
    std::hint::black_box((0..100_000u64).map(std::hint::black_box).sum::<u64>());
}

fn main() -> std::io::Result<()> {
    let mut counter = Builder::new(Hardware::INSTRUCTIONS).build()?;
    counter.enable()?;
    work();
    counter.disable()?;
    println!("{} instructions retired", counter.read()?);
    Ok(())
}
