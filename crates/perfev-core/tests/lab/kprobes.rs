use std::fs;

use perfev_core::{Descriptor, Scope};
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

fn address_of_getppid() -> u64 {
    let attr = getppid_kprobe();
    let suffix = format!(" {}\n", attr.probe().unwrap().to_str().unwrap());
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let line = symbols[..symbols.find(&suffix).unwrap()]
        .rsplit('\n')
        .next()
        .unwrap();
    u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
}

#[test]
fn a_probe_by_address_counts_like_one_by_name() {
    require!(Need::Kprobes);
    let mut attr = getppid_kprobe();
    attr.set_probe(None).set_config2(address_of_getppid());
    assert_eq!(counts(&[&open(&attr)], || call_getppid(37)), [37]);
}

#[test]
fn an_unknown_function_is_refused() {
    require!(Need::Kprobes);
    let mut attr = getppid_kprobe();
    attr.set_probe(Some(c"no_such_function".into()));
    assert_eq!(refusal(&attr, Scope::this_thread()), Some(libc::ENOENT));
}

#[test]
fn a_defined_probe_counts_in_threads_and_a_plain_one_is_not_inherited() {
    require!(Need::Kprobes);
    let mut by_address = getppid_kprobe();
    by_address.set_probe(None).set_config2(address_of_getppid());
    let on_return = getppid_kprobe().set_config(ON_RETURN).clone();
    for mut attr in [getppid_kprobe(), on_return, by_address] {
        attr.set_inherit(true);
        let error = Descriptor::open(&attr, Scope::this_thread(), None).unwrap_err();
        assert!(error.to_string().contains("fork"), "{error}");
        let event = open(attr.define_probe().unwrap());
        let in_a_thread = || std::thread::spawn(|| call_getppid(37)).join().unwrap();
        assert_eq!(counts(&[&event], in_a_thread), [37], "{attr:?}");
    }
}

#[test]
fn a_function_s_name_is_never_read_as_more_of_a_definition() {
    require!(Need::Kprobes);
    for name in [c"no_such_function", c"vfs_read\np:other vfs_write", c"0x10"] {
        let mut attr = getppid_kprobe();
        let error = attr.set_probe(Some(name.into())).define_probe();
        let errno = error.unwrap_err().raw_os_error();
        assert!(
            matches!(errno, Some(libc::ENOENT | libc::EINVAL)),
            "{name:?}"
        );
    }
}
