//! `--sched`: each thread's running, preempted and blocked time.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::time::Duration;

use perfev_profile::{Loss, Timeline};

use super::grid::{self, Align, Room};

const FIGURES: [&str; 12] = [
    "PID",
    "TID",
    "Running",
    "Preempted",
    "Times",
    "p99",
    "Blocked",
    "Times",
    "Min",
    "p50",
    "p99",
    "Max",
];

pub fn write(
    out: &mut dyn Write,
    mut timelines: Vec<&Timeline>,
    loss: Loss,
    room: Room,
) -> io::Result<()> {
    write!(out, "Threads: {}; times in ms; {loss}", timelines.len())?;
    match timelines
        .iter()
        .map(|timeline| timeline.gaps())
        .sum::<u64>()
    {
        0 => writeln!(out, "\n")?,
        gaps => writeln!(out, "; {gaps} spans left out for want of a switch record\n")?,
    }
    timelines.sort_by_key(|timeline| Reverse(timeline.running()));
    let mut columns = FIGURES.map(|title| (title, Align::Right)).to_vec();
    columns.push(("Thread", Align::Left));
    grid::write(out, &columns, timelines.into_iter().map(row), room)
}

fn row(timeline: &Timeline) -> Vec<String> {
    let (thread, preempted, blocked) =
        (timeline.thread(), timeline.preempted(), timeline.blocked());
    let time = |time: Option<Duration>| time.map_or_else(|| "-".to_owned(), grid::milliseconds);
    vec![
        thread.pid().to_string(),
        thread.tid().to_string(),
        grid::milliseconds(timeline.running()),
        grid::milliseconds(preempted.total()),
        preempted.count().to_string(),
        time(preempted.percentile(99.0)),
        grid::milliseconds(blocked.total()),
        blocked.count().to_string(),
        time(blocked.min()),
        time(blocked.percentile(50.0)),
        time(blocked.percentile(99.0)),
        time(blocked.max()),
        match timeline.still_waiting() {
            Some(time) => format!(
                "{} (still waiting, for {})",
                thread.name(),
                grid::milliseconds(time)
            ),
            None => thread.name().to_owned(),
        },
    ]
}
