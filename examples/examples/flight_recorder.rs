//! Records all the time without reading, and looks back only when a request was slow.

use std::thread;
use std::time::{Duration, Instant};

use perfev::{Builder, SampleFlag, events::Software};

fn serve(request: u32) {
    thread::sleep(Duration::from_micros(if request == 300 {
        50_000
    } else {
        10
    }));
}

fn main() -> perfev::Result<()> {
    let mut recorder = Builder::new(Software::DUMMY)
        .context_switch(true)
        .sample(SampleFlag::TIME | SampleFlag::CPU)
        .enabled(true)
        .build_flight_recorder(4096)?;

    for request in 0..400 {
        let began = Instant::now();
        serve(request);
        let took = began.elapsed();
        if took > Duration::from_millis(40) {
            let recording = recorder.snapshot()?;
            println!(
                "request {request} took {took:.0?}; the last of {} records:",
                recording.len()
            );
            for item in recording.records().skip(recording.len().saturating_sub(4)) {
                println!("  {}", item?.1);
            }
        }
    }
    Ok(())
}
