//! Counter sets and the doctor's report, against the real kernel.

#![cfg(target_os = "linux")]

mod doctor;
mod drivers;
mod gaps;
mod hardware;
mod measuring;
#[cfg(feature = "verify")]
mod verify;

use perfev::{CounterSet, Target};

/// Opens what it can of `events` on the calling thread.
fn available(events: &str) -> CounterSet {
    CounterSet::open_available(&events.parse().unwrap(), &Target::this_thread()).unwrap()
}
