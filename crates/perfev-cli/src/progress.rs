//! One line on stderr that is rewritten as work goes on, if stderr is a terminal.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::terminal;

const REDRAW_EVERY: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Dropping it erases the line. Short work never shows one.
#[derive(Debug)]
pub struct Progress {
    next_draw: Option<Instant>,
}

impl Progress {
    pub fn start() -> Self {
        let is_seen = terminal::is_interactive(&io::stderr());
        Self {
            next_draw: is_seen.then(|| Instant::now() + REDRAW_EVERY),
        }
    }

    /// Calls `line` if a redraw is due. On a terminal, each call reads the clock.
    pub fn update(&mut self, line: impl FnOnce() -> String) {
        if self.next_draw.is_some_and(|due| Instant::now() >= due) {
            self.next_draw = Some(Instant::now() + REDRAW_EVERY);
            IS_SHOWN.store(true, Ordering::Relaxed);
            let text = format!("{ERASE_LINE}{}", terminal::escape(&line()));
            let _ = io::stderr().write_all(text.as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        clear();
    }
}

/// Erases the line, to make room for other output.
pub fn clear() {
    if IS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = io::stderr().write_all(ERASE_LINE.as_bytes());
    }
}
