//! The CPU time of a clean debug build of a program that counts one event.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{Contest, Goal, Role, Row, Scale, Stopwatch, Work};

const FACADE_PROGRAM: &str = "
fn main() -> std::io::Result<()> {
    let mut counter = library::Builder::new(library::events::Software::PAGE_FAULTS).build()?;
    counter.enable()?;
    counter.disable()?;
    println!(\"{}\", counter.read()?);
    Ok(())
}";

const CORE_PROGRAM: &str = "
use library::{Attr, Descriptor, Reach, Scope};
fn main() -> std::io::Result<()> {
    let counter = Descriptor::open(Attr::new(1, 2).set_exclude_kernel(true), Scope::this_thread(), None)?;
    counter.disable(Reach::Event)?;
    let mut count = [0];
    counter.read(&mut count)?;
    println!(\"{}\", count[0]);
    Ok(())
}";

/// With the facade, which may take 4.8 times as long as perf-event2.
///
/// # Errors
///
/// If a build fails.
pub fn facade(scale: Scale) -> Result<Row> {
    against_peer(scale, "perfev", FACADE_PROGRAM, 1.0 / 4.8)
}

/// With perfev-core alone.
///
/// # Errors
///
/// If a build fails.
pub fn core(scale: Scale) -> Result<Row> {
    against_peer(scale, "perfev-core", CORE_PROGRAM, 1.0)
}

fn against_peer(scale: Scale, package: &str, program: &'static str, speed: f64) -> Result<Row> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("..")
        .join(package);
    let ours = format!("package = {package:?}, path = {path:?}");
    let peer = "package = \"perf-event2\", version = \"=0.7.4\"";
    Contest::new("build", scale.pick(3, 1))
        .goal(Goal::TimesPeer(speed))
        .enter(Role::Ours, package, |watch| build(&ours, program, watch))
        .enter(Role::Peer, "perf-event2 0.7.4", |watch| {
            build(peer, FACADE_PROGRAM, watch)
        })
        .run()
}

fn build(dependency: &str, program: &str, watch: &mut Stopwatch) -> Result<Work> {
    let project = tempfile::tempdir()?;
    let manifest = format!(
        "[package]\nname = \"counts\"\nedition = \"2024\"\n[workspace]\n[dependencies]\nlibrary = {{ {dependency} }}\n"
    );
    fs::write(project.path().join("Cargo.toml"), manifest)?;
    fs::create_dir(project.path().join("src"))?;
    fs::write(project.path().join("src/main.rs"), program)?;
    let cargo = |task: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args([task, "--quiet"])
            .current_dir(&project)
            .env("CARGO_TARGET_DIR", project.path().join("target"));
        cargo
    };
    anyhow::ensure!(
        cargo("fetch").status()?.success(),
        "cannot fetch {dependency}"
    );
    watch.run(cargo("build").arg("--offline"))?;
    Ok(Work {
        items: 1,
        checksum: project.path().join("target/debug/counts").is_file().into(),
    })
}
