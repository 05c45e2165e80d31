//! Live records decode to the same values as in the published parsers.

use std::collections::BTreeSet;
use std::fs::File;

use linux_perf_event_reader::{ContextSwitchRecord, EventRecord, Mmap2FileId, TaskWasPreempted};
use perf_event_data::parse::Parser;
use perfev_bench::capture::{Capture, fault_attr, mix_attrs, mix_registers, side_effects};
use perfev_bench::decode::floor::Framed;
use perfev_bench::decode::{event_data, event_reader};
use perfev_bench::faults::Faults;
use perfev_bench::{Scale, WORKLOADS};
use perfev_core::Attr;
use perfev_record::{Endian, RawRecords, ReadFormat, Record, RecordKind, Sample, SampleFlag};
use perfev_testkit::{Need, isolated, require};

/// Calls `check` with each record that the events write and its event's attr, and gives the types.
fn each_record(attrs: &[Attr], mut check: impl FnMut(Record<'_>, &[u8])) -> BTreeSet<RecordKind> {
    let (faults, program) = (
        Faults::new(),
        File::open(std::env::current_exe().unwrap()).unwrap(),
    );
    let capture = Capture::record(attrs, 100_000, || {
        faults.cause(64);
        side_effects(&program)
    });
    let capture = capture.unwrap();
    let layouts = capture.layouts().unwrap();
    let records = RawRecords::new(&capture.bytes, Endian::NATIVE).map(|raw| {
        let (event, record) = layouts.parse(raw.unwrap()).unwrap();
        check(record, &capture.events[event].0);
        record.kind()
    });
    records.collect()
}

/// Every field that a software event can give an ordinary user, but for counter values.
fn rich_attr() -> Attr {
    use SampleFlag as F;
    let mut attr = fault_attr(
        F::all()
            - F::READ
            - F::BRANCH_STACK
            - F::PHYS_ADDR
            - F::AUX
            - F::WEIGHT_STRUCT
            - F::REGS_INTR,
    );
    attr.set_sample_regs_user(mix_attrs()[1].sample_regs_user())
        .set_sample_stack_user(256);
    attr
}

fn head(s: &Sample<'_>) -> [Option<u64>; 9] {
    let wide = |value: Option<u32>| value.map(u64::from);
    [
        s.id(),
        s.ip(),
        wide(s.pid()),
        wide(s.tid()),
        s.time(),
        s.addr(),
        s.stream_id(),
        wide(s.cpu()),
        s.recorded_period(),
    ]
}

#[test]
fn samples_equal_those_of_perf_event_data() {
    require!(Need::PerfEvents);
    for format in [ReadFormat::all(), ReadFormat::all() - ReadFormat::GROUP] {
        let mut attr = rich_attr();
        let fields = attr.sample_type() | (SampleFlag::READ | SampleFlag::REGS_INTR).bits();
        let registers = attr.sample_regs_user();
        attr.set_sample_type(fields)
            .set_read_format(format.bits())
            .set_sample_regs_intr(registers);
        let kinds = each_record(&[attr], |record, attr| {
            let theirs = Parser::new(record.raw().bytes(), event_data::config(attr))
                .parse()
                .unwrap();
            let (Record::Sample(ours), perf_event_data::Record::Sample(s)) = (record, theirs)
            else {
                panic!("not a sample to both: {record}");
            };
            let wide = |value: Option<u32>| value.map(u64::from);
            assert_eq!(
                head(&ours),
                [
                    s.id(),
                    s.ip(),
                    wide(s.pid()),
                    wide(s.tid()),
                    s.time(),
                    s.addr(),
                    s.stream_id(),
                    wide(s.cpu()),
                    s.period()
                ]
            );
            let (read, group) = (ours.read().unwrap(), s.values().unwrap());
            assert_eq!(
                (read.time_enabled(), read.time_running()),
                (group.time_enabled(), group.time_running())
            );
            let values = group
                .entries()
                .map(|entry| (entry.value(), entry.id(), entry.lost()));
            assert!(
                read.iter()
                    .map(|entry| (entry.value(), entry.id(), entry.lost()))
                    .eq(values)
            );
            assert_eq!(
                Vec::from_iter(ours.callchain().unwrap()),
                s.callchain().unwrap()
            );
            assert_eq!(ours.raw_data(), s.raw());
            assert_eq!(
                Vec::from_iter(ours.regs_user().unwrap().values()),
                *s.regs_user().unwrap().regs
            );
            assert_eq!(
                Vec::from_iter(ours.regs_intr().unwrap().values()),
                *s.regs_intr().unwrap().regs
            );
            assert_eq!(ours.stack_user().map(|stack| stack.data()), s.stack_user());
            assert_eq!(ours.weight().map(|weight| weight.value()), s.weight());
            assert_eq!(
                u64::from(ours.data_source().unwrap().operation().bits()),
                s.data_src().unwrap().mem_op().bits()
            );
            assert_eq!(
                [ours.cgroup(), ours.data_page_size(), ours.code_page_size()],
                [s.cgroup(), s.data_page_size(), s.code_page_size()]
            );
            // Known without any parser.
            assert_eq!(
                (
                    ours.pid(),
                    ours.regs_user().unwrap().get(mix_registers()[0])
                ),
                (Some(std::process::id()), ours.ip())
            );
        });
        assert_eq!(kinds, BTreeSet::from([RecordKind::SAMPLE]));
    }
}

/// Counter values are left out, since that crate swaps their two layouts.
#[test]
fn samples_and_side_records_equal_those_of_linux_perf_event_reader() {
    require!(Need::PerfEvents);
    let mut attrs = mix_attrs().to_vec();
    attrs.push(rich_attr());
    let kinds = each_record(&attrs, |record, attr| {
        let framed = Framed::take(&mut record.raw().bytes()).unwrap();
        let raw = event_reader::raw(framed, &event_reader::parse_info(attr).unwrap());
        let unsigned = |id: Option<i32>| id.map(i32::cast_unsigned);
        if let Some(ours) = record.sample_id() {
            let theirs = raw.common_data().unwrap();
            assert_eq!(
                [ours.pid(), ours.tid(), ours.cpu()],
                [unsigned(theirs.pid), unsigned(theirs.tid), theirs.cpu]
            );
            assert_eq!([ours.time(), ours.id()], [theirs.timestamp, theirs.id]);
        }
        match (record, raw.parse().unwrap()) {
            (Record::Sample(ours), EventRecord::Sample(s)) => {
                let [pid, tid, cpu] =
                    [unsigned(s.pid), unsigned(s.tid), s.cpu].map(|n| n.map(u64::from));
                assert_eq!(
                    head(&ours),
                    [
                        s.id,
                        s.ip,
                        pid,
                        tid,
                        s.timestamp,
                        s.addr,
                        s.stream_id,
                        cpu,
                        s.period
                    ]
                );
                let chain = s
                    .callchain
                    .map(|chain| (0..chain.len()).flat_map(|i| chain.get(i)).collect());
                assert_eq!(ours.callchain().map(Vec::from_iter), chain);
                for index in mix_registers() {
                    let theirs = s
                        .user_regs
                        .as_ref()
                        .and_then(|registers| registers.get(index.into()));
                    assert_eq!(
                        ours.regs_user().and_then(|registers| registers.get(index)),
                        theirs
                    );
                }
                let stack = s
                    .user_stack
                    .map(|(bytes, len)| bytes.as_slice()[..len as usize].to_vec());
                assert_eq!(
                    ours.stack_user().map(|stack| stack.data()),
                    stack.as_deref()
                );
            }
            (Record::Mmap(ours), EventRecord::Mmap2(map)) => {
                assert_eq!(
                    [ours.addr(), ours.len(), ours.page_offset()],
                    [map.address, map.length, map.page_offset]
                );
                assert_eq!(
                    (ours.prot(), ours.flags()),
                    (Some(map.protection), Some(map.flags))
                );
                assert_eq!(*ours.filename(), *map.path.as_slice());
                let (inode, Mmap2FileId::InodeAndVersion(id)) =
                    (ours.inode().unwrap(), map.file_id)
                else {
                    panic!("a build id that nobody asked for");
                };
                assert_eq!(
                    (inode.major, inode.minor, inode.number, inode.generation),
                    (id.major, id.minor, id.inode, id.inode_generation)
                );
            }
            (Record::Comm(ours), EventRecord::Comm(comm)) => {
                assert_eq!(
                    (&*ours.name(), ours.is_exec()),
                    (&*comm.name.as_slice(), comm.is_execve)
                );
                assert_eq!(ours.name(), "perfev-bench");
            }
            (Record::Fork(ours), EventRecord::Fork(task)) => {
                let ids = [task.pid, task.ppid, task.tid, task.ptid].map(i32::cast_unsigned);
                assert_eq!(
                    (
                        [ours.pid(), ours.ppid(), ours.tid(), ours.ptid()],
                        ours.time()
                    ),
                    (ids, task.timestamp)
                );
            }
            (Record::Switch(ours), EventRecord::ContextSwitch(switch)) => match switch {
                ContextSwitchRecord::In { .. } => assert!(ours.is_in()),
                ContextSwitchRecord::Out { preempted, .. } => {
                    assert!(ours.is_out());
                    assert_eq!(ours.is_preempted(), preempted == TaskWasPreempted::Yes);
                }
            },
            (ours, theirs) => panic!("{ours} is not {theirs:?}"),
        }
    });
    use RecordKind as K;
    assert_eq!(
        kinds,
        BTreeSet::from([K::SAMPLE, K::MMAP2, K::COMM, K::FORK, K::SWITCH])
    );
}

#[test]
fn the_contenders_of_the_library_rows_agree() {
    require!(Need::PerfEvents);
    // Alone in a process, since a fork by another test would add page faults.
    isolated(|| {
        let prefixes = ["decode-", "drain-", "read-", "open-"];
        for (name, measure) in WORKLOADS {
            if prefixes.iter().any(|prefix| name.starts_with(prefix)) {
                measure(Scale::Quick).unwrap_or_else(|error| panic!("{name}: {error:#}"));
            }
        }
    });
}
