//! The steps of a thread's last walk. Its outer frames are mostly those of the next.
//!
//! A step follows from the mappings, the registers and the words that it reads. It is repeated only
//! if all of those are the same, so this changes no result.

/// The instruction, stack and frame pointers.
pub(super) type Pointers = [u64; 3];

/// From one return address to the next.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub from: Pointers,
    pub to: Pointers,
    /// Addresses and values. One that read a single word has it twice.
    pub reads: [(u64, u64); 2],
}

#[derive(Default)]
pub(super) struct Trail {
    /// That of the process's mappings, which no other process has.
    version: u64,
    /// Both by rising stack pointer.
    last: Vec<Step>,
    steps: Vec<Step>,
    /// How many of the last walk's steps this one has passed.
    passed: usize,
}

impl Trail {
    pub fn start(&mut self, version: u64) {
        std::mem::swap(&mut self.last, &mut self.steps);
        self.steps.clear();
        self.passed = 0;
        if std::mem::replace(&mut self.version, version) != version {
            self.last.clear();
        }
    }

    /// Where the last walk went from here, if the stack still says so.
    #[inline]
    pub fn repeat(
        &mut self,
        from: Pointers,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Option<Pointers> {
        while self.last.get(self.passed)?.from[1] < from[1] {
            self.passed += 1;
        }
        let step = &self.last[self.passed];
        let is_same = |&(address, value): &(u64, u64)| read(address) == Some(value);
        (step.from == from && step.reads.iter().all(is_same)).then(|| {
            self.steps.push(*step);
            step.to
        })
    }

    #[inline]
    pub fn add(&mut self, step: Step) {
        self.steps.push(step);
    }
}

/// The words that one step reads.
#[derive(Default)]
pub(super) struct Reads {
    words: [(u64, u64); 2],
    count: usize,
}

impl Reads {
    #[inline]
    pub fn note(&mut self, address: u64, value: Option<u64>) {
        match (value, self.count) {
            (Some(value), 0) => self.words = [(address, value); 2],
            (Some(value), 1) => self.words[1] = (address, value),
            _ => self.count = self.words.len(),
        }
        self.count += 1;
    }

    /// `None` if there were none or too many, or if one failed.
    #[inline]
    pub fn all(&self) -> Option<[(u64, u64); 2]> {
        (1..=self.words.len())
            .contains(&self.count)
            .then_some(self.words)
    }
}
