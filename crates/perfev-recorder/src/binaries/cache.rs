use std::path::{Path, PathBuf};

/// Where copies of sampled binaries are kept, so that a recording keeps its names after a rebuild,
/// an upgrade or the end of a container.
///
/// The copies are in the subdirectory `perfev`, which only their owner may read. Links lead to them
/// from `.build-id`, where perf looks. When they reach the limit, those that have gone longest
/// without being recorded are deleted; perf's own files never are.
///
/// ```
/// use perfev_recorder::{BinaryCache, Recorder};
///
/// let mut settings = Recorder::builder();
/// settings.cache(BinaryCache::of_user().map(|cache| cache.limit(512 << 20)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BinaryCache {
    dir: PathBuf,
    pub(super) limit: u64,
}

impl BinaryCache {
    /// A cache of up to 2 GiB in this directory, which is made when it is first needed.
    #[must_use]
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            limit: 2 << 30,
        }
    }

    /// The one that readers search: in `PERFEV_CACHE_DIR`, or else in `~/.debug` as perf's is.
    /// `None` for a user without a home directory.
    #[must_use]
    pub fn of_user() -> Option<Self> {
        perfev_binary::user_cache_dir().map(Self::new)
    }

    /// The most bytes that it may take.
    #[must_use]
    pub fn limit(mut self, bytes: u64) -> Self {
        self.limit = bytes;
        self
    }

    /// Its directory.
    #[must_use]
    pub fn dir(&self) -> &Path {
        &self.dir
    }
}
