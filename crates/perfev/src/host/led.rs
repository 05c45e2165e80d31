//! A group whose driver demands another leader than its first event.

use std::io;
use std::sync::{Mutex, PoisonError};

use perfev_record::ReadFormat;

use super::Fd;

/// The size and the two times, which come before the values in a group's read.
const HEADER: usize = 3;

/// A group's first event, which switches and reads as if it led.
#[derive(Debug)]
pub(crate) struct Led {
    pub(super) own: Fd,
    /// The leader in the kernel. It is read as a group, and otherwise in the first event's format.
    pub(super) head: Fd,
    format: ReadFormat,
    /// The member that the head is, if it was not added.
    moved: Option<usize>,
    words: Mutex<Vec<u64>>,
}

impl Fd {
    pub(crate) fn led_by(self, head: Self, format: ReadFormat, moved: Option<usize>) -> Self {
        Self::Led(
            Led {
                own: self,
                head,
                format,
                moved,
                words: Mutex::default(),
            }
            .into(),
        )
    }

    /// Enables the leader that its driver demands, if there is one.
    pub(crate) fn start_head(&self) -> io::Result<()> {
        match self {
            Self::Led(led) => led.head.switch(true),
            _ => Ok(()),
        }
    }

    /// The event that new members of its group must name as their leader.
    pub(crate) fn leader_in_kernel(&self) -> &Self {
        match self {
            Self::Led(led) => &led.head,
            _ => self,
        }
    }
}

impl Led {
    #[cold]
    pub(super) fn switch(&self, on: bool) -> io::Result<()> {
        // A limit on its samples may have stopped it.
        if on {
            self.own.switch(true)?;
        }
        self.head.switch(on)
    }

    #[cold]
    pub(super) fn read(&self, out: &mut [u64]) -> io::Result<usize> {
        let width = self.format.intersection(ReadFormat::ID | ReadFormat::LOST);
        let width = 1 + width.iter().count();
        let mut words = self.words.lock().unwrap_or_else(PoisonError::into_inner);
        words.resize(out.len() + 2 * width, 0);
        let len = self.head.read(&mut words)?;
        words.truncate(len);
        // It is pinned and found no room, or the kernel has taken the group apart.
        if len < HEADER + 2 * width {
            return if len == 0 { Ok(0) } else { self.own.read(out) };
        }
        match self.moved {
            Some(member) if HEADER + (member + 1) * width <= len => {
                words[HEADER..][..(member + 1) * width].rotate_left(width);
            }
            _ => {
                words.drain(HEADER..HEADER + width);
                words[0] -= 1;
            }
        }
        if !self.format.contains(ReadFormat::GROUP) {
            words[0] = words.remove(HEADER);
        }
        let room = out.get_mut(..words.len());
        room.ok_or_else(|| io::Error::from_raw_os_error(libc::ENOSPC))?
            .copy_from_slice(&words);
        Ok(words.len())
    }
}
