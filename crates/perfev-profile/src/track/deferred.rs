//! Samples that wait for the user half of their call chain.

use hashbrown::HashMap;

use super::TrackedSample;
use super::stacks::Chain;

/// Beyond this many waiting words (32 MiB), all samples are released as they are.
const MAX_WORDS: usize = 1 << 22;
/// What a waiting sample costs beside its chain.
const OVERHEAD_WORDS: usize = 16;

#[derive(Debug)]
pub(super) struct Waiting {
    /// Those of one record; at least one.
    pub samples: Vec<TrackedSample>,
    pub cookie: u64,
    pub chain: Chain,
}

impl Waiting {
    fn words(&self) -> usize {
        self.chain.len() + self.samples.len() * OVERHEAD_WORDS
    }
}

#[derive(Debug, Default)]
pub(super) struct Deferred {
    by_thread: HashMap<u32, Vec<Waiting>>,
    words: usize,
}

impl Deferred {
    pub fn hold(&mut self, tid: u32, waiting: Waiting) {
        self.words += waiting.words();
        self.by_thread.entry(tid).or_default().push(waiting);
    }

    pub fn is_full(&self) -> bool {
        self.words > MAX_WORDS
    }

    pub fn take(&mut self, tid: u32) -> Vec<Waiting> {
        let taken = self.by_thread.remove(&tid).unwrap_or_default();
        self.words -= taken.iter().map(Waiting::words).sum::<usize>();
        taken
    }

    pub fn take_all(&mut self) -> Vec<Waiting> {
        let mut taken: Vec<_> = std::mem::take(self)
            .by_thread
            .into_values()
            .flatten()
            .collect();
        taken.sort_by_key(|waiting| waiting.samples[0].time);
        taken
    }
}
