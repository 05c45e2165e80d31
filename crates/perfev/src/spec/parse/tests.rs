//! Strings on machines that are described by their sysfs and tracefs.

use std::fs;

use tempfile::TempDir;

use crate::event::{Event, Modes};
use crate::host::{Host, PMU_DIRECTORY};
use crate::spec::{Catalog, Entry, EventList, ParseEventError};
use crate::{Builder, ErrorKind};

/// Each line is a path and the file's text.
const SERVER: &str = "\
PMU/cpu/type 4
PMU/cpu/format/event config:0-7,32-35
PMU/cpu/format/umask config:8-15
PMU/cpu/format/edge config:18
PMU/cpu/format/ldlat config1:0-15
PMU/cpu/format/filter config4:60-63,0
PMU/cpu/format/broken config9:70
PMU/cpu/events/mem-loads event=0xcd,umask=0x1,ldlat=3
PMU/cpu/events/per-core event=0x10,umask=?
PMU/power/type 11
PMU/power/cpumask 0,8
PMU/power/format/event config:0-7
PMU/power/events/energy-pkg event=0x02
PMU/power/events/energy-pkg.scale 2.3283064365386962890625e-10
PMU/power/events/energy-pkg.unit Joules
PMU/uncore_imc_0/type 20
PMU/uncore_imc_0/cpumask 0,8
PMU/uncore_imc_0/events/cas_count_read config=0x304
PMU/uncore_imc_0/events/clockticks config=0xff
PMU/uncore_imc_1/type 21
PMU/uncore_imc_1/cpumask 0,8
PMU/uncore_imc_1/events/cas_count_read config=0x304
PMU/uncore_imc_1/events/clockticks config=0xff
PMU/uncore_imc_free_running_0/type 22
PMU/uncore_imc_free_running_0/cpumask 0,8
PMU/uncore_imc_free_running_0/events/clockticks config=0x10ff
PMU/software/type 1
PMU/tracepoint/type 2
PMU/kprobe/type 6
PMU/kprobe/format/retprobe config:0
PMU/uprobe/type 7
PMU/uprobe/format/retprobe config:0
proc/thread-self/mounts debugfs /debug debugfs rw 0 0
debug/tracing/uprobe_events p:probe_bash/readline /bin/bash:0x1234
debug/tracing/events/enable 0
debug/tracing/events/ftrace/bprint/format
debug/tracing/events/probe_bash/readline/id 900
debug/tracing/events/sched/filter none
debug/tracing/events/sched/sched_switch/id 300
debug/tracing/events/sched/sched_wakeup/id 301
debug/tracing/events/syscalls/sys_enter_write/id 600";

const HYBRID: &str = "\
PMU/cpu_atom/type 10
PMU/cpu_atom/cpus 4-7
PMU/cpu_atom/format/event config:0-7
PMU/cpu_atom/events/mem-stores event=0xd0
PMU/cpu_core/type 4
PMU/cpu_core/cpus 0-3
PMU/cpu_core/format/event config:0-7
PMU/cpu_core/format/frontend config1:0-23
PMU/cpu_core/events/mem-stores event=0xcd
PMU/cpu_core/events/branches event=0xc4
PMU/cpu_core/events/read event=0x11
PMU/cpu_core/events/slots event=0x00";

struct Machine(TempDir);

impl Machine {
    fn new(description: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        for line in description.lines() {
            let (path, text) = line.split_once(' ').unwrap_or((line, ""));
            let path = root.path().join(path.replace("PMU", PMU_DIRECTORY));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        Self(root)
    }

    /// Whatever parses must also parse back from how it displays.
    fn parse(&self, text: &str) -> Result<EventList, ParseEventError> {
        let parse = |text: &str| super::list(text, &Host::at(self.0.path()), &mut |_| Ok(None));
        let list = parse(text)?;
        assert_eq!(parse(&list.to_string()).unwrap(), list, "{text}");
        Ok(list)
    }

    fn builder(&self, text: &str) -> Builder {
        let list = self.parse(text).unwrap();
        assert_eq!(list.len(), 1, "{text}");
        list.entries().find_map(Entry::builder).unwrap().clone()
    }

    fn event(&self, text: &str) -> Event {
        self.builder(text).event
    }

    /// The type and config on each PMU.
    fn codes(&self, text: &str) -> Vec<(u32, u64)> {
        let instances = self.event(text).instances;
        let encodings = instances.iter().map(|instance| instance.encoding);
        encodings
            .map(|code| (code.event_type, code.config[0]))
            .collect()
    }
}

#[test]
fn a_field_is_spread_over_its_bit_ranges() {
    let server = Machine::new(SERVER);
    for (text, config) in [
        ("cpu/event=0x28f,umask=0x04/", [0x2_0000_048f, 0, 0, 0, 0]),
        (
            " CPU / Event = 0x28F , umask=4, /",
            [0x2_0000_048f, 0, 0, 0, 0],
        ),
        ("cpu/event=1,edge/", [0x4_0001, 0, 0, 0, 0]),
        ("cpu/filter=0x13/", [0, 0, 0, 0, 0x9000_0000_0000_0001]),
        ("cpu/umask=2,config=0xffff,config3=7/", [0x2ff, 0, 0, 7, 0]),
        ("cpu/r1a8/", [0x1a8, 0, 0, 0, 0]),
        ("cpu/mem-loads/", [0x1cd, 3, 0, 0, 0]),
        ("cpu/ldlat=30,mem-loads/", [0x1cd, 30, 0, 0, 0]),
        ("MEM-LOADS/ldlat=30/u", [0x1cd, 30, 0, 0, 0]),
        ("cpu/per-core,umask=5/", [0x510, 0, 0, 0, 0]),
    ] {
        let encoding = server.event(text).encoding;
        assert_eq!(
            (encoding.event_type, encoding.config),
            (4, config),
            "{text}"
        );
    }
}

#[test]
fn an_uncore_event_has_its_unit_and_cpus_and_excludes_no_mode() {
    let energy = Machine::new(SERVER).builder("energy-pkg");
    let event = &energy.event;
    assert_eq!(event.name(), "power/energy-pkg/");
    assert_eq!(
        (event.scale(), event.unit()),
        (1.0 / 4_294_967_296.0, "Joules")
    );
    assert_eq!(event.instances[0].cpus, Some([0, 8].into()));
    assert!(!energy.attr.exclude_kernel() && !energy.attr.exclude_hv());
}

#[test]
fn one_name_covers_every_instance_of_an_uncore_pmu() {
    let server = Machine::new(SERVER);
    for pmu in ["uncore_imc", "imc", "uncore_imc_*", "imc_[01]"] {
        let text = format!("{pmu}/cas_count_read/");
        assert_eq!(server.codes(&text), [(20, 0x304), (21, 0x304)], "{pmu}");
    }
    assert_eq!(server.codes("cas_count_read"), [(20, 0x304), (21, 0x304)]);
    assert_eq!(server.codes("imc/clockticks/"), [(20, 0xff), (21, 0xff)]);
    assert_eq!(server.codes("uncore_imc_1/clockticks/"), [(21, 0xff)]);
}

#[test]
fn a_wildcard_for_one_of_the_kernels_own_pmus_means_the_same_as_its_name() {
    let server = Machine::new(SERVER);
    for (text, name, modes) in [
        ("s*//", "cpu-clock", Modes::Separate),
        ("softwar?/config=3/", "context-switches", Modes::KernelOnly),
        (
            "[s]*/r2,config1=1/",
            "page-faults/config1=0x1/",
            Modes::Separate,
        ),
        (
            "t*/config=300/",
            "tracepoint/config=0x12c/",
            Modes::KernelOnly,
        ),
    ] {
        let event = server.event(text);
        assert_eq!((event.name(), event.modes()), (name, modes), "{text}");
    }
    let error = server.parse("[st]*//").unwrap_err();
    assert!(error.reason().contains("cannot be added"), "{error}");
}

#[test]
fn a_pattern_brings_no_control_character_into_a_name() {
    let server = Machine::new(SERVER);
    for text in ["*imc_[01\x1b]/clockticks/", "*[01\x07]/nothing/"] {
        let error = server.parse(text).unwrap_err();
        assert!(error.reason().contains("no PMU named"), "{error:?}");
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }
}

#[test]
fn a_standard_spelling_is_not_taken_for_another_event_of_a_pmu() {
    let hybrid = Machine::new(HYBRID);
    assert_eq!(hybrid.event("r0xead").encoding.config[0], 0xead);
    assert_eq!(hybrid.codes("cpu_core/branch-instructions/"), [(4, 0xc4)]);
}

#[test]
fn what_is_repeated_for_each_match_or_member_is_limited() {
    let server = Machine::new(SERVER);
    let named = |length: usize| format!("*:*/name={}/", "n".repeat(length - 10));
    let modified = |count| format!("{{cs,cs}}{}", ":u".repeat(count));
    let with_terms = |count| format!("cs/{}/", "inherit,".repeat(count));
    for (most, beyond, message) in [
        (named(1024), named(1025), "longer than 1024 bytes"),
        (modified(255), modified(256), "more than 255 terms"),
        (with_terms(255), with_terms(256), "more than 255 terms"),
    ] {
        server.parse(&most).unwrap();
        let error = server.parse(&beyond).unwrap_err();
        assert!(error.reason().contains(message), "{error}");
    }
}

#[test]
fn each_kind_of_core_gets_its_own_code() {
    let hybrid = Machine::new(HYBRID);
    assert_eq!(hybrid.codes("mem-stores"), [(10, 0xd0), (4, 0xcd)]);
    assert_eq!(hybrid.codes("read"), [(4, 0x11)]);
    assert_eq!(hybrid.codes("cpu/event=0x3c/"), [(10, 0x3c), (4, 0x3c)]);
    assert_eq!(hybrid.codes("cpu/slots,frontend=1/"), [(4, 0)]);
    assert_eq!(hybrid.codes("cpu_atom/instructions/"), [(0, 10 << 32 | 1)]);
    assert_eq!(Machine::new(SERVER).codes("cpu/instructions/"), [(0, 1)]);
    let error = hybrid.parse("cpu/event=1,frontend=1/").unwrap_err();
    assert!(error.reason().contains("cpu_atom has no field"), "{error}");
}

#[test]
fn tracepoints_are_found_in_debugfs_with_the_mode_that_they_fire_in() {
    let list = Machine::new(SERVER).parse("*:*").unwrap();
    let builders = list.entries().filter_map(Entry::builder);
    let found: Vec<_> = builders
        .map(|b| (b.event.name(), b.attr.config(), b.event.modes()))
        .collect();
    let expected = [
        ("probe_bash:readline", 900, Modes::Separate),
        ("sched:sched_switch", 300, Modes::KernelOnly),
        ("sched:sched_wakeup", 301, Modes::KernelOnly),
        ("syscalls:sys_enter_write", 600, Modes::Separate),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_wildcard_keeps_its_modifiers_and_its_group() {
    let server = Machine::new(SERVER);
    let list = server.parse("SCHED:*:k,{sched:*_w*,sys*:*}").unwrap();
    let names = list
        .groups()
        .iter()
        .map(|group| group.entries().iter().map(Entry::name).collect());
    let expected = [
        &["sched:sched_switch:k"][..],
        &["sched:sched_wakeup:k"],
        &["sched:sched_wakeup", "syscalls:sys_enter_write"],
    ];
    assert_eq!(names.collect::<Vec<Vec<_>>>(), expected);
    let error = server
        .parse(&"*:*,".repeat(EventList::MAX_EVENTS / 4 + 1))
        .unwrap_err();
    assert!(error.reason().contains("more than 16384 events"), "{error}");
}

#[test]
fn a_subsystem_that_cannot_be_listed_fails_a_wildcard() {
    let server = Machine::new(SERVER);
    let events = server.0.path().join("debug/tracing/events");
    fs::write(events.join("file_of_a_newer_kernel"), "").unwrap();
    assert_eq!(server.parse("*:*").unwrap().len(), 4);
    std::os::unix::fs::symlink("looped", events.join("looped")).unwrap();
    let error = server.parse("*:*").unwrap_err();
    assert!(error.reason().contains("events/looped"), "{error}");
}

#[test]
fn probes_carry_their_place() {
    let server = Machine::new(SERVER);
    for (text, event_type, config, place, offset) in [
        ("kprobe:vfs_read+8", 6, 0, Some(c"vfs_read"), 8),
        ("kretprobe:'xfs:xfs_iget':k", 6, 1, Some(c"xfs:xfs_iget"), 0),
        (
            "kprobe:0xffffffff81000000",
            6,
            0,
            None,
            0xffff_ffff_8100_0000,
        ),
        (
            "uprobe:/lib/libc++.so.1:0x40/name=x/u",
            7,
            0,
            Some(c"/lib/libc++.so.1"),
            0x40,
        ),
        (r"uretprobe:'/a b,\'\xff':64", 7, 1, Some(c"/a b,'\xff"), 64),
    ] {
        let attr = server.builder(text).attr;
        let found = (
            attr.event_type(),
            attr.config(),
            attr.probe(),
            attr.config2(),
        );
        assert_eq!(found, (event_type, config, place, offset), "{text}");
        assert_eq!(attr.exclude_kernel(), event_type == 7, "{text}");
    }
}

#[test]
fn mistakes_are_explained_from_what_the_machine_has() {
    use ErrorKind::{InvalidInput, Malformed, UnsupportedEvent};

    let server = Machine::new(SERVER);
    for (text, kind, word, message) in [
        (
            "cpu/evnet=1/",
            InvalidInput,
            "evnet",
            "did you mean `event`?",
        ),
        (
            "cpu/event=0x1000/",
            InvalidInput,
            "event=0x1000",
            "largest value is 0xfff",
        ),
        (
            "cpu/per-core/",
            InvalidInput,
            "cpu/per-core/",
            "add `umask=N`",
        ),
        (
            "cpu/mem-loads,per-core/",
            InvalidInput,
            "per-core",
            "a second event",
        ),
        (
            "cpu/cycles,umask=1/",
            InvalidInput,
            "cpu/cycles,umask=1/",
            "generic event",
        ),
        ("cpu/broken=1/", Malformed, "cpu/broken=1/", "config9:70"),
        (
            "cpu/mem-laods/",
            UnsupportedEvent,
            "mem-laods",
            "did you mean `mem-loads`?",
        ),
        (
            "powr/energy-pkg/",
            UnsupportedEvent,
            "powr",
            "did you mean `power`?",
        ),
        (
            "energy-pgk",
            InvalidInput,
            "energy-pgk",
            "did you mean `energy-pkg`?",
        ),
        ("energy-pkg:z", InvalidInput, "z", "unknown modifier"),
        ("clockticks", InvalidInput, "clockticks", "name the PMU"),
        ("*/config=1/", InvalidInput, "*", "cannot be added"),
        (
            "sched:sched_swicth",
            UnsupportedEvent,
            "sched:sched_swicth",
            "`sched:sched_switch`?",
        ),
        (
            "shed:sched_switch",
            UnsupportedEvent,
            "shed:sched_switch",
            "`sched:sched_switch`?",
        ),
        ("sched:x*", UnsupportedEvent, "sched:x*", "no tracepoint"),
        (
            "sched:sched_switch/config=1/",
            InvalidInput,
            "config",
            "unknown term",
        ),
        (r"kprobe:'a\x00b'", InvalidInput, r"kprobe:'a\x00b'", "NUL"),
    ] {
        let error = server.parse(text).unwrap_err();
        assert_eq!((error.kind(), error.word()), (kind, word), "{error:?}");
        assert!(error.to_string().contains(message), "{error:?}");
    }
}

#[test]
fn a_bare_machine_says_what_it_lacks() {
    let bare = Machine::new("PMU/software/type 1");
    for (text, kind, message) in [
        ("cpu/event=1/", ErrorKind::NoPmu, "no hardware PMU"),
        (
            "sched:sched_switch",
            ErrorKind::Unsupported,
            "mount -t tracefs",
        ),
        ("SCHED:SCHED_SWITCH", ErrorKind::InvalidInput, "tracefs"),
        (
            "kprobe:vfs_read",
            ErrorKind::UnsupportedEvent,
            "CONFIG_KPROBE_EVENTS",
        ),
    ] {
        let error = bare.parse(text).unwrap_err();
        assert_eq!(error.kind(), kind, "{error:?}");
        assert!(error.to_string().contains(message), "{error:?}");
    }
    let catalog = Catalog::of(&Host::at(bare.0.path()), &|_| true);
    let gaps: Vec<_> = catalog.gaps().iter().map(crate::Error::kind).collect();
    assert_eq!(gaps, [ErrorKind::NoPmu, ErrorKind::Unsupported]);
    assert_eq!(catalog.matching("hw").count(), 0);
}

#[test]
fn the_catalog_lists_each_event_once_by_a_name_that_parses() {
    let server = Machine::new(SERVER);
    let catalog = Catalog::of(&Host::at(server.0.path()), &|event| {
        event.name() != "bus-cycles"
    });
    let names = |pattern| {
        catalog
            .matching(pattern)
            .map(|event| event.name())
            .collect::<Vec<_>>()
    };
    let on_pmus = [
        "cpu/mem-loads/",
        "cpu/per-core,umask=?/",
        "power/energy-pkg/",
        "uncore_imc/cas_count_read/",
        "uncore_imc/clockticks/",
        "uncore_imc_free_running_0/clockticks/",
    ];
    assert_eq!(names("pmu"), on_pmus);
    assert_eq!(names("CPU-CYC"), ["cycles"]);
    assert_eq!(names("sched:*ch"), ["sched:sched_switch"]);
    assert_eq!((names("hw").len(), names("cache").len()), (9, 32));
    assert!(catalog.gaps().is_empty());
    for event in catalog.events() {
        server.parse(&event.name().replace('?', "1")).unwrap();
    }
}

#[test]
fn every_pairing_of_a_name_and_its_terms_parses_back_or_is_refused() {
    let names = [
        "cpu",
        "CPU_*",
        "cpu_core",
        "*core",
        "*",
        "s*",
        "t*",
        "u*",
        "k*",
        "?probe",
        "imc",
        "*imc_?",
        "*imc*",
        "power",
        "software",
        "type4",
        "read",
        "r0ead",
        "slots",
        "mem-stores",
        "cycles",
        "sched:*",
        "kprobe:f",
        "mem:8",
    ];
    let terms = [
        "",
        "cycles",
        "PERF_COUNT_HW_BRANCH_INSTRUCTIONS",
        "LLC",
        "read",
        "r0ead",
        "slots",
        "mem-stores,event=1",
        "clockticks",
        "faults",
        "config=2",
        "config1=1,config=3",
        "retprobe",
        "name=cycles",
        "name='cpu//'",
    ];
    for description in [SERVER, HYBRID] {
        let machine = Machine::new(description);
        let texts = names
            .iter()
            .flat_map(|name| terms.map(|terms| format!("{name}/{terms}/")));
        assert!(texts.filter(|text| machine.parse(text).is_ok()).count() > 50);
    }
}

/// `stores` has a code on each kind of core, and `wide` on the large ones alone.
fn parse_with_vendors_names(machine: &Machine, text: &str) -> Result<Builder, ParseEventError> {
    let mut resolve = |name: &str| {
        let parts = match name {
            "stores" => &["cpu_core/config=0x1d0/", "cpu_atom/config=0x2e0/"][..],
            "wide" => &["cpu_core/config=0x3c7/"],
            _ => return Ok(None),
        };
        let parts = parts.iter().map(|part| machine.event(part));
        Ok(Some(Builder::new(Event::sum(parts)?)))
    };
    let list = super::list(text, &Host::at(machine.0.path()), &mut resolve)?;
    Ok(list.entries().find_map(Entry::builder).unwrap().clone())
}

#[test]
fn a_resolver_s_name_has_a_code_for_each_kind_of_core_and_takes_terms() {
    let machine = Machine::new(HYBRID);
    for (text, expected) in [
        ("stores", &[(4, 0x1d0), (10, 0x2e0)][..]),
        ("cpu/stores/", &[(4, 0x1d0), (10, 0x2e0)]),
        ("cpu_atom/stores/u", &[(10, 0x2e0)]),
        ("cpu/event=5,stores/", &[(4, 0x105), (10, 0x205)]),
        ("stores/event=5/", &[(4, 0x105), (10, 0x205)]),
        ("cpu/wide/", &[(4, 0x3c7)]),
    ] {
        let instances = parse_with_vendors_names(&machine, text)
            .unwrap()
            .event
            .instances;
        let codes = instances
            .iter()
            .map(|it| (it.encoding.event_type, it.encoding.config[0]));
        let mut codes: Vec<_> = codes.collect();
        codes.sort_unstable();
        assert_eq!(codes, expected, "{text}");
    }
    let error = parse_with_vendors_names(&machine, "cpu_atom/wide/").unwrap_err();
    assert_eq!(error.reason(), "the PMU cpu_atom has no event `wide`");
}

#[test]
fn a_resolver_s_name_takes_every_modifier() {
    let machine = Machine::new(HYBRID);
    let attr = |text| parse_with_vendors_names(&machine, text).unwrap().attr;
    assert!(attr("stores:D").pinned() && attr("stores:u:De").exclusive());
    assert!(attr("stores:kP").exclude_user() && attr("stores:kG").exclude_host());
}

#[test]
fn only_like_events_of_different_pmus_add_up() {
    let machine = Machine::new(SERVER);
    for parts in [
        &[][..],
        &["uncore_imc_0/clockticks/", "uncore_imc_0/cas_count_read/"],
        &["uncore_imc_0/clockticks/", "power/energy-pkg/"],
        &["uncore_imc_0/clockticks/", "cpu/mem-loads/"],
        &["page-faults", "cs"],
    ] {
        let sum = Event::sum(parts.iter().map(|part| machine.event(part)));
        assert_eq!(sum.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
