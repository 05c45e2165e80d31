//! Runs a part of a test, or a program, in a process of its own with less privilege.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::{env, io, ptr};

use super::checked;
use super::probe::mount_tracefs;
use super::thread::is_root;
use crate::journal::{self, BODY_NUMBER, JOURNAL, RELAYED};
use crate::skip::{SKIPPED, report, test_name};

/// The child's status once its body has returned. libtest exits with 0 even if no test matched.
const BODY_PASSED: i32 = 77;

/// Runs `body` in a process where no other test runs. See [`Isolated::run`].
#[track_caller]
pub fn isolated(body: impl FnOnce()) {
    Isolated::new().run(body);
}

/// A resource limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// `RLIMIT_NOFILE`.
    OpenFiles,
    /// `RLIMIT_MEMLOCK`, in bytes. It binds only ordinary users.
    LockedMemory,
    /// `RLIMIT_AS`, in bytes.
    AddressSpace,
    /// `RLIMIT_FSIZE`, in bytes. `SIGXFSZ` is ignored, so that writes fail as on a full disk.
    FileSize,
}

/// The conditions of a child process.
///
/// ```no_run
/// use perfev_testkit::{Isolated, Limit, is_root};
///
/// Isolated::new().ordinary_user().limit(Limit::LockedMemory, 0).run(|| assert!(!is_root()));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Isolated {
    ordinary_user: bool,
    tracefs: bool,
    denial: Option<i32>,
    limits: Vec<(Limit, u64)>,
}

impl Isolated {
    /// A process with the same privileges as this one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives up root, if the test has it. Each child gets a user id of its own, since the kernel
    /// accounts locked memory by user.
    pub fn ordinary_user(mut self) -> Self {
        self.ordinary_user = true;
        self
    }

    /// Sets a limit, both soft and hard.
    pub fn limit(mut self, limit: Limit, value: u64) -> Self {
        self.limits.push((limit, value));
        self
    }

    /// Mounts tracefs in a private mount namespace, unless it is mounted. Needs root.
    pub fn tracefs(mut self) -> Self {
        self.tracefs = true;
        self
    }

    /// Makes `perf_event_open` fail with `EPERM` through seccomp, as container runtimes do.
    pub fn deny_perf_event_open(self) -> Self {
        self.fail_perf_event_open(libc::EPERM)
    }

    /// Makes `perf_event_open` fail with `errno` through seccomp.
    pub fn fail_perf_event_open(mut self, errno: i32) -> Self {
        self.denial = Some(errno);
        self
    }

    /// Runs `body` in a child under these conditions, and fails if it does.
    ///
    /// The child is this executable, running only the calling test. Whatever precedes this call
    /// in the test therefore runs in both processes, other isolated bodies excepted. The child
    /// exits when `body` returns.
    ///
    /// # Panics
    ///
    /// If `body` does, or if this is not the thread of a `#[test]`.
    #[track_caller]
    pub fn run(&self, body: impl FnOnce()) {
        thread_local!(static BODIES: Cell<u32> = const { Cell::new(0) });
        let number = BODIES.replace(BODIES.get() + 1).to_string();
        match env::var(BODY_NUMBER) {
            Err(_) => run_child(&number),
            Ok(own) if own == number => {
                // A host that reclaims idle pages would make code fault again in mid-count. Without
                // the right to lock memory, that small risk stays.
                // SAFETY: takes no pointer, and changes no contents.
                unsafe { libc::mlockall(libc::MCL_CURRENT) };
                self.apply().expect("cannot confine the child");
                body();
                let _ = io::Write::flush(&mut io::stdout());
                // `process::exit` unmaps the main thread's signal stack, on which that thread may
                // still be answering the change of user.
                // SAFETY: `_exit` runs no handler.
                unsafe { libc::_exit(BODY_PASSED) };
            }
            Ok(_) => {}
        }
    }

    /// A command that starts the executable at `path` under these conditions.
    ///
    /// An ordinary user can run it even from a directory that only root may enter.
    ///
    /// # Panics
    ///
    /// If `path` cannot be opened.
    #[must_use]
    pub fn command(&self, path: impl AsRef<OsStr>) -> Command {
        let executable = File::open(path.as_ref()).expect("cannot open the executable");
        let mut command = Command::new(format!("/proc/self/fd/{}", executable.as_raw_fd()));
        command.arg0(path).env_remove(JOURNAL);
        let conditions = self.clone();
        // SAFETY: `apply` makes system calls only, and does not allocate.
        unsafe {
            command.pre_exec(move || {
                let _open_until_exec = &executable;
                conditions.apply()
            });
        }
        command
    }

    fn apply(&self) -> io::Result<()> {
        if self.tracefs {
            mount_tracefs()?;
        }
        for &(limit, value) in &self.limits {
            set_limit(limit, value)?;
        }
        if self.ordinary_user && is_root() {
            become_ordinary_user()?;
        }
        self.denial.map_or(Ok(()), fail_perf_event_open)
    }
}

#[track_caller]
fn run_child(body_number: &str) {
    let test = test_name().expect("only the thread of a #[test] can isolate a body");
    let output = Command::new(env::current_exe().expect("the test has no executable"))
        .args([
            &test,
            "--exact",
            "--include-ignored",
            "--nocapture",
            "--test-threads=1",
        ])
        .env(BODY_NUMBER, body_number)
        .stdin(Stdio::null())
        .output()
        .expect("cannot start the test again");
    print!("{}", String::from_utf8_lossy(&output.stdout));
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        if line.starts_with(SKIPPED) {
            report(line)
        } else if let Some((_, entry)) = line.split_once(RELAYED) {
            journal::append(entry)
        } else {
            eprintln!("{line}")
        }
    }
    let status = output.status;
    assert!(
        status.code() == Some(BODY_PASSED),
        "the isolated body failed ({status})"
    );
}

fn set_limit(limit: Limit, value: u64) -> io::Result<()> {
    let resource = match limit {
        Limit::OpenFiles => libc::RLIMIT_NOFILE,
        Limit::LockedMemory => libc::RLIMIT_MEMLOCK,
        Limit::AddressSpace => libc::RLIMIT_AS,
        Limit::FileSize => {
            // SAFETY: ignoring a signal installs no handler.
            unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
            libc::RLIMIT_FSIZE
        }
    };
    let both = libc::rlimit {
        rlim_cur: value as _,
        rlim_max: value as _,
    };
    // SAFETY: the call reads one rlimit.
    checked(unsafe { libc::setrlimit(resource, &both) }).map(drop)
}

fn become_ordinary_user() -> io::Result<()> {
    // Inside the 65,536 ids that a container maps, and above those that people are given.
    let id = 50_000 + process::id() % 10_000;
    // SAFETY: the only pointer is an empty list.
    unsafe {
        checked(libc::setgroups(0, ptr::null()))?;
        checked(libc::setgid(id))?;
        checked(libc::setuid(id))?;
        // Changing user hides the process from its new owner, in /proc and for perf_event_open.
        checked(libc::prctl(libc::PR_SET_DUMPABLE, 1 as libc::c_ulong))?;
    }
    Ok(())
}

fn fail_perf_event_open(errno: i32) -> io::Result<()> {
    let instruction = |code: u32, k, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let call = libc::SYS_perf_event_open as u32;
    let mut filter = [
        // The call's number is the first word of the filter's input.
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call, 1),
        instruction(
            libc::BPF_RET | libc::BPF_K,
            libc::SECCOMP_RET_ERRNO | errno as u32,
            0,
        ),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    let [zero, one, mode]: [libc::c_ulong; 3] = [0, 1, libc::SECCOMP_MODE_FILTER as _];
    // SAFETY: the program and its instructions outlive the call, which copies them.
    unsafe {
        checked(libc::prctl(
            libc::PR_SET_NO_NEW_PRIVS,
            one,
            zero,
            zero,
            zero,
        ))?;
        checked(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program))?;
    }
    Ok(())
}
