//! A contest's results, and whether they meet its goals.

use std::fmt;

use crate::Clock;

/// A contender's part in the ratios.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// perfev, used as its documentation recommends. The goals are for this one.
    Ours,
    /// A published crate or tool.
    Peer,
    /// Code written by hand for this one case.
    Floor,
    /// Shown, but in no ratio.
    Extra,
}

/// One contender's result.
#[derive(Clone, Debug)]
pub struct Figure {
    /// Its part in the ratios.
    pub role: Role,
    /// Its name, with a peer's version.
    pub name: String,
    /// The median time per item.
    pub nanoseconds: f64,
    /// The mean allocations per item, if it ran in this process.
    pub allocations: Option<f64>,
    /// The most bytes that it held, if that was measured.
    pub peak_memory: Option<u64>,
}

/// What perfev aims for in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// At least this many times as fast as the best peer.
    TimesPeer(f64),
    /// At most this many times the floor's time.
    WithinFloor(f64),
    /// At most this many microseconds for each item.
    Microseconds(f64),
    /// No allocation at all.
    NoAllocation,
    /// A peak of at most this many MiB.
    MemoryMib(f64),
    /// At most this fraction of the memory of the fastest peer.
    MemoryOfPeer(f64),
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimesPeer(times) => write!(f, "at least {times:.2}× the best peer's speed"),
            Self::WithinFloor(times) => write!(f, "at most {times}× the floor's time"),
            Self::Microseconds(limit) => write!(f, "at most {limit} µs"),
            Self::NoAllocation => f.write_str("no allocation"),
            Self::MemoryMib(limit) => write!(f, "at most {limit} MiB"),
            Self::MemoryOfPeer(share) => write!(f, "at most {share}× the best peer's memory"),
        }
    }
}

pub(crate) fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// The results of one contest.
#[derive(Clone, Debug)]
pub struct Row {
    /// What an item is.
    pub unit: &'static str,
    /// What the times were measured on.
    pub clock: Clock,
    /// How many rounds each median is taken over.
    pub rounds: usize,
    /// What perfev aims for.
    pub goals: Vec<Goal>,
    /// Each contender's result.
    pub figures: Vec<Figure>,
}

impl Row {
    /// The fastest contender with this role.
    #[must_use]
    pub fn best(&self, role: Role) -> Option<&Figure> {
        let figures = self.figures.iter().filter(|figure| figure.role == role);
        figures.min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds))
    }

    /// How many times as fast as the best peer perfev is.
    #[must_use]
    pub fn times_peer(&self) -> Option<f64> {
        Some(self.best(Role::Peer)?.nanoseconds / self.best(Role::Ours)?.nanoseconds)
    }

    /// How many times the floor's time perfev takes.
    #[must_use]
    pub fn over_floor(&self) -> Option<f64> {
        Some(self.best(Role::Ours)?.nanoseconds / self.best(Role::Floor)?.nanoseconds)
    }

    /// The figure that a goal is about and whether it is met, or `None` if it was not measured.
    #[must_use]
    pub fn judge(&self, goal: Goal) -> Option<(f64, bool)> {
        let memory = |role| Some(mib(self.best(role)?.peak_memory?));
        let at_most = |value: f64, limit| (value, value <= limit);
        Some(match goal {
            Goal::TimesPeer(least) => self.times_peer().map(|times| (times, times >= least))?,
            Goal::WithinFloor(limit) => at_most(self.over_floor()?, limit),
            Goal::Microseconds(limit) => at_most(self.best(Role::Ours)?.nanoseconds / 1e3, limit),
            Goal::NoAllocation => at_most(self.best(Role::Ours)?.allocations?, 0.0),
            Goal::MemoryMib(limit) => at_most(memory(Role::Ours)?, limit),
            Goal::MemoryOfPeer(limit) => at_most(memory(Role::Ours)? / memory(Role::Peer)?, limit),
        })
    }
}
