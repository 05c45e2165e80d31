//! Shows when this thread left its CPU, why, and for how long. It needs no privilege.

use std::thread;
use std::time::Duration;

use perfev::{Builder, Record, SampleFlag, events::Software};

fn main() -> perfev::Result<()> {
    let mut sampler = Builder::new(Software::DUMMY)
        .context_switch(true)
        .sample(SampleFlag::TIME)
        .build_sampler(64 << 10)?;
    sampler.enable()?;
    for milliseconds in [5, 10, 20] {
        thread::sleep(Duration::from_millis(milliseconds));
    }
    sampler.disable()?;

    let mut left = None;
    for record in sampler.batch().records() {
        let Record::Switch(switch) = record? else {
            continue;
        };
        let time = Duration::from_nanos(switch.time().expect("TIME was asked for"));
        if switch.is_out() {
            let why = if switch.is_preempted() {
                "preempted"
            } else {
                "asleep"
            };
            left = Some((time, why));
        } else if let Some((since, why)) = left.take() {
            println!("{why} for {:.1?}", time.saturating_sub(since));
        }
    }
    Ok(())
}
