//! What works on this machine, why the rest does not, and how to fix it.
//!
//! ```
//! use perfev::doctor::{Report, Status};
//!
//! let report = Report::gather();
//! println!("{report}");
//! let pmu = report.get("hardware PMU").unwrap();
//! assert!(pmu.status() == Status::Ok || pmu.fix().is_some());
//! ```

mod settings;
mod trials;
#[cfg(feature = "verify")]
mod verify;

use std::fmt;

use crate::Error;
use crate::host::Host;

#[cfg(feature = "verify")]
pub use verify::{Outcome, Trial, Verification};

/// How far something works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It works, or stands in the way of nothing.
    Ok,
    /// It rules out some uses.
    Limited,
    /// It does not work, or rules out every use.
    Missing,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Limited => "limited",
            Self::Missing => "missing",
        })
    }
}

/// One finding of a [`Report`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    name: &'static str,
    finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Finding {
    status: Status,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(detail: impl Into<String>) -> Self {
        Self {
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn limited(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status: Status::Limited,
            detail: detail.into(),
            fix: Some(fix.into()),
        }
    }

    fn missing(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status: Status::Missing,
            ..Self::limited(detail, fix)
        }
    }
}

impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        let fix = error.hint().unwrap_or("look for a cause in `dmesg`");
        Self::missing(error.reason(), fix)
    }
}

impl Check {
    /// What was checked. Names are stable; [`Report`] lists them.
    #[must_use]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How far it works.
    #[must_use]
    pub fn status(&self) -> Status {
        self.finding.status
    }

    /// What was found.
    #[must_use]
    pub fn detail(&self) -> &str {
        &self.finding.detail
    }

    /// What to do about it, unless the status is [`Status::Ok`].
    #[must_use]
    pub fn fix(&self) -> Option<&str> {
        self.finding.fix.as_deref()
    }
}

/// What the calling process may measure. It prints as a table, and with the `serde` feature it
/// serialises.
///
/// The checks are named `perf_event_open`, `seccomp`, `paranoid level`, `capabilities`,
/// `hardware PMU`, `user-space reads`, `kernel mode`, `whole CPUs`, `breakpoints`, `tracefs`,
/// `probes`, `kernel symbols` and `lock limit`. More may be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    checks: Vec<Check>,
}

impl Report {
    /// Reads the machine's settings, and opens and closes a few events. It changes nothing, and
    /// counts nothing but the calling thread.
    #[must_use]
    pub fn gather() -> Self {
        let host = &Host::current();
        let system_call = trials::system_call();
        let can_open = system_call.status == Status::Ok;
        let blocked = || Finding::missing("not tried, since no event opens", "see perf_event_open");
        let tried = |trial: fn(&Host) -> Finding| if can_open { trial(host) } else { blocked() };
        let checks = [
            ("perf_event_open", system_call),
            ("seccomp", settings::seccomp(host, trials::refusal(host))),
            ("paranoid level", settings::paranoid_level(host, can_open)),
            ("capabilities", settings::capabilities(host)),
            ("hardware PMU", tried(trials::hardware_pmu)),
            ("user-space reads", tried(trials::user_reads)),
            ("kernel mode", tried(trials::kernel_mode)),
            ("whole CPUs", tried(trials::whole_cpus)),
            ("breakpoints", tried(trials::breakpoints)),
            ("tracefs", trials::tracefs()),
            ("probes", tried(settings::probes)),
            ("kernel symbols", settings::kernel_symbols(host)),
            ("lock limit", settings::lock_limit(host)),
        ];
        Self {
            checks: checks.map(|(name, finding)| Check { name, finding }).into(),
        }
    }

    /// Every check, the most basic first.
    #[must_use]
    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// The check of this name.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<&Check> {
        self.checks.iter().find(|check| check.name == name)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:8} {:17} {}", self.status(), self.name, self.detail())?;
        let mut fix = self.fix().into_iter();
        fix.try_for_each(|fix| write!(f, "\n{:26} fix: {fix}", ""))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.checks.iter().map(Check::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}
