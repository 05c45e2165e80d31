//! The built-in names.

use std::fs;
use std::path::Path;
use std::process::Command;

use perfev::events::Entry;
use perfev::{Builder, ErrorKind};
use perfev_metrics::{Machine, Tables};
use perfev_testkit::{Need, require};

use crate::machines::*;

#[test]
fn each_vendor_s_names_work_in_both_spellings() {
    for (id, name, expected) in [
        (SKYLAKE, "mem_load_retired.l3_miss", (4, 0x20d1, 0)),
        (
            SKYLAKE,
            "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE:SCALAR_SINGLE",
            (4, 0x3c7, 0),
        ),
        (SKYLAKE, "skl::UOPS_ISSUED.ANY:c=1:i=1", (4, 0x0180_010e, 0)),
        (SKYLAKE, "cpu_clk_unhalted.thread", (4, 0x3c, 0)),
        (SKYLAKE, "UNHALTED_CORE_CYCLES", (4, 0x3c, 0)),
        (SKYLAKE, "INST_RETIRED:0x3", (4, 0x3c0, 0)),
        (
            SKYLAKE,
            "MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=9",
            (4, 0x1cd, 9),
        ),
        (
            SKYLAKE,
            "FRONTEND_RETIRED:IDQ_4_BUBBLES:fe_thres=9",
            (4, 0x1c6, 0x40_0906),
        ),
        (
            ICE_LAKE,
            "idq_uops_not_delivered.cycles_0_uops_deliv.core",
            (4, 0x0500_019c, 0),
        ),
        (
            SAPPHIRE_RAPIDS,
            "ocr.demand_data_rd.any_response",
            (4, 0x12a, 0x10001),
        ),
        (
            SAPPHIRE_RAPIDS,
            "topdown.backend_bound_slots",
            (4, 0x2a4, 0),
        ),
        (
            SAPPHIRE_RAPIDS,
            "TOPDOWN:BACKEND_BOUND_SLOTS",
            (4, 0x200, 0),
        ),
        (
            "GenuineIntel-6-AA-4",
            "br_misp_retired.all_branches",
            (4, 0xc5, 0),
        ),
        (ZEN_2, "ex_ret_brn_misp", (4, 0xc3, 0)),
        (
            ZEN_5,
            "de_no_dispatch_per_slot.backend_stalls",
            (4, 0x1_0000_1ea0, 0),
        ),
        (ZEN_5, "DISPATCH_STALLS_1:BE_STALLS", (4, 0x1_0000_1ea0, 0)),
        (N1, "l2d_cache_refill", (8, 0x17, 0)),
        (V2, "L1D_CACHE_REFILL_RD:u", (8, 0x42, 0)),
        (CORTEX_A72, "l1d_cache_rd", (8, 0x40, 0)),
        (CORTEX_A72, "L1D_READ_ACCESS", (8, 0x40, 0)),
        (N2, "mem_access_wr", (8, 0x67, 0)),
    ] {
        assert_eq!(
            code(&Described::new(id).builtin(), name),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_name_takes_perf_s_modifiers() {
    let machine = Described::new(ICE_LAKE);
    let tables = machine.builtin();
    let builder = |text: &str| {
        let list = tables.parse(text).unwrap();
        list.entries().find_map(Entry::builder).unwrap().clone()
    };
    for modifiers in [
        "uP",
        "D",
        "k",
        "u:k",
        "pp",
        "ukD",
        "G",
        "period=1000:k",
        "u:pinned",
    ] {
        let mut expected: Builder = format!("r0:{modifiers}").parse().unwrap();
        let found = builder(&format!("INST_RETIRED.ANY_P:{modifiers}"));
        assert_eq!(expected.event(found.as_event()), &found, "{modifiers}");
        assert_eq!(found.attr().config(), 0xc0);
    }
    assert!(tables.parse("{inst_retired.any_p:W,cs}").unwrap().groups()[0].is_weak());
}

#[test]
fn on_a_hybrid_each_kind_has_its_own_code() {
    let machine = Described::new(ALDER_LAKE);
    let tables = machine.builtin();
    for (name, expected) in [
        ("ld_blocks.store_forward", "cpu_core/config=0x8203/"),
        ("topdown_fe_bound.icache", "cpu_atom/config=0x2071/"),
        ("icache.misses", "cpu_atom/config=0x280/"),
        (
            "itlb_misses.walk_completed",
            "cpu_core/config=0xe11/+cpu_atom/config=0xe85/",
        ),
    ] {
        let list = tables.parse(name).unwrap().to_string();
        assert_eq!(
            list,
            format!("{},name={name}/", expected.strip_suffix('/').unwrap())
        );
    }
}

#[test]
fn a_wrong_name_is_told_with_the_right_one() {
    let machine = Described::new(ICE_LAKE);
    for (name, expected) in [
        (
            "mem_load_retird.l3_miss",
            "did you mean `mem_load_retired.l3_miss`?",
        ),
        ("mem_load_retired.l3_mis", "did you mean `l3_miss`?"),
        (
            "MEM_LOAD_RETIRED",
            "it needs a unit mask; its unit masks are fb_hit, l1_hit",
        ),
        ("MEM_LOAD_RETIRED:L3_MISS:L2_MISS", "do not go together"),
        ("uops_issued.any:c=256", "cannot take `c=256`"),
        ("uops_issued.any:t", "has no field `any`"),
        ("ex_ret_brn_misp", "unknown event"),
    ] {
        let error = machine.builtin().parse(name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn without_a_pmu_a_name_parses_and_is_not_listed() {
    let empty = tempfile::tempdir().unwrap();
    let tables = Tables::builtin(Machine::at(empty.path()).with_cpu_id(SKYLAKE).unwrap());
    assert_eq!(code(&tables, "uops_issued.any:c=2"), (4, 0x0200_010e, 0));
    assert_eq!(tables.events(), []);
}

#[test]
fn the_cpu_is_read_from_procfs_or_sysfs() {
    let intel = Described::new(SKYLAKE);
    let cpuinfo = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 143\n\
                   model name\t: Xeon\nstepping\t: 8\n\nmodel\t: 1\n";
    intel.write("proc/cpuinfo", cpuinfo);
    assert_eq!(
        Machine::at(intel.root.path()).to_string(),
        "Xeon (GenuineIntel-6-8F-8)"
    );

    let arm = Described::new(N1);
    arm.pmu("armv8_little", "type 7\ncpus 2-3\nformat/event config:0-15");
    for (cpu, midr) in [(0, "0x00000000414fd0b1\n"), (2, "0x00000000412fd050\n")] {
        arm.write(
            &format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"),
            midr,
        );
    }
    let machine = Machine::at(arm.root.path());
    assert_eq!(machine.cpu_id(), "0x414fd0b1+0x412fd050");
    let events = Tables::builtin(machine).events();
    let pmus = |name| {
        events
            .iter()
            .find(|event| event.name() == name)
            .unwrap()
            .pmus()
    };
    assert_eq!(pmus("l2d_cache_refill"), ["armv8_pmuv3_0", "armv8_little"]);
    assert_eq!(pmus("stall_backend_ilock"), ["armv8_little"]);
}

#[test]
fn the_built_in_tables_stay_under_a_megabyte() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/builtin");
    let files = ["libpfm", "own"].map(|name| fs::read_dir(folder.join(name)).unwrap());
    let sizes = files
        .into_iter()
        .flatten()
        .map(|file| file.unwrap().metadata().unwrap().len());
    assert!((100_000..1_000_000).contains(&sizes.sum::<u64>()));
}

/// Release 0.1 asked the system's libpfm4. That is told which PMU to take as it loads, so each CPU
/// needs a process of its own.
#[test]
#[cfg(target_arch = "x86_64")]
fn names_keep_the_encodings_of_libpfm4() {
    require!(Need::Library("libpfm.so.4"));
    let cpus = [
        ("hsw", "GenuineIntel-6-3C-3"),
        ("bdw_ep", "GenuineIntel-6-4F-1"),
        ("skl", SKYLAKE),
        ("clx", "GenuineIntel-6-55-7"),
        ("icl", ICE_LAKE),
        ("spr", SAPPHIRE_RAPIDS),
        ("glm", "GenuineIntel-6-5C-9"),
        ("amd64_fam17h_zen2", ZEN_2),
        ("amd64_fam19h_zen3", ZEN_3),
        ("amd64_fam19h_zen4", ZEN_4),
    ];
    let Ok(pmu) = std::env::var("LIBPFM_FORCE_PMU") else {
        for (pmu, _) in cpus {
            let mut test = Command::new(std::env::current_exe().unwrap());
            test.args(["--exact", "names::names_keep_the_encodings_of_libpfm4"]);
            let output = test.env("LIBPFM_FORCE_PMU", pmu).output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            assert!(
                output.status.success() && text.contains("1 passed"),
                "{pmu}: {text}"
            );
        }
        return;
    };
    let id = cpus.iter().find(|cpu| cpu.0 == pmu).unwrap().1;
    let empty = tempfile::tempdir().unwrap();
    let tables = Tables::builtin(Machine::at(empty.path()).with_cpu_id(id).unwrap());
    let listed = Described::new(id).builtin().events();
    let singles: Vec<_> = listed
        .iter()
        .map(|event| event.name().replace('.', ":"))
        .collect();
    let mut names = singles.clone();
    names.extend(
        singles
            .iter()
            .step_by(7)
            .map(|name| format!("{name}:c=3:i:e:k")),
    );
    for (index, name) in singles.iter().enumerate() {
        let others = [1, 11].map(|step| singles.get(index + step)?.split_once(':'));
        let siblings = others
            .into_iter()
            .flatten()
            .filter(|it| name.starts_with(&format!("{}:", it.0)));
        names.extend(siblings.map(|(_, mask)| format!("{name}:{mask}")));
    }
    // libpfm4 itself has corrected these since 4.13.0.
    let corrected = ["inst_retired:any", "topdown:bad_spec_slots"];
    names.retain(|name| pmu != "spr" || !corrected.contains(&&**name));
    let (mut compared, mut different) = (0, Vec::new());
    for name in names {
        if let Ok(Some(theirs)) = perfev_pfm::resolve(&name) {
            compared += 1;
            let ours = tables.resolve(&name).ok().flatten();
            let codes = |it: &Builder| {
                (
                    it.attr().config(),
                    it.attr().config1(),
                    it.attr().exclude_user(),
                )
            };
            if ours.as_ref().map(codes) != Some(codes(&theirs)) {
                different.push(format!(
                    "{name} {:x?} {:x?}",
                    ours.as_ref().map(codes),
                    codes(&theirs)
                ));
            }
        }
    }
    assert!(
        compared > 100 && different.is_empty(),
        "{compared}: {different:#?}"
    );
}
