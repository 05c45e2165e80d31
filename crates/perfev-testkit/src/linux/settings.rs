//! Changes to the whole machine, which are undone on drop and refused outside the lab.
//!
//! Guests run one test at a time, so these cannot disturb another.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::lab_guest;

pub(crate) const CGROUPS: &str = "/sys/fs/cgroup";

#[track_caller]
fn assert_in_lab(need: &str) {
    assert!(
        lab_guest().is_some(),
        "this changes the machine: start with require!(Need::{need})"
    );
}

#[track_caller]
fn write(path: &Path, value: impl Display) {
    fs::write(path, value.to_string())
        .unwrap_or_else(|error| panic!("cannot write {value} to {}: {error}", path.display()));
}

/// A kernel setting that gets its old value back on drop.
#[derive(Debug)]
#[must_use = "dropping this restores the setting"]
pub struct Sysctl {
    path: PathBuf,
    previous: String,
}

impl Sysctl {
    /// Changes the setting `name`, such as `kernel.perf_user_access`.
    ///
    /// # Panics
    ///
    /// Outside the lab, or if the kernel refuses.
    #[track_caller]
    pub fn set(name: &str, value: impl Display) -> Self {
        Self::at(Path::new("/proc/sys").join(name.replace('.', "/")), value)
    }

    #[track_caller]
    fn at(path: PathBuf, value: impl Display) -> Self {
        assert_in_lab("ChangeSysctl");
        let previous = fs::read_to_string(&path).expect("there is no such setting");
        write(&path, value);
        Self { path, previous }
    }
}

impl Drop for Sysctl {
    fn drop(&mut self) {
        write(&self.path, &self.previous);
    }
}

/// Takes away user-space reads of counters, until drop.
///
/// # Panics
///
/// Outside the lab.
#[track_caller]
pub fn forbid_user_reads() -> Sysctl {
    match super::pmu::core_file("rdpmc") {
        Some(path) => Sysctl::at(path, 0),
        None => Sysctl::set("kernel.perf_user_access", 0),
    }
}

/// A level of `perf_event_paranoid` that lasts until drop. Guests start at 2.
#[derive(Debug)]
#[must_use = "dropping this restores the level"]
pub struct Paranoid {
    _setting: Sysctl,
}

impl Paranoid {
    /// Changes the level.
    ///
    /// # Panics
    ///
    /// Outside the lab.
    #[track_caller]
    pub fn set(level: i32) -> Self {
        Self {
            _setting: Sysctl::set("kernel.perf_event_paranoid", level),
        }
    }
}

/// A new cgroup below the root. On drop, its processes return to the root and it is removed.
#[derive(Debug)]
pub struct Cgroup {
    name: String,
    path: PathBuf,
}

impl Cgroup {
    /// Creates an empty cgroup.
    ///
    /// # Panics
    ///
    /// Outside the lab.
    #[must_use]
    #[track_caller]
    #[expect(
        clippy::new_without_default,
        reason = "a default should not change the machine"
    )]
    pub fn new() -> Self {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        assert_in_lab("Cgroups");
        let serial = CREATED.fetch_add(1, Ordering::Relaxed);
        let name = format!("test-{}-{serial}", std::process::id());
        let path = Path::new(CGROUPS).join(&name);
        fs::create_dir(&path).expect("cannot create a cgroup");
        Self { name, path }
    }

    /// The name, relative to the root of the hierarchy.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The directory.
    #[must_use]
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Moves a process, with all its threads, into the cgroup.
    ///
    /// # Panics
    ///
    /// If the process is gone.
    #[track_caller]
    pub fn add_process(&self, pid: u32) {
        write(&self.path.join("cgroup.procs"), pid);
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Processes may be exiting meanwhile, and a leftover cgroup ends with the guest.
        let members = fs::read_to_string(self.path.join("cgroup.procs")).unwrap_or_default();
        for pid in members.lines() {
            let _ = fs::write(Path::new(CGROUPS).join("cgroup.procs"), pid);
        }
        let _ = fs::remove_dir(&self.path);
    }
}
