//! The races of an attach, each forced on a described machine.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::event::Software;
use crate::host::described::{Call, Gain};
use crate::host::script::{Script, machine, write};
use crate::{Builder, Caveat, Counter, ErrorKind, Group, Result, Target};

/// Process 100 has `count` threads, of which a listing shows `listed`, all in `state`.
fn set_threads(root: &Path, count: usize, listed: &[u32], state: char) {
    _ = fs::remove_dir_all(root.join("proc/100/task"));
    let status = format!("State:\t{state}\nTgid:\t100\nThreads:\t{count}\n");
    for tid in listed {
        write(root, &[(&format!("proc/{tid}/status"), &status)]);
        write(root, &[(&format!("proc/100/task/{tid}/status"), &status)]);
    }
}

fn process(listed: &[u32], state: char) -> tempfile::TempDir {
    let root = machine(&[("proc/self/status", "NSpid:\t7\n")]);
    set_threads(root.path(), listed.len(), listed, state);
    root
}

/// Calls `answer` at each open of the counted event, with the number of earlier ones and its thread.
fn on_open(
    root: &Path,
    answer: impl Fn(&Path, u32, u32) -> Option<i32> + Send + Sync + 'static,
) -> Script {
    let (opens, path) = (AtomicU32::new(0), root.to_owned());
    Script::at(root).refusing(move |call| match call {
        Call::Open(attr, scope, _) if attr.config() == Software::PAGE_FAULTS.0 => {
            answer(&path, opens.fetch_add(1, SeqCst), scope.thread?)
        }
        _ => None,
    })
}

fn attach(script: Script) -> Result<(Vec<u32>, Vec<Caveat>)> {
    let mut faults = Builder::new(Software::PAGE_FAULTS);
    covered(&script.run(|| faults.target(Target::process(100)).build())?)
}

fn covered(counter: &Counter) -> Result<(Vec<u32>, Vec<Caveat>)> {
    let threads = counter.snapshot()?.per_thread()?;
    let tids = threads.into_iter().map(|(tid, _)| tid).collect();
    Ok((tids, counter.caveats()))
}

#[test]
fn a_thread_born_at_any_open_is_watched_once() {
    for birth in 0..3 {
        let root = process(&[100, 101, 102], 'S');
        let script = on_open(root.path(), move |root, opens, _| {
            if opens == birth {
                set_threads(root, 4, &[100, 101, 102, 103], 'S');
            }
            None
        });
        assert_eq!(attach(script).unwrap(), (vec![100, 101, 102, 103], vec![]));
    }
}

#[test]
fn a_thread_that_exits_before_its_turn_is_left_out() {
    let root = process(&[100, 101, 102], 'S');
    let script = on_open(root.path(), |root, _, tid| {
        set_threads(root, 2, &[100, 102], 'S');
        (tid == 101).then_some(libc::ESRCH)
    });
    assert_eq!(attach(script).unwrap(), (vec![100, 102], vec![]));
}

#[test]
fn a_process_that_exits_during_the_attach_is_not_found() {
    let root = process(&[100, 101], 'S');
    let error = attach(on_open(root.path(), |_, _, _| Some(libc::ESRCH))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TargetNotFound);
}

#[test]
fn a_thread_that_the_listings_hide_is_waited_for() {
    let root = process(&[], 'S');
    set_threads(root.path(), 2, &[100], 'S');
    let listings = AtomicU32::new(0);
    let script = Script::at(root.path()).cueing(move |root, file| {
        if file.ends_with("task") && listings.fetch_add(1, SeqCst) == 7 {
            set_threads(root, 2, &[100, 101], 'S');
        }
    });
    assert_eq!(attach(script).unwrap(), (vec![100, 101], vec![]));
}

#[test]
fn a_clone_that_began_before_the_open_is_waited_for() {
    let root = process(&[100], 'R');
    let path = root.path().to_owned();
    // The new thread shows only once its parent has run for a while.
    let script = Script::at(root.path()).counting(move |_, _| {
        set_threads(&path, 2, &[100, 101], 'S');
        Gain::default()
    });
    assert_eq!(attach(script).unwrap(), (vec![100, 101], vec![]));
}

#[test]
fn births_without_end_leave_a_caveat() {
    let root = process(&[100], 'S');
    let script = on_open(root.path(), |root, opens, _| {
        set_threads(root, 2, &[100, 101 + opens], 'S');
        None
    });
    assert_eq!(attach(script).unwrap().1, [Caveat::ThreadsMayBeMissing]);
}

/// The kernel gives EINVAL once a child has a copy of the unfinished group.
#[test]
fn a_birth_between_two_members_opens_the_group_again() {
    let root = process(&[100], 'S');
    let script = on_open(root.path(), |_, opens, _| {
        (opens < 3).then_some(libc::EINVAL)
    });
    let member = script.run(|| {
        let mut group = Group::builder()
            .target(Target::process(100))
            .build_group()?;
        group.add(&Builder::new(Software::PAGE_FAULTS))
    });
    assert_eq!(covered(&member.unwrap()).unwrap(), (vec![100], vec![]));
}
