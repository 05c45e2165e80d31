//! Trials of the events that the kernel counts itself, which every machine has.

use perfev_core::workload;

use super::{Attempt, Figures, Trial};
use crate::event::Software;
use crate::{Builder, Record, SampleFlag};

const PAGES: u64 = 2_000;

pub(super) fn trials() -> Vec<Trial> {
    let trial = |name, attempt| Trial {
        name,
        pmu: None,
        attempt,
    };
    vec![
        trial("page faults", counter()),
        trial("software group", group()),
        trial("fault samples", samples()),
    ]
}

fn counter() -> Attempt {
    let mut faults = Builder::new(Software::PAGE_FAULTS).build()?;
    faults.enable()?;
    workload::fault(PAGES as usize)?;
    faults.disable()?;
    Ok(Figures::within(1, PAGES, faults.read()?))
}

/// The leader is of another PMU than its members, as in most groups that people write.
fn group() -> Attempt {
    let mut group = Builder::new(Software::TASK_CLOCK).build_group()?;
    let all = group.add(&Builder::new(Software::PAGE_FAULTS))?;
    let minor = group.add(&Builder::new(Software::PAGE_FAULTS_MIN))?;
    group.enable()?;
    workload::fault(PAGES as usize)?;
    group.disable()?;
    let counts = group.read()?;
    Ok(Figures::worst(1, PAGES, [counts[&all], counts[&minor]]))
}

fn samples() -> Attempt {
    let mut faults = Builder::new(Software::PAGE_FAULTS);
    faults.sample_period(1).sample(SampleFlag::IP);
    let mut sampler = faults.build_sampler(128 << 10)?;
    sampler.enable()?;
    workload::fault(PAGES as usize)?;
    sampler.disable()?;
    Ok(Figures::within(1, PAGES, count_samples(&mut sampler)))
}

pub(super) fn count_samples(sampler: &mut crate::Sampler) -> u64 {
    let mut batch = sampler.batch();
    let records = batch.records();
    records
        .filter(|record| matches!(record, Ok(Record::Sample(_))))
        .count() as u64
}
