//! The metadata of a new recording.

use std::env;
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};
use perfev::record::Endian;
use perfev::{CpuSet, Sampler, events};
use perfev_data::{Event, Metadata, Tracepoint};

use super::open::Opened;
use crate::events::TYPE_TRACEPOINT;

pub fn metadata(opened: &Opened) -> Result<Metadata> {
    let mut metadata = Metadata::new(Endian::NATIVE);
    let mut tracepoints = Vec::new();
    for sampled in opened.samplers.iter().flat_map(Sampler::events) {
        let (attr, ids) = (sampled.attr(), sampled.ids().iter().copied());
        metadata.add_event(Event::new(
            sampled.event().name(),
            attr.as_bytes(),
            Endian::NATIVE,
            ids,
        )?)?;
        if attr.event_type() == TYPE_TRACEPOINT {
            tracepoints.push(tracepoint(sampled.event().name(), attr.config())?);
        }
    }
    if !tracepoints.is_empty() {
        metadata.set_tracepoints(tracepoints);
    }
    for (name, events) in &opened.groups {
        metadata.add_group(name.as_deref(), events.clone())?;
    }
    describe_host(&mut metadata)?;
    Ok(metadata)
}

fn tracepoint(event_name: &str, id: u64) -> Result<Tracepoint> {
    let named = |system: &str, name: &str| {
        let found = events::Tracepoint::with_name(format!("{system}:{name}")).ok();
        Some((system.to_owned(), found.filter(|found| found.id() == id)?))
    };
    // The event's name says where to look, unless the user chose another.
    let mut words = event_name.split([':', '/']);
    let mut found = words
        .next()
        .zip(words.next())
        .and_then(|(system, name)| named(system, name));
    if found.is_none() {
        let catalog = events::available();
        let mut names = catalog
            .matching("tracepoint")
            .filter_map(|each| each.name().split_once(':'));
        found = names.find_map(|(system, name)| named(system, name));
    }
    let (system, found) = found.with_context(|| {
        format!("tracefs does not show the format of {event_name}; see `perfev doctor`")
    })?;
    Ok(Tracepoint::new(system, found.format_text()?)?)
}

fn describe_host(metadata: &mut Metadata) -> Result<()> {
    metadata.set_tool_version(concat!("perfev ", env!("CARGO_PKG_VERSION")));
    let arguments: Vec<_> = env::args_os()
        .map(|each| each.to_string_lossy().into_owned())
        .collect();
    metadata.set_command_line(&arguments);

    let uname = |part| find_line(&format!("/proc/sys/kernel/{part}"), "");
    metadata.set_hostname(&uname("hostname").unwrap_or_default());
    metadata.set_os_release(&uname("osrelease").unwrap_or_default());
    metadata.set_arch(uname("arch").as_deref().unwrap_or(env::consts::ARCH));

    let online = CpuSet::online()?;
    let present =
        find_line("/sys/devices/system/cpu/present", "").and_then(|list| list.parse().ok());
    let highest = present.iter().chain([&online]).flat_map(CpuSet::iter).max();
    metadata.set_cpu_count(highest.map_or(0, |cpu| cpu + 1), online.len().try_into()?);
    if let Some(model) = find_line("/proc/cpuinfo", "model name") {
        metadata.set_cpu_description(&model);
    }
    let memory = find_line("/proc/meminfo", "MemTotal");
    if let Some(kib) = memory.and_then(|text| text.strip_suffix(" kB")?.parse().ok()) {
        metadata.set_total_memory_kib(kib);
    }
    Ok(())
}

/// What follows `key` on the first line that begins with it.
fn find_line(path: &str, key: &str) -> Option<String> {
    let mut lines = BufReader::new(File::open(path).ok()?)
        .lines()
        .map_while(Result::ok);
    lines.find_map(|line| {
        Some(
            line.strip_prefix(key)?
                .trim_start_matches([' ', '\t', ':'])
                .to_owned(),
        )
    })
}
