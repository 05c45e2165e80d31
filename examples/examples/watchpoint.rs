//! Finds out which threads write to a variable, and from where.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use perfev::{Builder, Record, SampleFlag, Target, events::Breakpoint};

static BALANCE: AtomicU64 = AtomicU64::new(0);

fn main() -> perfev::Result<()> {
    let mut sampler = Builder::new(Breakpoint::write(BALANCE.as_ptr() as u64, 8))
        .target(Target::this_process())
        .sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME)
        .build_sampler(16 << 10)?;
    sampler.enable()?;
    BALANCE.store(100, Ordering::SeqCst);
    thread::scope(|scope| _ = scope.spawn(|| BALANCE.store(70, Ordering::SeqCst)));
    BALANCE.store(0, Ordering::SeqCst);
    sampler.disable()?;

    for item in sampler.merged()? {
        if let (_, Record::Sample(sample)) = item?
            && let (Some(tid), Some(ip)) = (sample.tid(), sample.ip())
        {
            println!("thread {tid} wrote near {ip:#x}");
        }
    }
    Ok(())
}
