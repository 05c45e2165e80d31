use std::path::Path;

use perfev_record::tracepoint::Format;
use perfev_sys as sys;

use super::pmu::did_you_mean;
use super::text::{cite, has_wildcard};
use super::tracefs::{Tracefs, unknown};
use super::{Event, Modes};
use crate::host::Host;
use crate::{Error, ErrorKind, Result};

/// A named place in the kernel, or a probe that was defined through tracefs.
///
/// Most fire only in the kernel, so kernel mode is counted by default. Those of `syscalls` and
/// uprobes fire in user mode.
///
/// ```
/// use perfev::{Builder, events::Tracepoint};
/// # perfev_testkit::require!(Tracefs, KernelMode);
///
/// let switch = Tracepoint::with_name("sched:sched_switch")?;
/// assert!(switch.format()?.field("next_pid").is_some());
///
/// let switches = Builder::new(switch).enabled(true).build()?;
/// std::thread::sleep(std::time::Duration::from_millis(20));
/// println!("left the CPU {} times", switches.read()?);
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tracepoint {
    pub(crate) id: u64,
    pub(crate) name: Option<String>,
    pub(crate) modes: Modes,
}

impl Tracepoint {
    /// The tracepoint with this id, which holds until the next boot. It needs no tracefs, and so is
    /// taken to [fire only in the kernel](Modes::KernelOnly).
    #[must_use]
    pub const fn with_id(id: u64) -> Self {
        Self {
            id,
            name: None,
            modes: Modes::KernelOnly,
        }
    }

    /// Looks up `subsystem:event`, or `subsystem/event`, in [tracefs](crate::events::tracefs()).
    ///
    /// # Errors
    ///
    /// [`UnsupportedEvent`](ErrorKind::UnsupportedEvent) if this kernel has none of that name, and
    /// those of [`tracefs`](crate::events::tracefs()). For wildcards, parse an [`EventList`](crate::events::EventList).
    pub fn with_name(name: impl AsRef<Path>) -> Result<Self> {
        Self::look_up(&name.as_ref().to_string_lossy())
    }

    fn look_up(name: &str) -> Result<Self> {
        // A path into tracefs ends in the same two names.
        let mut parts = name.rsplit([':', '/']).filter(|part| !part.is_empty());
        let (Some(event), Some(subsystem), false) =
            (parts.next(), parts.next(), has_wildcard(name))
        else {
            let cause = format!("{} is not the name of one tracepoint", cite(name));
            return Err(Error::invalid(cause, "write it as in `sched:sched_switch`"));
        };
        let mut tracefs = Tracefs::open(&Host::current())?;
        match tracefs.select(subsystem, event)?.pop() {
            Some(name) => tracefs.tracepoint(name),
            None => {
                let name = format!("{subsystem}:{event}");
                Err(unknown(&name).with_hint(did_you_mean(&name, &tracefs.all()?)))
            }
        }
    }

    /// The kernel's number for it, which is its attr's `config`.
    #[must_use]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// `subsystem:event`, unless it was made from an id.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The layout of its payload, which [decodes](Format::decode) a sample's raw data.
    ///
    /// # Errors
    ///
    /// As for [`with_name`](Self::with_name), and [`Malformed`](ErrorKind::Malformed).
    pub fn format(&self) -> Result<Format> {
        Format::parse(&self.format_text()?).map_err(|error| {
            Error::new(ErrorKind::Malformed, error.to_string())
                .with_event(Event::from(self.clone()).name())
        })
    }

    /// The text of its `format` file, as perf.data stores it.
    ///
    /// # Errors
    ///
    /// As for [`with_name`](Self::with_name).
    pub fn format_text(&self) -> Result<String> {
        let mut tracefs = Tracefs::open(&Host::current())?;
        if let Some(name) = &self.name {
            return tracefs.read(name, "format");
        }
        for name in tracefs.all()? {
            let found = match tracefs.tracepoint(name.clone()) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
                found => found,
            };
            if found.is_ok_and(|found| found.id == self.id) {
                return tracefs.read(&name, "format");
            }
        }
        Err(unknown(&self.id.to_string())
            .with_hint("ids change between boots, so look it up by name"))
    }
}

impl From<Tracepoint> for Event {
    fn from(Tracepoint { id, name, modes }: Tracepoint) -> Self {
        let name = name.unwrap_or_else(|| format!("tracepoint/config={id:#x}/"));
        Self::named(name, sys::PERF_TYPE_TRACEPOINT, id).with_modes(modes)
    }
}
