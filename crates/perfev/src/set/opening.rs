//! Opening a list's groups, and finding out which of their events cannot be counted.

use std::collections::HashMap;
use std::mem::take;

use perfev_sys::PERF_TYPE_TRACEPOINT;

use crate::event::{Event, Software};
use crate::host::Host;
use crate::open::{self, OpenGroup, Request, explain, fallback, quirks};
use crate::spec::{Entry, EventList};
use crate::target::Tasks;
use crate::{Builder, Error, ErrorKind, Group, Result, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tolerance {
    None,
    MissingEvents,
}

/// Events are named by their place among the list's entries.
#[derive(Default)]
pub(super) struct Opened {
    pub(super) groups: Vec<(OpenGroup, Vec<usize>)>,
    pub(super) refusals: Vec<(usize, Error)>,
}

type Member<'a> = (usize, &'a Builder);

pub(super) fn open(
    events: &EventList,
    target: &Target,
    host: &Host,
    tolerance: Tolerance,
) -> Result<Opened> {
    let Some(first) = events.entries().next() else {
        return Err(Error::invalid("the list has no events", "add at least one"));
    };
    // A process is attached once for all groups, so which of them open is tried on this thread.
    let is_trial = matches!(target.tasks, Tasks::Processes(_));
    let mut site = target.clone();
    if is_trial {
        site.tasks = Tasks::ThisThread;
    }
    let mut sorter = Sorter {
        target,
        site: &site,
        host,
        tolerance,
        opened: Opened::default(),
    };
    let mut next_entry = 0..;
    let mut groups = Vec::from_iter(events.groups().iter().map(|group| {
        let entries = group.entries().iter().zip(&mut next_entry);
        let named = entries.filter_map(|(entry, index)| Some((index, as_typed(entry)?)));
        (Vec::from_iter(named), group.is_weak())
    }));
    gather_top_down(&mut groups, host);
    for (named, is_weak) in &groups {
        let members = named.iter().map(|(index, builder)| (*index, builder));
        if let Err(error) = sorter.add(members.collect(), *is_weak) {
            return Err(for_whole_list(error, sorter.opened, events, target, host));
        }
    }
    let mut opened = sorter.opened;

    if opened.groups.is_empty() {
        // An event that counts nothing shows whether the target is at fault, and what its CPUs
        // and threads are.
        let dummy = Event::from(Software::DUMMY).with_name(first.name().to_owned());
        let requests = Request::group(&[&Builder::new(dummy)], target, host)?;
        let group = open::groups(vec![requests], target, host, &mut open::Plain)?.remove(0);
        opened.groups.push((group, Vec::new()));
    } else if is_trial {
        let trials = opened.groups.iter();
        let (requests, entries): (Vec<_>, Vec<_>) = trials
            .map(|(group, entries)| (group.requests.clone(), entries.clone()))
            .unzip();
        // The last close of a tracepoint takes the kernel milliseconds, so those stay open for
        // now. The others go, since a breakpoint would keep its register.
        let is_tracepoint = |request: &Request| request.attr.event_type() == PERF_TYPE_TRACEPOINT;
        opened
            .groups
            .retain(|(group, _)| group.requests.iter().all(is_tracepoint));
        let groups = open::groups(requests, target, host, &mut open::Plain)?;
        opened.groups = groups.into_iter().zip(entries).collect();
    }
    Ok(opened)
}

/// Intel's `slots` and its shares take one counter, for which separate groups would take turns. So
/// those that stand alone, in the same modes, become one weak group.
fn gather_top_down(groups: &mut [(Vec<(usize, Builder)>, bool)], host: &Host) {
    let modes_of = |members: &[(usize, Builder)]| {
        let [(_, Builder { event, attr, .. })] = members else {
            return None;
        };
        let code = quirks::intel_code(event, attr)?;
        (code == quirks::SLOTS || quirks::is_share_of_slots(code))
            .then(|| (attr.exclude_user(), attr.exclude_kernel()))
            .filter(|_| fallback::names_event(host, "slots"))
    };
    let mut firsts = HashMap::new();
    for index in 0..groups.len() {
        let Some(modes) = modes_of(&groups[index].0) else {
            continue;
        };
        let (first, members) = (
            *firsts.entry(modes).or_insert(index),
            take(&mut groups[index].0),
        );
        groups[first].0.extend(members);
        groups[first].1 = true;
    }
}

/// The entry's builder, with its event named so that errors say what the user wrote.
fn as_typed(entry: &Entry) -> Option<Builder> {
    let mut builder = entry.builder()?.clone();
    builder.event = builder.event.with_name(entry.name().to_owned());
    Some(builder)
}

/// Groups open one by one, so an error about descriptors knows only one group's needs.
fn for_whole_list(
    error: Error,
    opened: Opened,
    events: &EventList,
    target: &Target,
    host: &Host,
) -> Error {
    let slots = opened.groups.first().map(|(group, _)| group.shape.slots());
    let Some(slots) = slots.filter(|_| error.raw_os_error() == Some(libc::EMFILE)) else {
        return error;
    };
    let wanted = events.entries().filter_map(Entry::builder).count() - opened.refusals.len();
    // Reading the limit takes a descriptor.
    drop(opened);
    explain::descriptor_limit(wanted * slots, host).with_target(target)
}

/// Sorts events into those that open and those that do not.
struct Sorter<'a> {
    target: &'a Target,
    /// Where descriptors open: the target, or a stand-in for it.
    site: &'a Target,
    host: &'a Host,
    tolerance: Tolerance,
    opened: Opened,
}

impl Sorter<'_> {
    fn add(&mut self, members: Vec<Member<'_>>, is_weak: bool) -> Result<()> {
        if members.is_empty() {
            return Ok(());
        }
        for (_, builder) in &members {
            let admitted = self.target.admit(&builder.target);
            admitted.map_err(|error| error.with_event(builder.event.name()))?;
        }
        let error = match self.try_open(&members) {
            Ok(group) => {
                let entries = members.iter().map(|&(entry, _)| entry).collect();
                self.opened.groups.push((group, entries));
                return Ok(());
            }
            Err(error) if members.len() == 1 => return self.refuse(members[0].0, error),
            Err(error) if is_fatal(&error) => return Err(error),
            // Trying the members one by one can take long, and here would change nothing.
            Err(error)
                if !is_weak
                    && (self.tolerance == Tolerance::None || members.len() > Group::MAX_EVENTS) =>
            {
                return members
                    .iter()
                    .try_for_each(|&(entry, _)| self.refuse(entry, error.clone()));
            }
            Err(error) => error,
        };
        let mut countable = Vec::new();
        for &member in &members {
            match self.try_open(&[member]) {
                Ok(_) => countable.push(member),
                Err(error) => self.refuse(member.0, error)?,
            }
        }
        if countable.len() < members.len() {
            return self.add(countable, is_weak);
        }
        // Each opens alone, so the group is at fault.
        members.into_iter().try_for_each(|member| match is_weak {
            true => self.add(vec![member], false),
            false => self.refuse(member.0, error.clone()),
        })
    }

    fn try_open(&self, members: &[Member<'_>]) -> Result<OpenGroup> {
        let builders: Vec<_> = members.iter().map(|&(_, builder)| builder).collect();
        let requests = Request::group(&builders, self.target, self.host)?;
        let groups = open::groups(vec![requests], self.site, self.host, &mut open::Plain);
        Ok(groups
            .map_err(|error| error.with_target(self.target))?
            .remove(0))
    }

    fn refuse(&mut self, entry: usize, error: Error) -> Result<()> {
        if self.tolerance == Tolerance::None || is_fatal(&error) {
            return Err(error);
        }
        self.opened.refusals.push((entry, error));
        Ok(())
    }
}

/// Whether the error says nothing about the event that met it.
fn is_fatal(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::TargetNotFound => true,
        // ENOSPC is one breakpoint too many.
        ErrorKind::ResourceLimit => error.raw_os_error() != Some(libc::ENOSPC),
        _ => false,
    }
}
