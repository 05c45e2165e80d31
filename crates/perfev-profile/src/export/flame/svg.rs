//! The picture. It is complete without its script, which only zooms, searches and fits the window.

use std::fmt;
use std::io::{self, BufWriter, Write};

use crate::names::{brief, shorten};
use crate::text::Printable;
use crate::tree::Node;

/// In pixels, as are the next four.
const WIDTH: usize = 1200;
const MARGIN: usize = 10;
const ROW: usize = 16;
const HEADING: usize = 72;
const CHARACTER: f64 = 7.25;
/// A graph of more rows hangs from its root.
const ROWS_ON_A_SCREEN: usize = 40;
/// The most characters of a name in a tooltip.
const LONGEST_NAME: usize = 400;

#[derive(Clone, Copy)]
pub(super) struct Colour([u8; 3]);

impl Colour {
    pub const USER: Self = Self([244, 160, 72]);
    pub const WAITING: Self = Self([128, 180, 232]);
    pub const KERNEL: Self = Self([200, 152, 236]);
    pub const GENERATED: Self = Self([132, 204, 124]);
    pub const NEUTRAL: Self = Self([216, 216, 216]);
    pub const GREW: Self = Self([244, 92, 80]);
    pub const SHRANK: Self = Self([84, 148, 240]);

    /// Neighbours differ, and a function looks the same everywhere.
    pub fn varied_by(self, name: &str) -> Self {
        let bytes = name.bytes().rev().take(64);
        let hash = bytes.fold(0_u32, |hash, byte| {
            (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
        });
        let shift = (hash >> 8) % 64;
        let [red, green, blue] = self.0.map(u32::from);
        Self([red, green + shift * green / 256 - 20, blue].map(|part| part.min(255) as u8))
    }

    /// Paler for a `strength` below 1, but never as pale as no colour.
    pub fn weakened_to(self, strength: f64) -> Self {
        let share = 0.3 + 0.7 * strength;
        Self(
            self.0
                .map(|part| (255.0 - f64::from(255 - part) * share) as u8),
        )
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}

/// Text that stays text in XML and HTML.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = Printable::new(self.0).to_cow();
        let mut rest = &*text;
        while let Some(at) = rest.find(['<', '>', '&', '"']) {
            f.write_str(&rest[..at])?;
            f.write_str(match rest.as_bytes()[at] {
                b'<' => "&lt;",
                b'>' => "&gt;",
                b'&' => "&amp;",
                _ => "&quot;",
            })?;
            rest = &rest[at + 1..];
        }
        f.write_str(rest)
    }
}

pub(super) struct Block<'a> {
    pub name: &'a str,
    pub figures: String,
    pub colour: Colour,
}

pub(super) struct Graph<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
    pub legend: &'a [(&'a str, Colour)],
    /// Parents first, from one root.
    pub nodes: &'a [Node],
}

impl Graph<'_> {
    pub fn write<'b>(
        &self,
        out: impl Write,
        mut block: impl FnMut(&Node) -> Block<'b>,
    ) -> io::Result<()> {
        let out = &mut BufWriter::new(out);
        let rows = 1 + self.nodes.iter().map(|node| node.depth).max().unwrap_or(0);
        self.write_heading(out, HEADING + rows * ROW + MARGIN)?;
        let inner = WIDTH - 2 * MARGIN;
        writeln!(
            out,
            r#"<svg id="blocks" x="{MARGIN}" y="{HEADING}" width="{inner}">"#
        )?;
        // A name is shortened once, however many blocks have it.
        let mut names = hashbrown::HashMap::new();
        // Most blocks have one of a few small weights, and printing a float is slow.
        let mut widths = hashbrown::HashMap::new();
        // Where the next block of each row begins.
        let mut edges = vec![0.0; rows + 1];
        for node in self.nodes {
            let Block {
                name,
                figures,
                colour,
            } = block(node);
            let (name, brief) = names.entry(node.key).or_insert_with(|| {
                let name = shorten(name, LONGEST_NAME);
                let brief = brief(&name);
                (name, brief)
            });
            let width = node.total[0].weight as f64 * 100.0 / self.nodes[0].total[0].weight as f64;
            let x = edges[node.depth];
            (edges[node.depth], edges[node.depth + 1]) = (x + width, x);
            let y = ROW
                * if rows > ROWS_ON_A_SCREEN {
                    node.depth
                } else {
                    rows - 1 - node.depth
                };
            let room = ((width / 100.0 * inner as f64 - 5.0) / CHARACTER) as usize;
            let label = if room < 3 {
                "".into()
            } else {
                shorten(name, room)
            };
            let x = format!("{x:.4}");
            let width =
                (widths.entry(node.total[0].weight)).or_insert_with(|| format!("{width:.4}"));
            write!(out, r#"<g data-depth="{}""#, node.depth)?;
            if brief != name {
                write!(out, r#" data-brief="{}""#, Escaped(brief))?;
            }
            writeln!(
                out,
                r#"><title>{} ({figures})</title><rect x="{x}%" y="{y}" width="{width}%" height="{}" fill="{colour}"/><text x="{x}%" dx="3" y="{}">{}</text></g>"#,
                Escaped(name),
                ROW - 1,
                y + ROW - 4,
                Escaped(&label),
            )?;
        }
        let script = include_str!("script.js");
        writeln!(
            out,
            "</svg>\n<script>//<![CDATA[\n{script}//]]></script>\n</svg>"
        )?;
        out.flush()
    }

    fn write_heading(&self, out: &mut impl Write, height: usize) -> io::Result<()> {
        let (title, subtitle) = (Escaped(self.title), Escaped(self.subtitle));
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" id="graph" width="{WIDTH}" height="{height}" font-family="DejaVu Sans Mono, Menlo, monospace" font-size="12">
<style>g, #search {{ cursor: pointer }} g rect {{ stroke: #fff; stroke-opacity: .5; stroke-width: .3 }} g:hover rect {{ stroke: #000; stroke-opacity: 1; stroke-width: 1 }} .found rect {{ fill: #f0f }} .caller {{ opacity: .55 }}</style>
<rect width="100%" height="100%" fill="white"/>
<text x="{MARGIN}" y="22" font-size="16" font-weight="bold">{title}</text>
<text x="{MARGIN}" y="42">{subtitle}</text>
<text id="search" x="100%" dx="-{MARGIN}" y="22" text-anchor="end" fill="steelblue"/>
<text id="details" x="100%" dx="-{MARGIN}" y="62" text-anchor="end"/>"#
        )?;
        let mut x = MARGIN;
        for (text, colour) in self.legend {
            writeln!(
                out,
                r#"<rect x="{x}" y="52" width="12" height="12" fill="{colour}"/><text x="{}" y="62">{text}</text>"#,
                x + 16
            )?;
            x += 32 + (text.len() as f64 * CHARACTER) as usize;
        }
        Ok(())
    }
}
