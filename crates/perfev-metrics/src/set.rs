//! Metrics, and top-down alone, opened on a target.

use perfev::{Caveat, CounterSet, Counts, Error, ErrorKind, Result, Target};

use crate::list::MetricList;
use crate::plan::MetricPlan;
use crate::tables::Tables;
use crate::tree::Breakdown;
use crate::values::MetricValues;

/// Measures metrics: the CPU's, by name, and formulas of your own.
///
/// ```
/// use perfev::Target;
/// use perfev_metrics::MetricSet;
/// # perfev_testkit::require!(PerfEvents);
///
/// let metrics = "ipc, faults_per_ms=page-faults/task-clock".parse()?;
/// let mut set = MetricSet::open(&metrics, &Target::this_thread())?;
/// let (_, values) = set.measure(|| std::hint::black_box(vec![1u8; 1 << 20]))?;
///
/// assert!(values["faults_per_ms"].value() > Some(0.0));
/// println!("{values}");
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Debug)]
pub struct MetricSet {
    plan: MetricPlan,
    counters: CounterSet,
    /// What the previous interval ended with.
    latest: Option<Counts>,
    list: MetricList,
    tables: Tables,
    target: Target,
}

impl MetricSet {
    /// Opens the metrics' events on `target`, disabled, with the user's installed tables. A metric
    /// whose events cannot be counted has an [error](crate::MetricValue::error) for its value.
    ///
    /// # Errors
    ///
    /// As for [`Tables::current`], [`MetricPlan::new`] and [`CounterSet::open_available`].
    pub fn open(list: &MetricList, target: &Target) -> Result<Self> {
        Self::open_with(list, target, Tables::current()?)
    }

    /// The same with other tables.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_with(list: &MetricList, target: &Target, tables: Tables) -> Result<Self> {
        let mut list = list.clone();
        list.is_system_wide |= *target == Target::system();
        let plan = MetricPlan::new(list.repeatable(false), &tables)?;
        Ok(Self {
            counters: CounterSet::open_available(&plan.runs()[0], target)?,
            plan,
            latest: None,
            list,
            tables,
            target: target.clone(),
        })
    }

    /// Starts counting, or goes on.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::enable`].
    pub fn enable(&mut self) -> Result<()> {
        self.counters.enable()
    }

    /// Stops counting, and keeps the counts.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::disable`].
    pub fn disable(&mut self) -> Result<()> {
        self.counters.disable()
    }

    /// The values for all that has been counted since the set was opened.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::read`].
    pub fn read(&self) -> Result<MetricValues> {
        self.plan.evaluate(&[self.counters.read()?])
    }

    /// The values for what has been counted since the last call of this.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::read`].
    pub fn read_interval(&mut self) -> Result<MetricValues> {
        let now = self.counters.read()?;
        let span = match self.latest.replace(now.clone()) {
            Some(earlier) => now.since(&earlier)?,
            None => now,
        };
        self.plan.evaluate(&[span])
    }

    /// The ways in which the counts fall short of the target. Usually there are none.
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        self.counters.caveats()
    }

    /// Counts while `work` runs. Events that do not fit the PMU together share it, and the values
    /// that need them are [estimated](crate::Trust::Estimated).
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::measure`].
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, MetricValues)> {
        let (output, counts) = self.counters.measure(work)?;
        Ok((output, self.plan.evaluate(&[counts])?))
    }

    /// Runs `work` once for each group of events, so that every count is exact, and returns each
    /// run's output. The values [say](MetricValues::disagreement) how far the runs were apart.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open) and [`measure`](Self::measure).
    pub fn measure_exactly<T>(
        &mut self,
        mut work: impl FnMut() -> T,
    ) -> Result<(Vec<T>, MetricValues)> {
        self.disable()?;
        let plan = MetricPlan::new(self.list.clone().repeatable(true), &self.tables)?;
        let runs = plan.runs().iter();
        let runs =
            runs.map(|events| CounterSet::open_available(events, &self.target)?.measure(&mut work));
        let (outputs, counts): (Vec<_>, Vec<_>) = runs.collect::<Result<_>>()?;
        Ok((outputs, plan.evaluate(&counts)?))
    }
}

/// Tells why code is slow: what share of the CPU's pipeline did useful work, was wasted on wrong
/// guesses, waited for instructions, or waited for data.
///
/// ```no_run
/// use perfev::Target;
/// use perfev_metrics::TopDown;
/// # fn work() {}
///
/// let mut topdown = TopDown::open(&Target::this_thread())?;
/// let (result, tree) = topdown.measure(|| work())?;
/// println!("{tree}");
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// It counts user mode. For other settings, and for other metrics beside the tree, see
/// [`MetricList::topdown`].
#[derive(Debug)]
pub struct TopDown(MetricSet);

impl TopDown {
    /// Opens two levels if the CPU can count them at once, and otherwise one.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) or [`NoPmu`](ErrorKind::NoPmu), with the CPU's name
    /// and what it offers, if it has no top-down. Otherwise as for [`CounterSet::open`].
    pub fn open(target: &Target) -> Result<Self> {
        Self::of(MetricList::new().topdown(), target)
    }

    /// Opens the tree down to `level`. Those beyond the second need [tables](Tables).
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_to(level: u32, target: &Target) -> Result<Self> {
        Self::of(MetricList::new().topdown_to(level), target)
    }

    fn of(list: &MetricList, target: &Target) -> Result<Self> {
        let set = MetricSet::open(list, target)?;
        let counts = set.counters.read()?;
        let refusals: Vec<_> = counts
            .iter()
            .map_while(|count| count.reading().err())
            .collect();
        match refusals.first() {
            Some(refusal) if refusals.len() == counts.iter().len() => Err(refusal.clone()),
            _ => Ok(Self(set)),
        }
    }

    /// Starts counting, or goes on.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::enable`].
    pub fn enable(&mut self) -> Result<()> {
        self.0.enable()
    }

    /// Stops counting, and keeps the counts.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::disable`].
    pub fn disable(&mut self) -> Result<()> {
        self.0.disable()
    }

    /// The tree of all that has been counted since opening.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::read`].
    pub fn read(&self) -> Result<Breakdown> {
        breakdown(self.0.read()?)
    }

    /// The tree of what has been counted since the last call of this.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::read`].
    pub fn read_interval(&mut self) -> Result<Breakdown> {
        breakdown(self.0.read_interval()?)
    }

    /// The ways in which the counts fall short of the target. Usually there are none.
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        self.0.caveats()
    }

    /// Counts while `work` runs.
    ///
    /// # Errors
    ///
    /// As for [`CounterSet::measure`].
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Breakdown)> {
        let (output, values) = self.0.measure(work)?;
        Ok((output, breakdown(values)?))
    }

    /// As [`MetricSet::measure_exactly`]. Unless a level was chosen, it gives two where the CPU has
    /// them.
    ///
    /// # Errors
    ///
    /// As there.
    pub fn measure_exactly<T>(&mut self, work: impl FnMut() -> T) -> Result<(Vec<T>, Breakdown)> {
        let (outputs, values) = self.0.measure_exactly(work)?;
        Ok((outputs, breakdown(values)?))
    }
}

fn breakdown(values: MetricValues) -> Result<Breakdown> {
    (values.breakdown).ok_or_else(|| Error::new(ErrorKind::Other, "the plan has no tree"))
}
