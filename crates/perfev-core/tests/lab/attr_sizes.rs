//! One binary always sends the newest attr. Older kernels accept it while its tail is zero.

use perfev_core::{Attr, Descriptor, Scope};
use perfev_sys::{
    PERF_ATTR_SIZE_VER6, PERF_ATTR_SIZE_VER7, PERF_ATTR_SIZE_VER8, PERF_ATTR_SIZE_VER10,
};
use perfev_testkit::{Feature, Need, Pages, isolated, require};

use crate::support::{counts, open, user_faults};

/// The errno of a refusal, and the size of attr that the kernel said it knows.
fn refusal_and_size(attr: &Attr) -> (Option<i32>, Option<u32>) {
    let error = Descriptor::open(attr, Scope::this_thread(), None).unwrap_err();
    (error.raw_os_error(), error.kernel_attr_size())
}

#[test]
fn the_newest_attr_counts_on_every_kernel() {
    require!(Need::PerfEvents);
    isolated(|| {
        assert!(user_faults().as_bytes().len() >= PERF_ATTR_SIZE_VER10 as usize);
        let faults = open(&user_faults());
        let faults_of = |pages: Pages| counts(&[&faults], || pages.touch())[0];
        // The first run also faults in this test's own code.
        let [_, none, hundred] = [0, 0, 100].map(|count| faults_of(Pages::new(count)));
        assert_eq!(hundred - none, 100);
    });
}

#[test]
fn a_kernel_before_sig_data_reports_120_bytes() {
    require!(Need::KernelLacks(Feature::Sigtrap));
    let refusal = refusal_and_size(user_faults().set_sig_data(1));
    assert_eq!(refusal, (Some(libc::E2BIG), Some(PERF_ATTR_SIZE_VER6)));
}

#[test]
fn a_kernel_before_config3_reports_128_bytes() {
    require!(
        Need::KernelHas(Feature::Sigtrap),
        Need::KernelLacks(Feature::Config3)
    );
    open(user_faults().set_sig_data(1));
    let refusal = refusal_and_size(user_faults().set_config3(1));
    assert_eq!(refusal, (Some(libc::E2BIG), Some(PERF_ATTR_SIZE_VER7)));
}

#[test]
fn a_kernel_before_config4_reports_136_bytes() {
    require!(
        Need::KernelHas(Feature::Config3),
        Need::KernelLacks(Feature::Config4)
    );
    open(user_faults().set_config3(1));
    let refusal = refusal_and_size(user_faults().set_config4(1));
    assert_eq!(refusal, (Some(libc::E2BIG), Some(PERF_ATTR_SIZE_VER8)));
}

#[test]
fn an_unknown_flag_is_refused_without_a_size() {
    require!(Need::KernelLacks(Feature::DeferredCallchains));
    assert_eq!(
        refusal_and_size(user_faults().set_defer_output(true)),
        (Some(libc::EINVAL), None)
    );
}
