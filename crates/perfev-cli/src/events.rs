//! The events of `-e` flags.

use anyhow::Result;
use perfev::ErrorKind;
use perfev::events::EventList;

use crate::{exit, modes};

/// Joins the lists, and leaves the modes to the library.
pub fn parse_as_typed(lists: &[impl AsRef<str>]) -> Result<EventList> {
    let mut events = EventList::new();
    for text in lists {
        let list = perfev_metrics::parse(text.as_ref()).map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => exit::usage(format_args!("{error:#}")),
            _ => anyhow::anyhow!("{error:#}"),
        })?;
        events.append(list);
    }
    Ok(events)
}

/// Joins the lists. An event without a `u`, `k` or `h` modifier follows perf's rule: it includes
/// kernel mode where that is permitted, and otherwise its name gets `:u`.
pub fn parse(lists: &[impl AsRef<str>]) -> Result<EventList> {
    let mut events = parse_as_typed(lists)?;
    for entry in events
        .entries_mut()
        .filter(|entry| !entry.has_mode_modifier())
    {
        let user_name = entry.name_with_modifier("u");
        if let Some(builder) = entry.builder_mut()
            && modes::widen_or_rename(builder, user_name)
        {
            *entry = builder.clone().into();
        }
    }
    Ok(events)
}
