//! `Serialize` for results. It is written out, so that the feature needs no derive macro.

use std::time::Duration;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::doctor::{Check, Report, Status};
use crate::future::PollCounts;
use crate::{
    Accuracy, Caveat, Count, Counts, Error, ErrorKind, GroupData, GroupEntry, Metric, Reading,
};

/// Implements `Serialize` as a struct of these fields, and lists them in the documentation.
macro_rules! as_struct {
    ($type:ident, $this:ident { $($field:ident: $value:expr,)* }) => {
        /// A struct with these fields, to which later releases may add:
        $(#[doc = concat!("- `", stringify!($field), "`")])*
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let $this = self;
                let len = [$(stringify!($field)),*].len();
                let mut fields = serializer.serialize_struct(stringify!($type), len)?;
                $(fields.serialize_field(stringify!($field), &$value)?;)*
                fields.end()
            }
        }
    };
}

/// Implements `Serialize` as one word for each variant.
macro_rules! as_word {
    ($type:ident { $($variant:ident => $word:literal,)* }) => {
        /// One of these strings, to which later releases may add:
        $(#[doc = concat!("- `", $word, "`")])*
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}

fn nanoseconds(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

as_struct!(
    Reading,
    reading {
        accuracy: reading.accuracy(),
        count: reading.scaled().map(|_| reading.count()),
        scaled: reading.scaled(),
        time_enabled_ns: nanoseconds(reading.time_enabled()),
        time_running_ns: nanoseconds(reading.time_running()),
        lost: reading.lost(),
    }
);

as_struct!(
    Counts,
    counts {
        elapsed_ns: nanoseconds(counts.elapsed()),
        counts: counts.iter().as_slice(),
        caveats: counts.caveats(),
    }
);

as_struct!(
    Count,
    count {
        name: count.name(),
        core_kind: count.core_kind(),
        value: count.value(),
        unit: count.unit(),
        scale: count.scale(),
        metric: count.metric(),
        reading: count.reading().ok(),
        error: count.error(),
    }
);

as_struct!(
    Metric,
    metric {
        value: metric.value(),
        unit: metric.unit(),
        is_percentage: metric.is_percentage(),
    }
);

as_struct!(
    Error,
    error {
        kind: error.kind(),
        event: error.event(),
        target: error.target(),
        reason: error.reason(),
        hint: error.hint(),
        errno: error.raw_os_error(),
    }
);

as_struct!(
    Report,
    report {
        checks: report.checks(),
    }
);

as_struct!(
    Check,
    check {
        name: check.name(),
        status: check.status(),
        detail: check.detail(),
        fix: check.fix(),
    }
);

as_word!(Accuracy {
    Exact => "exact",
    Estimated => "estimated",
    NeverRan => "never_ran",
});

/// A map from each event's name to its count.
impl Serialize for PollCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(event, count)| (event.name(), count)))
    }
}

as_struct!(
    GroupEntry,
    entry {
        id: entry.id(),
        reading: entry.reading(),
    }
);

/// A list of its [entries](GroupEntry), in the order in which the members were added.
impl Serialize for GroupData<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

as_word!(Caveat {
    ThreadsMayBeMissing => "threads_may_be_missing",
    ChildrenIncluded => "children_included",
    LostCountMayLag => "lost_count_may_lag",
    CpusChanged => "cpus_changed",
    SomeCoresOnly => "some_cores_only",
    OneCodeForAllCores => "one_code_for_all_cores",
    PrecisionNeedsAllModes => "precision_needs_all_modes",
    ProbeMayMissCalls => "probe_may_miss_calls",
    EndedAtExec => "ended_at_exec",
});

#[cfg(feature = "verify")]
mod verify {
    use super::*;
    use crate::doctor::{Outcome, Trial, Verification};

    as_struct!(
        Verification,
        verification {
            passed: verification.passed(),
            machine: verification.machine(),
            trials: verification.trials(),
        }
    );

    as_struct!(
        Trial,
        trial {
            name: trial.name(),
            pmu: trial.pmu(),
            outcome: trial.outcome(),
            expected: trial.expected(),
            measured: trial.measured(),
            tolerance: trial.tolerance(),
            reason: trial.reason(),
        }
    );

    as_word!(Outcome {
        Right => "right",
        Wrong => "wrong",
        Skipped => "skipped",
    });
}

as_word!(Status {
    Ok => "ok",
    Limited => "limited",
    Missing => "missing",
});

as_word!(ErrorKind {
    InvalidInput => "invalid_input",
    NoPmu => "no_pmu",
    UnsupportedEvent => "unsupported_event",
    Unsupported => "unsupported",
    PermissionDenied => "permission_denied",
    TargetNotFound => "target_not_found",
    ResourceLimit => "resource_limit",
    GroupTooLarge => "group_too_large",
    Busy => "busy",
    NotScheduled => "not_scheduled",
    NeverRan => "never_ran",
    TimeShared => "time_shared",
    Malformed => "malformed",
    Other => "other",
});

/// What these tests spell out is kept for good: add to it, and change nothing.
#[cfg(test)]
mod tests {
    use serde_json::{json, to_value};

    use super::*;
    use crate::set::counts_of;

    #[test]
    fn counts_keep_their_form() {
        let readings = [Reading::new(250_000_000, 4, 1), Reading::new(0, 9, 0)];
        let counts = counts_of("task-clock,cycles", &readings);
        let error = counts["cycles"].error().unwrap();
        let expected = json!({
            "elapsed_ns": 2_000_000_000,
            "caveats": [],
            "counts": [{
                "name": "task-clock", "core_kind": null,
                "value": 1000.0, "unit": "msec", "scale": 1e-6,
                "metric": { "value": 0.5, "unit": "CPUs utilized", "is_percentage": false },
                "reading": {
                    "accuracy": "estimated", "count": 250_000_000, "scaled": 1_000_000_000,
                    "time_enabled_ns": 4, "time_running_ns": 1, "lost": null,
                },
                "error": null,
            }, {
                "name": "cycles", "core_kind": null,
                "value": null, "unit": "", "scale": 1.0, "metric": null,
                "reading": {
                    "accuracy": "never_ran", "count": null, "scaled": null,
                    "time_enabled_ns": 9, "time_running_ns": 0, "lost": null,
                },
                "error": {
                    "kind": "never_ran", "event": "cycles", "target": null,
                    "reason": error.reason(), "hint": error.hint(), "errno": null,
                },
            }],
        });
        assert_eq!(to_value(&counts).unwrap(), expected);
    }

    #[test]
    fn the_report_keeps_its_form_and_its_names() {
        let report = Report::gather();
        let (found, first) = (to_value(&report).unwrap(), &report.checks()[0]);
        let expected = json!({
            "name": "perf_event_open", "status": first.status(),
            "detail": first.detail(), "fix": first.fix(),
        });
        assert_eq!(found["checks"][0], expected);
        let names: Vec<_> = report.checks().iter().map(Check::name).collect();
        assert_eq!(
            names.join(","),
            "perf_event_open,seccomp,paranoid level,capabilities,hardware PMU,user-space reads,\
             kernel mode,whole CPUs,breakpoints,tracefs,probes,kernel symbols,lock limit"
        );
    }

    #[test]
    fn words_keep_their_spelling() {
        use Caveat::*;
        use ErrorKind::*;
        let words = json!([
            [Accuracy::Exact, Accuracy::Estimated, Accuracy::NeverRan],
            [Status::Ok, Status::Limited, Status::Missing],
            [
                ThreadsMayBeMissing,
                ChildrenIncluded,
                LostCountMayLag,
                CpusChanged
            ],
            [
                InvalidInput,
                NoPmu,
                UnsupportedEvent,
                Unsupported,
                PermissionDenied
            ],
            [
                TargetNotFound,
                ResourceLimit,
                GroupTooLarge,
                Busy,
                NotScheduled
            ],
            [NeverRan, TimeShared, Malformed, Other],
        ]);
        let expected = json!([
            ["exact", "estimated", "never_ran"],
            ["ok", "limited", "missing"],
            [
                "threads_may_be_missing",
                "children_included",
                "lost_count_may_lag",
                "cpus_changed"
            ],
            [
                "invalid_input",
                "no_pmu",
                "unsupported_event",
                "unsupported",
                "permission_denied"
            ],
            [
                "target_not_found",
                "resource_limit",
                "group_too_large",
                "busy",
                "not_scheduled"
            ],
            ["never_ran", "time_shared", "malformed", "other"],
        ]);
        assert_eq!(words, expected);
    }
}
