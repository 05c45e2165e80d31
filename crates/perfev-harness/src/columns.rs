//! The keys that the probe reports. harness writes its CSV header once and quotes nothing, so they
//! are fixed before the first iteration, distinct, and free of commas and quotes.

use std::collections::HashSet;

use harness::Value;
use perfev::events::{Entry, EventList, Software};
use perfev::{Builder, Reading};

const HARNESS_COLUMNS: [&str; 5] = ["bench", "build", "invocation", "iteration", "time"];

/// The keys of one event.
#[derive(Debug)]
pub(crate) struct Columns {
    count: String,
    /// Absent where the event cannot be time-shared.
    scaled: Option<String>,
}

impl Columns {
    /// The columns of each entry, in order.
    pub(crate) fn of(events: &EventList) -> Result<Vec<Self>, String> {
        let mut taken = HashSet::new();
        let mut claim = |name: &str| {
            let (mut key, mut uses) = (name.to_owned(), 1);
            while !taken.insert(key.clone()) {
                uses += 1;
                key = format!("{name}#{uses}");
            }
            key
        };
        let mut columns = Vec::new();
        for group in events.groups() {
            let is_always_exact = group.entries().iter().all(is_software);
            for entry in group.entries() {
                let name = entry.name();
                if HARNESS_COLUMNS.contains(&name) {
                    return Err(format!(
                        "harness has a column `{name}` of its own; give the event another name"
                    ));
                }
                let count = claim(&name.replace(',', ";").replace('"', "'"));
                let scaled = (!is_always_exact).then(|| claim(&format!("{count}.scaled")));
                columns.push(Self { count, scaled });
            }
        }
        Ok(columns)
    }

    pub(crate) fn values(&self, reading: Reading) -> impl Iterator<Item = (String, Value)> {
        let count = reading.scaled().map_or(Value::F64(f64::NAN), Value::U64);
        let is_scaled = Value::U8(u8::from(!reading.is_exact()));
        let flag = self.scaled.clone().map(|key| (key, is_scaled));
        [(self.count.clone(), count)].into_iter().chain(flag)
    }
}

fn is_software(entry: &Entry) -> bool {
    let software = Builder::new(Software::DUMMY).attr().event_type();
    entry
        .builder()
        .is_none_or(|builder| builder.attr().event_type() == software)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(events: &str, reading: Reading) -> Vec<String> {
        let columns = Columns::of(&events.parse().unwrap()).unwrap();
        let values = columns.iter().flat_map(|columns| columns.values(reading));
        values
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    }

    #[test]
    fn a_count_that_no_f32_holds_is_exact() {
        assert_eq!(
            report("cycles", Reading::new(16_777_217, 5, 5)),
            ["cycles=16777217", "cycles.scaled=0"]
        );
    }

    #[test]
    fn an_estimate_and_a_missing_count_are_flagged() {
        assert_eq!(
            report("cycles", Reading::new(100, 300, 100)),
            ["cycles=300", "cycles.scaled=1"]
        );
        assert_eq!(
            report("cycles", Reading::new(0, 300, 0)),
            ["cycles=NaN", "cycles.scaled=1"]
        );
    }

    #[test]
    fn a_software_event_has_a_flag_only_beside_a_hardware_event() {
        assert_eq!(
            report("faults,{cycles,faults}", Reading::new(1, 5, 5)),
            [
                "faults=1",
                "cycles=1",
                "cycles.scaled=0",
                "faults#2=1",
                "faults#2.scaled=0"
            ]
        );
    }
}
