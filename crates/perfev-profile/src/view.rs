//! One event's stacks, and what they add up to.

use std::cmp::Reverse;
use std::fmt;
use std::hash::Hash;

use hashbrown::HashMap;

use crate::detail::{Detail, Labels};
use crate::event::{Event, Unit};
use crate::intern::Interner;
use crate::memo::Memo;
use crate::module::{Module, ModuleKind};
use crate::profile::Profile;
use crate::symbols::Frame;
use crate::tally::{Amount, Cell, Tally};
use crate::text::Printable;
use crate::track::tasks::Thread;

/// The stacks of one event, or of blocked time, or those of them that filters have left.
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
    events: Vec<usize>,
    name: &'a str,
    unit: Unit,
    cells: Vec<&'a Cell>,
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
    /// The number of samples behind `total`.
    total_samples: u64,
    /// The sum of `own`'s samples' [latencies](Stack::latency), and how many of them have one.
    latency: (u64, u64),
}

impl Cost {
    pub(crate) fn own_amount(&self) -> Amount {
        Amount {
            weight: self.own,
            samples: self.samples,
        }
    }

    pub(crate) fn total_amount(&self) -> Amount {
        Amount {
            weight: self.total,
            samples: self.total_samples,
        }
    }

    /// The mean [latency](Stack::latency) of the samples behind `own` that have one.
    #[must_use]
    pub fn mean_latency(&self) -> Option<f64> {
        let (sum, samples) = self.latency;
        (samples > 0).then(|| sum as f64 / samples as f64)
    }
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
        f.pad(&Printable::new(self.name).to_string())
    }
}

/// One thread's samples of one distinct stack.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    profile: &'a Profile,
    pub(crate) cell: &'a Cell,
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
        &self.profile.threads[self.cell.key.thread.index()]
    }

    /// The frames, innermost first; never none. A cut stack ends in the marker `[cut]`.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &'a Frame> + Clone + use<'a> {
        let profile = self.profile;
        profile
            .frame_indices(self.cell.key.stack)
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

    /// The event that sampled it; `None` for blocked time.
    #[must_use]
    pub fn event(&self) -> Option<&'a Event> {
        Some(&self.profile.events[self.cell.event? as usize].0)
    }

    /// Its thread's labels at the time.
    #[must_use]
    pub fn labels(&self) -> &'a Labels {
        &self.detail().labels
    }

    /// For blocked time: whether the wait had not ended when the profile did.
    #[must_use]
    pub fn is_still_waiting(&self) -> bool {
        self.detail().is_still_waiting
    }

    /// The CPU, if it was recorded and the profile is [split](crate::Split) by it.
    #[must_use]
    pub fn cpu(&self) -> Option<u32> {
        self.detail().cpu
    }

    /// The address of the data, if it was recorded and the profile is [split](crate::Split) by it.
    #[must_use]
    pub fn data_address(&self) -> Option<u64> {
        self.detail().data_address
    }

    /// What is mapped at that address, such as a file, `[heap]` or `//anon`, if data mappings were
    /// recorded and the profile is [split](crate::Split) by them. It may hold any character.
    #[must_use]
    pub fn data_mapping(&self) -> Option<&'a str> {
        self.detail().data_mapping.as_deref()
    }

    /// Where the data was found, such as `L2 hit`, if that was recorded and the profile is
    /// [split](crate::Split) by it.
    #[must_use]
    pub fn memory_level(&self) -> Option<&'a str> {
        self.detail().memory_level.as_deref()
    }

    /// Each sample's `WEIGHT` field, which for a load is its latency in cycles, if it was recorded
    /// and the profile is [split](crate::Split) by it.
    #[must_use]
    pub fn latency(&self) -> Option<u64> {
        self.detail().latency
    }

    fn detail(&self) -> &'a Detail {
        &self.profile.details[self.cell.key.detail.0 as usize]
    }
}

impl<'a> View<'a> {
    pub(crate) fn new(profile: &'a Profile, name: &'a str, unit: Unit, events: Vec<usize>) -> Self {
        let mut view = Self {
            profile,
            events,
            name,
            unit,
            cells: Vec::new(),
        };
        view.cells = view.tallies().flat_map(|tally| &tally.cells).collect();
        view
    }

    pub(crate) fn tallies(&self) -> impl Iterator<Item = &'a Tally> {
        let blocked = self
            .profile
            .blocked
            .iter()
            .filter(|_| self.is_blocked_time());
        blocked.chain(
            self.events
                .iter()
                .map(|&event| &self.profile.events[event].1),
        )
    }

    /// The event's name, or `off-cpu`.
    #[must_use]
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The indices of its events: several in a [merged](Profile::merged_views) view, and none for
    /// blocked time.
    #[must_use]
    pub fn events(&self) -> &[usize] {
        &self.events
    }

    /// What its weights count.
    #[must_use]
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// The sum of all weights, saturating at `u64::MAX`.
    #[must_use]
    pub fn weight(&self) -> u64 {
        self.amount().weight
    }

    /// The number of samples.
    #[must_use]
    pub fn samples(&self) -> u64 {
        self.amount().samples
    }

    /// One line on its size and on what is missing from it, such as
    /// `1541 samples, 385.250 ms in total; 0 samples lost; 3 with a cut stack`.
    #[must_use]
    pub fn summary(&self) -> String {
        let Amount { weight, samples } = self.amount();
        let what = if self.is_blocked_time() {
            "blocked span"
        } else {
            "sample"
        };
        let plural = if samples == 1 { "" } else { "s" };
        let (total, loss) = (self.unit.format(weight), self.profile.loss);
        let mut summary = format!("{samples} {what}{plural}, {total} in total; {loss}");
        let part = |is_in: fn(&Stack<'a>) -> bool| -> Amount {
            self.stacks()
                .filter(is_in)
                .map(|stack| stack.cell.amount())
                .sum()
        };
        let (cut, waiting) = (part(Stack::is_cut), part(Stack::is_still_waiting));
        if cut.samples > 0 {
            summary += &format!("; {} with a cut stack", cut.samples);
        }
        if waiting.samples > 0 {
            let time = self.unit.format(waiting.weight);
            summary += &format!("; {} still waiting at the end, for {time}", waiting.samples);
        }
        summary
    }

    /// Narrows the view to the threads that `keep` accepts.
    #[must_use]
    pub fn filter(self, mut keep: impl FnMut(&Thread) -> bool) -> Self {
        let mut asked = self.thread_memo();
        self.filter_stacks(|stack| {
            asked.get(stack.cell.key.thread.index(), || keep(stack.thread()))
        })
    }

    /// Narrows the view to the stacks that `keep` accepts.
    #[must_use]
    pub fn filter_stacks(mut self, mut keep: impl FnMut(Stack<'a>) -> bool) -> Self {
        let profile = self.profile;
        self.cells.retain(|&cell| keep(Stack { profile, cell }));
        self
    }

    /// Narrows the view to the stacks that have, anywhere, a frame that `is_wanted` accepts.
    #[must_use]
    pub fn filter_under(self, is_wanted: impl FnMut(&'a Frame) -> bool) -> Self {
        let (profile, mut is_wanted) = (self.profile, self.frame_test(is_wanted));
        self.filter_stacks(|stack| {
            profile
                .frame_indices(stack.cell.key.stack)
                .any(&mut is_wanted)
        })
    }

    /// Narrows the view to the samples that were taken in a frame that `is_wanted` accepts: the
    /// innermost one, or one that it is inlined in.
    #[must_use]
    pub fn filter_inside(self, is_wanted: impl FnMut(&'a Frame) -> bool) -> Self {
        let (profile, mut is_wanted) = (self.profile, self.frame_test(is_wanted));
        self.filter_stacks(|stack| {
            let innermost = profile.stacks.get(stack.cell.key.stack.0)[0];
            profile.frames.range(innermost).any(&mut is_wanted)
        })
    }

    /// The distinct stacks in order of first appearance, each once for every thread that had it,
    /// and for every set of labels and value of a [`Split`](crate::Split).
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
        frame_key: impl FnMut(&'a Frame) -> Option<K>,
    ) -> Vec<(T, K, Cost)>
    where
        T: Clone + Eq + Hash,
        K: Clone + Eq + Hash,
    {
        let (mut keys, mut of_thread) = (Interner::default(), self.thread_memo());
        let number = |stack: Stack<'a>| {
            let thread = stack.cell.key.thread.index();
            of_thread.get(thread, || keys.intern(thread_key(stack.thread())))
        };
        let rows = self.group_stacks_by(number, frame_key).into_iter();
        rows.map(|(number, key, cost)| (keys.values()[number as usize].clone(), key, cost))
            .collect()
    }

    /// As [`Self::group_by`], with a key for the whole stack in place of the thread's, such as its
    /// CPU or a label.
    pub fn group_stacks_by<T, K>(
        &self,
        mut stack_key: impl FnMut(Stack<'a>) -> T,
        mut frame_key: impl FnMut(&'a Frame) -> Option<K>,
    ) -> Vec<(T, K, Cost)>
    where
        T: Clone + Eq + Hash,
        K: Clone + Eq + Hash,
    {
        // A frame's key is made and hashed once, not once for every stack that it is in.
        let (mut stack_keys, mut frame_keys) = (Interner::default(), Interner::default());
        let (mut of_frame, frames) = (self.frame_memo(), self.profile.frames.items());

        let mut costs = HashMap::<(u32, u32), Cost>::new();
        let mut last_counted_in = Vec::new();
        for (number, stack) in self.stacks().enumerate() {
            let (cell, whole) = (stack.cell, stack_keys.intern(stack_key(stack)));
            let keys = self
                .profile
                .frame_indices(cell.key.stack)
                .filter_map(|index| {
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
                let cost = costs.entry((whole, key)).or_default();
                cost.total = cost.total.saturating_add(cell.weight);
                cost.total_samples += cell.samples;
                if depth == 0 {
                    cost.own = cost.own.saturating_add(cell.weight);
                    cost.samples += cell.samples;
                    if let Some(latency) = stack.latency() {
                        let sum = latency.saturating_mul(cell.samples);
                        cost.latency.0 = cost.latency.0.saturating_add(sum);
                        cost.latency.1 += cell.samples;
                    }
                }
            }
        }
        let mut costs: Vec<_> = costs.into_iter().collect();
        costs.sort_unstable_by_key(|&(keys, cost)| (Reverse((cost.own, cost.total)), keys));
        let (stacks, frames) = (stack_keys.values(), frame_keys.values());
        costs
            .into_iter()
            .map(|((stack, frame), cost)| {
                (
                    stacks[stack as usize].clone(),
                    frames[frame as usize].clone(),
                    cost,
                )
            })
            .collect()
    }

    pub(crate) fn amount(&self) -> Amount {
        self.cells().map(Cell::amount).sum()
    }

    pub(crate) fn is_blocked_time(&self) -> bool {
        self.events.is_empty()
    }

    /// Asks `test` once about each frame, by its index.
    pub(crate) fn frame_test<F: FnMut(&'a Frame) -> bool>(
        &self,
        mut test: F,
    ) -> impl FnMut(usize) -> bool + use<'a, F> {
        let (mut known, frames) = (self.frame_memo(), self.profile.frames.items());
        move |index| known.get(index, || test(&frames[index]))
    }

    pub(crate) fn thread_memo<T: Copy>(&self) -> Memo<T> {
        Memo::new(self.profile.threads.len(), self.cells.len())
    }

    pub(crate) fn frame_memo<T: Copy>(&self) -> Memo<T> {
        Memo::new(self.profile.frames.items().len(), self.cells.len())
    }

    pub(crate) fn cells(&self) -> impl ExactSizeIterator<Item = &'a Cell> {
        self.cells.iter().copied()
    }
}
