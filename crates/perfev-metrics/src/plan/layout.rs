//! Which events open in which group and run, and where each metric finds its own.

use std::collections::{BTreeMap, HashMap};

use perfev::Result;

use super::counters::{self, SLOTS};
use super::graph::{Expander, Graph, Operand};
use super::inputs::{Meaning, Pool, Scope};
use super::pack::Packer;
use crate::contents::Origin;

/// Events that open together.
#[derive(Clone, Debug)]
pub(super) struct Batch {
    pub(super) pool: Pool,
    pub(super) run: usize,
    pub(super) leaves: Vec<usize>,
    /// Which of them is `instructions`, by which runs are compared.
    pub(super) anchor: Option<usize>,
}

/// A batch, and a place among its events.
pub(super) type Seat = (usize, usize);

#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub(super) batches: Vec<Batch>,
    /// For each node that is needed, the seats of its events.
    pub(super) seats: BTreeMap<usize, HashMap<usize, Seat>>,
}

/// The free counters of each kind of core, found when first needed.
#[derive(Debug, Default)]
pub(super) struct Supply(HashMap<usize, u64>);

impl Supply {
    fn free(&mut self, expander: &Expander<'_>, scope: Scope) -> u64 {
        let machine = &expander.definitions.tables.machine;
        let kinds = machine.kinds.iter().enumerate();
        let kinds = kinds.filter(|&(index, _)| scope.is_none_or(|it| it == index));
        kinds.fold(u64::MAX, |all, (index, kind)| {
            all & *self.0.entry(index).or_insert_with(|| {
                let given = expander.list.counters;
                let can_ask = given.is_none() && machine.is_this_one();
                let probed = can_ask.then(|| counters::probe(machine, kind)).flatten();
                probed.unwrap_or(counters::assumed(
                    machine,
                    kind,
                    given.unwrap_or(counters::FEW),
                ))
            })
        })
    }
}

/// The nodes that must be evaluated for `outputs`, apart from aliases.
fn needed(graph: &Graph, outputs: &[usize]) -> Vec<usize> {
    let mut is_needed = vec![false; graph.nodes.len()];
    outputs.iter().for_each(|&node| is_needed[node] = true);
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        is_needed[index] &= node.lack.is_none();
        for &(_, operand) in &node.operands {
            if let Operand::Metric(used) = operand {
                is_needed[used] |= is_needed[index] && graph.nodes[used].alias.is_none();
            }
        }
    }
    (0..is_needed.len())
        .filter(|&node| is_needed[node])
        .collect()
}

pub(super) fn lay_out(
    expander: &mut Expander<'_>,
    outputs: &[usize],
    supply: &mut Supply,
) -> Result<Layout> {
    let nodes = needed(&expander.graph, outputs);
    let mut pools = BTreeMap::<Pool, Vec<Vec<usize>>>::new();
    for &node in &nodes {
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        for leaf in expander.graph.events_of(node) {
            sets.entry(expander.graph.leaves[leaf].pool.clone())
                .or_default()
                .push(leaf);
        }
        for (pool, set) in sets {
            pools.entry(pool).or_default().push(set);
        }
    }

    let mut layout = Layout::default();
    // The groups for all kinds of core come first, and need the counters to themselves.
    let mut shared_runs = 0;
    for (pool, sets) in pools {
        let (groups, anchor) = match pool {
            Pool::Core(scope) => pack_core(expander, scope, sets, supply)?,
            Pool::Uncore(_) => (
                pack(&expander.graph, (1 << counters::FEW) - 1, &sets, &[]),
                None,
            ),
            Pool::Software | Pool::FreeRunning => {
                let mut leaves = sets.concat();
                leaves.sort_unstable();
                leaves.dedup();
                (leaves.into_iter().map(|leaf| vec![leaf]).collect(), None)
            }
        };
        for (index, leaves) in groups.into_iter().enumerate() {
            let run = match pool {
                _ if !expander.list.is_repeatable => 0,
                Pool::Core(None) => {
                    shared_runs += 1;
                    index
                }
                Pool::Core(_) => shared_runs + index,
                Pool::Uncore(_) => index,
                Pool::Software | Pool::FreeRunning => 0,
            };
            layout.batches.push(Batch {
                pool: pool.clone(),
                run,
                anchor: leaves.iter().position(|&leaf| Some(leaf) == anchor),
                leaves,
            });
        }
    }
    for node in nodes {
        let seats = seats(&layout.batches, &expander.graph.events_of(node));
        layout.seats.insert(node, seats);
    }
    Ok(layout)
}

/// Takes each event from the batch that has the most of them.
fn seats(batches: &[Batch], events: &[usize]) -> HashMap<usize, Seat> {
    let overlap = |batch: &Batch| events.iter().filter(|it| batch.leaves.contains(it)).count();
    let mut ranked: Vec<_> = batches.iter().enumerate().collect();
    ranked.sort_by_cached_key(|&(_, batch)| std::cmp::Reverse(overlap(batch)));
    let seat = |&event: &usize| {
        let place = |batch: &Batch| batch.leaves.iter().position(|&leaf| leaf == event);
        ranked
            .iter()
            .find_map(|&(index, batch)| Some((event, (index, place(batch)?))))
    };
    events.iter().filter_map(seat).collect()
}

fn pack(graph: &Graph, free: u64, sets: &[Vec<usize>], always: &[usize]) -> Vec<Vec<usize>> {
    let needs: Vec<_> = graph.leaves.iter().map(|leaf| leaf.need).collect();
    Packer {
        needs: &needs,
        free,
    }
    .pack(sets, always)
}

/// The groups of one kind of core or of all, and the event that each has if they are to be
/// counted in runs of their own.
fn pack_core(
    expander: &mut Expander<'_>,
    scope: Scope,
    mut sets: Vec<Vec<usize>>,
    supply: &mut Supply,
) -> Result<(Vec<Vec<usize>>, Option<usize>)> {
    let machine = &expander.definitions.tables.machine;
    let cpu = &machine.kinds[scope.unwrap_or(0)].cpu;
    let add = |expander: &mut Expander<'_>, name| -> Result<_> {
        Ok(match expander.inputs(scope, Origin::Recipe).find(name)? {
            Meaning::Event(leaf) => Some(expander.graph.add_leaf(*leaf)),
            Meaning::Number(_) => None,
        })
    };

    // The shares in Intel's register are counted once, in the first group.
    let mut shares = Vec::new();
    for set in &mut sets {
        set.retain(|&leaf| {
            let is_share =
                counters::is_register_share(expander.graph.leaves[leaf].builder.attr(), cpu);
            shares.extend((is_share && !shares.contains(&leaf)).then_some(leaf));
            !is_share
        });
    }
    if !shares.is_empty() && scope.is_some() {
        shares.extend(add(expander, "slots")?);
    }
    sets.insert(0, shares);

    // Any PMU has room for two, and is spared the asking.
    let mut groups = pack(&expander.graph, counters::SURELY_FREE, &sets, &[]);
    let mut anchor = None;
    if groups.len() > 1 || expander.list.counters.is_some() {
        let free = supply.free(expander, scope);
        groups = pack(&expander.graph, free, &sets, &[]);
        if groups.len() > 1 && expander.list.is_repeatable {
            anchor = add(expander, "instructions")?;
            groups = pack(&expander.graph, free, &sets, anchor.as_slice());
        }
    }
    for group in &mut groups {
        // A software event that is to count on one kind of core needs that kind's event to lead.
        if group
            .iter()
            .all(|&leaf| expander.graph.leaves[leaf].need.counters == 0)
        {
            group.extend(add(expander, "cycles")?);
        }
        group.sort_by_key(|&leaf| {
            let leaf = &expander.graph.leaves[leaf];
            let is_slots = cpu.is_intel() && leaf.builder.attr().config() == SLOTS;
            (leaf.need.counters == 0, !is_slots)
        });
    }
    Ok((groups, anchor))
}
