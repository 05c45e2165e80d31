//! A live profile of a process whose files are replaced under it.

use std::io::Read;
use std::process::{Command, Stdio};
use std::{env, fs};

use perfev_profile::Options;
use perfev_testkit::{Need, require};

use crate::support::{Library, Recording, run};
use crate::symbols::described;

#[test]
fn a_library_keeps_its_names_after_it_is_replaced_and_its_process_has_gone() {
    require!(Need::Tool("gcc"));
    let source = "int ran(void) { return 1; }";
    let flags = ["-Wl,--build-id=none"];
    let [library, other] = [source, &source.replace("ran", "not")]
        .map(|source| Library::build_with("gcc", source, &flags));
    let main = "#include <unistd.h>\nint ran(void);
        int main(void) { long at = (long)ran; write(1, &at, sizeof at); return read(0, &at, 1); }";
    fs::write(library.dir.path().join("main.c"), main).unwrap();
    library.tool(
        "gcc",
        &[
            "-fPIE",
            "-pie",
            "main.c",
            library.path.to_str().unwrap(),
            "-o",
            "main",
        ],
    );
    let mut child = Command::new(library.dir.path().join("main"));
    let mut child = child
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut address = [0; size_of::<usize>()];
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut address)
        .unwrap();

    let mut recording = Recording::new(Options::new().debug_info(false));
    recording.profiler.attach(child.id()).unwrap();
    fs::rename(&other.path, &library.path).unwrap();
    child.wait().unwrap();
    recording
        .task(child.id(), child.id())
        .sample(1, &[usize::from_ne_bytes(address) as u64]);
    assert_eq!(described(&recording.finish()), ["ran"]);
}

#[test]
fn a_process_that_profiles_itself_keeps_its_names_after_an_upgrade() {
    const NAME: &str = "running::a_process_that_profiles_itself_keeps_its_names_after_an_upgrade";
    const MARK: &str = "PERFEV_TEST_IS_COPY";
    require!(Need::Tool("gcc"));
    let program = env::current_exe().unwrap();
    if env::var_os(MARK).is_none() {
        let dir = tempfile::tempdir_in(program.parent().unwrap()).unwrap();
        let copy = dir.path().join("copy");
        fs::hard_link(program, &copy).unwrap();
        let said = run(Command::new(copy).args(["--exact", NAME]).env(MARK, "1"));
        return assert!(said.contains("1 passed"), "{said}");
    }
    fs::remove_file(&program).unwrap();
    fs::copy("/bin/sh", &program).unwrap();
    let mut recording = Recording::new(Options::new().debug_info(false));
    recording.profiler.attach(std::process::id()).unwrap();
    let address = run as fn(&mut Command) -> String as usize as u64;
    let profile = recording
        .task(std::process::id(), 1)
        .sample(1, &[address])
        .finish();
    assert_eq!(described(&profile), ["profile::support::run"]);
}
