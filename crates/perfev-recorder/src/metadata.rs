//! The metadata of a new recording.

use std::env;

use perfev::record::{Endian, EventType};
use perfev::{ErrorKind, SampleFlag, events};
use perfev_data::{Event, Metadata, Tracepoint};

use crate::plan::Opened;
use crate::{Result, host};

/// With `is_unwound`, of samples whose stack memory has become call chains.
pub(crate) fn describe(opened: &Opened, is_unwound: bool) -> Result<Metadata> {
    let mut metadata = events_of(opened, is_unwound)
        .map_err(|cause| perfev::Error::new(ErrorKind::Unsupported, cause.to_string()))?;
    metadata.set_tool_version(concat!("perfev ", env!("CARGO_PKG_VERSION")));
    let arguments: Vec<_> = env::args_os()
        .map(|each| each.to_string_lossy().into_owned())
        .collect();
    metadata.set_command_line(&arguments);
    host::describe(&mut metadata)?;
    Ok(metadata)
}

fn events_of(opened: &Opened, is_unwound: bool) -> perfev_data::Result<Metadata> {
    let mut metadata = Metadata::new(Endian::NATIVE);
    let mut tracepoints = Vec::new();
    for (index, group) in opened.groups().into_iter().enumerate() {
        let first = metadata.events().len();
        for sampled in &group {
            let (name, mut attr) = (sampled.event().name(), sampled.attr().clone());
            let fields = SampleFlag::from_bits_retain(attr.sample_type());
            if is_unwound && fields.contains(SampleFlag::STACK_USER) {
                attr.set_sample_type(
                    (fields - SampleFlag::REGS_USER - SampleFlag::STACK_USER).bits(),
                )
                .set_sample_regs_user(0)
                .set_sample_stack_user(0)
                .set_exclude_callchain_user(false)
                .set_sample_max_stack(u16::MAX);
            }
            let ids = sampled.ids().iter().copied();
            metadata.add_event(Event::new(name, attr.as_bytes(), Endian::NATIVE, ids)?)?;
            if EventType(attr.event_type()) == EventType::TRACEPOINT {
                tracepoints.extend(tracepoint(name, attr.config()));
            }
        }
        if group.len() > 1 {
            let name = opened.group_names.get(index).and_then(Option::as_deref);
            metadata.add_group(name, first..first + group.len())?;
        }
    }
    if !tracepoints.is_empty() {
        metadata.set_tracepoints(tracepoints);
    }
    Ok(metadata)
}

/// The tracepoint with this id, if tracefs shows its format.
fn tracepoint(event_name: &str, id: u64) -> Option<Tracepoint> {
    let named = |(system, name): (&str, &str)| {
        let found = events::Tracepoint::with_name(format!("{system}:{name}")).ok();
        let text = found.filter(|found| found.id() == id)?.format_text().ok()?;
        Tracepoint::new(system, text).ok()
    };
    // The event's name says where to look, unless the user chose another.
    let mut words = event_name.split([':', '/']);
    words.next().zip(words.next()).and_then(named).or_else(|| {
        let catalog = events::available();
        let mut names = catalog.matching("tracepoint");
        names.find_map(|each| named(each.name().split_once(':')?))
    })
}
