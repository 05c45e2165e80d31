//! The only door to the machine: sysfs, procfs and the system call. Tests put another behind it.

#[cfg(any(test, feature = "mock"))]
pub(crate) mod described;
mod execs;
mod fd;
mod led;
#[cfg(test)]
pub(crate) mod script;
pub(crate) mod tasks;
pub(crate) mod trial;

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;
use std::{fs, io};

pub(crate) use execs::ExecWatch;
pub(crate) use fd::{Fd, Refusal, Scope};

use crate::{CpuSet, Error, ErrorKind, Result};

pub(crate) const PMU_DIRECTORY: &str = "sys/bus/event_source/devices";

/// The PMU of one kind of core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CoreKind {
    pub(crate) name: String,
    pub(crate) event_type: u32,
    pub(crate) cpus: CpuSet,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Capability {
    IpcLock = 14,
    SysAdmin = 21,
    Perfmon = 38,
}

/// What opens events keeps its host, and passes it down.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    #[cfg(any(test, feature = "mock"))]
    described: Option<std::sync::Arc<dyn described::Machine>>,
}

/// Once this has been seen it is not asked again, since PMUs of cores do not come and go.
static HAS_ONE_KIND_OF_CORE: OnceLock<()> = OnceLock::new();

impl CpuSet {
    /// The CPUs that are online now.
    ///
    /// # Errors
    ///
    /// If sysfs cannot be read.
    pub fn online() -> Result<Self> {
        Host::current().online_cpus()
    }
}

impl Host {
    #[inline]
    pub(crate) fn current() -> Self {
        Self {
            #[cfg(any(test, feature = "mock"))]
            described: Self::installed(),
        }
    }

    #[inline]
    pub(crate) fn is_real(&self) -> bool {
        #[cfg(any(test, feature = "mock"))]
        if self.described.is_some() {
            return false;
        }
        true
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        #[cfg(any(test, feature = "mock"))]
        if let Some(machine) = &self.described {
            return machine.path(relative.as_ref());
        }
        Path::new("/").join(relative)
    }

    pub(crate) fn read_bytes(&self, relative: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        fs::read(self.path(relative))
    }

    pub(crate) fn read(&self, relative: impl AsRef<Path>) -> io::Result<String> {
        // Names of tasks and files in procfs need not be UTF-8.
        Ok(String::from_utf8_lossy(&self.read_bytes(relative)?)
            .trim()
            .to_owned())
    }

    pub(crate) fn value<T: FromStr>(&self, relative: impl AsRef<Path>) -> Option<T> {
        self.read(relative).ok()?.parse().ok()
    }

    /// A setting under `kernel.`, such as `perf_event_paranoid`.
    pub(crate) fn sysctl<T: FromStr>(&self, name: &str) -> Option<T> {
        self.value(format!("proc/sys/kernel/{name}"))
    }

    pub(crate) fn online_cpus(&self) -> Result<CpuSet> {
        const FILE: &str = "sys/devices/system/cpu/online";
        let list = self.read(FILE).map_err(|error| {
            let error = Error::io(format_args!("read {}", self.path(FILE).display()), &error);
            match error.kind() {
                ErrorKind::ResourceLimit => error,
                _ => error.with_hint("mount sysfs, which lists the CPUs"),
            }
        })?;
        list.parse()
            .map_err(|error: Error| error.with_kind(ErrorKind::Malformed))
    }

    /// The CPUs that share a core, a cache, a die and so on with `cpu`, the fewest first.
    pub(crate) fn neighbours(&self, cpu: u32) -> Vec<CpuSet> {
        let files = [
            "topology/thread_siblings_list",
            "topology/cluster_cpus_list",
            "cache/index3/shared_cpu_list",
            "topology/die_cpus_list",
            "topology/core_siblings_list",
            "topology/package_cpus_list",
        ];
        let read = |file| self.value(format!("sys/devices/system/cpu/cpu{cpu}/{file}"));
        let mut sets: Vec<CpuSet> = files.into_iter().filter_map(read).collect();
        sets.sort_by_key(CpuSet::len);
        sets
    }

    /// The PMUs that name the CPUs whose cores they count. Uniform x86 machines have none.
    pub(crate) fn core_kinds(&self) -> io::Result<Vec<CoreKind>> {
        let mut kinds = Vec::new();
        for entry in fs::read_dir(self.path(PMU_DIRECTORY))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let cpus = match self.read(format!("{PMU_DIRECTORY}/{name}/cpus")) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                list => list?.parse().map_err(io::Error::from)?,
            };
            let event_type = self.read(format!("{PMU_DIRECTORY}/{name}/type"))?;
            let event_type = event_type.parse().map_err(io::Error::other)?;
            kinds.push(CoreKind {
                name,
                event_type,
                cpus,
            });
        }
        kinds.sort_by_key(|kind| (kind.cpus.iter().next(), kind.event_type));
        Ok(kinds)
    }

    /// The kinds of core, if there are several.
    pub(crate) fn hybrid_kinds(&self) -> Result<Vec<CoreKind>> {
        if self.is_real() && HAS_ONE_KIND_OF_CORE.get().is_some() {
            return Ok(Vec::new());
        }
        match self.core_kinds() {
            Ok(kinds) if kinds.len() > 1 => return Ok(kinds),
            Ok(_) => _ = self.has_one_kind_of_core(),
            // Sandboxes hide sysfs. If the machine is hybrid after all, readings are not exact.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                ) => {}
            Err(error) => return Err(Error::io("list the PMUs in sysfs", &error)),
        }
        Ok(Vec::new())
    }

    /// Whether sysfs shows one PMU that serves every core. Where it is hidden, nobody knows.
    pub(crate) fn has_one_kind_of_core(&self) -> bool {
        if self.is_real() && HAS_ONE_KIND_OF_CORE.get().is_some() {
            return true;
        }
        let is_known = match self.core_kinds().as_deref() {
            Ok([]) => self.read(format!("{PMU_DIRECTORY}/cpu/type")).is_ok(),
            Ok([only]) => self
                .online_cpus()
                .is_ok_and(|online| online.iter().all(|cpu| only.cpus.contains(cpu))),
            _ => false,
        };
        if is_known && self.is_real() {
            _ = HAS_ONE_KIND_OF_CORE.set(());
        }
        is_known
    }

    /// The rest of the line that starts with `key`, in a file of this thread. Filters and
    /// capabilities are per thread.
    fn own_line(&self, file: &str, key: &str) -> Option<String> {
        let text = self.read(format!("proc/thread-self/{file}")).ok()?;
        Some(
            text.lines()
                .find_map(|line| line.strip_prefix(key))?
                .trim()
                .to_owned(),
        )
    }

    /// A soft limit by its name in `/proc/self/limits`: a number or "unlimited".
    pub(crate) fn soft_limit(&self, name: &str) -> Option<String> {
        Some(
            self.own_line("limits", name)?
                .split_whitespace()
                .next()?
                .to_owned(),
        )
    }

    /// Whether the process has it in the first user namespace, the only one that counts for perf.
    pub(crate) fn has_capability(&self, capability: Capability) -> bool {
        let is_first_namespace = self.read("proc/self/uid_map").map_or(true, |map| {
            map.split_whitespace().eq(["0", "0", "4294967295"])
        });
        let effective = self
            .own_line("status", "CapEff:")
            .and_then(|hex| u64::from_str_radix(&hex, 16).ok());
        is_first_namespace && effective.is_some_and(|bits| bits >> capability as u32 & 1 == 1)
    }

    /// Whether procfs numbers tasks as this process's PID namespace does, and so as the kernel's
    /// calls do. `NSpid` has one id for each namespace from that of procfs down to the task's.
    pub(crate) fn has_own_procfs(&self) -> io::Result<bool> {
        match self.read("proc/self/status") {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            status => Ok(status?
                .lines()
                .find_map(|line| line.strip_prefix("NSpid:"))
                .is_none_or(|ids| ids.split_whitespace().count() == 1)),
        }
    }

    pub(crate) fn has_seccomp_filter(&self) -> bool {
        self.own_line("status", "Seccomp:")
            .is_some_and(|mode| mode != "0")
    }

    /// Where the cgroups that perf events can watch are mounted.
    pub(crate) fn cgroup_root(&self) -> io::Result<Option<PathBuf>> {
        let mounts = self.read("proc/self/mounts")?;
        let find = |file_system: &str, option: &str| {
            mounts
                .lines()
                .find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
                    [_, path, found, options, ..]
                        if found == file_system
                            && (option.is_empty() || options.split(',').any(|o| o == option)) =>
                    {
                        Some(PathBuf::from(path.replace("\\040", " ")))
                    }
                    _ => None,
                })
        };
        Ok(find("cgroup", "perf_event").or_else(|| find("cgroup2", "")))
    }
}

#[cfg(test)]
mod tests {
    use super::script::machine;
    use super::*;

    #[test]
    fn core_kinds_are_the_pmus_that_list_cpus() {
        let root = machine(&[
            ("PMU/cpu_atom/type", "10\n"),
            ("PMU/cpu_atom/cpus", "12-19\n"),
            ("PMU/cpu_core/type", "4\n"),
            ("PMU/cpu_core/cpus", "0-11\n"),
            ("PMU/uncore_imc_0/type", "22\n"),
            ("PMU/uncore_imc_0/cpumask", "0\n"),
        ]);
        let kinds = Host::at(root.path()).core_kinds().unwrap();
        let kinds: Vec<_> = kinds
            .iter()
            .map(|k| (&*k.name, k.event_type, k.cpus.len()))
            .collect();
        assert_eq!(kinds, [("cpu_core", 4, 12), ("cpu_atom", 10, 8)]);
    }

    #[test]
    fn only_sysfs_can_show_that_all_cores_are_of_one_kind() {
        let online = ("sys/devices/system/cpu/online", "0-3");
        let big = |cpus| [online, ("PMU/big/type", "8"), ("PMU/big/cpus", cpus)];
        let hybrid = [
            &big("0-3")[..],
            &[("PMU/little/type", "9"), ("PMU/little/cpus", "")],
        ]
        .concat();
        for (files, is_known) in [
            (&[online, ("PMU/cpu/type", "4")][..], true),
            (&big("0-3"), true),
            (&big("0-1"), false),
            (&hybrid, false),
            (&[online, ("PMU/software/type", "1")], false),
            (&[], false),
        ] {
            let root = machine(files);
            assert_eq!(
                Host::at(root.path()).has_one_kind_of_core(),
                is_known,
                "{files:?}"
            );
        }
    }

    #[test]
    fn a_procfs_of_an_outer_namespace_is_not_ones_own() {
        for (files, is_own) in [
            (&[("proc/self/status", "Pid:\t70\nNSpid:\t70\n")][..], true),
            (&[("proc/self/status", "Pid:\t70\n")], true),
            (&[("proc/self/status", "Pid:\t70\nNSpid:\t70\t1\n")], false),
            (&[], false),
        ] {
            let root = machine(files);
            assert_eq!(Host::at(root.path()).has_own_procfs().unwrap(), is_own);
        }
    }

    #[test]
    fn a_perf_event_hierarchy_wins_over_the_unified_one() {
        let unified = "cgroup2 /cg/unified cgroup2 rw 0 0\ncgroup /cg/cpu cgroup rw,cpu 0 0\n";
        let both = format!("{unified}cgroup /cg/perf cgroup rw,perf_event 0 0\n");
        for (mounts, expected) in [(unified, "/cg/unified"), (&both, "/cg/perf")] {
            let root = machine(&[("proc/self/mounts", mounts)]);
            assert_eq!(
                Host::at(root.path()).cgroup_root().unwrap(),
                Some(expected.into())
            );
        }
    }
}
