//! Refusing an export or a tree that would be too large to make or to open.

use std::io;

use crate::view::View;

/// In all distinct stacks together, inlined ones included.
const MAX_FRAMES: u64 = 1 << 26;

/// How much of something an export may still use.
pub(crate) struct Limit {
    left: u64,
    limit: u64,
    what: &'static str,
}

impl Limit {
    pub fn new(limit: u64, what: &'static str) -> Self {
        Self {
            left: limit,
            limit,
            what,
        }
    }

    #[inline]
    pub fn spend(&mut self, amount: usize) -> io::Result<()> {
        self.left = (self.left.checked_sub(amount as u64)).ok_or_else(|| self.refusal())?;
        Ok(())
    }

    #[cold]
    fn refusal(&self) -> io::Error {
        let Self { limit, what, .. } = self;
        let message = format!(
            "this output is limited to {limit} {what}; choose fewer samples, by time, thread or event"
        );
        io::Error::new(io::ErrorKind::FileTooLarge, message)
    }
}

impl View<'_> {
    pub(crate) fn check_frames(&self) -> io::Result<()> {
        let (stacks, inlined) = (&self.profile.stacks, self.profile.frames.longest());
        let locations = self
            .cells()
            .map(|cell| stacks.get(cell.key.stack.0).len() as u64);
        if locations.sum::<u64>().saturating_mul(inlined as u64) <= MAX_FRAMES {
            return Ok(());
        }
        let mut frames = Limit::new(MAX_FRAMES, "frames in all distinct stacks");
        self.cells()
            .try_for_each(|cell| frames.spend(self.profile.frame_indices(cell.key.stack).count()))
    }
}
