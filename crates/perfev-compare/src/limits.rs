//! How much each quantity may grow.

use std::str::FromStr;

use perfev::{Error, Result};

use crate::{PEAK_MEMORY, WALL_TIME, invalid};

const FORM: &str = "write a percentage such as 1 or 0.5%, or NAME=PERCENT, with commas between";

/// By how many percent each quantity may grow. The default sets no limit.
///
/// A bare percentage is for every event that was named. Time and memory have a limit only by name.
///
/// ```
/// let limits: perfev_compare::MaxIncrease = "1%, instructions=0.05%, wall-time=20%".parse()?;
/// assert_eq!(limits.of("page-faults"), Some(1.0));
/// assert_eq!(limits.of("instructions"), Some(0.05));
/// assert_eq!(limits.of("peak-memory"), None);
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MaxIncrease {
    events: Option<f64>,
    named: Vec<(String, f64)>,
}

impl MaxIncrease {
    /// The limit of the quantity with this name, in any letter case.
    #[must_use]
    pub fn of(&self, quantity: &str) -> Option<f64> {
        let is_event = !is_same(quantity, WALL_TIME) && !is_same(quantity, PEAK_MEMORY);
        self.by_name(quantity).or(self.events.filter(|_| is_event))
    }

    pub(crate) fn by_name(&self, quantity: &str) -> Option<f64> {
        let own = self.named.iter().find(|(name, _)| is_same(name, quantity));
        own.map(|&(_, percent)| percent)
    }

    /// Whether there is no limit at all.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A limit with a mistyped name would guard nothing.
    pub(crate) fn check_names(&self, quantities: &[&str]) -> Result<()> {
        let mut names = self.named.iter().map(|(name, _)| name);
        match names.find(|name| !quantities.iter().any(|known| is_same(known, name))) {
            Some(name) => Err(invalid(
                format!("there is a limit for {name:?}, which is not measured"),
                format!(
                    "add it to the events, or name one of {}",
                    quantities.join(", ")
                ),
            )),
            None => Ok(()),
        }
    }
}

pub(crate) fn is_same(one: &str, other: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(['_', ' '], "-");
    plain(one) == plain(other)
}

/// Commas, semicolons or line breaks separate the limits.
impl FromStr for MaxIncrease {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut limits = Self::default();
        let bytes = text.as_bytes();
        if bytes
            .windows(3)
            .any(|w| matches!(w, [b'0'..=b'9', b',', b'0'..=b'9']))
        {
            let cause = format!("{text:?} has a comma between digits");
            return Err(invalid(cause, "write decimals with a point, as in 0.5"));
        }
        let items = text.split([',', ';', '\n', '\r']).map(str::trim);
        for item in items.filter(|item| !item.is_empty()) {
            let (name, number) = match item.rsplit_once('=') {
                Some((name, number)) => (Some(name.trim()), number),
                None => (None, item),
            };
            let percent = number.trim_end_matches('%').trim().parse::<f64>().ok();
            let Some(percent) = percent.filter(|percent| (0.0..f64::INFINITY).contains(percent))
            else {
                return Err(invalid(format!("{item:?} is no limit"), FORM));
            };
            let earlier = match name {
                None => limits.events.replace(percent),
                Some(name) => {
                    let earlier = limits.by_name(name);
                    limits.named.push((name.to_owned(), percent));
                    earlier
                }
            };
            if earlier.is_some() {
                let cause = format!("{item:?} is a second limit for the same thing");
                return Err(invalid(cause, "keep one"));
            }
        }
        match limits.is_empty() {
            true => Err(invalid("the list of limits is empty", FORM)),
            false => Ok(limits),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_read_as_people_type_them() {
        for text in [
            "1,wall-time=0.5",
            "1\rwall-time=0.5",
            " +1 % ; Wall_Time = .5% ",
            "wall time=5e-1\r\n\r\n1.0%\r\n",
        ] {
            let limits: MaxIncrease = text.parse().unwrap();
            let found = ["cycles", WALL_TIME, PEAK_MEMORY].map(|name| limits.of(name));
            assert_eq!(found, [Some(1.0), Some(0.5), None], "{text:?}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for (text, cause) in [
            ("0,5", "with a point"),
            ("cycles=0,5%", "with a point"),
            ("1, 2", "second limit"),
            ("a=1,A=2", "second limit"),
            ("-1", "no limit"),
            ("nan", "no limit"),
            ("inf", "no limit"),
            ("cycles", "no limit"),
            (" ,", "empty"),
        ] {
            let error = text.parse::<MaxIncrease>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}
