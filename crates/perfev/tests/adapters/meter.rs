//! Meters on synchronous code, and the names of their counts.

use std::time::Duration;

use perfev::events::{EventList, Software};
use perfev::{Builder, ErrorKind, Meter};
use perfev_testkit::{Pages, isolated, require};

fn list(text: &str) -> EventList {
    text.parse().unwrap()
}

#[test]
fn counts_have_their_names_as_typed() {
    require!(PerfEvents);
    let typed = ["faults", "page-faults:u", "minor-faults/name=soft/"];
    let builders = typed.map(|text| text.parse::<Builder>().unwrap());
    for meter in [
        Meter::from_list(&list(&typed.join(","))),
        Meter::from_builders(builders),
    ] {
        let counts = meter.unwrap().measure(|| Pages::new(5).touch()).1.unwrap();
        let names = Vec::from_iter(counts.iter().map(|(event, _)| event.name()));
        assert_eq!(names, ["faults", "page-faults:u", "soft"]);
        assert_eq!(counts.get("page-faults:u"), Some(counts[1]));
        assert_eq!(counts.get("page-faults"), Some(counts[0]));
    }
    let error = "cs:u".parse::<Builder>().unwrap().build().unwrap_err();
    assert_eq!(error.event(), Some("cs:u"));
}

#[test]
fn laps_and_nested_closures_have_their_own_faults_and_add_up() {
    require!(PerfEvents);
    isolated(|| {
        let meter = Meter::new([Software::PAGE_FAULTS]).unwrap();
        let pages = [100, 20, 3].map(Pages::new);
        let mut laps = [0; 3];
        let mut mark = meter.mark().unwrap();
        for (pages, lap) in pages.iter().zip(&mut laps) {
            pages.touch();
            *lap = mark.lap().unwrap()[0];
        }
        assert_eq!(laps, [100, 20, 3]);

        pages.iter().for_each(Pages::reset);
        let (inner, outer) = meter.measure(|| {
            pages[0].touch();
            meter.measure(|| pages[1].touch()).1.unwrap()
        });
        let sum = outer.unwrap() + &inner;
        assert_eq!((inner[0], sum[0], sum.polls()), (20, 140, 2));
        let other = Meter::new([Software::TASK_CLOCK]).unwrap();
        assert_eq!(sum.checked_add(&other.measure(|| ()).1.unwrap()), None);
    });
}

#[test]
fn duration_time_is_the_wall_clock() {
    require!(PerfEvents);
    let meter = Meter::from_list(&list("duration_time,faults")).unwrap();
    let counts = meter
        .measure(|| std::thread::sleep(Duration::from_millis(20)))
        .1;
    assert!(counts.unwrap().get("duration_time").unwrap() >= 20_000_000);
}

#[test]
fn events_that_the_machine_lacks_are_left_out_only_on_request() {
    require!(NoHardwarePmu);
    let events = list("cycles:u,faults");
    assert_eq!(
        Meter::from_list(&events).unwrap_err().kind(),
        ErrorKind::NoPmu
    );
    let meter = Meter::available(&events).unwrap();
    assert_eq!(Vec::from_iter(meter.names()), ["faults"]);
    let left_out = meter
        .unavailable()
        .iter()
        .map(|error| (error.event(), error.kind()));
    assert_eq!(
        Vec::from_iter(left_out),
        [(Some("cycles:u"), ErrorKind::NoPmu)]
    );
    assert_eq!(
        Meter::available(&list("cycles")).unwrap_err().kind(),
        ErrorKind::NoPmu
    );
}

#[cfg(feature = "serde")]
#[test]
fn counts_and_group_data_serialise() {
    use serde_json::{json, to_value};

    require!(PerfEvents);
    let meter = Meter::from_list(&list("faults")).unwrap();
    let counts = meter.measure(|| Pages::new(5).touch()).1.unwrap();
    assert_eq!(to_value(&counts).unwrap(), json!({ "faults": counts[0] }));

    let mut group = Builder::new(Software::PAGE_FAULTS)
        .enabled(true)
        .build_group()
        .unwrap();
    Pages::new(5).touch();
    let data = group.read().unwrap();
    let value = to_value(&data).unwrap();
    assert_eq!(value[0]["id"], data.leader().id());
    assert_eq!(value[0]["reading"]["count"], data.leader().value());
    assert!(data.leader().value() >= 5);
}
