//! What `perfev record` costs, beside `perf record`.

use std::cell::Cell;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use perfev_data::{Order, Reader};
use perfev_record::Record;

use crate::child::{self, Job};
use crate::inputs::{self, output_of, perf_record};
use crate::{Clock, Contest, Goal, Role, Row, Scale, Stopwatch, Work};

fn perfev_record(perfev: &Path, output: &Path) -> Command {
    let mut command = Command::new(perfev);
    command
        .args(["record", "-o"])
        .arg(output)
        .stderr(Stdio::null());
    command
}

#[derive(Default)]
struct Counts {
    samples: u64,
    lost: u64,
    exits: u64,
}

/// Reads and removes a recording, so that the next one has nothing to rename.
fn take_counts(path: &Path) -> Result<Counts> {
    let mut reader = Reader::open(path)?.with_order(Order::File);
    let mut counts = Counts::default();
    while let Some(entry) = reader.next_entry()? {
        match entry.record() {
            Record::Sample(_) => counts.samples += 1,
            Record::Lost(lost) => counts.lost += lost.count(),
            Record::Exit(_) => counts.exits += 1,
            _ => {}
        }
    }
    std::fs::remove_file(path)?;
    Ok(counts)
}

/// From start to exit, around a command that does nothing.
///
/// # Errors
///
/// If perf is missing, or a recording lacks the command's exit.
pub fn start_to_exit(scale: Scale) -> Result<Row> {
    let (perfev, directory) = (inputs::perfev(scale)?, tempfile::tempdir()?);
    let path = directory.path().join("perf.data");
    let turn = |watch: &mut Stopwatch, mut recorder: Command| {
        watch.run(recorder.args(["--", "true"]))?;
        Ok(Work {
            items: 1,
            checksum: take_counts(&path)?.exits,
        })
    };
    Contest::new("run", scale.pick(15, 1))
        .clock(Clock::Wall)
        .goal(Goal::TimesPeer(10.0))
        .enter(Role::Ours, "perfev record", |watch| {
            turn(watch, perfev_record(&perfev, &path))
        })
        .enter(Role::Peer, "perf record --no-bpf-event -N", |watch| {
            turn(watch, perf_record(&path))
        })
        .run()
}

/// The recorder's own CPU time for each sample it saves. Each has its default rings, which are
/// larger in perfev, and perfev runs again with perf's. perf is spared its second pass for build ids.
///
/// # Errors
///
/// If perf is missing.
pub fn cpu_per_sample(scale: Scale) -> Result<Row> {
    let (perfev, directory) = (inputs::perfev(scale)?, tempfile::tempdir()?);
    let path = directory.path().join("perf.data");
    let faults = scale.pick(1_000_000_u64, 4_000);
    let turn = |watch: &mut Stopwatch, mut recorder: Command, tally: &Cell<(u64, u64)>| {
        let load = child::command(Job::Faults, faults.to_string())?;
        recorder.args(["-g", "-e", "page-faults", "-c", "1", "--"]);
        recorder.arg(load.get_program()).args(load.get_args());
        let mut both = Stopwatch::new(Clock::Cpu);
        let of_load =
            Duration::from_nanos(child::parse(&output_of(&mut both, &mut recorder)?)?.checksum);

        let Counts { samples, lost, .. } = take_counts(&path)?;
        ensure!(samples > 0, "nothing was sampled");
        tally.set((tally.get().0 + samples, tally.get().1 + lost));
        watch.add(
            both.elapsed
                .saturating_sub(of_load)
                .mul_f64(faults as f64 / samples as f64),
        );
        Ok(Work {
            items: faults,
            checksum: 0,
        })
    };

    let tallies = [(); 3].map(|()| Cell::default());
    let mut row = Contest::new("sample", scale.pick(5, 1))
        .goal(Goal::TimesPeer(1.0))
        .enter(Role::Ours, "perfev record", |watch| {
            turn(watch, perfev_record(&perfev, &path), &tallies[0])
        })
        .enter(Role::Peer, "perf record -B", |watch| {
            let mut perf = perf_record(&path);
            perf.arg("--no-buildid");
            turn(watch, perf, &tallies[1])
        })
        .enter(Role::Extra, "perfev record -m 512K", |watch| {
            let mut with_perfs_rings = perfev_record(&perfev, &path);
            with_perfs_rings.args(["-m", "512K"]);
            turn(watch, with_perfs_rings, &tallies[2])
        })
        .run()?;
    for (figure, (samples, lost)) in row.figures.iter_mut().zip(tallies.map(Cell::into_inner)) {
        figure.name += &format!(
            ", {:.2}% lost",
            100.0 * lost as f64 / (samples + lost) as f64
        );
    }
    Ok(row)
}
