//! What a vendor's event name adds to the start of `stat`.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::ensure;

use crate::{Clock, Contest, Goal, Result, Role, Row, Scale, Stopwatch, Work, inputs};

/// `stat -- true` with `br_misp_retired.all_branches`, against the same with `branch-misses`. The
/// CPU is taken for a Sapphire Rapids, whose table is among the largest.
///
/// # Errors
///
/// If the command is missing, or does not report the events.
pub fn vendor_name(scale: Scale) -> Result<Row> {
    let perfev = inputs::perfev(scale)?;
    Contest::new("run", scale.pick(301, 1))
        .clock(Clock::Wall)
        .goal(Goal::WithinFloor(1.3))
        .enter(Role::Ours, "a vendor's name", |watch| {
            count_true(watch, &perfev, "br_misp_retired.all_branches")
        })
        .enter(Role::Floor, "a generic name", |watch| {
            count_true(watch, &perfev, "branch-misses")
        })
        .run()
}

fn count_true(watch: &mut Stopwatch, perfev: &Path, event: &str) -> Result<Work> {
    let log = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(perfev);
    command.env("PERFEV_CPUID", "GenuineIntel-6-8F-8");
    command.args(["stat", "-x,", "-e", "task-clock", "-e", event, "--", "true"]);
    watch.run(command.stderr(File::create(&log)?))?;
    let rows = fs::read_to_string(&log)?;
    ensure!(rows.contains(event), "{event} is missing:\n{rows}");
    Ok(Work {
        items: 1,
        checksum: rows.lines().count() as u64,
    })
}
