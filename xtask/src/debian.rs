//! Unpacks Debian packages of any suite and architecture, without root and without installing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::system;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The suite with the newest kernel, headers and perf.
pub const NEWEST: &str = "trixie-backports";

/// One suite's package index, in a private apt state that is removed on drop.
pub struct Archive {
    state: PathBuf,
    suite: String,
    architecture: String,
}

impl Archive {
    /// Fetches the index of `suite`, keeping its files under `scratch`.
    pub fn open(scratch: &Path, suite: &str, architecture: &str) -> Result<Self> {
        Self::fetch_index("deb", scratch, suite, architecture)
    }

    /// Likewise, the index of its source packages.
    pub fn open_sources(scratch: &Path, suite: &str) -> Result<Self> {
        Self::fetch_index("deb-src", scratch, suite, "amd64")
    }

    fn fetch_index(kind: &str, scratch: &Path, suite: &str, architecture: &str) -> Result<Self> {
        system::require(&[("apt-get", "apt"), ("dpkg-deb", "dpkg")])?;
        anyhow::ensure!(
            Path::new(KEYRING).exists(),
            "{KEYRING} not found; run\n    sudo apt-get install debian-archive-keyring"
        );
        let archive = Self {
            state: scratch.join("apt"),
            suite: suite.to_owned(),
            architecture: architecture.to_owned(),
        };
        fs::create_dir_all(archive.state.join("lists/partial"))?;
        fs::write(archive.state.join("status"), "")?;
        let mirror = mirror()?;
        // Backports depend on packages of their release.
        let suites = [suite].into_iter().chain(suite.strip_suffix("-backports"));
        let line = |suite| format!("{kind} [signed-by={KEYRING}] {mirror} {suite} main\n");
        let sources: String = suites.map(line).collect();
        fs::write(archive.state.join("sources.list"), sources)?;
        system::output(archive.apt("apt-get").args(["update", "--error-on=any"]))?;
        Ok(archive)
    }

    /// Downloads `package` and unpacks it under `destination`.
    pub fn unpack(&self, package: &str, destination: &Path) -> Result<()> {
        let files = self.download(&["download", package], "deb")?;
        files.iter().try_for_each(|file| extract(file, destination))
    }

    /// Likewise, with everything that it depends on.
    pub fn unpack_with_dependencies(&self, package: &str, destination: &Path) -> Result<()> {
        let install = [
            "install",
            "--yes",
            "--download-only",
            "--no-install-recommends",
            package,
        ];
        let files = self.download(&install, "deb")?;
        files.iter().try_for_each(|file| extract(file, destination))
    }

    /// Makes `destination` the source tree of `package`, with Debian's patches.
    pub fn unpack_source(&self, package: &str, destination: &Path) -> Result<()> {
        let description = self.download(&["source", "--download-only", package], "dsc")?;
        let mut unpack = Command::new("dpkg-source");
        unpack.args(["--no-copy", "-x"]).args(description);
        system::output(unpack.arg(destination)).map(drop)
    }

    /// The first dependency of `package` whose name starts with `prefix`.
    pub fn dependency(&self, package: &str, prefix: &str) -> Result<Option<String>> {
        let relations = system::output(self.apt("apt-cache").args(["depends", package]))?;
        let lines = relations.lines();
        let mut names = lines.filter_map(|line| Some(line.split_once("Depends: ")?.1));
        Ok(names
            .find(|name| name.starts_with(prefix))
            .map(str::to_owned))
    }

    /// Runs apt-get, and returns the files with this extension that it fetched.
    fn download(&self, arguments: &[&str], extension: &str) -> Result<Vec<PathBuf>> {
        let downloads = self.state.join("archives");
        system::recreate(&downloads)?;
        fs::create_dir(downloads.join("partial"))?;
        system::output(self.apt("apt-get").args(arguments).current_dir(&downloads))?;
        let mut files = system::files_under(&downloads)?;
        files.retain(|file| file.extension().is_some_and(|own| own == extension));
        anyhow::ensure!(!files.is_empty(), "apt-get downloaded nothing");
        Ok(files)
    }

    fn apt(&self, program: &str) -> Command {
        let state = self.state.display();
        let mut apt = Command::new(program);
        apt.env("LC_ALL", "C");
        for option in [
            format!("Dir::State={state}"),
            format!("Dir::State::status={state}/status"),
            format!("Dir::Cache={state}"),
            format!("Dir::Etc::sourcelist={state}/sources.list"),
            "Dir::Etc::sourceparts=-".to_owned(),
            format!("Dir::Cache::archives={state}/archives"),
            format!("APT::Default-Release={}", self.suite),
            format!("APT::Architecture={}", self.architecture),
            format!("APT::Architectures={}", self.architecture),
        ] {
            apt.args(["-o", &option]);
        }
        apt
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        // A leftover index wastes space and harms nothing.
        let _ = fs::remove_dir_all(&self.state);
    }
}

fn extract(package: &Path, destination: &Path) -> Result<()> {
    let mut unpack = Command::new("dpkg-deb");
    system::output(unpack.arg("-x").arg(package).arg(destination)).map(drop)
}

/// The mirror that `DEBIAN_MIRROR` names, or else the one that this machine uses.
fn mirror() -> Result<String> {
    if let Ok(mirror) = std::env::var("DEBIAN_MIRROR") {
        return Ok(mirror);
    }
    let arguments = [
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI)",
    ];
    let sources = system::output(Command::new("apt-get").args(arguments))?;
    let mirror = sources.lines().find(|uri| uri.ends_with("/debian/"));
    mirror
        .map(str::to_owned)
        .context("this machine has no Debian mirror; set DEBIAN_MIRROR to the address of one")
}
