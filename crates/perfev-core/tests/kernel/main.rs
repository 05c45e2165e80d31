//! The public API on the real kernel.
//!
//! A `fork` would make touched pages fault twice, so tests that fork are isolated.

#![cfg(any(target_os = "linux", target_os = "android"))]

mod bpf_program;
mod children;
mod inheriting;
mod ioctls;
mod poller;
mod rings;
mod traits;

use perfev_core::{Attr, Descriptor, Reach, Ring, RingSize, Scope, page_size};
use perfev_sys as sys;
use perfev_testkit::Pages;

/// Disabled. Each fault writes 24 bytes: the header, the address of the code, and that of the data.
fn faults() -> Attr {
    let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
    attr.set_disabled(true)
        .set_exclude_kernel(true)
        .set_exclude_hv(true);
    attr.set_sample_period(1)
        .set_sample_type(sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_ADDR);
    attr
}

fn open(attr: &Attr) -> Descriptor {
    Descriptor::open(attr, Scope::this_thread(), None).unwrap()
}

fn size(pages: usize) -> RingSize {
    RingSize::at_least(pages * page_size()).unwrap()
}

fn ring(attr: &Attr, pages: usize) -> Ring {
    Ring::open(attr, Scope::this_thread(), None, size(pages)).unwrap()
}

fn count(event: &Descriptor) -> u64 {
    let mut words = [0; 4];
    assert!(event.read(&mut words).unwrap() > 0);
    words[0]
}

/// Touches new pages while `event` is enabled.
fn touch(event: &Descriptor, count: usize) -> Pages {
    let pages = Pages::new(count);
    event.enable(Reach::Event).unwrap();
    pages.touch();
    event.disable(Reach::Event).unwrap();
    pages
}

fn word(record: &[u8], index: usize) -> u64 {
    u64::from_ne_bytes(record[8 * index..][..8].try_into().unwrap())
}

fn kind(record: &[u8]) -> u32 {
    u32::from_ne_bytes(*record.first_chunk().unwrap())
}

fn drain(ring: &mut Ring) -> Vec<Vec<u8>> {
    let mut batch = ring.batch();
    batch
        .records()
        .map(|bytes| bytes.unwrap().to_vec())
        .collect()
}

/// The numbers of the pages that these records of [`faults`] name.
fn page_numbers<R: AsRef<[u8]>>(pages: &Pages, records: impl IntoIterator<Item = R>) -> Vec<usize> {
    let samples = records
        .into_iter()
        .filter(|r| kind(r.as_ref()) == sys::PERF_RECORD_SAMPLE);
    samples
        .map(|record| word(record.as_ref(), 2))
        .filter(|address| pages.addresses().contains(address))
        .map(|address| (address - pages.addresses().start) as usize / page_size())
        .collect()
}
