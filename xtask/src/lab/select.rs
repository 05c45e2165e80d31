//! Decides which guests run a test, by the needs that it asked for on the host.
//!
//! Emulation and cross builds are slow, so a guest leaves out what a host proves just as well.

use std::collections::BTreeSet;

use super::guest::{GUESTS, Guest};
use super::journal::{Request, Test};

/// The packages whose code differs by architecture. Only these are worth building for another.
const KERNEL_FACING: &[&str] = &["perfev", "perfev-core", "perfev-testkit"];

/// Every guest that attracts the test; and for each request that neither those nor the host meet,
/// the guest that suits it best.
pub fn guests_for(test: &Test, requests: &BTreeSet<Request>) -> Vec<&'static Guest> {
    let can_run =
        |guest: &&Guest| guest.architecture.is_native() || matches!(test, Test::Function { .. });
    let is_attracted = |guest: &&Guest| {
        let attracts = |request: &Request| {
            meets(guest, request) && request.needs.iter().any(|need| guest.attracts(need))
        };
        (guest.architecture.is_native() || KERNEL_FACING.contains(&test.package()))
            && requests.iter().any(attracts)
    };
    let mut guests: Vec<_> = GUESTS.iter().filter(can_run).filter(is_attracted).collect();

    for request in requests.iter().filter(|request| wants_a_guest(request)) {
        let serves = |guest: &&Guest| !guest.is_on_request && meets(guest, request);
        if guests.iter().any(serves) {
            continue;
        }
        let able = GUESTS.iter().filter(can_run);
        let able = able.filter(|guest| meets(guest, request));
        guests.extend(able.min_by_key(|guest| {
            let failed = requests.iter().filter(|other| !meets(guest, other)).count();
            (guest.is_on_request, failed, !guest.architecture.is_native())
        }));
    }
    guests
}

/// Whether the host lacked something that is not just a tool or a file of its own.
pub fn wants_a_guest(request: &Request) -> bool {
    request.unmet.iter().any(|need| !is_on_the_host(need))
}

/// Needs that are met by installing something.
fn is_on_the_host(need: &str) -> bool {
    let kind = need.split('(').next().unwrap_or(need);
    ["Tool", "Library", "Corpus", "UapiHeader", "NewerPerf"].contains(&kind)
}

/// A tool that no guest promises may be there all the same, as busybox's are.
fn meets(guest: &Guest, request: &Request) -> bool {
    request.needs.iter().all(|need| {
        guest.promises(need)
            || is_on_the_host(need) && !GUESTS.iter().any(|other| other.promises(need))
    })
}

#[cfg(all(test, target_arch = "x86_64", target_env = "gnu"))]
mod tests {
    use super::super::journal;
    use super::*;

    /// The guests that CI runs a test in, given the needs and the unmet needs of each request.
    fn placed(package: &str, requests: &[(&str, &str)]) -> String {
        let line = |(needs, unmet): &(_, _)| format!("{needs}\t{unmet}\t{package}\ttest\ta\tb\n");
        let journal = journal::parse(&requests.iter().map(line).collect::<String>()).unwrap();
        let (test, requests) = journal.first_key_value().unwrap();
        let guests = guests_for(test, requests).into_iter();
        let guests = guests.filter(|guest| !guest.is_on_request);
        guests.map(|guest| guest.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_the_host_proves_is_not_repeated() {
        assert_eq!(placed("perfev", &[("TwoCpus Root", "")]), "");
        assert_eq!(placed("perfev-cli", &[("Corpus TwoCpus", "Corpus")]), "");
    }

    #[test]
    fn a_hardware_test_runs_on_every_driver_whatever_the_host_has() {
        let exact = [("ExactInstructions", "ExactInstructions")];
        assert_eq!(placed("perfev", &exact), "aarch64 icelake zen4");
        assert_eq!(placed("perfev-cli", &exact), "icelake zen4");
        assert_eq!(placed("perfev", &[("AmdPmu", "")]), "zen4");
    }

    #[test]
    fn a_need_that_the_host_lacks_gets_the_guest_that_meets_the_rest_too() {
        assert_eq!(placed("perfev-cli", &[("Root", "Root")]), "x86-6.12");
        let both = [("Breakpoints", ""), ("Root Tool(\"sh\")", "Root")];
        assert_eq!(placed("perfev-cli", &both), "aarch64");
        assert_eq!(
            placed("perfev-cli", &[("Root NewerPerf", "Root")]),
            "icelake"
        );
    }

    #[test]
    fn every_promise_of_every_guest_gets_its_tests_run() {
        for need in GUESTS.iter().flat_map(Guest::promised) {
            let line = format!("{need} Root\t{need} Root\tany\ttest\ta\tb");
            let journal = journal::parse(&line).unwrap();
            let (test, requests) = journal.first_key_value().unwrap();
            let guests = guests_for(test, requests);
            assert!(guests.iter().any(|guest| guest.promises(&need)), "{need}");
        }
    }
}
