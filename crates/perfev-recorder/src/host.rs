//! What procfs and sysfs say of the machine.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use perfev::CpuSet;
use perfev_data::Metadata;

const PMUS: &str = "/sys/bus/event_source/devices";

/// How the names of the PMUs begin that write a trace to an AUX area, and no samples.
const TRACERS: [&str; 6] = [
    "intel_pt",
    "intel_bts",
    "arm_spe",
    "cs_etm",
    "hisi_ptt",
    "vpa_dtl",
];

pub(crate) fn describe(metadata: &mut Metadata) -> perfev::Result<()> {
    let uname = |part| find_line(&format!("/proc/sys/kernel/{part}"), "");
    metadata.set_hostname(&uname("hostname").unwrap_or_default());
    metadata.set_os_release(&uname("osrelease").unwrap_or_default());
    metadata.set_arch(uname("arch").as_deref().unwrap_or(env::consts::ARCH));

    let online = CpuSet::online()?;
    let present =
        find_line("/sys/devices/system/cpu/present", "").and_then(|list| list.parse().ok());
    let highest = present.iter().chain([&online]).flat_map(CpuSet::iter).max();
    metadata.set_cpu_count(highest.map_or(0, |cpu| cpu + 1), online.len() as u32);
    if let Some(model) = find_line("/proc/cpuinfo", "model name") {
        metadata.set_cpu_description(&model);
    }
    let memory = find_line("/proc/meminfo", "MemTotal");
    if let Some(kib) = memory.and_then(|text| text.strip_suffix(" kB")?.parse().ok()) {
        metadata.set_total_memory_kib(kib);
    }
    let pmus = pmus();
    if !pmus.is_empty() {
        metadata.set_pmu_mappings(&pmus);
    }
    Ok(())
}

pub(crate) fn highest_sample_rate() -> Option<u64> {
    let line = find_line("/proc/sys/kernel/perf_event_max_sample_rate", "")?;
    line.parse().ok()
}

/// Whether events of this type are hardware traces.
pub(crate) fn is_tracer(event_type: u32) -> bool {
    let is_fixed = event_type <= perfev::record::EventType::BREAKPOINT.0;
    let traces = |name: &str| TRACERS.iter().any(|start| name.starts_with(start));
    !is_fixed && (pmus().iter()).any(|(number, name)| *number == event_type && traces(name))
}

/// Each PMU's event type and name.
fn pmus() -> Vec<(u32, String)> {
    let with_type = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        Some((
            find_line(&format!("{PMUS}/{name}/type"), "")?
                .parse()
                .ok()?,
            name,
        ))
    };
    let entries = fs::read_dir(PMUS).into_iter().flatten().flatten();
    let mut pmus: Vec<_> = entries.filter_map(with_type).collect();
    pmus.sort_unstable();
    pmus
}

/// What follows `key` on the first line that begins with it.
pub(crate) fn find_line(path: &str, key: &str) -> Option<String> {
    let mut lines = BufReader::new(File::open(path).ok()?).split(b'\n');
    lines.by_ref().map_while(Result::ok).find_map(|line| {
        let rest = String::from_utf8_lossy(line.strip_prefix(key.as_bytes())?);
        Some(rest.trim_start_matches([' ', '\t', ':']).to_owned())
    })
}
