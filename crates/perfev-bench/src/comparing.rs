//! What `compare` adds to each run of a program that does nothing.

use std::process::{Command, Stdio};

use crate::{Clock, Contest, Goal, Result, Role, Row, Scale, Work, inputs};

/// From start to exit, for each run of `true`. Unlike hyperfine, perfev counts events meanwhile.
///
/// # Errors
///
/// If either command is missing or fails.
pub fn run_of_true(scale: Scale) -> Result<Row> {
    let perfev = inputs::perfev(scale)?;
    let runs: u64 = scale.pick(300, 2);
    let work = Work {
        items: runs,
        checksum: 0,
    };
    let mut contest = Contest::new("run", scale.pick(15, 1))
        .clock(Clock::Wall)
        .goal(Goal::TimesPeer(1.0));
    for (role, name, program, flags) in [
        (Role::Ours, "perfev compare", perfev, "compare"),
        (
            Role::Peer,
            "hyperfine --shell=none",
            "hyperfine".into(),
            "--shell=none",
        ),
        (
            Role::Extra,
            "hyperfine, through its shell",
            "hyperfine".into(),
            "--shell=sh",
        ),
    ] {
        contest = contest.enter(role, name, move |watch| {
            let mut tool = Command::new(&program);
            tool.args([flags, "--warmup=0", &format!("--runs={runs}"), "/bin/true"]);
            watch.run(tool.stdout(Stdio::null()).stderr(Stdio::null()))?;
            Ok(work)
        });
    }
    let by_hand = |watch: &mut crate::Stopwatch| {
        let run = |_| Command::new("/bin/true").status().map(drop);
        watch.time(|| (0..runs).try_for_each(run))?;
        Ok(work)
    };
    contest.enter(Role::Floor, "spawn and wait", by_hand).run()
}
