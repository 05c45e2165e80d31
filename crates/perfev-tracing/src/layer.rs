//! The layer: from the life of spans to their tallies.

use std::sync::{Arc, OnceLock};

use perfev::{Error, ErrorKind, Meter, Result};
use tracing_core::dispatcher::WeakDispatch;
use tracing_core::span::{Attributes, Id};
use tracing_core::{Dispatch, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use crate::fields::Fields;
use crate::span::Tally;
use crate::table::{Ledger, Totals, lock};
use crate::thread;

/// Counts events for every span. See the [crate](crate) for what counts.
///
/// With a filter of its own, it counts for the spans that pass. The others' work then belongs to
/// the span that they are entered in.
#[derive(Debug)]
pub struct CountingLayer {
    meter: Meter,
    ledger: Arc<Ledger>,
    fields: &'static Fields,
    /// The default one is out of reach while it is being called.
    dispatch: OnceLock<WeakDispatch>,
}

/// A span's tally for each layer, which is known by the address of its ledger.
struct Tallies {
    first: (usize, Arc<Tally>),
    others: Vec<(usize, Arc<Tally>)>,
}

impl CountingLayer {
    /// Counts these events, such as `instructions,page-faults`, which must fit on the PMU together.
    ///
    /// # Errors
    ///
    /// If the list has a mistake, or one of its events cannot be counted here.
    pub fn new(events: &str) -> Result<Self> {
        Meter::from_list(&events.parse()?).map(Self::from)
    }

    /// Counts those of the events that this machine and user can. The [table](Totals::table) says
    /// why it lacks the others.
    ///
    /// # Errors
    ///
    /// If the list has a mistake, or none of its events can be counted here.
    pub fn available(events: &str) -> Result<Self> {
        Meter::available(&events.parse()?).map(Self::from)
    }

    /// A handle to the sums of closed spans. Take it before the layer goes to its subscriber.
    #[must_use]
    pub fn totals(&self) -> Totals {
        Totals(Arc::clone(&self.ledger))
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.ledger).addr()
    }

    fn tally_of<'a, S: LookupSpan<'a>>(&self, span: &SpanRef<'a, S>) -> Option<Arc<Tally>> {
        let extensions = span.extensions();
        let Tallies { first, others } = extensions.get()?;
        let mut all = [first].into_iter().chain(others);
        all.find_map(|(key, tally)| (*key == self.key()).then(|| Arc::clone(tally)))
    }

    #[inline(never)]
    fn find<S>(&self, id: &Id, context: &Context<'_, S>) -> Option<Arc<Tally>>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        self.tally_of(&context.span(id)?)
    }
}

impl From<Meter> for CountingLayer {
    fn from(meter: Meter) -> Self {
        let names: Vec<_> = meter.names().map(str::to_owned).collect();
        Self {
            fields: Fields::of(&names),
            ledger: Arc::new(Ledger::new(names, meter.unavailable())),
            meter,
            dispatch: OnceLock::new(),
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for CountingLayer {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.dispatch.get_or_init(|| dispatch.downgrade());
    }

    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else {
            return;
        };
        let tally = Arc::new(Tally::new(id.into_u64(), self.meter.names().len()));
        let first = (self.key(), Arc::clone(&tally));
        let mut extensions = span.extensions_mut();
        match extensions.get_mut::<Tallies>() {
            Some(tallies) => tallies.others.push(first),
            None => extensions.insert(Tallies {
                first,
                others: Vec::new(),
            }),
        }
        thread::with(&self.ledger, |local| local.remember(id.into_u64(), tally));
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let find = || self.find(id, &context);
        let entered = thread::with(&self.ledger, |local| {
            local.enter(&self.meter, id.into_u64(), find)
        });
        if entered.is_none() {
            let cause = "it was entered while its thread was exiting, or from within this layer";
            find().inspect(|tally| tally.fail(Error::new(ErrorKind::Other, cause)));
        }
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if thread::with(&self.ledger, |local| local.exit(&self.meter, id.into_u64())).is_none() {
            let cause = "it was left while its thread was exiting, or from within this layer";
            let tally = self.find(id, &context);
            tally.inspect(|tally| tally.fail(Error::new(ErrorKind::Other, cause)));
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(span) = context.span(&id) else {
            return;
        };
        let Some(tally) = self.tally_of(&span) else {
            return;
        };
        let (closed, metadata) = (tally.close(), span.metadata());
        let mut ancestors = span.scope().skip(1).peekable();
        if let Some(parent) = ancestors.peek().and_then(|parent| self.tally_of(parent)) {
            parent.add_child(&closed);
        }
        let is_recursive = ancestors.any(|ancestor| std::ptr::eq(ancestor.metadata(), metadata));
        let add_here =
            |local: &mut thread::Local| lock(&local.sums).add(metadata, &closed, is_recursive);
        if thread::with(&self.ledger, add_here).is_none() {
            self.ledger.add(metadata, &closed, is_recursive);
        }

        let Some(dispatch) = self.dispatch.get().and_then(WeakDispatch::upgrade) else {
            return;
        };
        let event = self.fields.metadata(*metadata.level());
        if dispatch.enabled(event) {
            let entered = thread::with(&self.ledger, |local| local.pause(&self.meter));
            Fields::log(event, &dispatch, id, &closed);
            thread::with(&self.ledger, |local| {
                local.resume(entered.unwrap_or_default())
            });
        }
    }
}
