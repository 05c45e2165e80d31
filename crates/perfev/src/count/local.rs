//! Counters that their own thread reads without a system call.

use std::sync::Arc;

use perfev_core::{Attr, ForkMark, OpenStep, UserPage};

use super::values::Values;
use super::{Counter, Group, Reading};
use crate::host::{Fd, Host, Refusal};
use crate::open::{Opener, Plain, Request, Site};
use crate::{Builder, Error, Result, Target};

/// How a [`LocalCounter`] or [`LocalGroup`] is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadMethod {
    /// With `rdpmc` on x86-64 or `mrs` on aarch64.
    UserSpace,
    /// With `read(2)`. The event is disabled, off the PMU for the moment or no hardware event; the
    /// machine forbids the instruction or has several kinds of core; or no page could be mapped.
    SystemCall,
}

/// Maps the control page of each event that could use it.
#[derive(Default)]
struct Pages(Vec<UserPage>);

impl Opener for Pages {
    fn open(&mut self, attr: &Attr, site: Site<'_>) -> Result<Fd, Refusal> {
        // A thread that moves to another kind of core in mid-read may ask for a counter that does
        // not exist there, which is fatal.
        if !site.request.is_on_core() || !site.host.has_one_kind_of_core() {
            return Plain.open(attr, site);
        }
        if site.request.is_share_of_slots() {
            return Plain.open(attr, site);
        }
        let mut readable = attr.clone();
        if cfg!(target_arch = "aarch64") {
            const USER_ACCESS: u64 = 1 << 1;
            readable.set_config1(attr.config1() | USER_ACCESS);
        }
        match site
            .host
            .open_in_core(site.leader, |leader| UserPage::open(&readable, leader))
        {
            Ok((page, descriptor)) => {
                self.0.push(page);
                Ok(Fd::Real(Arc::new(descriptor)))
            }
            Err(error)
                if error.step() != OpenStep::Open || readable != *attr || !site.host.is_real() =>
            {
                Plain.open(attr, site)
            }
            Err(error) => Err(error),
        }
    }
}

fn check(builder: &Builder) -> Result<()> {
    if builder.target == Target::this_thread() && !builder.attr.inherit() {
        return Ok(());
    }
    let cause = "a local counter watches only the calling thread, on every CPU and without inherit";
    Err(Error::invalid(cause, "use an ordinary Counter or Group")
        .with_event(builder.name())
        .with_target(&builder.target))
}

#[inline]
fn check_process(mark: ForkMark) -> Result<()> {
    if !mark.is_in_child() {
        return Ok(());
    }
    let cause = "the counter was opened before a fork, and watches the parent's thread";
    Err(Error::invalid(cause, "open another in the child"))
}

/// `missed` is the baseline's, which a lone counter works out ahead.
#[inline]
fn exact_count(page: &UserPage, baseline: &Values, missed: u64) -> Option<u64> {
    let now = page.count()?;
    (now.time_missed <= missed).then(|| now.count.wrapping_sub(baseline.count))
}

#[inline]
fn reading(page: &UserPage, baseline: &Values) -> Option<Reading> {
    let now = page.reading()?;
    Some(Values::new(now.count, now.time_enabled, now.time_running).since(baseline))
}

/// A counter of the calling thread that is read in user space where the machine allows it, and
/// with `read(2)` elsewhere. [`read_method`](Self::read_method) tells which.
///
/// Leave it enabled and subtract reads: a disabled counter takes the system call. In a forked child
/// every call fails with [`InvalidInput`](crate::ErrorKind::InvalidInput).
///
/// ```
/// use perfev::{Builder, ReadMethod, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let faults = Builder::new(Software::PAGE_FAULTS).enabled(true).build_local()?;
/// let before = faults.read()?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// assert!(faults.read()? > before);
/// assert_eq!(faults.read_method(), ReadMethod::SystemCall); // as for every software event
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// The instruction reads the current CPU. So although another thread can read a [`Counter`],
///
/// ```
/// fn share(counter: perfev::Counter) {
///     std::thread::scope(|scope| _ = scope.spawn(|| counter.read()));
///     std::thread::spawn(move || counter.read());
/// }
/// ```
///
/// it can neither borrow nor take this one:
///
/// ```compile_fail,E0277
/// fn share(counter: perfev::LocalCounter) {
///     std::thread::scope(|scope| _ = scope.spawn(|| counter.read()));
/// }
/// ```
///
/// ```compile_fail,E0277
/// fn share(counter: perfev::LocalCounter) {
///     std::thread::spawn(move || counter.read());
/// }
/// ```
#[derive(Debug)]
pub struct LocalCounter {
    counter: Counter,
    /// With the baseline. In a forked child a page gives no count, so only calls check for that.
    page: Option<(UserPage, Values)>,
    missed_at_baseline: u64,
    process: ForkMark,
}

impl Builder {
    /// Opens a [`LocalCounter`].
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build). The target must be the calling thread, without `inherit`.
    pub fn build_local(&self) -> Result<LocalCounter> {
        check(self)?;
        let (host, mut pages) = (&Host::current(), Pages::default());
        let request = Request::leader(self, &self.target, host)?;
        let counter = Counter::open_with(request, &self.target, host, &mut pages)?;
        let page = pages.0.pop().filter(|_| counter.direct.is_some());
        Ok(LocalCounter {
            counter,
            page: page.map(|page| (page, Values::default())),
            missed_at_baseline: 0,
            process: ForkMark::new(),
        })
    }
}

impl LocalCounter {
    #[inline]
    fn in_user_space<T>(&self, read: impl Fn(&UserPage, &Values) -> Option<T>) -> Option<T> {
        let (page, baseline) = self.page.as_ref()?;
        read(page, baseline)
    }

    /// How [`read`](Self::read) would get its count now. Where the kernel does not share its clock,
    /// as in many virtual machines, [`reading`](Self::reading) takes the system call regardless.
    #[must_use]
    pub fn read_method(&self) -> ReadMethod {
        self.in_user_space(|page, _| page.count())
            .map_or(ReadMethod::SystemCall, |_| ReadMethod::UserSpace)
    }

    /// Like [`Counter::read`].
    ///
    /// # Errors
    ///
    /// As for [`Counter::read`].
    #[inline]
    pub fn read(&self) -> Result<u64> {
        match self
            .in_user_space(|page, baseline| exact_count(page, baseline, self.missed_at_baseline))
        {
            Some(count) => Ok(count),
            None => self.read_from_kernel(),
        }
    }

    #[inline(never)]
    fn read_from_kernel(&self) -> Result<u64> {
        check_process(self.process)?;
        self.counter.read()
    }

    /// Like [`Counter::reading`].
    ///
    /// # Errors
    ///
    /// As for [`Counter::reading`].
    #[inline]
    pub fn reading(&self) -> Result<Reading> {
        self.in_user_space(reading).map_or_else(
            || check_process(self.process).and_then(|()| self.counter.reading()),
            Ok,
        )
    }

    /// Like [`Counter::enable`].
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`].
    #[inline]
    pub fn enable(&mut self) -> Result<()> {
        check_process(self.process)?;
        self.counter.enable()
    }

    /// Like [`Counter::disable`].
    ///
    /// # Errors
    ///
    /// As for [`Counter::disable`].
    #[inline]
    pub fn disable(&mut self) -> Result<()> {
        check_process(self.process)?;
        self.counter.disable()
    }

    /// Like [`Counter::reset`].
    ///
    /// # Errors
    ///
    /// As for [`Counter::reset`].
    pub fn reset(&mut self) -> Result<()> {
        check_process(self.process)?;
        self.counter.reset()?;
        if let (Some((_, baseline)), Some((_, new))) = (&mut self.page, &self.counter.direct) {
            (*baseline, self.missed_at_baseline) = (*new, new.missed());
        }
        Ok(())
    }
}

/// A [`Group`] of the calling thread that is read like a [`LocalCounter`].
///
/// In user space the members are read one after another, a few instructions apart. If any of them
/// needs the system call, one call reads them all.
///
/// ```
/// use perfev::{Builder, LocalGroup, events::Hardware};
/// # perfev_testkit::require!(HardwarePmu);
///
/// let events = [Hardware::CPU_CYCLES, Hardware::INSTRUCTIONS].map(Builder::new);
/// let mut group = LocalGroup::open(&events)?;
/// group.enable()?;
/// assert!(group.read()?.iter().all(|&count| count > 0));
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// Unlike a [`Group`], it cannot leave its thread:
///
/// ```
/// fn send(mut group: perfev::Group) {
///     std::thread::spawn(move || group.enable());
/// }
/// ```
///
/// ```compile_fail,E0277
/// fn send(mut group: perfev::LocalGroup) {
///     std::thread::spawn(move || group.enable());
/// }
/// ```
#[derive(Debug)]
pub struct LocalGroup {
    group: Group,
    /// One for each member, or none.
    pages: Vec<UserPage>,
    counts: Vec<u64>,
    readings: Vec<Reading>,
    process: ForkMark,
}

impl LocalGroup {
    /// Opens the events as one group, which the first leads. Results are in the same order.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build_local`] and [`Group::add`].
    pub fn open<'a>(events: impl IntoIterator<Item = &'a Builder>) -> Result<Self> {
        let builders: Vec<_> = events.into_iter().collect();
        builders.iter().try_for_each(|builder| check(builder))?;
        let (mut pages, len) = (Pages::default(), builders.len());
        let group = Group::open_with(&builders, &Target::this_thread(), &mut pages)?;
        let pages = if pages.0.len() == len {
            pages.0
        } else {
            Vec::new()
        };
        Ok(Self {
            group,
            pages,
            counts: vec![0; len],
            readings: vec![Reading::default(); len],
            process: ForkMark::new(),
        })
    }

    /// How [`read`](Self::read) would get its counts now.
    #[must_use]
    pub fn read_method(&self) -> ReadMethod {
        match !self.pages.is_empty() && self.pages.iter().all(|page| page.count().is_some()) {
            true => ReadMethod::UserSpace,
            false => ReadMethod::SystemCall,
        }
    }

    /// Like [`Group::read`].
    ///
    /// # Errors
    ///
    /// As for [`Group::read`].
    #[inline]
    pub fn read(&mut self) -> Result<&[u64]> {
        let count = |page: &_, baseline: &Values| exact_count(page, baseline, baseline.missed());
        if fill(&mut self.counts, &self.pages, &mut self.group, count).is_none() {
            check_process(self.process)?;
            let data = self.group.read()?;
            self.counts
                .iter_mut()
                .zip(&data)
                .for_each(|(count, entry)| *count = entry.value());
        }
        Ok(&self.counts)
    }

    /// Like [`Group::reading`].
    ///
    /// # Errors
    ///
    /// As for [`Group::reading`].
    #[inline]
    pub fn reading(&mut self) -> Result<&[Reading]> {
        if fill(&mut self.readings, &self.pages, &mut self.group, reading).is_none() {
            check_process(self.process)?;
            let data = self.group.reading()?;
            self.readings
                .iter_mut()
                .zip(&data)
                .for_each(|(reading, entry)| *reading = entry.reading());
        }
        Ok(&self.readings)
    }

    /// Like [`Group::enable`].
    ///
    /// # Errors
    ///
    /// As for [`Group::enable`].
    #[inline]
    pub fn enable(&mut self) -> Result<()> {
        check_process(self.process)?;
        self.group.enable()
    }

    /// Like [`Group::disable`].
    ///
    /// # Errors
    ///
    /// As for [`Group::disable`].
    #[inline]
    pub fn disable(&mut self) -> Result<()> {
        check_process(self.process)?;
        self.group.disable()
    }

    /// Like [`Group::reset`].
    ///
    /// # Errors
    ///
    /// As for [`Group::reset`].
    pub fn reset(&mut self) -> Result<()> {
        check_process(self.process)?;
        self.group.reset()
    }
}

#[inline]
fn fill<T>(
    out: &mut [T],
    pages: &[UserPage],
    group: &mut Group,
    read: fn(&UserPage, &Values) -> Option<T>,
) -> Option<()> {
    pages.first()?;
    for ((value, page), baseline) in out.iter_mut().zip(pages).zip(group.direct_baselines()?) {
        *value = read(page, baseline)?;
    }
    Some(())
}
