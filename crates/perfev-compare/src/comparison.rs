//! The subjects, the options, and the rounds of runs.

use std::fmt;
use std::hint::black_box;
use std::ops::ControlFlow;
use std::process::Command;
use std::time::{Duration, Instant};

use perfev::events::EventList;

use crate::judge::{Judge, USUAL_EVENTS};
use crate::machine::Machine;
use crate::subjects::{Events, Subject, Work};
use crate::{Baseline, Findings, MaxIncrease, Result, invalid};

/// Closures or commands to measure, and what to hold them against.
///
/// The reference is the first subject, or with a [`Baseline`] each subject's stored results. Every
/// round runs each subject once, in a random order, until the answer is clear.
///
/// ```
/// use perfev_compare::{CommandLine, Comparison};
/// # perfev_testkit::require!(PerfEvents, Tool("ls"));
///
/// let (old, new): (CommandLine, CommandLine) = ("ls".parse()?, "ls -l".parse()?);
/// let findings = Comparison::new()
///     .command("old", || old.to_command())
///     .command("new", || new.to_command())
///     .max_increase("10%".parse()?)
///     .run()?;
/// println!("{findings}");
/// findings.regressions().for_each(|row| eprintln!("{row}"));
/// # Ok::<(), perfev::Error>(())
/// ```
#[must_use = "a comparison measures nothing until `run` is called"]
pub struct Comparison<'a> {
    pub(crate) subjects: Vec<(String, Work<'a>)>,
    events: Option<EventList>,
    pub(crate) limits: MaxIncrease,
    baseline: Option<Baseline>,
    skips_unavailable: bool,
    accepts_other_machines: bool,
    is_for_baseline: bool,
    /// Whether nobody will see the quantities that have no limit.
    pub(crate) is_assertion: bool,
    warm_up: u32,
    least_runs: u32,
    most_runs: u32,
    time_limit: Duration,
}

/// The run that is about to start, for [`Comparison::run_with`].
#[derive(Clone, Copy, Debug)]
pub struct NextRun<'a> {
    subject: &'a str,
    round: u32,
}

impl NextRun<'_> {
    /// The subject's name.
    #[must_use]
    pub fn subject(&self) -> &str {
        self.subject
    }

    /// The round's number from 1, or 0 while warming up.
    #[must_use]
    pub fn round(&self) -> u32 {
        self.round
    }
}

impl Default for Comparison<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Comparison<'a> {
    /// The most runs of one subject, whose values are all kept.
    pub const MAX_RUNS: u32 = 1_000_000;

    /// One round to warm up, then 10 to 1,000, for up to 10 seconds.
    pub fn new() -> Self {
        Self {
            subjects: Vec::new(),
            events: None,
            limits: MaxIncrease::default(),
            baseline: None,
            skips_unavailable: false,
            accepts_other_machines: false,
            is_for_baseline: false,
            is_assertion: false,
            warm_up: 1,
            least_runs: 10,
            most_runs: 1000,
            time_limit: Duration::from_secs(10),
        }
    }

    /// Adds a closure. It runs on this thread, and counts with the threads and processes that it
    /// starts, and with dropping its result. What an empty closure counts is taken off.
    pub fn closure<T>(mut self, name: impl Into<String>, mut work: impl FnMut() -> T + 'a) -> Self {
        let work = Work::Closure(Box::new(move || drop(black_box(work()))));
        self.subjects.push((name.into(), work));
        self
    }

    /// Adds a command, which `make` gives anew for each run. It counts from its `exec`, with its
    /// threads and children. Nothing reads a piped output.
    pub fn command(mut self, name: impl Into<String>, make: impl FnMut() -> Command + 'a) -> Self {
        self.subjects
            .push((name.into(), Work::Command(Box::new(make))));
        self
    }

    /// Sets what is counted, in user mode unless an event says otherwise.
    ///
    /// The default is `task-clock`, `page-faults`, `instructions` and `cycles`. A bare limit is then
    /// for page faults and instructions, as far as the machine and the baseline have them.
    pub fn events(mut self, events: EventList) -> Self {
        self.events = Some(events);
        self
    }

    /// Sets the limits. Runs then stop as soon as those are decided.
    pub fn max_increase(mut self, limits: MaxIncrease) -> Self {
        self.limits = limits;
        self
    }

    /// Holds each subject against the stored results of the same name.
    pub fn baseline(mut self, baseline: Baseline) -> Self {
        self.baseline = Some(baseline);
        self
    }

    /// Where this machine or user cannot count an event that has a limit, leaves a
    /// [note](Findings::notes) instead of failing. At least one limit must remain.
    pub fn skip_unavailable(mut self) -> Self {
        self.skips_unavailable = true;
        self
    }

    /// Where the baseline has nothing for this kind of machine, takes another's results and says so
    /// in a [note](Findings::notes). Otherwise that is an error.
    pub fn accept_other_machines(mut self) -> Self {
        self.accepts_other_machines = true;
        self
    }

    /// Goes on until the counts are precise enough to be [saved](Findings::save): to a quarter of
    /// their limit, or else to 0.25%.
    pub fn for_baseline(mut self) -> Self {
        self.is_for_baseline = true;
        self
    }

    /// Sets the number of rounds that come first and are not measured.
    pub fn warm_up(mut self, rounds: u32) -> Self {
        self.warm_up = rounds;
        self
    }

    /// Sets the least and the most runs of each subject, from 2 to [`MAX_RUNS`](Self::MAX_RUNS).
    pub fn runs(mut self, least: u32, most: u32) -> Self {
        (self.least_runs, self.most_runs) = (least, most);
        self
    }

    /// Sets the time after which no round starts, once the least runs are done.
    pub fn time_limit(mut self, time: Duration) -> Self {
        self.time_limit = time;
        self
    }

    /// Measures. A regression is no error: see [`Findings::regressions`].
    ///
    /// # Errors
    ///
    /// If a command fails; if the baseline lacks a subject, or is another machine's; and if a
    /// quantity with a limit is unavailable, estimated or missing from the baseline.
    pub fn run(self) -> Result<Findings> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// Like [`run`](Self::run), and calls `before_each` before every run, unmeasured. It can show
    /// progress or prepare the run, and by breaking get the findings so far.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_with(
        mut self,
        mut before_each: impl FnMut(NextRun<'_>) -> ControlFlow<()>,
    ) -> Result<Findings> {
        self.check()?;
        let judge = self.judge()?;
        let mut events = Events::probe(match self.events.take() {
            Some(events) => events,
            None => USUAL_EVENTS.parse().map_err(perfev::Error::from)?,
        })?;
        let subjects = self.subjects.drain(..);
        let mut subjects: Vec<_> = subjects
            .map(|(name, work)| Subject::new(name, work, &events))
            .collect();
        for subject in &subjects {
            let names: Vec<_> = subject.series.iter().map(|each| &*each.name).collect();
            self.limits.check_names(&names)?;
        }
        judge.findings(&subjects)?;

        let mut order: Vec<_> = (0..subjects.len()).collect();
        let mut random = fastrand::Rng::new();
        let rounds = std::iter::repeat_n(0, self.warm_up as usize).chain(1..=self.most_runs);
        // Each look is a chance of a wrong verdict, so they come at doubling distances.
        let mut next_look = self.least_runs;
        let start = Instant::now();
        'rounds: for round in rounds {
            random.shuffle(&mut order);
            // All start in the same way within a round, since it shows in their time.
            let forks = subjects.iter().any(Subject::wants_fork);
            for &index in &order {
                let subject = &mut subjects[index];
                let next = NextRun {
                    subject: &subject.name,
                    round,
                };
                if before_each(next).is_break() {
                    break 'rounds;
                }
                if let Err(error) = subject.run(&mut events, forks) {
                    return Err(error.after(judge.findings(&subjects).ok()));
                }
                if round == 0 {
                    subject.end_warm_up();
                }
            }
            if round >= self.least_runs && start.elapsed() >= self.time_limit {
                break;
            }
            if round == next_look {
                if judge.is_clear(&judge.findings(&subjects)?) {
                    break;
                }
                next_look *= 2;
            }
        }
        judge.findings(&subjects).map(Findings::with_doubts)
    }

    fn check(&self) -> perfev::Result<()> {
        let names: Vec<_> = self.subjects.iter().map(|(name, _)| name).collect();
        let (least, most) = (self.least_runs, self.most_runs);
        let has_reference = self.baseline.is_some() || self.is_for_baseline || names.len() > 1;
        if names.is_empty() {
            Err(invalid(
                "there is nothing to measure",
                "add a command or a closure",
            ))
        } else if let Some(index) = (0..names.len()).find(|&i| names[..i].contains(&names[i])) {
            let cause = format!("two subjects are named {:?}", names[index]);
            Err(invalid(cause, "give each a name of its own"))
        } else if least < 2 || least > most || most > Self::MAX_RUNS {
            let cause = format!("the runs cannot be from {least} to {most}");
            Err(invalid(
                cause,
                format!("stay between 2 and {}", Self::MAX_RUNS),
            ))
        } else if !self.limits.is_empty() && !has_reference {
            let cause = "there is a limit, and nothing to compare with";
            Err(invalid(cause, "add a baseline, or a second subject"))
        } else {
            Ok(())
        }
    }

    fn judge(&self) -> Result<Judge> {
        let machine = Machine::this();
        let mut notes = Vec::new();
        let find_all = |baseline: &Baseline| {
            let find = |(name, _): &(String, _)| {
                let (quantities, note) =
                    baseline.find(name, &machine, self.accepts_other_machines)?;
                notes.extend(note);
                Ok(quantities)
            };
            self.subjects.iter().map(find).collect::<Result<_>>()
        };
        Ok(Judge {
            stored: self.baseline.as_ref().map(find_all).transpose()?,
            machine,
            limits: self.limits.clone(),
            has_usual_events: self.events.is_none(),
            skips_unavailable: self.skips_unavailable,
            is_for_baseline: self.is_for_baseline,
            is_assertion: self.is_assertion,
            notes,
        })
    }
}

impl fmt::Debug for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.subjects.iter().map(|(name, _)| name).collect();
        f.debug_struct("Comparison")
            .field("subjects", &names)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
