//! What tells samples of one thread and stack apart.

use std::sync::Arc;

use hashbrown::HashMap;
use perfev_record::{DataSource, MemLevel, MemLevelFlag, Sample};

use crate::intern::Interner;
use crate::track::tasks::Tasks;

/// A field by which a [`Profiler`](crate::Profiler) keeps samples apart, so that a
/// [`Stack`](crate::Stack) has it. Each costs memory for every value that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Split {
    /// [`Stack::cpu`](crate::Stack::cpu).
    Cpu,
    /// [`Stack::data_address`](crate::Stack::data_address).
    DataAddress,
    /// [`Stack::data_mapping`](crate::Stack::data_mapping).
    DataMapping,
    /// [`Stack::memory_level`](crate::Stack::memory_level).
    MemoryLevel,
    /// [`Stack::latency`](crate::Stack::latency).
    Latency,
}

/// Keys and values that say what a thread is working on, such as a request's route. They become
/// pprof labels. A clone is cheap.
///
/// ```
/// let labels = perfev_profile::Labels::new().with("route", "/search").with("tenant", "7");
/// assert_eq!(labels.get("route"), Some("/search"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Option<Arc<[Label]>>);

type Label = (Arc<str>, Arc<str>);

impl Labels {
    /// No labels.
    #[must_use]
    pub const fn new() -> Self {
        Self(None)
    }

    /// These labels and one more, which replaces any of the same key.
    #[must_use]
    pub fn with(&self, key: &str, value: &str) -> Self {
        let mut labels = self.pairs().to_vec();
        match labels.binary_search_by(|(known, _)| (**known).cmp(key)) {
            Ok(at) => labels[at].1 = value.into(),
            Err(at) => labels.insert(at, (key.into(), value.into())),
        }
        Self(Some(labels.into()))
    }

    /// The value of a key.
    #[must_use]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter()
            .find_map(|(known, value)| (known == key).then_some(value))
    }

    /// Keys and values, sorted by key.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.pairs().iter().map(|(key, value)| (&**key, &**value))
    }

    /// Whether there are none.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn pairs(&self) -> &[Label] {
        self.0.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Detail {
    pub cpu: Option<u32>,
    pub data_address: Option<u64>,
    pub data_mapping: Option<Arc<str>>,
    pub memory_level: Option<String>,
    pub latency: Option<u64>,
    pub labels: Labels,
    pub is_still_waiting: bool,
}

/// An index into [`Details::known`]. The default is the empty [`Detail`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct DetailId(pub u32);

#[derive(Debug)]
pub(crate) struct Details {
    pub splits: Vec<Split>,
    /// By thread id.
    labels: HashMap<u32, Labels>,
    known: Interner<Detail>,
}

impl Default for Details {
    fn default() -> Self {
        let mut known = Interner::default();
        known.intern(Detail::default());
        Self {
            splits: Vec::new(),
            labels: HashMap::new(),
            known,
        }
    }
}

impl Details {
    pub fn set_labels(&mut self, tid: u32, labels: Labels) {
        if labels.is_empty() {
            self.labels.remove(&tid);
        } else {
            self.labels.insert(tid, labels);
        }
    }

    pub fn intern(&mut self, detail: Detail) -> DetailId {
        DetailId(self.known.intern(detail))
    }

    /// Hands over the details so far. Their ids mean nothing afterwards.
    pub fn take(&mut self) -> Vec<Detail> {
        std::mem::replace(&mut self.known, Self::default().known).into_values()
    }

    #[inline]
    pub fn of_sample(&mut self, sample: &Sample<'_>, tasks: &Tasks) -> DetailId {
        if self.splits.is_empty() && self.labels.is_empty() {
            return DetailId::default();
        }
        self.read(sample, tasks)
    }

    #[inline(never)]
    fn read(&mut self, sample: &Sample<'_>, tasks: &Tasks) -> DetailId {
        let labels = sample.tid().and_then(|tid| self.labels.get(&tid));
        let mut detail = Detail {
            labels: labels.cloned().unwrap_or_default(),
            ..Detail::default()
        };
        // An event that has no address or weight to give writes 0.
        let address = sample.addr().filter(|&address| address != 0);
        for split in &self.splits {
            match split {
                Split::Cpu => detail.cpu = sample.cpu(),
                Split::DataAddress => detail.data_address = address,
                Split::DataMapping => {
                    detail.data_mapping = address
                        .zip(sample.pid())
                        .and_then(|(address, pid)| tasks.data_mapping(pid, address));
                }
                Split::MemoryLevel => {
                    detail.memory_level = sample.data_source().and_then(memory_level);
                }
                Split::Latency => {
                    let weight = sample.weight().map(|weight| weight.value());
                    detail.latency = weight.filter(|&weight| weight != 0);
                }
            }
        }
        self.intern(detail)
    }
}

/// Newer drivers give the level as a number, and older ones only as flags.
fn memory_level(source: DataSource) -> Option<String> {
    let flags = source.level_flags();
    let place = match source.level() {
        Some(level) => {
            let name = match level {
                MemLevel::L0 => "L0",
                MemLevel::L1 => "L1",
                MemLevel::L2 => "L2",
                MemLevel::L3 => "L3",
                MemLevel::L4 => "L4",
                MemLevel::LFB => "fill buffer",
                MemLevel::L2_MISS_BUFFER => "L2 miss buffer",
                MemLevel::MEMORY_SIDE_CACHE => "memory-side cache",
                MemLevel::ANY_CACHE => "cache",
                MemLevel::RAM => "RAM",
                MemLevel::PMEM => "persistent memory",
                MemLevel::CXL => "CXL",
                MemLevel::IO => "I/O",
                MemLevel::UNCACHED => "uncached",
                _ => return None,
            };
            let remote = if source.is_remote() { "remote " } else { "" };
            format!("{remote}{name}")
        }
        None => {
            use MemLevelFlag as Flag;
            let names = [
                (Flag::L1, "L1"),
                (Flag::LFB, "fill buffer"),
                (Flag::L2, "L2"),
                (Flag::L3, "L3"),
                (Flag::LOCAL_RAM, "RAM"),
                (
                    Flag::REMOTE_RAM_1_HOP | Flag::REMOTE_RAM_2_HOPS,
                    "remote RAM",
                ),
                (
                    Flag::REMOTE_CACHE_1_HOP | Flag::REMOTE_CACHE_2_HOPS,
                    "remote cache",
                ),
                (Flag::IO, "I/O"),
                (Flag::UNCACHED, "uncached"),
            ];
            let set = names
                .into_iter()
                .filter(|&(bits, _)| flags.intersects(bits));
            set.map(|(_, name)| name).collect::<Vec<_>>().join(" or ")
        }
    };
    let outcome = match () {
        () if flags.contains(MemLevelFlag::HIT) => " hit",
        () if flags.contains(MemLevelFlag::MISS) => " miss",
        () => "",
    };
    (!place.is_empty()).then(|| place + outcome)
}
