//! The one owner of a group's state, which all handles to the group share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use perfev_core::{Descriptor, Reach};

use super::state::State;
use super::switching::Followed;
use super::values::Values;
use crate::host::{ExecWatch, Fd, Host};
use crate::open::{OpenGroup, Request};
use crate::{Error, Result, Target};

/// How long an exiting child may keep its group from being read.
const PATIENCE: Duration = Duration::from_secs(5);

/// Nothing sleeps or reads procfs under the lock. The two atomics serve a lone descriptor, which is
/// read and switched without it.
#[derive(Debug)]
pub(super) struct Shared {
    stage: Mutex<Stage>,
    /// Whether the leader was last switched on.
    is_on: AtomicBool,
    /// Counts resets, so that a copy of the baselines can be checked.
    resets: AtomicU64,
    /// Tells this group's counters from all others.
    serial: u64,
    followed: Option<Followed>,
    execs: Option<Arc<ExecWatch>>,
}

/// Building the state would be a tenth of opening a lone counter, which may never need it.
#[derive(Debug)]
enum Stage {
    Alone(Box<Request>, Fd, u32, Host),
    Built(Box<State>),
}

impl Shared {
    pub(super) fn alone(
        request: Box<Request>,
        descriptor: Fd,
        thread: u32,
        host: Host,
    ) -> Arc<Self> {
        Self::at(Stage::Alone(request, descriptor, thread, host), None, None)
    }

    pub(super) fn new(
        group: OpenGroup,
        target: &Target,
        execs: Option<Arc<ExecWatch>>,
    ) -> Arc<Self> {
        let followed = Followed::by(&group, target);
        let state = State::new(group, target.clone());
        Self::at(Stage::Built(Box::new(state)), followed, execs)
    }

    #[inline]
    fn at(stage: Stage, followed: Option<Followed>, execs: Option<Arc<ExecWatch>>) -> Arc<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            stage: Mutex::new(stage),
            is_on: AtomicBool::new(false),
            resets: AtomicU64::new(0),
            serial: SERIAL.fetch_add(1, Relaxed),
            followed,
            execs,
        })
    }

    /// Runs `call` under the lock.
    pub(super) fn with<T>(&self, call: impl FnOnce(&mut State) -> T) -> T {
        // The state is whole between any two statements that could panic.
        let mut stage = self.stage.lock().unwrap_or_else(PoisonError::into_inner);
        call(stage.state())
    }

    #[inline]
    pub(super) fn serial(&self) -> u64 {
        self.serial
    }

    /// The tasks that may have inherited the group.
    pub(super) fn followed(&self) -> Option<&Followed> {
        self.followed.as_ref()
    }

    pub(super) fn execs(&self) -> Option<&ExecWatch> {
        self.execs.as_deref()
    }

    pub(super) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    #[inline]
    pub(super) fn note_switch(&self, on: bool) {
        self.is_on.store(on, Relaxed);
    }

    /// The leader, if it is all there is to read and switch.
    pub(super) fn lone_descriptor(&self) -> Option<Arc<Descriptor>> {
        let is_watched = self.execs.is_some() || self.followed().is_some_and(Followed::is_outside);
        self.with(|state| state.lone_descriptor().filter(|_| !is_watched)?.plain())
    }

    /// Switches the [lone descriptor](Self::lone_descriptor), and tells whether that worked.
    /// Whatever runs after enabling and before disabling is counted, so this path is short.
    #[inline]
    pub(super) fn switch_alone(&self, leader: &Descriptor, on: bool) -> bool {
        if on {
            self.note_switch(true);
            leader.enable(Reach::Event).is_ok()
        } else {
            let result = leader.disable(Reach::Event);
            self.note_switch(false);
            result.is_ok()
        }
    }

    /// One pass over a member's descriptors.
    pub(super) fn switch_once(&self, member: usize, on: bool) -> Result<()> {
        self.with(|state| {
            if member == 0 && !(on && state.target().awaits_exec()) {
                self.note_switch(on);
            }
            state.switch(member, on)
        })
    }

    /// Refreshes every member's values, and lets `then` see them. Errors name `member`.
    pub(super) fn read<T>(
        &self,
        member: usize,
        mut then: impl FnMut(&mut State) -> T,
    ) -> Result<T> {
        let (mut done, mut deadline) = (0, None);
        loop {
            let read = self.with(|state| state.read(&mut done).map(|()| then(state)));
            // An exiting child's copy of the group loses its members one by one.
            let is_torn = |error: &Error| error.raw_os_error() == Some(libc::ECHILD);
            if read.as_ref().is_err_and(is_torn)
                && Instant::now() < *deadline.get_or_insert_with(|| Instant::now() + PATIENCE)
            {
                thread::sleep(Duration::from_micros(50));
                continue;
            }
            let checked = read.and_then(|value| {
                self.execs().map_or(Ok(()), ExecWatch::check_start)?;
                Ok(value)
            });
            return checked.map_err(|error| self.with(|state| state.describe(member, error)));
        }
    }

    /// Resets one member, or without one all of them.
    pub(super) fn reset(&self, only: Option<usize>) -> Result<()> {
        self.read(only.unwrap_or(0), |state| {
            state.reset(only);
            self.resets.fetch_add(1, Relaxed);
        })
    }

    /// Brings a copy of the lone descriptor's baselines up to date. `resets` is its age.
    #[inline]
    pub(super) fn update_baselines(&self, baselines: &mut [Values], resets: &mut u64) {
        if *resets != self.resets.load(Relaxed) {
            *resets = self.copy_baselines(baselines);
        }
    }

    #[cold]
    pub(super) fn copy_baselines(&self, baselines: &mut [Values]) -> u64 {
        self.with(|state| {
            for (member, baseline) in baselines.iter_mut().enumerate() {
                *baseline = state.first_baseline(member);
            }
            self.resets.load(Relaxed)
        })
    }
}

impl Stage {
    fn state(&mut self) -> &mut State {
        match self {
            Self::Built(state) => state,
            Self::Alone(request, descriptor, thread, host) => {
                let group = OpenGroup::alone(
                    Request::clone(request),
                    descriptor.clone(),
                    *thread,
                    host.clone(),
                );
                *self = Self::Built(Box::new(State::new(group, Target::this_thread())));
                self.state()
            }
        }
    }
}
