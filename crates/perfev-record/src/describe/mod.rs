//! One list of each type's fields, from which `Debug`, `Display` and `Serialize` all follow.

mod records;
#[cfg(feature = "serde")]
mod serialize;

use core::fmt;

use crate::Text;

/// A type that can list its fields, or its items under empty keys.
pub(crate) trait Describe {
    fn describe(&self, out: &mut Out<'_>);
}

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Uint(u64),
    Int(i64),
    /// An address, register or mask.
    Hex(u64),
    Bool(bool),
    /// A name of our own, which needs no quoting.
    Label(&'a dyn fmt::Display),
    Text(Text<'a>),
    Bytes(&'a [u8]),
    Map(&'a dyn Describe),
    List(&'a dyn Describe),
}

/// Receives fields. The methods that take an `Option` leave out a `None`.
pub(crate) struct Out<'a>(&'a mut dyn FnMut(&'static str, Value<'_>));

struct FromFn<F>(F);

impl<F: Fn(&mut Out<'_>)> Describe for FromFn<F> {
    fn describe(&self, out: &mut Out<'_>) {
        self.0(out);
    }
}

impl Out<'_> {
    pub(crate) fn put(&mut self, key: &'static str, value: Value<'_>) {
        self.0(key, value);
    }

    pub(crate) fn uint(&mut self, key: &'static str, value: impl Into<u64>) {
        self.put(key, Value::Uint(value.into()));
    }

    pub(crate) fn optional(&mut self, key: &'static str, value: Option<impl Into<u64>>) {
        if let Some(value) = value {
            self.uint(key, value);
        }
    }

    /// A process or thread id, which is -1 where there is no task.
    pub(crate) fn task(&mut self, key: &'static str, id: Option<u32>) {
        if let Some(id) = id {
            self.put(key, Value::Int((id as i32).into()));
        }
    }

    pub(crate) fn hex(&mut self, key: &'static str, value: Option<u64>) {
        if let Some(value) = value {
            self.put(key, Value::Hex(value));
        }
    }

    pub(crate) fn bytes(&mut self, key: &'static str, value: Option<&[u8]>) {
        if let Some(value) = value {
            self.put(key, Value::Bytes(value));
        }
    }

    pub(crate) fn label(&mut self, key: &'static str, value: Option<impl fmt::Display>) {
        if let Some(value) = value {
            self.put(key, Value::Label(&value));
        }
    }

    pub(crate) fn nested(&mut self, key: &'static str, value: Option<impl Describe>) {
        if let Some(value) = value {
            self.put(key, Value::Map(&value));
        }
    }

    pub(crate) fn map(&mut self, key: &'static str, fields: impl Fn(&mut Out<'_>)) {
        self.put(key, Value::Map(&FromFn(fields)));
    }

    pub(crate) fn list(&mut self, key: &'static str, items: impl Fn(&mut Out<'_>)) {
        self.put(key, Value::List(&FromFn(items)));
    }

    pub(crate) fn maps(&mut self, key: &'static str, items: impl Iterator<Item: Describe> + Clone) {
        self.list(key, |out| {
            items
                .clone()
                .for_each(|item| out.put("", Value::Map(&item)))
        });
    }
}

/// Calls `visit` for each field, until it fails.
fn try_each<E>(
    source: &dyn Describe,
    mut visit: impl FnMut(&'static str, Value<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut result = Ok(());
    source.describe(&mut Out(&mut |key, value| {
        if result.is_ok() {
            result = visit(key, value);
        }
    }));
    result
}

/// Bytes as two hex digits each.
pub(crate) struct HexBytes<'a>(pub(crate) &'a [u8]);

impl fmt::Display for HexBytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A sample may hold 64 KiB of stack, too much to format byte by byte.
        let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        let mut buffer = [[0; 2]; 128];
        for chunk in self.0.chunks(buffer.len()) {
            for (pair, byte) in buffer.iter_mut().zip(chunk) {
                *pair = [digit(byte >> 4), digit(byte & 15)];
            }
            let digits = buffer[..chunk.len()].as_flattened();
            f.write_str(core::str::from_utf8(digits).map_err(|_| fmt::Error)?)?;
        }
        Ok(())
    }
}

/// Longer byte strings are summarised in text meant for people.
const MAX_SHOWN_BYTES: usize = 64;

impl Value<'_> {
    /// Formats the value as `Debug` would a type called `name`.
    pub(crate) fn debug_as(self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Map(source) = self else {
            return fmt::Debug::fmt(&self, f);
        };
        let mut fields = f.debug_struct(name);
        source.describe(&mut Out(&mut |key, value| _ = fields.field(key, &value)));
        fields.finish()
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Map(source) => {
                let mut map = f.debug_map();
                source.describe(&mut Out(&mut |key, value| {
                    map.entry(&Value::Label(&key), &value);
                }));
                map.finish()
            }
            Self::List(source) => {
                let mut list = f.debug_list();
                source.describe(&mut Out(&mut |_, value| _ = list.entry(&value)));
                list.finish()
            }
            _ => fmt::Display::fmt(self, f),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        match *self {
            Self::Uint(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Hex(value) => write!(f, "{value:#x}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Label(label) => write!(f, "{label}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) if (1..=MAX_SHOWN_BYTES).contains(&bytes.len()) => {
                write!(f, "{}", HexBytes(bytes))
            }
            Self::Bytes(bytes) => write!(f, "<{} bytes>", bytes.len()),
            Self::Map(source) => {
                f.write_str("{")?;
                try_each(source, |key, value| {
                    write!(
                        f,
                        "{}{key}={value}",
                        core::mem::replace(&mut separator, " ")
                    )
                })?;
                f.write_str("}")
            }
            Self::List(source) => {
                f.write_str("[")?;
                try_each(source, |_, value| {
                    write!(f, "{}{value}", core::mem::replace(&mut separator, ","))
                })?;
                f.write_str("]")
            }
        }
    }
}
