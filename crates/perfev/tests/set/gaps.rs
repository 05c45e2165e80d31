//! Events that cannot be counted, and targets on which none can.

use perfev::events::EventList;
use perfev::{CounterSet, ErrorKind, Target};
use perfev_testkit::{Isolated, Limit, Pages, isolated, open_descriptors, require};

use crate::available;

/// No kernel has this one.
const MISSING: &str = "software/config=0x3e7/";

fn list(text: &str) -> EventList {
    text.parse().unwrap()
}

#[test]
fn by_default_one_missing_event_fails_the_set_and_nothing_stays_open() {
    require!(PerfEvents);
    isolated(|| {
        let events = list(&format!("page-faults,{{task-clock,{MISSING}}}"));
        for target in [Target::this_thread(), Target::this_process()] {
            let before = open_descriptors();
            let error = CounterSet::open(&events, &target).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnsupportedEvent);
            assert!(
                error
                    .to_string()
                    .starts_with(&format!("{MISSING} on {target}:")),
                "{error}"
            );
            assert_eq!(open_descriptors(), before);
        }
    });
}

#[test]
fn the_rest_of_a_group_goes_on_without_its_leader() {
    require!(PerfEvents);
    let mut set = available(&format!("{{{MISSING},page-faults,task-clock}}"));
    let ((), counts) = set.measure(|| Pages::new(100).touch()).unwrap();

    assert!(counts["page-faults"].exact().unwrap() >= 100);
    let running = |name| counts[name].reading().unwrap().time_running();
    assert_eq!(running("page-faults"), running("task-clock"));
    let missing = &counts[MISSING];
    assert_eq!((missing.value(), missing.metric()), (None, None));
    assert_eq!(
        missing.exact().unwrap_err().kind(),
        ErrorKind::UnsupportedEvent
    );
    assert_eq!(missing.to_string(), "<not supported>");
    assert!(
        counts
            .to_string()
            .contains(missing.error().unwrap().reason())
    );
}

#[test]
fn a_set_with_nothing_to_count_still_knows_its_threads() {
    require!(PerfEvents);
    let threads = available(MISSING).read().unwrap().per_thread().unwrap();
    assert_eq!(threads[0].0, perfev_testkit::gettid());
    assert!(threads[0].1[MISSING].error().is_some());
}

#[test]
fn a_fault_of_the_target_is_not_blamed_on_the_events() {
    require!(PerfEvents);
    for target in [Target::thread(1 << 30), Target::process(1 << 30)] {
        for events in ["page-faults", MISSING] {
            let error = CounterSet::open_available(&list(events), &target).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TargetNotFound, "{error}");
        }
    }
    let open = |events: &str| CounterSet::open_available(&list(events), &Target::this_thread());
    Isolated::new().deny_perf_event_open().run(|| {
        assert_eq!(
            open("page-faults").unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
    });
    Isolated::new().limit(Limit::OpenFiles, 32).run(|| {
        let error = open(&"page-faults,".repeat(40)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ResourceLimit);
        assert!(
            error.reason().contains("40") && error.reason().contains("32"),
            "{error}"
        );
    });
}

#[test]
fn errors_name_an_event_as_it_was_typed() {
    require!(PerfEvents);
    let error = CounterSet::open(&list("{Faults,cs:u}"), &Target::this_thread()).unwrap_err();
    assert_eq!(
        (error.event(), error.target()),
        (Some("cs:u"), Some("this thread"))
    );
    let error = CounterSet::open(&list("Faults"), &Target::process(1 << 30)).unwrap_err();
    assert_eq!(error.event(), Some("Faults"));
}

#[test]
fn an_empty_list_is_refused() {
    let error = CounterSet::open(&EventList::new(), &Target::this_thread()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn an_event_that_needs_privilege_is_missing_not_zero() {
    require!(OrdinaryUser, Paranoid(2));
    Isolated::new().ordinary_user().run(|| {
        let counts = available("context-switches,page-faults").read().unwrap();
        let kind = |name| counts[name].error().map(|error| error.kind());
        assert_eq!(kind("context-switches"), Some(ErrorKind::PermissionDenied));
        assert_eq!(kind("page-faults"), None);
    });
}
