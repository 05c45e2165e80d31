//! A forked child has a sampler's descriptors, and none of its rings.

use perfev::{ErrorKind, Result};
use perfev_testkit::{Pages, isolated, require};

use crate::child::Child;
use crate::support::*;

fn is_refused<T>(result: Result<T>) -> bool {
    result.is_err_and(|error| {
        error.kind() == ErrorKind::InvalidInput && error.to_string().contains("forked child")
    })
}

#[test]
fn in_a_child_every_use_is_an_error_and_the_parent_goes_on() {
    require!(PerfEvents);
    isolated(|| {
        let mut sampler = Some(faults().enabled(true).build_sampler(RING).unwrap());
        let mut flight = Some(
            minor_faults()
                .enabled(true)
                .build_flight_recorder(RING)
                .unwrap(),
        );
        let mut child = Child::fork(|line| {
            let (mut sampler, mut flight) = (sampler.take().unwrap(), flight.take().unwrap());
            let batch = |sampler: &mut perfev::Sampler| {
                let found: Vec<_> = sampler.batch().records().map(is_refused).collect();
                found == [true]
            };
            let refusals = [
                batch(&mut sampler),
                batch(&mut sampler),
                is_refused(sampler.merged().map(drop)),
                is_refused(sampler.wait(NO_TIME)),
                is_refused(sampler.enable()),
                is_refused(sampler.enable_for(1)),
                is_refused(sampler.disable()),
                is_refused(sampler.pause()),
                is_refused(sampler.set_period(0, 1000)),
                is_refused(sampler.lost()),
                is_refused(sampler.describe_existing()),
                is_refused(sampler.read_aux(|_| ())),
                is_refused(flight.snapshot()),
                is_refused(flight.disable()),
                !format!("{sampler:?} {flight:?}").is_empty(),
            ];
            drop((sampler, flight));
            line.send(
                refusals
                    .iter()
                    .position(|is_so| !is_so)
                    .map_or(u64::MAX, |at| at as u64),
            );
        });
        assert_eq!(child.line.receive(), u64::MAX);

        let pages = Pages::new(10);
        pages.touch();
        assert_each_page_once(&pages, &read(&mut sampler.unwrap(), address));
        let latest = flight.unwrap().snapshot().unwrap();
        let addresses: Vec<_> = latest
            .records()
            .filter_map(|item| address(item.unwrap().1))
            .collect();
        assert_each_page_once(&pages, &addresses);
    });
}
