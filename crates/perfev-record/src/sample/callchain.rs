//! Call chains, and the markers that split them by context.

use perfev_sys as sys;

use crate::describe::{Describe, Out, Value};
use crate::{Endian, Words};

/// Entries from here up are markers, not addresses.
const FIRST_MARKER: u64 = sys::PERF_CONTEXT_MAX;

open_enum! {
    /// Whose addresses a part of a call chain holds. The value is the kernel's marker.
    Context(u64) {
        /// Entries before the first marker.
        UNKNOWN = 0 => "unknown",
        /// The hypervisor's.
        HYPERVISOR = sys::PERF_CONTEXT_HV => "hypervisor",
        /// The kernel's.
        KERNEL = sys::PERF_CONTEXT_KERNEL => "kernel",
        /// The sampled process's.
        USER = sys::PERF_CONTEXT_USER => "user",
        /// Not addresses, but the cookie of a later [`CallchainDeferred`](crate::CallchainDeferred).
        USER_DEFERRED = sys::PERF_CONTEXT_USER_DEFERRED => "user_deferred",
        /// A guest's.
        GUEST = sys::PERF_CONTEXT_GUEST => "guest",
        /// A guest kernel's.
        GUEST_KERNEL = sys::PERF_CONTEXT_GUEST_KERNEL => "guest_kernel",
        /// A guest process's.
        GUEST_USER = sys::PERF_CONTEXT_GUEST_USER => "guest_user",
    }
}

/// One address of a call chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    context: Context,
    address: u64,
}

impl Frame {
    /// Whose address it is.
    #[inline]
    #[must_use]
    pub fn context(&self) -> Context {
        self.context
    }

    /// The instruction pointer in a context's first frame, and a return address in the others.
    #[inline]
    #[must_use]
    pub fn address(&self) -> u64 {
        self.address
    }
}

/// The addresses on the stack, innermost first.
///
/// The kernel puts a marker before each [`Context`]'s addresses. [`frames`](Self::frames) and
/// [`segments`](Self::segments) interpret the markers; [`iter`](Self::iter) yields them as stored.
#[derive(Clone, Copy)]
pub struct Callchain<'a> {
    entries: &'a [[u8; 8]],
    endian: Endian,
    /// Whether entries before any marker are known to be user addresses.
    starts_in_user: bool,
}

impl<'a> Callchain<'a> {
    #[inline(always)]
    pub(crate) fn new(entries: &'a [[u8; 8]], endian: Endian, starts_in_user: bool) -> Self {
        Self {
            entries,
            endian,
            starts_in_user,
        }
    }

    #[inline]
    fn first_context(&self) -> Context {
        if self.starts_in_user {
            Context::USER
        } else {
            Context::UNKNOWN
        }
    }

    /// The number of entries, markers included.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries in the record's byte order, to compare or hash a chain without decoding it.
    #[inline]
    #[must_use]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.entries.as_flattened()
    }

    /// Every entry, markers included.
    #[inline(always)]
    pub fn iter(&self) -> Words<'a> {
        Words::new(self.entries, self.endian)
    }

    /// The addresses alone, each with its context.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Frame> + Clone + use<'a> {
        let mut context = self.first_context();
        self.iter().filter_map(move |entry| {
            if entry >= FIRST_MARKER {
                context = Context(entry);
                return None;
            }
            (context != Context::USER_DEFERRED).then_some(Frame {
                context,
                address: entry,
            })
        })
    }

    /// Each context's run of addresses. Empty runs and the deferred cookie are left out.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = (Context, Words<'a>)> + Clone + use<'a> {
        let Self {
            entries: mut rest,
            endian,
            ..
        } = *self;
        let mut next_context = self.first_context();
        core::iter::from_fn(move || {
            while !rest.is_empty() {
                let context = next_context;
                let len = Words::new(rest, endian)
                    .take_while(|&entry| entry < FIRST_MARKER)
                    .count();
                let (run, after) = rest.split_at_checked(len)?;
                rest = after;
                if let Some((marker, after)) = rest.split_first() {
                    (next_context, rest) = (Context(endian.u64(*marker)), after);
                }
                if !run.is_empty() && context != Context::USER_DEFERRED {
                    return Some((context, Words::new(run, endian)));
                }
            }
            None
        })
    }

    /// The cookie of the [`CallchainDeferred`](crate::CallchainDeferred) record that will bring the
    /// user frames, if they were put off. The kernel ends the chain with it.
    #[inline]
    #[must_use]
    pub fn deferred_cookie(&self) -> Option<u64> {
        let &[marker, cookie] = self.entries.last_chunk()?;
        (Context(self.endian.u64(marker)) == Context::USER_DEFERRED)
            .then(|| self.endian.u64(cookie))
    }
}

impl<'a> IntoIterator for Callchain<'a> {
    type Item = u64;
    type IntoIter = Words<'a>;

    #[inline(always)]
    fn into_iter(self) -> Words<'a> {
        self.iter()
    }
}

impl<'a> IntoIterator for &Callchain<'a> {
    type Item = u64;
    type IntoIter = Words<'a>;

    #[inline(always)]
    fn into_iter(self) -> Words<'a> {
        self.iter()
    }
}

impl Describe for Frame {
    fn describe(&self, out: &mut Out<'_>) {
        out.put("context", Value::Label(&self.context));
        out.put("address", Value::Hex(self.address));
    }
}

impl Describe for Callchain<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        for (context, addresses) in self.segments() {
            out.map("", |out| {
                out.put("context", Value::Label(&context));
                out.put("addresses", Value::List(&addresses));
            });
        }
        if let Some(cookie) = self.deferred_cookie() {
            out.map("", |out| {
                out.put("context", Value::Label(&Context::USER_DEFERRED));
                out.put("cookie", Value::Hex(cookie));
            });
        }
    }
}

described!(Map: Frame);
described!(List: Callchain<'_>);
