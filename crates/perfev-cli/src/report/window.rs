//! `--time FROM,TO`.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use perfev_profile::{Moment, Selection};

const FORMS: &str = "write FROM,TO in seconds as `perfev script` prints them, or from the recording's start as in +1.5,+3; either may be left out";

#[derive(Clone, Copy, Debug)]
pub struct Window {
    from: Option<Moment>,
    to: Option<Moment>,
}

impl Window {
    pub fn narrow(self, selection: Selection) -> Selection {
        let selection = self.from.into_iter().fold(selection, Selection::since);
        self.to.into_iter().fold(selection, Selection::until)
    }

    /// What to say when nothing is left.
    pub fn hint(recorded: Option<RangeInclusive<u64>>) -> String {
        let [first, last] = recorded.map_or([0; 2], |times| [*times.start(), *times.end()]);
        let seconds = |time: u64| {
            format!(
                "{}.{:06}",
                time / 1_000_000_000,
                time % 1_000_000_000 / 1000
            )
        };
        format!(
            "the recording runs from {} to {}, which is +0,+{}",
            seconds(first),
            seconds(last),
            seconds(last.saturating_sub(first))
        )
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (from, to) = text.split_once(',').ok_or(FORMS)?;
        let [from, to] = [from, to].map(|part| match part.trim() {
            "" => Ok(None),
            part => moment(part).map(Some).ok_or(FORMS),
        });
        match (from?, to?) {
            (Some(Moment::At(from)), Some(Moment::At(to))) if from > to => {}
            (Some(Moment::AfterStart(from)), Some(Moment::AfterStart(to))) if from > to => {}
            (from, to) => return Ok(Self { from, to }),
        }
        Err("it ends before it starts".to_owned())
    }
}

/// Exact to the nanosecond, which a float is not after some months of uptime.
fn moment(text: &str) -> Option<Moment> {
    let number = text.trim_start_matches('+').trim_end_matches([':', 's']);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.len() > 9 || !number.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let time: u64 = format!("0{whole}{fraction:0<9}").parse().ok()?;
    Some(match text.starts_with('+') {
        true => Moment::AfterStart(Duration::from_nanos(time)),
        false => Moment::At(time),
    })
}
