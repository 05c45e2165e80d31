//! `Serialize` for results. It is written out, so that the feature needs no derive macro.

use std::time::Duration;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::doctor::{Check, Report, Status};
use crate::{Accuracy, Caveat, Count, Counts, Error, Metric, Reading};

/// Implements `Serialize` as a struct of these fields, and lists them in the documentation.
macro_rules! as_struct {
    ($type:ident, $this:ident { $($field:ident: $value:expr,)* }) => {
        /// A struct with the fields:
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
        /// One of the strings:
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
        value: count.value(),
        unit: count.unit(),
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
        kind: format_args!("{:?}", error.kind()),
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

as_word!(Caveat {
    ThreadsMayBeMissing => "threads_may_be_missing",
    ChildrenIncluded => "children_included",
    LostCountMayLag => "lost_count_may_lag",
});

as_word!(Status {
    Ok => "ok",
    Limited => "limited",
    Missing => "missing",
});
