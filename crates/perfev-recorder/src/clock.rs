//! Reading the clock that stamps the records.

use perfev::Clock;

/// The time that a record would have now, if a system call reads this clock.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub(crate) fn now(clock: Clock) -> Option<u64> {
    use rustix::time::{ClockId, DynamicClockId, clock_gettime_dynamic};

    let (id, shifted_by) = match clock {
        Clock::REALTIME => (DynamicClockId::Known(ClockId::Realtime), None),
        Clock::MONOTONIC => (DynamicClockId::Known(ClockId::Monotonic), Some("monotonic")),
        Clock::MONOTONIC_RAW => (
            DynamicClockId::Known(ClockId::MonotonicRaw),
            Some("monotonic"),
        ),
        Clock::BOOTTIME => (DynamicClockId::Boottime, Some("boottime")),
        Clock::TAI => (DynamicClockId::Tai, None),
        _ => return None,
    };
    let nanoseconds =
        |seconds: i64, rest: i64| i128::from(seconds) * 1_000_000_000 + i128::from(rest);
    // A time namespace shifts what we read, but not the records.
    let shift = shifted_by.and_then(|name| {
        let line = crate::host::find_line("/proc/self/timens_offsets", name)?;
        let mut numbers = line.split_whitespace().map(str::parse);
        Some(nanoseconds(numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    let time = clock_gettime_dynamic(id).ok()?;
    u64::try_from(nanoseconds(time.tv_sec, time.tv_nsec as _) - shift.unwrap_or(0)).ok()
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(crate) fn now(_: Clock) -> Option<u64> {
    None
}
