//! `perfev report` and `perfev script` against perf's, on a file that perf made.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use crate::{Clock, Contest, Goal, Result, Role, Row, Scale, Stopwatch, Work, inputs};

/// The table of functions. Both must find the same total and the same hottest share.
pub fn report(scale: Scale) -> Result<Row> {
    let (perfev, recording) = (inputs::perfev(scale)?, inputs::recording(scale)?);
    Contest::new("run", scale.pick(15, 1))
        .clock(Clock::Wall)
        .goal(Goal::TimesPeer(5.0))
        .goal(Goal::MemoryOfPeer(0.25))
        .enter(Role::Ours, "perfev report", |watch| {
            let table = inputs::output_of(
                watch,
                Command::new(&perfev).args(["report", "-i"]).arg(&recording),
            )?;
            summarise(&table, table.split(" in total").next())
        })
        .enter(Role::Peer, "perf report", |watch| {
            let options = ["report", "--stdio", "--no-children", "-g", "none", "-i"];
            let table =
                inputs::output_of(watch, Command::new("perf").args(options).arg(&recording))?;
            summarise(
                &table,
                table.lines().find(|line| line.starts_with("# Event count")),
            )
        })
        .run()
}

fn summarise(table: &str, ends_in_total: Option<&str>) -> Result<Work> {
    let total = ends_in_total
        .and_then(|text| text.rsplit(' ').next())
        .context("no total")?;
    let hottest = table
        .split_whitespace()
        .find_map(|word| word.strip_suffix('%'))
        .context("no row")?;
    let hundredths: u64 = hottest.replace('.', "").parse()?;
    Ok(Work {
        items: 1,
        checksum: total.parse::<u64>()? * 100_000 + hundredths,
    })
}

/// Every sample as text. Both must print the same threads, times and addresses.
pub fn script(scale: Scale) -> Result<Row> {
    let (perfev, recording) = (inputs::perfev(scale)?, inputs::recording(scale)?);
    let contender = |mut command: Command| {
        command
            .args(["script", "-i"])
            .arg(&recording)
            .stderr(Stdio::null());
        let mut checked = None;
        // Reading gigabytes of text would take longer than printing them, so the first turn,
        // which is the warm-up, checks the text, and the timed turns discard it.
        move |watch: &mut Stopwatch| match checked {
            None => Ok(*checked.insert(sum_script(&mut command)?)),
            Some(work) => watch.run(command.stdout(Stdio::null())).map(|()| work),
        }
    };
    Contest::new("sample", scale.pick(3, 1))
        .clock(Clock::Wall)
        .goal(Goal::TimesPeer(30.0))
        .goal(Goal::MemoryOfPeer(0.25))
        .enter(Role::Ours, "perfev script", contender(Command::new(perfev)))
        .enter(Role::Peer, "perf script", contender(Command::new("perf")))
        .run()
}

fn sum_script(command: &mut Command) -> Result<Work> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut text = BufReader::with_capacity(1 << 16, child.stdout.take().context("no pipe")?);
    let (mut work, mut line) = (Work::default(), String::new());
    while text.read_line(&mut line)? != 0 {
        let summed = match line.strip_prefix('\t') {
            // perf 6.1 leaves inlined functions out of frame-pointer chains.
            Some(frame) if frame.ends_with("(inlined)\n") => "",
            Some(frame) => frame
                .trim_start()
                .split(' ')
                .next()
                .filter(|&address| address != "0")
                .unwrap_or_default(),
            None => line.trim_end(),
        };
        work.items += u64::from(!summed.is_empty() && !line.starts_with('\t'));
        let hash = summed.bytes().fold(0_u64, |hash, byte| {
            hash.wrapping_mul(31).wrapping_add(byte.into())
        });
        work.checksum = work.checksum.wrapping_add(hash);
        line.clear();
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(work)
}
