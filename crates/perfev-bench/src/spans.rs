//! Entering and leaving a `tracing` span that is counted.

use std::hint::black_box;
use std::io::Write;
use std::sync::Barrier;
use std::thread;

use anyhow::{Context, bail, ensure};
use perfev::events::Software;
use perfev::{Builder, LocalGroup};
use perfev_tracing::CountingLayer;
use tracing::dispatcher::with_default;
use tracing::{Dispatch, Span, info_span};
use tracing_profile::{PerfSoftwareEvent, PrintPerfCountersLayer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

use crate::{Clock, Contest, Goal, Result, Role, Row, Scale, Work, guard};

const CONTENDERS: [(Role, &str); 3] = [
    (Role::Ours, "perfev-tracing"),
    (Role::Peer, "tracing-profile 0.10"),
    (Role::Floor, "no layer, and two reads"),
];
const GUARDED_ENTRIES: u64 = 10_000;
const MOST_INSTRUCTIONS_OVER_FLOOR: f64 = 300.0;

/// Each counts page faults and minor faults.
fn subscriber(role: Role) -> Result<Dispatch> {
    let peers = [
        PerfSoftwareEvent::PAGE_FAULTS,
        PerfSoftwareEvent::PAGE_FAULTS_MIN,
    ];
    let peers = peers.map(|event| (format!("{event:?}"), event.into()));
    Ok(match role {
        Role::Ours => registry()
            .with(CountingLayer::new("faults,minor-faults")?)
            .into(),
        Role::Peer => registry()
            .with(PrintPerfCountersLayer::new(peers.into())?)
            .into(),
        _ => registry().into(),
    })
}

/// One thread's span, and the counters that the floor reads by hand.
struct Entrant(Span, Option<LocalGroup>);

impl Entrant {
    fn new(role: Role, dispatch: &Dispatch) -> Result<Self> {
        let events = [Software::PAGE_FAULTS, Software::PAGE_FAULTS_MIN].map(Builder::new);
        let group = (role == Role::Floor).then(|| LocalGroup::open(&events));
        let mut group = group.transpose()?;
        group.iter_mut().try_for_each(LocalGroup::enable)?;
        let span = with_default(dispatch, || info_span!("work"));
        span.in_scope(|| ());
        Ok(Self(span, group))
    }

    /// Callgrind counts it by name.
    #[inline(never)]
    fn guarded_entries(&mut self, times: u64) -> Result<()> {
        for _ in 0..times {
            let _entered = self.0.enter();
            if let Some(group) = &mut self.1 {
                black_box(group.read()?);
                black_box(group.read()?);
            }
        }
        Ok(())
    }
}

/// The peer prints each span that closes, so none does.
impl Drop for Entrant {
    fn drop(&mut self) {
        std::mem::forget(std::mem::replace(&mut self.0, Span::none()));
    }
}

fn contest(scale: Scale, threads: usize, clock: Clock) -> Result<Row> {
    let times = scale.pick(20_000, 10);
    let contest = Contest::new("entry", scale.pick(21, 1)).clock(clock);
    let mut contest = contest.goal(Goal::TimesPeer(1.0));
    for (role, name) in CONTENDERS {
        let shared = subscriber(role)?;
        contest = contest.enter(role, name, move |watch| {
            let ready = Barrier::new(threads + 1);
            let work = || {
                // The peer counts the thread that made it, and a sleeping one's counters are
                // quicker to read. With several threads its counts are wrong either way.
                let entrant = match threads {
                    1 => subscriber(role).and_then(|own| Entrant::new(role, &own)),
                    _ => Entrant::new(role, &shared),
                };
                ready.wait();
                ready.wait();
                entrant?.guarded_entries(times)
            };
            thread::scope(|scope| {
                let all: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
                ready.wait();
                watch.time(|| {
                    ready.wait();
                    all.into_iter()
                        .try_for_each(|each| each.join().ok().context("a panic")?)
                })
            })?;
            Ok(Work {
                items: times * threads as u64,
                checksum: 0,
            })
        });
    }
    contest.run()
}

/// On one thread.
///
/// # Errors
///
/// If the events cannot be counted.
pub fn alone(scale: Scale) -> Result<Row> {
    contest(scale, 1, Clock::ProcessCpu)
}

/// On four threads at once, each with a span of its own.
///
/// # Errors
///
/// If the events cannot be counted.
pub fn together(scale: Scale) -> Result<Row> {
    contest(scale, 4, Clock::Wall)
}

/// What callgrind runs, if `name` is a contender's.
///
/// # Errors
///
/// If the events cannot be counted.
pub fn guarded(name: &str) -> Option<Result<()>> {
    let (role, _) = CONTENDERS
        .into_iter()
        .find(|contender| contender.1 == name)?;
    let run = || Entrant::new(role, &subscriber(role)?)?.guarded_entries(GUARDED_ENTRIES);
    Some(run())
}

/// Counts each contender's instructions.
///
/// # Errors
///
/// If the layer takes over 300 more than the floor, or more than the peer.
pub fn guard(out: &mut impl Write) -> Result<()> {
    if let Err(error) = subscriber(Role::Ours) {
        return Ok(writeln!(out, "spans: SKIPPED: {error}")?);
    }
    let mut counts = Vec::new();
    for (_, name) in CONTENDERS {
        let each = guard::count_instructions(name)? as f64 / GUARDED_ENTRIES as f64;
        writeln!(
            out,
            "spans: {each:.0} instructions per entry and exit with {name}"
        )?;
        counts.push(each);
    }
    let [ours, peer, floor] = counts[..] else {
        bail!("a contender is missing");
    };
    ensure!(
        ours - floor <= MOST_INSTRUCTIONS_OVER_FLOOR && ours < peer,
        "a span takes too many instructions"
    );
    Ok(())
}
