//! Which CPU this is, in the notation of the vendors' maps.

use std::fmt;
use std::str::FromStr;

use perfev::{Error, Result};

use crate::text::{cite, invalid, number};

/// The variant and the revision of a MIDR.
const VERSION_BITS: u32 = 0x00f0_000f;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cpu {
    X86 {
        vendor: String,
        family: u32,
        model: u32,
        stepping: u32,
    },
    Arm {
        midr: u32,
    },
    Unknown,
}

impl Cpu {
    /// The model, of an Intel CPU of family 6.
    pub(crate) fn intel_model(&self) -> Option<u32> {
        match *self {
            Self::X86 {
                family: 6, model, ..
            } if self.is_intel() => Some(model),
            _ => None,
        }
    }

    pub(crate) fn is_intel(&self) -> bool {
        matches!(self, Self::X86 { vendor, .. } if vendor == "GenuineIntel")
    }

    /// The generation, of an AMD Zen.
    pub(crate) fn zen(&self) -> Option<u32> {
        let Self::X86 {
            vendor,
            family,
            model,
            ..
        } = self
        else {
            return None;
        };
        match (&**vendor, family, model >> 4) {
            ("AuthenticAMD", 23, 0..=2) | ("HygonGenuine", 24, _) => Some(1),
            ("AuthenticAMD", 23, _) => Some(2),
            ("AuthenticAMD", 25, 0 | 2 | 4 | 5) => Some(3),
            ("AuthenticAMD", 25, _) => Some(4),
            ("AuthenticAMD", 26, 0..=2 | 4 | 6 | 7) => Some(5),
            ("AuthenticAMD", 26, _) => Some(6),
            _ => None,
        }
    }

    /// The implementer and the part number, of an Arm core.
    pub(crate) fn arm_part(&self) -> Option<(u32, u32)> {
        match self {
            Self::Arm { midr } => Some((midr >> 24, midr >> 4 & 0xfff)),
            _ => None,
        }
    }

    /// Whether a map's key stands for this CPU: on x86 a regular expression, which may leave out
    /// the stepping, and on Arm the MIDR of this or an earlier revision.
    pub(crate) fn matches(&self, key: &str) -> bool {
        match self {
            Self::Arm { midr } => number(key).is_some_and(|key| {
                let (part, version) = (key as u32 & !VERSION_BITS, key as u32 & VERSION_BITS);
                midr & !VERSION_BITS == part && midr & VERSION_BITS >= version
            }),
            Self::X86 { .. } => {
                let id = self.to_string();
                let model = id.rsplit_once('-').map_or("", |(model, _)| model);
                let mut pattern = regex_lite::RegexBuilder::new(&format!("^(?:{key})$"));
                let pattern = pattern.size_limit(1 << 16).build();
                pattern.is_ok_and(|pattern| pattern.is_match(&id) || pattern.is_match(model))
            }
            Self::Unknown => false,
        }
    }
}

impl FromStr for Cpu {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        let hex = |digits| u32::from_str_radix(digits, 16).ok();
        let x86 = |vendor: &str, family: &str, model, stepping| {
            let known = ["GenuineIntel", "AuthenticAMD", "HygonGenuine"];
            let known = known.into_iter().find(|it| it.eq_ignore_ascii_case(vendor));
            let is_word = vendor.chars().all(|c| c.is_ascii_alphanumeric());
            Some(Self::X86 {
                vendor: known.or(is_word.then_some(vendor))?.to_owned(),
                family: family.parse().ok()?,
                model: hex(model)?,
                stepping: hex(stepping)?,
            })
        };
        let cpu = match id.trim().split('-').collect::<Vec<_>>()[..] {
            [vendor, family, model] => x86(vendor, family, model, "0"),
            [vendor, family, model, stepping] => x86(vendor, family, model, stepping),
            [midr] => {
                (number(midr).and_then(|midr| midr.try_into().ok())).map(|midr| Self::Arm { midr })
            }
            _ => None,
        };
        cpu.ok_or_else(|| {
            invalid(
                format!("{} is no CPU's id", cite(id)),
                "write it as in `GenuineIntel-6-8F-8`, or for Arm `0x410fd493`",
            )
        })
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::X86 {
                vendor,
                family,
                model,
                stepping,
            } => write!(f, "{vendor}-{family}-{model:X}-{stepping:X}"),
            Self::Arm { midr } => write!(f, "{midr:#010x}"),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_matches_whole_and_may_leave_out_the_stepping() {
        for (id, key, is_match) in [
            ("GenuineIntel-6-8F-8", "GenuineIntel-6-8F", true),
            ("genuineintel-6-8f", "GenuineIntel-6-8F", true),
            ("GenuineIntel-6-8F-8", "GenuineIntel-6-8", false),
            ("GenuineIntel-6-55-4", "GenuineIntel-6-55-[01234]", true),
            ("GenuineIntel-6-55-7", "GenuineIntel-6-55-[01234]", false),
            ("GenuineIntel-6-9A-3", "GenuineIntel-6-(97|9A)", true),
            (
                "AuthenticAMD-25-11-1",
                "AuthenticAMD-25-[[:xdigit:]]+",
                true,
            ),
            ("AuthenticAMD-25-11-1", "AuthenticAMD-25-(", false),
            ("0x410fd493", "0x00000000410fd490", true),
            ("0x410fd492", "0x410fd493", false),
            ("0x411fd490", "0x410fd493", true),
            ("0x410fd4f0", "0x410fd490", false),
        ] {
            assert_eq!(id.parse::<Cpu>().unwrap().matches(key), is_match, "{key}");
        }
    }
}
