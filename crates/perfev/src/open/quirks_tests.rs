//! Drivers that the lab cannot run, as machines that follow the rules in their source.

use libc::{EINVAL, ENOENT, EOPNOTSUPP};
use perfev_core::Attr;
use perfev_sys::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE};

use crate::host::Scope;
use crate::host::described::{Call, Gain};
use crate::host::script::{Script, machine};
use crate::{Builder, Caveat, CounterSet, Counts, ErrorKind, Result, Target};

type Files<'a> = &'a [(&'a str, &'a str)];
type Driver = fn(&Attr, Scope<'_>, &[Attr]) -> Option<i32>;

const ONLINE: &str = "sys/devices/system/cpu/online";

/// Each event counts the low half of its `config`, plus one, whenever its group is touched.
fn on<T>(files: Files<'_>, driver: Driver, test: impl FnOnce() -> T) -> T {
    let root = machine(&[&[(ONLINE, "0-1")], files].concat());
    Script::at(root.path())
        .refusing(move |call| match call {
            Call::Open(attr, scope, group) if attr.event_type() != PERF_TYPE_SOFTWARE => {
                driver(attr, scope, group)
            }
            _ => None,
        })
        .counting(|attr, _| Gain {
            count: (attr.config() & 0xffff_ffff) + 1,
            enabled: 100,
            running: 100,
        })
        .run(test)
}

fn measure(events: &str, target: &Target) -> Result<Counts> {
    Ok(CounterSet::open(&events.parse()?, target)?
        .measure(|| ())?
        .1)
}

fn own(events: &str) -> Result<Counts> {
    measure(events, &Target::this_thread())
}

fn builder(text: &str) -> Builder {
    text.parse().unwrap()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
}

/// `m1_pmu_set_event_filter`, and `mediated_pmu_account_event`.
const HOST_ONLY: Driver = |attr, _, _| (!attr.exclude_guest()).then_some(EOPNOTSUPP);

#[test]
fn a_pmu_that_cannot_count_guests_is_asked_not_to() {
    on(&[("PMU/cpu/type", "4")], HOST_ONLY, || {
        assert!(builder("cycles").build().unwrap().attr().exclude_guest());
        let counts = own("{faults,cycles,r5},branches").unwrap();
        assert_eq!(counts["r5"].exact().unwrap(), 6);
        let mut group = crate::Group::new().unwrap();
        group.enable().unwrap();
        assert!(group.add(&builder("r5")).unwrap().attr().exclude_guest());

        assert_says(builder("cycles:G").build(), "cannot count in guests");
        assert_eq!(crate::spec::available().matching("ref-cycles").count(), 1);
    });
}

const IBS: Files<'static> = &[
    ("PMU/cpu/type", "4"),
    ("PMU/ibs_op/type", "11"),
    ("PMU/ibs_op/format/swfilt", "config2:0"),
];

/// `forward_event_to_ibs` and `perf_ibs_init`.
fn amd(attr: &Attr, has_swfilt: bool) -> Option<i32> {
    let is_cycles = (attr.event_type(), attr.config()) == (PERF_TYPE_HARDWARE, 0);
    let excludes = attr.exclude_user() || attr.exclude_kernel() || attr.exclude_hv();
    match attr.precise_ip() {
        0 if attr.event_type() != 11 => None,
        3 => Some(EOPNOTSUPP),
        1 | 2 if !is_cycles => Some(ENOENT),
        _ if excludes && !(has_swfilt && attr.config2() == 1) => Some(EINVAL),
        _ => (attr.sample_period() == 0).then_some(EINVAL),
    }
}

fn sampling(text: &str) -> Result<crate::Counter> {
    builder(text).sample_period(100_000).build()
}

fn precision(text: &str) -> (u8, Vec<Caveat>) {
    let counter = sampling(text).unwrap();
    (counter.attr().precise_ip(), counter.caveats())
}

#[test]
fn ibs_filters_modes_in_software() {
    on(
        IBS,
        |attr, _, _| amd(attr, true),
        || {
            assert_eq!(precision("cycles:P"), (2, vec![]));
            assert_eq!(precision("cycles:upp"), (2, vec![]));
            assert_eq!(precision("instructions:P"), (0, vec![]));
            assert_eq!(sampling("ibs_op//u").unwrap().attr().config2(), 1);
            assert_says(sampling("instructions:pP"), "does not support precise_ip");
            assert_says(builder("cycles:p").build(), "only counts");
            own("cycles:P").unwrap();
        },
    );
}

#[test]
fn an_older_ibs_is_precise_only_in_every_mode_and_says_so() {
    on(
        &IBS[..2],
        |attr, _, _| amd(attr, false),
        || {
            assert_eq!(precision("cycles:ukhP"), (2, vec![]));
            assert_eq!(
                precision("cycles:P"),
                (0, vec![Caveat::PrecisionNeedsAllModes])
            );
            assert_says(sampling("cycles:upp"), "cannot leave out a mode");
            assert_says(sampling("ibs_op//u"), "cannot leave out a mode");
        },
    );
}

#[test]
fn parsing_opens_nothing() {
    let driver: Driver = |attr, _, _| panic!("{attr:?} was opened");
    let list: crate::spec::EventList = on(IBS, driver, || "{cycles,r5}:P".parse().unwrap());
    assert_eq!(list.to_string(), "{cycles,r5}:P");
}

/// `rapl_pmu_event_init` counts a whole package, and a `cpumask` names one CPU of each.
#[test]
fn each_chosen_cpu_s_package_or_core_is_counted_once() {
    let topology = Vec::from_iter((0..8).flat_map(|cpu| {
        let path = |file| format!("sys/devices/system/cpu/cpu{cpu}/topology/{file}_list");
        let range = |len: u32| format!("{}-{}", cpu / len * len, cpu / len * len + len - 1);
        [
            (path("thread_siblings"), range(2)),
            (path("core_siblings"), range(4)),
        ]
    }));
    let mut files = vec![
        (ONLINE, "0-7"),
        ("PMU/power/type", "20"),
        ("PMU/power/cpumask", "0,4"),
        ("PMU/cstate_core/type", "21"),
        ("PMU/cstate_core/cpumask", "0,2,4,6"),
    ];
    files.extend(topology.iter().map(|(path, text)| (&**path, &**text)));
    on(
        &files,
        |_, _, _| None,
        || {
            for (pmu, chosen, expected) in [
                ("power", &[1][..], &[0][..]),
                ("power", &[0, 1, 3], &[0]),
                ("power", &[0, 7], &[0, 4]),
                ("cstate_core", &[1, 6, 7], &[0, 6]),
            ] {
                let target = Target::system().on(crate::CpuSet::from_iter(chosen.iter().copied()));
                let counts = measure(&format!("{pmu}//"), &target).unwrap();
                let cpus = counts.per_cpu().unwrap().into_iter().map(|(cpu, _)| cpu);
                assert_eq!(Vec::from_iter(cpus), expected, "{pmu} on {chosen:?}");
            }
        },
    );
}

/// `validate_event` in arm_pmu.c, with two counters.
const ARM: Driver = |attr, _, group| {
    let takes_counter = |attr: &&Attr| {
        attr.event_type() != PERF_TYPE_SOFTWARE && (!attr.disabled() || attr.enable_on_exec())
    };
    (group.iter().chain([attr]).filter(takes_counter).count() > 2).then_some(EINVAL)
};

#[test]
fn a_group_that_is_one_too_large_is_refused_although_its_leader_is_disabled() {
    on(&[], ARM, || {
        own("{r1,r2,faults}").unwrap();
        assert_eq!(
            own("{r1,r2,r3}").unwrap_err().kind(),
            ErrorKind::GroupTooLarge
        );
        assert_eq!(own("{r1,r2,r3}:W").unwrap()["r3"].exact().unwrap(), 4);
        let mut group = builder("r1").build_group().unwrap();
        group.add(&builder("r2")).unwrap();
        assert_says(group.add(&builder("r3")), "too large");
    });
}

/// `intel_pmu_hw_config` asks `perf_allow_cpu`.
#[cfg(target_arch = "x86_64")]
#[test]
fn any_thread_is_refused_for_the_paranoid_level() {
    let driver: Driver = |attr, _, _| (attr.config() & 1 << 21 != 0).then_some(libc::EACCES);
    on(
        &[("proc/sys/kernel/perf_event_paranoid", "2")],
        driver,
        || {
            assert_says(
                own("r20003c"),
                "`any`, which also counts the core's other thread, needs 0",
            );
        },
    );
}

const ALDER_LAKE: Files<'static> = &[
    ("PMU/cpu_core/type", "4"),
    ("PMU/cpu_core/cpus", "0"),
    ("PMU/cpu_core/events/slots", "config=0x400"),
    ("PMU/cpu_core/events/topdown-retiring", "config=0x8000"),
    ("PMU/cpu_core/events/topdown-be-bound", "config=0x8300"),
    ("PMU/cpu_atom/type", "10"),
    ("PMU/cpu_atom/cpus", "1"),
    (
        "PMU/cpu_atom/events/topdown-retiring",
        "config=0xc2\0\0\n\0",
    ),
];

/// `intel_pmu_hw_config`, and `set_ext_hw_attr` for an Atom without misses of its caches.
const HYBRID: Driver = |attr, _, group| {
    let is_slots = |attr: &Attr| (attr.event_type(), attr.config()) == (PERF_TYPE_RAW, 0x400);
    match (attr.event_type(), attr.config()) {
        (PERF_TYPE_HW_CACHE, config) if config >> 32 == 10 && config & 1 << 16 != 0 => Some(ENOENT),
        (PERF_TYPE_RAW, 0x8000..) if !group.first().is_some_and(is_slots) => Some(EINVAL),
        _ => (is_slots(attr) && group.iter().any(is_slots)).then_some(EINVAL),
    }
};

fn shown(events: &str) -> Vec<(String, u64)> {
    let row = |count: &crate::Count| (count.qualified_name().into(), count.exact().unwrap() - 1);
    own(events).unwrap().iter().map(row).collect()
}

#[test]
fn slots_leads_wherever_it_is_written_and_every_count_keeps_its_place() {
    on(ALDER_LAKE, HYBRID, || {
        let expected = [
            ("topdown-be-bound", 0x8300),
            ("r5", 5),
            ("slots", 0x400),
            ("r7", 7),
        ];
        let expected = expected.map(|(name, count)| (format!("cpu_core/{name}/"), count));
        assert_eq!(shown("{topdown-be-bound,r5,slots,r7}"), expected);
        assert_eq!(shown("{topdown-be-bound,r5}"), expected[..2]);
        assert_eq!(shown("topdown-be-bound"), expected[..1]);
        assert_eq!(
            shown("topdown-retiring"),
            [("topdown-retiring".into(), 0x8000 + 0xc3)]
        );
        assert_says(own("{slots:k,topdown-retiring}"), "same modes");
        assert_says(sampling("topdown-retiring"), "cannot sample");
    });
}

#[test]
fn an_event_that_one_kind_lacks_is_labelled_and_never_divided_by_both() {
    on(ALDER_LAKE, HYBRID, || {
        let counts = own("L1-dcache-loads,L1-dcache-load-misses").unwrap();
        let (loads, misses) = (&counts["L1-dcache-loads"], &counts["L1-dcache-load-misses"]);
        assert_eq!(
            (loads.core_kind(), misses.core_kind()),
            (None, Some("cpu_core"))
        );
        assert_eq!(
            (misses.metric(), counts.caveats()),
            (None, &[Caveat::SomeCoresOnly][..])
        );
        assert!(
            counts
                .to_string()
                .contains("cpu_core/L1-dcache-load-misses/")
        );

        let on_core = measure("L1-dcache-load-misses", &Target::this_thread().on([0])).unwrap();
        assert_eq!(on_core.iter().next().unwrap().core_kind(), None);
        let on_atom = measure("L1-dcache-load-misses", &Target::this_thread().on([1]));
        assert_says(on_atom, "only cpu_core can count it, on CPUs 0");
        assert_says(
            own("cpu_atom/L1-dcache-load-misses/"),
            "cpu_atom does not have",
        );
    });
}

#[test]
fn a_raw_code_on_several_kinds_has_a_caveat() {
    on(ALDER_LAKE, HYBRID, || {
        let warns = |events| own(events).unwrap().caveats() == [Caveat::OneCodeForAllCores];
        let events = [
            "r1a8",
            "cpu/config=0x1a8/",
            "cpu_core/r1a8/",
            "topdown-retiring",
        ];
        assert_eq!(events.map(warns), [true, true, false, false]);
    });
}

#[test]
fn a_kind_that_is_offline_is_named_and_not_listed() {
    let files = [ALDER_LAKE, &[(ONLINE, "0"), ("PMU/cpu_atom/cpus", "\n")]].concat();
    on(&files, HYBRID, || {
        assert_says(own("cpu_atom/cycles/"), "every CPU of cpu_atom is offline");
        assert_eq!(shown("L1-dcache-load-misses")[0].0, "L1-dcache-load-misses");
        let catalog = crate::spec::available();
        assert_eq!(catalog.matching("cpu_atom").count(), 0);
        assert!(
            catalog
                .gaps()
                .iter()
                .any(|gap| gap.reason().contains("offline"))
        );
    });
}
