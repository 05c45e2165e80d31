//! Noticing that CPUs have come or gone since events opened on them.
//!
//! When a CPU goes offline the kernel ends the events that watch it, and does not restart them when
//! it returns. They stay readable and look exact, so only sysfs can tell.

use crate::host::Host;
use crate::{CpuSet, Target};

const CPUS: &str = "sys/devices/system/cpu";

/// A target's CPUs as they were just before the opening.
#[derive(Debug)]
pub(crate) struct OpenedCpus {
    /// Those that are watched whole. Events that follow a task outlive their CPU's absence.
    watched: Vec<(u32, Option<u64>)>,
    /// Those that were online, if the target means all of them.
    all: Option<CpuSet>,
}

impl OpenedCpus {
    pub(super) fn note(host: &Host, target: &Target, online: &CpuSet) -> Self {
        let is_wanted = |cpu| target.cpus().is_none_or(|cpus| cpus.contains(cpu));
        let watched = online
            .iter()
            .filter(|&cpu| target.is_cpu_wide() && is_wanted(cpu));
        Self {
            watched: watched.map(|cpu| (cpu, incarnation(host, cpu))).collect(),
            all: target.cpus().is_none().then(|| online.clone()),
        }
    }

    pub(crate) fn have_changed(&self, host: &Host) -> bool {
        let has_left = |&(cpu, then): &(u32, _)| incarnation(host, cpu) != then;
        let has_grown = |then: &CpuSet| {
            host.online_cpus()
                .is_ok_and(|now| now.iter().any(|cpu| !then.contains(cpu)))
        };
        // A process may lock itself away from sysfs once its events are open.
        (self.watched.iter().any(has_left) && host.path(CPUS).exists())
            || self.all.as_ref().is_some_and(has_grown)
    }
}

/// The inode of a directory that the kernel makes anew each time that the CPU comes online.
fn incarnation(host: &Host, cpu: u32) -> Option<u64> {
    let topology = host.path(format!("{CPUS}/cpu{cpu}/topology")).metadata();
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::ino(&topology.ok()?));
    #[cfg(not(unix))]
    topology.ok().map(|_| 0)
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use super::*;
    use crate::host::script::machine;

    #[test]
    fn a_target_changes_with_the_cpus_that_it_depends_on() {
        let root = machine(&[
            ("sys/devices/system/cpu/online", "0-1"),
            ("sys/devices/system/cpu/cpu0/topology/core_id", "0"),
            ("sys/devices/system/cpu/cpu1/topology/core_id", "1"),
        ]);
        let (host, cpus) = (&Host::at(root.path()), root.path().join(CPUS));
        let targets = [
            Target::system(),
            Target::system().on([0]),
            Target::this_process(),
            Target::this_process().on([0, 1]),
        ];
        let noted = targets.map(|target| OpenedCpus::note(host, &target, &[0, 1].into()));
        let changed = || noted.each_ref().map(|cpus| cpus.have_changed(host));
        assert_eq!(changed(), [false; 4]);

        fs::rename(cpus.join("cpu1/topology"), cpus.join("old")).unwrap();
        assert_eq!(changed(), [true, false, false, false]);
        fs::create_dir(cpus.join("cpu1/topology")).unwrap();
        assert_eq!(changed(), [true, false, false, false]);
        fs::write(cpus.join("online"), "0-2").unwrap();
        assert_eq!(changed(), [true, false, true, false]);
        fs::remove_dir_all(&cpus).unwrap();
        assert_eq!(changed(), [false; 4]);
    }
}
