//! What Ctrl-C, SIGTERM and SIGHUP do to the measurement and to the command.
//!
//! A thread of its own decides, since the main one may be blocked in a write.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, getpgrp, getpid, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::procfs;

/// `timeout` signals its child and then its whole group, which is one request.
const ONE_REQUEST: Duration = Duration::from_millis(50);
/// After a second signal: from SIGTERM to SIGKILL, and from that to giving up on our own output.
const LAST_GRACE: Duration = Duration::from_secs(1);
const FIRST_LOOK: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct Signals {
    received: Arc<AtomicUsize>,
    must_stop: AtomicBool,
    is_urgent: AtomicBool,
    handles_interrupt: AtomicBool,
    /// Cleared before the command is reaped, after which its pid may be another's.
    command: Mutex<Option<Pid>>,
    /// Gets a byte with each decision and each child's exit, so none is missed before a sleep.
    wakeups: UnixStream,
    waker: UnixStream,
}

impl Signals {
    /// Installs the handlers, once.
    pub fn catch() -> io::Result<&'static Self> {
        static SIGNALS: OnceLock<Signals> = OnceLock::new();
        if let Some(signals) = SIGNALS.get() {
            return Ok(signals);
        }
        let hangup = (!was_ignored(SIGHUP)).then_some(SIGHUP);
        let caught = [SIGINT, SIGTERM].into_iter().chain(hangup);
        let (arrivals, sender) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(arrivals, sender, WithRawSiginfo, [0; 0])?;
        let received = Arc::default();
        for signal in caught {
            signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
            delivery.handle().add_signal(signal)?;
        }
        let (wakeups, waker) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        waker.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(SIGCHLD, waker.try_clone()?)?;
        let signals = SIGNALS.get_or_init(|| Self {
            received,
            must_stop: AtomicBool::new(false),
            is_urgent: AtomicBool::new(false),
            handles_interrupt: AtomicBool::new(false),
            command: Mutex::new(None),
            wakeups,
            waker,
        });
        let watcher = Watcher { signals, delivery };
        thread::Builder::new().spawn(|| watcher.run())?;
        Ok(signals)
    }

    /// Whether a command started after [`catch`](Self::catch) gets the dispositions that we did.
    pub fn can_spawn_after_catching() -> bool {
        ![SIGINT, SIGTERM, SIGCHLD].into_iter().any(was_ignored)
    }

    /// The latest signal that asked us to end.
    pub fn received(&self) -> Option<i32> {
        Some(self.received.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }

    /// Whether the measurement must end now, and not with the command.
    pub fn must_stop(&self) -> bool {
        self.must_stop.load(Ordering::SeqCst)
    }

    /// Whether a second signal is ending both the command and us.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent.load(Ordering::SeqCst)
    }

    /// Whether the command may be acting on the SIGINT that we got.
    pub fn may_command_be_saving(&self) -> bool {
        self.received() == Some(SIGINT) && self.handles_interrupt.load(Ordering::SeqCst)
    }

    /// Names the command that signals concern. Take it back before reaping it.
    pub fn set_command(&self, command: Option<&Child>) {
        *self.command() = command.map(Pid::from_child);
    }

    fn command(&self) -> MutexGuard<'_, Option<Pid>> {
        self.command.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends SIGTERM to the command.
    pub fn terminate_command(&self) {
        self.send(Signal::TERM);
    }

    fn send(&self, signal: Signal) {
        if let Some(pid) = *self.command() {
            let _ = kill_process(pid, signal);
        }
    }

    /// Ends the present [sleep](Self::sleep), or the next.
    pub fn wake(&self) {
        // A full socket wakes the sleeper too.
        let _ = (&self.waker).write(&[0]);
    }

    /// Returns at the deadline, or on a signal or a child's exit since the last call.
    pub fn sleep(&self, deadline: Option<Instant>) -> io::Result<()> {
        wait_for_input(&self.wakeups, deadline)?;
        let _ = (&self.wakeups).read(&mut [0; 64]);
        Ok(())
    }
}

struct Watcher {
    signals: &'static Signals,
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
}

#[derive(Clone, Copy)]
struct Arrival {
    signal: i32,
    is_from_terminal: bool,
}

impl Watcher {
    fn run(mut self) {
        let first = self.first_arrival();
        let first_came = Instant::now();
        self.decide(!self.has_reached_command(first));

        let second = loop {
            let is_new = |next: &Arrival| {
                next.is_from_terminal && next.signal == SIGINT || first_came.elapsed() > ONE_REQUEST
            };
            if let Some(next) = self.next_arrival(None).filter(is_new) {
                break next;
            }
        };
        self.signals.is_urgent.store(true, Ordering::SeqCst);
        self.decide(true);
        self.signals.send(Signal::TERM);
        thread::sleep(LAST_GRACE);
        self.signals.send(Signal::KILL);
        thread::sleep(LAST_GRACE);
        signal_hook::low_level::exit(128 + second.signal);
    }

    /// Many handlers take themselves away as they run, so the command is looked at beforehand too.
    /// They are installed early, so each pause is twice the last.
    fn first_arrival(&mut self) -> Arrival {
        let mut pause = FIRST_LOOK;
        loop {
            let arrival = self.next_arrival(Instant::now().checked_add(pause));
            let command = *self.signals.command();
            let handles = |pid: Pid| {
                let pid = pid.as_raw_nonzero().get().unsigned_abs();
                let has = |key| signal_mask(Some(pid), key).is_none_or(|mask| is_in(mask, SIGINT));
                has("SigCgt") || has("SigBlk") || has("SigIgn") && !was_ignored(SIGINT)
            };
            if command.is_some_and(handles) {
                self.signals.handles_interrupt.store(true, Ordering::SeqCst);
            }
            match arrival {
                Some(arrival) => return arrival,
                None => pause = pause.saturating_mul(2),
            }
        }
    }

    fn next_arrival(&mut self, deadline: Option<Instant>) -> Option<Arrival> {
        if wait_for_input(self.delivery.get_read(), deadline).is_err() {
            thread::sleep(ONE_REQUEST);
        }
        self.delivery.pending().last().map(|info| Arrival {
            signal: info.si_signo,
            // What processes send has a code of 0 or less.
            is_from_terminal: info.si_code > 0,
        })
    }

    /// A terminal signals the whole group. Nothing says whether a process did, but it is likely
    /// where the group is ours. A command that would have died of it is simply ended.
    fn has_reached_command(&self, arrival: Arrival) -> bool {
        let is_likely = || getpgrp() == getpid() && self.signals.may_command_be_saving();
        arrival.signal == SIGINT
            // A script's background jobs ignore it, so there it is sent to us alone.
            && !was_ignored(SIGINT)
            && self.signals.command().is_some()
            && (arrival.is_from_terminal || is_likely())
    }

    fn decide(&mut self, must_stop: bool) {
        self.signals.must_stop.store(must_stop, Ordering::SeqCst);
        self.signals.wake();
    }
}

fn wait_for_input(socket: &UnixStream, deadline: Option<Instant>) -> io::Result<()> {
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    match poll(&mut [PollFd::new(socket, PollFlags::IN)], timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether the signal was ignored when we started, as `nohup` leaves SIGHUP.
fn was_ignored(signal: i32) -> bool {
    static IGNORED: LazyLock<Option<u128>> = LazyLock::new(|| signal_mask(None, "SigIgn"));
    IGNORED.is_some_and(|mask| is_in(mask, signal))
}

/// One of the sets of signals of a process, or of this one.
fn signal_mask(pid: Option<u32>, key: &str) -> Option<u128> {
    u128::from_str_radix(&procfs::status_field(pid, key)?, 16).ok()
}

fn is_in(mask: u128, signal: i32) -> bool {
    mask >> (signal - 1) & 1 == 1
}
