//! Events that sysfs describes.

use std::fs;

use perfev::events::x86::{Msr, MsrId};
use perfev::events::{Dynamic, Event, EventList, Source, available, pmus};
use perfev::{Builder, ErrorKind};
use perfev_testkit::{Need, allowed_cpus, instruction_loop, pin_to_cpu, require};

use crate::{builder, count};

#[test]
fn a_builder_fills_the_fields_of_a_pmu_in_any_directory() {
    let pmu = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("type", "12\n"),
        ("format/event", "config:0-7,32-35\n"),
        ("format/umask", "config:8-15\n"),
        ("events/misses", "event=0x28f,umask=?\n"),
        ("events/misses.scale", "6.103515625e-5\n"),
        ("events/misses.unit", "MiB\n"),
    ] {
        let path = pmu.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut misses = Dynamic::builder(pmu.path()).unwrap();
    misses.event("misses").unwrap();
    assert!(
        misses
            .fields()
            .eq([("event", Some(0x28f)), ("umask", None)])
    );
    assert!(misses.params().eq(["umask"]));
    assert_eq!(misses.build().unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(
        misses.field("umask", 0x100).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        misses.event("hits").unwrap_err().kind(),
        ErrorKind::UnsupportedEvent
    );
    assert_eq!(misses.scale().unwrap(), Some(64.0 / 1024.0 / 1024.0));
    assert_eq!(misses.unit().unwrap().as_deref(), Some("MiB"));

    let builder = Builder::new(misses.field("umask", 4).unwrap().build().unwrap());
    assert_eq!(
        (builder.attr().event_type(), builder.attr().config()),
        (12, 0x2_0000_048f)
    );
}

#[test]
fn the_time_stamp_counter_counts_with_default_options() {
    require!(Need::Pmu("msr"), Need::KernelMode);
    let tsc = Event::from(Msr::new(MsrId::TSC).unwrap());
    assert_eq!("msr/tsc/".parse::<Event>().unwrap(), tsc);
    // No CPU runs a hundred turns of a loop in one tick.
    assert!(count(&Builder::new(tsc), || instruction_loop(100_000)) > 1000);
}

#[test]
fn everything_listed_parses() {
    require!(Need::PerfEvents);
    let catalog = available();
    let has_hardware = catalog
        .events()
        .iter()
        .any(|event| event.source() == Source::Hardware);
    assert_eq!(has_hardware, Need::HardwarePmu.is_met());
    let names: Vec<_> = catalog
        .events()
        .iter()
        .map(|event| event.name().replace('?', "0"))
        .collect();
    assert!(names.iter().any(|name| name == "page-faults"));
    assert_eq!(
        names.join(",").parse::<EventList>().unwrap().len(),
        names.len()
    );
}

/// How many more events a loop of 1,000 more turns causes.
fn per_thousand_turns(text: &str) -> u64 {
    let builder = builder(text);
    let run = |turns| count(&builder, || instruction_loop(turns));
    run(1000);
    run(2000) - run(1000)
}

#[test]
fn every_spelling_of_instructions_counts_them_exactly() {
    require!(Need::ExactInstructions);
    let pmu = &perfev_testkit::core_pmus()[0];
    let code = perfev_testkit::RAW_INSTRUCTIONS;
    let mut spellings = format!(
        "instructions:u PERF_COUNT_HW_INSTRUCTIONS r{code:x} {pmu:.2}*/event={code:#x}/ \
         cpu/instructions/u"
    );
    if Need::ArmPmu.is_met() {
        spellings += " inst_retired cpu/inst_retired/ cpu/instructions/P";
    }
    for text in spellings.split(' ') {
        assert_eq!(per_thousand_turns(text), 2000, "{text}");
    }
}

#[test]
fn an_event_of_one_kind_of_core_counts_there_alone() {
    require!(Need::HybridPmu);
    let cpus_of =
        |pmu: &str| fs::read_to_string(format!("/sys/bus/event_source/devices/{pmu}/cpus"));
    let cores: Vec<_> = pmus()
        .unwrap()
        .into_iter()
        .filter(|pmu| cpus_of(pmu).is_ok())
        .collect();
    // Arm's kernels name it `cpu_cycles`, and x86's take the generic name.
    let cycles = if cfg!(target_arch = "aarch64") {
        "cpu_cycles"
    } else {
        "cycles"
    };
    for cpu in allowed_cpus() {
        pin_to_cpu(cpu);
        assert!(
            count(&builder(&format!("cpu/{cycles}/")), || instruction_loop(
                10_000
            )) > 0
        );
        for pmu in &cores {
            let own: perfev::CpuSet = cpus_of(pmu).unwrap().trim().parse().unwrap();
            let cycles = count(&builder(&format!("{pmu}/{cycles}/")), || {
                instruction_loop(10_000)
            });
            assert_eq!(cycles > 0, own.contains(cpu), "{pmu} on CPU {cpu}");
        }
    }
}
