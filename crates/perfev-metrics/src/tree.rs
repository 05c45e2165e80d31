//! Top-down results: where the pipeline's slots went.

use std::fmt;

use perfev::{Error, Result};

use crate::contents::short_name;
use crate::values::{Disagreement, Reasons, Trust};

/// Shares that should make a whole may miss it by this much, since the events are not exactly
/// exclusive on any CPU.
const TOLERANCE: f64 = 0.05;

/// Half of the last digit that is shown.
const ROUNDING: f64 = 0.0005;

/// Above this share, retiring is what limits the code. It is Intel's threshold.
const MOSTLY_RETIRING: f64 = 0.7;

const BAR_WIDTH: usize = 20;

/// The result of a top-down measurement: a [`Tree`] for each kind of core that ran. It prints them
/// with bars, the bottleneck, and what that usually means.
#[derive(Clone, Debug)]
pub struct Breakdown {
    pub(crate) trees: Vec<Tree>,
    pub(crate) disagreement: Option<Disagreement>,
}

/// Where the slots of one kind of core went.
#[derive(Clone, Debug)]
pub struct Tree {
    core_kind: Option<String>,
    time_share: Option<f64>,
    nodes: Vec<TreeNode>,
    notes: Vec<String>,
}

/// One way in which a slot is used or lost.
#[derive(Clone, Debug)]
pub struct TreeNode {
    pub(crate) name: String,
    pub(crate) level: u32,
    pub(crate) parent: Option<usize>,
    pub(crate) outcome: Result<(f64, Trust)>,
    pub(crate) standard_error: Option<f64>,
    pub(crate) is_too_short: bool,
    pub(crate) meaning: String,
    pub(crate) sample: Vec<String>,
    pub(crate) is_bottleneck: bool,
}

impl Breakdown {
    /// The trees. Only a hybrid CPU has more than one.
    #[must_use]
    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// The tree of the kind of core that had the most time.
    #[must_use]
    pub fn main(&self) -> &Tree {
        let time = |tree: &Tree| tree.time_share.unwrap_or(0.0);
        let longer = |a, b| if time(b) > time(a) { b } else { a };
        self.trees.iter().fold(&self.trees[0], longer)
    }

    /// The [share](TreeNode::share) of a node of the [main](Self::main) tree.
    #[must_use]
    pub fn share(&self, name: &str) -> Option<f64> {
        self.main().node(name)?.share()
    }

    /// The [bottleneck](Tree::bottleneck) of the [main](Self::main) tree.
    #[must_use]
    pub fn bottleneck(&self) -> Option<&TreeNode> {
        self.main().bottleneck()
    }

    /// How far the runs were apart, if the events took more than one.
    #[must_use]
    pub fn disagreement(&self) -> Option<Disagreement> {
        self.disagreement
    }
}

impl Tree {
    /// Finds what is inconsistent, and the bottleneck among the rest.
    pub(crate) fn new(
        core_kind: Option<String>,
        time_share: Option<f64>,
        nodes: Vec<TreeNode>,
        notes: Vec<String>,
        is_partial: bool,
        is_notable: impl Fn(usize) -> bool,
    ) -> Self {
        let mut tree = Self {
            core_kind,
            time_share,
            nodes,
            notes,
        };
        tree.check(is_partial);
        let mut parent = None;
        while let Some(next) = tree.worst_child(parent, &is_notable) {
            parent = Some(next);
        }
        if let Some(bottleneck) = parent {
            tree.nodes[bottleneck].is_bottleneck = true;
        }
        tree
    }

    fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> + Clone {
        (0..self.nodes.len()).filter(move |&index| self.nodes[index].parent == parent)
    }

    /// Below the second level, vendors' nodes overlap by design.
    fn check(&mut self, is_partial: bool) {
        let is_impossible = |share: f64| !(-ROUNDING..=1.0 + ROUNDING).contains(&share);
        let all = 0..self.nodes.len();
        let mut wrong: Vec<_> = all
            .filter(|&it| self.nodes[it].share().is_some_and(is_impossible))
            .collect();
        for parent in self.children(None).map(Some).chain([None]) {
            let whole = parent.map_or(Some(1.0), |parent| self.nodes[parent].share());
            let sum: Option<f64> = self.children(parent).map(|it| self.nodes[it].share()).sum();
            let excess = sum.zip(whole).map_or(0.0, |(sum, whole)| sum - whole);
            if excess > TOLERANCE || excess < -TOLERANCE && !is_partial {
                wrong.extend(self.children(parent));
            }
        }
        for index in wrong {
            if let Ok((_, trust)) = &mut self.nodes[index].outcome {
                *trust = Trust::Inconsistent;
            }
        }
    }

    /// There is none unless all siblings were counted, and none that is inconsistent.
    fn worst_child(
        &self,
        parent: Option<usize>,
        is_notable: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let shares = self
            .children(parent)
            .map(|index| (index, self.nodes[index].share()));
        if self.nodes[shares.clone().next()?.0].level <= 2
            && shares.clone().any(|it| it.1.is_none())
        {
            return None;
        }
        let candidates = shares.filter_map(|(index, share)| {
            let is_useful = self.nodes[index].name == "retiring" && share? <= MOSTLY_RETIRING;
            Some((index, share?)).filter(|it| it.1 > ROUNDING && !is_useful)
        });
        let (worst, _) = candidates.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let is_sound = self.nodes[worst].trust() != Trust::Inconsistent;
        (is_sound && (self.nodes[worst].level <= 2 || is_notable(worst))).then_some(worst)
    }

    /// The PMU of its kind of core, such as `cpu_atom`, if the CPU has several.
    #[must_use]
    pub fn core_kind(&self) -> Option<&str> {
        self.core_kind.as_deref()
    }

    /// The share of the target's time that it spent on this kind of core, if it ran at all.
    #[must_use]
    pub fn time_share(&self) -> Option<f64> {
        self.time_share
    }

    /// The nodes, each followed by those below it.
    #[must_use]
    pub fn nodes(&self) -> &[TreeNode] {
        &self.nodes
    }

    /// The node of this name, such as `backend_bound`.
    #[must_use]
    pub fn node(&self, name: &str) -> Option<&TreeNode> {
        self.nodes
            .iter()
            .find(|node| node.name.eq_ignore_ascii_case(short_name(name)))
    }

    /// The node that `node` is a part of.
    #[must_use]
    pub fn parent(&self, node: &TreeNode) -> Option<&TreeNode> {
        self.nodes.get(node.parent?)
    }

    /// The end of the path that takes the largest loss at each level. Retiring is no loss, and is
    /// taken only above 70%. There is none where the shares cannot be trusted.
    #[must_use]
    pub fn bottleneck(&self) -> Option<&TreeNode> {
        self.nodes.iter().find(|node| node.is_bottleneck)
    }

    /// Sentences on what the tree lacks, such as levels that need tables.
    #[must_use]
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl TreeNode {
    /// Its name. The first level has `retiring`, `bad_speculation`, `frontend_bound` and
    /// `backend_bound`, and on AMD `smt_contention`.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its depth, from 1.
    #[must_use]
    pub fn level(&self) -> u32 {
        self.level
    }

    /// Its share of all slots, from 0 to 1 unless it is [inconsistent](Trust::Inconsistent). Below
    /// the second level, Intel's nodes are mostly shares of cycles.
    #[must_use]
    pub fn share(&self) -> Option<f64> {
        Some(self.outcome.as_ref().ok().filter(|_| !self.is_too_short)?.0)
    }

    /// The standard error of the share, if there were several rounds.
    #[must_use]
    pub fn standard_error(&self) -> Option<f64> {
        self.share().and(self.standard_error)
    }

    /// How far the share can be trusted.
    #[must_use]
    pub fn trust(&self) -> Trust {
        match self.outcome {
            _ if self.is_too_short => Trust::TooShort,
            Ok((_, trust)) => trust,
            Err(_) => Trust::NotCounted,
        }
    }

    /// Why it was [not counted](Trust::NotCounted).
    #[must_use]
    pub fn error(&self) -> Option<&Error> {
        self.outcome.as_ref().err().filter(|_| !self.is_too_short)
    }

    /// Whether it is its tree's [bottleneck](Tree::bottleneck).
    #[must_use]
    pub fn is_bottleneck(&self) -> bool {
        self.is_bottleneck
    }

    /// What a large share usually means.
    #[must_use]
    pub fn meaning(&self) -> &str {
        &self.meaning
    }

    /// The events whose samples show where in the code it arises. Only tables name them.
    #[must_use]
    pub fn events_to_sample(&self) -> &[String] {
        &self.sample
    }

    fn row(&self, name_width: usize, reasons: &mut Reasons) -> String {
        let name = format!("{:1$}{2}", "", 2 * (self.level as usize - 1), self.name);
        let mut row = format!("{name:name_width$}  ");
        let Some(share) = self.share() else {
            row += &format!("<{}>", self.trust());
            row.extend(
                self.error()
                    .map(|error| format!(" {}", reasons.mark(error))),
            );
            return row;
        };
        let bar = "#".repeat((share.clamp(0.0, 1.0) * BAR_WIDTH as f64).round() as usize);
        let percent = if share.abs() < ROUNDING {
            0.0
        } else {
            100.0 * share
        };
        row += &format!("{percent:5.1}%  {bar:.<BAR_WIDTH$}");
        row.extend(
            self.standard_error()
                .map(|error| format!("  +- {:.1}", 100.0 * error)),
        );
        row.extend((self.trust() != Trust::Exact).then(|| format!("  ({})", self.trust())));
        row.extend(self.is_bottleneck.then_some("  <== bottleneck"));
        row
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        if let Some(kind) = &self.core_kind {
            let time = self
                .time_share
                .map(|it| format!(", {:.1}% of the time", 100.0 * it));
            lines.push(format!("{kind}{}:", time.unwrap_or_default()));
        }
        let widths = self
            .nodes
            .iter()
            .map(|it| 2 * (it.level as usize - 1) + it.name.len());
        let (width, mut reasons) = (widths.max().unwrap_or(0), Reasons::default());
        lines.extend(self.nodes.iter().map(|node| node.row(width, &mut reasons)));

        let mut remarks = Vec::new();
        if let Some(node) = self.bottleneck() {
            remarks.push(format!("{}: {}", node.name, node.meaning));
            let mut path = std::iter::successors(Some(node), |node| self.parent(node));
            if let Some(event) = path.find_map(|node| node.sample.first()) {
                remarks.push(format!("To see where: perfev record -e {event}:P"));
            }
        }
        remarks.extend(self.notes.iter().cloned().chain(reasons.lines()));
        lines.extend((!remarks.is_empty() && !self.nodes.is_empty()).then(String::new));
        f.write_str(&[lines, remarks].concat().join("\n"))
    }
}

impl fmt::Display for Breakdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trees = self.trees.iter().map(ToString::to_string);
        let paragraphs: Vec<_> = trees
            .chain(self.disagreement.map(|it| it.to_string()))
            .collect();
        f.write_str(&paragraphs.join("\n\n"))
    }
}
