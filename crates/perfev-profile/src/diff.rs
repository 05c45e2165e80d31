//! What grew and shrank between two profiles.

use hashbrown::HashMap;

use crate::module::{Module, ModuleKind};
use crate::tally::Amount;
use crate::view::{Cost, View};

/// How many standard deviations a change must exceed. With two, one unchanged function in twenty
/// would stand out.
const DEVIATIONS: f64 = 3.0;

/// Two views of one unit, compared.
///
/// Functions are matched by name, so the two programs may have other names and paths, and
/// overloads count as one.
///
/// ```
/// # fn print(old: perfev_profile::View<'_>, new: perfev_profile::View<'_>) -> Option<()> {
/// for function in perfev_profile::Diff::new(old, new)?.functions() {
///     if !function.own.is_noise {
///         println!("{:+12.0} {:?}", function.own.weight, function.name);
///     }
/// }
/// # None }
/// ```
#[derive(Clone, Debug)]
pub struct Diff<'a> {
    pub(crate) old: View<'a>,
    pub(crate) new: View<'a>,
    /// What old weights are multiplied by, when shares are compared.
    pub(crate) scale: Option<f64>,
    /// The mean weight of an old sample and of a new one.
    periods: [f64; 2],
}

/// How much a weight grew.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Growth {
    /// The new weight less the old one, which [`Diff::by_share`] scales first.
    pub weight: f64,
    /// Whether chance in the sampling could explain it: it is within three standard deviations of
    /// the samples' counts. Two runs may differ for other reasons too.
    pub is_noise: bool,
}

/// A function in two profiles.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FunctionDiff<'a> {
    /// Its name. It may hold any character.
    pub name: &'a str,
    /// The module that holds it: in the new profile, if it is there.
    pub module: &'a Module,
    /// Its old cost.
    pub old: Cost,
    /// Its new cost.
    pub new: Cost,
    /// The growth of its self cost.
    pub own: Growth,
    /// The growth of its total cost.
    pub total: Growth,
}

impl<'a> Diff<'a> {
    /// Compares weights as they are, which suits two runs of the same work. `None` if one view
    /// counts time and the other does not.
    #[must_use]
    pub fn new(old: View<'a>, new: View<'a>) -> Option<Self> {
        let period = |view: &View<'_>| view.weight() as f64 / view.samples().max(1) as f64;
        (old.unit() == new.unit()).then_some(Self {
            periods: [period(&old), period(&new)],
            old,
            new,
            scale: None,
        })
    }

    /// Compares shares of the whole instead, which suits recordings of different lengths.
    #[must_use]
    pub fn by_share(mut self) -> Self {
        self.scale = Some(self.new.weight() as f64 / self.old.weight().max(1) as f64);
        self
    }

    /// The growth of the whole.
    #[must_use]
    pub fn whole(&self) -> Growth {
        self.growth(self.old.amount(), self.new.amount())
    }

    /// Every function of either view, by the size of the change in its self cost. Changes that are
    /// noise come last.
    #[must_use]
    pub fn functions(&self) -> Vec<FunctionDiff<'a>> {
        let mut found = HashMap::<_, (&Module, [Cost; 2])>::new();
        for (side, view) in [(1, &self.new), (0, &self.old)] {
            let mut modules = HashMap::new();
            let rows = view.group_by(
                |_| (),
                |frame| {
                    let key = (
                        frame.plain_function(),
                        frame.module().kind() == ModuleKind::Kernel,
                    );
                    modules.entry(key).or_insert(frame.module());
                    Some(key)
                },
            );
            for ((), key, cost) in rows {
                found
                    .entry(key)
                    .or_insert((modules[&key], Default::default()))
                    .1[side] = cost;
            }
        }
        let functions = found
            .into_iter()
            .map(|((name, _), (module, [old, new]))| FunctionDiff {
                name,
                module,
                old,
                new,
                own: self.growth(old.own_amount(), new.own_amount()),
                total: self.growth(old.total_amount(), new.total_amount()),
            });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_by(|a, b| {
            (a.own.is_noise.cmp(&b.own.is_noise))
                .then(b.own.weight.abs().total_cmp(&a.own.weight.abs()))
                .then((a.name, a.module.path()).cmp(&(b.name, b.module.path())))
        });
        functions
    }

    pub(crate) fn growth(&self, old: Amount, new: Amount) -> Growth {
        let scale = self.scale.unwrap_or(1.0);
        let (before, after) = (old.weight as f64 * scale, new.weight as f64);
        let period = |part: Amount, of_view: f64| match part.samples {
            0 => of_view,
            samples => part.weight as f64 / samples as f64,
        };
        // This is the variance if nothing changed, with both counts Poisson draws for one weight.
        let variance = (old.samples + new.samples) as f64
            * (period(old, self.periods[0]) * scale)
            * period(new, self.periods[1]);
        Growth {
            weight: after - before,
            is_noise: (after - before).abs() <= DEVIATIONS * variance.sqrt(),
        }
    }
}
