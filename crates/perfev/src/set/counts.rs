//! The results of a whole set, and their differences, parts and sums.

use std::collections::BTreeMap;
use std::ops::Index;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use super::count::{Count, Label, Outcome};
use super::metric;
use crate::{Caveat, CpuSet, Error, Result, Snapshot};

type Entries = Vec<(Arc<Label>, Outcome)>;

/// A [`Count`] for each event of a [`CounterSet`](crate::CounterSet), in the list's order.
///
/// It prints as a table, with the reason for each missing value. With the `serde` feature it
/// serialises, and a missing value is null.
///
/// ```
/// use perfev::{CounterSet, Target};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut set = CounterSet::open(&"task-clock".parse()?, &Target::this_process())?;
/// set.enable()?;
/// let earlier = set.read()?;
/// let interval = set.read()?.since(&earlier)?;
/// for (tid, thread) in interval.per_thread()? {
///     println!("thread {tid}:\n{thread}");
/// }
/// assert_eq!(interval["task-clock"].unit(), "msec");
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Counts {
    counts: Vec<Count>,
    /// A snapshot of each group, to tell the CPUs and threads. A sum has none.
    outlines: Vec<Snapshot>,
    elapsed: Duration,
    /// The set's wall clock at the read.
    clock: Duration,
    caveats: Vec<Caveat>,
}

impl Counts {
    pub(super) fn new(
        entries: Entries,
        outlines: Vec<Snapshot>,
        elapsed: Duration,
        caveats: Vec<Caveat>,
    ) -> Self {
        let count = |(label, outcome)| Count {
            label,
            outcome,
            elapsed,
            metric: None,
        };
        let mut counts: Vec<_> = entries.into_iter().map(count).collect();
        metric::derive(&mut counts);
        Self {
            counts,
            outlines,
            elapsed,
            clock: elapsed,
            caveats,
        }
    }

    fn derived(&self, entries: Entries, outlines: Vec<Snapshot>, elapsed: Duration) -> Self {
        Self {
            clock: self.clock,
            ..Self::new(entries, outlines, elapsed, self.caveats.clone())
        }
    }

    /// The counts, in the list's order.
    pub fn iter(&self) -> slice::Iter<'_, Count> {
        self.counts.iter()
    }

    /// The first count of this name, in any letter case.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<&Count> {
        let exactly = self.iter().find(|count| count.name() == name);
        exactly.or_else(|| {
            self.iter()
                .find(|count| count.name().eq_ignore_ascii_case(name))
        })
    }

    /// For how long the set was enabled, by the wall clock.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The ways in which the counts fall short of the target. Usually there are none.
    #[must_use]
    pub fn caveats(&self) -> &[Caveat] {
        &self.caveats
    }

    /// What was counted between the read that gave `earlier` and the one that gave this.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the two are reversed, from different
    /// sets, split differently, or sums.
    pub fn since(&self, earlier: &Self) -> Result<Self> {
        if !self.matches(earlier, |a, b| Arc::ptr_eq(&a.label, &b.label)) {
            let cause = "the counts are from different sets";
            return Err(Error::invalid(cause, "take both from one"));
        }
        let Some(elapsed) = self.clock.checked_sub(earlier.clock) else {
            let hint = "subtract the earlier from the later";
            return Err(Error::invalid("the counts are reversed", hint));
        };
        let subtract = |(now, then): (&Count, &Count)| {
            let outcome = match (&now.outcome, &then.outcome) {
                (Outcome::Read(_, Some(now)), Outcome::Read(_, Some(then))) => {
                    Outcome::between(Some(then.end.clone()), now.end.clone())?
                }
                (Outcome::Read(..), Outcome::Read(..)) => return Err(is_a_sum()),
                (Outcome::Read(..), other) | (other, _) => other.clone(),
            };
            Ok((Arc::clone(&now.label), outcome))
        };
        let entries = self.iter().zip(earlier).map(subtract);
        let entries = entries.collect::<Result<_>>()?;
        Ok(self.derived(entries, self.outlines.clone(), elapsed))
    }

    /// The total of two runs of the same events, with metrics of the total. An event that failed
    /// in either has no count in it.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the events differ.
    pub fn plus(&self, other: &Self) -> Result<Self> {
        let is_same = |a: &Count, b: &Count| {
            a.qualified_name() == b.qualified_name() && a.label.identity == b.label.identity
        };
        if !self.matches(other, is_same) {
            let cause = "the counts are of different events";
            return Err(Error::invalid(cause, "open both sets from one list"));
        }
        let add = |(a, b): (&Count, &Count)| (Arc::clone(&a.label), a.outcome.plus(&b.outcome));
        let entries = self.iter().zip(other).map(add).collect();
        let mut sum = self.derived(
            entries,
            Vec::new(),
            self.elapsed.saturating_add(other.elapsed),
        );
        let added = other.caveats.iter().filter(|c| !self.caveats.contains(c));
        sum.caveats.extend(added);
        Ok(sum)
    }

    fn matches(&self, other: &Self, is_same: impl Fn(&Count, &Count) -> bool) -> bool {
        self.counts.len() == other.counts.len()
            && self.iter().zip(other).all(|(a, b)| is_same(a, b))
    }

    /// Each CPU's part, in ascending order. It leaves out events that are not counted on that CPU,
    /// as an uncore event is on most.
    ///
    /// # Errors
    ///
    /// As for [`Snapshot::per_cpu`], and for a [sum](Self::plus).
    pub fn per_cpu(&self) -> Result<Vec<(u32, Self)>> {
        self.split(Snapshot::per_cpu)
    }

    /// The sum of the CPUs that have the same key, such as those of a core or a socket, with those
    /// CPUs. The parts are in the order of their keys, and cannot be split or subtracted.
    ///
    /// # Errors
    ///
    /// As for [`per_cpu`](Self::per_cpu).
    pub fn per_cpu_group<K: Ord>(
        &self,
        mut key_of: impl FnMut(u32) -> K,
    ) -> Result<Vec<(K, CpuSet, Self)>> {
        let mut groups = BTreeMap::<K, Vec<(u32, Self)>>::new();
        for part in self.per_cpu()? {
            groups.entry(key_of(part.0)).or_default().push(part);
        }
        let sum = |(key, parts): (K, Vec<(u32, Self)>)| {
            let total = |Count { label, .. }: &Count| {
                let all = parts.iter().flat_map(|(_, part)| part);
                let own = all.filter(|count| Arc::ptr_eq(&count.label, label));
                let outcome = own
                    .map(|count| count.outcome.clone())
                    .reduce(|a, b| a.plus(&b))?;
                Some((Arc::clone(label), outcome))
            };
            let entries = self.iter().filter_map(total).collect();
            let cpus = parts.iter().map(|&(cpu, _)| cpu).collect();
            (key, cpus, self.derived(entries, Vec::new(), self.elapsed))
        };
        Ok(groups.into_iter().map(sum).collect())
    }

    /// The part of each thread that existed when the set opened, in ascending order of id. Threads
    /// and children that started later count under the one that they descend from.
    ///
    /// # Errors
    ///
    /// As for [`Snapshot::per_thread`], and for a [sum](Self::plus).
    pub fn per_thread(&self) -> Result<Vec<(u32, Self)>> {
        self.split(Snapshot::per_thread)
    }

    fn split(
        &self,
        parts_of: impl Fn(&Snapshot) -> Result<Vec<(u32, Snapshot)>>,
    ) -> Result<Vec<(u32, Self)>> {
        let mut parts = BTreeMap::<u32, (Entries, Vec<Snapshot>)>::new();
        for outline in &self.outlines {
            for (key, part) in parts_of(outline)? {
                parts.entry(key).or_default().1.push(part);
            }
        }
        for Count { label, outcome, .. } in self {
            match outcome {
                Outcome::Read(_, None) => return Err(is_a_sum()),
                Outcome::Read(_, Some(span)) => {
                    for (key, end) in parts_of(&span.end)? {
                        let part = Outcome::between(span.start.clone(), end)?;
                        let (entries, _) = parts.entry(key).or_default();
                        entries.push((Arc::clone(label), part));
                    }
                }
                Outcome::Failed(_) | Outcome::WallClock => {
                    for (entries, _) in parts.values_mut() {
                        entries.push((Arc::clone(label), outcome.clone()));
                    }
                }
            }
        }
        let part =
            |(key, (entries, outlines))| (key, self.derived(entries, outlines, self.elapsed));
        Ok(parts.into_iter().map(part).collect())
    }
}

fn is_a_sum() -> Error {
    Error::invalid(
        "a sum of runs cannot be split or subtracted",
        "do that before adding",
    )
}

impl<'a> IntoIterator for &'a Counts {
    type Item = &'a Count;
    type IntoIter = slice::Iter<'a, Count>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// # Panics
///
/// Where [`Counts::get`] finds none.
impl Index<&str> for Counts {
    type Output = Count;

    #[track_caller]
    fn index(&self, name: &str) -> &Count {
        let Some(count) = self.get(name) else {
            let names: Vec<_> = self.iter().map(Count::name).collect();
            panic!("no event is named {name:?}; the names are {names:?}");
        };
        count
    }
}
