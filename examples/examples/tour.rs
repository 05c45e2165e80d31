//! Measures a small workload: what it counted, which function was hot, and on a PMU why. It needs
//! neither privilege nor a PMU.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::process::ExitCode;
use std::{cmp, env, fs};

use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};
use perfev::events::{Event, Hardware, Software};
use perfev::{Builder, CounterSet, Record, SampleFlag, Sampler, Target};
use perfev_metrics::TopDown;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SLOTS: usize = 1 << 21;

/// Each slot names another, far away.
#[inline(never)]
fn link_slots() -> Vec<u32> {
    let next = |slot: u32| slot.wrapping_mul(1_664_525).wrapping_add(1) % SLOTS as u32;
    (0..SLOTS as u32).map(next).collect()
}

/// Every step waits for memory.
#[inline(never)]
fn follow_links(links: &[u32]) -> u32 {
    let (mut slot, mut steps) = (0, 0);
    while steps < SLOTS {
        (slot, steps) = (links[slot as usize], steps + 1);
    }
    slot
}

fn workload() {
    black_box(follow_links(&black_box(link_slots())));
}

fn count() -> Result<()> {
    let events = "task-clock,page-faults,cycles,instructions,cache-misses".parse()?;
    let mut set = CounterSet::open_available(&events, &Target::this_thread())?;
    let ((), counts) = set.measure(workload)?;
    // Without any count there is nothing to show, and the first event knows why.
    counts
        .iter()
        .take(1)
        .try_for_each(|first| first.reading().map(drop))?;
    println!("What was counted\n{counts}");
    Ok(())
}

fn open_sampler(event: impl Into<Event>) -> perfev::Result<Sampler> {
    let mut builder = Builder::new(event);
    builder
        .sample_frequency(997)
        .sample(SampleFlag::IP)
        .mmap(true);
    builder.build_sampler(256 << 10)
}

/// The function at an offset in this program's file. `perfev-profile` does this for any code.
fn function_at(program: &object::File<'_>, offset: u64) -> Option<String> {
    let address = program.segments().find_map(|segment| {
        let (start, len) = segment.file_range();
        let inside = offset.checked_sub(start).filter(|&inside| inside < len)?;
        Some(segment.address() + inside)
    })?;
    let mut functions = program
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text);
    let function = functions.find(|f| (f.address()..f.address() + f.size()).contains(&address))?;
    Some(format!(
        "{:#}",
        rustc_demangle::demangle(function.name().ok()?)
    ))
}

fn sample() -> Result<()> {
    let mut sampler =
        open_sampler(Hardware::CPU_CYCLES).or_else(|_| open_sampler(Software::CPU_CLOCK))?;
    sampler.enable()?;
    workload();
    sampler.disable()?;

    let bytes = fs::read("/proc/self/exe")?;
    let (program, own_path) = (object::File::parse(&*bytes)?, env::current_exe()?);
    let (mut own_code, mut hits) = (Vec::new(), BTreeMap::<String, u32>::new());
    for record in sampler.batch().records() {
        match record? {
            Record::Mmap(map) if own_path.as_os_str() == &*map.filename().to_string() => {
                own_code.push((map.addr()..map.addr() + map.len(), map.page_offset()));
            }
            Record::Sample(sample) => {
                let name = sample.ip().and_then(|ip| {
                    let (code, offset) = own_code.iter().find(|(code, _)| code.contains(&ip))?;
                    function_at(&program, ip - code.start + offset)
                });
                *hits
                    .entry(name.unwrap_or("[libraries]".into()))
                    .or_default() += 1;
            }
            _ => {}
        }
    }

    let (total, event) = (hits.values().sum::<u32>(), sampler.events()[0].event());
    println!(
        "\nWhich function was hot ({total} samples of {event}, {} lost)",
        sampler.lost()?
    );
    let mut hits = Vec::from_iter(hits);
    hits.sort_by_key(|&(_, samples)| cmp::Reverse(samples));
    for (function, samples) in hits.iter().take(5) {
        println!(
            "{:>14.1}%  {function}",
            100.0 * f64::from(*samples) / f64::from(total)
        );
    }
    Ok(())
}

fn explain() -> Result<()> {
    println!("\nWhy follow_links is slow");
    let links = link_slots();
    match TopDown::open(&Target::this_thread()) {
        Ok(mut topdown) => println!("{}", topdown.measure(|| black_box(follow_links(&links)))?.1),
        Err(error) => println!("  This machine cannot tell: {error}"),
    }
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = count().and_then(|()| sample()).and_then(|()| explain()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("The tour cannot go on: {error}");
    ExitCode::FAILURE
}
