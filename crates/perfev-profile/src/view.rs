//! One event's stacks, and what they add up to.

use std::cmp::Reverse;
use std::fmt;
use std::hash::Hash;

use hashbrown::{HashMap, HashSet};

use crate::event::Unit;
use crate::intern::Interner;
use crate::memo::Memo;
use crate::module::{Module, ModuleKind};
use crate::profile::Profile;
use crate::symbols::Frame;
use crate::tally::{Cell, Tally};
use crate::text::Printable;
use crate::track::tasks::{Thread, ThreadId};

/// The stacks of one event, or of blocked time, for all threads or some.
///
/// ```
/// fn print_modules(profile: &perfev_profile::Profile) {
///     let workers = profile.view(0).filter(|thread| thread.name().starts_with("worker"));
///     for ((), module, cost) in workers.group_by(|_| (), |frame| Some(frame.module().name())) {
///         println!("{:>12} {module:?}", cost.own);
///     }
/// }
/// ```
#[derive(Clone)]
pub struct View<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) tally: &'a Tally,
    name: &'a str,
    unit: Unit,
    /// The threads that filters have left out.
    hidden: HashSet<ThreadId>,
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
    /// Its name, as [`Frame::function`] gives it. `Display` escapes it.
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
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    profile: &'a Profile,
    cell: &'a Cell,
}

impl fmt::Debug for Stack<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frames: Vec<_> = self.frames().map(Frame::function).collect();
        f.debug_struct("Stack")
            .field("thread", self.thread())
            .field("frames", &frames)
            .field("weight", &self.weight())
            .finish_non_exhaustive()
    }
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
            hidden: HashSet::new(),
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
        let mut asked = self.thread_memo();
        for cell in &self.tally.cells {
            let thread = &self.profile.threads[cell.thread.index()];
            asked.get(cell.thread.index(), || {
                if self.is_selected(cell.thread) && !keep(thread) {
                    self.hidden.insert(cell.thread);
                }
            });
        }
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
        mut thread_key: impl FnMut(&'a Thread) -> T,
        mut frame_key: impl FnMut(&'a Frame) -> Option<K>,
    ) -> Vec<(T, K, Cost)>
    where
        T: Clone + Eq + Hash,
        K: Clone + Eq + Hash,
    {
        // Keys are made and hashed once, not once for every stack that they are in.
        let (mut thread_keys, mut frame_keys) = (Interner::default(), Interner::default());
        let (mut of_thread, mut of_frame) = (self.thread_memo(), self.frame_memo());
        let (threads, frames) = (&self.profile.threads, self.profile.frames.items());

        let mut costs = HashMap::<(u32, u32), Cost>::new();
        let mut last_counted_in = Vec::new();
        for (number, cell) in self.cells().enumerate() {
            let thread = cell.thread.index();
            let thread = of_thread.get(thread, || thread_keys.intern(thread_key(&threads[thread])));
            let keys = self.profile.frame_indices(cell.stack).filter_map(|index| {
                of_frame.get(index, || {
                    Some(frame_keys.intern(frame_key(&frames[index])?))
                })
            });
            for (depth, key) in keys.enumerate() {
                if key as usize == last_counted_in.len() {
                    last_counted_in.push(number);
                } else if std::mem::replace(&mut last_counted_in[key as usize], number) == number {
                    continue;
                }
                let cost = costs.entry((thread, key)).or_default();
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

    pub(crate) fn thread_memo<T: Copy>(&self) -> Memo<T> {
        Memo::new(self.profile.threads.len(), self.tally.cells.len())
    }

    pub(crate) fn frame_memo<T: Copy>(&self) -> Memo<T> {
        Memo::new(self.profile.frames.items().len(), self.tally.cells.len())
    }

    pub(crate) fn is_selected(&self, thread: ThreadId) -> bool {
        self.hidden.is_empty() || !self.hidden.contains(&thread)
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &'a Cell> {
        self.tally
            .cells
            .iter()
            .filter(|cell| self.is_selected(cell.thread))
    }
}
