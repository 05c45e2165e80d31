//! From the values of runs to a change, its confidence interval and a verdict.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// A change whose whole interval lies within this many percent is none.
pub(crate) const SAME_WITHIN: f64 = 2.0;

/// One quantity of one subject, over all of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    #[serde(serialize_with = "tidy")]
    error: f64,
    #[serde(serialize_with = "tidy")]
    mean: f64,
    #[serde(serialize_with = "tidy")]
    median: f64,
    runs: u32,
    #[serde(serialize_with = "tidy")]
    spread: f64,
}

/// Four decimals, and none for a whole number.
fn tidy<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    match value.fract() == 0.0 {
        true => serializer.serialize_u64(*value as u64),
        false => serializer.serialize_f64((value * 1e4).round() / 1e4),
    }
}

impl Statistics {
    /// `None` for fewer than two values.
    pub(crate) fn of(values: &[u64]) -> Option<Self> {
        let runs = u32::try_from(values.len()).ok().filter(|&runs| runs > 1)?;
        let sorted = sorted(values.iter().map(|&value| value as f64));
        let middle = median(&sorted);
        let cut = trimmed(runs) as usize;
        let kept = &sorted[cut..sorted.len() - cut];

        // Yuen's standard error, from the values with the outer ones moved in to the kept range.
        let (least, most) = (kept[0], kept[kept.len() - 1]);
        let moved_in = sorted.iter().map(|value| value.clamp(least, most) - middle);
        let centre = moved_in.clone().sum::<f64>() / f64::from(runs);
        let mut squares: f64 = moved_in.map(|value| (value - centre).powi(2)).sum();
        // Counts that flip between neighbours would look exact whenever one side was trimmed away.
        if sorted[0] != sorted[sorted.len() - 1] {
            squares = squares.max(f64::from(runs) / 4.0);
        }
        let len = kept.len() as f64;
        Some(Self {
            error: (squares / (len * (len - 1.0))).sqrt(),
            mean: middle + kept.iter().map(|value| value - middle).sum::<f64>() / len,
            median: middle,
            runs,
            spread: median(&self::sorted(
                sorted.iter().map(|value| (value - middle).abs()),
            )),
        })
    }

    /// The middle value.
    #[must_use]
    pub fn median(&self) -> f64 {
        self.median
    }

    /// Half of the runs lie within this of the median.
    #[must_use]
    pub fn spread(&self) -> f64 {
        self.spread
    }

    /// The mean without the lowest and the highest fifth. Changes are between two of these, since a
    /// median of small counts moves in whole steps.
    #[must_use]
    pub fn trimmed_mean(&self) -> f64 {
        self.mean
    }

    /// How many runs gave a value.
    #[must_use]
    pub fn runs(&self) -> u32 {
        self.runs
    }

    /// Whether runs could have given it.
    pub(crate) fn is_valid(&self) -> bool {
        let values = [self.error, self.mean, self.median, self.spread];
        let is_count = |value: &f64| (0.0..=u64::MAX as f64).contains(value);
        self.runs > 1 && values.iter().all(is_count)
    }

    /// Whether the mean's interval is no wider than this on each side.
    pub(crate) fn is_known_within(&self, percent: f64) -> bool {
        self.mean == 0.0 || student(self.freedom()) * self.error <= self.mean * percent / 100.0
    }

    fn freedom(&self) -> f64 {
        f64::from(self.runs - 2 * trimmed(self.runs) - 1)
    }
}

fn trimmed(runs: u32) -> u32 {
    runs / 5
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// Student's t for 99.9% on both sides. A comparison looks about ten times, which leaves 99%.
fn student(freedom: f64) -> f64 {
    #[rustfmt::skip]
    const TABLE: [(f64, f64); 13] = [
        (1.0, 636.62), (2.0, 31.599), (3.0, 12.924), (4.0, 8.610), (5.0, 6.869), (6.0, 5.959),
        (8.0, 5.041), (10.0, 4.587), (15.0, 4.073), (20.0, 3.850), (30.0, 3.646), (60.0, 3.460),
        (f64::INFINITY, 3.291),
    ];
    let above = TABLE.partition_point(|row| row.0 <= freedom);
    let above = above.clamp(1, TABLE.len() - 1);
    let ((few, high), (many, low)) = (TABLE[above - 1], TABLE[above]);
    // It is nearly linear in the reciprocal.
    low + (high - low) * (freedom.recip() - many.recip()) / (few.recip() - many.recip())
}

/// Whether a subject costs more than its reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The whole interval is below 0.
    Better,
    /// The whole interval is above 0.
    Worse,
    /// The interval holds 0, and lies within 2% of it.
    Same,
    /// The interval holds 0, and is wider than that.
    CannotTell,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Same => "same",
            Self::CannotTell => "cannot tell",
        })
    }
}

/// By how many percent a subject exceeds its reference. From a reference of 0 it is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    percent: f64,
    low: f64,
    high: f64,
}

impl Change {
    /// The interval is Fieller's for a ratio, which also holds for a reference near 0.
    pub(crate) fn between(old: &Statistics, new: &Statistics) -> Self {
        if old.mean == 0.0 && new.mean == 0.0 {
            return Self::of_ratios([1.0; 3]);
        }
        let (old_variance, new_variance) = (old.error.powi(2), new.error.powi(2));
        let welch = (old_variance + new_variance).powi(2)
            / (old_variance.powi(2) / old.freedom() + new_variance.powi(2) / new.freedom());
        // Without any variance that is 0 / 0, which `max` passes over.
        let t_squared = student(welch.max(1.0)).powi(2);
        let (old_margin, new_margin) = (t_squared * old_variance, t_squared * new_variance);
        let (old_clear, new_clear) = (old.mean.powi(2) - old_margin, new.mean.powi(2) - new_margin);
        let discriminant = new_clear * old_margin + old.mean.powi(2) * new_margin;
        let sum = old.mean * new.mean + discriminant.max(0.0).sqrt();
        Self::of_ratios([
            new.mean / old.mean,
            if new_clear > 0.0 {
                new_clear / sum
            } else {
                0.0
            },
            if old_clear > 0.0 {
                sum / old_clear
            } else {
                f64::INFINITY
            },
        ])
    }

    /// With room for the reference to be off by this factor, either way.
    pub(crate) fn widened(self, factor: f64) -> Self {
        let ratio = |percent: f64| 1.0 + percent / 100.0;
        let (low, high) = (ratio(self.low) / factor, ratio(self.high) * factor);
        Self::of_ratios([ratio(self.percent), low, high])
    }

    /// Rounded, so that 101 over 100 is within a limit of 1%.
    fn of_ratios(ratios: [f64; 3]) -> Self {
        let [percent, low, high] = ratios.map(|ratio| ((ratio - 1.0) * 1e13).round() / 1e11 + 0.0);
        Self { percent, low, high }
    }

    /// The best estimate.
    #[must_use]
    pub fn percent(&self) -> f64 {
        self.percent
    }

    /// The lower and upper end of the 99% confidence interval, in percent.
    #[must_use]
    pub fn interval(&self) -> (f64, f64) {
        (self.low, self.high)
    }

    /// What the interval says.
    #[must_use]
    pub fn verdict(&self) -> Verdict {
        match self.interval() {
            (low, _) if low > 0.0 => Verdict::Worse,
            (_, high) if high < 0.0 => Verdict::Better,
            (low, high) if low >= -SAME_WITHIN && high <= SAME_WITHIN => Verdict::Same,
            _ => Verdict::CannotTell,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(old: &[u64], new: &[u64]) -> Change {
        Change::between(&Statistics::of(old).unwrap(), &Statistics::of(new).unwrap())
    }

    /// By hand: 3 to 8 are kept, and the values moved in have squares of 42.5 about their mean.
    #[test]
    fn outliers_are_trimmed() {
        let all = Statistics::of(&[9000, 2, 3, 4, 5, 6, 7, 8, 9, 0]).unwrap();
        assert_eq!((all.median, all.mean, all.spread), (5.5, 5.5, 2.5));
        assert!((all.error - (42.5f64 / 30.0).sqrt()).abs() < 1e-12);
        assert_eq!(Statistics::of(&[1]), None);
    }

    #[test]
    fn t_between_the_rows_is_near_the_published_value() {
        for (freedom, t) in [(1.0, 636.62), (7.0, 5.408), (12.0, 4.318), (120.0, 3.373)] {
            assert!((student(freedom) / t - 1.0).abs() < 0.01, "{freedom}");
        }
    }

    #[test]
    fn exact_counts_have_exact_changes() {
        for (old, new, percent, verdict) in [
            (100, 101, 1.0, Verdict::Worse),
            (100, 100, 0.0, Verdict::Same),
            (100, 0, -100.0, Verdict::Better),
            (0, 0, 0.0, Verdict::Same),
            (0, 1, f64::INFINITY, Verdict::Worse),
            (u64::MAX, u64::MAX, 0.0, Verdict::Same),
        ] {
            let change = change(&[old; 10], &[new; 10]);
            assert_eq!(change.interval(), (percent, percent), "{old} to {new}");
            assert_eq!((change.percent(), change.verdict()), (percent, verdict));
        }
    }

    #[test]
    fn a_rise_from_a_reference_near_zero_is_seen() {
        let change = change(&[0, 0, 0, 0, 0, 0, 0, 1, 1, 1], &[100; 10]);
        assert!(
            change.low > 1000.0 && change.high.is_infinite(),
            "{change:?}"
        );
    }

    /// Each is looked at as often as a comparison looks, and one miss counts against it.
    #[test]
    fn intervals_hold_the_true_change_whatever_the_noise() {
        let noises: [fn(&mut fastrand::Rng) -> u64; 4] = [
            |random| 50 + u64::from(random.bool()),
            |random| 1000 + random.u64(..100),
            |random| (1000.0 / (1.0 - random.f64())) as u64,
            |random| 1000 + random.u64(..10) + 4000 * u64::from(random.u8(..4) == 0),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for (index, noise) in noises.iter().enumerate() {
            for (factor, truth) in [(1, 0.0), (3, 200.0)] {
                let misses = (0..200).filter(|_| {
                    let old: Vec<_> = (0..160).map(|_| noise(&mut random)).collect();
                    let new: Vec<_> = (0..160).map(|_| noise(&mut random) * factor).collect();
                    [10, 20, 40, 80, 160].iter().any(|&runs| {
                        let (low, high) = change(&old[..runs], &new[..runs]).interval();
                        !(low..=high).contains(&truth)
                    })
                });
                let misses = misses.count();
                assert!(misses <= 6, "noise {index}, factor {factor}: {misses}");
            }
        }
    }
}
