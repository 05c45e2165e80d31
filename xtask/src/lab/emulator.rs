//! Builds QEMU with the x86 PMU of `xtask/emulator`, from Debian's source package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::debian::Archive;
use crate::system;

/// The release whose QEMU the hooks fit.
const SUITE: &str = "bookworm";
const PROGRAM: &str = "qemu-system-x86_64";
const MODEL: &str = "source/target/i386/tcg/sysemu/pmu.c";
const DEVICES: &str = "source/configs/devices/x86_64-softmmu/lab.mak";
const CONFIGURE: &str = "--target-list=x86_64-softmmu --without-default-features \
    --without-default-devices --with-devices-x86_64=lab --enable-tcg --enable-system \
    --enable-fdt=system --disable-debug-info --disable-werror --disable-install-blobs \
    --disable-qom-cast-debug --disable-stack-protector --with-git-submodules=ignore \
    --enable-trace-backends=nop -Doptimization=1";

/// It installs no firmware, and uses that of the machine's own QEMU.
pub const FIRMWARE: &str = "-L /usr/share/qemu -L /usr/share/seabios";

/// The emulator for today's inputs. Every version of the model is built in one tree.
pub fn obtain() -> Result<PathBuf> {
    let inputs = system::workspace().join("xtask/emulator");
    let [model, hooks, devices] = ["pmu.c", "hooks.patch", "lab.mak"].map(|name| inputs.join(name));
    let recipe = format!("{SUITE} {CONFIGURE}").into_bytes();
    let recipe = [recipe, fs::read(&hooks)?, fs::read(&devices)?].concat();
    let tree_name = format!("qemu-tree-{:.16}", system::sha256(&recipe)?);
    let model = fs::read(model)?;
    let name = format!(
        "qemu-{:.16}",
        system::sha256(&[&recipe, &model[..]].concat())?
    );

    let directory = system::cached(&name, |directory| {
        require_build_tools()?;
        let tree = system::cached(&tree_name, |tree| configure(tree, &hooks, &devices))?;
        let _only_builder = system::lock(&tree_name)?;
        eprintln!("Building QEMU, which takes about five CPU-minutes the first time");
        fs::write(tree.join(MODEL), &model)?;
        let build = tree.join("build");
        system::output(Command::new("ninja").arg(PROGRAM).current_dir(&build))?;
        fs::copy(build.join(PROGRAM), directory.join(PROGRAM))?;
        Ok(())
    })?;
    Ok(directory.join(PROGRAM))
}

fn require_build_tools() -> Result<()> {
    const LIBRARIES: &str = "libglib2.0-dev libpixman-1-dev zlib1g-dev libfdt-dev";
    system::require(&[
        ("dpkg-source", "dpkg-dev"),
        ("gcc", "gcc"),
        ("make", "make"),
        ("meson", "meson"),
        ("ninja", "ninja-build"),
        ("patch", "patch"),
        ("pkg-config", "pkg-config"),
    ])?;
    let mut find = Command::new("pkg-config");
    ensure!(
        system::output(find.args(["--exists", "glib-2.0", "pixman-1", "zlib"])).is_ok()
            && Path::new("/usr/include/libfdt.h").exists(),
        "QEMU's libraries are missing; on Debian, run\n    \
         sudo apt-get install --no-install-recommends {LIBRARIES}"
    );
    Ok(())
}

fn configure(tree: &Path, hooks: &Path, devices: &Path) -> Result<()> {
    let source = tree.join("source");
    Archive::open_sources(tree, SUITE)?.unpack_source("qemu", &source)?;
    let mut patch = Command::new("patch");
    system::output(patch.args(["-p1", "-i"]).arg(hooks).current_dir(&source))?;
    fs::copy(devices, tree.join(DEVICES))?;
    fs::write(tree.join(MODEL), "")?;
    let build = tree.join("build");
    fs::create_dir(&build)?;
    let mut configure = Command::new(source.join("configure"));
    configure.args(CONFIGURE.split_whitespace());
    system::output(configure.current_dir(build)).map(drop)
}
