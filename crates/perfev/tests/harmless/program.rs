//! A program that starts threads and children, handles signals and execs, and says what it saw.

use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, io, ptr, thread};

/// Set in the environment of this executable when it is to be the program.
const STAGE: &str = "PERFEV_HARMLESS_STAGE";
/// The test that [`command`] starts, which calls [`run_if_asked`].
const ENTRY: &str = "unmeasured_the_program_does_all_that_it_should";

/// A word that [`step`] writes, at the same address in every run.
pub const WATCHED: u64 = 0x2000_0000;

/// The calls of [`step`] by the thread at work, by its three threads, and by other processes.
pub const OWN_STEPS: u64 = 3;
pub const THREADS_STEPS: u64 = 3;
pub const CHILDREN_STEPS: u64 = 3;

/// Fires each of the probes, the tracepoint and the breakpoint once.
#[inline(never)]
pub extern "C" fn step() {
    // SAFETY: `map_watched` has mapped the page, and the other call takes no pointer.
    unsafe {
        (*(WATCHED as *const AtomicU32)).store(1, Ordering::Relaxed);
        libc::syscall(libc::SYS_getppid);
    }
}

fn take_step() {
    black_box(step as extern "C" fn())();
}

pub fn map_watched() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the call replaces no mapping.
    let address = unsafe { libc::mmap(WATCHED as _, 4096, access, flags, -1, 0) };
    assert_eq!(address as u64, WATCHED);
}

/// The program. It says `ready` and its thread's id, waits for its input to end, and reports after `saw:`.
pub fn command() -> Command {
    stage("first")
}

fn stage(name: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([ENTRY, "--exact", "--nocapture", "--test-threads=1"]);
    command.env(STAGE, name);
    command
}

pub fn run_if_asked() {
    let Ok(name) = env::var(STAGE) else { return };
    map_watched();
    match &*name {
        "first" => {
            println!("ready {}", perfev_testkit::gettid());
            io::read_to_string(io::stdin()).unwrap();
            println!("saw: {}", work());
            panic!("{}", stage("after exec").exec());
        }
        "spawned" => take_step(),
        _ => {
            thread::spawn(take_step).join().unwrap();
            let status = fs::read_to_string("/proc/thread-self/status").unwrap();
            // Above 31 are the C library's own signals, which depend on how it started us.
            let masks = ["SigPnd:\t", "SigBlk:\t", "SigIgn:\t"].map(|name| {
                let digits = &status.split_once(name).unwrap().1[..16];
                u64::from_str_radix(digits, 16).unwrap() % (1 << 31)
            });
            let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
            println!("then: {descriptors} {masks:x?}");
        }
    }
    // SAFETY: it runs no handler.
    unsafe { libc::_exit(5) }
}

/// What [`work`] returns if nothing disturbs it.
pub const UNDISTURBED: &str =
    "3 threads, 3 signals, fork 7, ordinary fork 7, spawn Some(5), sleep 0";

/// Everything but the `exec`, after which a new thread takes one more step.
pub fn work() -> String {
    static SIGNALS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handle(_: i32) {
        take_step();
        SIGNALS.fetch_add(1, Ordering::Relaxed);
    }

    let threads = [(); 3].map(|()| thread::Builder::new().spawn(take_step));
    let threads = threads.into_iter().flatten().flat_map(|t| t.join()).count();
    // SAFETY: the handler makes a system call and stores to atomics.
    unsafe {
        libc::signal(libc::SIGUSR1, handle as *const () as usize);
        (0..3).for_each(|_| _ = libc::raise(libc::SIGUSR1));
    }
    let signals = SIGNALS.swap(0, Ordering::Relaxed);
    let step_and_leave = || {
        take_step();
        7
    };
    let fork = in_child(step_and_leave);
    // As a server's workers do. The kernel checks some events' privilege again at each fork.
    let ordinary = in_child(|| {
        // SAFETY: takes no pointer. It fails for a user who is ordinary already.
        unsafe { libc::setuid(65_534) };
        in_child(step_and_leave)
    });
    let spawn = stage("spawned").output().ok().and_then(|o| o.status.code());
    let pause = libc::timespec {
        tv_sec: 0,
        tv_nsec: 1_000_000,
    };
    // SAFETY: the time outlives the call.
    let sleep = unsafe { libc::nanosleep(&raw const pause, ptr::null_mut()) };
    format!(
        "{threads} threads, {signals} signals, fork {fork}, ordinary fork {ordinary}, \
         spawn {spawn:?}, sleep {sleep}"
    )
}

/// The exit code of a forked child that runs `body`; 99 if there is none.
fn in_child(body: impl FnOnce() -> i32) -> i32 {
    let mut status = 0;
    // SAFETY: the bodies only make system calls.
    unsafe {
        match libc::fork() {
            -1 => return 99,
            0 => libc::_exit(body()),
            child => libc::waitpid(child, &raw mut status, 0),
        }
    };
    match libc::WIFEXITED(status) {
        true => libc::WEXITSTATUS(status),
        false => 99,
    }
}
