//! The finished result.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::time::{Duration, SystemTime};

use crate::depth::StackAdvice;
use crate::detail::Detail;
use crate::event::{Event, Family, Unit};
use crate::intern::Slices;
use crate::loss::Loss;
use crate::symbols::Frame;
use crate::tally::Tally;
use crate::timeline::Timeline;
use crate::track::stacks::StackId;
use crate::track::tasks::Thread;
use crate::view::View;
use crate::warning::Warning;

/// Named stacks with their weights, and each thread's timeline. Made by a
/// [`Profiler`](crate::Profiler).
///
/// Weights of different events cannot be added, so they are read through one [`View`] each.
#[derive(Clone)]
pub struct Profile {
    pub(crate) events: Vec<(Event, Tally)>,
    pub(crate) families: Vec<Family>,
    pub(crate) blocked: Option<Tally>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) details: Vec<Detail>,
    /// The locations of each stack.
    pub(crate) stacks: Slices<u32>,
    /// The frames of each location.
    pub(crate) frames: Slices<Frame>,
    pub(crate) timelines: Vec<Timeline>,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) loss: Loss,
    pub(crate) recorded: Option<RangeInclusive<u64>>,
    pub(crate) duration: Duration,
    pub(crate) start_time: Option<SystemTime>,
    pub(crate) stack_advice: Option<StackAdvice>,
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("views", &self.views().collect::<Vec<_>>())
            .field("loss", &self.loss)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

impl Profile {
    /// One event's samples, weighted by period.
    ///
    /// # Panics
    /// If `event` did not come from [`Profiler::add_event`](crate::Profiler::add_event).
    #[must_use]
    pub fn view(&self, event: usize) -> View<'_> {
        let (known, _) = &self.events[event];
        View::new(self, known.name(), known.unit(), vec![event])
    }

    /// A view of each event, by index.
    pub fn views(&self) -> impl ExactSizeIterator<Item = View<'_>> {
        (0..self.events.len()).map(|event| self.view(event))
    }

    /// A view of each event, in which those that a hybrid CPU records once for each kind of core
    /// are one: `cpu_core/cycles/u` and `cpu_atom/cycles/u` give `cycles:u`.
    /// [`Stack::event`](crate::Stack::event) tells them apart.
    pub fn merged_views(&self) -> impl ExactSizeIterator<Item = View<'_>> {
        self.families.iter().map(|Family { name, events }| {
            let unit = self.events[events[0]].0.unit();
            View::new(self, name, unit, events.clone())
        })
    }

    /// The events, by index.
    pub fn events(&self) -> impl ExactSizeIterator<Item = &Event> {
        self.events.iter().map(|(event, _)| event)
    }

    /// Blocked spans, weighted by their length; `None` if there were no switch records.
    ///
    /// A span has the stack that an [event at the switch](Event::fires_at_switch) sampled as it
    /// began, or else the one frame `[no stack]`.
    #[must_use]
    pub fn off_cpu(&self) -> Option<View<'_>> {
        (self.blocked.as_ref()).map(|_| View::new(self, "off-cpu", Unit::Nanoseconds, Vec::new()))
    }

    /// Each thread's timeline, by process and thread id. Empty without switch records, which
    /// must carry the thread and the time.
    #[must_use]
    pub fn timelines(&self) -> &[Timeline] {
        &self.timelines
    }

    /// Why frames have no names, or doubtful ones.
    #[must_use]
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// What the kernel dropped.
    #[must_use]
    pub fn loss(&self) -> Loss {
        self.loss
    }

    /// The time that it covers; zero if the records have no times.
    #[must_use]
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The time of day at which it starts, if known. For a file that does not state its clock,
    /// this is worked out from when the file was last written.
    #[must_use]
    pub fn start_time(&self) -> Option<SystemTime> {
        self.start_time
    }

    /// The first and the last time of all records, selected or not, in nanoseconds on their clock.
    #[must_use]
    pub fn recorded_times(&self) -> Option<RangeInclusive<u64>> {
        self.recorded.clone()
    }

    /// How much stack memory to copy, if some stacks were cut for want of it.
    #[must_use]
    pub fn stack_advice(&self) -> Option<StackAdvice> {
        self.stack_advice
    }

    pub(crate) fn frame_indices(&self, stack: StackId) -> FrameIndices<'_> {
        FrameIndices {
            frames: &self.frames,
            locations: self.stacks.get(stack.0).iter(),
            front: 0..0,
            back: 0..0,
        }
    }
}

/// A stack as indices into `frames.items()`, innermost first.
#[derive(Clone)]
pub(crate) struct FrameIndices<'a> {
    frames: &'a Slices<Frame>,
    locations: std::slice::Iter<'a, u32>,
    front: Range<usize>,
    back: Range<usize>,
}

impl Iterator for FrameIndices<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        // Every location has a frame.
        self.front.next().or_else(|| match self.locations.next() {
            Some(&location) => {
                self.front = self.frames.range(location);
                self.front.next()
            }
            None => self.back.next(),
        })
    }
}

impl DoubleEndedIterator for FrameIndices<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<usize> {
        self.back
            .next_back()
            .or_else(|| match self.locations.next_back() {
                Some(&location) => {
                    self.back = self.frames.range(location);
                    self.back.next_back()
                }
                None => self.front.next_back(),
            })
    }
}
