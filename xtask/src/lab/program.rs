//! `cargo xtask lab run`: one program in one guest.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use super::compile::Compiler;
use super::guest::{Architecture, GUESTS, Guest};
use super::machine::{self, Job, Payload};
use super::{Options, Scratch};
use crate::metadata::{Package, Target, Workspace};
use crate::system;

pub fn run(options: &Options) -> Result<ExitCode> {
    let (program, arguments) = options
        .command
        .split_first()
        .context("name a program: `lab run -- PROGRAM`")?;
    let guest = match &options.positional[..] {
        // The first guest of each architecture has the newest kernel.
        [] => {
            let architecture = architecture_of(program).unwrap_or(Architecture::Aarch64);
            GUESTS
                .iter()
                .find(|guest| guest.architecture == architecture)
                .context("no such guest")?
        }
        [name] => Guest::expect_named(name)?[0],
        [_, extra, ..] => bail!("`{extra}` is unexpected; the program goes after `--`"),
    };
    machine::require_programs(&[guest])?;
    let workspace = Workspace::load()?;

    let mut payload = Payload::default();
    for companion in &options.companions {
        let is_found = install(companion, guest, &workspace, options, &mut payload)?.is_some();
        ensure!(
            is_found,
            "`{companion}` is no example or binary of the workspace, and no path"
        );
    }
    // Any other name is left to busybox.
    let name = install(program, guest, &workspace, options, &mut payload)?;
    let command = [name.as_ref().unwrap_or(program)]
        .into_iter()
        .chain(arguments)
        .cloned()
        .collect();
    payload.jobs.push(Job {
        title: String::new(),
        directory: "/tmp".into(),
        command,
    });

    let scratch = Scratch::new(&workspace)?;
    // A closed pipe must not stop this task before it has stopped the guest.
    let mut print = |line: &str| drop(writeln!(std::io::stdout(), "{line}"));
    let statuses = machine::boot(guest, &payload, &scratch.0, options.time_limit, &mut print)?;
    Ok(ExitCode::from(statuses[0]))
}

/// Puts a file or one of the workspace's programs on the guest's `PATH`, and returns its name.
fn install(
    program: &str,
    guest: &Guest,
    workspace: &Workspace,
    options: &Options,
    payload: &mut Payload,
) -> Result<Option<String>> {
    if program.contains('/') {
        let architecture = architecture_of(program);
        ensure!(Path::new(program).is_file(), "{program} is no file");
        ensure!(
            architecture.is_none_or(|architecture| architecture == guest.architecture),
            "{program} is not built for {}, the architecture of guest {}",
            guest.architecture.name(),
            guest.name,
        );
        if architecture.is_some_and(Architecture::is_native) {
            add_shared_libraries(program, payload);
        }
        return Ok(Some(payload.install(Path::new(program))));
    }
    let Some((package, target)) = find_target(workspace, &options.packages, program) else {
        return Ok(None);
    };
    let compiler = Compiler::new(workspace, guest.architecture, options)?;
    Ok(Some(payload.install(&compiler.program(package, target)?)))
}

fn find_target<'a>(
    workspace: &'a Workspace,
    packages: &[String],
    name: &str,
) -> Option<(&'a Package, &'a Target)> {
    let is_program =
        |target: &&Target| target.name == name && matches!(&*target.kind, "bin" | "example");
    let all = workspace.packages.iter();
    all.filter(|package| packages.is_empty() || packages.contains(&package.name))
        .find_map(|package| Some((package, package.targets.iter().find(is_program)?)))
}

fn add_shared_libraries(program: &str, payload: &mut Payload) {
    // ldd fails on a static program, which needs none.
    let libraries = system::output(Command::new("ldd").arg(program)).unwrap_or_default();
    for library in libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
    {
        let library = Path::new(library);
        let name = library.file_name().unwrap_or_default();
        payload
            .files
            .push((library.to_owned(), Path::new("/lib").join(name)));
    }
}

/// The architecture of the ELF file at `path`.
fn architecture_of(path: &str) -> Option<Architecture> {
    let mut header = [0; 20];
    path.contains('/')
        .then(|| File::open(path).ok()?.read_exact(&mut header).ok())??;
    match header {
        [0x7f, b'E', b'L', b'F', .., 183, 0] => Some(Architecture::Aarch64),
        [0x7f, b'E', b'L', b'F', .., 62, 0] => Some(Architecture::X86_64),
        _ => None,
    }
}
