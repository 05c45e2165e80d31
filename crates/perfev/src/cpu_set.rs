use std::collections::{BTreeSet, btree_set};
use std::fmt;
use std::iter::FusedIterator;
use std::str::FromStr;

use crate::{Error, Result};

/// A set of CPU numbers. As text it is a list in the kernel's form, such as `0,2-3`.
///
/// ```
/// let cpus: perfev::CpuSet = "4, 0-2".parse()?;
/// assert_eq!(cpus, [0, 1, 2, 4].into());
/// assert_eq!(cpus.to_string(), "0-2,4");
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct CpuSet(BTreeSet<u32>);

impl CpuSet {
    /// The highest number that a list may hold. Linux supports at most 8,192 CPUs.
    const MAX_CPU: u32 = 65_535;

    /// Whether `cpu` is in the set.
    #[must_use]
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.contains(&cpu)
    }

    /// How many CPUs there are.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> CpuSetIter<'_> {
        CpuSetIter(self.0.iter())
    }
}

/// The CPUs of a [`CpuSet`], in ascending order.
#[derive(Clone, Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct CpuSetIter<'a>(btree_set::Iter<'a, u32>);

impl Iterator for CpuSetIter<'_> {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        self.0.next().copied()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl DoubleEndedIterator for CpuSetIter<'_> {
    fn next_back(&mut self) -> Option<u32> {
        self.0.next_back().copied()
    }
}

impl ExactSizeIterator for CpuSetIter<'_> {}
impl FusedIterator for CpuSetIter<'_> {}

impl<'a> IntoIterator for &'a CpuSet {
    type Item = u32;
    type IntoIter = CpuSetIter<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl<const N: usize> From<[u32; N]> for CpuSet {
    fn from(cpus: [u32; N]) -> Self {
        Self(cpus.into())
    }
}

/// Commas or white space separate the items. Numbers go up to 65,535.
impl FromStr for CpuSet {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last) = (first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
            (first <= last && last <= Self::MAX_CPU).then_some((first, last))
        };
        let tight = list.split('-').map(str::trim).collect::<Vec<_>>().join("-");
        let mut ranges = Vec::new();
        for item in tight
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|i| !i.is_empty())
        {
            ranges.push(range(item).ok_or_else(|| {
                Error::invalid(
                    format!("{item:?} is not a CPU or a range of CPUs"),
                    format!(
                        "write a list such as 0,2-3, with numbers up to {}",
                        Self::MAX_CPU
                    ),
                )
            })?);
        }
        // Overlapping ranges are walked once, however many there are.
        ranges.sort_unstable();
        let mut cpus = BTreeSet::new();
        for (first, last) in ranges {
            cpus.extend(first.max(cpus.last().map_or(0, |highest| highest + 1))..=last);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cpus = self.iter().peekable();
        while let Some(first) = cpus.next() {
            let mut last = first;
            while let Some(next) = cpus.next_if(|&next| next - 1 == last) {
                last = next;
            }
            write!(f, "{first}")?;
            if last > first {
                write!(f, "-{last}")?;
            }
            if cpus.peek().is_some() {
                f.write_str(",")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CpuSet({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_parse_as_people_and_the_kernel_write_them() {
        for (list, tidy) in [
            ("0,2-3\n", "0,2-3"),
            (" 3 , 0 - 1, ", "0-1,3"),
            ("0 1 2", "0-2"),
            ("0-7,2-3,5-9", "0-9"),
            ("\n", ""),
        ] {
            assert_eq!(
                list.parse::<CpuSet>().unwrap().to_string(),
                tidy,
                "{list:?}"
            );
        }
    }

    #[test]
    fn a_bad_item_is_named() {
        for item in ["3-1", "x", "1-", "0-4294967295", "1-2-3"] {
            let error = format!("0,{item}").parse::<CpuSet>().unwrap_err();
            assert!(error.to_string().contains(&format!("{item:?}")), "{error}");
        }
    }
}
