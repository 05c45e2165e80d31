//! `perfev-core` alone: a safe descriptor and ring, with no policy and no decoding.

use perfev_core::{Attr, Reach, Ring, RingSize, Scope, sys};

fn main() -> std::io::Result<()> {
    let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
    attr.set_disabled(true).set_exclude_kernel(true);
    attr.set_sample_period(32)
        .set_sample_type(sys::PERF_SAMPLE_ADDR);
    let size = RingSize::at_least(4096).expect("a page is below the limit");
    let mut ring = Ring::open(&attr, Scope::this_thread(), None, size)?;

    ring.descriptor().enable(Reach::Event)?;
    std::hint::black_box(vec![1u8; 1 << 20]);
    ring.descriptor().disable(Reach::Event)?;

    let mut count = [0];
    ring.descriptor().read(&mut count)?;
    println!("{} page faults; every 32nd was at", count[0]);
    for record in ring.batch().records() {
        // An 8-byte header that starts with the type, then the one field asked for.
        let record = record?;
        if record.starts_with(&sys::PERF_RECORD_SAMPLE.to_ne_bytes())
            && let Some(&address) = record.last_chunk()
        {
            println!("  {:#x}", u64::from_ne_bytes(address));
        }
    }
    Ok(())
}
