//! From a record's time to a POSIX clock.

use std::thread;
use std::time::Duration;

use crate::event::Software;
use crate::{Builder, Clock, Error, ErrorKind, Result, SampleFlag, Sampler};

/// Turns record times into those of a POSIX clock.
///
/// It holds an offset, measured to about a microsecond. NTP can bend a clock by up to 0.05%, and
/// suspending or setting the time moves it, so measure again now and then. Where
/// [`Builder::clockid`] offers the clock that you want, no conversion is needed.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use perfev::{Builder, Clock, SampleFlag, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut sampler = Builder::new(Software::PAGE_FAULTS)
///     .sample_period(1)
///     .sample(SampleFlag::TIME)
///     .enabled(true)
///     .build_sampler(64 << 10)?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// let to_wall_clock = sampler.clock_converter(Clock::REALTIME)?;
///
/// let time = sampler.batch().records().next().unwrap()?.time().unwrap();
/// let when = SystemTime::UNIX_EPOCH + to_wall_clock.convert(time).unwrap();
/// assert!(when.elapsed().unwrap() < Duration::from_secs(600));
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClockConverter {
    offset: i128,
}

impl ClockConverter {
    /// Measures the offset from one clock to another. `None` is the scheduler's clock, which
    /// records use by default. The calling thread sleeps for about a millisecond.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`]; [`Unsupported`](ErrorKind::Unsupported) for a clock that perf
    /// events do not offer.
    pub fn measure(from: Option<Clock>, to: Clock) -> Result<Self> {
        const SWITCHES: usize = 15;
        if from == Some(to) {
            return Ok(Self { offset: 0 });
        }
        // No system call reads the scheduler's clock, so have both clocks stamp the same switches.
        let watch = |clock| {
            Builder::new(Software::DUMMY)
                .context_switch(true)
                .sample(SampleFlag::TIME)
                .clockid(clock)
                .enabled(true)
                .build_sampler(0)
        };
        let mut samplers = [watch(from)?, watch(Some(to))?];
        let mut offsets = Vec::new();
        for _ in 0..1000 {
            samplers
                .iter_mut()
                .try_for_each(|sampler| times(sampler).map(drop))?;
            thread::sleep(Duration::from_micros(50));
            // Any other switch around here would make the pairs uncertain.
            if let (&[from_out, from_in], &[to_out, to_in]) =
                (&times(&mut samplers[0])?[..], &times(&mut samplers[1])?[..])
            {
                offsets.extend([to_out - from_out, to_in - from_in]);
            }
            if offsets.len() >= SWITCHES {
                offsets.sort_unstable();
                return Ok(Self {
                    offset: offsets[offsets.len() / 2],
                });
            }
        }
        Err(Error::new(
            ErrorKind::Other,
            "cannot compare the clocks: this thread's sleeps left no records",
        )
        .with_hint("use Builder::clockid"))
    }

    /// The time since the clock's zero, or `None` for a time before that.
    #[must_use]
    pub fn convert(&self, record_time: u64) -> Option<Duration> {
        u64::try_from(i128::from(record_time) + self.offset)
            .ok()
            .map(Duration::from_nanos)
    }
}

fn times(sampler: &mut Sampler) -> Result<Vec<i128>> {
    sampler
        .batch()
        .records()
        .map(|record| Ok(record?.time().unwrap_or(0).into()))
        .collect()
}
