//! `cargo xtask lab`: the workspace's tests in every guest.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::compile::{Artifact, Compiler};
use super::guest::{Architecture, Guest};
use super::machine::{self, Job, Payload};
use super::report::{self, Report};
use super::select::{Selection, Source};
use super::{Options, Scratch};
use crate::metadata::{Package, Workspace};
use crate::system;

/// The one guest that runs doctests.
const DOCTEST_GUEST: &str = "aarch64";

pub fn run(options: &Options) -> Result<ExitCode> {
    ensure!(
        options.command.is_empty(),
        "to run a program, use `lab run -- PROGRAM`"
    );
    let (guests, filter) = match &options.positional[..] {
        [] => (Guest::named("all"), None),
        [filter] if Guest::named(filter).is_empty() => (Guest::named("all"), Some(filter)),
        [guest] => (Guest::named(guest), None),
        [guest, filter] => (Guest::expect_named(guest)?, Some(filter)),
        [_, _, extra, ..] => bail!("`{extra}` is unexpected after a guest and a filter"),
    };
    machine::require_programs(&guests)?;
    let workspace = Workspace::load()?;
    let scratch = Scratch::new(&workspace)?;
    let suite = Suite::new(&workspace, options, filter)?;

    let mut boots = Vec::new();
    for architecture in [Architecture::Aarch64, Architecture::X86_64] {
        let guests = guests
            .iter()
            .copied()
            .filter(|guest| guest.architecture == architecture);
        boots.extend(suite.prepare(architecture, &guests.collect::<Vec<_>>(), &scratch.0)?);
    }
    let reports = boot_all(&boots, options, &scratch.0);
    let (summary, passed) = report::summarize(&reports);
    print!("\n{summary}");
    Ok(if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

struct Suite<'a> {
    workspace: &'a Workspace,
    options: &'a Options,
    filter: Option<&'a String>,
    packages: Vec<(&'a Package, Source)>,
}

impl<'a> Suite<'a> {
    fn new(
        workspace: &'a Workspace,
        options: &'a Options,
        filter: Option<&'a String>,
    ) -> Result<Self> {
        let packages: Vec<_> = if options.packages.is_empty() {
            // This task's own tests name needs only as data.
            let is_tested =
                |package: &&Package| package.is_default_member && package.name != "xtask";
            workspace.packages.iter().filter(is_tested).collect()
        } else {
            options
                .packages
                .iter()
                .map(|name| workspace.package(name))
                .collect::<Result<_>>()?
        };
        let packages = packages
            .into_iter()
            .map(|package| Ok((package, Source::read(package)?)));
        Ok(Self {
            workspace,
            options,
            filter,
            packages: packages.collect::<Result<_>>()?,
        })
    }

    /// A filter replaces the default choice of tests, and with `-p` that of packages too.
    fn selection(&self, source: &Source, guest: &Guest) -> Option<Selection> {
        let default = source.tests_for(guest);
        let is_wanted =
            default.is_some() || self.options.all_tests || !self.options.packages.is_empty();
        match self.filter {
            Some(filter) => is_wanted.then(|| Selection::Matching([filter.clone()].into())),
            None if self.options.all_tests => Some(Selection::All),
            None => default,
        }
    }

    /// Builds for `guests`, which share an architecture, and leaves out those with nothing to run.
    fn prepare(
        &self,
        architecture: Architecture,
        guests: &[&'static Guest],
        scratch: &Path,
    ) -> Result<Vec<(&'static Guest, Payload)>> {
        let has_doctests = self.filter.is_none()
            && !self.options.no_doc
            && guests.iter().any(|guest| guest.name == DOCTEST_GUEST);
        let documented =
            self.packages_where(|source| has_doctests && source.has_hardware_doctests());
        let tested = self.packages_where(|source| {
            guests
                .iter()
                .any(|guest| self.selection(source, guest).is_some())
        });
        if tested.is_empty() && documented.is_empty() {
            return Ok(Vec::new());
        }
        let compiler = Compiler::new(self.workspace, architecture, &self.options.cargo_flags)?;
        let artifacts = compiler.tests(&tested, self.options.packages.is_empty())?;

        let mut boots = Vec::new();
        for &guest in guests {
            let mut payload = Payload::default();
            payload.directories.push(compiler.temporary_directory());
            for (package, source) in &self.packages {
                if let Some(selection) = self.selection(source, guest) {
                    self.add_tests(&mut payload, package, &selection, &artifacts)?;
                }
            }
            if guest.name == DOCTEST_GUEST && !documented.is_empty() {
                for executable in compiler.doctests(&documented, &scratch.join("doctests"))? {
                    add_doctests(&mut payload, &executable);
                }
            }
            if !payload.jobs.is_empty() {
                boots.push((guest, payload));
            }
        }
        Ok(boots)
    }

    fn packages_where(&self, condition: impl Fn(&Source) -> bool) -> Vec<&'a Package> {
        let chosen = self.packages.iter().filter(|(_, source)| condition(source));
        chosen.map(|&(package, _)| package).collect()
    }

    fn add_tests(
        &self,
        payload: &mut Payload,
        package: &Package,
        selection: &Selection,
        artifacts: &[Artifact],
    ) -> Result<()> {
        for fixture in system::files_under(&package.directory)? {
            payload.mirror(&fixture);
        }
        let own = artifacts
            .iter()
            .filter(|artifact| artifact.package_directory == package.directory);
        for Artifact {
            executable,
            target,
            is_test,
            ..
        } in own
        {
            let filters = selection
                .filters(target.kind == "test")
                .filter(|_| *is_test);
            if filters.is_some() || !is_test && target.kind == "bin" {
                payload.mirror(executable);
            }
            let Some(filters) = filters else { continue };
            let mut command = vec![
                format!("CARGO_MANIFEST_DIR={}", package.directory.display()),
                executable.display().to_string(),
                "--color=never".to_owned(),
            ];
            command.extend(self.options.nocapture.then(|| "--nocapture".to_owned()));
            command.extend(filters);
            let source = target
                .source
                .strip_prefix(&package.directory)
                .unwrap_or(&target.source);
            let title = format!("Running {} {}", package.name, source.display());
            payload.jobs.push(Job {
                title,
                directory: package.directory.clone(),
                command,
            });
        }
        Ok(())
    }
}

fn add_doctests(payload: &mut Payload, executable: &Path) {
    payload.mirror(executable);
    let executable = executable.display().to_string();
    // Merged doctests start themselves again, once for each example.
    let command = vec![format!("RUSTDOC_DOCTEST_BIN_PATH={executable}"), executable];
    payload.jobs.push(Job {
        title: "Running doctests".to_owned(),
        directory: "/tmp".into(),
        command,
    });
}

/// Boots as many guests at a time as there are CPUs. A lone guest's output is shown as it comes.
fn boot_all(boots: &[(&'static Guest, Payload)], options: &Options, scratch: &Path) -> Vec<Report> {
    let workers = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(boots.len());
    let waiting = Mutex::new(boots.iter().enumerate());
    let next = || waiting.lock().ok()?.next();
    let work = || {
        let mut reports = Vec::new();
        while let Some((position, (guest, payload))) = next() {
            reports.push((
                position,
                boot(guest, payload, options, scratch, workers == 1),
            ));
        }
        reports
    };
    let mut reports: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("a guest's thread panicked"))
            .collect()
    });
    reports.sort_by_key(|&(position, _)| position);
    reports.into_iter().map(|(_, report)| report).collect()
}

fn boot(
    guest: &'static Guest,
    payload: &Payload,
    options: &Options,
    scratch: &Path,
    is_live: bool,
) -> Report {
    eprintln!("Booting {}", guest.name);
    let started = Instant::now();
    let mut report = Report::new(guest.name);
    let mut unprinted = format!("\n== guest {} ==\n", guest.name);
    // A closed pipe must not stop this task before it has stopped the guest.
    let print = |text: String| drop(std::io::stdout().write_all(text.as_bytes()));
    let statuses = machine::boot(guest, payload, scratch, options.time_limit, &mut |line| {
        report.read(line);
        unprinted.extend([line, "\n"]);
        if is_live {
            print(std::mem::take(&mut unprinted));
        }
    });
    print(unprinted);
    match statuses {
        Ok(statuses) => {
            let failed = payload
                .jobs
                .iter()
                .zip(statuses)
                .filter(|&(_, status)| status != 0);
            report
                .failures
                .extend(failed.map(|(job, status)| format!("{}: status {status}", job.title)));
        }
        Err(error) => report.failures.push(format!("{error:#}")),
    }
    report.duration = started.elapsed();
    report
}
