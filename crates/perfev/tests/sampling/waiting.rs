//! Wake-ups, timeouts, stopping and the end of a target.

use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::{Duration, Instant};

use perfev::events::Software;
use perfev::sample::Stopper;
use perfev::{Builder, Clock, Sampler, Target, Wake};
use perfev_testkit::{gettid, isolated, require};

use crate::support::*;

fn is_readable(sampler: &Sampler, milliseconds: i32) -> bool {
    let mut entry = libc::pollfd {
        fd: sampler.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the call gets one entry.
    unsafe { libc::poll(&mut entry, 1, milliseconds) == 1 }
}

/// A worker whose own start-up is over, and an enabled sampler of it.
fn watched(builder: &mut Builder) -> (Worker, Sampler) {
    let worker = Worker::new();
    worker.touch(1);
    let builder = builder.target(worker.target()).enabled(true);
    let sampler = builder.build_sampler(64 << 10).unwrap();
    (worker, sampler)
}

#[test]
fn a_wait_times_out_below_the_mark_and_ends_above_it() {
    require!(PerfEvents);
    let (mut by_bytes, mut by_samples) = (faults(), faults());
    by_bytes.wakeup_watermark(100 * 32);
    by_samples.wakeup_events(100);
    for (mut builder, mark) in [(by_bytes, 100), (by_samples, 100), (faults(), 1024)] {
        let (worker, mut sampler) = watched(&mut builder);
        worker.touch(mark / 2);
        let (began, timeout) = (Instant::now(), Duration::from_millis(20));
        assert_eq!(sampler.wait(Some(timeout)).unwrap(), Wake::TimedOut);
        assert!(began.elapsed() >= timeout);

        worker.start_touching(mark / 2 + 1);
        assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
        assert!(read(&mut sampler, address).len() >= mark);
    }
}

#[test]
fn the_watermark_of_a_later_event_holds_for_the_shared_ring() {
    require!(PerfEvents);
    let mut sampler = Sampler::builder()
        .event(Builder::new(Software::DUMMY).comm(true))
        .event(faults().wakeup_watermark(400))
        .describe_existing(false)
        .build()
        .unwrap();
    sampler.enable().unwrap();
    perfev_testkit::Pages::new(20).touch();
    assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
}

#[test]
fn a_ring_wakes_before_it_is_too_full_for_a_large_sample() {
    require!(PerfEvents);
    let worker = Worker::new();
    worker.touch(1);
    let mut sampler = Sampler::builder()
        .event(Builder::new(Software::DUMMY).comm(true).enabled(true))
        .event(faults().sample_stack_user(56 << 10))
        .target(worker.target())
        .describe_existing(false)
        .ring_bytes(64 << 10)
        .build()
        .unwrap();
    // Less than half the ring, in records of 32 bytes, yet no sample would fit beside them.
    worker.run(|| (0..400).for_each(|_| rename_thread(b"name")));
    assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
}

#[test]
fn a_wake_up_whose_records_were_read_ends_no_wait() {
    require!(PerfEvents);
    let (worker, mut sampler) = watched(faults().wakeup_events(1));
    while_enabled(&mut sampler, || worker.touch(5));
    assert!(read(&mut sampler, address).len() >= 5);
    assert_eq!(sampler.wait(NO_TIME).unwrap(), Wake::TimedOut);
}

#[test]
fn a_full_ring_ends_every_wait_until_it_is_read() {
    require!(PerfEvents);
    let (worker, mut sampler) = watched(&mut faults());
    worker.touch(2100);
    for _ in 0..3 {
        assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
    }
}

#[test]
fn records_of_a_task_that_has_exited_come_before_the_end() {
    require!(PerfEvents);
    let (worker, mut sampler) = watched(&mut faults());
    let pages = worker.touch(100);
    drop(worker);
    for _ in 0..2 {
        assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
    }
    assert_eq!(
        within(&pages, &read(&mut sampler, address)),
        each_page(&pages)
    );
    for timeout in [None, NO_TIME, Some(Duration::MAX)] {
        assert_eq!(sampler.wait(timeout).unwrap(), Wake::Ended);
    }
}

#[test]
fn a_ring_goes_on_waking_whichever_of_its_writers_exits() {
    require!(PerfEvents);
    for survivor in 0..3 {
        let mut workers = Worker::spread(3);
        let mut builder = faults();
        builder
            .target(all_of(&workers))
            .wakeup_events(1)
            .enabled(true);
        let mut sampler = builder.build_sampler(64 << 10).unwrap();
        let survivor = workers.remove(survivor);
        drop(workers);

        // The wake-up is already there when the sampler learns of the exits.
        for _ in 0..2 {
            let pages = survivor.touch(10);
            assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
            let found = read(&mut sampler, |record| {
                address(record).filter(|_| record.tid() == Some(survivor.tid))
            });
            assert_each_page_once(&pages, &found);
        }
        drop(survivor);
        while sampler.wait(PATIENCE).unwrap() == Wake::Ready {
            read(&mut sampler, address);
        }
        assert_eq!(sampler.wait(NO_TIME).unwrap(), Wake::Ended);
    }
}

#[test]
fn another_thread_stops_this_wait_and_every_later_one() {
    require!(PerfEvents);
    let (worker, mut sampler) = watched(&mut faults());
    let pages = worker.touch(10);
    let stopper = sampler.stopper().clone();
    worker.start(move || {
        thread::sleep(Duration::from_millis(10));
        stopper.stop();
    });
    for _ in 0..2 {
        assert_eq!(sampler.wait(None).unwrap(), Wake::Stopped);
    }
    assert!(is_readable(&sampler, 0));
    assert_each_page_once(&pages, &read(&mut sampler, address));
}

#[test]
fn signals_end_a_wait_only_through_the_stopper() {
    static SIGNALS: AtomicU32 = AtomicU32::new(0);
    static STOPPER: OnceLock<Stopper> = OnceLock::new();
    extern "C" fn on_signal(_: i32, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
        SIGNALS.fetch_add(1, SeqCst);
        STOPPER.get().inspect(|stopper| stopper.stop());
    }
    require!(PerfEvents);
    isolated(|| {
        static IS_OVER: AtomicBool = AtomicBool::new(false);
        handle(libc::SIGUSR1, on_signal);
        let (worker, mut sampler) = watched(&mut faults());
        let waiter = gettid();
        worker.start(move || {
            while !IS_OVER.load(SeqCst) {
                // SAFETY: takes no pointer.
                unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), waiter, libc::SIGUSR1) };
                thread::sleep(Duration::from_millis(1));
            }
        });
        // Signals come faster than the timeout, which must not start over with each.
        let mut waits = Vec::new();
        let timeout = Duration::from_millis(30);
        while SIGNALS.load(SeqCst) < 20 {
            let began = Instant::now();
            waits.push((sampler.wait(Some(timeout)).ok(), began.elapsed() >= timeout));
        }
        STOPPER.set(sampler.stopper().clone()).unwrap();
        let last = sampler.wait(None);
        IS_OVER.store(true, SeqCst);
        assert!(
            waits
                .iter()
                .all(|&wait| wait == (Some(Wake::TimedOut), true))
        );
        assert_eq!(last.unwrap(), Wake::Stopped);
    });
}

#[test]
fn signals_disturb_neither_opening_nor_a_wait_without_a_timeout() {
    static SIGNALS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn on_signal(_: i32, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
        SIGNALS.fetch_add(1, SeqCst);
    }
    require!(PerfEvents);
    isolated(|| {
        handle(libc::SIGUSR1, on_signal);
        let (worker, pest, waiter) = (Worker::new(), Worker::new(), gettid());
        let (_until_dropped, is_over) = std::sync::mpsc::channel::<()>();
        pest.start(move || {
            while is_over.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: takes no pointer.
                unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), waiter, libc::SIGUSR1) };
            }
        });
        let mut builder = faults();
        builder.comm(true).mmap(true).enabled(true);
        builder.target(Target::this_process());
        let mut recorder = builder.build_flight_recorder(0).unwrap();
        assert!(!recorder.snapshot().unwrap().is_empty());
        drop(recorder);

        let mut builder = faults();
        builder.target(worker.target()).enabled(true);
        let mut sampler = builder.build_sampler(RING).unwrap();
        sampler.clock_converter(Clock::MONOTONIC).unwrap();
        let enough = SIGNALS.load(SeqCst) + 20;
        worker.start(move || {
            while SIGNALS.load(SeqCst) < enough {
                thread::sleep(Duration::from_millis(1));
            }
        });
        let pages = worker.start_touching(10);
        worker.dismiss();
        // Only the worker's exit ends it, since the records stay below the mark.
        assert_eq!(sampler.wait(None).unwrap(), Wake::Ready);
        assert_each_page_once(&pages, &read(&mut sampler, address));
        assert_eq!(sampler.wait(None).unwrap(), Wake::Ended);
    });
}

#[test]
fn an_event_loop_of_the_users_own_sees_every_record_and_the_end() {
    require!(PerfEvents);
    let (worker, mut sampler) = watched(faults().wakeup_events(100));
    assert!(!is_readable(&sampler, 0));
    let first = worker.touch(150);
    assert!(is_readable(&sampler, 60_000));
    let mut found = read(&mut sampler, address);

    let second = worker.touch(10);
    drop(worker);
    loop {
        assert!(is_readable(&sampler, 60_000));
        if sampler.wait(NO_TIME).unwrap() == Wake::Ended {
            break;
        }
        found.extend(read(&mut sampler, address));
    }
    assert_each_page_once(&first, &found);
    assert_each_page_once(&second, &found);
}
