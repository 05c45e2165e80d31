//! Prints each CPU's instructions per second: `per_cpu [PID|all] [SECONDS]`.
//!
//! Without a pid it watches everything, which needs `perf_event_paranoid` 0 or `CAP_PERFMON`.

use std::error::Error;
use std::time::Duration;

use perfev::events::Hardware;
use perfev::{Builder, CpuSet, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let target = match arguments.next().filter(|pid| pid != "all") {
        Some(pid) => Target::process(pid.parse()?).on(CpuSet::online()?),
        None => Target::system(),
    };
    let seconds = arguments
        .next()
        .map_or(Ok(u64::MAX), |seconds| seconds.parse())?;
    let counter = Builder::new(Hardware::INSTRUCTIONS)
        .target(target)
        .enabled(true)
        .build()?;
    counter
        .caveats()
        .iter()
        .for_each(|caveat| eprintln!("note: {caveat}"));

    let mut earlier = counter.snapshot()?;
    for _ in 0..seconds {
        std::thread::sleep(Duration::from_secs(1));
        let now = counter.snapshot()?;
        let elapsed = (now.taken_at() - earlier.taken_at()).as_secs_f64();
        for (cpu, part) in now.per_cpu()? {
            let reading = part.since(&earlier)?;
            let mark = if reading.is_exact() {
                ""
            } else {
                " (estimated)"
            };
            match reading.scaled() {
                Some(count) => println!(
                    "CPU {cpu}: {:.0} instructions/s{mark}",
                    count as f64 / elapsed
                ),
                None => println!("CPU {cpu}: not counted"),
            }
        }
        earlier = now;
    }
    Ok(())
}
