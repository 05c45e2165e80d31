//! From a sample's call chain, registers and stack memory to a numbered stack.

use perfev_record::{Context, CpuMode, Sample, SampleBranchFlag};

use super::places::{Place, Places};
use super::recent::{self, Address, LastChains, Versions};
use crate::event::Event;
use crate::intern::{Interner, SliceInterner};
use crate::module::ModuleId;
use crate::unwind::{Thread, Unwinder};
use crate::warning::{Problem, WarningKind};

/// Call chain entries from here up are markers, not addresses.
const FIRST_MARKER: u64 = -4095_i64 as u64;
/// A marker of our own, for a stack that goes on beyond its last frame.
const CUT: u64 = FIRST_MARKER;
/// The same in a recording. perf drops a chain with a marker that it does not know, so this is the
/// last address below them, where no code can be.
const STORED_CUT: u64 = FIRST_MARKER - 1;
/// The cache of raw chains starts afresh at this many words (8 MiB).
const CACHE_WORDS: usize = 1 << 20;
/// Once this many places are known, or stacks with this many frames in all (1 GiB), a new stack
/// keeps only its innermost frame. A few compressed bytes can otherwise add thousands of each.
const ROOM: Room = Room {
    locations: 1 << 22,
    frames: 1 << 28,
};
/// A chain starts with the versions of its two address spaces.
const VERSION_WORDS: usize = 2;

/// The depths of the hardware's call stack (LBR), which drops the outermost call when it is full.
const BRANCH_STACK_DEPTHS: [usize; 2] = [16, 32];

/// Names a stack within one [`Tracker`](crate::Tracker).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub(crate) u32);

/// A sample's raw addresses and markers, innermost first.
#[derive(Clone, Debug, Default)]
pub(super) struct Chain(Vec<u64>);

impl Chain {
    /// Takes a sample's frames from wherever it has them. Returns the cookie if their user half
    /// comes later.
    #[inline]
    pub fn take(
        &mut self,
        (sample, event): (&Sample<'_>, &Event),
        unwinder: &mut Unwinder,
        places: &mut Places,
    ) -> Option<u64> {
        if places.has_jitdumps()
            && event.is_monotonic
            && let Some((pid, time)) = sample.pid().zip(sample.time())
        {
            places.advance_jitdump(pid, time);
        }
        if !places.options.callers
            && let Some(ip) = sample.ip()
        {
            self.0.clear();
            self.0.extend([0, 0, context_of(sample.cpu_mode()).0, ip]);
            return None;
        }
        let cookie = self.read(sample, event.max_stack);
        let branches = sample.layout().branch_sample_type();
        if branches.contains(SampleBranchFlag::CALL_STACK) && cookie.is_none() {
            self.add_branches(sample, &mut unwinder.deepest_branch_stack);
        } else {
            self.unwind(sample, unwinder, places);
        }
        self.start_at(sample);
        cookie
    }

    /// The sample's whole call chain, as the kernel would give it with frame pointers everywhere.
    pub fn unwound(
        &mut self,
        sample: &Sample<'_>,
        unwinder: &mut Unwinder,
        places: &Places,
    ) -> &[u64] {
        self.read(sample, usize::MAX);
        self.unwind(sample, unwinder, places);
        if let Some(last @ &mut CUT) = self.0.last_mut() {
            *last = STORED_CUT;
        }
        let first = self
            .0
            .iter()
            .skip(VERSION_WORDS)
            .position(|&word| word < FIRST_MARKER);
        // From the marker before the first address on.
        first.map_or(&[], |first| &self.0[VERSION_WORDS + first - 1..])
    }

    /// Reads the sample's own call chain. Returns the cookie if its user half comes later.
    #[inline]
    fn read(&mut self, sample: &Sample<'_>, max_stack: usize) -> Option<u64> {
        self.0.clear();
        self.0.extend([0, 0, context_of(sample.cpu_mode()).0]);
        let Some(chain) = sample.callchain() else {
            self.0.extend(sample.ip());
            return None;
        };
        // Unlike `extend`, this becomes a plain copy.
        self.0.resize(VERSION_WORDS + 1 + chain.len(), 0);
        let slots = &mut self.0[VERSION_WORDS + 1..];
        chain
            .iter()
            .enumerate()
            .for_each(|(at, word)| slots[at] = word);
        if let [.., marker, cookie] = self.0[VERSION_WORDS..]
            && marker == Context::USER_DEFERRED.0
        {
            self.0.truncate(self.0.len() - 2);
            return Some(cookie);
        }
        // A longer chain shows that the limit was raised, to a value that nothing records.
        if chain.len() >= max_stack && self.addresses() == max_stack {
            self.0.push(CUT);
        }
        None
    }

    /// Where the user frames start, after their marker.
    fn user_start(&self) -> Option<usize> {
        let mut pairs = self.0.windows(2).skip(VERSION_WORDS);
        let marker = pairs.position(|pair| pair[0] == Context::USER.0 && pair[1] < FIRST_MARKER)?;
        Some(VERSION_WORDS + marker + 1)
    }

    /// Replaces the user frames by the calls in a branch stack that works as a call stack.
    fn add_branches(&mut self, sample: &Sample<'_>, deepest: &mut usize) {
        let Some(branches) = sample.branch_stack() else {
            return;
        };
        let is_user = |address: &u64| address.cast_signed() > 0;
        let leaf = match self.user_start() {
            Some(at) => self.0.drain(at..).next(),
            None => sample.ip().filter(|_| sample.cpu_mode() == CpuMode::USER),
        };
        let leaf = leaf.or_else(|| branches.iter().map(|call| call.to()).find(is_user));
        let calls = branches.iter().map(|call| call.from()).filter(is_user);
        // These are the calls themselves. The markers keep them from passing for return addresses.
        let frames = leaf.into_iter().chain(calls);
        self.0
            .extend(frames.flat_map(|address| [Context::USER.0, address]));
        *deepest = branches.len().max(*deepest);
        if branches.len() == *deepest && BRANCH_STACK_DEPTHS.contains(deepest) {
            self.0.push(CUT);
        }
    }

    /// Replaces the user frames by those unwound from the sampled stack, if there is one.
    #[inline]
    fn unwind(&mut self, sample: &Sample<'_>, unwinder: &mut Unwinder, places: &Places) {
        let Some(registers) = sample.regs_user() else {
            return;
        };
        let pid = sample.pid().unwrap_or(u32::MAX);
        let Some(stack) = sample.stack_user() else {
            if let Some(at) = self.user_start()
                && let Some(caller) = unwinder.leaf_caller(&registers, (pid, self.0[at]), places)
                && self.0.get(at + 1) != Some(&caller)
            {
                self.0.insert(at + 1, caller);
            }
            return;
        };
        let user = self
            .0
            .iter()
            .position(|&word| word == Context::USER.0)
            .unwrap_or(self.0.len());
        let Some(start) = Unwinder::start(places.options.arch, &registers) else {
            // The kernel was told to leave the user frames out, and nobody can put them back.
            if self.0.len() - user <= 2 {
                self.0.push(CUT);
            }
            return;
        };
        self.0.truncate(user);
        self.0.push(Context::USER.0);
        let thread = Thread {
            start,
            stack: stack.data(),
            pid,
            is_in_kernel: sample.cpu_mode() == CpuMode::KERNEL,
            places,
        };
        if !unwinder.unwind(&thread, &mut self.0) {
            self.0.push(CUT);
        }
    }

    /// Makes the sampled instruction the innermost frame. A precise event's chain starts a little
    /// after it, and a chain may leave out the sampled mode, or be empty.
    #[inline]
    fn start_at(&mut self, sample: &Sample<'_>) {
        let Some(ip) = sample.ip().filter(|ip| (1..FIRST_MARKER).contains(ip)) else {
            return;
        };
        let context = context_of(sample.cpu_mode()).0;
        let first = (VERSION_WORDS + 1..self.0.len()).find(|&at| self.0[at] < FIRST_MARKER);
        match first {
            Some(at) if self.0[at] == ip => {}
            Some(at) if self.0[at - 1] == context => self.0[at] = ip,
            _ => drop(self.0.splice(VERSION_WORDS..VERSION_WORDS, [context, ip])),
        }
    }

    /// Appends a deferred user half; `None` if it never came.
    pub fn complete(&mut self, user: Option<impl Iterator<Item = u64>>, max_stack: usize) {
        let Some(user) = user else {
            return self.0.push(CUT);
        };
        let before = self.addresses();
        self.0.push(Context::USER.0);
        self.0.extend(user);
        if self.addresses() - before == max_stack {
            self.0.push(CUT);
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn addresses(&self) -> usize {
        self.0[VERSION_WORDS..]
            .iter()
            .filter(|&&word| word < FIRST_MARKER)
            .count()
    }
}

fn context_of(mode: CpuMode) -> Context {
    match mode {
        CpuMode::KERNEL => Context::KERNEL,
        CpuMode::USER | CpuMode::UNKNOWN => Context::USER,
        _ => Context::GUEST,
    }
}

#[derive(Debug)]
struct Room {
    locations: usize,
    frames: usize,
}

impl Default for Room {
    fn default() -> Self {
        ROOM
    }
}

/// Every distinct place and stack.
///
/// Most samples repeat an earlier chain, so a cache in front spares them all address lookups.
#[derive(Debug, Default)]
pub(crate) struct Stacks {
    pub locations: Interner<Place>,
    pub stacks: SliceInterner<u32>,
    chains: SliceInterner<u64>,
    stack_of_chain: Vec<StackId>,
    pub(super) last_chains: LastChains,
    recent_locations: recent::Locations,
    scratch: Vec<u32>,
    room: Room,
    has_cut_for_room: bool,
}

impl Stacks {
    #[inline]
    pub(super) fn intern(
        &mut self,
        chain: &mut Chain,
        (pid, version): (u32, u64),
        places: &mut Places,
    ) -> StackId {
        chain.0[0] = version;
        chain.0[1] = places.version;
        let known = self.chains.intern(&chain.0);
        match self.stack_of_chain.get(known as usize) {
            Some(&stack) => stack,
            None => {
                let stack = self.intern_rare(chain, (pid, version), places);
                self.stack_of_chain.push(stack);
                if self.chains.slices().items().len() > CACHE_WORDS {
                    self.chains.clear();
                    self.stack_of_chain.clear();
                }
                stack
            }
        }
    }

    /// For a chain that is unlikely to come again.
    #[inline(never)]
    pub(super) fn intern_rare(
        &mut self,
        chain: &Chain,
        (pid, version): (u32, u64),
        places: &mut Places,
    ) -> StackId {
        let versions: Versions = (version, places.version);
        self.scratch.clear();
        let (mut context, mut is_return) = (Context::USER, false);
        let is_full = self.locations.values().len() >= self.room.locations
            || self.stacks.slices().items().len() >= self.room.frames;
        for &word in &chain.0[VERSION_WORDS..] {
            let location = match word {
                CUT | STORED_CUT => self.locations.intern(Place::marker(ModuleId::CUT)),
                _ if word >= FIRST_MARKER => {
                    (context, is_return) = (Context(word), false);
                    continue;
                }
                // The null return address that ends a chain of frame pointers.
                0 if is_return => continue,
                _ if is_full && !self.scratch.is_empty() => {
                    self.has_cut_for_room = true;
                    self.scratch
                        .push(self.locations.intern(Place::marker(ModuleId::CUT)));
                    break;
                }
                address => {
                    let key = Address {
                        address,
                        versions,
                        context,
                        is_return,
                    };
                    let find = || {
                        self.locations
                            .intern(places.find(pid, context, address, is_return))
                    };
                    self.recent_locations.get(key, find)
                }
            };
            self.scratch.push(location);
            is_return = true;
        }
        if self.scratch.is_empty() {
            self.no_stack()
        } else {
            StackId(self.stacks.intern(&self.scratch))
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        self.has_cut_for_room.then(|| {
            WarningKind::LimitExceeded.because(
                "too many distinct stacks, so later samples keep only their innermost frame; make a shorter recording",
            )
        })
    }

    pub fn no_stack(&mut self) -> StackId {
        let marker = self.locations.intern(Place::marker(ModuleId::NO_STACK));
        StackId(self.stacks.intern(&[marker]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_room_a_new_stack_keeps_its_innermost_frame_and_says_so() {
        for (locations, frames) in [(3, usize::MAX), (usize::MAX, 3)] {
            let mut stacks = Stacks {
                room: Room { locations, frames },
                ..Stacks::default()
            };
            let mut add = |addresses: &[u64]| {
                let mut chain = Chain([&[0, 0, Context::USER.0], addresses].concat());
                let stack = stacks.intern(&mut chain, (1, 0), &mut Places::default());
                let places = stacks.stacks.slices().get(stack.0).iter();
                let places = places.map(|&at| stacks.locations.values()[at as usize]);
                let kept =
                    places.map(|place| (place.module != ModuleId::CUT).then_some(place.offset));
                (kept.collect::<Vec<_>>(), stacks.problem().is_some())
            };
            assert_eq!(add(&[1, 2, 3]), (vec![Some(1), Some(2), Some(3)], false));
            assert_eq!(add(&[4]), (vec![Some(4)], false));
            assert_eq!(add(&[5, 6, 7]), (vec![Some(5), None], true));
        }
    }
}
