use crate::os;

/// Tells the process that made it from children that it forks later, without a system call.
///
/// ```
/// let mark = perfev_core::ForkMark::new();
/// assert!(!std::thread::spawn(move || mark.is_in_child()).join().unwrap());
/// ```
///
/// It learns of forks from the C library, so it misses those made with a bare `clone`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ForkMark(u32);

impl ForkMark {
    /// Marks the calling process.
    #[must_use]
    pub fn new() -> Self {
        Self(os::forks(true))
    }

    /// Whether the caller is a forked descendant of the marked process.
    #[inline]
    #[must_use]
    pub fn is_in_child(self) -> bool {
        os::forks(false) != self.0
    }
}

impl Default for ForkMark {
    fn default() -> Self {
        Self::new()
    }
}
