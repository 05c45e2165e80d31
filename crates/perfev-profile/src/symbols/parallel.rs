//! Names all of a tracker's locations, several modules at a time.

use std::sync::Mutex;
use std::thread;

use hashbrown::HashMap;

use super::kernel::Preload;
use super::{Frame, Symbolizer};
use crate::binary;
use crate::intern::Slices;
use crate::module::{ModuleId, ModuleKind};
use crate::track::Tracker;
use crate::warning::Warning;

/// Each holds one module's tables in memory.
const MAX_THREADS: usize = 4;

/// What one thread has named.
#[derive(Default)]
struct Done {
    frames: Vec<Frame>,
    /// Each location's index, and how many of the frames are its own.
    locations: Vec<(u32, usize)>,
    warnings: Vec<Warning>,
}

/// The frames of each location, by index, and the warnings sorted by path.
pub(crate) fn name_all(
    tracker: &Tracker,
    mut preload: Option<Preload>,
) -> (Slices<Frame>, Vec<Warning>) {
    let (modules, places) = (&tracker.places.modules, tracker.stacks.locations.values());
    let mut jobs = vec![Vec::new(); modules.len()];
    let (mut owners, mut of_file) = (vec![None; modules.len()], HashMap::new());
    for (index, place) in (0_u32..).zip(places) {
        // The kernel and its modules share one table, and so do all paths to one file.
        let owner = owners[place.module.0 as usize].get_or_insert_with(|| {
            let module = modules.get(place.module);
            match module.kind {
                ModuleKind::Kernel => ModuleId::KERNEL,
                ModuleKind::File => match binary::find(module, &tracker.options) {
                    Ok(binary) => *of_file.entry(binary.id.clone()).or_insert(place.module),
                    Err(_) => place.module,
                },
                _ => place.module,
            }
        });
        jobs[owner.0 as usize].push(index);
    }
    let jobs = (0..)
        .map(ModuleId)
        .zip(jobs)
        .filter(|(_, job)| !job.is_empty());
    let mut jobs: Vec<_> = jobs
        .map(|(owner, job)| (job, preload.take_if(|_| owner == ModuleId::KERNEL)))
        .collect();
    // The long ones first. The kernel's is short, once its table has been read.
    jobs.sort_by_key(|(job, preload)| (preload.is_some(), std::cmp::Reverse(job.len())));
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS)
        .min(jobs.len());

    let jobs = Mutex::new(jobs.into_iter());
    let next_job = || jobs.lock().ok()?.next();
    let options = &tracker.options;
    let work = || {
        let mut done = Done::default();
        while let Some((mut job, preload)) = next_job() {
            let mut symbolizer = Symbolizer {
                preload,
                ..Symbolizer::new(options.clone())
            };
            // Neighbours share a function, and the pages that describe it.
            job.sort_by_cached_key(|&index| {
                let place = places[index as usize];
                (place.module.0, place.offset)
            });
            for index in job {
                let (place, start) = (places[index as usize], done.frames.len());
                symbolizer.add_frames(modules.get(place.module), place, &mut done.frames);
                done.locations.push((index, done.frames.len() - start));
            }
            done.warnings.append(&mut symbolizer.warnings.list);
        }
        done
    };
    let all = thread::scope(|scope| {
        // If no thread can be started, this one does it all.
        let helpers: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let mut all = vec![work()];
        for helper in helpers {
            all.push((helper.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        all
    });

    let (mut named, mut warnings) = (Vec::new(), Vec::new());
    let mut sources = vec![(0, 0..0); places.len()];
    for (thread, mut done) in all.into_iter().enumerate() {
        let mut start = 0;
        for (index, len) in done.locations {
            sources[index as usize] = (thread, start..start + len);
            start += len;
        }
        named.push(Vec::from_iter(done.frames.into_iter().map(Some)));
        warnings.append(&mut done.warnings);
    }
    let mut frames = Slices::default();
    for (thread, range) in sources {
        frames.push(named[thread][range].iter_mut().filter_map(Option::take));
    }
    super::tell_apart(frames.items_mut());
    warnings.sort_by_cached_key(Warning::to_string);
    warnings.dedup_by(|a, b| a.module() == b.module());
    (frames, warnings)
}
