//! The event that a closing span logs. Its fields are named at run time, which no macro can do.

use std::sync::{Mutex, OnceLock};

use tracing_core::callsite::{Callsite, Identifier};
use tracing_core::field::{FieldSet, Value};
use tracing_core::metadata::Kind;
use tracing_core::span::Id;
use tracing_core::{Dispatch, Event, Interest, Level, Metadata};

use crate::span::Closed;
use crate::table::lock;

const LEVELS: [Level; 5] = [
    Level::TRACE,
    Level::DEBUG,
    Level::INFO,
    Level::WARN,
    Level::ERROR,
];

#[derive(Debug)]
pub(crate) struct Fields {
    events: Vec<String>,
    /// For each of [`LEVELS`].
    sites: [&'static Site; 5],
}

#[derive(Debug, Default)]
struct Site(OnceLock<Metadata<'static>>);

impl Callsite for Site {
    /// The subscriber is asked at each closing.
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        self.0.wait()
    }
}

impl Fields {
    /// `tracing` wants names that live for ever, so each list of events is leaked, once.
    pub(crate) fn of(events: &[String]) -> &'static Self {
        static KNOWN: Mutex<Vec<&'static Fields>> = Mutex::new(Vec::new());
        let mut known = lock(&KNOWN);
        if let Some(fields) = known.iter().find(|fields| fields.events == events) {
            return fields;
        }
        let both = |event| ["own", "total"].map(|part| &*format!("{event}.{part}").leak());
        let counts = events.iter().flat_map(both);
        let names = &*Vec::from_iter(["message"].into_iter().chain(counts).chain(["error"])).leak();
        let site = |level| {
            let site: &'static Site = Box::leak(Box::default());
            let (fields, target) = (
                FieldSet::new(names, Identifier(site)),
                env!("CARGO_CRATE_NAME"),
            );
            site.0.get_or_init(|| {
                Metadata::new(
                    "counts",
                    target,
                    level,
                    None,
                    None,
                    None,
                    fields,
                    Kind::EVENT,
                )
            });
            site
        };
        let fields = Box::leak(Box::new(Self {
            events: events.to_vec(),
            sites: LEVELS.map(site),
        }));
        known.push(fields);
        fields
    }

    pub(crate) fn metadata(&self, level: Level) -> &'static Metadata<'static> {
        let index = LEVELS.iter().position(|&each| each == level);
        self.sites[index.unwrap_or_default()].0.wait()
    }

    pub(crate) fn log(
        event: &'static Metadata<'static>,
        dispatch: &Dispatch,
        span: Id,
        closed: &Closed,
    ) {
        let message = tracing_core::field::display("counted");
        let error = closed.total.as_ref().err().map(ToString::to_string);
        let mut values: Vec<Option<&dyn Value>> = vec![Some(&message)];
        for index in 0..(event.fields().len() - 2) / 2 {
            for counts in [&closed.own, &closed.total] {
                values.push(counts.as_ref().ok().map(|counts| &counts[index] as _));
            }
        }
        values.push(error.as_ref().map(|error| error as _));
        let values = event.fields().value_set_all(&values);
        dispatch.event(&Event::new_child_of(span, event, &values));
    }
}
