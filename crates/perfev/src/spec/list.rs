//! Named events in groups: what an event string stands for.

use std::fmt;
use std::str::FromStr;

use super::parse::{self, ParseEventError, spell};
use crate::event::Event;
use crate::event::add_term;
use crate::event::names::DURATION_TIME;
use crate::event::text::{printable, quote};
use crate::host::Host;
use crate::{Builder, Result};

/// Events by name, in groups, as `perf stat -e` takes them.
///
/// ```
/// use perfev::events::EventList;
///
/// let list: EventList = "{Cycles, instructions}:u, faults,".parse()?;
/// assert_eq!(list.to_string(), "{cycles,instructions}:u,page-faults");
///
/// let error = "task-clock,page-fualts".parse::<EventList>().unwrap_err();
/// assert_eq!((error.word(), error.suggestion()), ("page-fualts", Some("page-faults")));
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// | Kind | Examples |
/// |---|---|
/// | Generic | `cycles`, `cs`, `L1-dcache-load-misses`, `PERF_COUNT_HW_CACHE_L1D:READ:MISS` |
/// | Raw code | `r1a8` |
/// | A PMU's own | `cpu/event=0xc0,umask=1/`, `power/energy-pkg/`, `uncore_imc/cas_count_read/` |
/// | Tracepoint | `sched:sched_switch`, `syscalls:sys_enter_*` |
/// | Breakpoint | `mem:0x1000/8:w` |
/// | Probe | `kprobe:vfs_read`, `uretprobe:/bin/bash:readline` |
/// | Wall clock | `duration_time` |
/// | Group | `{cycles,instructions}` |
/// | Modifiers, from `ukhGHIpPSDeW` | `cycles:uk`, `cpu/cycles/pp`, `{cycles,branches}:u` |
/// | Terms | `page-faults/name=misses,period=10/` |
///
/// Whatever a string leaves unsaid has [`Builder`]'s default.
///
/// A list displays in a standard spelling that parses back to an equal list, apart from settings
/// that strings cannot express, such as a target. Lists compare by their groups, events, settings
/// and given names, not by how they were spelled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventList {
    pub(super) groups: Vec<EntryGroup>,
}

/// Entries that are to be counted over exactly the same time. An event outside braces is a group of
/// one.
#[derive(Clone, Debug, PartialEq)]
pub struct EntryGroup {
    pub(super) entries: Vec<Entry>,
    pub(super) name: Option<String>,
    pub(super) is_weak: bool,
}

/// One event of an [`EventList`].
#[derive(Clone, Debug)]
pub struct Entry {
    pub(super) name: String,
    /// Whether a modifier's letters can follow `name` without a colon.
    pub(super) ends_open: bool,
    pub(super) subject: Subject,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Subject {
    Kernel(Box<Builder>),
    /// `duration_time`, with the name that it was given.
    WallClock(Option<String>),
}

impl EventList {
    /// The longest string that parses, in bytes.
    pub const MAX_TEXT: usize = 1 << 20;

    /// The most events that a string may stand for, with its wildcards expanded.
    pub const MAX_EVENTS: usize = 16_384;

    /// A list of no events.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Parses `text`, and asks `resolve` about each name that perfev does not know. It gets the
    /// name with whatever follows colons, and answers `Ok(None)` if it does not know it either. It
    /// is also asked about the name in `cpu/name,cmask=1/`.
    ///
    /// ```
    /// use perfev::Builder;
    /// use perfev::events::{EventList, Raw};
    ///
    /// let list = EventList::parse_with("loads:uk,cycles", |name| {
    ///     Ok((name == "loads").then(|| Builder::new(Raw::new(0x81d0))))
    /// })?;
    /// assert_eq!(list.to_string(), "r81d0:uk,cycles");
    /// # Ok::<(), perfev::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The first mistake. If `resolve` fails with a kind other than
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), and the name looks like a slip for one of
    /// perfev's, the error suggests that one instead.
    pub fn parse_with(
        text: &str,
        mut resolve: impl FnMut(&str) -> Result<Option<Builder>>,
    ) -> Result<Self, ParseEventError> {
        parse::list(text, &Host::current(), &mut resolve)
    }

    /// The groups, in order.
    #[must_use]
    pub fn groups(&self) -> &[EntryGroup] {
        &self.groups
    }

    /// The entries of all groups, in order.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.groups.iter().flat_map(|group| &group.entries)
    }

    /// The same, to change their settings.
    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.groups.iter_mut().flat_map(|group| &mut group.entries)
    }

    /// The number of entries.
    #[must_use]
    pub fn len(&self) -> usize {
        self.groups.iter().map(|group| group.entries.len()).sum()
    }

    /// Whether there are no entries. No string parses to such a list.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Adds an event on its own.
    pub fn push(&mut self, entry: impl Into<Entry>) {
        self.push_group([entry.into()]);
    }

    /// Adds a group, unless it is empty.
    pub fn push_group(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.push_entries(entries.into_iter().collect(), false);
    }

    /// Adds a [weak](EntryGroup::is_weak) group, unless it is empty.
    pub fn push_weak_group(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let entries = Vec::from_iter(entries);
        let is_weak = entries.len() > 1;
        self.push_entries(entries, is_weak);
    }

    fn push_entries(&mut self, entries: Vec<Entry>, is_weak: bool) {
        if !entries.is_empty() {
            self.groups.push(EntryGroup {
                entries,
                name: None,
                is_weak,
            });
        }
    }

    /// Adds the groups of `other`.
    pub fn append(&mut self, other: Self) {
        self.groups.extend(other.groups);
    }
}

/// Adds groups as they are, with their names and whether they are weak.
impl Extend<EntryGroup> for EventList {
    fn extend<I: IntoIterator<Item = EntryGroup>>(&mut self, groups: I) {
        self.groups.extend(groups);
    }
}

impl EntryGroup {
    /// Its entries, of which there is at least one. The first with a builder leads the group.
    #[must_use]
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The name before the braces, as in `ipc{cycles,instructions}`.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether the modifier `W` allows its events to be counted apart if they do not fit together.
    #[must_use]
    pub fn is_weak(&self) -> bool {
        self.is_weak
    }
}

impl Entry {
    /// The event as it was typed, with its own modifiers; or the value of `name=`; or a wildcard's
    /// match. It has no control characters, but may have commas and quotes, and need not be unique.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name as if `modifier` had been typed too: `cycles:u`, `cycles:pu` or `msr/tsc/u`.
    #[must_use]
    pub fn name_with_modifier(&self, modifier: &str) -> String {
        let colon = if self.ends_open { "" } else { ":" };
        format!("{}{colon}{modifier}", self.name)
    }

    /// The event with its terms and modifiers, and those of its group. `None` for `duration_time`.
    #[must_use]
    pub fn builder(&self) -> Option<&Builder> {
        match &self.subject {
            Subject::Kernel(builder) => Some(builder),
            Subject::WallClock(_) => None,
        }
    }

    /// The same, to change.
    pub fn builder_mut(&mut self) -> Option<&mut Builder> {
        match &mut self.subject {
            Subject::Kernel(builder) => Some(builder),
            Subject::WallClock(_) => None,
        }
    }

    /// Whether it is `duration_time`: nanoseconds of the wall clock, which the caller measures.
    #[must_use]
    pub fn is_duration_time(&self) -> bool {
        self.builder().is_none()
    }

    /// Whether the modes were chosen, by `u`, `k` or `h` or on the builder, and are not defaults.
    #[must_use]
    pub fn has_mode_modifier(&self) -> bool {
        self.builder().is_some_and(spell::has_chosen_modes)
    }

    /// The event with its terms, and its modifiers.
    fn spell(&self) -> (String, String) {
        match &self.subject {
            Subject::Kernel(builder) => (spell::event(builder), spell::modifiers(builder)),
            Subject::WallClock(name) => {
                let mut text = DURATION_TIME.to_owned();
                if let Some(name) = name {
                    add_term(&mut text, &spell::name_term(name));
                }
                (text, String::new())
            }
        }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.subject == other.subject
    }
}

impl From<Builder> for Entry {
    fn from(builder: Builder) -> Self {
        let name = printable(builder.name());
        Self {
            ends_open: name.ends_with('/'),
            name,
            subject: Subject::Kernel(Box::new(builder)),
        }
    }
}

impl From<&Builder> for Entry {
    fn from(builder: &Builder) -> Self {
        builder.clone().into()
    }
}

impl From<Event> for Entry {
    fn from(event: Event) -> Self {
        Builder::new(event).into()
    }
}

impl FromStr for EventList {
    type Err = ParseEventError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse_with(text, |_| Ok(None))
    }
}

/// Parses the [string](EventList) of one event, which may have modifiers.
impl FromStr for Builder {
    type Err = ParseEventError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let list: EventList = text.parse()?;
        let reason = match (list.len(), list.entries().find_map(Entry::builder)) {
            (1, Some(builder)) => return Ok(builder.clone()),
            (1, None) => "is not an event of the kernel's".to_owned(),
            (count, _) => format!("stands for {count} events, where one is wanted"),
        };
        Err(ParseEventError::whole(
            text,
            &reason,
            "name one event that the kernel counts",
        ))
    }
}

impl FromStr for Event {
    type Err = ParseEventError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let builder: Builder = text.parse()?;
        if builder != Builder::new(&builder.event) {
            let reason = "has settings that an `Event` cannot hold";
            return Err(ParseEventError::whole(
                text,
                reason,
                "parse it as a `Builder`",
            ));
        }
        Ok(builder.event)
    }
}

fn write_event(f: &mut fmt::Formatter<'_>, event: &str, modifiers: &str) -> fmt::Result {
    let is_open = modifiers.is_empty() || event.ends_with('/');
    write!(f, "{event}{}{modifiers}", if is_open { "" } else { ":" })
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (event, modifiers) = self.spell();
        write_event(f, &event, &modifiers)
    }
}

impl fmt::Display for EntryGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let ([only], None, false) = (&self.entries[..], &self.name, self.is_weak) {
            return only.fmt(f);
        }
        let spelled: Vec<_> = self.entries.iter().map(Entry::spell).collect();
        let first = &spelled[0].1;
        // After the braces, `D` and `e` would apply to the leader alone.
        let is_shared = !first.contains(['D', 'e']) && spelled.iter().all(|(_, own)| own == first);
        if let Some(name) = &self.name {
            f.write_str(&quote(name.as_bytes(), b"_.-"))?;
        }
        for (index, (event, own)) in spelled.iter().enumerate() {
            f.write_str(if index == 0 { "{" } else { "," })?;
            write_event(f, event, if is_shared { "" } else { own })?;
        }
        let shared = if is_shared { first } else { "" };
        write_event(
            f,
            "}",
            &format!("{shared}{}", if self.is_weak { "W" } else { "" }),
        )
    }
}

impl fmt::Display for EventList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, group) in self.groups.iter().enumerate() {
            write!(f, "{}{group}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}
