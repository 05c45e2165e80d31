//! Runs part of a test in a process of its own.

use std::cell::Cell;
use std::io::{self, Write};
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use super::SKIPPED;

/// Tells the child which call of `alone`, in which test, it is there for.
const CHOSEN_CALL: &str = "PERFEV_ALONE";
/// The child's exit code after `body`. The test runner's own 0 can mean that no test matched.
const BODY_RETURNED: i32 = 86;

/// Runs `body` in a process where no other test runs, so that none shares its memory.
///
/// It starts the test executable again, for the calling test only. Whatever precedes this call in
/// the test therefore runs in both processes, and what `body` changes stays in the child. Make it
/// the whole test:
///
/// ```
/// use perfev::budget::{Budget, alone};
/// # perfev_testkit::require!(PerfEvents);
///
/// alone(|| {
///     let mut buffer = vec![1u8; 1 << 20];
///     Budget::page_faults(5).assert(|| buffer.fill(2));
/// });
/// ```
///
/// On the main thread, as in a doctest, no test runner is at work, and `body` is simply called.
///
/// # Panics
///
/// If `body` does, or if the caller is a thread that the test started.
#[track_caller]
pub fn alone(body: impl FnOnce()) {
    static IS_IN_BODY: AtomicBool = AtomicBool::new(false);
    thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });

    let thread = thread::current();
    if IS_IN_BODY.load(Ordering::Relaxed) || thread.name() == Some("main") {
        return body();
    }
    let Some(test) = thread.name() else {
        panic!("call `alone` from the thread of a #[test], which bears the test's name");
    };
    let call = format!("{test} {}", CALLS.replace(CALLS.get() + 1));
    match env::var(CHOSEN_CALL) {
        Ok(chosen) if chosen == call => {
            IS_IN_BODY.store(true, Ordering::Relaxed);
            body();
            process::exit(BODY_RETURNED);
        }
        // An earlier call, which has had a child of its own.
        Ok(chosen) if chosen.rsplit_once(' ').is_some_and(|(own, _)| own == test) => {}
        _ => run_child(test, &call),
    }
}

#[track_caller]
fn run_child(test: &str, call: &str) {
    let output = env::current_exe().and_then(|executable| {
        Command::new(executable)
            .args([
                test,
                "--exact",
                "--include-ignored",
                "--nocapture",
                "--quiet",
            ])
            .env(CHOSEN_CALL, call)
            .stdin(Stdio::null())
            .output()
    });
    let output = match output {
        Ok(output) => output,
        Err(error) => panic!("cannot start the test executable again: {error}"),
    };
    print!("{}", String::from_utf8_lossy(&output.stdout));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(BODY_RETURNED),
        "`{test}` did not get through the body of `alone` in its own process ({})\n{stderr}",
        output.status
    );
    for line in stderr.lines() {
        if line.starts_with(SKIPPED) {
            writeln!(io::stderr().lock(), "{line}").expect("cannot report a skipped budget");
        } else {
            eprintln!("{line}");
        }
    }
}
