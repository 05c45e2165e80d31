//! Finds a CPU's files among those of a vendor, and tells the formats apart.

use std::path::{Component, Path, PathBuf};

use perfev::Result;

use super::draft::Draft;
use super::source::{self, Source, children, damaged, json_files};
use super::{arm, foreign, intel, kernel};
use crate::builtin::Builtin;
use crate::cpu::Cpu;
use crate::machine::{ANY_CORE, Machine};
use crate::text::{cite, invalid, shown};

/// From the top of the kernel's source to its maps. A folder may be any point on the way.
const KERNEL_PATH: [&str; 4] = ["tools", "perf", "pmu-events", "arch"];
const ARM_PATH: [&str; 3] = ["data", "pmu", "cpu"];

pub(super) fn in_folder(folder: &Path, machine: &Machine) -> Result<Draft> {
    let descend = |steps: &[&str]| {
        steps.iter().fold(folder.to_owned(), |path, step| {
            Some(path.join(step))
                .filter(|it| it.is_dir())
                .unwrap_or(path)
        })
    };
    let and_below = |top: PathBuf| {
        let below = children(&top).into_iter().filter(|path| path.is_dir());
        [top].into_iter().chain(below)
    };
    let maps = and_below(descend(&KERNEL_PATH)).map(|folder| folder.join("mapfile.csv"));
    let maps: Vec<_> = maps.filter(|map| map.is_file()).collect();
    let mut draft = Draft::default();
    for map in &maps {
        if read_map(&mut draft, map, machine)? {
            return Ok(draft);
        }
    }
    let mut cores = Vec::new();
    for file in and_below(descend(&ARM_PATH)).flat_map(|folder| json_files(&folder)) {
        let bytes = source::read_bytes(&file)?;
        if String::from_utf8_lossy(&bytes).contains("\"product_configuration\"") {
            cores.push(Source::parse(&file, &bytes)?);
        }
    }
    if read_arm(&mut draft, &cores, machine)? {
        return Ok(draft);
    }
    if maps.is_empty() && cores.is_empty() {
        return Err(invalid(
            format!("{} holds no tables", shown(folder)),
            "name the top folder of Intel's perfmon, of Arm's telemetry-solution or of the \
             kernel's pmu-events",
        ));
    }
    Err(foreign(&format!(
        "{} has no tables for {machine}",
        shown(folder)
    )))
}

pub(super) fn in_file(source: Source, machine: &Machine) -> Result<Draft> {
    let (mut draft, path) = (Draft::default(), shown(&source.path));
    if let Some(midr) = arm::midr(&source) {
        return match read_arm(&mut draft, &[source], machine)? {
            true => Ok(draft),
            false => Err(foreign(&format!(
                "{path} is for {midr:#010x}, not for {machine}"
            ))),
        };
    }
    if !source.root.is_array() {
        return Err(invalid(
            format!("{path} does not say which CPU it is for"),
            "name the folder that has mapfile.csv, one of Arm's files, or the output of \
             `perf list -j`",
        ));
    }
    kernel::read_list(&mut draft, &source, machine)?;
    kernel::place_metrics(&mut draft);
    match (0..machine.kinds.len()).all(|kind| is_plausible(&draft, machine, kind)) {
        true => Ok(draft),
        false => Err(foreign(&format!(
            "the events in {path} are not those of {machine}"
        ))),
    }
}

/// A list names no CPU, so its event numbers are compared with the built-in ones.
fn is_plausible(draft: &Draft, machine: &Machine, kind: usize) -> bool {
    let builtin = Builtin::of(&machine.kinds[kind]);
    let (mut same, mut different) = (0, 0);
    for event in draft
        .events
        .iter()
        .filter(|it| machine.serves(kind, &it.pmu))
    {
        let (name, mask) = event.name.split_once('.').unwrap_or((&event.name, ""));
        let rows = builtin.tables().filter_map(|table| table.row(name));
        let known = rows.filter_map(|row| match mask {
            "" => row.bare(),
            _ => Some(row.mask(mask)?.code),
        });
        let term = |key| {
            event
                .terms
                .iter()
                .find(|it| it.0 == key)
                .map_or(0, |it| it.1)
        };
        let listed = match machine.kinds[kind].cpu {
            Cpu::Arm { .. } => term("event"),
            _ => term("event") & 0xff | (term("umask") & 0xff) << 8,
        };
        match known
            .map(|code| code.0 & 0xffff == listed)
            .reduce(|a, b| a | b)
        {
            Some(true) => same += 1,
            Some(false) => different += 1,
            None => {}
        }
    }
    builtin.tables().next().is_none() || same > 12 * different
}

/// The PMU for entries that name none. Arm's kinds of core each have their own files.
fn core_of(machine: &Machine, kind: usize) -> &str {
    match machine.kinds[kind].cpu {
        Cpu::Arm { .. } => machine.label(kind).unwrap_or(ANY_CORE),
        _ => ANY_CORE,
    }
}

fn read_arm(draft: &mut Draft, cores: &[Source], machine: &Machine) -> Result<bool> {
    let mut is_found = false;
    for (index, kind) in machine.kinds.iter().enumerate() {
        if let Some(core) = arm::choose(cores, &kind.cpu) {
            arm::read(draft, core, core_of(machine, index))?;
            is_found = true;
        }
    }
    Ok(is_found)
}

struct Row {
    key: String,
    path: PathBuf,
    content: String,
    /// Of the kind of core, on a hybrid.
    role: String,
}

fn rows(map: &Path) -> Result<Vec<Row>> {
    let bytes = source::read_bytes(map)?;
    let lines = source::text(map, &bytes)?
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let mut rows = Vec::new();
    for (text, line) in lines.lines().zip(1..) {
        let record: Vec<_> = text
            .split(',')
            .map(|it| it.trim().trim_matches('"'))
            .collect();
        let field = |index: usize| record.get(index).copied().unwrap_or_default();
        let path = Path::new(field(2).trim_start_matches('/'));
        if field(0).is_empty() || field(0).starts_with('#') {
            continue;
        } else if record.len() < 4 {
            let cause = format!("line {line} does not have four fields with commas between");
            return Err(damaged(map, cause));
        } else if !path
            .components()
            .all(|it| matches!(it, Component::Normal(_)))
        {
            let cause = format!("line {line}: {} leads out of the folder", cite(field(2)));
            return Err(damaged(map, cause));
        } else if rows.len() == super::Tables::MAX_ENTRIES {
            return Err(damaged(
                map,
                format!("it has more than {} lines", rows.len()),
            ));
        }
        rows.push(Row {
            key: field(0).to_owned(),
            path: map.with_file_name(path),
            content: field(3).to_owned(),
            role: field(6).to_owned(),
        });
    }
    Ok(rows)
}

/// Says whether the map has the machine's CPU.
fn read_map(draft: &mut Draft, map: &Path, machine: &Machine) -> Result<bool> {
    let rows = rows(map)?;
    let mut done = Vec::new();
    for (index, kind) in machine.kinds.iter().enumerate() {
        let core = core_of(machine, index);
        let first = rows.iter().find(|row| kind.cpu.matches(&row.key));
        let Some(first) = first.filter(|_| !done.contains(&core)) else {
            continue;
        };
        done.push(core);
        if first.path.extension().is_some_and(|it| it == "json") {
            read_intel(draft, rows.iter().filter(|row| row.key == first.key))?;
            return Ok(true);
        }
        kernel::read(draft, &map.with_file_name(""), &first.path, core)?;
    }
    kernel::place_metrics(draft);
    Ok(!done.is_empty())
}

fn read_intel<'a>(draft: &mut Draft, rows: impl Iterator<Item = &'a Row>) -> Result<()> {
    let mut latencies = None;
    for row in rows {
        let core = match &*row.role {
            "Core" => "cpu_core",
            "Atom" => "cpu_atom",
            "LowPower_Atom" => "cpu_lowpower",
            _ => ANY_CORE,
        };
        let source = || Source::read(&row.path);
        match &*row.content {
            "core" | "hybridcore" => intel::read_events(draft, &source()?, core)?,
            // People copy only the files that they need.
            _ if !row.path.exists() => {}
            "uncore" | "uncore experimental" => intel::read_events(draft, &source()?, core)?,
            "metrics" => intel::read_metrics(draft, &source()?, core)?,
            "retire latency" => latencies = Some(source()?),
            _ => {}
        }
    }
    if let Some(source) = latencies {
        intel::read_latencies(draft, &source);
    }
    Ok(())
}
