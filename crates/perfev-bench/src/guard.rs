//! Guards the decoder's speed without timing it, so that it can run on any loaded machine.
//!
//! The input is encoded rather than sampled, so that it never varies and needs no privilege.

use std::hint::black_box;
use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use perfev_record::encode::{Encoder, Mapping, SampleFields};
use perfev_record::{Context as ChainContext, Layouts, RegisterAbi};

use crate::capture::{Capture, PLAIN, STACKS, fault_attr, mix_attrs};
use crate::decode::ours;
use crate::{Work, allocations};

/// Callgrind's instructions per record on x86-64, in a release build. Lower them after a gain.
const BASELINES: [(&str, f64); 3] = [("plain", 44.0), ("stacks", 136.0), ("mix", 182.0)];

const TOLERANCE: f64 = 1.1;

const SAMPLES: u64 = 10_000;

/// One of the inputs, and its events' layouts.
fn input(name: &str) -> Result<(Layouts, Vec<u8>)> {
    let attrs = match name {
        "plain" => vec![fault_attr(PLAIN)],
        "stacks" => vec![fault_attr(STACKS)],
        "mix" => mix_attrs().to_vec(),
        _ => bail!("no input is called {name:?}"),
    };
    let events = attrs
        .iter()
        .map(|attr| attr.as_bytes().to_vec())
        .zip(1..)
        .collect();
    let layouts = Capture {
        events,
        bytes: Vec::new(),
    }
    .layouts()?;
    let chain: Vec<u64> = [ChainContext::USER.0].into_iter().chain(1..28).collect();
    let mut bytes = Vec::new();
    for n in 0..SAMPLES {
        let fields = SampleFields::new()
            .ip(n)
            .period(1)
            .callchain(&chain[..20 + n as usize % 9])
            .regs_user(RegisterAbi::BITS_64, &[1, 2])
            .stack_user(&[7; 512]);
        for (index, every) in [1, 4, 32].into_iter().enumerate() {
            let Some(layout) = layouts.get(index).filter(|_| n % every == 0) else {
                continue;
            };
            let mut encoder = Encoder::new(layout, &mut bytes);
            encoder.task(10, 11).time(n).id(index as u64 + 1);
            if index < 2 {
                encoder.sample(&fields)?;
            } else {
                encoder.mmap2(&Mapping::new(n, 4096, 0, b"/usr/lib/libexample.so"))?;
                encoder.comm(b"worker", false)?;
                encoder.switch_out(false)?;
            }
        }
    }
    Ok((layouts, bytes))
}

/// The function that callgrind counts, by name.
#[inline(never)]
fn guarded_decode(name: &str, layouts: &Layouts, bytes: &[u8]) -> Result<Work> {
    let first = layouts.get(0).context("no event")?;
    black_box(match name {
        "plain" => ours::samples::<false>(first, bytes),
        "stacks" => ours::samples::<true>(first, bytes),
        _ => ours::mix(layouts, bytes),
    })
}

/// Decodes an input, and gives the number of its records.
///
/// # Errors
///
/// If that allocates.
pub fn decode_without_allocating(name: &str) -> Result<u64> {
    let (layouts, bytes) = input(name)?;
    let before = allocations();
    let work = guarded_decode(black_box(name), black_box(&layouts), black_box(&bytes))?;
    let allocated = allocations() - before;
    ensure!(
        allocated == 0,
        "decoding {name} allocated {allocated} times"
    );
    ensure!(
        work.items >= SAMPLES,
        "decoding {name} found only {} records",
        work.items
    );
    Ok(work.items)
}

pub(crate) fn count_instructions(name: &str) -> Result<u64> {
    let profile = tempfile::NamedTempFile::new()?;
    let output = Command::new("valgrind")
        .args([
            "--tool=callgrind",
            "--toggle-collect=*guarded_decode*",
            "--toggle-collect=*guarded_entries*",
        ])
        .arg(format!("--callgrind-out-file={}", profile.path().display()))
        .arg(std::env::current_exe()?)
        .args(["--guard-child", name])
        .output()
        .context("cannot start valgrind; is it installed?")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let profile = std::fs::read_to_string(profile.path())?;
    let total = profile
        .lines()
        .find_map(|line| line.strip_prefix("summary:"));
    let total = total
        .context("callgrind wrote no summary")?
        .trim()
        .parse()?;
    ensure!(
        total >= SAMPLES,
        "callgrind did not find the guarded function"
    );
    Ok(total)
}

/// Checks every input.
///
/// # Errors
///
/// If decoding allocates, takes over 10% more instructions than its baseline, or cannot be counted.
pub fn run(out: &mut impl Write) -> Result<()> {
    ensure!(
        !cfg!(debug_assertions),
        "the baselines are a release build's; pass --release to cargo"
    );
    let mut slower = Vec::new();
    for (name, baseline) in BASELINES {
        let records = decode_without_allocating(name)?;
        let each = count_instructions(name)? as f64 / records as f64;
        write!(
            out,
            "{name}: no allocation, {each:.1} instructions per record"
        )?;
        if cfg!(target_arch = "x86_64") {
            writeln!(out, " (baseline {baseline})")?;
            slower.extend((each > baseline * TOLERANCE).then_some(name));
        } else {
            writeln!(out, " (not judged: only x86-64 has a baseline)")?;
        }
    }
    ensure!(
        slower.is_empty(),
        "over 10% more instructions than the baseline: {slower:?}"
    );
    Ok(())
}
