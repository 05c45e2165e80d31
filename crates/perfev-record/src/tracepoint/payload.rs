//! One tracepoint hit's data.

use core::fmt;

use super::{Field, Format, Place, Value};
use crate::cursor::Wire;
use crate::error::Cause;
use crate::{Endian, ParseError};

impl Format {
    /// Checks that every field lies inside `payload`, and gives a view of them.
    ///
    /// # Errors
    ///
    /// `Malformed` if one does not, as happens with another tracepoint's or kernel's format.
    #[inline]
    pub fn decode<'a>(
        &'a self,
        payload: &'a [u8],
        endian: Endian,
    ) -> Result<Payload<'a>, ParseError> {
        let data = Wire::new(payload, endian);
        match self
            .fields
            .iter()
            .find(|field| field.locate(data).is_none())
        {
            Some(field) => Err(ParseError::new(Cause::TracepointField, field.offset.into())),
            None => Ok(Payload { format: self, data }),
        }
    }
}

impl Field {
    #[inline]
    fn locate<'a>(&self, data: Wire<'a>) -> Option<&'a [u8]> {
        let rest = data.bytes.get(self.offset()..)?;
        let (own, after) = rest.split_at_checked(self.size())?;
        let base = match self.place {
            Place::Inline => return Some(own),
            Place::Rest => return Some(rest),
            Place::Absolute => data.bytes,
            Place::Relative => after,
        };
        let locator = data.u32(self.offset());
        base.get((locator & 0xffff) as usize..)?
            .get(..(locator >> 16) as usize)
    }
}

/// A tracepoint's payload whose fields have been checked.
///
/// `Display` writes `name=value` pairs, and `Serialize` a map; both leave out the common fields.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    format: &'a Format,
    data: Wire<'a>,
}

impl<'a> Payload<'a> {
    /// The format that it was decoded with.
    #[must_use]
    pub fn format(&self) -> &'a Format {
        self.format
    }

    /// The value of the field called `name`, common or not.
    #[inline]
    #[must_use]
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.value(self.format.field(name)?)
    }

    /// The value of one of the format's fields, without a search by name. `None` is possible only
    /// for a field of another format.
    #[inline]
    #[must_use]
    pub fn value(&self, field: &Field) -> Option<Value<'a>> {
        Some(Value::new(
            field.locate(self.data)?,
            field.shape,
            self.data.endian,
        ))
    }

    /// The tracepoint's own fields, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&'a Field, Value<'a>)> + Clone + use<'a> {
        self.select(false)
    }

    /// The fields that every tracepoint has, such as `common_pid`.
    pub fn common(&self) -> impl Iterator<Item = (&'a Field, Value<'a>)> + Clone + use<'a> {
        self.select(true)
    }

    fn select(
        &self,
        common: bool,
    ) -> impl Iterator<Item = (&'a Field, Value<'a>)> + Clone + use<'a> {
        let payload = *self;
        let fields = self
            .format
            .fields
            .iter()
            .filter(move |field| field.is_common() == common);
        fields.filter_map(move |field| Some((field, payload.value(field)?)))
    }
}

impl fmt::Display for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (field, value)) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { " " };
            write!(f, "{separator}{}={value}", field.name())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Payload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct(self.format.name());
        for (field, value) in self.iter() {
            out.field(field.name(), &value);
        }
        out.finish()
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Payload<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let own = self.format.fields.iter().filter(|field| !field.is_common());
        let mut map = serializer.serialize_map(Some(own.count()))?;
        for (field, value) in self.iter() {
            map.serialize_entry(field.name(), &value)?;
        }
        map.end()
    }
}
