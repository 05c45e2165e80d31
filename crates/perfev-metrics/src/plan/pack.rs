//! Puts events into as few groups as the counters allow. Nothing here touches the system.

/// Beside the general counters, which are the low bits of a mask.
pub(super) const INSTRUCTION_COUNTER: u64 = 1 << 32;
pub(super) const CYCLE_COUNTER: u64 = 1 << 33;
pub(super) const GENERAL: u64 = u32::MAX as u64;

/// What an event takes of its PMU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Need {
    /// The counters that can count it. An event with none takes none.
    pub(super) counters: u64,
    /// Whether it takes two of them.
    pub(super) is_paired: bool,
    pub(super) register: Option<Register>,
}

/// One of the few registers beside the counters. Events that want the same value share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Register {
    Offcore(u64),
    LoadLatency(u64),
    Frontend(u64),
}

impl Register {
    fn supply(self) -> usize {
        if matches!(self, Self::Offcore(_)) {
            2
        } else {
            1
        }
    }
}

/// Events are named by their place in `needs`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packer<'a> {
    pub(super) needs: &'a [Need],
    /// The counters that nobody else holds.
    pub(super) free: u64,
}

impl Packer<'_> {
    /// Groups that hold each of `sets`, whole where it fits in one. Each starts with `always`, and
    /// the first set lies in the first.
    pub(super) fn pack(self, sets: &[Vec<usize>], always: &[usize]) -> Vec<Vec<usize>> {
        let (mut whole, large): (Vec<_>, Vec<_>) =
            (sets.iter().map(Vec::as_slice)).partition(|set| self.fits(&union(always, set)));
        let difficulty = |set: &[usize]| {
            let choices = set
                .iter()
                .map(|&event| self.needs[event].counters & self.free);
            let weights = choices.map(|mask| 64u32.checked_div((mask & GENERAL).count_ones()));
            std::cmp::Reverse(weights.flatten().sum::<u32>())
        };
        if let Some(rest) = whole.get_mut(1..) {
            rest.sort_by_key(|set| difficulty(set));
        }
        let mut singles: Vec<_> = large.iter().flat_map(|set| set.chunks(1)).collect();
        singles.sort_by_key(|set| difficulty(set));

        let mut groups: Vec<Vec<usize>> = Vec::new();
        for set in whole
            .into_iter()
            .chain(singles)
            .filter(|set| !set.is_empty())
        {
            let joined = groups.iter().map(|group| union(group, set)).enumerate();
            let fitting = joined.filter(|(at, it)| it.len() == groups[*at].len() || self.fits(it));
            match fitting.min_by_key(|(at, joined)| joined.len() - groups[*at].len()) {
                Some((at, joined)) => groups[at] = joined,
                None if self.fits(&union(always, set)) => groups.push(union(always, set)),
                None => groups.push(set.to_vec()),
            }
        }
        groups
    }

    pub(super) fn fits(self, group: &[usize]) -> bool {
        let needs = group.iter().map(|&event| self.needs[event]);
        let mut registers: Vec<Register> = Vec::new();
        for register in needs.clone().filter_map(|need| need.register) {
            let is_alike =
                |it: &&Register| std::mem::discriminant(*it) == std::mem::discriminant(&register);
            if !registers.contains(&register) {
                if registers.iter().filter(is_alike).count() == register.supply() {
                    return false;
                }
                registers.push(register);
            }
        }
        let wants = needs.filter(|need| need.counters != 0).flat_map(|need| {
            std::iter::repeat_n(need.counters & self.free, 1 + usize::from(need.is_paired))
        });
        let wants: Vec<_> = wants.collect();
        let mut holders = [None; 64];
        (0..wants.len()).all(|event| seat(event, &wants, &mut holders, &mut 0))
    }
}

/// Finds the event a counter, moving others aside if need be.
fn seat(event: usize, wants: &[u64], holders: &mut [Option<usize>; 64], tried: &mut u64) -> bool {
    while wants[event] & !*tried != 0 {
        let counter = (wants[event] & !*tried).trailing_zeros() as usize;
        *tried |= 1 << counter;
        if holders[counter].is_none_or(|holder| seat(holder, wants, holders, tried)) {
            holders[counter] = Some(event);
            return true;
        }
    }
    false
}

fn union(group: &[usize], set: &[usize]) -> Vec<usize> {
    let new = set.iter().filter(|event| !group.contains(event));
    group.iter().chain(new).copied().collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn on(counters: u64) -> Need {
        Need {
            counters,
            ..Need::default()
        }
    }

    #[test]
    fn an_event_moves_aside_for_one_with_fewer_choices() {
        let needs = [on(0b11), on(0b01), on(0b11), on(0b11 | CYCLE_COUNTER)];
        let packer = |free| Packer {
            needs: &needs,
            free,
        };
        assert!(packer(0b11).fits(&[0, 1]) && !packer(0b11).fits(&[0, 1, 2]));
        assert!(packer(0b11 | CYCLE_COUNTER).fits(&[3, 0, 1]) && !packer(0b11).fits(&[3, 0, 1]));
    }

    #[test]
    fn two_offcore_responses_fit_and_equal_ones_share() {
        let needs = [1, 2, 2, 3].map(|response| Need {
            register: Some(Register::Offcore(response)),
            ..on(0xf)
        });
        let packer = Packer {
            needs: &needs,
            free: 0xf,
        };
        assert_eq!(
            packer.pack(&[vec![0, 1, 2, 3]], &[]),
            [vec![0, 1, 2], vec![3]]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(15),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Half of the events can use only the four low counters of `general`.
        #[test]
        fn groups_fit_and_keep_small_sets_whole(
            general in 4..9usize,
            sets in prop::collection::vec(prop::collection::btree_set(0..24usize, 1..11), 1..12),
        ) {
            let needs: Vec<_> = (0..24).map(|event| on(if event < 12 { 0xf } else { 0xff })).collect();
            let is_small = |set: &[usize]| {
                set.len() <= general && set.iter().filter(|&&event| event < 12).count() <= 4
            };
            let sets: Vec<Vec<_>> = sets.into_iter().map(Vec::from_iter).collect();
            let groups = Packer { needs: &needs, free: (1 << general) - 1 }.pack(&sets, &[]);
            prop_assert!(groups.iter().all(|group| is_small(group)));
            for set in &sets {
                prop_assert!(set.iter().all(|event| groups.concat().contains(event)));
                let holds = |group: &Vec<usize>| set.iter().all(|event| group.contains(event));
                prop_assert_eq!(groups.iter().any(holds), is_small(set));
            }
            let all = sets.iter().fold(Vec::new(), |all, set| union(&all, set));
            prop_assert_eq!(groups.len() == 1, is_small(&all));
        }
    }
}
