//! The CPU, its PMUs and the constants that formulas use: this crate's only door to sysfs and
//! procfs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use perfev::events::{Dynamic, Event, Raw};
use perfev::{CpuSet, Error, ErrorKind, Result};

use crate::cpu::Cpu;
use crate::text::{cite, invalid, number, printable};

const PMUS: &str = "sys/bus/event_source/devices";
const CPUS: &str = "sys/devices/system/cpu";

/// The name by which a table means every kind of core.
pub(crate) const ANY_CORE: &str = "cpu";

/// A field of a PMU's `format` directory, or a config word, with its value.
pub(crate) type Term = (String, u64);

/// A machine whose events and metrics are wanted: this one, or a description of another.
#[derive(Clone, Debug)]
pub struct Machine {
    root: PathBuf,
    /// The first CPU's lines of /proc/cpuinfo.
    cpuinfo: HashMap<String, String>,
    /// Never empty. The kind that has the lowest CPU is first.
    pub(crate) kinds: Vec<Kind>,
}

/// One kind of core.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub(crate) pmu: String,
    pub(crate) cpu: Cpu,
}

impl Machine {
    /// This machine. `PERFEV_CPUID` in the environment replaces its [`cpu_id`](Self::cpu_id).
    ///
    /// # Errors
    ///
    /// If that variable holds no CPU's id.
    pub fn current() -> Result<Self> {
        let machine = Self::at("/");
        match env::var_os("PERFEV_CPUID").filter(|id| !id.is_empty()) {
            Some(id) => (machine.with_cpu_id(&id.to_string_lossy()))
                .map_err(|error| error.with_event("PERFEV_CPUID")),
            None => Ok(machine),
        }
    }

    /// The machine whose `sys` and `proc` are under `root`, such as a copy of another's.
    #[must_use]
    pub fn at(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        // The kernel writes this file as it is read, and takes long for all CPUs.
        let lines = File::open(root.join("proc/cpuinfo")).into_iter();
        let lines = lines.flat_map(|file| BufReader::with_capacity(1024, file).lines());
        let cpuinfo = lines.map_while(|line| {
            let (key, value) = line.as_ref().ok()?.split_once(':')?;
            Some((key.trim().to_owned(), value.trim().to_owned()))
        });
        let mut machine = Self {
            cpuinfo: cpuinfo.collect(),
            root,
            kinds: Vec::new(),
        };
        machine.kinds = machine.find_kinds();
        machine
    }

    /// Takes the CPU for the one with this [id](Self::cpu_id).
    ///
    /// # Errors
    ///
    /// If `id` has neither form.
    pub fn with_cpu_id(mut self, id: &str) -> Result<Self> {
        let cpu: Cpu = id.parse()?;
        for kind in &mut self.kinds {
            kind.cpu = cpu.clone();
        }
        Ok(self)
    }

    /// The id by which vendors' maps know the CPU: `GenuineIntel-6-8F-8` (vendor, family, model and
    /// stepping), or on Arm the MIDR, `0x410fd493`. Different cores' are joined by `+`.
    #[must_use]
    pub fn cpu_id(&self) -> String {
        let mut ids: Vec<_> = self.kinds.iter().map(|kind| kind.cpu.to_string()).collect();
        ids.dedup();
        ids.join("+")
    }

    fn find_kinds(&self) -> Vec<Kind> {
        let mut found = Vec::new();
        if !self.has_pmu(ANY_CORE) {
            for pmu in self.pmus() {
                if let Some(cpus) = self.read(format!("{PMUS}/{pmu}/cpus")) {
                    let first = cpus.parse().ok().and_then(|set: CpuSet| set.iter().next());
                    found.push((first.unwrap_or(u32::MAX), pmu));
                }
            }
            found.sort();
        }
        if found.is_empty() {
            found.push((0, ANY_CORE.to_owned()));
        }
        let kind = |(first, pmu)| Kind {
            pmu,
            cpu: self.identify(first).unwrap_or(Cpu::Unknown),
        };
        found.into_iter().map(kind).collect()
    }

    fn identify(&self, cpu: u32) -> Option<Cpu> {
        let Some(vendor) = self.cpuinfo.get("vendor_id") else {
            let midr = self.read(format!("{CPUS}/cpu{cpu}/regs/identification/midr_el1"));
            return midr?.parse().ok();
        };
        let field = |key| self.cpuinfo.get(key)?.parse().ok();
        Some(Cpu::X86 {
            vendor: vendor.replace(|c: char| !c.is_ascii_alphanumeric(), ""),
            family: field("cpu family")?,
            model: field("model")?,
            stepping: field("stepping").unwrap_or(0),
        })
    }

    fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        let text = fs::read_to_string(self.root.join(path)).ok()?;
        Some(text.trim().to_owned())
    }

    fn list(&self, directory: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(directory))
            .into_iter()
            .flatten();
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    /// Whether events can be tried on it.
    pub(crate) fn is_this_one(&self) -> bool {
        self.root == Path::new("/")
    }

    pub(crate) fn is_hybrid(&self) -> bool {
        self.kinds.len() > 1
    }

    /// The name that results of this kind carry, if there are several kinds.
    pub(crate) fn label(&self, kind: usize) -> Option<&str> {
        self.is_hybrid().then(|| &*self.kinds[kind].pmu)
    }

    /// Whether what a table has for the PMU `unit` holds for this kind of core. A hybrid CPU whose
    /// small cores are switched off has the one PMU `cpu`.
    pub(crate) fn serves(&self, kind: usize, unit: &str) -> bool {
        let pmu = &self.kinds[kind].pmu;
        unit == ANY_CORE || unit == pmu || (unit == "cpu_core" && pmu == ANY_CORE)
    }

    pub(crate) fn pmus(&self) -> Vec<String> {
        self.list(PMUS)
    }

    pub(crate) fn has_pmu(&self, pmu: &str) -> bool {
        self.root.join(PMUS).join(pmu).join("type").exists()
    }

    /// The PMUs that a table's name stands for: `imc` and `uncore_imc` mean each `uncore_imc_N`,
    /// and `hisi_sccl,l3c` means `hisi_sccl1_l3c0`.
    pub(crate) fn instances(&self, family: &str) -> Vec<String> {
        let bare = |name: &'_ str| name.strip_prefix("uncore_").unwrap_or(name).to_owned();
        let is_instance = |pmu: &String| {
            let rest = bare(family).split(',').try_fold(bare(pmu), |rest, word| {
                let rest = rest.trim_start_matches(|c: char| c == '_' || c.is_ascii_digit());
                Some(rest.strip_prefix(word)?.to_owned())
            });
            let is_numbered = family.ends_with(|c: char| c.is_ascii_digit());
            rest.is_some_and(|rest| {
                (rest.starts_with('_') || rest.is_empty() || !is_numbered)
                    && rest.chars().all(|c| c == '_' || c.is_ascii_digit())
            })
        };
        self.pmus().into_iter().filter(is_instance).collect()
    }

    /// The events that the PMU names in sysfs.
    pub(crate) fn aliases(&self, pmu: &str) -> Vec<String> {
        self.list(format!("{PMUS}/{pmu}/events"))
    }

    pub(crate) fn fields(&self, pmu: &str) -> Vec<String> {
        self.list(format!("{PMUS}/{pmu}/format"))
    }

    pub(crate) fn has_alias(&self, pmu: &str, name: &str) -> bool {
        let events = self.root.join(PMUS).join(pmu).join("events");
        !name.contains(['/', '.']) && events.join(name).is_file()
    }

    /// The operations that an Arm core can issue in a cycle.
    pub(crate) fn slots(&self, kind: usize) -> Option<u64> {
        let slots = self.read(format!("{PMUS}/{}/caps/slots", self.kinds[kind].pmu))?;
        number(&slots).filter(|&slots| slots > 0)
    }

    pub(crate) fn has_watchdog(&self) -> bool {
        self.read("proc/sys/kernel/nmi_watchdog").as_deref() == Some("1")
    }

    /// What a formula means by `#name`.
    pub(crate) fn constant(&self, name: &str, kind: usize, is_core_wide: bool) -> Result<f64> {
        let online = || -> Option<CpuSet> { self.read(format!("{CPUS}/online"))?.parse().ok() };
        let distinct = |ids: &[&str]| {
            let place = |cpu| -> Vec<_> {
                let id = |id| self.read(format!("{CPUS}/cpu{cpu}/topology/{id}"));
                ids.iter().map(id).collect()
            };
            Some(online()?.iter().map(place).collect::<HashSet<_>>().len() as f64)
        };
        let has_smt = || self.read(format!("{CPUS}/smt/active")).as_deref() == Some("1");
        let value = match &*name.to_ascii_lowercase() {
            "smt_on" => Some(has_smt().into()),
            "core_wide" => Some(is_core_wide.into()),
            "slots" => self.slots(kind).map(|slots| slots as f64),
            "num_cpus" | "num_cpus_online" => online().map(|cpus| cpus.len() as f64),
            "num_packages" => distinct(&["physical_package_id"]),
            "num_dies" => distinct(&["physical_package_id", "die_id"]),
            "num_cores" => distinct(&["physical_package_id", "die_id", "core_id"]),
            "has_pmem" => Some(
                self.root
                    .join("sys/firmware/acpi/tables/NFIT")
                    .exists()
                    .into(),
            ),
            // On x86 the kernel derives this figure from the TSC: it is twice its megahertz.
            "system_tsc_freq" => (self.cpuinfo.get("bogomips"))
                .and_then(|bogomips| bogomips.parse().ok())
                .map(|bogomips: f64| bogomips * 5e5),
            _ => {
                return Err(invalid(
                    format!("unknown constant {}", cite(&format!("#{name}"))),
                    "the constants are #smt_on, #core_wide, #slots, #num_cpus_online, #num_cores, \
                     #num_dies, #num_packages, #has_pmem and #system_tsc_freq",
                ));
            }
        };
        value.ok_or_else(|| {
            let cause = format!("this machine does not tell its #{name}");
            Error::new(ErrorKind::Unsupported, cause)
        })
    }

    /// The event with these terms on one PMU, laid over the event that sysfs calls `alias`.
    pub(crate) fn encode(&self, pmu: &str, alias: Option<&str>, terms: &[Term]) -> Result<Event> {
        if pmu == ANY_CORE && !self.has_pmu(pmu) {
            return without_pmu(alias, terms);
        }
        let mut builder = Dynamic::builder(self.root.join(PMUS).join(pmu))?;
        if let Some(alias) = alias {
            builder.event(alias)?;
        }
        for (field, value) in terms {
            builder.field(field, *value)?;
        }
        Ok(builder.build()?.into())
    }
}

/// A core's event where sysfs has no PMU to place its bits, as in most virtual machines. It then
/// fails at opening like any hardware event, and spares the others of its list.
fn without_pmu(alias: Option<&str>, terms: &[Term]) -> Result<Event> {
    if let Some(generic) = alias {
        return Ok(generic.parse()?);
    }
    let (mut config, mut config1) = (0, 0);
    for &(ref field, value) in terms {
        match &**field {
            "config" => config |= value,
            "event" => config |= value & 0xff | value >> 8 << 32,
            "umask" => config |= (value & 0xff) << 8 | value >> 8 << 40,
            "edge" => config |= value << 18,
            "any" => config |= value << 21,
            "inv" => config |= value << 23,
            "cmask" => config |= value << 24,
            "in_tx" => config |= value << 32,
            "in_tx_cp" => config |= value << 33,
            "eq" => config |= value << 36,
            "config1" | "offcore_rsp" | "ldlat" | "frontend" => config1 = value,
            _ => {
                let cause = format!("sysfs lists no hardware PMU to explain {}", cite(field));
                return Err(Error::new(ErrorKind::NoPmu, cause));
            }
        }
    }
    Ok(Event::from(Raw::new(config)).with_extra_config([config1, 0, 0, 0]))
}

/// The CPU's name, if it tells one, and its id.
impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_own_id = self.identify(0).as_ref() == Some(&self.kinds[0].cpu);
        match self.cpuinfo.get("model name").filter(|_| is_own_id) {
            Some(name) => write!(f, "{} ({})", printable(name), self.cpu_id()),
            None => write!(f, "the CPU {}", self.cpu_id()),
        }
    }
}
