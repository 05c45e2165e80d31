//! What a recording may ask of the reader.
//!
//! Unless a limit says otherwise, going beyond it is an error of kind
//! [`LimitExceeded`](crate::ErrorKind::LimitExceeded). A later release may raise a limit, but will
//! not lower one.

/// Events in one recording. A feature that describes more events or tracepoints counts as damaged.
pub const EVENTS: usize = 1 << 16;

/// Event ids in one recording, over all its events.
pub const IDS: usize = 1 << 22;

/// Bytes in one stored `perf_event_attr`. The kernel accepts at most a page, so a longer one
/// counts as damaged.
pub const ATTR_BYTES: usize = 4096;

/// Bytes of features and other metadata.
///
/// A file's features that do not fit are left out with a [`Warning`](crate::Warning).
pub const METADATA_BYTES: u64 = 256 << 20;

/// Bytes in a feature that describes the machine, the groups or simpleperf's session. A larger one
/// counts as damaged.
pub const DESCRIPTION_BYTES: usize = 8 << 20;

/// Items in a feature's list, such as the command line's words. A longer one counts as damaged.
pub const LIST_ITEMS: u32 = 1 << 20;

/// Times that events or their descriptions may change between the records of a stream.
pub const METADATA_CHANGES: u32 = 256;

/// Bytes in the zstd window, which is what the highest compression level uses.
pub const ZSTD_WINDOW_BYTES: u64 = 1 << 27;

/// Bytes that compressed records may expand to, per compressed byte read so far.
pub const EXPANSION_RATIO: u64 = 8192;

/// Bytes that compressed records may expand to on top of [`EXPANSION_RATIO`].
pub const EXPANSION_ALLOWANCE_BYTES: u64 = 16 << 20;

/// Bytes held for sorting, until the first round marker.
///
/// Beyond it the oldest records leave early; see [`Order::Time`](crate::Order::Time).
pub const SORT_BYTES_WITHOUT_ROUNDS: usize = 24 << 20;

/// Bytes held for sorting, once a round marker has been seen.
///
/// Beyond it the oldest records leave early; see [`Order::Time`](crate::Order::Time).
pub const SORT_BYTES: usize = 256 << 20;
