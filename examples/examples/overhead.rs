//! How many instructions perfev itself adds to a count. It needs a hardware PMU, and `--release`.
//!
//! With `--json` it prints a line for each figure, as `cargo xtask bench` does.

use std::hint::black_box;

use perfev::events::Hardware;
use perfev::{Builder, Group, ReadMethod, Result};

/// The most instructions that enabling and disabling may add, and that a read may take.
const GOALS: [u64; 2] = if cfg!(target_arch = "x86_64") {
    [45, 40]
} else {
    [100, 60]
};

/// The least of many tries, since an interrupt can only add.
fn least(mut measure: impl FnMut() -> Result<u64>) -> Result<u64> {
    (0..100).try_fold(u64::MAX, |least, _| Ok(least.min(measure()?)))
}

fn report(row: &str, instructions: u64, goal: u64) {
    let (met, goal) = (instructions <= goal, format!("at most {goal} instructions"));
    if std::env::args().any(|argument| argument == "--json") {
        println!(
            r#"{{"row":"{row}","goals":[{{"goal":"{goal}","value":{instructions},"met":{met}}}]}}"#
        );
    } else {
        println!(
            "{row}: user instructions\n  {:<8}{goal}: {instructions}\n",
            if met { "met" } else { "MISSED" }
        );
    }
}

fn main() -> Result<()> {
    let instructions = Builder::new(Hardware::INSTRUCTIONS);

    let mut counter = instructions.build()?;
    let around_nothing = least(|| {
        counter.reset()?;
        counter.enable()?;
        counter.disable()?;
        counter.read()
    })?;
    report("enable-disable-counter", around_nothing, GOALS[0]);

    let mut group = Group::new()?;
    let member = group.add(&instructions)?;
    let around_nothing = least(|| {
        group.reset()?;
        group.enable()?;
        group.disable()?;
        member.read()
    })?;
    report("enable-disable-group", around_nothing, GOALS[0]);

    let local = instructions.clone().enabled(true).build_local()?;
    if local.read_method() != ReadMethod::UserSpace {
        eprintln!("user-space reads are not allowed here; `perfev doctor` says why");
        return Ok(());
    }
    // From one sampling of the counter to the next is one whole read.
    let one_read = least(|| {
        let first = black_box(&local).read()?;
        Ok(black_box(&local).read()? - first)
    })?;
    report("read-user-space", one_read, GOALS[1]);
    Ok(())
}
