//! Counts a workload, then samples it with call chains and context switches. It needs neither
//! privilege nor a PMU.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::Range;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use perfev::events::{Event, Hardware, Software};
use perfev::{Builder, Record, Result, SampleFlag, Sampler};

/// Five times: fills 1 MiB with numbers, sorts them, and sleeps.
fn workload() {
    for round in 0..5u64 {
        let scramble = |n: u64| {
            (n + round)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
        };
        let mut numbers: Vec<_> = (0..1 << 17).map(scramble).collect();
        numbers.sort_unstable();
        black_box(numbers);
        thread::sleep(Duration::from_millis(2));
    }
}

fn count() -> Result<()> {
    let mut counters = vec![
        Builder::new(Software::TASK_CLOCK).build()?,
        Builder::new(Software::PAGE_FAULTS).build()?,
    ];
    println!("Counting");
    for event in [Hardware::INSTRUCTIONS, Hardware::CPU_CYCLES] {
        match Builder::new(event).build() {
            Ok(counter) => counters.push(counter),
            Err(error) => println!("  not counted: {error}"),
        }
    }

    counters
        .iter_mut()
        .try_for_each(|counter| counter.enable())?;
    workload();
    counters
        .iter_mut()
        .try_for_each(|counter| counter.disable())?;

    for counter in &counters {
        let event = counter.event();
        let unit = if event.name() == "task-clock" {
            " (ns)"
        } else {
            ""
        };
        match counter.read() {
            Ok(count) => println!("  {count:>12}  {event}{unit}"),
            Err(error) => println!("  no exact count: {error}"),
        }
    }
    Ok(())
}

fn open_sampler(event: impl Into<Event>) -> Result<Sampler> {
    Builder::new(event)
        .sample_frequency(997)
        .sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::CALLCHAIN)
        .sample_max_stack(8)
        .context_switch(true)
        .mmap(true)
        .build_sampler(512 << 10)
}

/// A file's code in memory.
struct Code {
    addresses: Range<u64>,
    offset: u64,
    file: String,
}

fn locate(address: u64, code: &[Code]) -> Option<String> {
    let code = code.iter().find(|code| code.addresses.contains(&address))?;
    let offset = address - code.addresses.start + code.offset;
    Some(format!("{}+{offset:#x}", code.file.rsplit('/').next()?))
}

fn sample() -> Result<()> {
    println!("\nSampling");
    let mut sampler = open_sampler(Hardware::CPU_CYCLES).or_else(|error| {
        println!("  not with cycles: {}", error.reason());
        open_sampler(Software::CPU_CLOCK)
    })?;
    sampler.enable()?;
    workload();
    sampler.disable()?;

    let (mut code, mut chains) = (Vec::new(), BTreeMap::<_, u32>::new());
    let (mut samples, mut sleeps, mut preemptions) = (0, 0, 0);
    let mut first_of_its_kind = BTreeMap::new();
    for record in sampler.batch().records() {
        let record = record?;
        first_of_its_kind
            .entry(record.kind())
            .or_insert_with(|| record.to_string());
        match record {
            Record::Mmap(map) => code.push(Code {
                addresses: map.addr()..map.addr() + map.len(),
                offset: map.page_offset(),
                file: map.filename().to_string(),
            }),
            Record::Switch(switch) if switch.is_preempted() => preemptions += 1,
            Record::Switch(switch) if switch.is_out() => sleeps += 1,
            Record::Sample(sample) => {
                // A chain goes astray at the first function that keeps no frame pointer.
                let frames = sample
                    .callchain()
                    .into_iter()
                    .flat_map(|chain| chain.frames());
                let places: Vec<_> = frames.map_while(|f| locate(f.address(), &code)).collect();
                *chains.entry(places.join(" < ")).or_default() += 1;
                samples += 1;
            }
            _ => {}
        }
    }

    let (event, lost) = (sampler.events()[0].event(), sampler.lost()?);
    println!("  {samples:>12}  samples of {event}, {lost} lost");
    println!("  {sleeps:>12}  switches to sleep");
    println!("  {preemptions:>12}  preemptions");

    println!("\nThe commonest call chains (RUSTFLAGS=-Cforce-frame-pointers=yes completes them)");
    let mut chains: Vec<_> = chains.into_iter().collect();
    chains.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
    for (chain, samples) in chains.iter().take(5) {
        println!("  {samples:>12}  {chain}");
    }

    println!("\nThe first record of each kind");
    first_of_its_kind
        .values()
        .for_each(|record| println!("  {record}"));
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = count().and_then(|()| sample()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("The tour cannot go on: {}.", error.reason());
    if let Some(hint) = error.hint() {
        eprintln!("To fix that, {hint}.");
    }
    ExitCode::FAILURE
}
