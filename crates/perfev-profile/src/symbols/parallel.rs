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
    let jobs: Vec<_> = jobs
        .map(|(owner, job)| (job, preload.take_if(|_| owner == ModuleId::KERNEL)))
        .collect();
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS)
        .min(jobs.len());

    let jobs = Mutex::new(jobs.into_iter());
    let next_job = || jobs.lock().ok()?.next();
    let options = &tracker.options;
    let work = || {
        let (mut named, mut warnings) = (Vec::new(), Vec::new());
        while let Some((job, preload)) = next_job() {
            let mut symbolizer = Symbolizer {
                preload,
                ..Symbolizer::new(options.clone())
            };
            for index in job {
                let place = places[index as usize];
                named.push((
                    index,
                    symbolizer.frames_at(modules.get(place.module), place),
                ));
            }
            warnings.append(&mut symbolizer.warnings.list);
        }
        (named, warnings)
    };
    let (mut named, mut warnings) = thread::scope(|scope| {
        // If no thread can be started, this one does it all.
        let helpers: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let (mut named, mut warnings) = work();
        for helper in helpers {
            let (more_named, more_warnings) = helper
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            named.extend(more_named);
            warnings.extend(more_warnings);
        }
        (named, warnings)
    });

    named.sort_unstable_by_key(|&(index, _)| index);
    let mut frames = Slices::default();
    for (_, at_location) in named {
        frames.push(at_location);
    }
    super::tell_apart(frames.items_mut());
    warnings.sort_by_cached_key(Warning::to_string);
    warnings.dedup_by(|a, b| a.module() == b.module());
    (frames, warnings)
}
