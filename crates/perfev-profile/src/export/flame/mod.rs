//! Flame graphs, as SVG that zooms and searches in a browser.

mod svg;

use std::io::{self, Write};

use self::svg::{Block, Colour, Graph};
use crate::diff::Diff;
use crate::event::Unit;
use crate::intern::Interner;
use crate::module::ModuleKind;
use crate::symbols::Frame;
use crate::tally::Amount;
use crate::tree::{self, Node, Path};
use crate::view::View;

/// A frame narrower than this part of the whole is left out.
const FINEST: u64 = 10_000;

/// What a block stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Kind {
    User,
    Kernel,
    Generated,
    /// A thread, a marker, or an address in no module.
    Other,
}

fn kind_of(frame: &Frame) -> Kind {
    match frame.module().kind() {
        ModuleKind::File | ModuleKind::Vdso => Kind::User,
        ModuleKind::Kernel | ModuleKind::KernelFunction => Kind::Kernel,
        ModuleKind::Jit => Kind::Generated,
        ModuleKind::Unknown | ModuleKind::Marker => Kind::Other,
    }
}

type Keys<'a> = Interner<(&'a str, Kind)>;

/// The tree of a view, or of a new one and an old one. Two programs may have other names, so only
/// a single view is parted by thread.
fn grow<'a>(views: &[&View<'a>]) -> io::Result<(Vec<Node>, Keys<'a>)> {
    let mut keys = Keys::default();
    let all = keys.intern(("all", Kind::Other));
    // Which namesakes are told apart depends on which of them each profile has.
    let name = if views.len() == 1 {
        Frame::function
    } else {
        Frame::plain_function
    };
    let mut of_frames = Vec::new();
    for view in views {
        view.check_frames()?;
        let frames = view.profile.frames.items().iter();
        of_frames.push(
            frames
                .map(|frame| keys.intern((name(frame), kind_of(frame))))
                .collect::<Vec<_>>(),
        );
    }
    let mut paths = Vec::new();
    for (side, (view, of_frame)) in views.iter().zip(&of_frames).enumerate() {
        for stack in view.stacks() {
            let mut other = |name| keys.intern((name, Kind::Other));
            let thread = (views.len() == 1).then(|| other(stack.thread().name()));
            let mark = stack.is_still_waiting().then(|| other("[still waiting]"));
            let frames = view.profile.frame_indices(stack.cell.key.stack).rev();
            let mut amounts = [Amount::default(); 2];
            amounts[side] = stack.cell.amount();
            paths.push(Path {
                keys: ([all].into_iter().chain(thread))
                    .chain(frames.map(|at| of_frame[at]))
                    .chain(mark),
                amounts,
            });
        }
    }
    let name = |node: &Node| keys.values()[node.key as usize];
    let nodes = tree::grow(paths, views[0].weight() / FINEST, |a, b| {
        name(a).cmp(&name(b))
    })?;
    if nodes.is_empty() {
        let message = "a flame graph cannot show a total weight of 0";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok((nodes, keys))
}

fn figures(weight: u64, view: &View<'_>, whole: u64) -> String {
    let unit = if view.unit() == Unit::Count {
        " events"
    } else {
        ""
    };
    let share = weight as f64 * 100.0 / whole as f64;
    format!("{}{unit}, {share:.2}%", view.unit().format(weight))
}

impl View<'_> {
    /// Writes a flame graph as SVG, which may also stand inside an HTML page.
    ///
    /// In a browser, a click zooms and `/` searches. Kernel and generated code have colours of their
    /// own. A graph that is taller than a screen hangs from its root, so that it opens on its
    /// content. Frames below 0.01% are left out.
    ///
    /// # Errors
    /// Those of `out`. Before anything is written: `InvalidInput` if the view has no weight, and
    /// `FileTooLarge` beyond 524,288 blocks or 67,108,864 frames in all distinct stacks.
    pub fn write_flame_graph(&self, out: impl Write) -> io::Result<()> {
        let (nodes, keys) = grow(&[self])?;
        let user = if self.is_blocked_time() {
            Colour::WAITING
        } else {
            Colour::USER
        };
        let kinds = [
            (Kind::User, "user", user),
            (Kind::Kernel, "kernel", Colour::KERNEL),
            (Kind::Generated, "generated", Colour::GENERATED),
        ];
        let kind_of = |node: &Node| keys.values()[node.key as usize].1;
        let legend = kinds
            .into_iter()
            .filter(|&(kind, ..)| nodes.iter().any(|node| kind_of(node) == kind));
        let whole = self.weight();
        let graph = Graph {
            title: self.name(),
            subtitle: &self.summary(),
            legend: &legend
                .map(|(_, text, colour)| (text, colour))
                .collect::<Vec<_>>(),
            nodes: &nodes,
        };
        let mut texts = hashbrown::HashMap::new();
        graph.write(out, |node| {
            let text = texts.entry(node.total[0].weight);
            let (name, kind) = keys.values()[node.key as usize];
            let colour = kinds.iter().find(|&&(known, ..)| known == kind);
            Block {
                name,
                figures: text
                    .or_insert_with_key(|&weight| figures(weight, self, whole))
                    .clone(),
                colour: colour.map_or(Colour::NEUTRAL, |&(.., colour)| colour.varied_by(name)),
            }
        })
    }
}

impl Diff<'_> {
    /// Writes the new view's [flame graph](View::write_flame_graph), red where a frame's total grew,
    /// blue where it shrank, and grey where the change is noise. What is gone has no width, so
    /// compare the other way round to see it.
    ///
    /// # Errors
    /// As [`View::write_flame_graph`].
    pub fn write_flame_graph(&self, out: impl Write) -> io::Result<()> {
        let (nodes, keys) = grow(&[&self.new, &self.old])?;
        let (unit, whole) = (self.new.unit(), self.new.weight());
        let measure = if self.scale.is_some() {
            "shares"
        } else {
            "weights"
        };
        let graph = Graph {
            title: &format!("{}: change in {measure}", self.new.name()),
            subtitle: &format!(
                "old {}, new {}; widths are the new profile's",
                unit.format(self.old.weight()),
                unit.format(whole)
            ),
            legend: &[
                ("grew", Colour::GREW),
                ("shrank", Colour::SHRANK),
                ("within noise", Colour::NEUTRAL),
            ],
            nodes: &nodes,
        };
        graph.write(out, |node| {
            let [new, old] = node.total;
            let growth = self.growth(old, new);
            let before = new.weight as f64 - growth.weight;
            let change = match old.weight {
                0 => "new".to_owned(),
                _ => format!("{:+.1}%", growth.weight * 100.0 / before),
            };
            let strength = growth.weight.abs() / before.max(new.weight as f64);
            let (colour, remark) = match () {
                () if growth.is_noise => (Colour::NEUTRAL, ", within noise"),
                () if growth.weight > 0.0 => (Colour::GREW.weakened_to(strength), ""),
                () => (Colour::SHRANK.weakened_to(strength), ""),
            };
            Block {
                name: keys.values()[node.key as usize].0,
                figures: format!(
                    "{}; {change}{remark}",
                    figures(new.weight, &self.new, whole)
                ),
                colour,
            }
        })
    }
}
