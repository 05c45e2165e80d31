//! No attr makes its target's `fork` fail, and a defined probe lives as long as its events.

use std::ffi::CString;
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs, io, thread};

use perfev_core::{Attr, Descriptor, Scope, sys};
use perfev_testkit::{Feature, Isolated, Need, require};

use crate::{count, open, ring};

#[inline(never)]
extern "C" fn probed(value: u64) -> u64 {
    black_box(value) + 1
}

/// An inherited uprobe on [`probed`], through `path`, which leads to this program.
fn uprobe(path: &Path) -> Attr {
    let address = probed as *const () as u64;
    let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let offset = maps.lines().find_map(|line| {
        let columns: Vec<_> = line.split([' ', '-']).collect();
        let offset = hex(line.split(' ').nth(2)?);
        let range = hex(columns[0])..hex(columns[1]);
        range
            .contains(&address)
            .then(|| address - range.start + offset)
    });
    let number = fs::read_to_string("/sys/bus/event_source/devices/uprobe/type").unwrap();
    let mut attr = Attr::new(number.trim().parse().unwrap(), 0);
    attr.set_config2(offset.unwrap()).set_inherit(true);
    attr.set_probe(CString::new(path.as_os_str().as_bytes()).ok());
    attr
}

fn link_to_program(directory: &tempfile::TempDir, name: &str) -> PathBuf {
    let path = directory.path().join(name);
    std::os::unix::fs::symlink(env::current_exe().unwrap(), &path).unwrap();
    path
}

fn is_defined(path: &Path) -> bool {
    let definitions = fs::read("/sys/kernel/tracing/uprobe_events").unwrap();
    String::from_utf8_lossy(&definitions).contains(path.to_str().unwrap())
}

fn refusal(attr: &Attr, scope: Scope<'_>) -> String {
    let error = io::Error::from(Descriptor::open(attr, scope, None).unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::InvalidInput, "{error}");
    error.to_string()
}

#[test]
fn a_probe_is_inherited_only_once_it_is_defined() {
    require!(Need::Uprobes);
    let directory = tempfile::tempdir().unwrap();
    for name in ["plain", "a b#c\np:injected"] {
        let mut attr = uprobe(&link_to_program(&directory, name));
        assert!(refusal(&attr, Scope::this_thread()).contains("fork"));

        let calls = open(attr.define_probe().unwrap());
        let worker = thread::spawn(|| (0..7).map(probed_through).sum::<u64>());
        worker.join().unwrap();
        assert_eq!(count(&calls), 7, "{name}");

        attr.set_config(1);
        assert!(refusal(&attr, Scope::this_thread()).contains("fork"));
    }
}

fn probed_through(value: u64) -> u64 {
    black_box(probed as extern "C" fn(u64) -> u64)(value)
}

#[test]
fn a_definition_is_removed_with_its_last_event() {
    require!(Need::Uprobes, Need::Tracefs);
    Isolated::new().tracefs().run(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = link_to_program(&directory, "program");
        let mut attr = uprobe(&path);
        attr.set_inherit(false).define_probe().unwrap();
        let (counter, sampler) = (open(&attr), ring(&attr, 1));
        drop((attr, counter));
        // Another definition clears leftovers only.
        uprobe(&env::current_exe().unwrap()).define_probe().unwrap();
        assert!(is_defined(&path));
        drop(sampler);
        assert!(!is_defined(&path));
    });
}

#[test]
fn what_a_killed_process_left_is_removed_by_the_next() {
    require!(Need::Uprobes, Need::Tracefs);
    Isolated::new().tracefs().run(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = link_to_program(&directory, "program");
        let mut attr = uprobe(&path);
        let mut ends = [0; 2];
        // SAFETY: the array has room for both ends. The isolated process has no other thread at
        // work, so its child may allocate.
        unsafe {
            assert_eq!(libc::pipe(ends.as_mut_ptr()), 0);
            let child = libc::fork();
            if child == 0 {
                let is_there = u8::from(attr.define_probe().is_ok() && is_defined(&path));
                libc::write(ends[1], (&raw const is_there).cast(), 1);
                libc::raise(libc::SIGKILL);
            }
            let mut was_there = 0u8;
            libc::read(ends[0], (&raw mut was_there).cast(), 1);
            libc::waitpid(child, std::ptr::null_mut(), 0);
            assert_eq!(was_there, 1);
        }
        let mut next = uprobe(&env::current_exe().unwrap());
        next.define_probe().unwrap();
        assert!(!is_defined(&path));
    });
}

/// `hw_breakpoint_parse` asks for `CAP_SYS_ADMIN`, and asks again in each task that forks.
#[cfg(target_pointer_width = "64")]
#[test]
fn a_privileged_event_is_not_inherited_by_an_ordinary_target() {
    // It watches the kernel, which Arm allows no event of a task to do.
    require!(Need::Guest("x86-6.12"), Need::Tool("sh"));
    let mut shell = Isolated::new().ordinary_user().command("/bin/sh");
    shell.args(["-c", "echo ready; read line; (exit 0) && echo forked"]);
    let shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut shell = shell.spawn().unwrap();
    let mut lines = BufReader::new(shell.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "ready");

    let mut attr = Attr::new(sys::PERF_TYPE_BREAKPOINT, 0);
    attr.set_bp_type(sys::HW_BREAKPOINT_W).set_disabled(true);
    attr.set_config1(0xffff_a000_0000_0000).set_config2(8);
    let target = Scope::thread(shell.id());
    let _alone = Descriptor::open(&attr, target, None).unwrap();
    assert!(refusal(attr.set_inherit(true), target).contains("privilege"));
    let _on_root = open(&attr);

    drop(shell.stdin.take());
    assert_eq!(lines.next().unwrap().unwrap(), "forked");
    assert!(shell.wait().unwrap().success());
}

/// Siblings on one CPU swap their events at a switch (`perf_event_context_sched_out`), and a uprobe
/// fires only in a process that some event was made for (`uprobe_perf_filter`).
#[test]
fn a_uprobe_keeps_counting_in_children_whose_siblings_have_exited() {
    require!(Need::Uprobes, Need::KernelHas(Feature::InheritedSampleRead));
    Isolated::new().run(|| {
        perfev_testkit::pin_to_cpu(perfev_testkit::allowed_cpus()[0]);
        let mut attr = uprobe(&env::current_exe().unwrap());
        let calls = open(attr.define_probe().unwrap());
        let (mut gate, opener) = io::pipe().unwrap();
        // SAFETY: the children only call functions that are safe after `fork`.
        unsafe {
            for child in 1..=8 {
                if libc::fork() == 0 {
                    drop(opener);
                    _ = io::Read::read(&mut gate, &mut [0]);
                    for value in 0..53 * child {
                        probed_through(value);
                        libc::sched_yield();
                    }
                    libc::_exit(0);
                }
            }
            drop(opener);
            while libc::wait(std::ptr::null_mut()) > 0 {}
        }
        assert_eq!(count(&calls), 53 * 36);
    });
}
