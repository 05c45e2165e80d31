//! A PMU as sysfs describes it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use perfev_core::Attr;
use perfev_sys as sys;

use super::text::{cite, has_wildcard, matches, nearest, number, printable, strip_prefix};
use super::{Encoding, Instance, Modes};
use crate::host::{CoreKind, Host, PMU_DIRECTORY, Scope, trial};
use crate::{CpuSet, Error, ErrorKind, Result};

pub(crate) const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

/// The names of this machine's PMUs, such as `cpu`, `msr` and `uncore_imc_0`, sorted.
///
/// # Errors
///
/// If sysfs cannot be read.
pub fn pmus() -> Result<Vec<String>> {
    names(&Host::current())
}

pub(crate) fn names(host: &Host) -> Result<Vec<String>> {
    let directory = host.path(PMU_DIRECTORY);
    list(&directory).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => unreadable(&directory, &error)
            .with_kind(ErrorKind::Unsupported)
            .with_hint("use Linux with CONFIG_PERF_EVENTS, and mount sysfs"),
        _ => unreadable(&directory, &error),
    })
}

/// The sorted names in a directory.
pub(crate) fn list(directory: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory)? {
        names.extend(entry?.file_name().into_string());
    }
    names.sort_unstable();
    Ok(names)
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::io(
        format_args!("read {}", printable(&path.to_string_lossy())),
        error,
    )
}

pub(crate) fn malformed(path: &Path, text: &str) -> Error {
    let path = printable(&path.to_string_lossy());
    Error::new(
        ErrorKind::Malformed,
        format!("cannot understand {} in {path}", cite(text)),
    )
}

/// The hint for a name that is not among `known`.
pub(crate) fn did_you_mean(word: &str, known: &[String]) -> String {
    match nearest(word, known) {
        Some(name) => format!("did you mean {}?", cite(&name)),
        None if (1..=16).contains(&known.len()) => format!("choose among {}", known.join(", ")),
        None => "`perfev list` shows this machine's events".to_owned(),
    }
}

/// The name without an instance's number: `uncore_imc` for `uncore_imc_3`.
pub(crate) fn family(name: &str) -> &str {
    // Some Arm PMUs are told apart by their address.
    let is_number = |text: &str| {
        text.bytes().all(|byte| byte.is_ascii_hexdigit())
            && (text.len() > 4 || text.starts_with(|c: char| c.is_ascii_digit()))
    };
    match name.rsplit_once('_') {
        Some((family, instance)) if is_number(instance) => family,
        _ => name,
    }
}

pub(crate) fn is_core(host: &Host, name: &str) -> bool {
    name == "cpu" || host.path(format!("{PMU_DIRECTORY}/{name}/cpus")).exists()
}

/// Those of `all` that `name` stands for: itself, its instances, or the matches of a wildcard.
pub(crate) fn select(host: &Host, all: &[String], name: &str) -> Vec<String> {
    if let Some(exact) = all.iter().find(|pmu| pmu.eq_ignore_ascii_case(name)) {
        return vec![exact.clone()];
    }
    // A pattern may become part of the event's name, which has to print and to parse.
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "_-.*?[]!^".contains(c);
    if !name.chars().all(is_fit) {
        return Vec::new();
    }
    let is_match =
        |pmu: &str| matches(name, pmu) || (!has_wildcard(name) && matches(name, family(pmu)));
    let is_meant = |pmu: &&String| {
        is_match(pmu)
            || strip_prefix(pmu, "uncore_").is_some_and(is_match)
            || (name.eq_ignore_ascii_case("cpu") && is_core(host, pmu))
    };
    all.iter().filter(is_meant).cloned().collect()
}

/// The error for a name that selects nothing.
pub(crate) fn missing(name: &str, all: &[String]) -> Error {
    if name.eq_ignore_ascii_case("cpu") {
        return no_core();
    }
    let mut families: Vec<_> = all.iter().map(|pmu| family(pmu).to_owned()).collect();
    families.dedup();
    let hint = match name {
        "kprobe" => "use a kernel built with CONFIG_KPROBE_EVENTS".to_owned(),
        "uprobe" => "use a kernel built with CONFIG_UPROBE_EVENTS".to_owned(),
        _ => did_you_mean(name, &families),
    };
    let cause = format!("this machine has no PMU named {}", cite(name));
    Error::new(ErrorKind::UnsupportedEvent, cause).with_hint(hint)
}

pub(crate) fn no_core() -> Error {
    Error::new(
        ErrorKind::NoPmu,
        "sysfs lists no hardware PMU, as in most virtual machines",
    )
    .with_hint("use software events such as task-clock, or enable the VM's virtual PMU")
}

pub(crate) fn offline(pmu: &str) -> Error {
    Error::invalid(
        format!("every CPU of {pmu} is offline"),
        "bring one back with `echo 1 > /sys/devices/system/cpu/cpuN/online`",
    )
}

/// The event as one kind of core counts it, if that kind is meant.
pub(crate) fn on_core_kind(mut encoding: Encoding, kind: &CoreKind) -> Option<Instance> {
    let shift = sys::PERF_PMU_TYPE_SHIFT;
    if encoding.is_generic_hardware() {
        let named = (encoding.config[0] >> shift) as u32;
        if named != 0 && named != kind.event_type {
            return None;
        }
        encoding.config[0] |= u64::from(kind.event_type) << shift;
    } else if encoding.event_type == sys::PERF_TYPE_RAW {
        encoding.event_type = kind.event_type;
    } else if encoding.event_type != kind.event_type {
        return None;
    }
    Some(Instance {
        pmu: kind.name.clone(),
        encoding,
        cpus: Some(kind.cpus.clone()),
        is_core: true,
    })
}

/// Where a term's value goes: its bits fill those of `mask`, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    word: usize,
    mask: u64,
}

impl Bits {
    /// Reads a format such as `config:0-7,32-35`.
    fn parse(format: &str) -> Option<Self> {
        let (word, ranges) = format.split_once(':')?;
        let word = CONFIG_WORDS.iter().position(|&name| name == word.trim())?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high): (u32, u32) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            if low > high || high > 63 {
                return None;
            }
            mask |= (u64::MAX >> (63 - high)) & (u64::MAX << low);
        }
        Some(Self { word, mask })
    }

    pub(crate) fn is_in_config(self) -> bool {
        self.word == 0
    }

    pub(crate) fn max(self) -> u64 {
        u64::MAX >> (64 - self.mask.count_ones())
    }

    pub(crate) fn set(self, config: &mut [u64; 5], mut value: u64) {
        for bit in (0..64).filter(|bit| self.mask >> bit & 1 == 1) {
            config[self.word] = config[self.word] & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
    }
}

/// An event that a PMU names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Alias {
    pub(crate) name: String,
    /// A term without a value is a parameter, which the user must give.
    pub(crate) terms: Vec<(String, Option<u64>)>,
    pub(crate) scale: Option<f64>,
    pub(crate) unit: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Pmu {
    directory: PathBuf,
    /// Its event with every config word zero.
    pub(crate) instance: Instance,
}

impl Pmu {
    pub(crate) fn at(directory: PathBuf) -> Result<Self> {
        let name = directory.file_name().unwrap_or_default().to_string_lossy();
        let path = directory.join("type");
        let text = fs::read_to_string(&path).map_err(|error| unreadable(&path, &error))?;
        let event_type = text.trim().parse().map_err(|_| malformed(&path, &text))?;
        let cpu_list = |file| -> Result<Option<CpuSet>> {
            let path = directory.join(file);
            let list = read_if_present(&path)?;
            list.map(|list| list.parse().map_err(|_| malformed(&path, &list)))
                .transpose()
        };
        let cores = cpu_list("cpus")?;
        let instance = Instance {
            pmu: printable(&name),
            encoding: Encoding {
                event_type,
                config: [0; 5],
            },
            is_core: cores.is_some() || name == "cpu",
            cpus: if cores.is_some() {
                cores
            } else {
                cpu_list("cpumask")?
            },
        };
        Ok(Self {
            directory,
            instance,
        })
    }

    /// The PMU of exactly this name.
    pub(crate) fn named(host: &Host, name: &str) -> Result<Self> {
        let directory = host.path(PMU_DIRECTORY).join(name);
        if !directory.exists() {
            return Err(missing(name, &names(host)?));
        }
        Self::at(directory)
    }

    pub(crate) fn name(&self) -> &str {
        &self.instance.pmu
    }

    /// sysfs does not say which PMUs refuse the exclude bits. Nearly all but the cores' do.
    pub(crate) fn modes(&self) -> Modes {
        match family(self.name()) {
            "kprobe" => Modes::KernelOnly,
            "arm_spe" | "breakpoint" | "cpum_sf" | "cs_etm" | "intel_bts" | "intel_pt"
            | "uprobe" => Modes::Separate,
            _ if self.instance.is_core => Modes::Separate,
            _ => Modes::Unfiltered,
        }
    }

    /// Whether the machine has another kind of core.
    pub(crate) fn has_core_sibling(&self) -> bool {
        let all = self.directory.parent().unwrap_or(&self.directory);
        let is_other_core =
            |name: &String| name != self.name() && all.join(name).join("cpus").exists();
        list(all).is_ok_and(|names| names.iter().any(is_other_core))
    }

    /// Whether it is a part of the kernel that has numbers of its own, like no other PMU's.
    pub(crate) fn is_built_in(&self) -> bool {
        let names = ["breakpoint", "kprobe", "software", "tracepoint", "uprobe"];
        names.contains(&self.name())
    }

    /// Whether its events take no counter.
    pub(crate) fn is_software(&self) -> bool {
        matches!(self.name(), "kprobe" | "msr" | "uprobe")
    }

    pub(crate) fn field_names(&self) -> Vec<String> {
        list(&self.directory.join("format")).unwrap_or_default()
    }

    /// The bits of a field that [`field_names`](Self::field_names) lists, or of a whole config word.
    pub(crate) fn field(&self, name: &str) -> Result<Bits> {
        if let Some(word) = CONFIG_WORDS.iter().position(|&word| word == name) {
            return Ok(Bits {
                word,
                mask: u64::MAX,
            });
        }
        let path = self.directory.join("format").join(name);
        let Some(format) = read_if_present(&path)? else {
            let cause = format!("the PMU {} has no field {}", self.name(), cite(name));
            return Err(Error::invalid(cause, "name a PMU that has it"));
        };
        Bits::parse(&format).ok_or_else(|| malformed(&path, &format))
    }

    pub(crate) fn alias_names(&self) -> Vec<String> {
        aliases_in(&self.directory)
    }

    /// The event of this name, in either letter case.
    pub(crate) fn alias(&self, name: &str) -> Result<Option<Alias>> {
        let names = self.alias_names();
        let Some(name) = find(&names, name) else {
            return Ok(None);
        };
        let file = |suffix| self.directory.join(format!("events/{name}{suffix}"));
        let text = read_if_present(&file(""))?.unwrap_or_default();
        let mut terms = Vec::new();
        for term in text.split(',').filter(|term| !term.trim().is_empty()) {
            let (field, value) = term.split_once('=').unwrap_or((term, "1"));
            let value = match value.trim() {
                "?" => None,
                value => Some(number(value).ok_or_else(|| malformed(&file(""), &text))?),
            };
            terms.push((field.trim().to_owned(), value));
        }
        let scale = read_if_present(&file(".scale"))?.map(|text| {
            let scale = text.parse().ok().filter(|scale: &f64| scale.is_finite());
            scale.ok_or_else(|| malformed(&file(".scale"), &text))
        });
        Ok(Some(Alias {
            name: name.clone(),
            terms,
            scale: scale.transpose()?,
            unit: read_if_present(&file(".unit"))?.map(|unit| printable(&unit)),
        }))
    }
}

/// The name in `names` that is spelled like `word`, or else that differs only in letter case.
pub(crate) fn find<'a>(names: &'a [String], word: &str) -> Option<&'a String> {
    let exact = names.iter().find(|name| *name == word);
    exact.or_else(|| names.iter().find(|name| name.eq_ignore_ascii_case(word)))
}

/// The events that the PMU in `directory` names.
pub(crate) fn aliases_in(directory: &Path) -> Vec<String> {
    let mut names = list(&directory.join("events")).unwrap_or_default();
    let properties = [".scale", ".unit", ".per-pkg", ".snapshot"];
    names.retain(|name| !properties.iter().any(|suffix| name.ends_with(suffix)));
    names
}

fn read_if_present(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        // The kernel pads some files of hybrid PMUs with NULs.
        Ok(text) => Ok(Some(text.replace('\0', "").trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unreadable(path, &error)),
    }
}

impl Encoding {
    /// The plainest attr with these numbers.
    pub(crate) fn trial(self) -> Attr {
        let mut attr = trial::dummy();
        self.apply(&mut attr);
        attr
    }

    /// Whether the kernel has a generic event. Listing, opening and explaining all ask this.
    pub(crate) fn is_known(self, host: &Host) -> bool {
        let refusal = host.refusal(self.trial().set_exclude_guest(true), Scope::this_thread());
        !matches!(
            refusal,
            Some(libc::ENOENT | libc::EINVAL | libc::EOPNOTSUPP)
        )
    }
}
