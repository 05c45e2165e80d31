//! Counts several events over exactly the same time, and prints a ratio of two.

use perfev::events::{Hardware, Software};
use perfev::{Builder, ErrorKind, Group};

fn main() -> perfev::Result<()> {
    let mut group = Group::new()?;
    let faults = group.add(&Builder::new(Software::PAGE_FAULTS))?;
    let cost = match group.add(&Builder::new(Hardware::CPU_CYCLES)) {
        Err(error) if error.kind() == ErrorKind::NoPmu => {
            eprintln!("{error}");
            group.add(&Builder::new(Software::TASK_CLOCK))?
        }
        cycles => cycles?,
    };

    group.enable()?;
    std::hint::black_box(vec![1u8; 16 << 20]);
    group.disable()?;

    let counts = group.read()?;
    println!(
        "{} page-faults, {} {}",
        counts[&faults],
        counts[&cost],
        cost.event()
    );
    println!(
        "{:.0} for each fault",
        counts[&cost] as f64 / counts[&faults] as f64
    );
    Ok(())
}
