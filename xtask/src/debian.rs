//! Unpacks Debian packages of any suite and architecture, without root and without installing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::system;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// One suite's package index, in a private apt state that is removed on drop.
pub struct Archive {
    state: PathBuf,
    architecture: String,
}

impl Archive {
    /// Fetches the index of `suite`, keeping its files under `scratch`.
    pub fn open(scratch: &Path, suite: &str, architecture: &str) -> Result<Self> {
        system::require(&[("apt-get", "apt"), ("dpkg-deb", "dpkg")])?;
        anyhow::ensure!(
            Path::new(KEYRING).exists(),
            "{KEYRING} not found; run\n    sudo apt-get install debian-archive-keyring"
        );
        let archive = Self {
            state: scratch.join("apt"),
            architecture: architecture.to_owned(),
        };
        fs::create_dir_all(archive.state.join("lists/partial"))?;
        fs::write(archive.state.join("status"), "")?;
        let source = format!("deb [signed-by={KEYRING}] {} {suite} main\n", mirror()?);
        fs::write(archive.state.join("sources.list"), source)?;
        system::output(archive.apt("apt-get").args(["update", "--error-on=any"]))?;
        Ok(archive)
    }

    /// Downloads `package` and unpacks it under `destination`.
    pub fn unpack(&self, package: &str, destination: &Path) -> Result<()> {
        let downloads = self.state.join("downloads");
        system::recreate(&downloads)?;
        system::output(
            self.apt("apt-get")
                .args(["download", package])
                .current_dir(&downloads),
        )?;
        let file = fs::read_dir(&downloads)?
            .next()
            .context("apt-get downloaded nothing")??;
        system::output(
            Command::new("dpkg-deb")
                .arg("-x")
                .arg(file.path())
                .arg(destination),
        )?;
        Ok(())
    }

    /// The package that a metapackage stands for.
    pub fn resolve(&self, metapackage: &str) -> Result<String> {
        let relations = system::output(self.apt("apt-cache").args(["depends", metapackage]))?;
        let mut lines = relations.lines();
        let package = lines.find_map(|line| line.trim().strip_prefix("Depends: "));
        package
            .map(str::to_owned)
            .with_context(|| format!("{metapackage} depends on nothing"))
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
