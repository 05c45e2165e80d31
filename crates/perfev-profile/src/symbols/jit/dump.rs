//! `jit-PID.dump`: a timed record for each function that a runtime generates or moves.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use hashbrown::HashMap;

use super::{MAX_FUNCTIONS, MAX_NAME_BYTES, open_dump, too_many};
use crate::intern::Slices;
use crate::module::Module;
use crate::options::Options;
use crate::ranges::RangeMap;
use crate::symbols::Symbol;
use crate::track::places::Place;
use crate::warning::{Problem, WarningKind};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: u64 = 40;
/// In the header's flags: times are cycles of the processor's own counter.
const COUNTS_CYCLES: u64 = 1;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// Each function may have lines and unwind tables as records of their own.
const MAX_RECORDS: usize = 4 * MAX_FUNCTIONS;

/// A function arriving at an address.
#[derive(Clone, Debug)]
struct Arrival {
    /// `None` if it cannot be compared with a sample's.
    time: Option<u64>,
    addresses: Range<u64>,
    name: u32,
}

pub(super) struct Dump {
    /// In order of time.
    arrivals: Vec<Arrival>,
    names: Slices<u8>,
    /// The index of the first and of the last to arrive at each address.
    first: RangeMap<u32>,
    last: RangeMap<u32>,
}

impl Dump {
    pub fn read(file: File) -> Result<Self, Problem> {
        let (arrivals, names) = read(file)?;
        let (mut first, mut last) = (RangeMap::default(), RangeMap::default());
        let numbered = arrivals.iter().enumerate();
        for ((early, older), (late, newer)) in numbered.clone().rev().zip(numbered) {
            first.set(older.addresses.clone(), Some(early as u32));
            last.set(newer.addresses.clone(), Some(late as u32));
        }
        Ok(Self {
            arrivals,
            names,
            first,
            last,
        })
    }

    pub fn find(&self, place: Place) -> Result<Option<Symbol>, Problem> {
        let at = |index: Option<u32>| self.arrivals.get(index? as usize);
        let name = |arrival: &Arrival| self.names.get(arrival.name);
        let timed = at(place.occupant.checked_sub(1));
        let timed = timed.filter(|arrival| arrival.addresses.contains(&place.offset));
        let ends = at(self.first.get(place.offset)).zip(at(self.last.get(place.offset)));
        let arrival = match (timed, ends) {
            (Some(arrival), _) => arrival,
            (None, None) => return Ok(None),
            (None, Some((first, last))) if name(first) == name(last) => last,
            (None, Some(_)) => {
                return Err(WarningKind::Mismatch.because(
                    "some generated code has no names, because several functions had its address; record to a file with -k mono, so that times tell which",
                ));
            }
        };
        let offset = place.offset - arrival.addresses.start;
        Ok(Some(Symbol::plain(name(arrival), None, offset)))
    }
}

/// Which function is at each address, as samples go by.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    arrivals: Vec<Arrival>,
    arrived: usize,
    occupants: RangeMap<u32>,
}

impl Timeline {
    /// The symboliser meets the same file, and it is the one to warn about it.
    pub fn load(module: &Module, options: &Options) -> Self {
        let file = open_dump(module, options).and_then(Result::ok);
        let (arrivals, _) = file.and_then(|file| read(file).ok()).unwrap_or_default();
        Self {
            arrivals,
            ..Self::default()
        }
    }

    /// Returns whether anything arrived.
    pub fn advance(&mut self, now: u64) -> bool {
        let before = self.arrived;
        while let Some(arrival) = self.arrivals.get(self.arrived)
            && arrival.time.is_some_and(|time| time <= now)
        {
            self.arrived += 1;
            let occupant = Some(self.arrived as u32);
            self.occupants.set(arrival.addresses.clone(), occupant);
        }
        self.arrived != before
    }

    /// As [`Place::occupant`].
    pub fn occupant(&self, address: u64) -> u32 {
        self.occupants.get(address).unwrap_or(0)
    }
}

fn read(file: File) -> Result<(Vec<Arrival>, Slices<u8>), Problem> {
    let mut input = Input {
        reader: BufReader::new(file),
        is_swapped: false,
        left: HEADER_BYTES,
    };
    let has_times = input.header().map_err(|_| {
        WarningKind::Unreadable
            .because("generated code has no names, because its jit-PID.dump is not a jitdump")
    })?;
    let (mut arrivals, mut names, mut of_index) = (Vec::new(), Slices::default(), HashMap::new());
    for _ in 0..MAX_RECORDS {
        match input.record(&mut names, &mut of_index) {
            Ok(arrival) => arrivals.extend(arrival.map(|arrival| Arrival {
                time: arrival.time.filter(|_| has_times),
                ..arrival
            })),
            // A runtime that still runs, or was killed, leaves its last record unfinished.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                arrivals.sort_by_key(|arrival| arrival.time);
                return Ok((arrivals, names));
            }
            Err(error) => return Err(error.into()),
        }
        if arrivals.len() > MAX_FUNCTIONS || names.items().len() > 1 << 30 {
            break;
        }
    }
    Err(too_many())
}

struct Input {
    reader: BufReader<File>,
    is_swapped: bool,
    /// What is unread of the header or record.
    left: u64,
}

impl Input {
    /// Returns whether times are those of `CLOCK_MONOTONIC`.
    fn header(&mut self) -> io::Result<bool> {
        let magic = self.u32()?;
        self.is_swapped = magic != MAGIC;
        let (_version, size) = (self.u32()?, self.u32()?);
        let (_machine_and_pid, _time) = (self.bytes::<12>()?, self.u64()?);
        let flags = self.u64()?;
        match u64::from(size).checked_sub(HEADER_BYTES) {
            Some(left) if [MAGIC, MAGIC.swap_bytes()].contains(&magic) => self.left = left,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
        Ok(flags & COUNTS_CYCLES == 0)
    }

    fn record(
        &mut self,
        names: &mut Slices<u8>,
        of_index: &mut HashMap<u64, u32>,
    ) -> io::Result<Option<Arrival>> {
        self.reader.seek_relative(self.left.cast_signed())?;
        self.left = 8;
        let (kind, size) = (self.u32()?, self.u32()?);
        self.left = u64::from(size).saturating_sub(8);
        let time = Some(self.u64()?);
        if kind != CODE_LOAD && kind != CODE_MOVE {
            return Ok(None);
        }
        let (_task, _vma) = (self.u64()?, self.u64()?);
        if kind == CODE_MOVE {
            let _old_address = self.u64()?;
        }
        let (start, len, index) = (self.u64()?, self.u64()?, self.u64()?);
        if kind == CODE_LOAD {
            let (mut name, limit) = (Vec::new(), self.left.min(MAX_NAME_BYTES));
            self.left -= self.reader.by_ref().take(limit).read_until(0, &mut name)? as u64;
            if name.pop() != Some(0) {
                return Ok(None);
            }
            of_index.insert(index, names.push(name));
        }
        Ok(of_index.get(&index).map(|&name| Arrival {
            time,
            addresses: start..start.saturating_add(len),
            name,
        }))
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_ne_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.reader
            .by_ref()
            .take(self.left)
            .read_exact(&mut bytes)?;
        self.left -= N as u64;
        if self.is_swapped {
            bytes.reverse();
        }
        Ok(bytes)
    }
}
