//! The values of `record`'s options, spelled as for perf.

use std::time::Duration;

use perfev::{Clock, SampleBranchFlag};
use perfev_recorder::{BinaryCache, CallGraph, Rate};

const MAX_STACK_BYTES: u32 = 65_528;

const BRANCH_KINDS: [(&str, SampleBranchFlag); 20] = [
    ("any", SampleBranchFlag::ANY),
    ("any_call", SampleBranchFlag::ANY_CALL),
    ("any_ret", SampleBranchFlag::ANY_RETURN),
    ("call", SampleBranchFlag::CALL),
    ("ind_call", SampleBranchFlag::IND_CALL),
    ("ind_jmp", SampleBranchFlag::IND_JUMP),
    ("cond", SampleBranchFlag::COND),
    ("stack", SampleBranchFlag::CALL_STACK),
    ("u", SampleBranchFlag::USER),
    ("k", SampleBranchFlag::KERNEL),
    ("hv", SampleBranchFlag::HV),
    ("in_tx", SampleBranchFlag::IN_TX),
    ("no_tx", SampleBranchFlag::NO_TX),
    ("abort_tx", SampleBranchFlag::ABORT_TX),
    ("no_flags", SampleBranchFlag::NO_FLAGS),
    ("no_cycles", SampleBranchFlag::NO_CYCLES),
    ("save_type", SampleBranchFlag::TYPE_SAVE),
    ("hw_index", SampleBranchFlag::HW_INDEX),
    ("priv", SampleBranchFlag::PRIV_SAVE),
    ("counter", SampleBranchFlag::COUNTERS),
];

/// When `--switch-output` begins a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    OnSignal,
    AtBytes(u64),
    Every(Duration),
}

/// The words of a list, whatever their case and the spaces around them.
fn words(text: &str) -> Vec<String> {
    text.split(',')
        .map(|word| word.trim().to_ascii_lowercase())
        .collect()
}

/// A positive number, and the letters after it.
fn with_unit(text: &str) -> Option<(u64, &str)> {
    let text = text.trim();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let count = digits.trim_end().parse().ok().filter(|&count| count > 0)?;
    Some((count, &text[digits.len()..]))
}

fn bytes(count: u64, unit: &str) -> Option<u64> {
    let shift = match unit.to_ascii_uppercase().as_str() {
        "B" => 0,
        "K" | "KB" | "KIB" => 10,
        "M" | "MB" | "MIB" => 20,
        "G" | "GB" | "GIB" => 30,
        _ => return None,
    };
    count.checked_mul(1 << shift)
}

pub fn frequency(text: &str) -> Result<Rate, &'static str> {
    match text.trim().parse() {
        Ok(hertz @ 1..) => Ok(Rate::Hertz(hertz)),
        _ if words(text) == ["max"] => Ok(Rate::Highest),
        _ => Err("give a number of samples a second, or `max`"),
    }
}

pub fn delay(text: &str) -> Result<Duration, &'static str> {
    (text.trim().parse().map(Duration::from_millis)).map_err(
        |_| "give one whole number of milliseconds; perf's -1 and ranges are not supported",
    )
}

pub fn call_graph(text: &str) -> Result<CallGraph, &'static str> {
    let words = words(text);
    match (words[0].as_str(), &words[1..]) {
        ("fp", []) => Ok(CallGraph::FRAME_POINTERS),
        ("fp", [frames]) => match frames.parse() {
            Ok(frames @ 1..) => Ok(CallGraph::FramePointers(Some(frames))),
            _ => Err("the number of frames is from 1 to 65535"),
        },
        ("dwarf", []) => Ok(CallGraph::DWARF),
        ("dwarf", [bytes]) => stack_bytes(bytes).map(CallGraph::Dwarf),
        ("unwind", []) => Ok(CallGraph::UNWOUND),
        ("unwind", [bytes]) => stack_bytes(bytes).map(CallGraph::Unwound),
        ("lbr", []) => Ok(CallGraph::Lbr),
        _ => Err("choose fp, fp,FRAMES, dwarf, dwarf,BYTES, unwind, unwind,BYTES or lbr"),
    }
}

fn stack_bytes(text: &str) -> Result<u32, &'static str> {
    match text.parse::<u32>() {
        Ok(bytes @ 1..=MAX_STACK_BYTES) => Ok(bytes.next_multiple_of(8)),
        _ => Err("the stack size is from 1 to 65528 bytes"),
    }
}

pub fn branch_kinds(text: &str) -> Result<SampleBranchFlag, String> {
    let kind = |word: &String| Some(BRANCH_KINDS.iter().find(|(name, _)| name == word)?.1);
    let words = words(text);
    let kinds: Option<SampleBranchFlag> = words
        .iter()
        .filter(|word| !word.is_empty())
        .map(kind)
        .collect();
    kinds.filter(|kinds| !kinds.is_empty()).ok_or_else(|| {
        format!(
            "choose among {}",
            BRANCH_KINDS.map(|(name, _)| name).join(", ")
        )
    })
}

pub fn clock(text: &str) -> Result<Clock, &'static str> {
    let name = text.trim().to_ascii_lowercase();
    Ok(match name.strip_prefix("clock_").unwrap_or(&name) {
        "monotonic" | "mono" => Clock::MONOTONIC,
        "monotonic_raw" | "raw" => Clock::MONOTONIC_RAW,
        "realtime" | "real" => Clock::REALTIME,
        "boottime" | "boot" => Clock::BOOTTIME,
        "tai" => Clock::TAI,
        number => Clock::new(number.parse().map_err(
            |_| "choose monotonic, monotonic_raw, realtime, boottime, tai or a clock's number",
        )?),
    })
}

/// As in perf, `m` is for minutes and `M` for megabytes.
pub fn switch(text: &str) -> Result<Switch, &'static str> {
    let parse = |(count, unit): (u64, &str)| {
        let seconds = match unit {
            "s" | "S" => 1,
            "m" | "min" => 60,
            "h" | "H" => 3600,
            "d" | "D" => 86_400,
            _ => return bytes(count, unit).map(Switch::AtBytes),
        };
        Some(Switch::Every(Duration::from_secs(
            count.checked_mul(seconds)?,
        )))
    };
    (with_unit(text).and_then(parse))
        .or((words(text) == ["signal"]).then_some(Switch::OnSignal))
        .ok_or("give signal, a size in B, K, M or G, or a time in s, m, h or d")
}

/// A number of pages, or of bytes if it has a unit.
pub fn ring_bytes(text: &str) -> Result<usize, &'static str> {
    let size = with_unit(text).and_then(|(count, unit)| match unit {
        "" => count.checked_mul(page_size() as u64),
        _ => bytes(count, unit),
    });
    size.and_then(|size| size.try_into().ok())
        .ok_or("give a number of pages, or a size such as 512K or 8M")
}

/// The user's cache of binaries, as the environment sets it up.
pub fn cache() -> Result<Option<BinaryCache>, &'static str> {
    let cache = BinaryCache::of_user();
    let size = std::env::var_os("PERFEV_CACHE_SIZE").unwrap_or_default();
    match size.to_string_lossy().trim() {
        "" => Ok(cache),
        "0" => Ok(None),
        size => with_unit(size)
            .and_then(|(count, unit)| bytes(count, unit))
            .map(|limit| cache.map(|cache| cache.limit(limit)))
            .ok_or("set PERFEV_CACHE_SIZE to a size such as 500M or 8G, or to 0 for no cache"),
    }
}

fn page_size() -> usize {
    #[cfg(unix)]
    return rustix::param::page_size();
    #[cfg(not(unix))]
    4096
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_pages_unless_they_have_a_unit() {
        assert_eq!(ring_bytes("16"), Ok(16 * page_size()));
        assert_eq!(ring_bytes("8m"), Ok(8 << 20));
        for bad in ["", "0", "K", "1T", "-1", "1é", "99999999999999999G"] {
            assert!(ring_bytes(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_stack_size_is_rounded_up_to_words() {
        assert_eq!(call_graph("DWARF, 1001"), Ok(CallGraph::Dwarf(1008)));
        for bad in ["", "lbr,8", "dwarf,", "dwarf,0", "dwarf,65529", "fp,0"] {
            assert!(call_graph(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_small_m_is_for_minutes_and_a_capital_for_megabytes() {
        assert_eq!(switch("2m"), Ok(Switch::Every(Duration::from_secs(120))));
        assert_eq!(switch("2M"), Ok(Switch::AtBytes(2 << 20)));
        assert_eq!(switch("2 mb"), switch("2M"));
        for bad in ["", "5", "0s", "5ms", "1.5h", "99999999999999999d"] {
            assert!(switch(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn names_are_taken_in_any_case() {
        assert_eq!(clock("CLOCK_MONOTONIC_RAW"), clock("4"));
        assert_eq!(
            branch_kinds("Any_Call, u,"),
            Ok(SampleBranchFlag::ANY_CALL | SampleBranchFlag::USER)
        );
        assert!(branch_kinds(",").is_err() && branch_kinds("any,calls").is_err());
    }
}
