use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use perfev::events::Software;
use perfev::{Builder, Counter};
use perfev_testkit::{Pages, gettid};

pub fn faults() -> Builder {
    Builder::new(Software::PAGE_FAULTS)
}

/// Code and stacks that are used for the first time add a few faults to a workload's own.
#[track_caller]
pub fn assert_about(count: u64, expected: u64) {
    assert!(
        (expected..expected + 90).contains(&count),
        "counted {count}, expected about {expected}"
    );
}

/// What `counter` counts during `work`, which runs once beforehand to fault its code in.
pub fn warm_count(counter: &mut Counter, mut prepare: impl FnMut(), mut work: impl FnMut()) -> u64 {
    for _ in 0..2 {
        prepare();
        counter.reset().unwrap();
        counter.enable().unwrap();
        work();
        counter.disable().unwrap();
    }
    counter.read().unwrap()
}

pub fn touch(pages: usize) {
    Pages::new(pages).touch();
}

/// A running thread that does what it is sent.
pub struct Worker {
    pub tid: u32,
    jobs: Sender<Box<dyn FnOnce() + Send>>,
    done: Receiver<u32>,
    thread: JoinHandle<()>,
}

impl Worker {
    pub fn start() -> Self {
        let (jobs, inbox) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let (report, done) = mpsc::channel();
        let thread = thread::spawn(move || {
            report.send(gettid()).unwrap();
            for job in inbox {
                job();
                report.send(0).unwrap();
            }
        });
        let worker = Self {
            tid: done.recv().unwrap(),
            jobs,
            done,
            thread,
        };
        worker.run(|| touch(1));
        worker
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.jobs.send(Box::new(job)).unwrap();
        self.done.recv().unwrap();
    }

    /// Returns once the kernel has forgotten the thread, which is a moment after a join returns.
    pub fn exit(self) {
        drop(self.jobs);
        self.thread.join().unwrap();
        while std::fs::exists(format!("/proc/self/task/{}", self.tid)).unwrap() {
            thread::yield_now();
        }
    }
}

/// This test program as a command whose only work is [`child_program`].
pub fn touching_command(pages: usize) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "support::child_program", "--nocapture"])
        .env(CHILD_PAGES, pages.to_string());
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}

/// A child that has started, and touches its pages and exits when it is waited for.
pub fn waiting_child(pages: usize) -> Child {
    let mut child = touching_command(pages)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

const CHILD_PAGES: &str = "PERFEV_TEST_CHILD_PAGES";

/// As a child: says that it is ready, waits for the end of its input, touches pages and exits.
/// As a test: checks that this works.
#[test]
fn child_program() {
    let Ok(pages) = std::env::var(CHILD_PAGES) else {
        return assert!(waiting_child(1).wait().unwrap().success());
    };
    let pages = Pages::new(pages.parse().unwrap());
    eprint!(" ");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    pages.touch();
    std::process::exit(0);
}

/// Runs `body` in a forked child, and waits for it to succeed.
pub fn in_forked_child(body: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the callers are isolated, so no other thread holds a lock. The child never returns.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            libc::_exit(outcome.is_err().into());
        }
        assert_eq!(libc::waitpid(pid, &raw mut status, 0), pid);
    }
    assert_eq!(status, 0, "the forked child failed");
}
