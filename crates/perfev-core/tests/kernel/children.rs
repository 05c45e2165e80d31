//! Held children, and what a forked child may drop.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::{fs, io, thread};

use perfev_core::HeldChild;
use perfev_testkit::{isolated, open_descriptors, require};

use crate::*;

#[test]
fn a_held_child_runs_only_once_released_and_as_its_command_says() {
    require!(PerfEvents, Tool("sh"));
    isolated(|| {
        let mut command = Command::new("sh");
        command
            .args(["-c", "echo $$ $WORD; exit 3"])
            .env("WORD", "hello");
        command.stdout(Stdio::piped());
        let held = HeldChild::spawn(command).unwrap();
        let (pid, mut attr) = (held.id(), faults());
        let event =
            Descriptor::open(attr.set_enable_on_exec(true), Scope::thread(pid), None).unwrap();
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap();
        assert_eq!(
            (program, count(&event)),
            (std::env::current_exe().unwrap(), 0)
        );

        let output = held.release().unwrap().wait_with_output().unwrap();
        assert_eq!(output.stdout, format!("{pid} hello\n").as_bytes());
        assert_eq!(output.status.code(), Some(3));
        assert!(count(&event) > 0);
    });
}

#[test]
fn children_that_never_run_are_reaped_and_leave_nothing_open() {
    isolated(|| {
        let before = open_descriptors();
        let hold = || HeldChild::spawn(Command::new("/no/such/program")).unwrap();
        // The later child has copies of the earlier one's descriptors.
        for first in [0, 1] {
            let mut held = vec![hold(), hold()];
            let pids = [held[0].id(), held[1].id()];
            drop(held.remove(first));
            let error = held.remove(0).release().unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::NotFound);
            assert!(
                pids.iter()
                    .all(|pid| !fs::exists(format!("/proc/{pid}")).unwrap())
            );
        }

        let mut homeless = Command::new("/no/such/program");
        homeless.current_dir("/no/such/directory");
        assert_eq!(
            HeldChild::spawn(homeless).unwrap_err().kind(),
            io::ErrorKind::NotFound
        );
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn held_children_are_released_in_any_order() {
    require!(Tool("true"));
    isolated(|| {
        for first in [0, 1] {
            let hold = |_| HeldChild::spawn(Command::new("true")).unwrap();
            let mut held: Vec<_> = (0..2).map(hold).collect();
            for index in [first, 0] {
                assert!(
                    held.remove(index)
                        .release()
                        .unwrap()
                        .wait()
                        .unwrap()
                        .success()
                );
            }
        }
    });
}

#[test]
fn children_held_at_the_same_moment_do_not_wait_for_each_other() {
    require!(Tool("true"));
    isolated(|| {
        // SAFETY: takes no pointer. It turns a deadlock into a failure.
        unsafe { libc::alarm(300) };
        for _ in 0..10 {
            let hold = || HeldChild::spawn(Command::new("true")).unwrap();
            let threads = [(); 4].map(|()| thread::spawn(move || [hold(), hold()]));
            for held in threads
                .map(|thread| thread.join().unwrap())
                .into_iter()
                .flatten()
            {
                assert!(held.release().unwrap().wait().unwrap().success());
            }
        }
    });
}

#[test]
fn a_signal_for_a_held_child_does_not_run_its_parents_handler() {
    require!(Tool("true"));
    isolated(|| {
        extern "C" fn survive(_: i32) {}
        // SAFETY: the handler does nothing. With the default for SIGPIPE, a careless write to the
        // dead child would end this process.
        unsafe {
            libc::signal(libc::SIGTERM, survive as *const () as _);
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        }
        let held = HeldChild::spawn(Command::new("true")).unwrap();
        // SAFETY: takes no pointer.
        unsafe { libc::kill(held.id() as _, libc::SIGTERM) };
        let status = held.release().unwrap().wait().unwrap();
        assert_eq!(status.signal(), Some(libc::SIGTERM));
    });
}

#[test]
fn a_forked_child_drops_a_ring_without_harm_to_itself_or_its_parent() {
    require!(PerfEvents);
    isolated(|| {
        let mut ring = ring(faults().set_disabled(false), 4);
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let line = maps
            .lines()
            .find(|line| line.contains("[perf_event]"))
            .unwrap();
        let start = usize::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();

        // SAFETY: no other thread of this process does anything, so none holds a lock. The child
        // maps memory where it has none, and only drops the ring.
        let status = unsafe {
            let pid = libc::fork();
            if pid == 0 {
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
                let own = libc::mmap(
                    start as _,
                    1,
                    libc::PROT_READ | libc::PROT_WRITE,
                    flags,
                    -1,
                    0,
                );
                own.cast::<u8>().write_volatile(42);
                drop(ring);
                libc::_exit(own.cast::<u8>().read_volatile().into());
            }
            let mut status = 0;
            libc::waitpid(pid, &mut status, 0);
            status
        };
        assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 42);

        let pages = Pages::new(10);
        pages.touch();
        assert!(page_numbers(&pages, drain(&mut ring)).into_iter().eq(0..10));
    });
}

#[test]
fn a_forked_child_knows_its_own_thread_id() {
    assert_eq!(perfev_core::current_thread_id(), perfev_testkit::gettid());
    // SAFETY: the child takes no lock and does not allocate.
    let status = unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::_exit((perfev_core::current_thread_id() != perfev_testkit::gettid()).into());
        }
        let mut status = -1;
        libc::waitpid(pid, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
