//! Makes copies on a thread that gives way to every other, so that they delay neither the target
//! nor the reading of rings.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::SystemTime;
use std::{io, mem};

use super::BinaryCache;
use super::store::{Copy, Store};
use crate::Notice;

/// Each copy holds a descriptor while it waits, and as many again are being made.
const MAX_WAITING: usize = 128;

/// It passes between the threads whole. With a lock, the slow one could hold up the other.
#[derive(Debug)]
struct Work {
    store: Store,
    copies: VecDeque<Copy>,
    failure: Option<io::Error>,
}

impl Work {
    fn run(&mut self, stop: &AtomicBool) {
        while let Some(copy) = self.copies.front() {
            match self.store.keep(copy, stop) {
                Err(_) if stop.load(Ordering::Relaxed) => return,
                outcome => self.failure = self.failure.take().or(outcome.err()),
            }
            self.copies.pop_front();
        }
    }
}

#[derive(Debug)]
pub(super) struct Copier {
    dir: PathBuf,
    waiting: Vec<Copy>,
    /// `None` while the thread has it.
    work: Option<Work>,
    thread: Option<JoinHandle<Option<Work>>>,
    stop: Arc<AtomicBool>,
    has_complained: bool,
    /// When the last file of a series began, and this one. Their copies are not deleted.
    files_began: [SystemTime; 2],
}

impl Copier {
    pub fn new(cache: BinaryCache) -> Self {
        Self {
            dir: cache.dir().to_owned(),
            waiting: Vec::new(),
            work: Some(Work {
                store: Store::new(cache),
                copies: VecDeque::new(),
                failure: None,
            }),
            thread: None,
            stop: Arc::default(),
            has_complained: false,
            files_began: [SystemTime::now(); 2],
        }
    }

    pub fn end_file(&mut self) {
        self.files_began = [self.files_began[1], SystemTime::now()];
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING
    }

    pub fn add(&mut self, copy: Copy) {
        // Most recordings are of programs that have been recorded before, and need no thread.
        if !Store::touch(&self.dir, &copy) {
            self.waiting.push(copy);
        }
    }

    /// Starts on the waiting copies, unless earlier ones are still being made.
    pub fn go_on(&mut self) {
        if self.thread.as_ref().is_some_and(JoinHandle::is_finished) {
            self.join();
        }
        if self.waiting.is_empty() || self.work.is_none() {
            return;
        }
        let ((send, receive), stop) = (mpsc::channel::<Work>(), Arc::clone(&self.stop));
        let thread = thread::Builder::new().name("perfev-cache".into());
        let thread = thread.spawn(move || {
            // On Linux this is the thread's own, and its disk access follows it.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(19);
            let mut work = receive.recv().ok()?;
            work.run(&stop);
            Some(work)
        });
        // Without a thread, the copies are made at the end.
        self.thread = thread.ok();
        if let Some(mut work) = self.work.take_if(|_| self.thread.is_some()) {
            work.copies.extend(self.waiting.drain(..));
            work.store.needed_since = self.files_began[0];
            self.work = send.send(work).err().map(|unsent| unsent.0);
        }
    }

    /// Takes over from the thread, which on a busy machine might never finish.
    pub fn finish(&mut self) {
        self.join();
        let waiting = mem::take(&mut self.waiting);
        if let Some(work) = &mut self.work {
            work.copies.extend(waiting);
            work.store.needed_since = self.files_began[0];
            work.run(&self.stop);
        }
    }

    /// The first failure, once.
    pub fn take_notice(&mut self) -> Option<Notice> {
        let failure = self.work.as_mut()?.failure.take()?;
        (!mem::replace(&mut self.has_complained, true)).then(|| Notice::NotCached {
            dir: self.dir.clone(),
            cause: failure.to_string(),
        })
    }

    fn join(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.stop.store(true, Ordering::Relaxed);
            self.work = self.work.take().or(thread.join().ok().flatten());
            self.stop.store(false, Ordering::Relaxed);
        }
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        self.join();
    }
}
