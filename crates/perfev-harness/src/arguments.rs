//! The probe's table in Cargo.toml.

use std::error::Error;

use harness::probe::ProbeArgs;
use perfev::events::EventList;
use serde_json::Value;

/// The events, with `inherit` applied to each.
pub(crate) fn parse(arguments: &ProbeArgs) -> Result<EventList, Box<dyn Error>> {
    let (mut events, mut inherit) = (EventList::new(), false);
    // `ProbeArgs` cannot list its keys, so a mistyped one would go unnoticed.
    let table = serde_json::to_value(arguments)?;
    for (key, value) in table.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("events", Value::Array(texts)) => {
                texts
                    .iter()
                    .try_for_each(|text| append(&mut events, text))?;
            }
            ("events", text) => append(&mut events, text)?,
            ("inherit", Value::Bool(value)) => inherit = *value,
            ("inherit", _) => Err(format!("`inherit` is true or false, not {value}"))?,
            _ => Err(format!(
                "there is no argument {key:?}; there are `events` and `inherit`"
            ))?,
        }
    }
    for builder in events.entries_mut().filter_map(|entry| entry.builder_mut()) {
        builder.inherit(inherit);
    }
    Ok(events)
}

fn append(events: &mut EventList, text: &Value) -> Result<(), String> {
    let Value::String(text) = text else {
        return Err(format!(
            "`events` is a string or an array of strings, and {text} is no string"
        ));
    };
    // harness-probe-perf takes a blank list, which perfev's parser refuses.
    if text.split(',').any(|name| !name.trim().is_empty()) {
        events.append(perfev_metrics::parse(text).map_err(|error| format!("{error:#}"))?);
    }
    Ok(())
}
