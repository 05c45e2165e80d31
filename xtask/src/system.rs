//! Programs, paths and the download cache of the machine that runs the tasks.

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, bail, ensure};

/// The root of the workspace.
pub fn workspace() -> PathBuf {
    // Read at run time, since several clones may share one target directory.
    let manifest = env::var_os("CARGO_MANIFEST_DIR");
    let mut root = PathBuf::from(manifest.unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into()));
    root.pop();
    root
}

/// The cargo that started this task, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    in_workspace(&mut cargo);
    cargo
}

/// Makes a cargo command run as if typed in the workspace, so that it reuses those builds.
pub fn in_workspace(cargo: &mut Command) {
    cargo.current_dir(workspace());
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
}

/// Runs a command on the user's terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {:?}", command.get_program()))?;
    ensure!(
        status.success(),
        "{:?} failed ({status})",
        command.get_program()
    );
    Ok(())
}

/// Every file under `directory`, build output and hidden files excepted.
pub fn files_under(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == "target" || name.to_string_lossy().starts_with('.') {
            continue;
        }
        if entry.file_type()?.is_dir() {
            files.extend(files_under(&entry.path())?);
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Where `program` is on `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}

/// Fails unless every program is installed, naming the Debian packages that hold the others.
pub fn require(programs_and_packages: &[(&str, &str)]) -> Result<()> {
    let (mut programs, mut packages): (Vec<&str>, Vec<&str>) = programs_and_packages
        .iter()
        .filter(|(program, _)| find(program).is_none())
        .copied()
        .unzip();
    for names in [&mut programs, &mut packages] {
        names.sort_unstable();
        names.dedup();
    }
    ensure!(
        programs.is_empty(),
        "{} not found; on Debian, run\n    sudo apt-get install --no-install-recommends {}",
        programs.join(", "),
        packages.join(" "),
    );
    Ok(())
}

/// Runs a command and returns what it printed, which is shown only if it fails.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        bail!("{command:?} failed ({})\n{stdout}{stderr}", output.status);
    }
    Ok(stdout.into_owned())
}

/// Passes `input` through a command.
pub fn filter(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let mut stdin = child.stdin.take().context("the command has no input")?;
    let output = thread::scope(|scope| {
        // A command that stops reading says why in its status.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    })?;
    ensure!(
        output.status.success(),
        "{command:?} failed ({})",
        output.status
    );
    Ok(output.stdout)
}

/// The checksum, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> Result<String> {
    let line = filter(&mut Command::new("sha256sum"), bytes)?;
    Ok(format!("{:.64}", String::from_utf8_lossy(&line)))
}

/// `word` as a shell reads it back.
pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The directory of downloads, shared by all of a user's clones.
pub fn cache_root() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no cache directory; set XDG_CACHE_HOME")?;
    Ok(base.join("perfev"))
}

/// The cache's directory `name`, which `fill` fills on first use.
///
/// Concurrent tasks wait for each other, and an interrupted `fill` starts afresh.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let directory = cache_root()?.join(name);
    let stamp = directory.join(".complete");
    if stamp.exists() {
        return Ok(directory);
    }
    let _only_filler = lock(name)?;
    if !stamp.exists() {
        eprintln!("Obtaining {}", directory.display());
        recreate(&directory)?;
        fill(&directory).with_context(|| format!("cannot obtain {name}"))?;
        File::create(&stamp)?;
    }
    Ok(directory)
}

/// Keeps other tasks from the cache's directory `name` until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let root = cache_root()?;
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    let lock = File::create(root.join(format!("{name}.lock")))?;
    // SAFETY: the descriptor is open, and flock touches no memory.
    if unsafe { libc::flock(lock.as_raw_fd(), libc::LOCK_EX) } != 0 {
        return Err(std::io::Error::last_os_error()).context("cannot lock the cache");
    }
    Ok(lock)
}

/// Makes `directory` exist and be empty.
pub fn recreate(directory: &Path) -> Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))
}
