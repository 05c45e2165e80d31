//! The Firefox Profiler's processed profile format, as `src/types/profile.ts` of
//! firefox-devtools/profiler defines it. The viewer upgrades this version to its own.

mod thread;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::time::SystemTime;

use hashbrown::HashSet;
use serde_json::{Value, json};

use self::thread::{CATEGORIES, Shared, Track};
use crate::event::Unit;
use crate::limit::Limit;
use crate::module::Module;
use crate::tally::{MAX_POINTS, Point};
use crate::text::{Printable, hex};
use crate::view::View;

const VERSION: u32 = 55;
const MILLISECOND: u64 = 1_000_000;

impl View<'_> {
    /// Writes JSON for the [Firefox Profiler](https://profiler.firefox.com) (feature `firefox`),
    /// with libraries, addresses, files, lines and inline depths.
    ///
    /// With [`Options::keep_samples`](crate::Options::keep_samples), samples have their true
    /// times, and waits are markers with their stacks. Without it the call tree is the same, but
    /// the distinct stacks are merely laid out one after another.
    ///
    /// Weights are divided by a unit, which the profile's name states, so that they fit 32 bits.
    /// For a fixed period, that unit is the period.
    ///
    /// # Errors
    /// Those of `out`; and `FileTooLarge`, before anything is written, beyond 8,388,608 samples,
    /// 8,388,608 nodes in the threads' call trees, or 256 MiB of their names.
    pub fn write_firefox(&self, out: impl Write) -> io::Result<()> {
        self.check_frames()?;
        let points = self.points()?;
        let unit = weight_unit(&points);
        let is_time = self.unit() == Unit::Nanoseconds;
        let timelines = &self.profile.timelines;
        let spans = timelines.iter().filter_map(|each| each.spans().first());
        let times = points.iter().map(|point| point.time);
        let start = times.chain(spans.map(|span| span.start)).min();
        let mut shared = Shared::new(self.profile, start.unwrap_or(0));

        let mut tracks = BTreeMap::<_, Track<'_>>::new();
        for point in &points {
            let thread = &self.profile.threads[point.key.thread.index()];
            let weight = point.weight.saturating_add(unit / 2) / unit;
            // The viewer scales its graph by CPU use, and hides threads that have none.
            let busy = if is_time { point.weight } else { MILLISECOND };
            let track = tracks.entry((thread.pid(), thread.tid())).or_default();
            track.name = thread.name();
            track.add_sample(&mut shared, point, (weight, busy))?;
        }
        for timeline in timelines {
            let thread = timeline.thread();
            if let Some(track) = tracks.get_mut(&(thread.pid(), thread.tid())) {
                track.add_waits(&mut shared, timeline)?;
            }
        }

        let mut out = BufWriter::new(out);
        let libraries = shared.libraries.values().iter();
        let libraries: Value = libraries.map(|module| library(module)).collect();
        let meta = self.meta(unit);
        write!(out, r#"{{"meta":{meta},"libs":{libraries},"threads":["#)?;
        for (number, (&(pid, tid), track)) in tracks.iter().enumerate() {
            out.write_all(if number == 0 { b"" } else { b"," })?;
            let process = tracks.get(&(pid, pid)).unwrap_or(track).name;
            track.write(&mut out, (pid, tid), process)?;
        }
        out.write_all(br#"],"pages":[],"profilerOverhead":[],"counters":[]}"#)?;
        out.flush()
    }

    /// Kept samples in time order, or else one for each distinct stack.
    fn points(&self) -> io::Result<Vec<Point>> {
        let mut points = Vec::new();
        let mut limit = Limit::new(MAX_POINTS as u64, "samples");
        let shown: HashSet<_> = self.cells().map(|cell| (cell.event, cell.key)).collect();
        for tally in self.tallies() {
            limit.spend(tally.points.len())?;
            let event = tally.cells.first().and_then(|cell| cell.event);
            let kept = tally.points.iter();
            points.extend(kept.filter(|point| shown.contains(&(event, point.key))));
        }
        if points.is_empty() {
            limit.spend(self.cells().len())?;
            points.extend((0..).zip(self.cells()).map(|(at, cell)| Point {
                key: cell.key,
                time: at * MILLISECOND,
                weight: cell.weight,
            }));
        }
        points.sort_by_key(|point| point.time);
        Ok(points)
    }

    fn meta(&self, unit: u64) -> Value {
        let is_time = self.unit() == Unit::Nanoseconds;
        let title = format!(
            "{} (weight 1 = {unit}{}; {})",
            Printable::new(self.name()),
            if is_time { " ns" } else { "" },
            self.profile.loss
        );
        let start = self.profile.start_time();
        let start = start.and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
        let categories = CATEGORIES
            .map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
        json!({
            "product": title,
            "preprocessedProfileVersion": VERSION,
            "version": 24,
            "processType": 0,
            "startTime": start.unwrap_or_default().as_secs_f64() * 1e3,
            "interval": milliseconds(if is_time { unit } else { MILLISECOND }),
            "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
            "categories": categories,
            "markerSchema": [{
                "name": "Wait",
                "display": ["marker-chart", "marker-table"],
                "fields": [],
            }],
            "extensions": {"length": 0, "baseURL": [], "id": [], "name": []},
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "sourceCodeIsNotOnSearchfox": true,
        })
    }
}

fn library(module: &Module) -> Value {
    let [name, path] = [module.name(), module.path()].map(|text| Printable::new(text).to_string());
    // Breakpad reads the start of a build id as a little-endian GUID, and appends an age of 0.
    let mut guid = [0; 16];
    let build_id = module.build_id().unwrap_or_default();
    guid.iter_mut()
        .zip(build_id)
        .for_each(|(to, from)| *to = *from);
    for field in [0..4, 4..6, 6..8] {
        guid[field].reverse();
    }
    json!({
        "name": name,
        "path": path,
        "debugName": name,
        "debugPath": path,
        "breakpadId": hex(&guid).to_uppercase() + "0",
        "codeId": module.build_id().map(hex),
        "arch": "",
    })
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / MILLISECOND as f64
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
