//! The AUX area: a second circle of bytes, which tracing hardware fills.

use std::sync::atomic::Ordering;

use super::Ring;
use crate::map::{Mapping, Word};
use crate::os::Access;
use crate::{Attr, Descriptor, OpenError, RingSize, Scope, page_size};

pub(super) struct AuxArea {
    pub(super) map: Mapping,
    pub(super) size: RingSize,
    pub(super) access: Access,
    pub(super) tail: u64,
}

/// The AUX area is tested against a simulated producer only, not on hardware.
impl Ring {
    /// Like [`open`](Self::open), with an AUX area to drain with [`read_aux`](Self::read_aux).
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open), and `EOPNOTSUPP` from [`MapAux`](crate::OpenStep::MapAux) if
    /// the event's PMU has no AUX area.
    pub fn open_with_aux(
        attr: &Attr,
        scope: Scope<'_>,
        leader: Option<&Descriptor>,
        size: RingSize,
        aux_size: RingSize,
    ) -> Result<Self, OpenError> {
        Self::open(attr, scope, leader, size)?.map_aux(aux_size, Access::ReadWrite)
    }

    /// Like [`open`](Self::open), with an AUX area that the hardware overwrites for ever, to copy
    /// with [`snapshot_aux`](Self::snapshot_aux).
    ///
    /// # Errors
    ///
    /// As for [`open_with_aux`](Self::open_with_aux).
    pub fn open_with_aux_snapshots(
        attr: &Attr,
        scope: Scope<'_>,
        leader: Option<&Descriptor>,
        size: RingSize,
        aux_size: RingSize,
    ) -> Result<Self, OpenError> {
        Self::open(attr, scope, leader, size)?.map_aux(aux_size, Access::ReadOnly)
    }

    /// Runs before anyone else sees the descriptor, so this mapping is the one that sets the mode.
    fn map_aux(mut self, size: RingSize, access: Access) -> Result<Self, OpenError> {
        let offset = page_size() + self.size.bytes();
        for (word, value) in [(Word::AUX_OFFSET, offset), (Word::AUX_SIZE, size.bytes())] {
            // SAFETY: a ring's mapping is writable and begins with the control page.
            unsafe { self.map.word(word) }.store(value as u64, Ordering::Release);
        }
        let map = Mapping::new(&self.descriptor, offset, size.bytes(), access)?;
        self.aux = Some(AuxArea {
            map,
            size,
            access,
            tail: 0,
        });
        Ok(self)
    }

    /// Lends the unread AUX bytes, then frees them. Returns `None` if the ring did not come from
    /// [`open_with_aux`](Self::open_with_aux).
    ///
    /// `read` gets the position of the first byte, as AUX records give it, and the bytes in two
    /// parts; the second is empty unless they cross the area's end.
    ///
    /// ```
    /// fn copy(ring: &mut perfev_core::Ring) -> Option<Vec<u8>> {
    ///     ring.read_aux(|_, [first, _]| first.to_vec())
    /// }
    /// ```
    ///
    /// The bytes cannot leave the closure:
    ///
    /// ```compile_fail
    /// fn keep(ring: &mut perfev_core::Ring) -> Option<&[u8]> {
    ///     ring.read_aux(|_, [first, _]| first)
    /// }
    /// ```
    pub fn read_aux<T>(&mut self, read: impl FnOnce(u64, [&[u8]; 2]) -> T) -> Option<T> {
        let aux = self
            .aux
            .as_mut()
            .filter(|aux| aux.access == Access::ReadWrite)?;
        // SAFETY: a ring's mapping is writable and begins with the control page.
        let (head, tail) =
            unsafe { (self.map.word(Word::AUX_HEAD), self.map.word(Word::AUX_TAIL)) };
        // Pairs with the store of `aux_head` in the kernel's `perf_aux_output_end`.
        let head = head.load(Ordering::Acquire);
        // SAFETY: the bytes below the head are published. The area was mapped writable, so the
        // producer stops at the tail, which moves only after `read` has given the slices back.
        let (first, second) = unsafe { aux.map.area(aux.size.bytes()).lend(aux.tail, head) };
        let len = first.len() + second.len();
        let result = read(aux.tail, [first, second]);
        aux.tail = aux.tail.wrapping_add(len as u64);
        // Pairs with the load of `aux_tail` in the kernel's `perf_aux_output_begin`.
        tail.store(aux.tail, Ordering::Release);
        Some(result)
    }

    /// Replaces `out` with the latest AUX bytes, oldest first, and returns the position of their
    /// end. Returns `None` if the ring did not come from
    /// [`open_with_aux_snapshots`](Self::open_with_aux_snapshots).
    ///
    /// Disable the event first: the position moves only when the hardware stops.
    pub fn snapshot_aux(&self, out: &mut Vec<u8>) -> Option<u64> {
        let aux = self
            .aux
            .as_ref()
            .filter(|aux| aux.access == Access::ReadOnly)?;
        let head = self.map.peek(Word::AUX_HEAD);
        aux.map.area(aux.size.bytes()).copy_lap(head, out);
        // Some drivers give an offset into the area rather than a position, so a small head does
        // not show that this is the first lap. Bytes that were never written do.
        let beyond_head = (aux.size.bytes() as u64).saturating_sub(head) as usize;
        if out[..beyond_head].iter().all(|&byte| byte == 0) {
            out.drain(..beyond_head);
        }
        Some(head)
    }
}
