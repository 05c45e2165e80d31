//! The CPU vendors' event names for [`perfev`], through the system's libpfm4.
//!
//! ```
//! match perfev_pfm::parse("task-clock,MEM_LOAD_RETIRED:L3_MISS:u") {
//!     Ok(events) => println!("that is {events}"),
//!     // libpfm4 is not installed, or this CPU has no such event.
//!     Err(error) => println!("{error:#}"),
//! }
//! assert_eq!(perfev_pfm::parse("task-clock")?.len(), 1);
//! # Ok::<(), perfev::Error>(())
//! ```
//!
//! libpfm4 is loaded the first time that a name is unknown to perfev, and stays loaded. It knows the
//! names of the CPU that it runs on, if it is not older than that CPU. With
//! `LIBPFM_ENCODE_INACTIVE=1` in the environment it also encodes those of others, given as
//! `spr::NAME`.
//!
//! Any thread may call this crate, which holds a lock while it is in libpfm4. Other code in the
//! process that uses libpfm4 shares its global state but not that lock, so it must neither run at the
//! same time nor call `pfm_terminate`.
//!
//! This crate knows nothing but names: it opens no event. The manual's page is `docs/events.md` in
//! perfev's repository.

mod hybrid;
mod library;

use perfev::events::{Dynamic, Event, EventList, ParseEventError};
use perfev::{Attr, Builder, Result};

use crate::library::{Encoded, Libpfm, SEPARATORS};

const PERF_TYPE_RAW: u32 = 4;

/// Parses an [event string](EventList) that may also have vendors' names.
///
/// # Errors
///
/// The first mistake. If a name needs libpfm4 and that is missing, the kind is
/// [`Unsupported`](perfev::ErrorKind::Unsupported) and the hint says what to install.
pub fn parse(text: &str) -> Result<EventList, ParseEventError> {
    EventList::parse_with(text, resolve)
}

/// Looks up one name, with libpfm's unit masks and modifiers, for [`EventList::parse_with`].
///
/// What the name leaves unsaid has [`Builder`]'s default. `Ok(None)` means that libpfm4 does not know
/// the event. On a hybrid CPU it counts on each kind of core that libpfm4 knows it for, with that
/// kind's own code.
///
/// # Errors
///
/// [`Unsupported`](perfev::ErrorKind::Unsupported) if libpfm4 cannot be loaded,
/// [`InvalidInput`](perfev::ErrorKind::InvalidInput) for a wrong unit mask or modifier, and
/// [`UnsupportedEvent`](perfev::ErrorKind::UnsupportedEvent) if the kernel lacks the event's PMU.
pub fn resolve(name: &str) -> Result<Option<Builder>> {
    // libpfm would stop at a comma without a word.
    if name.contains(|c: char| c == ',' || !c.is_ascii_graphic()) {
        return Ok(None);
    }
    let kinds = hybrid::kinds();
    let encodings = hybrid::encode(&mut *Libpfm::shared()?, name, !kinds.is_empty())?;
    let Some(first) = encodings.first() else {
        return Ok(None);
    };
    let event = match hybrid::event(&encodings, &kinds)? {
        Some(on_kinds) => on_kinds,
        None => event(first)?,
    };
    let mut builder = Builder::new(event.with_name(name.to_owned()));
    apply_modifiers(name, first, &mut builder);
    Ok(Some(builder))
}

fn event(encoded: &Encoded) -> Result<Event> {
    let attr = &encoded.attr;
    // Where sysfs lacks an uncore PMU, libpfm may leave the type at the core's, which would count
    // whatever has that code there.
    if encoded.is_uncore && attr.event_type() == PERF_TYPE_RAW {
        return Err(library::no_pmu());
    }
    let extra = [
        attr.config1(),
        attr.config2(),
        attr.config3(),
        attr.config4(),
    ];
    let pmus = perfev::events::pmus().unwrap_or_default();
    let mut on_pmus = pmus.iter().filter_map(|pmu| on_pmu(pmu, attr));
    Ok(on_pmus
        .next()
        .unwrap_or_else(|| Event::new(attr.event_type(), attr.config()))
        .with_extra_config(extra))
}

/// The event on this PMU, if that has its type. sysfs knows the PMU's CPUs, which keeps a code for
/// one kind of core off the others.
fn on_pmu(pmu: &str, attr: &Attr) -> Option<Event> {
    if matches!(pmu, "software" | "tracepoint") {
        return None;
    }
    let event = Event::from(
        Dynamic::builder(pmu)
            .ok()?
            .field("config", attr.config())
            .ok()?
            .build()
            .ok()?,
    );
    (Builder::new(&event).attr().event_type() == attr.event_type()).then_some(event)
}

/// Copies what the name asks for, and none of libpfm's own defaults.
fn apply_modifiers(name: &str, Encoded { attr, cpu, .. }: &Encoded, builder: &mut Builder) {
    let names = |modifiers: &[&str]| {
        let mut keys = name
            .split(SEPARATORS)
            .skip(1)
            .filter_map(|part| part.split('=').next());
        keys.any(|key| {
            modifiers
                .iter()
                .any(|modifier| modifier.eq_ignore_ascii_case(key))
        })
    };
    if names(&["u", "k", "h", "hv"]) {
        builder
            .exclude_user(attr.exclude_user())
            .exclude_kernel(attr.exclude_kernel())
            .exclude_hv(attr.exclude_hv() || !names(&["h", "hv"]));
    }
    if names(&["mg", "mh"]) {
        builder
            .exclude_guest(attr.exclude_guest())
            .exclude_host(attr.exclude_host());
    }
    if let Some(cpu) = *cpu {
        builder.one_cpu(cpu);
    }
    builder
        .pinned(attr.pinned())
        .exclusive(attr.exclusive())
        .attr_mut()
        .set_precise_ip(attr.precise_ip())
        .set_freq(attr.freq())
        .set_sample_period(attr.sample_period());
}
