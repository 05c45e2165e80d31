//! Criterion expects times, which are never 0 and never all the same. Counts can be both, so each
//! sample is nudged, by less than criterion prints for any count below 10^11.

use std::cell::Cell;

/// The most that stands for a count of 0.
pub(crate) const ALMOST_ZERO: f64 = 1e-9;
/// Criterion takes at least this many samples.
const CYCLE: u8 = 10;

#[derive(Debug, Default)]
pub(crate) struct Dither {
    turn: Cell<u8>,
}

impl Dither {
    pub(crate) fn sample(&self, count: u64) -> f64 {
        let turn = self.turn.replace((self.turn.get() + 1) % CYCLE);
        match (count, turn) {
            // One sample of 0 drops the benchmark. Criterion divides the stand-ins by numbers of
            // iterations that differ between runs; their wide spread keeps it from finding that
            // significant.
            (0, 0) => ALMOST_ZERO,
            (0, _) => ALMOST_ZERO / 100.0,
            // Comparing two runs without variance makes its plot of the t test panic.
            _ => count as f64 * (1.0 + 1e-12 * f64::from(turn % 3)),
        }
    }
}
