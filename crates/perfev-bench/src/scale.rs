//! Ten million samples of a busy four-thread process: accounted for, in order, in flat memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use perfev::events::Software;
use perfev::{Builder, Record, SampleFlag, Sampler, Target, Wake};
use perfev_testkit::page_size;

use crate::faults::Faults;
use crate::row::mib;
use crate::{Contest, Goal, Role, Row, Scale, Stopwatch, Work};

const THREADS: usize = 4;
const RING_BYTES: usize = 512 << 10;

/// The reader's CPU time for each sample, and how much the process's resident memory grew.
///
/// # Errors
///
/// Unless delivered plus lost equals the counter, and every record came in time order.
pub fn merged(scale: Scale) -> Result<Row> {
    // The first turn only warms up.
    let mut sizes = [10_000, scale.pick(10_000_000, 40_000)].into_iter();
    Contest::new("sample", 1)
        // The merge's own limit of 32 MiB, one more drain, and the rings.
        .goal(Goal::MemoryMib(40.0))
        .enter(Role::Ours, "perfev, merged", |watch| {
            sample(sizes.next().context("too many turns")?, watch)
        })
        .run()
}

fn sample(faults: usize, watch: &mut Stopwatch) -> Result<Work> {
    let mut reader = Reader::new()?;
    let mut sampler = Builder::new(Software::PAGE_FAULTS)
        .target(Target::this_process())
        .sample_period(1)
        .sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::CPU)
        .enabled(true)
        .build_sampler(RING_BYTES)?;
    let (stopper, busy) = (sampler.stopper().clone(), AtomicUsize::new(THREADS));
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                Faults::new().cause(faults / THREADS);
                if busy.fetch_sub(1, Ordering::Relaxed) == 1 {
                    stopper.stop();
                }
            });
        }
        while sampler.wait(None)? != Wake::Stopped {
            watch.time(|| reader.read(&mut sampler))?;
            reader.note_memory(faults as u64 / 2)?;
        }
        sampler.disable()?;
        watch.time(|| reader.read(&mut sampler))
    })?;
    reader.note_memory(faults as u64 / 2)?;

    let (delivered, lost) = (reader.delivered, sampler.lost()?);
    let counted = sampler.events()[0].counter().read()?;
    let summary = format!(
        "{counted} counted, {delivered} delivered, {lost} lost, {} out of order; \
         memory grew by {:.1} MiB in the first half, and by {:.1} MiB in all",
        reader.out_of_order,
        mib(reader.growth_by_half),
        mib(reader.growth),
    );
    let is_accounted_for = counted >= faults as u64 && delivered + lost == counted;
    ensure!(is_accounted_for && reader.out_of_order == 0, summary);
    eprintln!("sample-scale: {summary}");
    watch.peak_memory(reader.growth);
    Ok(Work {
        items: delivered,
        checksum: counted,
    })
}

#[derive(Default)]
struct Reader {
    delivered: u64,
    latest: u64,
    out_of_order: u64,
    resident_before: u64,
    growth_by_half: u64,
    growth: u64,
}

impl Reader {
    fn new() -> Result<Self> {
        Ok(Self {
            resident_before: resident_bytes()?,
            ..Self::default()
        })
    }

    fn read(&mut self, sampler: &mut Sampler) -> Result<()> {
        for item in sampler.merged()? {
            let (_, record) = item?;
            let time = record.time().context("a record has no time")?;
            self.out_of_order += u64::from(time < self.latest);
            self.latest = self.latest.max(time);
            self.delivered += u64::from(matches!(record, Record::Sample(_)));
        }
        Ok(())
    }

    fn note_memory(&mut self, half: u64) -> Result<()> {
        let growth = resident_bytes()?.saturating_sub(self.resident_before);
        self.growth = self.growth.max(growth);
        if self.delivered <= half {
            self.growth_by_half = self.growth;
        }
        Ok(())
    }
}

fn resident_bytes() -> Result<u64> {
    let statm = fs::read_to_string("/proc/self/statm")?;
    let pages: u64 = statm.split(' ').nth(1).context("statm is short")?.parse()?;
    Ok(pages * page_size() as u64)
}
