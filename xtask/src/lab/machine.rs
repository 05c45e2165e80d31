//! Boots one guest, runs jobs in it and collects their results.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::guest::{Architecture, Guest, Pmu};
use super::initrd::Initrd;
use super::{emulator, kernel};
use crate::debian::Archive;
use crate::perf;
use crate::system::{self, quote};

const PERF: &str = "/usr/local/bin/perf";

/// One command in a guest.
pub struct Job {
    /// Printed before the command's output, unless empty.
    pub title: String,
    pub directory: PathBuf,
    /// As env(1) takes it: variables, then the program, then its arguments.
    pub command: Vec<String>,
}

/// What a guest boots with, beside busybox and the C library.
#[derive(Default)]
pub struct Payload {
    /// Each file's path on the host and in the guest.
    pub files: Vec<(PathBuf, PathBuf)>,
    pub directories: Vec<PathBuf>,
    pub jobs: Vec<Job>,
}

impl Payload {
    /// Adds a file under its own path, since tests have such paths compiled in.
    pub fn mirror(&mut self, path: &Path) {
        self.files.push((path.to_owned(), path.to_owned()));
    }

    /// Puts a program on the guest's `PATH`, and returns its name there.
    pub fn install(&mut self, program: &Path) -> String {
        let name = program.file_name().unwrap_or_default();
        self.files
            .push((program.to_owned(), Path::new("/usr/local/bin").join(name)));
        name.to_string_lossy().into_owned()
    }
}

/// Fails unless everything that these guests need is installed.
pub fn require_programs(guests: &[&Guest]) -> Result<()> {
    let mut programs = Vec::new();
    for guest in guests {
        let architecture = guest.architecture;
        let (qemu, cross_compiler) = match architecture {
            Architecture::Aarch64 => (
                "qemu-system-arm",
                "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
            ),
            Architecture::X86_64 => (
                "qemu-system-x86",
                "gcc-x86-64-linux-gnu libc6-dev-amd64-cross",
            ),
        };
        programs.push((architecture.qemu(), qemu));
        let compiler = if architecture.is_native() {
            "gcc"
        } else {
            cross_compiler
        };
        programs.push((architecture.c_compiler(), compiler));
        if guest.pmu == Pmu::TwoArm {
            programs.push(("dtc".to_owned(), "device-tree-compiler"));
        }
    }
    let programs: Vec<_> = programs
        .iter()
        .map(|(name, package)| (name.as_str(), *package))
        .collect();
    system::require(&programs)
}

/// Obtains what a guest boots with.
pub fn fetch(guest: &Guest) -> Result<()> {
    kernel::obtain(guest)?;
    system_files(guest)?;
    emulator(guest).map(drop)
}

/// Runs the jobs, passing their output on line by line, and returns each one's exit status.
pub fn boot(
    guest: &Guest,
    payload: &Payload,
    scratch: &Path,
    time_limit: Duration,
    on_line: &mut dyn FnMut(&str),
) -> Result<Vec<u8>> {
    let initrd = scratch.join(format!("{}.cpio", guest.name));
    write_initrd(guest, payload, &initrd)?;
    let mut qemu = qemu(guest, &initrd, scratch)?
        .spawn()
        .context("cannot start QEMU")?;

    let console = BufReader::new(qemu.stdout.take().context("QEMU has no console")?);
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        console
            .split(b'\n')
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });

    // The limit is on silence, since a busy host can make a whole run take many times as long.
    let (mut console, mut ending) = (Console::default(), None);
    while !console.is_finished && ending.is_none() {
        match lines.recv_timeout(time_limit) {
            Ok(line) => console.read(&String::from_utf8_lossy(&line), on_line),
            Err(error) => ending = Some(error),
        }
    }
    qemu.kill()?;
    qemu.wait()?;
    // An unfinished line names the test that hung.
    for line in lines.iter().filter(|_| !console.is_finished) {
        on_line(String::from_utf8_lossy(&line).trim_end());
    }
    fs::remove_file(&initrd)?;
    if ending == Some(mpsc::RecvTimeoutError::Timeout) {
        bail!(
            "stopped after {} seconds without a line of output; --timeout raises the limit",
            time_limit.as_secs()
        );
    }
    let is_complete = console.is_finished && console.statuses.len() == payload.jobs.len();
    ensure!(is_complete, "the guest stopped before it had run every job");
    Ok(console.statuses)
}

/// Separates the marks that `init.sh` prints from the jobs' output.
#[derive(Default)]
struct Console {
    statuses: Vec<u8>,
    is_finished: bool,
}

impl Console {
    fn read(&mut self, line: &str, on_line: &mut dyn FnMut(&str)) {
        let line = line.trim_end_matches('\r');
        let Some((output, mark)) = line.rsplit_once("@@lab ") else {
            return on_line(line);
        };
        if !output.is_empty() {
            on_line(output);
        }
        match mark.strip_prefix("status ") {
            Some(status) => self.statuses.push(status.parse().unwrap_or(u8::MAX)),
            None => self.is_finished = mark == "finished",
        }
    }
}

fn emulator(guest: &Guest) -> Result<Command> {
    if guest.pmu != Pmu::X86 {
        return Ok(Command::new(guest.architecture.qemu()));
    }
    let mut qemu = Command::new(emulator::obtain()?);
    qemu.args(emulator::FIRMWARE.split(' '));
    Ok(qemu)
}

fn qemu(guest: &Guest, initrd: &Path, scratch: &Path) -> Result<Command> {
    let console = match guest.architecture {
        Architecture::Aarch64 => "ttyAMA0",
        Architecture::X86_64 => "ttyS0",
    };
    // Room for the archive, the files unpacked from it, and the tests.
    let megabytes = 1024 + 3 * (fs::metadata(initrd)?.len() >> 20);
    let mut qemu = emulator(guest)?;
    // With a thread for each CPU, one can run stale code while the kernel patches itself.
    qemu.args(["-accel", "tcg,thread=single"]);
    qemu.args("-nodefaults -nic none -display none -serial stdio -no-reboot".split(' '));
    qemu.args(guest.qemu_arguments.concat().split(' '))
        .args(["-m", &megabytes.to_string()]);
    qemu.arg("-kernel")
        .arg(kernel::obtain(guest)?)
        .arg("-initrd")
        .arg(initrd);
    // On a busy host, the kernel's checks of its own timers and of stalls raise false alarms.
    let options = "quiet panic=-1 oops=panic mitigations=off no_timer_check tsc=reliable nowatchdog \
                   cryptomgr.notests rcupdate.rcu_expedited=1 rcupdate.rcu_cpu_stall_suppress=1";
    qemu.args(["-append", &format!("console={console} {options}")]);
    if guest.pmu == Pmu::TwoArm {
        qemu.arg("-dtb")
            .arg(device_tree(&scratch.join(format!("{}.dtb", guest.name)))?);
    }
    qemu.stdin(Stdio::null()).stdout(Stdio::piped());
    Ok(qemu)
}

fn device_tree(path: &Path) -> Result<&Path> {
    let mut dtc = Command::new("dtc");
    dtc.args(["--quiet", "-O", "dtb"]);
    fs::write(
        path,
        system::filter(&mut dtc, include_bytes!("hetero.dts"))?,
    )?;
    Ok(path)
}

fn busybox(architecture: Architecture) -> Result<PathBuf> {
    let architecture = architecture.debian_name();
    let directory = system::cached(&format!("busybox-{architecture}"), |directory| {
        Archive::open(directory, "trixie", architecture)?.unpack("busybox-static", directory)
    })?;
    Ok(directory.join("usr/bin/busybox"))
}

/// The host's may be too old to know Alder Lake.
fn x86_libpfm() -> Result<PathBuf> {
    let directory = system::cached("libpfm4-trixie-amd64", |directory| {
        Archive::open(directory, "trixie", "amd64")?.unpack("libpfm4", directory)
    })?;
    Ok(directory.join("usr/lib/x86_64-linux-gnu/libpfm.so.4"))
}

fn write_initrd(guest: &Guest, payload: &Payload, path: &Path) -> Result<()> {
    let mut initrd = Initrd::create(path)?;
    initrd.text("/init", include_str!("init.sh"))?;
    initrd.text("/jobs", &job_script(guest, &payload.jobs))?;
    for (source, path) in system_files(guest)?.iter().chain(&payload.files) {
        initrd.copy(source, path)?;
    }
    for directory in payload
        .directories
        .iter()
        .chain(payload.jobs.iter().map(|job| &job.directory))
    {
        initrd.directory(directory)?;
    }
    initrd.finish()
}

/// Busybox, the libraries and the tools, each with its path on the host and in the guest.
fn system_files(guest: &Guest) -> Result<Vec<(PathBuf, PathBuf)>> {
    let architecture = guest.architecture;
    let loader = match architecture {
        Architecture::Aarch64 => "/lib/ld-linux-aarch64.so.1",
        Architecture::X86_64 => "/lib64/ld-linux-x86-64.so.2",
    };
    let library = |path: &str| -> Result<(PathBuf, PathBuf)> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let mut compiler = Command::new(architecture.c_compiler());
        let source = system::output(compiler.arg(format!("-print-file-name={name}")))?;
        Ok((source.trim().into(), path.into()))
    };
    let mut files = vec![(busybox(architecture)?, "/bin/busybox".into())];
    // Programs stay dynamically linked, so that the host's own builds run unchanged.
    for path in [
        loader,
        "/lib/libc.so.6",
        "/lib/libm.so.6",
        "/lib/libgcc_s.so.1",
    ] {
        files.push(library(path)?);
    }
    if guest.pmu == Pmu::X86 {
        let script = perf::obtain(architecture.debian_name())?;
        let beside = system::files_under(&script.with_file_name("lib"))?;
        files.extend(beside.into_iter().map(|path| (path.clone(), path)));
        files.push((script, PERF.into()));
        files.push((x86_libpfm()?, "/lib/libpfm.so.4".into()));
    }
    Ok(files)
}

fn job_script(guest: &Guest, jobs: &[Job]) -> String {
    let mut script = format!(
        "export PERFEV_LAB_GUEST={} PERFEV_LAB_SUPPLIES={} PERFEV_LAB_CYCLES={}\n",
        guest.name,
        quote(&guest.promised().join(" ")),
        quote(guest.cycles_per_instruction),
    );
    if guest.pmu == Pmu::X86 {
        script += &format!("export PERFEV_NEWER_PERF={PERF}\n");
    }
    for job in jobs {
        if !job.title.is_empty() {
            script += &format!("echo {}\n", quote(&job.title));
        }
        let words: Vec<_> = job.command.iter().map(|word| quote(word)).collect();
        script += &format!(
            "job {} {}\n",
            quote(&job.directory.to_string_lossy()),
            words.join(" ")
        );
    }
    script
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_words_reach_the_program_unchanged() {
        let word = "it's $HOME; `id` \"\\\n";
        let script = format!("printf %s {}", quote(word));
        assert_eq!(
            system::output(Command::new("sh").args(["-c", &script])).unwrap(),
            word
        );
    }

    #[test]
    fn a_status_is_found_after_output_that_lacks_a_newline() {
        let (mut console, mut output) = (Console::default(), Vec::new());
        for line in ["one\r", "@@lab status 0\r", "two@@lab status 101\r"] {
            console.read(line, &mut |line| output.push(line.to_owned()));
        }
        assert_eq!(output, ["one", "two"]);
        assert_eq!(console.statuses, [0, 101]);
        assert!(!console.is_finished);
    }
}
