//! From stack memory to a picture or a table, on recordings of g++ and of a Rust program.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use perfev_data::{Order, Reader};
use perfev_record::Record;

use crate::{Clock, Contest, Goal, Role, Row, Scale, Stopwatch, Work, inputs};

const SOURCE: &str = r#"#include <regex>
bool matches(const std::string &text) { return std::regex_search(text, std::regex("a+(b|c)*")); }
"#;
const SAMPLING: [&str; 4] = ["-e", "cpu-clock", "-F", "4000"];

/// Appends the workload to a recorder's command line. At full scale it runs for some ten seconds.
fn compile(recorder: &mut Command, dir: &Path, scale: Scale) -> Result<()> {
    let source = dir.join("regex.cpp");
    fs::write(&source, scale.pick(SOURCE, "#include <string>\n"))?;
    let compiler = ["--", "g++", "-O2", "-S"];
    recorder.args(SAMPLING).args(compiler).current_dir(dir);
    recorder.args(vec![source; scale.pick(2, 1)]);
    Ok(())
}

/// perf's recording, with 16 KiB of stack in each sample. It is kept beside this program, until
/// that or `program` is rebuilt.
fn record(
    name: &str,
    program: Option<&Path>,
    add_workload: impl FnOnce(&mut Command, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let path = env::current_exe()?.with_extension(name);
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if modified(&path) < modified(&env::current_exe()?).max(program.and_then(modified)) {
        let (partial, dir) = (path.with_extension("partial"), tempfile::tempdir()?);
        let mut perf = inputs::perf_record(&partial);
        perf.args(["-m", "8M", "--call-graph", "dwarf,16384"]);
        add_workload(&mut perf, dir.path())?;
        ensure!(
            perf.status().context("cannot run perf")?.success(),
            "{perf:?} failed"
        );
        fs::rename(&partial, &path)?;
    }
    Ok(path)
}

fn recording(scale: Scale) -> Result<PathBuf> {
    let name = scale.pick("dwarf.data", "quick-dwarf.data");
    record(name, None, |perf, dir| compile(perf, dir, scale))
}

/// A flame graph of g++, against samply's import, which unwinds but names nothing. Both must take
/// in every sample. Without `samply` on the path, there is no peer.
///
/// # Errors
///
/// If perf or g++ is missing.
pub fn flame_graph(scale: Scale) -> Result<Row> {
    let goals = [Goal::TimesPeer(2.0), Goal::MemoryOfPeer(1.0)];
    draw(&recording(scale)?, &goals, scale)
}

/// The same for a Rust program with debug info: perfev itself, as it draws g++'s flame graph
/// again and again. Only perfev reads the debug info, for the inlined functions.
///
/// # Errors
///
/// If perf or g++ is missing.
pub fn flame_graph_of_rust(scale: Scale) -> Result<Row> {
    const REPEAT: &str = r#"for _ in $(seq "$1"); do "$2" report -i "$3" -o g.svg || exit; done"#;
    let (program, input) = (inputs::perfev_with_debug_info(scale)?, recording(scale)?);
    let name = scale.pick("rust.data", "quick-rust.data");
    let recording = record(name, Some(&program), |perf, dir| {
        perf.args(SAMPLING).args(["--", "sh", "-c", REPEAT, "sh"]);
        perf.arg(scale.pick("12", "1")).args([&program, &input]);
        perf.current_dir(dir).stderr(Stdio::null());
        Ok(())
    })?;
    draw(&recording, &[], scale)
}

fn draw(recording: &Path, goals: &[Goal], scale: Scale) -> Result<Row> {
    let (perfev, dir) = (inputs::perfev(scale)?, tempfile::tempdir()?);
    let (picture, profile) = (
        dir.path().join("flame.svg"),
        dir.path().join("profile.json"),
    );
    let work = |samples| Work {
        items: 1,
        checksum: samples,
    };
    let contest = Contest::new("run", scale.pick(7, 1)).clock(Clock::Wall);
    let mut contest = (goals.iter().copied().fold(contest, Contest::goal)).enter(
        Role::Ours,
        "perfev report -o flame.svg",
        |watch| {
            let mut report = Command::new(&perfev);
            report
                .args(["report", "-i"])
                .arg(recording)
                .arg("-o")
                .arg(&picture);
            watch.run(report.stderr(Stdio::null()))?;
            let picture = fs::read_to_string(&picture)?;
            let before = picture.split(" samples, ").next().context("no summary")?;
            let digits = before.rsplit(|c: char| !c.is_ascii_digit()).next();
            Ok(work(digits.unwrap_or_default().parse()?))
        },
    );
    if Command::new("samply").arg("--version").output().is_ok() {
        contest = contest.enter(Role::Peer, "samply import", |watch| {
            let mut import = Command::new("samply");
            import
                .args(["import", "--save-only", "-o"])
                .arg(&profile)
                .arg(recording);
            watch.run(import.stdout(Stdio::null()).stderr(Stdio::null()))?;
            let profile: serde_json::Value = serde_json::from_slice(&fs::read(&profile)?)?;
            let threads = profile["threads"].as_array().context("no threads")?.iter();
            Ok(work(
                threads
                    .filter_map(|thread| thread["samples"]["length"].as_u64())
                    .sum(),
            ))
        });
    }
    contest.run()
}

/// Self cost, which needs no unwinding. Both must find the same hottest share.
///
/// # Errors
///
/// If perf or g++ is missing.
pub fn self_cost(scale: Scale) -> Result<Row> {
    let (perfev, recording) = (inputs::perfev(scale)?, recording(scale)?);
    let turn = |watch: &mut Stopwatch, program: &Path| {
        let mut report = Command::new(program);
        let flags = [
            "report",
            "--stdio",
            "--no-children",
            "-g",
            "none",
            "--sort",
            "dso,sym",
            "-i",
        ];
        let table = inputs::output_of(
            watch,
            report.args(flags).arg(&recording).stderr(Stdio::null()),
        )?;
        // perf has a row for each address that has no name, so the rows to compare are named ones.
        let mut rows = table
            .lines()
            .filter(|line| line.contains('%') && !line.contains("0x"));
        let share = rows
            .next()
            .and_then(|row| row.split('%').next())
            .context("no row")?;
        Ok(Work {
            items: 1,
            checksum: share.trim().replace('.', "").parse()?,
        })
    };
    Contest::new("run", scale.pick(7, 1))
        .clock(Clock::Wall)
        .goal(Goal::TimesPeer(1.5))
        .enter(Role::Ours, "perfev report --no-children", |watch| {
            turn(watch, &perfev)
        })
        .enter(Role::Peer, "perf report --no-children", |watch| {
            turn(watch, Path::new("perf"))
        })
        .run()
}

/// The recorder and the compiler together, with each way to keep stacks. The names give the size of
/// the file for each sample, and the losses.
///
/// # Errors
///
/// If g++ is missing.
pub fn while_recording(scale: Scale) -> Result<Row> {
    let (perfev, dir) = (inputs::perfev(scale)?, tempfile::tempdir()?);
    let methods = [(Role::Ours, "unwind,16384"), (Role::Extra, "dwarf,16384")];
    let mut contest = Contest::new("run", scale.pick(2, 1));
    for (role, method) in methods {
        let (perfev, dir) = (&perfev, dir.path());
        contest = contest.enter(role, method, move |watch| {
            let _ = fs::remove_file(dir.join(method));
            let mut record = Command::new(perfev);
            record.args(["record", "-q", "-N", "--call-graph", method, "-o", method]);
            compile(&mut record, dir, scale)?;
            watch.run(&mut record)?;
            Ok(Work {
                items: 1,
                checksum: 0,
            })
        });
    }
    let mut row = contest.run()?;
    let mut sizes = Vec::new();
    for (figure, (_, method)) in row.figures.iter_mut().zip(methods) {
        let path = dir.path().join(method);
        let (mut reader, mut samples, mut lost) =
            (Reader::open(&path)?.with_order(Order::File), 0, 0);
        while let Some(entry) = reader.next_entry()? {
            match entry.record() {
                Record::Sample(_) => samples += 1,
                Record::Lost(record) => lost += record.count(),
                _ => {}
            }
        }
        ensure!(samples > 0, "nothing was sampled");
        let size = path.metadata()?.len() / samples;
        figure.name += &format!(", {size} B/sample, {lost} lost");
        sizes.push(size);
    }
    ensure!(
        scale == Scale::Quick || sizes[0] * 20 <= sizes[1],
        "an unwound sample should take a twentieth of the bytes, but they are {sizes:?}"
    );
    Ok(row)
}
