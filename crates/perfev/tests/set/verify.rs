//! The verification, on PMUs that count right and on one that is made not to.

use perfev::doctor::{Outcome, Verification};
use perfev::{Builder, events::Hardware};
use perfev_testkit::{
    Isolated, Miscount, Need, allowed_cpus, also_run_with, core_pmus, pin_to_cpu, require,
};

/// The trials that came out so, each with its PMU if it has one.
fn those(outcome: Outcome, verification: &Verification) -> Vec<String> {
    let trials = verification.trials().iter();
    trials
        .filter(|trial| trial.outcome() == outcome)
        .map(|trial| match trial.pmu() {
            Some(pmu) => format!("{} on {pmu}", trial.name()),
            None => trial.name().to_owned(),
        })
        .collect()
}

#[test]
fn an_ordinary_user_verifies_all_that_the_machine_has() {
    also_run_with(Need::Lab);
    require!(OrdinaryUser);
    Isolated::new().ordinary_user().run(|| {
        let cpus = allowed_cpus();
        let verification = Verification::run();
        println!("{verification}");
        assert_eq!(allowed_cpus(), cpus);
        let right = those(Outcome::Right, &verification);
        assert_eq!(
            right[..3],
            ["page faults", "software group", "fault samples"]
        );
        // A real PMU is shared with whatever else runs, so only the lab's must pass every trial.
        if !Need::Lab.is_met() {
            return;
        }
        assert!(verification.passed());
        let pmus = core_pmus();
        let mut unavailable = Vec::new();
        if pmus.is_empty() {
            unavailable.push("instructions".to_owned());
        } else if pmus.len() > 1 {
            unavailable.extend(pmus.iter().map(|pmu| format!("user-space reads on {pmu}")));
        }
        if Need::HybridWithoutExtendedTypes.is_met() {
            unavailable.push("all kinds of core".to_owned());
        }
        assert_eq!(those(Outcome::Skipped, &verification), unavailable);
        assert_eq!(verification.trials().len(), [4, 8, 14][pmus.len()]);
    });
}

#[test]
fn each_fault_of_the_pmu_fails_the_trials_that_meet_it() {
    require!(Guest("icelake"));
    let counts = [
        "instructions",
        "hardware group",
        "user-space reads",
        "time-sharing",
    ];
    for (fault, wrong) in [
        (Miscount::LoseEvents, &counts[..]),
        (Miscount::HalveUserReads, &["user-space reads"]),
        (Miscount::DropInterrupts, &["cycle samples"]),
    ] {
        let verification = fault.during(Verification::run);
        assert!(!verification.passed());
        assert_eq!(
            those(Outcome::Wrong, &verification),
            wrong,
            "{verification}"
        );
    }
}

#[test]
fn a_fault_of_one_kind_of_core_is_laid_at_its_door() {
    require!(Guest("alderlake"));
    pin_to_cpu(0);
    let verification = Miscount::LoseOnAtoms.during(Verification::run);
    let wrong = those(Outcome::Wrong, &verification);
    let (whole, each) = wrong.split_last().unwrap();
    assert_eq!((whole.as_str(), each.len()), ("all kinds of core", 3));
    assert!(
        each.iter().all(|name| name.ends_with("on cpu_atom")),
        "{verification}"
    );
}

#[test]
fn counters_that_others_hold_are_no_fault_of_the_machine() {
    require!(Guest("zen4"));
    let mut hog = Builder::new(Hardware::INSTRUCTIONS);
    hog.any_pid().one_cpu(0).pinned(true).enabled(true);
    let _hogs = [(); 6].map(|()| hog.build().unwrap());
    let verification = Verification::run();
    assert_eq!(
        those(Outcome::Skipped, &verification).len(),
        5,
        "{verification}"
    );
}
