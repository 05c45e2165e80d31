//! Which samples count, for which event, and what tells them apart.

use std::time::Duration;

use perfev_profile::{Moment, Options, Profile, Selection, Split};
use perfev_record::encode::{Mapping, SampleFields};
use perfev_record::{CpuMode, Endian, ReadFormat, ReadValue, SampleFlag};

use crate::support::{PID, Recording, attr, function as f, with_functions};

fn merged(names: &[&str]) -> Vec<(String, u64)> {
    let mut recording = Recording::new(Options::new());
    for (bit, &name) in names.iter().enumerate() {
        let event = recording.profiler.add_event(name);
        recording.event(event).sample(1 << bit, &[1]);
    }
    let profile = recording.finish();
    let views = profile.merged_views().skip(1);
    views
        .map(|view| (view.name().to_owned(), view.weight()))
        .collect()
}

#[test]
fn one_event_on_each_kind_of_core_is_one_view() {
    let names = [
        "cpu_atom/cycles/P",
        "cpu_atom/instructions:u/",
        "cpu_core/cycles/P",
        "cpu_core/instructions:u/",
        "cpu_core/cycles/u",
    ];
    let expected = [
        ("cycles:P", 5),
        ("instructions:u", 10),
        ("cpu_core/cycles/u", 16),
    ];
    assert_eq!(
        merged(&names),
        expected.map(|(name, weight)| (name.to_owned(), weight))
    );
}

#[test]
fn raw_codes_and_repeats_of_one_event_are_not_merged() {
    for names in [
        ["cpu_atom/event=0x3c/", "cpu_core/event=0x3c/"],
        ["cpu_atom/r3c/u", "cpu_core/r3c/u"],
        ["cpu_core/cycles/", "cpu_core/cycles/"],
        ["cpu_core/branches/", "branches"],
        ["faults", "faults"],
    ] {
        assert_eq!(merged(&names).len(), 2, "{names:?}");
    }
}

/// A leader and a member on two CPUs, whose counts have no ids.
fn group_without_ids(fields: SampleFlag) -> Profile {
    let mut recording = Recording::new(Options::new());
    recording.profiler.add_event("page-faults");
    let group = attr(SampleFlag::READ | fields).read_format(ReadFormat::GROUP);
    recording.layout = group.layout(Endian::NATIVE).unwrap();
    for (id, counts) in [(1, [100, 7]), (2, [100, 1]), (1, [200, 9])] {
        let values = counts.map(|count| ReadValue::new(count, None, None));
        let sample = SampleFields::new().period(100).read(0, 0, &values);
        recording.put(|to| to.id(id).sample(&sample));
    }
    recording.finish()
}

#[test]
fn a_groups_counts_without_ids_go_by_position_or_give_a_warning() {
    let weights = |profile: &Profile| {
        profile
            .views()
            .map(|view| view.weight())
            .collect::<Vec<_>>()
    };
    let known = group_without_ids(SampleFlag::IDENTIFIER);
    assert_eq!(
        (weights(&known), known.warnings().len()),
        (vec![300, 10], 0)
    );
    let unknown = group_without_ids(SampleFlag::empty());
    assert_eq!(weights(&unknown), [300, 0]);
    assert!(
        unknown.warnings()[0]
            .to_string()
            .contains("cannot be told apart")
    );
}

#[test]
fn a_selection_keeps_its_times_and_cpus() {
    let after = |nanoseconds| Moment::AfterStart(Duration::from_nanos(nanoseconds));
    for (selection, weight) in [
        (Selection::new(), 15),
        (Selection::new().since(Moment::At(20)), 14),
        (Selection::new().since(after(10)).until(after(20)), 6),
        (Selection::new().cpus([1]).until(Moment::At(39)), 2),
    ] {
        let (mut recording, _root) = with_functions(Options::new(), &["main"]);
        recording.layout = attr(SampleFlag::CPU).layout(Endian::NATIVE).unwrap();
        recording.profiler.select(selection.clone());
        for (time, cpu, period) in [(10, 0, 1), (20, 1, 2), (30, 0, 4), (40, 1, 8)] {
            let sample = SampleFields::new().ip(f(0)).period(period);
            recording.at(time).put(|to| to.cpu(cpu).sample(&sample));
        }
        assert_eq!(recording.finish().view(0).weight(), weight, "{selection:?}");
    }
}

#[test]
fn data_has_the_mapping_of_its_process_its_level_and_its_latency() {
    let mut recording = Recording::new(Options::new());
    let fields = SampleFlag::ADDR | SampleFlag::WEIGHT | SampleFlag::DATA_SRC;
    recording.layout = attr(fields).layout(Endian::NATIVE).unwrap();
    for split in [Split::DataMapping, Split::MemoryLevel, Split::Latency] {
        recording.profiler.split_by(split);
    }
    let table = Mapping::new(0x5000, 0x1000, 0, b"/data/table");
    recording.put(|to| to.cpu_mode(CpuMode::USER).mmap2(&table));
    recording.task(101, 101).put(|to| to.fork(PID, PID));
    // From the kernel's header: an L2 hit as flags, and remote RAM as a number.
    let (l2, remote_ram) = ((0x20 | 0x02) << 5, 0x0d << 33 | 1 << 37 | 0x02 << 5);
    for (address, source, latency) in [
        (0x5008, l2, 10),
        (0x5010, l2, 20),
        (0x9000, remote_ram, 300),
    ] {
        let sample = SampleFields::new().period(1).addr(address).weight(latency);
        recording.put(|to| to.sample(&sample.data_source(source)));
    }
    let profile = recording.finish();
    let rows = (profile.view(0)).group_stacks_by(
        |stack| (stack.data_mapping(), stack.memory_level()),
        |_| Some(()),
    );
    let rows: Vec<_> = rows
        .iter()
        .map(|(key, (), cost)| (*key, cost.mean_latency()))
        .collect();
    assert_eq!(
        rows,
        [
            ((Some("/data/table"), Some("L2 hit")), Some(15.0)),
            ((None, Some("remote RAM hit")), Some(300.0))
        ]
    );
}

#[test]
fn a_repeated_chain_is_looked_up_again_after_a_new_mapping() {
    let mut recording = Recording::new(Options::new());
    recording.name("app");
    for (path, period) in [("/missing/a", 1), ("/missing/b", 10)] {
        recording.map(0x1000, 0x1000, 0, path);
        recording.sample(period, &[0x1010, 0x1020]);
        recording.sample(period, &[0x1010, 0x1020]);
        recording.sample(period, &[0x1010, 0x1030]);
    }
    assert_eq!(
        crate::support::folded(&recording.finish().view(0)),
        [
            "app;a+0x20;a+0x10 2",
            "app;a+0x30;a+0x10 1",
            "app;b+0x20;b+0x10 20",
            "app;b+0x30;b+0x10 10"
        ]
    );
}
