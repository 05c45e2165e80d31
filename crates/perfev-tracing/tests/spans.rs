//! Spans around work with known counts.

#![cfg(target_os = "linux")]

use std::hint::black_box;
use std::sync::{Arc, Mutex, mpsc};
use std::{fs, io, thread};

use perfev_testkit::{Isolated, Limit, Pages, instruction_loop, isolated, require};
use perfev_tracing::{CountingLayer, SpanTable};
use tracing::subscriber::with_default;
use tracing::{Instrument, Span, debug_span, info_span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

const HITS: &str = "hits";

/// What a breakpoint counts, which nothing else in the process can cause.
#[inline(never)]
fn hit() {
    black_box("hit");
}

fn hits(times: u32) {
    (0..times).for_each(|_| black_box(hit as fn())());
}

fn layer_of_hits() -> CountingLayer {
    let breakpoint = perfev::events::Breakpoint::execute((hit as *const ()).addr() as u64);
    let event = perfev::events::Event::from(breakpoint).with_name(HITS);
    perfev::Meter::new([event]).unwrap().into()
}

fn table_of(layer: CountingLayer, work: impl FnOnce()) -> SpanTable {
    let totals = layer.totals();
    with_default(registry().with(layer), work);
    totals.table()
}

/// Spans, own count and total.
fn row(table: &SpanTable, span: &str, event: &str) -> (u64, u64, u64) {
    let row = table.get(span).unwrap_or_else(|| panic!("{table}"));
    (
        row.spans(),
        row.own(event).unwrap(),
        row.total(event).unwrap(),
    )
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // If logging counted for the enclosing span, this would show.
        hits(10);
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn layer<S>(&self) -> impl tracing_subscriber::Layer<S> + use<S>
    where
        S: tracing::Subscriber + for<'a> registry::LookupSpan<'a>,
    {
        let log = self.clone();
        let layer = tracing_subscriber::fmt::layer().without_time();
        layer.with_writer(move || log.clone())
    }

    fn lines(&self) -> Vec<String> {
        let text = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        text.lines().map(|line| line.trim().to_owned()).collect()
    }
}

/// Lets other tasks run on this thread, and other threads take this task.
async fn wander() {
    for _ in 0..5 {
        tokio::task::yield_now().await;
    }
}

/// Takes the faults of a new thread's stack and heap, and of the program's code, beforehand.
fn warm_up_thread() {
    black_box([1u8; 256 << 10]);
    let small: Vec<_> = (0..2000).map(|_| black_box(vec![1u8; 48])).collect();
    // The heap is not given back while its top is in use.
    std::mem::forget(black_box(vec![1u8; 20_000]));
    drop(small);
}

#[test]
fn nested_spans_on_a_runtime_have_exactly_their_own_faults() {
    require!(PerfEvents);
    isolated(|| {
        let (layer, log) = (CountingLayer::new("page-faults").unwrap(), Log::default());
        registry().with(layer).with(log.layer()).init();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(4)
            .on_thread_start(warm_up_thread)
            .build()
            .unwrap();
        let request = |number: usize| {
            let pages = [10, 100, 5, 1000].map(|pages| Arc::new(Pages::new(pages + number)));
            let kept = pages.clone();
            let outer = info_span!("outer", number);
            let [inner, spawned] = [
                info_span!(parent: &outer, "inner"),
                info_span!(parent: &outer, "spawned"),
            ];
            let [first, inners, last, spawneds] = pages;
            let apart = runtime.spawn(async move { spawneds.touch() }.instrument(spawned));
            let work = async move {
                first.touch();
                wander().await;
                async {
                    wander().await;
                    inners.touch();
                }
                .instrument(inner)
                .await;
                apart.await.unwrap();
                last.touch();
            };
            (runtime.spawn(work.instrument(outer)), kept)
        };
        // The first round loads the code.
        for _ in 0..2 {
            log.0.lock().unwrap().clear();
            for (task, _pages) in (0..16).map(request).collect::<Vec<_>>() {
                runtime.block_on(task).unwrap();
            }
            while log.lines().len() < 48 {
                thread::yield_now();
            }
        }
        let lines = log.lines();
        for n in 0..16 {
            for (inside, own, total) in [
                ("", 15 + 2 * n, 1115 + 4 * n),
                (":inner", 100 + n, 100 + n),
                (":spawned", 1000 + n, 1000 + n),
            ] {
                let line = format!(
                    "INFO outer{{number={n}}}{inside}: perfev_tracing: counted \
                     page-faults.own={own} page-faults.total={total}"
                );
                assert!(lines.contains(&line), "{line} is not in {lines:#?}");
            }
        }
    });
}

#[test]
fn a_span_adds_up_its_threads_even_after_they_have_exited() {
    require!(Breakpoints);
    let table = table_of(layer_of_hits(), || {
        let (shared, dispatch) = (info_span!("shared"), tracing::Dispatch::default());
        let work = || {
            for _ in 0..100 {
                shared.in_scope(|| (hits(3), info_span!("child").in_scope(|| hits(2))));
                hits(1);
            }
        };
        thread::scope(|scope| {
            let spawn = |_| scope.spawn(|| tracing::dispatcher::with_default(&dispatch, work));
            for thread in [0; 4].map(spawn) {
                thread.join().unwrap();
            }
        });
    });
    assert_eq!(row(&table, "shared", HITS), (1, 1200, 2000));
    assert_eq!(row(&table, "child", HITS), (400, 800, 800));
    assert_eq!(
        table.to_string(),
        "span    spans  hits.own  hits.total\n\
         shared      1      1200        2000\n\
         child     400       800         800\n"
    );
}

#[test]
fn recursion_reentry_and_any_order_of_leaving_count_once() {
    require!(Breakpoints);
    fn recurse(depth: u32) {
        info_span!("recursive").in_scope(|| (hits(1), (depth > 1).then(|| recurse(depth - 1))));
    }
    let table = table_of(layer_of_hits(), || {
        recurse(100);

        let again = info_span!("again");
        again.in_scope(|| (hits(1), again.in_scope(|| hits(2)), hits(4)));

        let first = info_span!("first").entered();
        hits(1);
        let second = info_span!("second").entered();
        hits(2);
        drop(first);
        hits(4);
        drop(second);

        // Far more open spans than a thread remembers.
        let many: Vec<Span> = (0..1000).map(|_| info_span!("many")).collect();
        many.iter()
            .chain(&many)
            .for_each(|span| span.in_scope(|| hits(1)));
    });
    assert_eq!(row(&table, "recursive", HITS), (100, 100, 100));
    assert_eq!(row(&table, "again", HITS), (1, 7, 7));
    assert_eq!(row(&table, "first", HITS), (1, 1, 7));
    assert_eq!(row(&table, "second", HITS), (1, 6, 6));
    assert_eq!(row(&table, "many", HITS), (1000, 2000, 2000));
}

#[test]
fn each_of_two_layers_counts_the_spans_of_its_own_filter() {
    require!(Breakpoints);
    let (all, some, log) = (layer_of_hits(), layer_of_hits(), Log::default());
    let totals = [all.totals(), some.totals()];
    let silent = log.layer().with_filter(LevelFilter::WARN);
    let subscriber = registry().with(silent).with(all);
    with_default(subscriber.with(some.with_filter(LevelFilter::INFO)), || {
        let inner = || info_span!("inner").in_scope(|| hits(4));
        let detail = || debug_span!("detail").in_scope(|| (hits(2), inner()));
        info_span!("outer").in_scope(|| (hits(1), detail()));
    });
    let [all, some] = totals.map(|totals| totals.table());
    assert_eq!(row(&all, "outer", HITS), (1, 1, 7));
    assert_eq!(row(&some, "outer", HITS), (1, 3, 7));
    assert!(some.get("detail").is_none() && log.lines().is_empty());
}

#[test]
fn logging_a_closed_span_counts_for_none() {
    require!(Breakpoints);
    let log = Log::default();
    with_default(registry().with(log.layer()).with(layer_of_hits()), || {
        info_span!("outer")
            .in_scope(|| (hits(1), debug_span!("inner").in_scope(|| hits(2)), hits(4)));
    });
    assert_eq!(
        log.lines(),
        [
            "DEBUG outer:inner: perfev_tracing: counted hits.own=2 hits.total=2",
            "INFO outer: perfev_tracing: counted hits.own=5 hits.total=7"
        ]
    );
}

#[test]
fn a_thread_without_descriptors_has_a_reason_and_no_zero() {
    require!(PerfEvents);
    Isolated::new().limit(Limit::OpenFiles, 64).run(|| {
        let (layer, log) = (CountingLayer::new("page-faults").unwrap(), Log::default());
        let totals = layer.totals();
        registry().with(layer).with(log.layer()).init();
        let held: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
        let work = || {
            info_span!("starved").in_scope(|| ());
            drop(held);
            info_span!("later").in_scope(|| ());
        };
        thread::spawn(work).join().unwrap();
        let table = totals.table();
        let starved = table.get("starved").unwrap();
        assert_eq!((starved.spans(), starved.own("page-faults")), (0, None));
        assert_eq!(
            starved.uncounted().unwrap().1.kind(),
            perfev::ErrorKind::ResourceLimit
        );
        assert_eq!(table.get("later").unwrap().spans(), 1);
        let line = &log.lines()[0];
        assert!(line.contains("error=") && !line.contains(".own"), "{line}");
    });
}

#[test]
fn events_that_are_missing_are_named() {
    require!(PerfEvents);
    let events = "software/config=999,name=missing/,faults";
    assert!(CountingLayer::new(events).is_err());
    assert!(CountingLayer::available("page-fualts").is_err());
    let table = table_of(CountingLayer::available(events).unwrap(), || {
        drop(info_span!("idle"))
    });
    assert_eq!(
        (table.events(), row(&table, "idle", "faults")),
        (&["faults".to_owned()][..], (1, 0, 0))
    );
    assert!(
        table.to_string().contains("not counted: missing"),
        "{table}"
    );
}

/// The blocked thread holds all that a thread ever holds while it logs.
#[test]
fn a_thread_that_is_stuck_in_a_closing_holds_up_no_other() {
    require!(PerfEvents);
    struct Stall(mpsc::Sender<()>, Mutex<mpsc::Receiver<()>>);
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Stall {
        fn on_event(&self, _: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
            if thread::current().name() == Some("stuck") {
                self.0.send(()).unwrap();
                self.1.lock().unwrap().recv().unwrap();
            }
        }
    }
    let ((arrive, arrived), (release, released)) = (mpsc::channel(), mpsc::channel());
    let layer = CountingLayer::new("page-faults").unwrap();
    let totals = layer.totals();
    let dispatch =
        tracing::Dispatch::new(registry().with(layer).with(Stall(arrive, released.into())));
    let work =
        || tracing::dispatcher::with_default(&dispatch, || info_span!("work").in_scope(|| ()));
    thread::scope(|scope| {
        thread::Builder::new()
            .name("stuck".into())
            .spawn_scoped(scope, work)
            .unwrap();
        arrived.recv().unwrap();
        work();
        assert_eq!(totals.table().get("work").unwrap().spans(), 2);
        release.send(()).unwrap();
    });
}

#[test]
fn instructions_are_counted() {
    require!(ExactInstructions);
    let own = |iterations| {
        let work = || info_span!("loop").in_scope(|| instruction_loop(iterations));
        let table = table_of(
            CountingLayer::new("instructions,page-faults").unwrap(),
            work,
        );
        row(&table, "loop", "instructions").1
    };
    own(1);
    assert_eq!(own(101_000) - own(1_000), 200_000);
}
