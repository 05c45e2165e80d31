//! `--tree`, `--callers`, `--callees` and `-g`: call trees as text.

use std::io::{self, Write};
use std::str::FromStr;

use perfev_profile::{ModuleKind, TreeNode, shorten};

use super::grid;
use crate::terminal::escape;

/// The width of a tree that is not shown on a terminal.
pub const WIDTH: usize = 100;
/// Branches below this percentage are left out, as in perf.
pub const THRESHOLD: f64 = 0.5;
/// Up to this depth every level is indented. In a deeper tree only those that fork are.
const FULLY_INDENTED: usize = 12;

/// perf's `-g`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallGraph {
    pub is_none: bool,
    pub threshold: Option<f64>,
    /// Whether it starts at the caller, and so shows callees.
    pub is_from_caller: Option<bool>,
}

impl FromStr for CallGraph {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut graph = Self::default();
        for part in text.to_lowercase().split(',').map(str::trim) {
            match part {
                "graph" | "function" | "percent" | "" => {}
                "none" => graph.is_none = true,
                "caller" | "callee" => graph.is_from_caller = Some(part == "caller"),
                "folded" | "flat" => return Err("perfev lacks it; use --format folded".to_owned()),
                _ => match percentage(part) {
                    Ok(threshold) if graph.threshold.is_none() => graph.threshold = Some(threshold),
                    _ => {
                        return Err(format!(
                            "perfev lacks {part:?}; it takes graph, none, caller, callee and a percentage"
                        ));
                    }
                },
            }
        }
        Ok(graph)
    }
}

pub fn percentage(text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .trim_end_matches('%')
        .replace(',', ".")
        .parse()
        .ok();
    (number.filter(|number| (0.0..=100.0).contains(number)))
        .ok_or_else(|| "write a percentage from 0 to 100".to_owned())
}

pub struct Tree<'a> {
    pub nodes: &'a [TreeNode<'a>],
    pub whole: u64,
    /// In a tree of callers, what goes no further is no self cost.
    pub has_self: bool,
    pub width: usize,
}

impl Tree<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let heading = if self.has_self {
            "  Total     Self"
        } else {
            "  Total"
        };
        writeln!(out, "{heading}  Function")?;
        let room = self
            .width
            .saturating_sub(heading.len() + 2)
            .max(grid::LEAST_NAME);
        let is_deep = self.nodes.iter().any(|node| node.depth > FULLY_INDENTED);
        // What stands before the descendants of the latest node at each depth, and where it ends.
        let (mut margin, mut ends) = (Vec::new(), vec![0]);
        let mut previous_depth = None;
        for (node, is_last) in self.nodes.iter().zip(self.last_children()) {
            let is_first = previous_depth
                .replace(node.depth)
                .is_none_or(|above| above < node.depth);
            ends.truncate(node.depth + 1);
            margin.truncate(ends[node.depth]);
            let (branch, below) = match is_last {
                true if is_first && (is_deep || node.depth == 0) => ("", ""),
                true => ("└ ", "  "),
                false => ("├ ", "│ "),
            };
            let hidden = margin.len().saturating_sub(room / 2);
            let mut indent: String = margin[hidden..].iter().collect();
            if hidden > 0 {
                indent = ['…'].into_iter().chain(indent.chars().skip(1)).collect();
            }
            indent += branch;
            margin.extend(below.chars());
            ends.push(margin.len());

            write!(out, "{:>7}", grid::percent(node.total, self.whole))?;
            if self.has_self {
                let own = (node.own > 0).then(|| grid::percent(node.own, self.whole));
                write!(out, "  {:>7}", own.unwrap_or_default())?;
            }
            let mark = if node.module.kind() == ModuleKind::Kernel {
                " [k]"
            } else {
                ""
            };
            let room = room - indent.chars().count() - mark.len();
            writeln!(out, "  {indent}{}{mark}", shorten(&escape(node.name), room))?;
        }
        Ok(())
    }

    /// For each node, whether no sibling follows it.
    fn last_children(&self) -> Vec<bool> {
        let mut has_later = Vec::new();
        let nodes = self.nodes.iter().rev().map(|node| {
            has_later.resize(node.depth + 1, false);
            !std::mem::replace(&mut has_later[node.depth], true)
        });
        nodes.collect::<Vec<_>>().into_iter().rev().collect()
    }
}
