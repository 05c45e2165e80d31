//! The Firefox Profiler's processed profile format.

use std::io::{self, BufWriter, Write};

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, MarkerTiming,
    ProcessHandle, Profile, ReferenceTimestamp, SamplingInterval, StaticSchemaMarker,
    StaticSchemaMarkerField, StringHandle, ThreadHandle, Timestamp,
};
use hashbrown::HashMap;

use crate::event::Unit;
use crate::module::ModuleKind;
use crate::tally::Point;
use crate::text::Printable;
use crate::timeline::State;
use crate::track::tasks::Thread;
use crate::view::View;

const MILLISECOND: u64 = 1_000_000;

/// A span off the CPU.
struct Wait {
    name: StringHandle,
}

impl StaticSchemaMarker for Wait {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "Wait";
    const FIELDS: &'static [StaticSchemaMarkerField] = &[];

    fn name(&self, _: &mut Profile) -> StringHandle {
        self.name
    }

    fn category(&self, _: &mut Profile) -> CategoryHandle {
        CategoryHandle::OTHER
    }

    fn string_field_value(&self, _: u32) -> StringHandle {
        self.name
    }

    fn number_field_value(&self, _: u32) -> f64 {
        0.0
    }
}

struct Tracks {
    profile: Profile,
    /// The time that the profile calls zero.
    start: u64,
    processes: HashMap<u32, ProcessHandle>,
    threads: HashMap<(u32, u32), ThreadHandle>,
}

impl Tracks {
    fn time(&self, time: u64) -> Timestamp {
        Timestamp::from_nanos_since_reference(time.saturating_sub(self.start))
    }

    /// The thread's track, which takes the name given last.
    fn of(&mut self, thread: &Thread) -> ThreadHandle {
        let (profile, zero) = (&mut self.profile, Timestamp::from_nanos_since_reference(0));
        let (pid, tid) = (thread.pid(), thread.tid());
        let name = Printable(thread.name()).to_string();
        let process = *self
            .processes
            .entry(pid)
            .or_insert_with(|| profile.add_process(&name, pid, zero));
        let track = *self
            .threads
            .entry((pid, tid))
            .or_insert_with(|| profile.add_thread(process, tid, zero, pid == tid));
        profile.set_thread_name(track, &name);
        if pid == tid {
            profile.set_process_name(process, &name);
        }
        track
    }
}

impl View<'_> {
    /// Writes JSON for the [Firefox Profiler](https://profiler.firefox.com) (feature `firefox`).
    ///
    /// With [`Options::keep_samples`](crate::Options::keep_samples), samples have their true
    /// times, and waits are markers. Without it the call tree is the same, but the distinct stacks
    /// are merely laid out one after another.
    ///
    /// The format's weights have 32 bits, so they are divided by a unit, which the profile's name
    /// states. For a fixed period, that unit is the period.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_firefox(&self, out: impl Write) -> io::Result<()> {
        let points = self.points();
        let unit = weight_unit(&points);
        let is_time = self.unit() == Unit::Nanoseconds;
        let title = format!(
            "{} (weight 1 = {unit}{}; {})",
            Printable(self.name()),
            if is_time { " ns" } else { "" },
            self.profile.loss
        );
        let interval = SamplingInterval::from_nanos(if is_time { unit } else { MILLISECOND });
        let spans = self
            .profile
            .timelines
            .iter()
            .filter_map(|timeline| timeline.spans().first());
        let times = points
            .iter()
            .map(|point| point.time)
            .chain(spans.map(|span| span.start));
        let mut tracks = Tracks {
            profile: Profile::new(
                &title,
                ReferenceTimestamp::from_millis_since_unix_epoch(0.0),
                interval,
            ),
            start: times.min().unwrap_or(0),
            processes: HashMap::new(),
            threads: HashMap::new(),
        };
        tracks.profile.set_symbolicated(true);
        self.add_samples(&mut tracks, &points, unit);
        self.add_waits(&mut tracks);

        let mut out = BufWriter::new(out);
        serde_json::to_writer(&mut out, &tracks.profile)?;
        out.flush()
    }

    fn points(&self) -> Vec<Point> {
        if self.tally.points.is_empty() {
            let cells = (0..).zip(self.cells());
            cells
                .map(|(at, cell)| Point {
                    thread: cell.thread,
                    stack: cell.stack,
                    time: at * MILLISECOND,
                    weight: cell.weight,
                })
                .collect()
        } else {
            self.tally
                .points
                .iter()
                .filter(|point| self.is_selected(point.thread))
                .copied()
                .collect()
        }
    }

    fn add_samples(&self, tracks: &mut Tracks, points: &[Point], unit: u64) {
        let user = tracks.profile.add_category("User", CategoryColor::Yellow);
        let kernel = tracks.profile.add_category("Kernel", CategoryColor::Orange);
        let jit = tracks.profile.add_category("JIT", CategoryColor::Green);
        let frames = self.profile.frames.items();
        let (mut known, mut labels) = (HashMap::new(), self.frame_memo());
        for point in points {
            let (track, stack) = *known.entry((point.thread, point.stack)).or_insert_with(|| {
                let track = tracks.of(&self.profile.threads[point.thread.index()]);
                let stack =
                    self.profile
                        .frame_indices(point.stack)
                        .rev()
                        .fold(None, |caller, index| {
                            let category = match frames[index].module().kind() {
                                ModuleKind::Kernel | ModuleKind::KernelFunction => kernel,
                                ModuleKind::Jit => jit,
                                _ => user,
                            };
                            let frame = Frame::Label(labels.get(index, || {
                                tracks.profile.intern_string(&frames[index].to_string())
                            }));
                            let info = FrameInfo {
                                frame,
                                category_pair: category.into(),
                                flags: FrameFlags::empty(),
                            };
                            let frame = tracks.profile.intern_frame(track, info);
                            Some(tracks.profile.intern_stack(track, caller, frame))
                        });
                (track, stack)
            });
            let weight = (point.weight.saturating_add(unit / 2) / unit)
                .try_into()
                .unwrap_or(i32::MAX);
            // The viewer scales its graph by CPU use, and hides threads that have none.
            let busy = CpuDelta::from_nanos(if self.unit() == Unit::Nanoseconds {
                point.weight
            } else {
                MILLISECOND
            });
            tracks
                .profile
                .add_sample(track, tracks.time(point.time), stack, busy, weight);
        }
    }

    fn add_waits(&self, tracks: &mut Tracks) {
        for timeline in &self.profile.timelines {
            let Some(&track) = tracks
                .threads
                .get(&(timeline.thread().pid(), timeline.thread().tid()))
            else {
                continue;
            };
            for span in timeline.spans() {
                let name = match span.state {
                    State::Running => continue,
                    State::Preempted => tracks.profile.intern_string("Preempted"),
                    State::Blocked => tracks.profile.intern_string("Blocked"),
                };
                let end = span.start + span.duration.as_nanos() as u64;
                tracks.profile.add_marker(
                    track,
                    MarkerTiming::Interval(tracks.time(span.start), tracks.time(end)),
                    Wait { name },
                );
            }
        }
    }
}

/// The largest unit that divides every weight, or else the smallest that makes them fit.
fn weight_unit(points: &[Point]) -> u64 {
    let common = points.iter().fold(0, |mut a, point| {
        let mut b = point.weight;
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    });
    let largest = points.iter().map(|point| point.weight).max().unwrap_or(0);
    common.max(largest.div_ceil(i32::MAX as u64)).max(1)
}
