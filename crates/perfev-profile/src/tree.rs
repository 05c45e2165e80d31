//! Call trees: from the outermost frame, and around one function.

use std::cmp::{Ordering, Reverse};
use std::io;

use crate::intern::Interner;
use crate::limit::Limit;
use crate::module::Module;
use crate::profile::FrameIndices;
use crate::symbols::Frame;
use crate::tally::Amount;
use crate::view::View;

const MAX_NODES: u64 = 1 << 19;

/// A function in a call tree. Each is followed by its children, heaviest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TreeNode<'a> {
    /// 0 for a root.
    pub depth: usize,
    /// The function's name. It may hold any character.
    pub name: &'a str,
    /// The module that holds it.
    pub module: &'a Module,
    /// The weight of the stacks that pass through here.
    pub total: u64,
    /// The weight of those that go no further.
    pub own: u64,
}

impl<'a> View<'a> {
    /// The call tree from the outermost frames, without the nodes that weigh less than `least`.
    /// A function that calls itself directly is one node.
    ///
    /// # Errors
    /// `FileTooLarge` beyond 524,288 nodes, or 67,108,864 frames in all distinct stacks.
    pub fn call_tree(&self, least: u64) -> io::Result<Vec<TreeNode<'a>>> {
        self.tree(least, |frames| Some(frames.rev()))
    }

    /// Who calls the functions that `is_root` accepts, and who calls those in turn. In a
    /// recursion, the outermost call counts.
    ///
    /// ```
    /// # fn print(view: perfev_profile::View<'_>) -> std::io::Result<()> {
    /// let malloc = perfev_profile::FunctionPattern::new("malloc");
    /// for node in view.callers(|frame| malloc.matches(frame), view.weight() / 100)? {
    ///     println!("{:>12} {}{:?}", node.total, "  ".repeat(node.depth), node.name);
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`Self::call_tree`].
    pub fn callers(
        &self,
        is_root: impl FnMut(&'a Frame) -> bool,
        least: u64,
    ) -> io::Result<Vec<TreeNode<'a>>> {
        let mut is_root = self.frame_test(is_root);
        self.tree(least, |frames| {
            let inner = frames.clone().enumerate().filter(|&(_, at)| is_root(at));
            Some(frames.skip(inner.last()?.0))
        })
    }

    /// What the functions that `is_root` accepts call, and what those call in turn. In a
    /// recursion, the innermost call counts.
    ///
    /// # Errors
    /// As [`Self::call_tree`].
    pub fn callees(
        &self,
        is_root: impl FnMut(&'a Frame) -> bool,
        least: u64,
    ) -> io::Result<Vec<TreeNode<'a>>> {
        let mut is_root = self.frame_test(is_root);
        self.tree(least, |frames| {
            let outer = frames.clone().count() - 1 - frames.clone().position(&mut is_root)?;
            Some(frames.rev().skip(outer))
        })
    }

    /// `path` picks and orders a stack's frames, which it gets innermost first.
    fn tree<I: Iterator<Item = usize>>(
        &self,
        least: u64,
        mut path: impl FnMut(FrameIndices<'a>) -> Option<I>,
    ) -> io::Result<Vec<TreeNode<'a>>> {
        self.check_frames()?;
        let mut functions = Interner::default();
        let frames = self.profile.frames.items().iter();
        let keys = frames.map(|frame| functions.intern((frame.function(), frame.module())));
        let keys: &Vec<u32> = &keys.collect();
        let paths = self.cells().filter_map(|cell| {
            let mut last = None;
            let keys = path(self.profile.frame_indices(cell.key.stack))?.map(|at| keys[at]);
            Some(Path {
                keys: keys.filter(move |&key| last.replace(key) != Some(key)),
                amounts: [cell.amount(), Amount::default()],
            })
        });
        let order = |node: &Node| (Reverse(node.total[0].weight), node.key);
        let nodes = grow(paths.collect(), least, |a, b| order(a).cmp(&order(b)))?;
        let nodes = nodes.into_iter().map(|node| {
            let (name, module) = functions.values()[node.key as usize];
            TreeNode {
                depth: node.depth,
                name,
                module,
                total: node.total[0].weight,
                own: node.own,
            }
        });
        Ok(nodes.collect())
    }
}

/// A stack's keys from the root, with its amount in this profile and in an older one.
pub(crate) struct Path<I> {
    pub keys: I,
    pub amounts: [Amount; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub depth: usize,
    pub key: u32,
    pub total: [Amount; 2],
    pub own: u64,
}

/// Going back to a path for each key would miss the CPU's cache each time.
const KEYS_AT_ONCE: usize = 10;
/// Follows a path's last key.
const END: u32 = u32::MAX;

/// A path's index, and its next keys.
struct Head {
    keys: [u32; KEYS_AT_ONCE],
    path: usize,
}

/// Merges paths into a tree, parents first. It follows only nodes that weigh at least `least`, so
/// that it never holds the whole tree.
pub(crate) fn grow<I: Iterator<Item = u32>>(
    mut paths: Vec<Path<I>>,
    least: u64,
    order: impl Fn(&Node, &Node) -> Ordering,
) -> io::Result<Vec<Node>> {
    let mut limit = Limit::new(MAX_NODES, "nodes of a call tree");
    // The paths through a node are a range of these.
    let head = |path| Head {
        keys: [END; KEYS_AT_ONCE],
        path,
    };
    let mut heads: Vec<_> = (0..paths.len()).map(head).collect();
    let amounts: Vec<_> = paths.iter().map(|path| path.amounts).collect();
    let (mut nodes, mut pending) = (Vec::new(), vec![(None, 0..heads.len())]);
    while let Some((mut parent, range)) = pending.pop() {
        let through = &mut heads[range.clone()];
        let depth = parent.map_or(0, |parent: Node| parent.depth + 1);
        let level = depth % KEYS_AT_ONCE;
        if level == 0 {
            for Head { keys, path } in through.iter_mut() {
                let rest = &mut paths[*path].keys;
                keys.fill(END);
                keys.iter_mut()
                    .zip(rest)
                    .for_each(|(slot, key)| *slot = key);
            }
        }
        through.sort_unstable_by_key(|head| head.keys[level]);
        let (mut start, siblings) = (range.start, pending.len());
        for run in through.chunk_by(|a, b| a.keys[level] == b.keys[level]) {
            let total = match parent {
                Some(parent) if run.len() == range.len() => parent.total,
                _ => [0, 1].map(|side| run.iter().map(|head| amounts[head.path][side]).sum()),
            };
            let [Amount { weight, .. }, _] = total;
            match (
                Some(run[0].keys[level]).filter(|&key| key != END),
                &mut parent,
            ) {
                (None, Some(parent)) => parent.own = weight,
                (Some(key), _) if weight >= least.max(1) => {
                    limit.spend(1)?;
                    let own = 0;
                    pending.push((
                        Some(Node {
                            depth,
                            key,
                            total,
                            own,
                        }),
                        start..start + run.len(),
                    ));
                }
                _ => {}
            }
            start += run.len();
        }
        pending[siblings..].sort_unstable_by(|(a, _), (b, _)| {
            b.zip(*a).map_or(Ordering::Equal, |(b, a)| order(&b, &a))
        });
        nodes.extend(parent);
    }
    Ok(nodes)
}
