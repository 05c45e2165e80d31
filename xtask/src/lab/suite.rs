//! `cargo xtask lab`: the workspace's tests in every guest.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::compile::Compiler;
use super::guest::{Architecture, Guest};
use super::journal::{self, Journal};
use super::plan::{Boot, Choice, Planner};
use super::report::{self, Report};
use super::{Options, Scratch, machine, select};
use crate::metadata::Workspace;

pub fn run(options: &Options) -> Result<ExitCode> {
    ensure!(
        options.command.is_empty(),
        "to run a program, use `lab run -- PROGRAM`"
    );
    let (guests, filter) = match &options.positional[..] {
        [] => (Guest::usual(), None),
        [filter] if Guest::named(filter).is_empty() => (Guest::usual(), Some(filter)),
        [guest] => (Guest::named(guest), None),
        [guest, filter] => (Guest::expect_named(guest)?, Some(filter)),
        [_, _, extra, ..] => bail!("`{extra}` is unexpected after a guest and a filter"),
    };
    machine::require_programs(&guests)?;
    let workspace = Workspace::load()?;
    let scratch = Scratch::new(&workspace)?;

    let mut journal = Journal::new();
    let choice = match filter {
        Some(filter) => Choice::Matching(filter),
        None if options.all_tests => Choice::All,
        None => {
            journal = learn_needs(&workspace, options, &scratch.0)?;
            Choice::ByNeeds(&journal)
        }
    };
    let planner = Planner::new(&workspace, options, choice)?;
    let mut boots = Vec::new();
    for architecture in [Architecture::Aarch64, Architecture::X86_64] {
        let mut guests = guests.clone();
        guests.retain(|guest| guest.architecture == architecture);
        boots.extend(planner.boots(architecture, &guests)?);
    }
    let reports = boot_all(&boots, options, &scratch.0);
    let (summary, passed) = report::summarize(&reports);
    print!("\n{}{summary}", left_out(&journal, &guests));
    Ok(if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Runs the tests on the host, unless the journal of such a run was given.
fn learn_needs(workspace: &Workspace, options: &Options, scratch: &Path) -> Result<Journal> {
    let mut journal = match &options.journal {
        Some(directory) => journal::read(directory)?,
        None => {
            eprintln!("Running the tests on this machine, to learn what each one needs");
            Compiler::for_host(workspace, options).run_tests(&options.packages, scratch)?;
            journal::read(scratch)?
        }
    };
    let packages = &options.packages;
    journal.retain(|test, _| packages.is_empty() || packages.iter().any(|p| p == test.package()));
    Ok(journal)
}

/// The tests that the host skipped and that no guest of a whole run takes.
fn left_out(journal: &Journal, guests: &[&Guest]) -> String {
    let is_booted = |guest: &&Guest| guests.iter().any(|other| other.name == guest.name);
    if !Guest::usual().iter().all(is_booted) {
        return String::new();
    }
    let mut text = String::new();
    for (test, requests) in journal {
        let takers = select::guests_for(test, requests);
        let wanted = requests
            .iter()
            .find(|request| select::wants_a_guest(request));
        if let Some(request) = wanted.filter(|_| !takers.iter().any(is_booted)) {
            text += &format!("  {}: needs {}\n", test.title(), request.needs.join(", "));
        }
    }
    if !text.is_empty() {
        text.insert_str(
            0,
            "Skipped on this machine, and none of these guests can run them:\n",
        );
    }
    text
}

/// Boots as many guests at a time as there are CPUs. A lone guest's output is shown as it comes.
fn boot_all(boots: &[Boot], options: &Options, scratch: &Path) -> Vec<Report> {
    let workers = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(boots.len());
    let waiting = Mutex::new(boots.iter().enumerate());
    let next = || waiting.lock().ok()?.next();
    let work = || {
        let mut reports = Vec::new();
        while let Some((position, plan)) = next() {
            reports.push((position, boot(plan, options, scratch, workers == 1)));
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

fn boot(plan: &Boot, options: &Options, scratch: &Path, is_live: bool) -> Report {
    let Boot {
        guest,
        payload,
        expected,
    } = plan;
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
    report.finish(expected);
    report.duration = started.elapsed();
    report
}
