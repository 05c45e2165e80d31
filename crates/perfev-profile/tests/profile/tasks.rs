//! Processes, threads and mappings. No binary exists, so frames show module and offset.

use perfev_profile::Options;
use perfev_record::encode::Mapping;
use perfev_testkit::{Isolated, Limit};

use crate::support::{PID, Recording, folded};

fn parent() -> Recording {
    let mut recording = Recording::new(Options::new());
    recording
        .name("parent")
        .map(0x1000, 0x3000, 0x500, "/absent/old");
    recording
}

#[test]
fn a_child_inherits_name_and_mappings_and_then_goes_its_own_way() {
    let mut recording = parent();
    recording
        .task(200, 200)
        .put(|to| to.fork(PID, PID))
        .sample(1, &[0x1010]);
    recording
        .name("child")
        .map(0x1000, 0x1000, 0, "/absent/new")
        .sample(2, &[0x1010]);
    let profile = recording.task(PID, PID).sample(4, &[0x1010]).finish();
    assert_eq!(
        folded(&profile.view(0)),
        ["child;new+0x10 2", "parent;old+0x510 5"]
    );
}

#[test]
fn exec_forgets_the_old_mappings() {
    let mut recording = parent();
    recording
        .sample(1, &[0x1010])
        .put(|to| to.comm(b"next", true))
        .sample(2, &[0x1010]);
    assert_eq!(
        folded(&recording.finish().view(0)),
        ["next;[unknown] 2", "parent;old+0x510 1"]
    );
}

#[test]
fn threads_share_mappings_even_after_their_leader_exits() {
    let mut recording = parent();
    recording
        .task(PID, 101)
        .put(|to| to.fork(PID, PID))
        .name("worker");
    recording
        .task(PID, PID)
        .map(0x8000, 0x1000, 0, "/absent/late")
        .put(|to| to.exit(1, 1));
    let profile = recording
        .task(PID, 101)
        .sample(1, &[0x8001, 0x1010])
        .finish();
    assert_eq!(folded(&profile.view(0)), ["worker;old+0x510;late+0x1 1"]);
}

#[test]
fn remapping_the_middle_keeps_both_ends_and_earlier_samples() {
    let mut recording = parent();
    recording
        .sample(1, &[0x2010])
        .map(0x2000, 0x1000, 0, "/absent/new");
    recording
        .sample(2, &[0x2010])
        .sample(4, &[0x1010])
        .sample(8, &[0x3010]);
    let expected = [
        "parent;new+0x10 2",
        "parent;old+0x1510 1",
        "parent;old+0x2510 8",
        "parent;old+0x510 4",
    ];
    assert_eq!(folded(&recording.finish().view(0)), expected);
}

#[test]
fn a_data_mapping_removes_the_code_under_it() {
    let mut recording = parent();
    recording
        .put(|to| to.mmap2(&Mapping::new(0x1000, 0x1000, 0, b"/absent/data").prot(3)))
        .sample(1, &[0x1010]);
    assert_eq!(folded(&recording.finish().view(0)), ["parent;[unknown] 1"]);
}

#[test]
fn a_reused_process_id_starts_afresh() {
    let mut recording = parent();
    recording.put(|to| to.exit(1, 1)).task(1, 1).name("init");
    let profile = recording
        .task(PID, PID)
        .put(|to| to.fork(1, 1))
        .sample(1, &[0x1010])
        .finish();
    assert_eq!(folded(&profile.view(0)), ["init;[unknown] 1"]);
}

#[test]
fn many_children_of_a_large_process_do_not_each_copy_its_mappings() {
    // Copies would take 16 GB.
    const MANY: u32 = 20_000;
    Isolated::new().limit(Limit::AddressSpace, 2 << 30).run(|| {
        let mut recording = parent();
        for page in 0..u64::from(MANY) {
            recording.map((1 << 30) + page * 0x1000, 0x1000, 0, "/absent/old");
        }
        for child in 200..200 + MANY {
            recording
                .task(child, child)
                .put(|to| to.fork(PID, PID))
                .map(0x8000, 0x1000, 0, "/absent/new");
        }
        let profile = recording.sample(1, &[0x8001, (1 << 30) + 0x5002]).finish();
        assert_eq!(folded(&profile.view(0)), ["parent;old+0x2;new+0x1 1"]);
    });
}

#[test]
fn a_mapping_that_wraps_the_address_space_is_harmless() {
    let mut recording = Recording::new(Options::new());
    recording
        .map(u64::MAX - 0x2000, u64::MAX, u64::MAX, "/absent/top")
        .sample(1, &[u64::MAX - 0x1fff, 1]);
    assert_eq!(
        folded(&recording.finish().view(0)),
        [":100;[unknown];top+0x0 1"]
    );
}
