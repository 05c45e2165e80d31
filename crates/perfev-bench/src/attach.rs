//! Attaching to a running process, as its number of threads grows.

use std::sync::{Barrier, mpsc};
use std::thread;

use anyhow::{Result, ensure};
use perfev::events::Software;
use perfev::{Builder, Target};
use perfev_testkit::{Pages, gettid};

use crate::{Clock, Contest, Goal, Role, Row, Scale, Stopwatch, Work};

const PAGES: u64 = 20;

/// The time for each thread of a large process, against that for each of a tenth the size.
///
/// # Errors
///
/// If the attach fails or is incomplete, or a thread's count is wrong.
pub fn threads(scale: Scale) -> Result<Row> {
    let large = scale.pick(1000, 20);
    let turn = |threads: usize| {
        move |watch: &mut Stopwatch| {
            let mut work = Work::default();
            (0..large / threads).try_for_each(|_| attach(threads, watch, &mut work))?;
            Ok(work)
        }
    };
    Contest::new("thread", scale.pick(15, 1))
        .clock(Clock::Wall)
        .goal(Goal::Microseconds(1000.0))
        .goal(Goal::WithinFloor(1.5))
        .enter(Role::Ours, format!("perfev, {large} threads"), turn(large))
        .enter(
            Role::Floor,
            format!("perfev, {} threads", large / 10),
            turn(large / 10),
        )
        .run()
}

fn attach(threads: usize, watch: &mut Stopwatch, work: &mut Work) -> Result<()> {
    let attached = Barrier::new(threads + 1);
    let (counter, tids) = thread::scope(|scope| {
        let (started, tids) = mpsc::channel();
        for _ in 0..threads {
            let (started, attached) = (started.clone(), &attached);
            scope.spawn(move || {
                let pages = Pages::new(PAGES as usize);
                let _ = started.send(gettid());
                attached.wait();
                pages.touch();
            });
        }
        let tids: Vec<_> = tids.iter().take(threads).collect();
        let counter = watch.time(|| {
            Builder::new(Software::PAGE_FAULTS)
                .target(Target::this_process())
                .enabled(true)
                .build()
        });
        attached.wait();
        (counter, tids)
    });
    let counter = counter?;
    ensure!(counter.caveats().is_empty(), "{:?}", counter.caveats());
    let snapshot = counter.snapshot()?;
    for tid in tids {
        // A thread's own stack adds a fault or two.
        let faults = snapshot.thread(tid)?.reading().exact()?;
        ensure!(
            (PAGES..PAGES + 10).contains(&faults),
            "a thread touched {PAGES} pages and counted {faults}"
        );
        work.items += 1;
        work.add(faults / PAGES);
    }
    Ok(())
}
