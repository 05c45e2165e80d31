//! Skips that can be seen, and that fail where a lab guest promised better.

use std::env;
use std::fs::File;
use std::io::{self, Write};

use crate::{Need, journal};

/// Starts the line that reports a skip.
pub(crate) const SKIPPED: &str = "SKIPPED ";

/// Returns from the test, saying why, unless the machine meets every [`Need`].
///
/// Works in tests and doctests that return `()` or `Result<(), E>`. The `Need::` is optional:
///
/// ```
/// perfev_testkit::require!(PerfEvents, Tool("sh"));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// It returns only from the function that it is in, so a helper that uses it must be the whole
/// test. Otherwise use [`needs_met`].
///
/// # Panics
///
/// In a lab guest that claims to supply a need and does not.
#[macro_export]
macro_rules! require {
    ($($need:expr),+ $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::Need::*;
        if !$crate::needs_met(&[$($need),+]) {
            return $crate::Skipped::skipped();
        }
    }};
}

/// What a skipped test returns.
pub trait Skipped {
    /// The value that counts as a pass.
    fn skipped() -> Self;
}

impl Skipped for () {
    fn skipped() {}
}

impl<E> Skipped for Result<(), E> {
    fn skipped() -> Self {
        Ok(())
    }
}

/// Whether the machine meets every need. If not, reports the calling test as skipped.
///
/// This is [`require!`] for a test that skips only a part of itself.
///
/// # Panics
///
/// In a lab guest that claims to supply a need and does not.
#[must_use]
#[track_caller]
pub fn needs_met(needs: &[Need]) -> bool {
    let (mut unmet, mut reasons) = (Vec::new(), Vec::new());
    for &need in needs {
        let Err(reason) = need.probe() else { continue };
        assert!(
            !need.is_promised(),
            "this lab guest should supply {need:?}, but {reason}"
        );
        unmet.push(need);
        reasons.push(reason);
    }
    journal::record(needs, &unmet);
    let Some((need, reason)) = unmet.first().zip(reasons.first()) else {
        return true;
    };
    let test = test_name().unwrap_or_else(|| match env::var("CARGO_PKG_NAME") {
        Ok(package) => format!("a doctest of {package}"),
        Err(_) => "a doctest".to_owned(),
    });
    report(&format!("{SKIPPED}{test}: needs {need:?}: {reason}"));
    false
}

/// libtest names each test's thread after the test. Doctests run on the main thread.
pub(crate) fn test_name() -> Option<String> {
    std::thread::current()
        .name()
        .filter(|&name| name != "main")
        .map(str::to_owned)
}

/// Writes a line where the user sees it. libtest captures `eprintln!`, but not `io::stderr`.
pub(crate) fn report(line: &str) {
    let line = format!("{line}\n");
    let written = match doctest_terminal() {
        Some(mut terminal) => terminal.write_all(line.as_bytes()),
        None => io::stderr().write_all(line.as_bytes()),
    };
    written.expect("cannot report a skipped test");
}

/// rustdoc discards all that a passing doctest prints, so a doctest must write past it.
fn doctest_terminal() -> Option<File> {
    if test_name().is_some() {
        return None;
    }
    if crate::lab_guest().is_some() {
        return File::options().append(true).open("/dev/console").ok();
    }
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return crate::linux::rustdoc::stderr();
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    None
}
