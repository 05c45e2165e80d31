//! Known work, counted in every way that perfev counts, beside what should come out.

mod hardware;
mod software;

use std::{fmt, panic, thread};

use crate::Error;
use crate::host::Host;

/// How a [`Trial`] came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The count is within the tolerance.
    Right,
    /// The count is beyond it.
    Wrong,
    /// There is no count to judge; [`Trial::reason`] says why.
    Skipped,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Right => "right",
            Self::Wrong => "WRONG",
            Self::Skipped => "skipped",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Figures {
    expected: u64,
    measured: u64,
    tolerance: u64,
}

impl Figures {
    fn within(percent: u64, expected: u64, measured: u64) -> Self {
        Self {
            expected,
            measured,
            tolerance: expected * percent / 100,
        }
    }

    /// Those of the count that is furthest from `expected`.
    fn worst(percent: u64, expected: u64, counts: impl IntoIterator<Item = u64>) -> Self {
        let worst = counts
            .into_iter()
            .max_by_key(|count| count.abs_diff(expected));
        Self::within(percent, expected, worst.unwrap_or(0))
    }
}

/// Why a trial has no figures.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Obstacle(String);

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self(error.reason().to_owned())
    }
}

impl From<std::io::Error> for Obstacle {
    fn from(error: std::io::Error) -> Self {
        Self(format!("the work could not be done: {error}"))
    }
}

type Attempt = Result<Figures, Obstacle>;

/// One workload of a [`Verification`], measured in one way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    name: &'static str,
    pmu: Option<String>,
    attempt: Attempt,
}

impl Trial {
    /// What was tried. Names are stable; [`Verification`] lists them.
    #[must_use]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// On a hybrid CPU, the PMU of the kind of core that it ran on.
    #[must_use]
    pub fn pmu(&self) -> Option<&str> {
        self.pmu.as_deref()
    }

    /// How it came out.
    #[must_use]
    pub fn outcome(&self) -> Outcome {
        match &self.attempt {
            Ok(it) if it.measured.abs_diff(it.expected) <= it.tolerance => Outcome::Right,
            Ok(_) => Outcome::Wrong,
            Err(_) => Outcome::Skipped,
        }
    }

    /// The count that the work is known to cause, unless the trial was skipped.
    #[must_use]
    pub fn expected(&self) -> Option<u64> {
        Some(self.attempt.as_ref().ok()?.expected)
    }

    /// The count that perfev gave, unless the trial was skipped.
    #[must_use]
    pub fn measured(&self) -> Option<u64> {
        Some(self.attempt.as_ref().ok()?.measured)
    }

    /// How far the two may differ, unless the trial was skipped.
    #[must_use]
    pub fn tolerance(&self) -> Option<u64> {
        Some(self.attempt.as_ref().ok()?.tolerance)
    }

    /// Why it was skipped.
    #[must_use]
    pub fn reason(&self) -> Option<&str> {
        Some(&self.attempt.as_ref().err()?.0)
    }
}

/// Whether this machine counts right. It prints as a table, and with the `serde` feature it
/// serialises. Needs the feature `verify`.
///
/// ```no_run
/// let verification = perfev::doctor::Verification::run();
/// assert!(verification.passed(), "{verification}");
/// ```
///
/// | Trial | Compares | Tolerance |
/// |---|---|--:|
/// | `page faults`, `software group` | Faults with the pages touched | 1% |
/// | `fault samples` | Samples with the pages touched | 1% |
/// | `instructions`, `hardware group`, `user-space reads` | Instructions with a loop's | 1% |
/// | `time-sharing` | The mean estimate of more events than there are counters, with a loop's | 5% |
/// | `cycle samples` | Samples with the periods in the cycles counted | 5% |
/// | `all kinds of core` | One count with the sum of a loop on each kind | 1% |
///
/// More may be added. A hybrid CPU has the hardware trials once for each kind of core. The
/// tolerances allow for what real chips add: some count an instruction more at each interrupt, a
/// sample comes a little after its period ends, and an estimate assumes a steady speed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verification {
    machine: String,
    trials: Vec<Trial>,
}

impl Verification {
    /// Runs every trial, in a second or two. It counts only a thread of its own, in user mode.
    ///
    /// # Panics
    ///
    /// If no thread can be started.
    #[must_use]
    pub fn run() -> Self {
        let host = Host::current();
        let machine = describe(&host);
        // The trials move their thread between CPUs, which the caller's must be spared.
        let trials = thread::spawn(move || [software::trials(), hardware::trials(&host)].concat());
        let trials = trials
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause));
        Self { machine, trials }
    }

    /// Whether no trial is wrong, and at least one is right.
    #[must_use]
    pub fn passed(&self) -> bool {
        self.count(Outcome::Wrong) == 0 && self.count(Outcome::Right) > 0
    }

    /// The kernel and the CPU, in words, for a bug report.
    #[must_use]
    pub fn machine(&self) -> &str {
        &self.machine
    }

    /// Every trial, the most basic first.
    #[must_use]
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    fn count(&self, outcome: Outcome) -> usize {
        let trials = self.trials.iter();
        trials.filter(|trial| trial.outcome() == outcome).count()
    }
}

fn describe(host: &Host) -> String {
    const KEYS: [&str; 6] = [
        "model name",
        "cpu family",
        "model",
        "stepping",
        "CPU implementer",
        "CPU part",
    ];
    let release: String = host.sysctl("osrelease").unwrap_or_default();
    let mut facts = vec![format!("Linux {release} on {}", std::env::consts::ARCH)];
    for line in host.read("proc/cpuinfo").unwrap_or_default().lines() {
        let (key, value) = line.split_once(':').unwrap_or_default();
        let fact = format!("{}:{value}", key.trim());
        if KEYS.contains(&key.trim()) && !facts.contains(&fact) {
            facts.push(fact);
        }
    }
    facts.join(", ")
}

const NAME_WIDTH: usize = 36;

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pmu = self.pmu().map(|pmu| format!(" on {pmu}"));
        let name = format!("{}{}", self.name, pmu.unwrap_or_default());
        write!(f, "{:8} {name:NAME_WIDTH$} ", self.outcome())?;
        match &self.attempt {
            Ok(it) => write!(
                f,
                "{:>11} {:>11} {:>11}",
                it.expected, it.measured, it.tolerance
            ),
            Err(Obstacle(reason)) => f.write_str(reason),
        }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.machine)?;
        writeln!(
            f,
            "{:8} {:NAME_WIDTH$}    expected    measured   tolerance",
            "", ""
        )?;
        self.trials
            .iter()
            .try_for_each(|trial| writeln!(f, "{trial}"))?;
        let [right, wrong, skipped] =
            [Outcome::Right, Outcome::Wrong, Outcome::Skipped].map(|outcome| self.count(outcome));
        write!(
            f,
            "\n{right} right, {wrong} wrong, {skipped} skipped. The tolerances allow for what real \
             chips add: interrupts, skid and changes of speed."
        )
    }
}
