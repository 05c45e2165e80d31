mod build_id;
mod event;
mod feature;
mod names;
mod session;
mod topology;
mod tracing;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use build_id::BuildId;
pub use event::Event;
pub use feature::Feature;
use perfev_record::tracepoint::Format;
use perfev_record::{Endian, Layouts};
pub use session::{Clock, Compression, Group};
pub use topology::{CpuCount, CpuList, CpuPlace, CpuTopology, HybridPmu, NumaNode, PmuMapping};
pub use tracing::Tracepoint;

use crate::wire::Input;
use crate::{Error, Result, limits};

/// Everything in a recording but its records: the events, and features about the machine.
///
/// An accessor gives `None` where the recording lacks the feature. A damaged feature is missing
/// too, and the [`Reader`](crate::Reader) reports it. Text that is not UTF-8 is converted lossily;
/// [`feature`](Self::feature) gives the bytes. Text may hold control characters, so escape it for
/// a terminal. Text given to a setter ends at its first NUL.
///
/// ```
/// use perfev_data::record::Endian;
/// use perfev_data::{Feature, Metadata};
///
/// let mut metadata = Metadata::new(Endian::Little);
/// metadata.set_total_memory_kib(1024);
/// assert_eq!(metadata.feature(Feature::TOTAL_MEM), Some(&1024_u64.to_le_bytes()[..]));
/// assert_eq!(metadata.hostname(), None);
/// ```
#[derive(Clone, Debug)]
pub struct Metadata {
    endian: Endian,
    events: Vec<Event>,
    layouts: Layouts,
    id_count: usize,
    features: BTreeMap<Feature, Vec<u8>>,
    build_ids: Vec<BuildId>,
    known_build_ids: HashSet<BuildId>,
    tracepoints: BTreeMap<u64, Tracepoint>,
    names_by_config: HashMap<u64, String>,
}

impl Metadata {
    /// No events and no features, for records in the byte order `endian`.
    #[must_use]
    pub fn new(endian: Endian) -> Self {
        Self {
            endian,
            events: Vec::new(),
            layouts: Layouts::new(),
            id_count: 0,
            features: BTreeMap::new(),
            build_ids: Vec::new(),
            known_build_ids: HashSet::new(),
            tracepoints: BTreeMap::new(),
            names_by_config: HashMap::new(),
        }
    }

    /// The byte order of the records and features.
    #[must_use]
    #[inline]
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// The events, in the recording's order.
    #[must_use]
    #[inline]
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The index of the event that has `id`, such as the id of a value in a group read.
    #[must_use]
    pub fn event_index(&self, id: u64) -> Option<usize> {
        self.layouts.index_of_id(id)
    }

    /// Adds an event and returns its index.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if its byte order differs;
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) for too many events or ids.
    pub fn add_event(&mut self, event: Event) -> Result<usize> {
        if event.layout().endian() != self.endian {
            return Err(Error::invalid(
                "the event's byte order is not the recording's",
            ));
        }
        if self.events.len() == limits::EVENTS {
            return Err(Error::limit("events", limits::EVENTS));
        }
        self.check_room_for_ids(event.ids().len() as u64)?;
        self.id_count += event.ids().len();
        let index = self
            .layouts
            .push(event.layout().clone(), event.ids().iter().copied());
        self.events.push(event);
        Ok(index)
    }

    pub(crate) fn check_room_for_ids(&self, count: u64) -> Result<()> {
        if count > (limits::IDS - self.id_count) as u64 {
            return Err(Error::limit("event ids", limits::IDS));
        }
        Ok(())
    }

    /// What decodes the records of these events.
    #[must_use]
    #[inline]
    pub fn layouts(&self) -> &Layouts {
        &self.layouts
    }

    /// The build ids that the recorder listed. Mapping records may carry more.
    #[must_use]
    pub fn build_ids(&self) -> &[BuildId] {
        &self.build_ids
    }

    /// Adds a build id. Returns whether it is new.
    pub fn add_build_id(&mut self, build_id: BuildId) -> bool {
        let is_new = self.known_build_ids.insert(build_id.clone());
        if is_new {
            self.build_ids.push(build_id);
        }
        is_new
    }

    /// The tracepoints whose formats the recording holds, by id.
    pub fn tracepoints(&self) -> impl Iterator<Item = &Tracepoint> {
        self.tracepoints.values()
    }

    /// Sets the [`tracepoints`](Self::tracepoints). perf needs the format of every tracepoint
    /// among the events.
    pub fn set_tracepoints(&mut self, tracepoints: impl IntoIterator<Item = Tracepoint>) {
        let by_id = tracepoints
            .into_iter()
            .map(|each| (each.format().id(), each));
        self.tracepoints = by_id.collect();
        let bytes = tracing::encode(self.tracepoints(), self.endian);
        self.store(Feature::TRACING_DATA, bytes);
    }

    /// The format of the raw data in the samples of `event`, if it is a tracepoint.
    #[must_use]
    pub fn tracepoint_format(&self, event: &Event) -> Option<&Format> {
        self.tracepoints
            .get(&event.tracepoint_id()?)
            .map(Tracepoint::format)
    }

    /// The features present, in ascending order, with their bytes.
    pub fn features(&self) -> impl Iterator<Item = (Feature, &[u8])> {
        self.features
            .iter()
            .map(|(&feature, bytes)| (feature, bytes.as_slice()))
    }

    /// The bytes of a feature, in the recording's byte order.
    #[must_use]
    pub fn feature(&self, feature: Feature) -> Option<&[u8]> {
        self.features.get(&feature).map(Vec::as_slice)
    }

    /// Sets the bytes of a feature.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if this crate decodes the feature and the
    /// bytes do not. The metadata is then unchanged.
    pub fn set_feature(&mut self, feature: Feature, bytes: Vec<u8>) -> Result<()> {
        let is_empty = bytes.is_empty();
        let previous = self.features.insert(feature, bytes);
        if is_empty || self.digest(feature).is_some() {
            return Ok(());
        }
        match previous {
            Some(previous) => self.features.insert(feature, previous),
            None => self.features.remove(&feature),
        };
        Err(Error::invalid(format!(
            "the feature {feature} does not have the form it should, or is far too long"
        )))
    }

    /// Gives a format to each tracepoint event that has none.
    pub(crate) fn complete_tracepoints(&mut self) -> Result<()> {
        // A format that we do not understand is still there for perf.
        let stored = self.feature(Feature::TRACING_DATA).unwrap_or_default();
        let is_stored = |id: u64| {
            let line = format!("\nID: {id}\n");
            stored
                .windows(line.len())
                .any(|bytes| bytes == line.as_bytes())
        };
        let mut added = Vec::new();
        for event in &self.events {
            let id = event.tracepoint_id();
            if let Some(id) = id.filter(|&id| !self.tracepoints.contains_key(&id) && !is_stored(id))
            {
                added.push(Tracepoint::without_fields(event.name(), id)?);
            }
        }
        if !added.is_empty() {
            added.extend(self.tracepoints().cloned());
            self.set_tracepoints(added);
        }
        Ok(())
    }

    /// Checks that a feature decodes, and keeps what is looked up for each record.
    fn digest(&mut self, feature: Feature) -> Option<()> {
        match feature {
            Feature::TRACING_DATA => {
                let found = tracing::decode(self.feature(feature)?)?;
                let known = &mut self.tracepoints;
                let new = found.keys().filter(|id| !known.contains_key(id)).count();
                if known.len() + new > limits::EVENTS {
                    return None;
                }
                known.extend(found);
            }
            Feature::BUILD_ID => {
                for build_id in BuildId::decode_all(self.feature(feature)?, self.endian)? {
                    self.add_build_id(build_id);
                }
            }
            Feature::HOSTNAME
            | Feature::OSRELEASE
            | Feature::VERSION
            | Feature::ARCH
            | Feature::CPUDESC
            | Feature::CPUID => _ = self.input(feature)?.string()?,
            Feature::NRCPUS => _ = self.cpu_count()?,
            Feature::TOTAL_MEM => _ = self.total_memory_kib()?,
            Feature::CMDLINE => _ = self.command_line()?,
            Feature::EVENT_DESC => _ = self.descriptions()?,
            Feature::CPU_TOPOLOGY => _ = self.cpu_topology()?,
            Feature::NUMA_TOPOLOGY => _ = self.numa_nodes()?,
            Feature::PMU_MAPPINGS => _ = self.pmu_mappings()?,
            Feature::GROUP_DESC => _ = self.groups()?,
            Feature::SAMPLE_TIME => _ = self.input(feature)?.bytes(16)?,
            Feature::COMPRESSED => _ = self.compression()?,
            Feature::CLOCK_DATA => _ = self.clock()?,
            Feature::SIMPLEPERF_META_INFO => _ = self.input(feature)?,
            Feature::HYBRID_TOPOLOGY => _ = self.hybrid_topology()?,
            _ => {}
        }
        Some(())
    }

    pub(crate) fn store(&mut self, feature: Feature, bytes: Vec<u8>) {
        self.features.insert(feature, bytes);
    }

    fn input(&self, feature: Feature) -> Option<Input<'_>> {
        // Decoded, a feature may take many times its bytes. These two are bounded by their counts.
        let may_be_long = matches!(feature, Feature::CMDLINE | Feature::EVENT_DESC);
        let bytes = self.feature(feature)?;
        (may_be_long || bytes.len() <= limits::DESCRIPTION_BYTES)
            .then(|| Input::new(bytes, self.endian))
    }
}
