//! Reading perf.data.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};
use linux_perf_data::linux_perf_event_reader::EventRecord;
use linux_perf_data::{PerfFileReader, PerfFileRecord};
use perfev_data::{Order, Reader, Writer};
use perfev_record::{RawRecord, Record};

use crate::child::{self, Job};
use crate::inputs::{self, output_of};
use crate::{Clock, Contest, Goal, Role, Row, Scale, Stopwatch, Work};

const MEMORY_GOAL: Goal = Goal::MemoryMib(16.0);

/// Sums every field of every sample.
///
/// # Errors
///
/// If the recording is damaged.
pub fn read_ours(mut reader: Reader<impl Read>) -> Result<Work> {
    let mut work = Work::default();
    while let Some(entry) = reader.next_entry()? {
        if let Record::Sample(sample) = entry.record() {
            crate::decode::ours::add_fixed_fields(&mut work, &sample);
            work.all(sample.callchain().into_iter().flatten());
        }
    }
    Ok(work)
}

/// As [`read_ours`], with linux-perf-data.
///
/// # Errors
///
/// If it cannot read the recording.
pub fn read_peer(path: &Path) -> Result<Work> {
    let mut start = [0; 16];
    File::open(path)?.read_exact(&mut start)?;
    let source = BufReader::with_capacity(128 << 10, File::open(path)?);
    let PerfFileReader {
        mut perf_file,
        mut record_iter,
    } = match perfev_data::Mode::detect(&start) {
        Some(perfev_data::Mode::Pipe) => PerfFileReader::parse_pipe(source)?,
        _ => PerfFileReader::parse_file(source)?,
    };
    let mut work = Work::default();
    while let Some(record) = record_iter.next_record(&mut perf_file)? {
        if let PerfFileRecord::EventRecord { record, .. } = record
            && let EventRecord::Sample(sample) = record.parse()?
        {
            crate::decode::event_reader::add_sample::<true>(&mut work, &sample);
        }
    }
    Ok(work)
}

fn run_job(watch: &mut Stopwatch, job: Job, path: &Path) -> Result<Work> {
    child::parse(&output_of(watch, &mut child::command(job, path)?)?)
}

/// Every sample of a large file, in time order.
///
/// # Errors
///
/// If perf is missing, or the readers disagree.
pub fn time_order(scale: Scale) -> Result<Row> {
    let path = inputs::recording(scale)?;
    Contest::new("sample", scale.pick(15, 1))
        .goal(Goal::TimesPeer(2.5))
        .goal(MEMORY_GOAL)
        .enter(Role::Ours, "perfev-data", |watch| {
            run_job(watch, Job::ReadOurs, &path)
        })
        .enter(Role::Peer, "linux-perf-data 0.13.0", |watch| {
            run_job(watch, Job::ReadPeer, &path)
        })
        .run()
}

/// The same file ten times over in one stream, beside ten streams of it once.
///
/// # Errors
///
/// If perf is missing.
pub fn tenfold(scale: Scale) -> Result<Row> {
    let path = inputs::recording(scale)?;
    Contest::new("sample", 1)
        .goal(MEMORY_GOAL)
        .enter(Role::Ours, "perfev-data, ten times the file", |watch| {
            read_replay(watch, &path, 0..10)
        })
        .enter(Role::Extra, "perfev-data, the file", |watch| {
            (0..10).try_fold(Work::default(), |mut sum, pass| {
                let work = read_replay(watch, &path, pass..pass + 1)?;
                sum.items += work.items;
                sum.add(work.checksum);
                Ok(sum)
            })
        })
        .run()
}

fn read_replay(watch: &mut Stopwatch, path: &Path, passes: Range<u64>) -> Result<Work> {
    let (stream, sink) = io::pipe()?;
    thread::scope(|scope| {
        let replay = scope.spawn(|| replay(path, passes, sink));
        let printed = output_of(
            watch,
            child::command(Job::ReadOurs, "/dev/stdin")?.stdin(stream),
        )?;
        replay.join().ok().context("the replay panicked")??;
        child::parse(&printed)
    })
}

/// Streams the samples and rounds of `path`, each pass an hour after the one before.
fn replay(path: &Path, passes: Range<u64>, sink: impl Write) -> Result<()> {
    const HOUR: u64 = 3_600_000_000_000;
    /// After the header, the address and the task.
    const TIME: Range<usize> = 24..32;

    let mut writer = Writer::pipe(sink, Reader::open(path)?.metadata().clone())?;
    let mut moved = Vec::new();
    for pass in passes {
        let mut reader = Reader::open(path)?.with_order(Order::File);
        while let Some(entry) = reader.next_entry()? {
            let raw = entry.record().raw();
            if let Record::Sample(sample) = entry.record() {
                let time = sample.time().unwrap_or(0);
                raw.bytes().clone_into(&mut moved);
                ensure!(moved[TIME] == time.to_ne_bytes(), "the time lies elsewhere");
                moved[TIME].copy_from_slice(&(time + pass * HOUR).to_ne_bytes());
                writer.write(RawRecord::new(&moved, raw.endian())?)?;
            } else if raw.kind() == perfev_data::kind::FINISHED_ROUND {
                writer.finish_round()?;
            }
        }
    }
    writer.finish()?;
    Ok(())
}

/// Counting a large file's records from the command line.
///
/// # Errors
///
/// If perf is missing, or the counts differ.
pub fn dump_stats(scale: Scale) -> Result<Row> {
    let (perfev, path) = (inputs::perfev(scale)?, inputs::recording(scale)?);
    let count_samples = |watch: &mut Stopwatch, program: &Path, command: &str| {
        let text = output_of(
            watch,
            Command::new(program)
                .args([command, "--stats", "-i"])
                .arg(&path),
        )?;
        let line = text
            .lines()
            .find(|line| line.split(' ').any(|word| word == "SAMPLE"))
            .context("no samples")?;
        let count = line.split_whitespace().find_map(|word| word.parse().ok());
        Ok(Work {
            items: 1,
            checksum: count.context("no count")?,
        })
    };
    Contest::new("run", scale.pick(15, 1))
        .clock(Clock::Wall)
        .goal(Goal::TimesPeer(1.5))
        .enter(Role::Ours, "perfev dump --stats", |watch| {
            count_samples(watch, &perfev, "dump")
        })
        .enter(Role::Peer, "perf report --stats", |watch| {
            count_samples(watch, "perf".as_ref(), "report")
        })
        .run()
}
