//! What each thread says that it is working on, and since when.
//!
//! Samples are read some time after they are taken, so each thread keeps a short history.

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use perfev_profile::Labels;

use super::lock;

/// A thread that changes its labels more often between two looks forgets the oldest, and its
/// samples from then have none.
const MAX_CHANGES: usize = 1 << 18;

/// Oldest first.
type History = Mutex<VecDeque<(Instant, Labels)>>;

struct Registry {
    /// By thread id. A living thread holds its own too.
    threads: BTreeMap<u32, Arc<History>>,
    /// For each profiler, the earliest time that it may still ask about.
    readers: Vec<Weak<Mutex<Instant>>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    threads: BTreeMap::new(),
    readers: Vec::new(),
});
static HAS_READERS: AtomicBool = AtomicBool::new(false);

struct ThisThread {
    tid: u32,
    history: Arc<History>,
}

thread_local! {
    static THIS_THREAD: ThisThread = {
        let tid = thread_id();
        let history = Arc::clone(lock(&REGISTRY).threads.entry(tid).or_default());
        ThisThread { tid, history }
    };
}

impl Drop for ThisThread {
    fn drop(&mut self) {
        let mut registry = lock(&REGISTRY);
        if registry.readers.is_empty() {
            registry.threads.remove(&self.tid);
        }
    }
}

fn thread_id() -> u32 {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return rustix::thread::gettid()
        .as_raw_nonzero()
        .get()
        .unsigned_abs();
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    0
}

/// Gives this thread the labels that `new` makes of its present ones, and returns those.
fn change(new: impl FnOnce(&Labels) -> Labels) -> Labels {
    let changed = THIS_THREAD.try_with(|thread| {
        let mut history = lock(&thread.history);
        let old = history
            .back()
            .map(|(_, labels)| labels.clone())
            .unwrap_or_default();
        if !HAS_READERS.load(Ordering::Relaxed) {
            history.clear();
        } else if history.len() == MAX_CHANGES {
            history.pop_front();
        }
        history.push_back((Instant::now(), new(&old)));
        old
    });
    // A thread that is exiting has no labels.
    changed.unwrap_or_default()
}

/// Gives its thread the labels from before it again when it is dropped (feature `profile`).
///
/// It cannot be held across an `.await` in a task that may move; use [`labelled`] there.
#[derive(Debug)]
#[must_use = "the labels end when this is dropped"]
pub struct LabelGuard {
    before: Labels,
    of_one_thread: PhantomData<*const ()>,
}

impl Drop for LabelGuard {
    fn drop(&mut self) {
        change(|_| std::mem::take(&mut self.before));
    }
}

fn guard(before: Labels) -> LabelGuard {
    LabelGuard {
        before,
        of_one_thread: PhantomData,
    }
}

/// Adds a label to this thread's samples in every [`SelfProfiler`](crate::SelfProfiler), until the
/// guard is dropped (feature `profile`). Threads that it starts do not inherit it.
///
/// ```
/// fn handle(route: &str) {
///     let _label = perfev_recorder::label("route", route);
///     // The request's work.
/// }
/// ```
pub fn label(key: &str, value: &str) -> LabelGuard {
    guard(change(|labels| labels.with(key, value)))
}

/// Replaces all of this thread's labels until the guard is dropped (feature `profile`). Unlike
/// [`label`], it copies no text.
pub fn set_labels(labels: &Labels) -> LabelGuard {
    guard(change(|_| labels.clone()))
}

/// Runs a future with these labels, on whichever threads poll it (feature `profile`).
///
/// ```
/// use perfev_recorder::profile::Labels;
///
/// async fn handle(route: &str, work: impl Future<Output = String>) -> String {
///     perfev_recorder::labelled(Labels::new().with("route", route), work).await
/// }
/// ```
pub async fn labelled<F: Future>(labels: Labels, future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|context| {
        let _labels = set_labels(&labels);
        future.as_mut().poll(context)
    })
    .await
}

pub(super) fn of_thread(tid: u32, at: Instant) -> Labels {
    let history = lock(&REGISTRY).threads.get(&tid).cloned();
    let labels = history.and_then(|history| {
        let history = lock(&history);
        let later = history.partition_point(|&(since, _)| since <= at);
        Some(history[later.checked_sub(1)?].1.clone())
    });
    labels.unwrap_or_default()
}

/// While one exists, threads keep their histories.
#[derive(Debug)]
pub(super) struct Reader(Arc<Mutex<Instant>>);

impl Reader {
    pub(super) fn new() -> Self {
        let (earliest, mut registry) = (Arc::new(Mutex::new(Instant::now())), lock(&REGISTRY));
        registry.readers.push(Arc::downgrade(&earliest));
        HAS_READERS.store(true, Ordering::Relaxed);
        Self(earliest)
    }

    /// Promises not to ask about anything earlier.
    pub(super) fn advance_to(&self, time: Instant) {
        *lock(&self.0) = time;
        lock(&REGISTRY).forget_what_is_read();
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let (mut registry, own) = (lock(&REGISTRY), Arc::downgrade(&self.0));
        registry.readers.retain(|reader| !reader.ptr_eq(&own));
        HAS_READERS.store(!registry.readers.is_empty(), Ordering::Relaxed);
        registry.forget_what_is_read();
    }
}

impl Registry {
    fn forget_what_is_read(&mut self) {
        let readers = self.readers.iter().filter_map(Weak::upgrade);
        let earliest = readers
            .map(|time| *lock(&time))
            .min()
            .unwrap_or_else(Instant::now);
        self.threads.retain(|_, shared| {
            let mut history = lock(shared);
            // The last change before that time still holds at it.
            let old = history.partition_point(|&(since, _)| since <= earliest);
            let is_over = old == history.len() && Arc::strong_count(shared) == 1;
            history.drain(..old.saturating_sub(1));
            !is_over
        });
    }
}
