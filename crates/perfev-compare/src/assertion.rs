//! A comparison as a test's assertion.

use std::io::{self, Write};
use std::path::Path;
use std::{env, thread};

use perfev::record::Printable;

use crate::subjects::Work;
use crate::{Baseline, Comparison, Findings, Obstacle, Result, invalid};

const UPDATE: &str = "PERFEV_UPDATE_BASELINE";

/// Fails a test if `work` causes more of the `events` than its stored baseline and the
/// [limits](crate::MaxIncrease) allow.
///
/// With `PERFEV_UPDATE_BASELINE=1` it stores the counts in `file` instead, as snapshot tests do.
/// Any number of tests may share the file, and each needs a `name` of its own. `cargo test` runs in
/// the package's directory, so a relative path starts there.
///
/// ```no_run
/// let text = "1 ".repeat(100_000);
/// perfev_compare::assert_baseline(
///     "tests/baseline.json",
///     "split",
///     "instructions,page-faults",
///     "1%, instructions=0.1%",
///     || text.split(' ').collect::<Vec<_>>(),
/// );
/// ```
///
/// For more options, such as skipping what a machine cannot count, see
/// [`Comparison::assert_baseline`].
///
/// # Panics
///
/// On a regression, with the old value, the new one and the limit. Also if that cannot be checked:
/// the baseline is missing or another machine's, or an event is unavailable or estimated.
#[track_caller]
pub fn assert_baseline<T>(
    file: impl AsRef<Path>,
    name: &str,
    events: &str,
    max_increase: &str,
    work: impl FnMut() -> T,
) {
    let prepare = || -> perfev::Result<_> {
        let comparison = Comparison::new().events(events.parse()?);
        Ok(comparison.max_increase(max_increase.parse()?))
    };
    match prepare() {
        Ok(comparison) => comparison.closure(name, work).assert_baseline(file),
        Err(error) => panic!("{error}"),
    }
}

impl Comparison<'_> {
    /// As [`assert_baseline`], with this comparison's subjects and options.
    ///
    /// A closure is stored as `NAME (debug)` or `NAME (release)`, after the build's debug
    /// assertions. Notes go to standard error, past the test runner's capture.
    ///
    /// # Panics
    ///
    /// As for [`assert_baseline`], and if no limit was set.
    #[track_caller]
    pub fn assert_baseline(mut self, file: impl AsRef<Path>) {
        for (name, work) in &mut self.subjects {
            if matches!(work, Work::Closure(_)) {
                *name += if cfg!(debug_assertions) {
                    " (debug)"
                } else {
                    " (release)"
                };
            }
        }
        self.is_assertion = true;
        let findings = match self.check_or_update(file.as_ref()) {
            Ok(findings) => findings,
            Err(error)
                if matches!(
                    error.obstacle(),
                    Obstacle::NoBaseline | Obstacle::OtherMachine
                ) =>
            {
                panic!("{error}\n  note: {UPDATE}=1 saves a baseline")
            }
            Err(error) => panic!("{error}"),
        };
        let thread = thread::current();
        for note in findings.notes() {
            let test = thread.name().unwrap_or("a test");
            let line = format!("warning: {test}: {}\n", Printable::new(note));
            // The test runner captures `eprintln!` and hides it when a test passes, but not this.
            let written = io::stderr().write_all(line.as_bytes());
            written.expect("cannot report what was not checked");
        }
        let lines: String = findings
            .regressions()
            .map(|row| format!("\n  {row}"))
            .collect();
        assert!(
            lines.is_empty(),
            "more than the baseline allows{lines}\n  note: {UPDATE}=1 accepts the new counts"
        );
    }

    fn check_or_update(self, file: &Path) -> Result<Findings> {
        let limits = self.limits.clone();
        if limits.is_empty() {
            return Err(invalid("nothing has a limit", "call max_increase").into());
        }
        let setting = env::var(UPDATE).unwrap_or_default().trim().to_lowercase();
        if matches!(&*setting, "" | "0" | "no" | "false" | "off") {
            return self.baseline(Baseline::open(file)?).run();
        }
        let mut findings = self.for_baseline().run()?;
        // Times differ at every update, and would bury the changes that matter in the diff.
        findings
            .rows
            .retain(|row| limits.of(&row.quantity).is_some());
        findings.save(file)?;
        // Several subjects were held against the first, which is not what the test asks.
        findings.rows.clear();
        Ok(findings)
    }
}
