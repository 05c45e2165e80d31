//! Strings that mean the same on every machine.

use std::io;

use perfev::events::*;
use perfev::{Builder, Error, ErrorKind};
use perfev_testkit::{Isolated, Limit, Need, Pages, isolated, require};

use crate::{builder, count};

fn list(text: &str) -> EventList {
    text.parse().unwrap()
}

fn mistake(text: &str) -> ParseEventError {
    text.parse::<EventList>().unwrap_err()
}

#[test]
fn a_slip_is_pointed_at_and_the_nearest_name_suggested() {
    let error = mistake("task-clock,page-fualts:u");
    assert_eq!(
        (error.span(), error.suggestion()),
        (11..22, Some("page-faults"))
    );
    let message = "unknown event `page-fualts`; did you mean `page-faults`?";
    assert_eq!(Error::from(error.clone()).to_string(), message);
    let error = io::Error::from(error);
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (io::ErrorKind::InvalidInput, message)
    );

    for (slip, meant) in [
        ("page_faults", "page-faults"),
        ("page\u{2013}faults", "page-faults"),
        ("instuctions/period=5/", "instructions"),
        ("L1-dcache-load-mises", "L1-dcache-load-misses"),
        ("PERF_COUNT_HW_CPU_CYCLE", "PERF_COUNT_HW_CPU_CYCLES"),
        ("duration-time", "duration_time"),
        ("cycles/peroid=5/", "period"),
    ] {
        assert_eq!(mistake(slip).suggestion(), Some(meant), "{slip}");
    }
    assert_eq!(mistake("temperature-of-tea").suggestion(), None);
}

#[test]
fn case_spaces_and_spare_commas_do_not_matter() {
    let plain = list("page-faults,task-clock");
    for text in [
        " Page-Faults , task-clock,",
        ",PAGE-FAULTS,,\ttask-clock",
        "\u{feff}faults\r\nTask-Clock\u{a0}\r\n",
        "perf::perf_count_sw_page_faults,{task-clock}",
    ] {
        assert_eq!(list(text), plain, "{text:?}");
        assert_eq!(list(text).to_string(), "page-faults,task-clock");
    }
    assert_eq!(list(" { CS , R1A8 , } : UK "), list("{cs,r1a8}:uk"));
    assert_ne!(list("cs:h"), list("cs:H"));
}

#[test]
fn entries_keep_the_name_that_was_typed() {
    let list =
        list(" Faults ,{cs:p,duration_time}:k,software/config=2,config1=0/,r1/name='a,b'/u,cs:u=1");
    let entries = list.entries().map(|entry| {
        (
            entry.name(),
            entry.name_with_modifier("u"),
            entry.has_mode_modifier(),
        )
    });
    let expected = [
        ("Faults", "Faults:u", false),
        ("cs:p", "cs:pu", true),
        ("duration_time", "duration_time:u", false),
        (
            "software/config=2,config1=0/",
            "software/config=2,config1=0/u",
            false,
        ),
        ("a,b", "a,b:u", true),
        ("cs:u=1", "cs:u=1:u", true),
    ];
    let expected = expected.map(|(name, modified, has_mode)| (name, modified.to_owned(), has_mode));
    assert_eq!(entries.collect::<Vec<_>>(), expected);
    assert_eq!(list.entries().position(Entry::is_duration_time), Some(2));
}

#[test]
fn a_string_without_modifiers_is_the_typed_event_with_its_defaults() {
    let write_misses = Cache {
        which: CacheId::LL,
        operation: CacheOp::WRITE,
        result: CacheResult::MISS,
    };
    let cases: [(&str, Event); 7] = [
        ("cycles", Hardware::CPU_CYCLES.into()),
        ("cs", Software::CONTEXT_SWITCHES.into()),
        ("software/task-clock/", Software::TASK_CLOCK.into()),
        ("LLC-store-misses", write_misses.into()),
        (
            "r1b7/config1=0x10001,config2=2,config3=3,config4=4/",
            Raw::new(0x1b7)
                .config1(0x10001)
                .config2(2)
                .config3(3)
                .config4(4)
                .into(),
        ),
        ("mem:4096/8:w", Breakpoint::write(4096, 8).into()),
        ("tracepoint/config=300/", Tracepoint::with_id(300).into()),
    ];
    for (text, event) in cases {
        assert_eq!(builder(text), Builder::new(&event), "{text}");
        assert_eq!(text.parse::<Event>().unwrap(), event);
    }
    assert!("cycles:k".parse::<Event>().is_err());
    assert!("cycles,cs".parse::<Builder>().is_err());
    assert!("duration_time".parse::<Builder>().is_err());
}

#[test]
fn terms_and_group_modifiers_reach_the_attr() {
    let attr = builder("faults/period=0x10,no-inherit,max-stack=8/S")
        .attr()
        .clone();
    assert_eq!(
        (attr.sample_period(), attr.freq(), attr.sample_max_stack()),
        (16, false, 8)
    );
    assert_ne!(attr.sample_type() & perfev::SampleFlag::READ.bits(), 0);
    let attr = builder("faults:freq=99").attr().clone();
    assert_eq!((attr.sample_period(), attr.freq()), (99, true));

    let list = list("ipc{duration_time,cycles,instructions}:DW");
    let group = &list.groups()[0];
    assert_eq!((group.name(), group.is_weak()), (Some("ipc"), true));
    let pinned = list
        .entries()
        .filter_map(Entry::builder)
        .map(|b| b.attr().pinned());
    assert_eq!(pinned.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn each_mistake_names_its_place_and_cause() {
    for (text, word, message) in [
        ("", "", "no event"),
        (" , ", " , ", "no event"),
        ("cs;cycles", ";", "separate events with commas"),
        ("page faults", "faults", "expected a comma"),
        ("\"cs\"", "\"", "leave out the quotes"),
        ("{cs,cycles", "{", "never closed"),
        ("cs}", "}", "expected a comma"),
        ("{}", "{}", "no events"),
        ("{cs,{cycles}}", "{", "cannot contain another"),
        ("cs:", "", "found the end"),
        ("cs:z", "z", "unknown modifier"),
        ("cs:uu", "uu", "unknown modifier"),
        ("cycles:i", "i", "unknown modifier"),
        ("cycles:c=1", "c", "unknown modifier"),
        ("cycles:k=0", "k=0", "no mode"),
        ("{cycles:pp}:pp", "pp", "highest precision is 3"),
        ("cs/period=1", "/", "never closed"),
        ("cycles/instructions/", "instructions", "unknown term"),
        ("cs/period/", "period", "needs a value"),
        ("cs/period=1e6/", "1e6", "not a number"),
        (
            "cs/period=18446744073709551616/",
            "18446744073709551616",
            "not a number",
        ),
        ("cs/freq=0/", "freq=0", "from 1 to"),
        ("cs/name='a/", "'", "never closed"),
        ("cs/name=a b/", "b", "in quotes"),
        ("cs/call-graph=fp/", "call-graph", "not supported"),
        ("r12345678901234567", "r12345678901234567", "unknown event"),
        ("L2-loads", "L2-loads", "write LLC"),
        (
            "PERF_COUNT_HW_CACHE_L1D:READ:WRITE",
            "WRITE",
            "unknown modifier",
        ),
        ("mem:main", "main", "not a number"),
        ("mem:0x10/0", "0", "length is 0"),
        ("mem:0x10:wx", "wx", "both execution and data"),
        ("uprobe:/bin/sh", "", "function or offset"),
    ] {
        let error = mistake(text);
        assert_eq!(
            (error.kind(), error.word()),
            (ErrorKind::InvalidInput, word),
            "{error:?}"
        );
        assert!(error.to_string().contains(message), "{error:?}");
    }
}

#[test]
fn messages_and_names_cannot_steer_a_terminal() {
    for text in [
        "\x1b[2J",
        "cs:\x07",
        "cs/name='\x1b]0;x'/",
        "\u{202e}a/b/",
        "a\x1b:b\x1bc",
    ] {
        let message = format!("{:#}", mistake(text));
        assert!(
            !message.contains(['\x1b', '\x07', '\u{202e}']),
            "{message:?}"
        );
    }
    let entry = Entry::from(Event::new(1, 2).with_name("a\x1b[2J"));
    assert_eq!(entry.name(), r"a\u{1b}[2J");
    assert_eq!(
        list("cs/\nperiod=1/").entries().next().unwrap().name(),
        "cs/ period=1/"
    );
}

#[test]
fn limits_hold_exactly_and_their_messages_are_short() {
    Isolated::new()
        .limit(Limit::AddressSpace, 512 << 20)
        .run(check_limits);
}

fn check_limits() {
    assert_eq!(
        list(&"cs,".repeat(EventList::MAX_EVENTS)).len(),
        EventList::MAX_EVENTS
    );
    let padded = "cs".to_owned() + &" ".repeat(EventList::MAX_TEXT - 2);
    assert_eq!(list(&padded).len(), 1);
    for (text, message) in [
        (
            "cs,".repeat(EventList::MAX_EVENTS + 1),
            "more than 16384 events",
        ),
        (padded + " ", "longer than 1048576 bytes"),
        ("x".repeat(100_000), "longer than 255 bytes"),
        (
            format!("{{{}}}{}", "cs,".repeat(16_000), ":u".repeat(400_000)),
            "more than 255 terms",
        ),
    ] {
        let shown = format!("{:#}", mistake(&text));
        assert!(shown.contains(message) && shown.len() < 600, "{shown}");
    }
}

#[test]
fn a_resolver_is_asked_only_about_unknown_names() {
    let mut asked = Vec::new();
    let list = EventList::parse_with("cycles,{skx::LOADS.L3:c=1:uk/period=9/}:h", |name| {
        asked.push(name.to_owned());
        Ok((name == "skx::LOADS.L3:c=1").then(|| Builder::new(Raw::new(0xd1))))
    });
    assert_eq!(list.unwrap().to_string(), "cycles,rd1/period=9/ukh");
    assert_eq!(asked, ["skx::LOADS.L3:c=1:uk", "skx::LOADS.L3:c=1"]);

    let refuse = |_: &str| Err(Error::new(ErrorKind::InvalidInput, "no such mask"));
    let error = EventList::parse_with("cs,LOADS:L9", refuse).unwrap_err();
    assert_eq!(error.word(), "LOADS:L9");
    assert!(error.reason().contains("no such mask"));
}

#[test]
fn a_parsed_event_counts() {
    require!(Need::PerfEvents);
    isolated(|| {
        let faults = builder("software/config=2/u");
        let pages = Pages::new(100);
        // The first run faults the measuring code in.
        count(&faults, || pages.touch());
        pages.reset();
        assert_eq!(count(&faults, || pages.touch()), 100);
    });
}

#[test]
fn the_types_cross_threads() {
    fn shareable<T: Send + Sync + std::panic::UnwindSafe>() {}
    shareable::<(
        ParseEventError,
        Catalog,
        Tracepoint,
        DynamicBuilder,
        KProbe,
        UProbe,
        EventList,
    )>();
    shareable::<(Event, Entry, EntryGroup, Listed, Dynamic, x86::Msr)>();
    assert_eq!(size_of::<ParseEventError>(), size_of::<usize>());
}

#[test]
fn events_are_keys_of_a_set_whatever_their_spelling() {
    let event = |text: &str| text.parse::<perfev::events::Event>().unwrap();
    let mut events = Vec::from(["faults", "page-faults", "task-clock", "cs"].map(event));
    events.push(event("cs").with_unit(f64::NAN, "?"));
    events.push(event("cs").with_unit(f64::NAN, "?"));
    assert_eq!(std::collections::HashSet::<_>::from_iter(events).len(), 4);
}
