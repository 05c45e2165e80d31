//! Figures derived from two counts.

use std::fmt;

use perfev_sys as sys;

use super::Count;
use crate::Builder;
use crate::event::{CacheId, CacheResult, Encoding, Hardware, Software, names};

const PER_SECOND: &str = "/sec";

/// A figure derived from a [`Count`] and another of its set, in perf's words.
///
/// | Event | Beside | Unit |
/// |---|---|---|
/// | `task-clock`, `cpu-clock` | | `CPUs utilized` |
/// | `cycles` | a clock | `GHz` |
/// | `instructions` | `cycles` | `insn per cycle` |
/// | stalled cycles | `cycles` | percent `frontend cycles idle`, `backend cycles idle` |
/// | branch, cache and TLB misses | their accesses | percent `of all branches`, and the like |
/// | any other plain count | a clock | `/sec` of CPU time |
///
/// Hardware events pair only if they count in the same modes and on the same kinds of core. The
/// clock of an event of [one kind](Count::core_kind) is its own time. A metric is an estimate if
/// either count is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    value: f64,
    unit: &'static str,
    is_percentage: bool,
}

impl Metric {
    /// The figure, which is always finite.
    #[must_use]
    pub fn value(self) -> f64 {
        self.value
    }

    /// What follows the figure, such as `insn per cycle` or `of all branches`.
    #[must_use]
    pub fn unit(self) -> &'static str {
        self.unit
    }

    /// Whether the figure is in percent.
    #[must_use]
    pub fn is_percentage(self) -> bool {
        self.is_percentage
    }

    /// A rate in `K/sec`, `M/sec` or `G/sec`, if it is that large; anything else as it is.
    #[must_use]
    pub fn abbreviated(self) -> Self {
        let steps = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
        let step = steps.into_iter().find(|&(size, _)| self.value >= size);
        match step.filter(|_| self.unit == PER_SECOND) {
            Some((size, unit)) => Self::plain(self.value / size, unit),
            None => self,
        }
    }

    fn plain(value: f64, unit: &'static str) -> Self {
        Self {
            value,
            unit,
            is_percentage: false,
        }
    }
}

/// Abbreviated. A width applies to the figure, so that a column of metrics lines up.
impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, unit, .. } = self.abbreviated();
        let figure = match self.is_percentage {
            true => format!("{value:.2}%"),
            false => format!("{value:.3}"),
        };
        write!(f, "{figure:>width$} {unit}", width = f.width().unwrap_or(0))
    }
}

/// What an event counts, whatever it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    event_type: u32,
    config: u64,
    exclusions: [bool; 6],
}

impl Identity {
    pub(super) fn of(Builder { event, attr, .. }: &Builder) -> Self {
        // `cpu_core/instructions/` is the generic event by the PMU's own code.
        let name = event.spelling().split('/').nth(1);
        let is_on_core = event.instances.first().is_some_and(|first| first.is_core);
        let generic = name.filter(|_| is_on_core).and_then(names::generic);
        let encoding = generic.map_or(Encoding::of(attr), |generic| generic.encoding);
        Self {
            event_type: encoding.event_type,
            config: match encoding.is_generic_hardware() {
                true => encoding.config[0] & sys::PERF_HW_EVENT_MASK,
                false => encoding.config[0],
            },
            exclusions: [
                attr.exclude_user(),
                attr.exclude_kernel(),
                attr.exclude_hv(),
                attr.exclude_idle(),
                attr.exclude_host(),
                attr.exclude_guest(),
            ],
        }
    }

    fn is_clock(self) -> bool {
        self.event_type == sys::PERF_TYPE_SOFTWARE
            && matches!(
                Software(self.config),
                Software::TASK_CLOCK | Software::CPU_CLOCK
            )
    }

    fn is(self, hardware: Hardware) -> bool {
        self.event_type == sys::PERF_TYPE_HARDWARE && self.config == hardware.0
    }

    /// The event that this one is divided by, and the unit of the result.
    fn base(self) -> Option<(Self, &'static str)> {
        let (config, unit) = match self.event_type {
            sys::PERF_TYPE_HARDWARE => hardware_base(Hardware(self.config))?,
            sys::PERF_TYPE_HW_CACHE => cache_base(self.config)?,
            _ => return None,
        };
        Some((Self { config, ..self }, unit))
    }
}

fn hardware_base(event: Hardware) -> Option<(u64, &'static str)> {
    let (base, unit) = match event {
        Hardware::INSTRUCTIONS => (Hardware::CPU_CYCLES, "insn per cycle"),
        Hardware::STALLED_CYCLES_FRONTEND => (Hardware::CPU_CYCLES, "frontend cycles idle"),
        Hardware::STALLED_CYCLES_BACKEND => (Hardware::CPU_CYCLES, "backend cycles idle"),
        Hardware::BRANCH_MISSES => (Hardware::BRANCH_INSTRUCTIONS, "of all branches"),
        Hardware::CACHE_MISSES => (Hardware::CACHE_REFERENCES, "of all cache refs"),
        _ => return None,
    };
    Some((base.0, unit))
}

fn cache_base(code: u64) -> Option<(u64, &'static str)> {
    let [cache, operation, result, ..] = code.to_le_bytes();
    let unit = match CacheId(cache) {
        _ if CacheResult(result) != CacheResult::MISS => return None,
        CacheId::L1D => "of all L1-dcache accesses",
        CacheId::L1I => "of all L1-icache accesses",
        CacheId::LL => "of all LL-cache accesses",
        CacheId::DTLB => "of all dTLB cache accesses",
        CacheId::ITLB => "of all iTLB cache accesses",
        CacheId::BPU => "of all branches",
        _ => "of all accesses",
    };
    let accesses = [cache, operation, CacheResult::ACCESS.0, 0];
    Some((u32::from_le_bytes(accesses).into(), unit))
}

/// Gives each count its metric.
pub(super) fn derive(counts: &mut [Count]) {
    let measured = |count: &Count| Some((count.label.identity?, count.scaled()? as f64));
    // Nothing is divided by zero.
    let mut divisors: Vec<_> = counts.iter().map(measured).collect();
    for divisor in &mut divisors {
        divisor.take_if(|(_, value)| *value == 0.0);
    }
    let kinds = Vec::from_iter(counts.iter().map(|c| c.core_kind().map(str::to_owned)));
    let whole = divisors
        .iter()
        .zip(&kinds)
        .filter(|(_, kind)| kind.is_none());
    let clock = whole
        .flat_map(|(divisor, _)| divisor)
        .find(|(id, _)| id.is_clock());
    let cpu_nanoseconds = clock.map(|&(_, value)| value);

    for (index, count) in counts.iter_mut().enumerate() {
        let Some((identity, value)) = measured(count) else {
            continue;
        };
        let ratio = identity.base().and_then(|(base, unit)| {
            // If the list has it twice, the nearer one is likelier to be in the same group.
            let candidates = divisors.iter().enumerate().filter_map(|(place, divisor)| {
                let (_, total) =
                    divisor.filter(|&(id, _)| id == base && kinds[place] == kinds[index])?;
                Some((place.abs_diff(index), total))
            });
            let (_, total) = candidates.min_by_key(|&(distance, _)| distance)?;
            let is_percentage = !identity.is(Hardware::INSTRUCTIONS);
            let value = value / total * if is_percentage { 100.0 } else { 1.0 };
            Some(Metric {
                value,
                unit,
                is_percentage,
            })
        });
        let time = match (&kinds[index], count.reading()) {
            (Some(_), Ok(own)) => cpu_nanoseconds.map(|_| own.time_enabled().as_nanos() as f64),
            _ => cpu_nanoseconds,
        };
        count.metric = match time.filter(|&time| time > 0.0) {
            _ if ratio.is_some() => ratio,
            _ if identity.is_clock() && !count.elapsed.is_zero() => {
                let share = value / count.elapsed.as_nanos() as f64;
                Some(Metric::plain(share, "CPUs utilized"))
            }
            Some(time) if identity.is(Hardware::CPU_CYCLES) => {
                Some(Metric::plain(value / time, "GHz"))
            }
            Some(time) if count.unit().is_empty() => {
                Some(Metric::plain(value / time * 1e9, PER_SECOND))
            }
            _ => None,
        };
    }
}

#[cfg(test)]
mod tests {
    use crate::Reading;
    use crate::set::table::tests::{counts_of, exact};

    fn metrics(events: &str, readings: &[Reading]) -> Vec<String> {
        let counts = counts_of(events, readings);
        let text = |count: &crate::Count| count.metric().map(|m| m.to_string()).unwrap_or_default();
        counts.iter().map(text).collect()
    }

    #[test]
    fn each_event_is_divided_by_its_own_base() {
        let events = "task-clock,cycles,instructions,branches,branch-misses,\
                      LLC-loads,LLC-load-misses,LLC-store-misses,duration_time";
        let values = [
            500_000_000,
            1_500_000_000,
            3_750_000_000,
            4_000_000,
            50_000,
            800,
            200,
            7,
        ];
        assert_eq!(
            metrics(events, &values.map(exact)),
            [
                "0.250 CPUs utilized",
                "3.000 GHz",
                "2.500 insn per cycle",
                "8.000 M/sec",
                "1.25% of all branches",
                "1.600 K/sec",
                "25.00% of all LL-cache accesses",
                "14.000 /sec",
                "",
            ]
        );
    }

    #[test]
    fn a_count_with_a_unit_has_no_rate() {
        let counts = counts_of("task-clock,r1", &[exact(1000), exact(5)]);
        let mut counts: Vec<_> = counts.iter().cloned().collect();
        assert!(counts[1].metric().is_some());
        counts[1].label = std::sync::Arc::new(crate::set::Label {
            name: "energy".into(),
            unit: "Joules".into(),
            part: None,
            ..*counts[1].label
        });
        super::derive(&mut counts);
        assert_eq!(counts[1].metric(), None);
    }

    #[test]
    fn events_pair_in_the_same_modes_and_with_the_nearest() {
        let events = "cycles:u,cycles:k,instructions:u,instructions:uk,{cycles:u,instructions:u}";
        let found = metrics(events, &[100, 1, 200, 900, 10, 50].map(exact));
        assert_eq!(found[2..4], ["2.000 insn per cycle", ""]);
        assert_eq!(found[5], "5.000 insn per cycle");
    }

    #[test]
    fn a_base_is_scaled_first_and_is_never_zero_or_missing() {
        for (cycles, expected) in [
            (Reading::new(100, 4, 1), "0.500 insn per cycle"),
            (Reading::new(0, 4, 0), ""),
            (exact(0), ""),
        ] {
            let found = metrics("cycles,instructions", &[cycles, exact(200)]);
            assert_eq!(found[1], expected);
        }
    }
}
