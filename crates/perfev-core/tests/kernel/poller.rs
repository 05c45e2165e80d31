//! Readiness, hang-up and stopping.

use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};

use perfev_core::{Poller, Readiness};
use perfev_testkit::require;

use crate::*;

fn reports(poller: &Poller, timeout: Option<Duration>) -> Vec<(u32, Readiness)> {
    let mut all = Vec::new();
    poller
        .wait(timeout, |token, readiness| all.push((token, readiness)))
        .unwrap();
    all
}

#[test]
fn a_ring_at_its_mark_is_reported_once_under_its_token() {
    require!(PerfEvents);
    let (poller, quiet) = (Poller::new().unwrap(), ring(&faults(), 1));
    let busy = ring(faults().set_wakeup_events(10), 1);
    poller.add(quiet.descriptor(), 0).unwrap();
    poller.add(busy.descriptor(), u32::MAX).unwrap();
    touch(busy.descriptor(), 15);
    assert_eq!(reports(&poller, None), [(u32::MAX, Readiness::Readable)]);

    let (began, timeout) = (Instant::now(), Duration::from_micros(1500));
    assert_eq!(reports(&poller, Some(timeout)), []);
    assert!(began.elapsed() >= timeout);
}

#[test]
fn polling_the_pollers_own_descriptor_uses_the_wake_up() {
    require!(PerfEvents);
    let (poller, ring) = (
        Poller::new().unwrap(),
        ring(faults().set_wakeup_events(1), 1),
    );
    poller.add(ring.descriptor(), 0).unwrap();
    touch(ring.descriptor(), 1);
    let mut own = libc::pollfd {
        fd: poller.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the one entry outlives the call.
    assert_eq!(unsafe { libc::poll(&raw mut own, 1, -1) }, 1);
    assert_eq!(reports(&poller, Some(Duration::ZERO)), []);
    assert!(ring.unread_bytes() > 0);
}

#[test]
fn an_exited_thread_hangs_up_until_it_is_removed_and_its_records_stay() {
    require!(PerfEvents);
    let work = || {
        let ring = ring(&faults(), 1);
        let pages = touch(ring.descriptor(), 10);
        (ring, pages)
    };
    let (mut ring, pages) = thread::spawn(work).join().unwrap();
    let poller = Poller::new().unwrap();
    poller.add(ring.descriptor(), 7).unwrap();
    for _ in 0..2 {
        assert_eq!(reports(&poller, None), [(7, Readiness::HungUp)]);
    }
    poller.remove(ring.descriptor()).unwrap();
    assert_eq!(reports(&poller, Some(Duration::ZERO)), []);
    assert!(page_numbers(&pages, drain(&mut ring)).into_iter().eq(0..10));
}

#[test]
fn a_stop_ends_waits_that_have_no_end() {
    let poller = Poller::new().unwrap();
    let stopper = poller.stopper().clone();
    assert!(!stopper.is_stopped());
    thread::scope(|scope| {
        scope.spawn(|| stopper.stop());
        for timeout in [
            None,
            Some(Duration::MAX),
            Some(Duration::from_secs(1 << 40)),
        ] {
            assert_eq!(reports(&poller, timeout), []);
            assert!(poller.stopper().is_stopped());
        }
    });
}
