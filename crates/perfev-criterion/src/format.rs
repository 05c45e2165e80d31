//! Units for counts and for throughput.

use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter, WallTime};
use perfev::events::Event;

use crate::dither::ALMOST_ZERO;

#[derive(Debug)]
pub(crate) enum Formatter {
    /// The counts are nanoseconds.
    Clock,
    Count(CountFormatter),
}

/// Shows counts whole, since a prefix such as K would round away the differences that matter.
#[derive(Debug)]
pub(crate) struct CountFormatter {
    scale: f64,
    unit: &'static str,
}

impl Formatter {
    pub(crate) fn new(event: &Event, name: &str) -> Self {
        let (scale, unit) = match (event.scale(), event.unit()) {
            (1e-6, "msec") => return Self::Clock,
            (scale, "") => (scale, name),
            scale_and_unit => scale_and_unit,
        };
        // Criterion puts units into HTML and gnuplot scripts as they are, and wants them static.
        let is_markup = |c: char| !c.is_alphanumeric() && !" -_.,:/=+".contains(c);
        let unit = unit.replace(is_markup, "_").leak();
        Self::Count(CountFormatter { scale, unit })
    }

    pub(crate) fn as_dyn(&self) -> &dyn ValueFormatter {
        match self {
            Self::Clock => WallTime.formatter(),
            Self::Count(formatter) => formatter,
        }
    }
}

/// The work of one iteration, and its units per one, a thousand and a million events.
fn work(throughput: &Throughput) -> (u64, [&'static str; 3]) {
    match *throughput {
        Throughput::Bits(bits) => (bits, ["bit/event", "bit/Kevent", "bit/Mevent"]),
        Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => {
            (bytes, ["B/event", "B/Kevent", "B/Mevent"])
        }
        Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
            (elements, ["elem/event", "elem/Kevent", "elem/Mevent"])
        }
    }
}

impl ValueFormatter for CountFormatter {
    fn scale_values(&self, _typical: f64, values: &mut [f64]) -> &'static str {
        self.scale_for_machines(values)
    }

    /// Work per event, not events per byte: criterion takes more throughput to be better.
    fn scale_throughputs(
        &self,
        typical: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let (work, [per_one, per_thousand, per_million]) = work(throughput);
        let (events, unit) = match work as f64 / typical {
            0.1.. => (1.0, per_one),
            0.000_1.. => (1e3, per_thousand),
            _ => (1e6, per_million),
        };
        for value in values {
            *value = events * work as f64 / *value;
        }
        unit
    }

    fn scale_for_machines(&self, values: &mut [f64]) -> &'static str {
        values.iter_mut().for_each(|value| *value *= self.scale);
        self.unit
    }

    fn format_throughput(&self, throughput: &Throughput, value: f64) -> String {
        if value <= ALMOST_ZERO {
            return "no events".to_owned();
        }
        let mut values = [value];
        let unit = self.scale_throughputs(value, throughput, &mut values);
        format!("{:.3} {unit}", values[0])
    }
}
