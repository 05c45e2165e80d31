//! The flame graph, drawn by inferno from folded stacks.

use std::io::Write;

use anyhow::{Result, ensure};
use inferno::flamegraph::color::BasicPalette;
use inferno::flamegraph::{self, Palette, TextTruncateDirection};
use perfev_profile::{Unit, View};

use crate::terminal::escape;

/// Carries a name's semicolons through inferno, which would split the name at them.
const SEMICOLON: char = '\u{fdd0}';

pub fn draw(view: &View<'_>, summary: &str, is_off_cpu: bool) -> Result<Vec<u8>> {
    // inferno adds the weights up without a check, and cannot draw a total of zero.
    let weight = view.weight();
    ensure!(
        (1..usize::MAX as u64).contains(&weight),
        "a flame graph cannot show a total weight of {weight}"
    );
    let mut folded = Vec::new();
    view.write_folded_with(&mut folded, SEMICOLON)?;

    let mut options = flamegraph::Options::default();
    options.title = escape(view.name()).to_string();
    options.subtitle = Some(summary.to_owned());
    options.count_name = if view.unit() == Unit::Nanoseconds {
        "ns"
    } else {
        "events"
    }
    .to_owned();
    options.colors = Palette::Basic(if is_off_cpu {
        BasicPalette::Io
    } else {
        BasicPalette::Hot
    });
    options.hash = true;
    // Without its script, as in a README, labels overflow at the default.
    options.font_width = 0.64;
    options.text_truncate_direction = TextTruncateDirection::Left;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, str::from_utf8(&folded)?.lines(), &mut svg)?;
    svg.write_all(b"\n")?;
    Ok(String::from_utf8(svg)?.replace(SEMICOLON, ";").into_bytes())
}
