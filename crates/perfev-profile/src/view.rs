//! One event's stacks, and what they add up to.

use std::cmp::Reverse;
use std::fmt;
use std::hash::Hash;

use hashbrown::HashMap;

use crate::event::Unit;
use crate::intern::Interner;
use crate::module::{Module, ModuleKind};
use crate::profile::Profile;
use crate::symbols::Frame;
use crate::tally::{Cell, Tally};
use crate::text::Printable;
use crate::track::tasks::Thread;

/// The stacks of one event, or of blocked time, for all threads or some.
#[derive(Clone)]
pub struct View<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) tally: &'a Tally,
    name: &'a str,
    unit: Unit,
    /// By thread index; `None` selects all.
    selected: Option<Vec<bool>>,
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View")
            .field("name", &self.name)
            .field("samples", &self.samples())
            .field("weight", &self.weight())
            .finish_non_exhaustive()
    }
}

/// What a function, or another group of frames, cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// The weight of the stacks in which it is innermost: its self cost.
    pub own: u64,
    /// The weight of the stacks that it is anywhere in. Recursion counts once.
    pub total: u64,
    /// The number of samples behind `own`.
    pub samples: u64,
}

/// A function and its cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function<'a> {
    /// Its name, as [`Frame::function`] gives it.
    pub name: &'a str,
    /// The module that holds it.
    pub module: &'a Module,
    /// What it cost.
    pub cost: Cost,
}

/// The name, with control characters escaped.
impl fmt::Display for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Printable(self.name).to_string())
    }
}

/// One thread's samples of one distinct stack.
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    profile: &'a Profile,
    cell: &'a Cell,
}

impl<'a> Stack<'a> {
    /// The thread.
    #[must_use]
    pub fn thread(&self) -> &'a Thread {
        &self.profile.threads[self.cell.thread.index()]
    }

    /// The frames, innermost first; never none. A cut stack ends in the marker `[cut]`.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &'a Frame> + Clone + use<'a> {
        let profile = self.profile;
        profile
            .frame_indices(self.cell.stack)
            .map(|index| &profile.frames.items()[index])
    }

    /// Whether outer frames are known to be missing.
    #[must_use]
    pub fn is_cut(&self) -> bool {
        let mut frames = self.frames();
        let outermost = frames.next_back().map(|frame| frame.module().kind());
        outermost == Some(ModuleKind::Marker) && frames.next().is_some()
    }

    /// The sum of its samples' weights.
    #[must_use]
    pub fn weight(&self) -> u64 {
        self.cell.weight
    }

    /// The number of its samples.
    #[must_use]
    pub fn samples(&self) -> u64 {
        self.cell.samples
    }
}

impl<'a> View<'a> {
    pub(crate) fn new(profile: &'a Profile, name: &'a str, unit: Unit, tally: &'a Tally) -> Self {
        Self {
            profile,
            tally,
            name,
            unit,
            selected: None,
        }
    }

    /// The event's name, or `off-cpu`.
    #[must_use]
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// What its weights count.
    #[must_use]
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// The sum of all weights, saturating at `u64::MAX`.
    #[must_use]
    pub fn weight(&self) -> u64 {
        self.cells()
            .fold(0, |sum, cell| sum.saturating_add(cell.weight))
    }

    /// The number of samples.
    #[must_use]
    pub fn samples(&self) -> u64 {
        self.cells().map(|cell| cell.samples).sum()
    }

    /// Narrows the view to the threads that `keep` accepts.
    #[must_use]
    pub fn filter(mut self, mut keep: impl FnMut(&Thread) -> bool) -> Self {
        let threads = self.profile.threads.iter().enumerate();
        self.selected = Some(
            threads
                .map(|(index, thread)| self.is_selected(index) && keep(thread))
                .collect(),
        );
        self
    }

    /// The distinct stacks in order of first appearance, each once for every thread that had it.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'a>> {
        let profile = self.profile;
        self.cells().map(move |cell| Stack { profile, cell })
    }

    /// Every function, by falling self cost. Inlined code counts for the function that it is in.
    #[must_use]
    pub fn functions(&self) -> Vec<Function<'a>> {
        let rows = self.group_by(
            |_| (),
            |frame| (!frame.is_inlined()).then(|| (frame.function(), frame.module())),
        );
        rows.into_iter()
            .map(|((), (name, module), cost)| Function { name, module, cost })
            .collect()
    }

    /// Adds costs up by keys of your own, one for the thread and one for the frame, and sorts
    /// them by falling self cost, then total cost. A frame whose key is `None` is passed over, so
    /// that its self cost goes to its caller.
    pub fn group_by<T, K>(
        &self,
        thread_key: impl FnMut(&'a Thread) -> T,
        mut frame_key: impl FnMut(&'a Frame) -> Option<K>,
    ) -> Vec<(T, K, Cost)>
    where
        T: Clone + Eq + Hash,
        K: Clone + Eq + Hash,
    {
        // Keys are made and hashed once, not once for every stack that they are in.
        let (mut thread_keys, mut frame_keys) = (Interner::default(), Interner::default());
        let of_thread: Vec<_> = self
            .profile
            .threads
            .iter()
            .map(thread_key)
            .map(|key| thread_keys.intern(key))
            .collect();
        let frames = self.profile.frames.items().iter();
        let of_frame: Vec<_> = frames
            .map(|frame| Some(frame_keys.intern(frame_key(frame)?)))
            .collect();

        let mut costs = HashMap::<(u32, u32), Cost>::new();
        let mut last_counted_in = vec![usize::MAX; frame_keys.values().len()];
        for (number, cell) in self.cells().enumerate() {
            let keys = self
                .profile
                .frame_indices(cell.stack)
                .filter_map(|index| of_frame[index]);
            for (depth, key) in keys.enumerate() {
                if std::mem::replace(&mut last_counted_in[key as usize], number) == number {
                    continue;
                }
                let cost = costs
                    .entry((of_thread[cell.thread.index()], key))
                    .or_default();
                cost.total = cost.total.saturating_add(cell.weight);
                if depth == 0 {
                    cost.own = cost.own.saturating_add(cell.weight);
                    cost.samples += cell.samples;
                }
            }
        }
        let mut costs: Vec<_> = costs.into_iter().collect();
        costs.sort_unstable_by_key(|&(keys, cost)| (Reverse((cost.own, cost.total)), keys));
        let (threads, frames) = (thread_keys.values(), frame_keys.values());
        costs
            .into_iter()
            .map(|((thread, frame), cost)| {
                (
                    threads[thread as usize].clone(),
                    frames[frame as usize].clone(),
                    cost,
                )
            })
            .collect()
    }

    pub(crate) fn is_selected(&self, thread: usize) -> bool {
        self.selected
            .as_ref()
            .is_none_or(|selected| selected[thread])
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &'a Cell> {
        self.tally
            .cells
            .iter()
            .filter(|cell| self.is_selected(cell.thread.index()))
    }
}
