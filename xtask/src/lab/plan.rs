//! From the tests that were asked for to each guest's jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Options;
use super::compile::{Artifact, Compiler};
use super::guest::{Architecture, Guest};
use super::journal::{Journal, Test};
use super::machine::{Job, Payload};
use super::select;
use crate::metadata::Workspace;
use crate::system;

/// Which tests to run.
pub enum Choice<'a> {
    All,
    /// Those whose names contain this.
    Matching(&'a str),
    /// In each guest, those that belong there.
    ByNeeds(&'a Journal),
}

pub struct Boot {
    pub guest: &'static Guest,
    pub payload: Payload,
    /// The tests that must start.
    pub expected: BTreeSet<String>,
}

pub struct Planner<'a> {
    workspace: &'a Workspace,
    options: &'a Options,
    choice: Choice<'a>,
    /// What the host built, with the names of each executable's tests.
    on_host: Vec<(Artifact, BTreeSet<String>)>,
}

impl<'a> Planner<'a> {
    pub fn new(workspace: &'a Workspace, options: &'a Options, choice: Choice<'a>) -> Result<Self> {
        let built = Compiler::for_host(workspace, options).tests(&options.packages)?;
        let on_host = built.into_iter().map(|artifact| {
            let names = list(&artifact)?;
            Ok((artifact, names))
        });
        Ok(Self {
            workspace,
            options,
            choice,
            on_host: on_host.collect::<Result<_>>()?,
        })
    }

    /// Builds for `guests`, which share an architecture, and leaves out those with nothing to run.
    pub fn boots(
        &self,
        architecture: Architecture,
        guests: &[&'static Guest],
    ) -> Result<Vec<Boot>> {
        let chosen: Vec<_> = guests.iter().map(|guest| self.chosen(guest)).collect();
        let packages: BTreeSet<_> = chosen.iter().flatten().map(Test::package).collect();
        if packages.is_empty() {
            return Ok(Vec::new());
        }
        let compiler = Compiler::new(self.workspace, architecture, self.options)?;
        let built;
        let artifacts: Vec<_> = if architecture.is_native() {
            self.on_host.iter().map(|(artifact, _)| artifact).collect()
        } else {
            built = compiler.tests(&packages.into_iter().collect::<Vec<_>>())?;
            built.iter().collect()
        };

        let mut boots = Vec::new();
        for (&guest, tests) in guests.iter().zip(&chosen) {
            let mut boot = Boot {
                guest,
                payload: Payload::default(),
                expected: BTreeSet::new(),
            };
            boot.payload
                .directories
                .push(compiler.temporary_directory());
            let mut by_package = BTreeMap::<_, Vec<_>>::new();
            for test in tests {
                by_package.entry(test.package()).or_default().push(test);
            }
            for (package, tests) in by_package {
                self.add_package(&mut boot, package, &tests, &artifacts)?;
            }
            boots.extend((!tests.is_empty()).then_some(boot));
        }
        Ok(boots)
    }

    fn chosen(&self, guest: &Guest) -> Vec<Test> {
        let listed = self.on_host.iter().flat_map(|(artifact, names)| {
            names.iter().map(|name| Test::Function {
                package: artifact.package.clone(),
                target: artifact.crate_name(),
                name: name.clone(),
            })
        });
        // This task's own tests are about the host.
        let listed = listed.filter(|test| test.package() != "xtask");
        match self.choice {
            Choice::All => listed.collect(),
            Choice::Matching(filter) => listed.filter(|t| t.title().contains(filter)).collect(),
            Choice::ByNeeds(journal) => {
                let belongs = |test, requests| {
                    let guests = select::guests_for(test, requests);
                    guests.iter().any(|other| other.name == guest.name)
                };
                let placed = journal.iter().filter(|(test, all)| belongs(test, all));
                placed.map(|(test, _)| test.clone()).collect()
            }
        }
    }

    fn add_package(
        &self,
        boot: &mut Boot,
        package: &str,
        tests: &[&Test],
        artifacts: &[&Artifact],
    ) -> Result<()> {
        let directory = &self.workspace.package(package)?.directory;
        for fixture in system::files_under(directory)? {
            boot.payload.mirror(&fixture);
        }
        let job = |title, command: &[String]| Job {
            title,
            directory: directory.clone(),
            command: [
                &[format!("CARGO_MANIFEST_DIR={}", directory.display())],
                command,
            ]
            .concat(),
        };
        let is_native = boot.guest.architecture.is_native();
        for test in tests {
            match test {
                Test::Doctest { command, .. } => {
                    let executable = command.last().map_or("", String::as_str);
                    boot.payload.mirror(Path::new(executable));
                    let title = format!("Running {}", test.title());
                    boot.payload.jobs.push(job(title, command));
                }
                // Another architecture may compile other tests.
                Test::Function { name, .. } => {
                    boot.expected.extend(is_native.then(|| name.clone()))
                }
            }
        }
        for artifact in artifacts.iter().filter(|built| built.package == package) {
            if !artifact.is_test {
                if artifact.target.kind == "bin" || package == "perfev-examples" {
                    boot.payload.mirror(&artifact.executable);
                }
                continue;
            }
            let Some(filters) = self.filters(artifact, tests, is_native) else {
                continue;
            };
            boot.payload.mirror(&artifact.executable);
            let mut command = vec![
                artifact.executable.display().to_string(),
                "--color=never".to_owned(),
            ];
            command.extend(self.options.nocapture.then(|| "--nocapture".to_owned()));
            command.extend(filters);
            let source = &artifact.target.source;
            let source = source.strip_prefix(directory).unwrap_or(source);
            let title = format!("Running {package} {}", source.display());
            boot.payload.jobs.push(job(title, &command));
        }
        Ok(())
    }

    /// libtest's arguments for one executable, or `None` if it has nothing to run.
    fn filters(
        &self,
        artifact: &Artifact,
        tests: &[&Test],
        is_native: bool,
    ) -> Option<Vec<String>> {
        let crate_name = artifact.crate_name();
        let own = tests.iter().filter_map(|test| match test {
            Test::Function { target, name, .. } if *target == crate_name => Some(name.clone()),
            _ => None,
        });
        let own: BTreeSet<_> = own.collect();
        let exact = ["--exact".to_owned()].into_iter();
        match self.choice {
            _ if is_native && own.is_empty() => None,
            Choice::All => Some(Vec::new()),
            Choice::Matching(filter) => Some(vec![filter.to_owned()]),
            Choice::ByNeeds(_) if is_native => Some(exact.chain(own).collect()),
            // Naming what to leave out keeps the tests that the host does not compile.
            Choice::ByNeeds(_) => {
                let mut on_host = self.on_host.iter();
                let (_, names) = on_host.find(|(twin, _)| {
                    twin.is_test && twin.target.source == artifact.target.source
                })?;
                let skips = names.difference(&own).map(|name| format!("--skip={name}"));
                Some(exact.chain(skips).collect())
            }
        }
    }
}

fn list(artifact: &Artifact) -> Result<BTreeSet<String>> {
    if !artifact.is_test {
        return Ok(BTreeSet::new());
    }
    let listing = system::output(Command::new(&artifact.executable).arg("--list"))?;
    let names = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"));
    Ok(names.map(str::to_owned).collect())
}
