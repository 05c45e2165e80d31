//! A program with known page faults, and what `script` says of them.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use crate::recordings::Scratch;
use crate::support::succeed;

const FUNCTIONS: [&str; 4] = ["touch", "heavy", "light", "work"];

/// The sum of periods, by event and by the program's own frames, innermost first.
pub type Costs = BTreeMap<(String, String), u64>;

/// A directory with `./faulter` in it.
pub fn with_faulter() -> Scratch {
    let scratch = Scratch::new();
    fs::write(scratch.path("faulter.c"), include_str!("faulter.c")).unwrap();
    let flags = "-O1 -w -pthread -fno-omit-frame-pointer -Wl,-z,now faulter.c -o faulter";
    succeed(
        Command::new("gcc")
            .args(flags.split(' '))
            .current_dir(scratch.path("")),
    );
    scratch
}

/// The samples in `touch`, from what `perf script` or `perfev script` prints by default.
pub fn costs(script: &str) -> Costs {
    let function = |word: &str| {
        let name = word.split('+').next()?;
        FUNCTIONS.into_iter().find(|&known| known == name)
    };
    let mut samples: Vec<(&str, u64, Vec<&str>)> = Vec::new();
    for line in script.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        if !line.starts_with('\t')
            && let Some(time) = words.iter().position(|word| word.ends_with(':'))
        {
            assert_eq!(words[0], "faulter", "{line}");
            let event = words[time + 2].strip_suffix(':').unwrap();
            samples.push((event, words[time + 1].parse().unwrap(), Vec::new()));
        }
        if let Some((_, _, frames)) = samples.last_mut() {
            frames.extend(words.into_iter().filter_map(function));
        }
    }
    let mut costs = Costs::new();
    for (event, period, frames) in samples {
        if frames.first() == Some(&"touch") {
            *costs
                .entry((event.to_owned(), frames.join(";")))
                .or_default() += period;
        }
    }
    costs
}

/// What [`costs`] should give for an event whose stacks have at most this many frames.
pub fn expected(event: &str, frames: usize) -> Costs {
    let mut costs = Costs::new();
    for (caller, faults) in [("heavy", 60), ("light", 20)] {
        let stack = ["touch", caller, "work"][..frames.min(3)].join(";");
        *costs.entry((event.to_owned(), stack)).or_default() += faults;
    }
    costs
}

/// Records `./faulter`, and returns what `perfev script` makes of it.
pub fn record(scratch: &Scratch, arguments: &str) -> Costs {
    scratch.record(scratch.perfev(&format!("record {arguments}")));
    costs(&succeed(&mut scratch.perfev("script")).stdout)
}
