//! `cargo xtask names`: writes the event names that perfev-metrics has built in.
//!
//! It takes names and numbers from libpfm4 by asking it, and none of its prose. The format of the
//! files is described in `crates/perfev-metrics/src/builtin/table.rs`.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use crate::debian::Archive;
use crate::system;

const SUITE: &str = "trixie";
const VERSION: &str = "4.13.0+git99-gc5587f9-1";
const FOLDER: &str = "crates/perfev-metrics/src/builtin/libpfm";

/// Of an offcore response.
const SNOOP_BITS: u64 = 0x7f << 31;

/// libpfm4 has only the PMUs of the architecture that it was built for.
struct Architecture {
    name: &'static str,
    triple: &'static str,
    emulator: &'static str,
    pmus: &'static str,
}

const ARCHITECTURES: [Architecture; 2] = [
    Architecture {
        name: "amd64",
        triple: "x86_64-linux-gnu",
        emulator: "qemu-x86_64",
        pmus: "ix86arch snb snb_ep ivb ivb_ep hsw hsw_ep bdw bdw_ep skl skx clx icl icx spr emr gnr \
               adl_glc adl_grt glm tmt knl knm amd64_fam17h_zen1 amd64_fam17h_zen2 \
               amd64_fam19h_zen3 amd64_fam19h_zen4 amd64_fam1ah_zen5",
    },
    Architecture {
        name: "arm64",
        triple: "aarch64-linux-gnu",
        emulator: "qemu-aarch64",
        pmus: "arm_ac53 arm_ac55 arm_ac57 arm_ac72 arm_ac76 arm_n1 arm_n2 arm_n3 arm_v1 arm_v2 \
               arm_v3 arm_a64fx arm_monaka arm_thunderx2 arm_kunpeng",
    },
];

pub fn run(args: &[String]) -> Result<ExitCode> {
    let is_check = match args {
        [] => false,
        [flag] if flag == "--check" => true,
        _ => bail!("`names` takes only --check"),
    };
    let folder = system::workspace().join(FOLDER);
    fs::create_dir_all(&folder)?;
    let mut stale = Vec::new();
    for architecture in &ARCHITECTURES {
        let directory = obtain(architecture)?;
        for pmu in architecture.pmus.split_whitespace() {
            let libpfm = Libpfm {
                architecture,
                directory: &directory,
                pmu,
            };
            let (path, text) = (folder.join(format!("{pmu}.txt")), libpfm.table()?);
            if !is_check {
                fs::write(path, text)?;
            } else if fs::read_to_string(path).ok() != Some(text) {
                stale.push(pmu);
            }
        }
    }
    ensure!(
        stale.is_empty(),
        "the tables of {} are not libpfm4's; run `cargo xtask names`",
        stale.join(", ")
    );
    Ok(ExitCode::SUCCESS)
}

/// A directory with the program `ask`, linked with the pinned library.
fn obtain(architecture: &Architecture) -> Result<PathBuf> {
    let Architecture { name, triple, .. } = architecture;
    let compiler = format!("{triple}-gcc");
    system::require(&[
        (&compiler, &format!("gcc-{}", triple.replace('_', "-"))),
        (architecture.emulator, "qemu-user"),
    ])?;
    let directory = system::cached(&format!("libpfm4-{VERSION}-{name}"), |directory| {
        Archive::open(directory, SUITE, name)?.unpack(&format!("libpfm4-dev={VERSION}"), directory)
    })?;
    system::output(
        Command::new(compiler)
            .args(["-static", "-Iusr/include", "-o", "ask"])
            .arg(system::workspace().join("xtask/src/names/ask.c"))
            .arg(format!("usr/lib/{triple}/libpfm.a"))
            .current_dir(&directory),
    )?;
    Ok(directory)
}

/// `config` and `config1`.
type Encoding = (u64, u64);

struct Libpfm<'a> {
    architecture: &'a Architecture,
    directory: &'a Path,
    pmu: &'a str,
}

/// An event, and each of its unit masks with that mask's own bits.
struct Listed<'a> {
    name: &'a str,
    masks: Vec<(&'a str, u64)>,
}

impl Listed<'_> {
    fn with(&self, masks: &[&str]) -> String {
        [&[self.name], masks].concat().join(":")
    }

    fn is_offcore(&self) -> bool {
        self.name.starts_with("offcore_response_")
    }
}

impl Libpfm<'_> {
    fn ask(&self, arguments: &[&str]) -> Result<String> {
        system::output(
            Command::new(self.architecture.emulator)
                .arg(self.directory.join("ask"))
                .args(arguments)
                .env("LIBPFM_FORCE_PMU", self.pmu),
        )
    }

    /// Those of the names that libpfm4 accepts.
    fn encode(&self, names: Vec<String>) -> Result<HashMap<String, Encoding>> {
        let file = self.directory.join("questions");
        fs::write(&file, names.join("\n") + "\n")?;
        let answers = self.ask(&["encode", &file.to_string_lossy()])?;
        ensure!(
            answers.lines().count() == names.len(),
            "answers are missing"
        );
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let parse = |line| str::split_once(line, ' ').and_then(|(a, b)| hex(a).zip(hex(b)));
        let answered = names.into_iter().zip(answers.lines());
        Ok(answered
            .filter_map(|(name, line)| Some((name, parse(line)?)))
            .collect())
    }

    fn table(&self) -> Result<String> {
        let listing = self.ask(&["list", self.pmu])?.to_lowercase();
        let mut events = listing.lines().map(listed).collect::<Result<Vec<_>>>()?;
        events.sort_by_key(|event| event.name);
        events.dedup_by_key(|event| event.name);
        ensure!(!events.is_empty(), "libpfm4 has no PMU {}", self.pmu);

        let mut questions = Vec::new();
        for event in &events {
            questions.push(event.with(&[]));
            for (a, _) in &event.masks {
                questions.push(event.with(&[a]));
                questions.extend(event.masks.iter().map(|(b, _)| event.with(&[a, b])));
            }
        }
        let known = self.encode(questions)?;
        let mut text =
            format!("# Written by `cargo xtask names` from libpfm4 {VERSION}. See NOTICE.\n");
        for event in &events {
            text += &line(event, |masks| known.get(&event.with(masks)).copied())?;
        }
        Ok(text)
    }
}

fn listed(line: &str) -> Result<Listed<'_>> {
    let mut words = line.split(' ');
    let name = words.next().unwrap_or_default();
    let masks = words.map(|word| {
        let (mask, code) = word.split_once('=').context("a mask has no code")?;
        Ok((mask, u64::from_str_radix(code, 16)?))
    });
    Ok(Listed {
        name,
        masks: masks.collect::<Result<_>>()?,
    })
}

fn line(event: &Listed<'_>, encoding: impl Fn(&[&str]) -> Option<Encoding>) -> Result<String> {
    let spell = |(config, config1): Encoding| match config1 {
        0 => format!("{config:x}"),
        _ => format!("{config:x}/{config1:x}"),
    };
    let masks = event.masks.iter();
    let masks: Vec<_> = masks
        .filter_map(|&(name, bits)| Some((name, bits, encoding(&[name])?)))
        .collect();
    let bare = encoding(&[]);
    if bare.is_none() && masks.is_empty() {
        return Ok(String::new());
    }
    let partners = |name, alone| {
        let others = masks.iter().filter(move |other| other.2 != alone);
        let encoding = &encoding;
        others.filter_map(move |other| Some((other.2, encoding(&[name, other.0])?)))
    };
    let adds_up = masks
        .iter()
        .all(|&(name, _, a)| partners(name, a).all(|(b, both)| both == (a.0 | b.0, a.1 | b.1)));
    let request = masks.iter().find(|mask| mask.1 == 1).map(|mask| mask.0);

    let mut line = format!("{} {}", event.name, bare.map_or("-".to_owned(), spell));
    for &(name, bits, alone) in &masks {
        write!(line, " {name}={}", spell(alone))?;
        if let Some(request) = request.filter(|_| event.is_offcore()) {
            let response = encoding(&[request, name]).unwrap_or(alone).1 & !0xffff;
            // The listed bits of an alias need not be those that it encodes to.
            let bits = match (bits & 0xffff, bits & SNOOP_BITS) {
                (0, 0) => response & !SNOOP_BITS,
                (0, _) => bits,
                _ => bits & !0xffff | alone.1 & 0xffff,
            };
            write!(line, "~{bits:x}~{response:x}")?;
        } else if adds_up && partners(name, alone).next().is_some() {
            line.push('+');
        }
    }
    Ok(line + "\n")
}
