//! Names through the real libpfm4.

use std::thread;

use perfev::events::ParseEventError;
use perfev::{Builder, CounterSet, Target};
use perfev_testkit::{Need, instruction_loop, pin_to_cpu, require};

const LIBPFM: Need = Need::Library("libpfm.so.4");

fn mistake(text: &str) -> ParseEventError {
    perfev_pfm::parse(text).unwrap_err()
}

#[test]
fn generic_spellings_mean_what_they_mean_to_libpfm() {
    // libpfm4 takes `:h` only on some CPUs, so that is left out, and the lab's CPUs try the rest.
    perfev_testkit::also_run_with(Need::HardwarePmu);
    require!(LIBPFM);
    let names = "
        PERF_COUNT_HW_CPU_CYCLES perf_count_hw_instructions PERF_COUNT_HW_CACHE_REFERENCES
        PERF_COUNT_HW_CACHE_MISSES PERF_COUNT_HW_BRANCH_INSTRUCTIONS PERF_COUNT_HW_BRANCH_MISSES
        PERF_COUNT_HW_BUS_CYCLES PERF_COUNT_HW_STALLED_CYCLES_FRONTEND
        PERF_COUNT_HW_STALLED_CYCLES_BACKEND PERF_COUNT_HW_REF_CPU_CYCLES PERF_COUNT_SW_CPU_CLOCK
        PERF_COUNT_SW_TASK_CLOCK PERF_COUNT_SW_PAGE_FAULTS PERF_COUNT_SW_CONTEXT_SWITCHES
        PERF_COUNT_SW_CPU_MIGRATIONS PERF_COUNT_SW_PAGE_FAULTS_MIN PERF_COUNT_SW_PAGE_FAULTS_MAJ
        PERF_COUNT_HW_CACHE_L1D PERF_COUNT_HW_CACHE_L1D:READ:MISS PERF_COUNT_HW_CACHE_L1D:MISS
        PERF_COUNT_HW_CACHE_L1D:WRITE PERF_COUNT_HW_CACHE_L1I:ACCESS:PREFETCH
        PERF_COUNT_HW_CACHE_LL.READ.ACCESS PERF_COUNT_HW_CACHE_DTLB:WRITE:k PERF_COUNT_HW_CACHE_ITLB:ACCESS
        PERF_COUNT_HW_CACHE_BPU PERF_COUNT_HW_CACHE_NODE:PREFETCH perf::PERF_COUNT_HW_CPU_CYCLES
        CPU-CYCLES faults cs task-clock branch-misses L1-dcache-load-misses r00c0 perf_raw::r1a8
        cycles:u:k cycles:k=1:u=0 cycles:u=y cycles:period=1000 cycles:freq=10 cycles:precise=2
        cycles:mg cycles:mh cycles:excl:pinned";
    for name in names.split_whitespace() {
        let ours: Builder = name.parse().unwrap();
        let theirs = perfev_pfm::resolve(name).unwrap().expect(name);
        assert_eq!(ours.attr(), theirs.attr(), "{name}");
    }
}

#[test]
fn threads_may_resolve_at_once() {
    require!(LIBPFM);
    thread::scope(|scope| {
        for code in 1..5u64 {
            scope.spawn(move || {
                for _ in 0..20 {
                    let builder = perfev_pfm::resolve(&format!("r{code:x}")).unwrap().unwrap();
                    assert_eq!(builder.attr().config(), code);
                }
            });
        }
    });
}

#[test]
fn a_name_that_nobody_knows_gets_perfev_s_suggestion() {
    assert_eq!(
        mistake("cycles,page-fualts").suggestion(),
        Some("page-faults")
    );
    assert!(perfev_pfm::resolve("cycles,junk").unwrap().is_none());
    assert!(perfev_pfm::resolve("cycles\0").unwrap().is_none());
}

#[test]
fn more_unit_masks_than_libpfm_has_room_for_are_refused() {
    require!(LIBPFM);
    let name = format!("PERF_COUNT_HW_CACHE_L1D{}", ":READ".repeat(200));
    let error = perfev_pfm::resolve(&name).unwrap_err();
    assert_eq!(error.kind(), perfev::ErrorKind::InvalidInput);
}

/// libpfm4 is built with the tables of one architecture.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::env;
    use std::process::Command;

    use perfev::ErrorKind;
    use perfev::events::Entry;

    use super::*;

    fn builder(text: &str) -> Builder {
        let list = perfev_pfm::parse(text).unwrap();
        list.entries().find_map(Entry::builder).unwrap().clone()
    }

    /// Runs `body` in a process whose libpfm4 also encodes the events of CPUs that are not present.
    fn with_every_cpu(body: impl FnOnce()) {
        const VARIABLE: &str = "LIBPFM_ENCODE_INACTIVE";
        if env::var_os(VARIABLE).is_some() {
            return body();
        }
        let mut test = Command::new(env::current_exe().unwrap());
        test.args(["--exact", thread::current().name().unwrap()])
            .env(VARIABLE, "1");
        let output = test.output().unwrap();
        let log = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && log.contains("1 passed"), "{log}");
    }

    #[test]
    fn vendors_names_have_their_codes() {
        require!(LIBPFM);
        with_every_cpu(|| {
            for (name, config, config1) in [
                ("skx::INST_RETIRED:ANY_P", 0xc0, 0),
                ("skx::inst_retired.any_p:c=1:i=1", 0x180_00c0, 0),
                ("spr::MEM_LOAD_RETIRED:L3_MISS", 0x20d1, 0),
                ("icl::TOPDOWN:SLOTS", 0x400, 0),
                (
                    "amd64_fam19h_zen3::OP_CACHE_HIT_MISS:OC_MISS",
                    0x2_0000_048f,
                    0,
                ),
                (
                    "skx::OFFCORE_RESPONSE_0:DMND_DATA_RD:ANY_RESPONSE",
                    0x1b7,
                    0x10001,
                ),
            ] {
                let builder = builder(name);
                let attr = builder.attr();
                assert_eq!(
                    (attr.event_type(), attr.config(), attr.config1()),
                    (4, config, config1),
                    "{name}"
                );
                assert_eq!(builder.as_event().name(), name);
            }
        });
    }

    #[test]
    fn modifiers_of_both_spellings_apply() {
        require!(LIBPFM);
        with_every_cpu(|| {
            for (modifiers, in_perfs_spelling) in [
                ("", ""),
                (":k", ":k"),
                (":u:k", ":uk"),
                (":uk", ":uk"),
                (":pp", ":pp"),
                (":mg", ":G"),
                (":period=5:u", "/period=5/u"),
                ("/period=5/kD", "/period=5/kD"),
            ] {
                let list =
                    perfev_pfm::parse(&format!("skx::INST_RETIRED:ANY_P{modifiers}")).unwrap();
                let entry = list.entries().next().unwrap();
                let raw: Builder = format!("rc0{in_perfs_spelling}").parse().unwrap();
                assert_eq!(entry.builder().unwrap().attr(), raw.attr(), "{modifiers}");
                assert_eq!(
                    entry.has_mode_modifier(),
                    modifiers.contains(['u', 'k']),
                    "{modifiers}"
                );
                assert_eq!(list.to_string().parse().as_ref().ok(), Some(&list));
            }
        });
    }

    #[test]
    fn a_wrong_unit_mask_lists_the_right_ones() {
        require!(LIBPFM);
        with_every_cpu(|| {
            for name in [
                "skx::MEM_LOAD_RETIRED",
                "skx::MEM_LOAD_RETIRED:L9_MISS",
                "skx::MEM_LOAD_RETIRED:S",
            ] {
                let error = mistake(name);
                assert_eq!(
                    (error.kind(), error.word()),
                    (ErrorKind::InvalidInput, name)
                );
                assert!(error.hint().unwrap().contains("L3_MISS"), "{error}");
            }
        });
    }

    /// Each `ANY_REQUEST` stands for 13 unit masks.
    #[test]
    fn aliases_count_as_the_unit_masks_that_they_stand_for() {
        require!(LIBPFM);
        with_every_cpu(|| {
            let resolve = |times| {
                let masks = ".any_request".repeat(times);
                perfev_pfm::resolve(&format!("snb::OFFCORE_RESPONSE_0:ANY_RESPONSE{masks}"))
            };
            assert!(resolve(1).unwrap().is_some());
            assert_eq!(resolve(20).unwrap_err().kind(), ErrorKind::InvalidInput);
        });
    }

    #[test]
    fn an_uncore_event_without_its_pmu_is_not_sent_to_the_core() {
        require!(LIBPFM, Need::NoHardwarePmu);
        with_every_cpu(|| {
            let has_power = perfev::events::pmus()
                .unwrap()
                .iter()
                .any(|pmu| pmu == "power");
            let names = ["skx_unc_imc0::UNC_M_CAS_COUNT:RD", "rapl::RAPL_ENERGY_PKG"];
            for name in &names[..if has_power { 1 } else { 2 }] {
                assert_eq!(mistake(name).kind(), ErrorKind::UnsupportedEvent, "{name}");
            }
        });
    }
}

/// The guest's libpfm4 knows both of Alder Lake's kinds of core.
#[test]
fn on_a_hybrid_a_name_counts_on_every_kind_that_has_it() {
    require!(LIBPFM, Need::Guest("alderlake"));
    const LOOPS: u64 = 1_000_000;
    let count = |name: &str| {
        let list = perfev_pfm::parse(name).unwrap();
        let mut set = CounterSet::open(&list, &Target::this_thread()).unwrap();
        let on_each_kind = || {
            for cpu in [0, 1] {
                pin_to_cpu(cpu);
                instruction_loop(LOOPS);
            }
        };
        let (_, counts) = set.measure(on_each_kind).unwrap();
        counts.iter().next().unwrap().reading().unwrap().count()
    };
    for (name, kinds) in [
        ("INST_RETIRED:ANY_P", 2),
        ("INST_RETIRED.ANY_P:uP", 2),
        ("INST_RETIRED.ANY_P:D", 2),
        ("INSTRUCTION_RETIRED", 2),
        ("cpu/inst_retired.any_p/", 2),
        ("cpu_atom/inst_retired.any_p/", 1),
        ("adl_grt::INST_RETIRED:ANY_P", 1),
    ] {
        assert_eq!(count(name) / (2 * LOOPS), kinds, "{name}");
    }
}
