//! Any text as a formula, a list of metrics and a vendor's event name: nothing panics, and no
//! message has control characters.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use perfev::Reading;
use perfev_metrics::{Formula, Machine, MetricPlan, Tables};

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let machine = Machine::at("/nonexistent").with_cpu_id("GenuineIntel-6-5E-3");
    Tables::builtin(machine.unwrap())
});

fuzz_target!(|text: &str| {
    let formula = text.parse::<Formula>().map(|formula| {
        assert!(formula.to_string().parse::<Formula>().is_ok());
        formula.evaluate(|name| name.len() as f64).to_string()
    });
    let plan = text
        .parse()
        .and_then(|list| MetricPlan::new(&list, &TABLES));
    let values = plan.map(|plan| plan.evaluate_with(Duration::ZERO, |_| Reading::new(3, 2, 1)));
    let values = values.map(|values| values.to_string().replace('\n', ""));
    let event = TABLES.parse(text).map(|list| list.to_string());
    for shown in [formula, values, event.map_err(Into::into)] {
        let shown = shown.unwrap_or_else(|error| error.to_string());
        assert!(!shown.contains(char::is_control), "{shown}");
    }
});
