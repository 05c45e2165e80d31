//! Described values for serde.

use serde::ser::{Serialize, SerializeMap, SerializeSeq, Serializer};

use super::{Describe, HexBytes, Out, Value, try_each};

/// Binary formats need a length in advance; text formats are spared the extra pass.
fn length(source: &dyn Describe, human_readable: bool) -> Option<usize> {
    (!human_readable).then(|| {
        let mut count = 0;
        source.describe(&mut Out(&mut |_, _| count += 1));
        count
    })
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let human_readable = serializer.is_human_readable();
        match *self {
            Self::Hex(_) if human_readable => serializer.collect_str(self),
            Self::Uint(value) | Self::Hex(value) => serializer.serialize_u64(value),
            Self::Int(value) => serializer.serialize_i64(value),
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Label(label) => serializer.collect_str(label),
            Self::Text(text) => text.serialize(serializer),
            Self::Bytes(bytes) if human_readable => serializer.collect_str(&HexBytes(bytes)),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::Map(source) => {
                let mut map = serializer.serialize_map(length(source, human_readable))?;
                try_each(source, |key, value| map.serialize_entry(key, &value))?;
                map.end()
            }
            Self::List(source) => {
                let mut list = serializer.serialize_seq(length(source, human_readable))?;
                try_each(source, |_, value| list.serialize_element(&value))?;
                list.end()
            }
        }
    }
}
