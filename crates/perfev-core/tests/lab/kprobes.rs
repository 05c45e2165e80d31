use std::fs;

use perfev_core::Scope;
use perfev_testkit::{Need, require};

use crate::support::{call_getppid, counts, getppid_kprobe, open, refusal};

/// The kprobe PMU's `retprobe` term.
const ON_RETURN: u64 = 1;

#[test]
fn entry_and_return_probes_count_each_call() {
    require!(Need::Kprobes);
    let (entries, returns) = (
        open(&getppid_kprobe()),
        open(getppid_kprobe().set_config(ON_RETURN)),
    );
    assert_eq!(counts(&[&entries, &returns], || call_getppid(37)), [37, 37]);
}

#[test]
fn a_cloned_attr_keeps_its_function_after_the_original_is_gone() {
    require!(Need::Kprobes);
    let original = getppid_kprobe();
    let clone = original.clone();
    drop(original);
    assert_eq!(counts(&[&open(&clone)], || call_getppid(37)), [37]);
}

#[test]
fn a_probe_by_address_counts_like_one_by_name() {
    require!(Need::Kprobes);
    let mut attr = getppid_kprobe();
    let suffix = format!(" {}\n", attr.probe().unwrap().to_str().unwrap());
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let line = symbols[..symbols.find(&suffix).unwrap()]
        .rsplit('\n')
        .next()
        .unwrap();
    let address = u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap();

    attr.set_probe(None).set_config2(address);
    assert_eq!(counts(&[&open(&attr)], || call_getppid(37)), [37]);
}

#[test]
fn an_unknown_function_is_refused() {
    require!(Need::Kprobes);
    let mut attr = getppid_kprobe();
    attr.set_probe(Some(c"no_such_function".into()));
    assert_eq!(refusal(&attr, Scope::this_thread()), Some(libc::ENOENT));
}
