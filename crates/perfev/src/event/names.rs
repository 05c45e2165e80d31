//! perf's and libpfm's spellings of the generic events.

use super::text::{hex, strip_prefix};
use super::{Cache, CacheId, CacheOp, CacheResult, Event, Hardware, Raw, Software};

pub(crate) const DURATION_TIME: &str = "duration_time";

/// For each of [`Hardware::ALL`], the end of its `PERF_COUNT_HW_` name and then perf's aliases.
pub(crate) const HARDWARE: [&[&str]; Hardware::ALL.len()] = [
    &["CPU_CYCLES", "cpu-cycles"],
    &["INSTRUCTIONS"],
    &["CACHE_REFERENCES"],
    &["CACHE_MISSES"],
    &["BRANCH_INSTRUCTIONS", "branch-instructions"],
    &["BRANCH_MISSES"],
    &["BUS_CYCLES"],
    &["STALLED_CYCLES_FRONTEND", "idle-cycles-frontend"],
    &["STALLED_CYCLES_BACKEND", "idle-cycles-backend"],
    &["REF_CPU_CYCLES"],
];

/// The same for [`Software::ALL`] and `PERF_COUNT_SW_`.
pub(crate) const SOFTWARE: [&[&str]; Software::ALL.len()] = [
    &["CPU_CLOCK"],
    &["TASK_CLOCK"],
    &["PAGE_FAULTS", "faults"],
    &["CONTEXT_SWITCHES", "cs"],
    &["CPU_MIGRATIONS", "migrations"],
    &["PAGE_FAULTS_MIN"],
    &["PAGE_FAULTS_MAJ"],
    &["ALIGNMENT_FAULTS"],
    &["EMULATION_FAULTS"],
    &["DUMMY"],
    &["BPF_OUTPUT"],
    &["CGROUP_SWITCHES"],
];

/// Spellings by the kernel's number, libpfm's first. perf's "L2" is left out: it means the last
/// level, which is rarely the second.
const CACHES: [&[&str]; 7] = [
    &["L1D", "L1-dcache", "L1-d", "L1-data"],
    &["L1I", "L1-icache", "L1-i", "L1-instruction"],
    &["LL", "LLC"],
    &["DTLB", "d-TLB", "data-TLB"],
    &["ITLB", "i-TLB", "instruction-TLB"],
    &["BPU", "branch", "BTB", "BPC"],
    &["NODE"],
];
const OPERATIONS: [&[&str]; 3] = [
    &["READ", "load", "loads"],
    &["WRITE", "store", "stores"],
    &[
        "PREFETCH",
        "prefetches",
        "speculative-read",
        "speculative-load",
    ],
];
const RESULTS: [&[&str]; 2] = [&["ACCESS", "refs", "reference", "ops"], &["MISS", "misses"]];

const CACHE_PREFIX: &str = "PERF_COUNT_HW_CACHE_";

/// A hardware, software, cache or raw event by a name of one word.
pub(crate) fn generic(word: &str) -> Option<Event> {
    let is_named = |name: Option<&str>, prefix, spellings: &[&str]| {
        let mut names = name.iter().chain(&spellings[1..]);
        names.any(|name| name.eq_ignore_ascii_case(word))
            || strip_prefix(word, prefix).is_some_and(|end| end.eq_ignore_ascii_case(spellings[0]))
    };
    for (&event, spellings) in Hardware::ALL.iter().zip(HARDWARE) {
        if is_named(event.name(), "PERF_COUNT_HW_", spellings) {
            return Some(event.into());
        }
    }
    for (&event, spellings) in Software::ALL.iter().zip(SOFTWARE) {
        if is_named(event.name(), "PERF_COUNT_SW_", spellings) {
            return Some(event.into());
        }
    }
    cache(word, &[])
        .map(|(cache, _)| cache.into())
        .or_else(|| Some(Raw::new(raw_code(word)?).into()))
}

/// The number in `rNNN` or `r0xNNN`.
pub(crate) fn raw_code(word: &str) -> Option<u64> {
    let digits = strip_prefix(word, "r")?;
    hex(strip_prefix(digits, "0x").unwrap_or(digits))
}

/// A cache event, and how many of the `qualifiers` after colons belong to it.
pub(crate) fn cache(word: &str, qualifiers: &[&str]) -> Option<(Cache, usize)> {
    // With no result named, libpfm counts misses and perf counts accesses.
    let (word, separator, default, qualifiers) = match strip_prefix(word, CACHE_PREFIX) {
        Some(rest) => (rest, '.', CacheResult::MISS, qualifiers),
        None => (word, '-', CacheResult::ACCESS, &[][..]),
    };
    let (which, mut rest) = take(word, separator, &CACHES)?;
    let (mut operation, mut result) = (None, None);
    let mut take_next = |text| {
        [
            (&mut operation, &OPERATIONS[..]),
            (&mut result, &RESULTS[..]),
        ]
        .into_iter()
        .filter(|(slot, _)| slot.is_none())
        .find_map(|(slot, table)| {
            let (number, rest) = take(text, separator, table)?;
            *slot = Some(number);
            Some(rest)
        })
    };
    while !rest.is_empty() {
        rest = take_next(rest)?;
    }
    let is_taken = |qualifier: &&&str| !qualifier.contains(separator);
    let used = qualifiers
        .iter()
        .take_while(is_taken)
        .map_while(|qualifier| take_next(qualifier))
        .count();
    let cache = Cache {
        which: CacheId(which),
        operation: operation.map_or(CacheOp::READ, CacheOp),
        result: result.map_or(default, CacheResult),
    };
    Some((cache, used))
}

/// The row of `table` that `text` starts with, and what follows the separator.
fn take<'a>(text: &'a str, separator: char, table: &[&[&str]]) -> Option<(u8, &'a str)> {
    (0..).zip(table).find_map(|(number, spellings)| {
        let rest = |spelling| match strip_prefix(text, spelling)? {
            "" => Some(""),
            rest => rest.strip_prefix(separator).filter(|rest| !rest.is_empty()),
        };
        Some((number, spellings.iter().copied().find_map(rest)?))
    })
}

/// The combinations that some CPU has: instructions are never stored, and so on.
pub(crate) fn caches() -> Vec<Event> {
    let mut events = Vec::new();
    for &which in CacheId::ALL {
        let operations = match which {
            CacheId::L1I => &[CacheOp::READ, CacheOp::PREFETCH],
            CacheId::ITLB | CacheId::BPU => &[CacheOp::READ][..],
            _ => CacheOp::ALL,
        };
        for &operation in operations {
            events.extend(CacheResult::ALL.iter().map(|&result| {
                Event::from(Cache {
                    which,
                    operation,
                    result,
                })
            }));
        }
    }
    events
}

/// The names to choose a suggestion from.
pub(crate) fn all() -> Vec<String> {
    let hardware = Hardware::ALL.iter().filter_map(|event| event.name());
    let software = Software::ALL.iter().filter_map(|event| event.name());
    let mut names: Vec<_> = hardware.chain(software).map(str::to_owned).collect();
    for (prefix, table) in [("HW", &HARDWARE[..]), ("SW", &SOFTWARE[..])] {
        for spellings in table {
            names.push(format!("PERF_COUNT_{prefix}_{}", spellings[0]));
            names.extend(spellings[1..].iter().map(|&alias| alias.to_owned()));
        }
    }
    names.extend(CACHES.map(|spellings| format!("{CACHE_PREFIX}{}", spellings[0])));
    names.extend(caches().iter().map(Event::to_string));
    names.push(DURATION_TIME.to_owned());
    names
}
