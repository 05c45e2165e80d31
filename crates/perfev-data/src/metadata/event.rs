use perfev_record::{AttrView, Endian, EventType, Layout};

use crate::{Error, ErrorKind, Result, limits};

/// One event of a recording: its name, its settings and the ids that its records carry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    name: String,
    /// Whether the name was given, rather than worked out from the attr.
    is_named: bool,
    attr: Vec<u8>,
    ids: Vec<u64>,
    layout: Layout,
}

impl Event {
    /// An event with the bytes of a `perf_event_attr`, and the id of each descriptor opened with it.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `attr` is too short or too long, or `name`
    /// has a NUL;
    /// [`Unsupported`](ErrorKind::Unsupported) if it asks for sample fields of unknown layout.
    pub fn new(
        name: impl Into<String>,
        attr: &[u8],
        endian: Endian,
        ids: impl IntoIterator<Item = u64>,
    ) -> Result<Self> {
        let name = name.into();
        if name.contains('\0') {
            return Err(Error::invalid("an event's name has a NUL"));
        }
        let mut event = Self::unnamed(attr, endian, ids.into_iter().collect())?;
        event.set_name(name);
        Ok(event)
    }

    pub(crate) fn unnamed(attr: &[u8], endian: Endian, ids: Vec<u64>) -> Result<Self> {
        let attr = AttrView::new(attr, endian).map_err(Error::invalid)?;
        if attr.bytes().len() > limits::ATTR_BYTES {
            return Err(Error::invalid(
                "an event's attr is longer than any kernel accepts",
            ));
        }
        let layout = Layout::from_attr(attr.bytes(), endian)
            .map_err(|cause| Error::new(ErrorKind::Unsupported, cause))?;
        let name = generic_name(attr.event_type(), attr.config());
        Ok(Self {
            name,
            is_named: false,
            attr: attr.bytes().to_vec(),
            ids,
            layout,
        })
    }

    /// The name that the recorder gave it, or else one worked out from its attr. It may hold
    /// control characters.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `perf_event_attr`.
    #[must_use]
    pub fn attr(&self) -> AttrView<'_> {
        AttrView::new(&self.attr, self.layout.endian()).expect("a checked attr")
    }

    /// The ids that its records carry, one for each CPU or thread it was opened on.
    #[must_use]
    pub fn ids(&self) -> &[u64] {
        &self.ids
    }

    /// The layout of its records.
    #[must_use]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn tracepoint_id(&self) -> Option<u64> {
        let attr = self.attr();
        (EventType(attr.event_type()) == EventType::TRACEPOINT).then(|| attr.config())
    }

    pub(crate) fn is_named(&self) -> bool {
        self.is_named
    }

    pub(crate) fn set_name(&mut self, name: String) {
        if !name.is_empty() {
            self.name = name;
            self.is_named = true;
        }
    }

    /// Sets a name that a later, explicit one may replace.
    pub(crate) fn suggest_name(&mut self, name: String) {
        self.name = name;
    }
}

fn generic_name(event_type: u32, config: u64) -> String {
    match EventType(event_type).event_name(config) {
        Some(name) => name.to_owned(),
        None if EventType(event_type) == EventType::RAW => format!("r{config:x}"),
        None => format!("type{event_type}/config={config:#x}/"),
    }
}
