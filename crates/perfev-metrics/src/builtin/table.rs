//! A table of built-in names, searched where it lies.
//!
//! Each line is an event: its name, its code without a unit mask or `-`, and then each unit mask as
//! `name=code`. A code is `config` or `config/config1`, in hexadecimal. After a mask's code, `+`
//! says that it adds up with others so marked. A part of an offcore response has instead
//! `~bits~response`: its own bits of `config1`, and those that it stands for beside a request.

/// `config` and `config1`.
pub(crate) type Code = (u64, u64);

const REQUEST_BITS: u64 = 0xffff;
const SNOOP_BITS: u64 = 0x7f << 31;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Table {
    /// libpfm4's name for the PMU, which may stand before `::`.
    pub(crate) name: &'static str,
    pub(super) text: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row(&'static str);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mask {
    pub(crate) name: &'static str,
    pub(crate) code: Code,
    adds_up: bool,
    offcore: Option<(u64, u64)>,
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

fn code(text: &str) -> Option<Code> {
    let (config, config1) = text.split_once('/').unwrap_or((text, "0"));
    hex(config).zip(hex(config1))
}

impl Table {
    pub(crate) fn rows(self) -> impl Iterator<Item = Row> {
        self.text.lines().skip(1).map(Row)
    }

    pub(crate) fn row(self, event: &str) -> Option<Row> {
        self.rows()
            .find(|row| row.name().eq_ignore_ascii_case(event))
    }
}

impl Row {
    pub(crate) fn name(self) -> &'static str {
        self.0.split(' ').next().unwrap_or_default()
    }

    pub(crate) fn bare(self) -> Option<Code> {
        code(self.0.split(' ').nth(1)?)
    }

    pub(crate) fn masks(self) -> impl Iterator<Item = Mask> {
        self.0.split(' ').skip(2).filter_map(|word| {
            let (name, rest) = word.split_once('=')?;
            let mut parts = rest.trim_end_matches('+').split('~');
            Some(Mask {
                name,
                code: code(parts.next()?)?,
                adds_up: rest.ends_with('+'),
                offcore: parts.next().and_then(hex).zip(parts.next().and_then(hex)),
            })
        })
    }

    pub(crate) fn mask(self, name: &str) -> Option<Mask> {
        self.masks()
            .find(|mask| mask.name.eq_ignore_ascii_case(name))
    }

    /// The code of the event with all of these masks, if they go together.
    pub(crate) fn with(self, masks: &[Mask]) -> Option<Code> {
        let Some(first) = masks.first() else {
            return self.bare();
        };
        if masks
            .iter()
            .all(|mask| mask.code == first.code && mask.offcore == first.offcore)
        {
            return Some(first.code);
        }
        if let Some(parts) = masks.iter().map(|mask| mask.offcore).collect() {
            return Some((first.code.0, self.offcore(parts)?));
        }
        let mut thresholds = masks.iter().map(|mask| mask.code.0 >> 24 & 0xff);
        let highest = thresholds.clone().max();
        let agree = thresholds.all(|threshold| threshold == 0 || Some(threshold) == highest);
        let add = |sum: Code, mask: &Mask| (sum.0 | mask.code.0, sum.1 | mask.code.1);
        (agree && masks.iter().all(|mask| mask.adds_up)).then(|| masks.iter().fold((0, 0), add))
    }

    /// A request, a supplier and a snoop's result. Each has a default for where it is left out.
    fn offcore(self, parts: Vec<(u64, u64)>) -> Option<u64> {
        let (mut requests, responses): (Vec<_>, Vec<_>) =
            (parts.into_iter()).partition(|(bits, _)| bits & REQUEST_BITS != 0);
        // Skylake's aliases also list a response, which libpfm4 takes only where one is the default.
        requests.iter_mut().for_each(|it| it.0 &= REQUEST_BITS);
        if requests.is_empty() {
            requests.push(self.mask("any_request")?.offcore?);
        }
        let snoops = responses.iter().filter(|(bits, _)| bits & !SNOOP_BITS == 0);
        let needs_default = [0, responses.len()].contains(&snoops.count());
        let request = requests.iter().fold(0, |sum, (bits, _)| sum | bits);
        let response = responses.iter().map(
            |&(bits, with_default)| {
                if needs_default { with_default } else { bits }
            },
        );
        Some(request | response.reduce(|a, b| a | b).unwrap_or(requests[0].1))
    }
}
