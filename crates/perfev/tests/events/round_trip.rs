//! Properties of parsing and displaying.

use perfev::Builder;
use perfev::events::{Breakpoint, Entry, Event, EventList};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    let cases = if perfev_testkit::lab_guest().is_some() {
        16
    } else {
        400
    };
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn event() -> impl Strategy<Value = Event> {
    let number = || prop_oneof![3 => 0..13u64, 1 => 0..0x2_0300u64, 1 => any::<u64>()];
    let extra = prop_oneof![Just([0; 4]), [number(), number(), number(), number()]];
    let by_number = (select(&[0, 1, 2, 3, 4, 9, u32::MAX][..]), number(), extra).prop_map(
        |(event_type, config, extra)| Event::new(event_type, config).with_extra_config(extra),
    );
    let breakpoint = (any::<u64>(), 1..9u64, 0..4usize).prop_map(|(at, len, kind)| {
        let kinds = [
            Breakpoint::read,
            Breakpoint::write,
            Breakpoint::read_write,
            |at, _| Breakpoint::execute(at),
        ];
        kinds[kind](at, len).into()
    });
    let name = vec(
        select(
            &[
                'a', 'u', '1', ' ', ',', '/', ':', '\'', '"', '\\', 'x', '}', 'é',
            ][..],
        ),
        0..8,
    );
    (prop_oneof![4 => by_number, 1 => breakpoint], name).prop_map(|(event, name)| match name[..] {
        [] | [_, _] | [_, _, _] => event,
        _ => event.with_name(String::from_iter(name)),
    })
}

fn entry() -> impl Strategy<Value = Entry> {
    (event(), 0..8u8, any::<[bool; 4]>(), 0..4u8, 0..3u64, 0..3u8).prop_map(
        |(
            event,
            modes,
            [idle, pinned, exclusive, is_frequency],
            precision,
            period,
            virtualised,
        )| {
            let mut builder = Builder::new(event);
            if modes != 0 {
                builder
                    .exclude_user(modes & 1 == 0)
                    .exclude_kernel(modes & 2 == 0)
                    .exclude_hv(modes & 4 == 0);
            }
            builder
                .exclude_idle(idle)
                .pinned(pinned)
                .exclusive(exclusive);
            builder
                .exclude_guest(virtualised == 1)
                .exclude_host(virtualised == 2);
            let attr = builder.attr_mut().set_precise_ip(precision);
            attr.set_sample_period(period)
                .set_freq(is_frequency && period != 0);
            builder.into()
        },
    )
}

const TOKENS: &[&str] = &[
    "cycles",
    "CS",
    "r1a",
    "LLC",
    "-load",
    "duration_time",
    "mem:16",
    "software/",
    "PERF_COUNT_HW_CACHE_LL",
    ":MISS",
    ",",
    ",",
    ",",
    "{",
    "}",
    "/",
    ":",
    "::",
    "=",
    ":u",
    ":k",
    ":pp",
    ":GH",
    ":W",
    ":D",
    "/period=7/",
    "/name='a,b'/",
    "config1=2",
    "/8",
    ":w",
    " ",
    "\n",
    "'",
    "\\",
    "*",
    "é",
    "\x1b",
    "0x",
];

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_built_list_parses_back(groups in vec(vec(entry(), 1..4), 1..4)) {
        let mut list = EventList::new();
        groups.into_iter().for_each(|group| list.push_group(group));
        prop_assert_eq!(list.to_string().parse::<EventList>()?, list);
    }

    #[test]
    fn any_string_parses_back_or_is_pointed_at(strings in vec(vec(select(TOKENS), 1..6), 8)) {
        for text in strings.iter().map(|tokens| tokens.concat()) {
            match text.parse::<EventList>() {
                Ok(list) => prop_assert_eq!(list.to_string().parse::<EventList>()?, list),
                Err(error) => {
                    prop_assert_eq!(text.get(error.span()), Some(error.word()));
                    prop_assert!(!error.to_string().contains(char::is_control));
                }
            }
        }
    }
}
