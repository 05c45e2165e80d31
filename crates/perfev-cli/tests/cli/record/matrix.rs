//! Generated cases: both tools record one workload, and both read each recording.
//!
//! `PERFEV_CASES=FROM..TO` runs other cases than the first few.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::process::{Command, Stdio};

use perfev_testkit::{Need, needs_met, require};

use super::workload::{Costs, costs, expected, with_faulter};
use crate::recordings::Scratch;
use crate::support::{Outcome, PERFEV, run, succeed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tool {
    Perfev,
    Perf,
    NewerPerf,
}

impl Tool {
    fn command(self, scratch: &Scratch) -> Command {
        let mut command = match self {
            Self::Perfev => Command::new(PERFEV),
            Self::Perf => Command::new("perf"),
            Self::NewerPerf => perfev_testkit::newer_perf(),
        };
        command
            .current_dir(scratch.path(""))
            .env("HOME", scratch.path(""))
            .stdin(Stdio::null());
        command
    }
}

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        choices[((mixed ^ (mixed >> 31)) % choices.len() as u64) as usize]
    }
}

#[derive(Debug)]
struct Case {
    options: String,
    /// `-p`, `-t`, or nothing for a command.
    attach: &'static str,
    work: &'static str,
    is_piped: bool,
    expected: Costs,
}

impl Case {
    fn generate(dice: &mut Dice) -> Self {
        let (events, is_read) = dice.pick(&[
            ("A", false),
            ("B", false),
            ("A,B", false),
            ("{A,B}", false),
            ("{B,A},major-faults:u", false),
            ("{A,B}:S", true),
            ("{A}:S", true),
        ]);
        let (call_graph, frames) = dice.pick(&[
            ("", 1),
            ("-g", 3),
            ("--call-graph fp,2", 2),
            ("--call-graph dwarf", 3),
            ("--call-graph dwarf,1024", 3),
        ]);
        // perf 6.1 takes the counts of several threads for those of one.
        let work = if is_read {
            "alone"
        } else {
            dice.pick(&["alone", "thread", "fork"])
        };
        // A period that divides each function's faults gives exact sums, while one task has the event.
        let period = if work == "alone" {
            dice.pick(&[1, 4, 10])
        } else {
            1
        };
        let (mut events, mut all) = (events.to_owned(), Costs::new());
        for (letter, event) in [('A', "page-faults"), ('B', "minor-faults")] {
            let (typed, name) = match dice.pick(&[":u", ":uH", ":uI", "name"]) {
                "name" => (format!("{event}/name=my{event}/u"), format!("my{event}")),
                modifiers => (format!("{event}{modifiers}"), format!("{event}{modifiers}")),
            };
            if events.contains(letter) {
                events = events.replace(letter, &typed);
                all.extend(expected(&name, frames));
            }
        }
        // A member's count since the last sample also holds faults from outside the function.
        let period = if is_read { 1 } else { period };
        let extra = dice.pick(&[
            "",
            "",
            "-z",
            "--sample-cpu",
            "-k monotonic",
            "--switch-events",
            "-z -s",
        ]);
        let inherit = if is_read { "--no-inherit" } else { "" };
        Self {
            options: format!("-m 8M -e {events} -c {period} {call_graph} {extra} {inherit}"),
            attach: dice.pick(&["", "", "-p", "-t"]),
            work,
            is_piped: dice.pick(&[false, true]),
            expected: all,
        }
    }

    fn record(&self, tool: Tool, scratch: &Scratch) {
        let mut recorder = tool.command(scratch);
        recorder.arg("record").args(self.options.split_whitespace());
        if tool != Tool::Perfev {
            recorder.args(["--no-bpf-event", "-B", "-N"]);
            // perf follows a thread's children only when asked.
            recorder.args((self.attach == "-t" && self.work != "alone").then_some("--inherit"));
        }
        _ = fs::remove_file(scratch.path("perf.data"));
        if !self.is_piped {
            recorder.args(["-o", "perf.data"]);
        } else {
            recorder
                .args(["-o", "-"])
                .stdout(File::create(scratch.path("perf.data")).unwrap());
        }
        if self.attach.is_empty() {
            succeed(recorder.args(["--", "./faulter", self.work]));
            return;
        }
        let mut target = Command::new(scratch.path("faulter"));
        target
            .args([self.work, "wait"])
            .current_dir(scratch.path(""));
        let mut target = target.stdout(Stdio::piped()).spawn().unwrap();
        target.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        recorder.args([
            self.attach,
            &target.id().to_string(),
            "--",
            "sh",
            "-c",
            ": >go; cat done",
        ]);
        let outcome = run(&mut recorder);
        _ = target.kill();
        target.wait().unwrap();
        // The target can end before the command, which perf then ends with a signal.
        assert!(
            outcome.code.is_none_or(|code| code == 0),
            "{self:?}: {outcome:?}"
        );
    }

    fn read(&self, tool: Tool, scratch: &Scratch) -> Outcome {
        let mut reader = tool.command(scratch);
        reader.args(["script", "--no-inline", "-i"]);
        match self.is_piped {
            true => reader
                .arg("-")
                .stdin(File::open(scratch.path("perf.data")).unwrap()),
            false => reader.arg("perf.data"),
        };
        run(&mut reader)
    }
}

fn chosen_cases() -> Range<u64> {
    let text = std::env::var("PERFEV_CASES").unwrap_or("0..12".into());
    let (from, to) = text.split_once("..").expect("PERFEV_CASES=FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn both_tools_read_the_same_known_faults_from_both_tools_recordings() {
    // Only root may lock rings that hold every stack of a run.
    require!(PerfEvents, Root, Tool("gcc"), Tool("perf"), Tool("mkfifo"));
    let mut perfs = vec![Tool::Perf];
    perfs.extend(needs_met(&[Need::NewerPerf]).then_some(Tool::NewerPerf));
    let scratch = with_faulter();
    succeed(
        Command::new("mkfifo")
            .args(["go", "done"])
            .current_dir(scratch.path("")),
    );
    let cpus = perfev_testkit::allowed_cpus();

    let mut wrong = Vec::new();
    for seed in chosen_cases() {
        // Each CPU's event counts its period off by itself.
        perfev_testkit::pin_to_cpu(cpus[seed as usize % cpus.len()]);
        let mut dice = Dice(seed);
        let (case, perf) = (Case::generate(&mut dice), dice.pick(&perfs));
        for (recorder, others) in [(Tool::Perfev, &perfs[..]), (perf, &[perf])] {
            case.record(recorder, &scratch);
            for &reader in [Tool::Perfev].iter().chain(others) {
                let outcome = case.read(reader, &scratch);
                let (found, said) = (costs(&outcome.stdout), outcome.stderr);
                let is_quiet =
                    recorder != Tool::Perfev || reader == Tool::Perfev || said.is_empty();
                if found != case.expected || !is_quiet {
                    wrong.push(format!(
                        "{seed}: {recorder:?}, read by {reader:?}: {case:?}\n  {found:?} {said}"
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
