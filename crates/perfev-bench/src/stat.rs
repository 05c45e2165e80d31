//! From start to exit of `stat` around a program that does nothing.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::ensure;

use crate::{Clock, Contest, Goal, Result, Role, Row, Scale, Stopwatch, Work, inputs};

/// `stat -e task-clock -- true`, against perf's.
///
/// # Errors
///
/// If either command is missing, or does not report the event.
pub fn start_to_exit(scale: Scale) -> Result<Row> {
    let perfev = inputs::perfev(scale)?;
    Contest::new("run", scale.pick(101, 1))
        .clock(Clock::Wall)
        .goal(Goal::TimesPeer(5.0))
        .enter(Role::Ours, "perfev stat", |watch| {
            count_true(watch, &perfev)
        })
        .enter(Role::Peer, "perf stat", |watch| {
            count_true(watch, Path::new("perf"))
        })
        .run()
}

fn count_true(watch: &mut Stopwatch, tool: &Path) -> Result<Work> {
    let log = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(tool);
    command.args(["stat", "-e", "task-clock", "--", "true"]);
    watch.run(command.stderr(File::create(&log)?))?;
    let table = fs::read_to_string(&log)?;
    // Only an event that was counted has a metric.
    let counted = table.matches("CPUs utilized").count() as u64;
    ensure!(counted > 0, "task-clock was not counted:\n{table}");
    Ok(Work {
        items: 1,
        checksum: counted,
    })
}
