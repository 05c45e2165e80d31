//! Records what each test asks of the machine, from which the lab chooses its guests' tests.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, process};

use crate::Need;
use crate::skip::test_name;

/// Names the journal's directory. Without it, nothing is recorded.
pub(crate) const JOURNAL: &str = "PERFEV_JOURNAL";
/// Tells an isolated child which body is its own. It may have lost the right to write files.
pub(crate) const BODY_NUMBER: &str = "PERFEV_ISOLATED_BODY";
/// Starts a line that such a child leaves for its parent to append.
pub(crate) const RELAYED: &str = "NEEDS ";

/// Has the lab run this test wherever it would run one that requires `need`. Skips nothing.
pub fn also_run_with(need: Need) {
    let _ = need.is_met();
}

pub(crate) fn record(needs: &[Need], unmet: &[Need]) {
    let Some(directory) = env::var_os(JOURNAL).map(PathBuf::from) else {
        return;
    };
    let package = env::var("CARGO_PKG_NAME").expect("only tests that cargo runs keep a journal");
    let executable = env::current_exe().expect("the test has no executable");
    let file_name = executable.file_name().unwrap_or_default().to_string_lossy();
    // Cargo appends a hash to the name of a test's crate, and rustdoc does not.
    let test = match file_name.rsplit_once('-') {
        Some((target, _)) => format!("test\t{target}\t{}", test_name().unwrap_or_default()),
        None if unmet.is_empty() => return,
        None => keep_doctest(&executable, &directory).expect("cannot keep a doctest"),
    };
    let line = format!("{}\t{}\t{package}\t{test}", names(needs), names(unmet));
    if env::var_os(BODY_NUMBER).is_some() {
        crate::skip::report(&format!("{RELAYED}{line}"));
    } else {
        append(&line);
    }
}

pub(crate) fn append(line: &str) {
    let directory = PathBuf::from(env::var_os(JOURNAL).expect("there is no journal"));
    let mut options = File::options();
    let file = options
        .create(true)
        .append(true)
        .open(directory.join("needs"));
    // One write, so that the lines of concurrent tests stay whole.
    file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
        .expect("cannot write the journal of needs");
}

fn names(needs: &[Need]) -> String {
    let names: Vec<_> = needs.iter().map(|need| format!("{need:?}")).collect();
    names.join(" ")
}

/// rustdoc deletes its executables, so this copies one, and returns the command that runs it.
fn keep_doctest(executable: &Path, directory: &Path) -> io::Result<String> {
    let copy = directory.join(format!("doctest{}", process::id()));
    fs::copy(executable, &copy)?;
    // Doctests that share an executable are told apart by a variable.
    let choice = env::vars().filter(|(name, _)| name.starts_with("RUSTDOC_DOCTEST_RUN"));
    let choice: String = choice
        .map(|(name, value)| format!("{name}={value}\t"))
        .collect();
    Ok(format!("doctest\t{choice}{}", copy.display()))
}
