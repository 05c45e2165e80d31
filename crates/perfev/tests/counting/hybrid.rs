//! A thread that runs on two kinds of core.

use perfev::events::{Hardware, Raw, Software};
use perfev::{Builder, ErrorKind, Group, ReadMethod, Reading, Target};
use perfev_testkit::{
    RAW_INSTRUCTIONS, core_pmus, cycles_per_instruction, instruction_loop, pin_to_cpu, require,
};

use crate::support::touch;

/// In the lab, CPUs 0 and 1 are of different kinds.
fn two_million_then_six() {
    pin_to_cpu(0);
    instruction_loop(1_000_000);
    pin_to_cpu(1);
    instruction_loop(3_000_000);
}

/// The emulated Arm's two CPUs share one instruction clock, so each sees a little of the other.
#[track_caller]
fn assert_millions(reading: Reading, millions: u64) {
    let count = reading.exact().unwrap();
    assert!(
        (millions * 1_000_000..millions * 1_000_000 + 400_000).contains(&count),
        "{count}"
    );
}

#[test]
fn instructions_add_up_over_both_kinds_of_core() {
    require!(HybridWithExtendedTypes, ChangeSysctl);
    let instructions = || Builder::new(Hardware::INSTRUCTIONS).enabled(true).clone();
    let counter = instructions().build().unwrap();
    let local = instructions().build_local().unwrap();
    let on_second = instructions()
        .target(Target::this_thread().on([1]))
        .build()
        .unwrap();
    let start = counter.snapshot().unwrap();
    two_million_then_six();
    let end = counter.snapshot().unwrap();

    assert_millions(&end - &start, 8);
    assert_millions(local.reading().unwrap(), 8);
    assert_millions(on_second.reading().unwrap(), 6);
    assert_eq!(local.read_method(), ReadMethod::SystemCall);
    let kinds = end.per_core_kind();
    assert_eq!(kinds.len(), 2);
    for (pmu, millions) in core_pmus().iter().zip([2, 6]) {
        let (_, on_kind) = kinds.iter().find(|(name, _)| name == pmu).unwrap();
        assert_millions(on_kind.since(&start).unwrap(), millions);
    }
}

#[test]
fn a_group_counts_on_both_kinds_and_its_software_members_once() {
    require!(HybridWithExtendedTypes, ChangeSysctl);
    let mut group = Group::new().unwrap();
    let faults = group.add(&Builder::new(Software::PAGE_FAULTS)).unwrap();
    let instructions = group.add(&Builder::new(Hardware::INSTRUCTIONS)).unwrap();
    let cycles = group.add(&Builder::new(Hardware::CPU_CYCLES)).unwrap();
    group.enable().unwrap();
    two_million_then_six();
    assert_millions(instructions.reading().unwrap(), 8);
    let millions = 2 * cycles_per_instruction(0) + 6 * cycles_per_instruction(1);
    assert_millions(cycles.reading().unwrap(), millions);

    for cpu in [0, 1] {
        pin_to_cpu(cpu);
        touch(500);
    }
    crate::support::assert_about(group.read().unwrap()[&faults], 1000);
}

#[test]
fn a_kernel_without_extended_types_refuses_rather_than_counting_one_kind() {
    require!(HybridWithoutExtendedTypes);
    let error = Builder::new(Hardware::INSTRUCTIONS).build().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.reason().contains("kinds of core"),
        "{error}"
    );
}

#[test]
fn a_raw_code_counts_on_both_kinds_on_any_kernel() {
    require!(HybridPmu, ChangeSysctl);
    let counter = Builder::new(Raw::new(RAW_INSTRUCTIONS))
        .enabled(true)
        .build()
        .unwrap();
    two_million_then_six();
    assert_millions(counter.reading().unwrap(), 8);
}

#[test]
fn a_count_stays_exact_whichever_kind_enables_and_whichever_reads() {
    require!(HybridWithExtendedTypes, ChangeSysctl);
    for [enabling, reading] in [[0, 1], [1, 0]] {
        pin_to_cpu(enabling);
        let counter = Builder::new(Hardware::INSTRUCTIONS)
            .enabled(true)
            .build()
            .unwrap();
        pin_to_cpu(reading);
        instruction_loop(1_000_000);
        assert_millions(counter.reading().unwrap(), 2);
    }
}
