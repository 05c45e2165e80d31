//! The conversions of the kernel's `printk`.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::evaluate::{Type, Value};
use crate::symbols::Frame;
use crate::text::hex;

/// No value is padded to more than this.
const MAX_WIDTH: usize = 256;

#[derive(Clone, Debug)]
pub(super) enum Piece {
    Text(String),
    Conversion(Conversion),
}

/// `%`, flags, width, precision, size and kind, as written. A width or precision may be `*`.
#[derive(Clone, Debug)]
pub(super) struct Conversion {
    flags: String,
    width: String,
    precision: Option<String>,
    bits: u32,
    /// A letter; after `p`, those that say what it points to.
    kind: String,
}

fn take_while(text: &mut &str, is_part: impl Fn(char) -> bool) -> String {
    let rest = text.trim_start_matches(is_part);
    let part = text[..text.len() - rest.len()].to_owned();
    *text = rest;
    part
}

pub(super) fn pieces(mut text: &str) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    loop {
        pieces.push(Piece::Text(take_while(&mut text, |c| c != '%')));
        let Some(rest) = text.strip_prefix('%') else {
            return Some(pieces);
        };
        text = rest;
        let is_size = |c: char| c == '*' || c.is_ascii_digit();
        let flags = take_while(&mut text, |c| "-+ #0".contains(c));
        let width = take_while(&mut text, is_size);
        let precision = text.strip_prefix('.').map(|rest| {
            text = rest;
            take_while(&mut text, is_size)
        });
        let bits = match &*take_while(&mut text, |c| "hlLzZtj".contains(c)) {
            "hh" => 8,
            "h" => 16,
            "" => 32,
            _ => 64,
        };
        let letter;
        (letter, text) = text.split_at_checked(1)?;
        let kind = match letter {
            "%" => {
                pieces.push(Piece::Text("%".to_owned()));
                continue;
            }
            "p" => format!("p{}", take_while(&mut text, |c| c.is_ascii_alphanumeric())),
            _ => letter.to_owned(),
        };
        pieces.push(Piece::Conversion(Conversion {
            flags,
            width,
            precision,
            bits,
            kind,
        }));
    }
}

impl Conversion {
    pub fn arguments(&self) -> usize {
        1 + usize::from(self.width == "*") + usize::from(self.precision.as_deref() == Some("*"))
    }

    pub fn print(
        &self,
        values: &[Value<'_>],
        name: impl FnOnce(u64) -> Option<Frame>,
    ) -> Option<String> {
        let (value, sizes) = values.split_last()?;
        let mut sizes = sizes.iter();
        let mut size = |written: &str| match written {
            "*" => usize::try_from(sizes.next()?.integer()?.value).ok(),
            _ => written.parse().ok(),
        };
        let (width, precision) = (size(&self.width), self.precision.as_deref().and_then(size));
        let text = match (&*self.kind, value) {
            ("s", Value::Text(text)) => {
                text.chars().take(precision.unwrap_or(usize::MAX)).collect()
            }
            (kind, Value::Integer(integer)) if kind == "s" || kind.starts_with('p') => {
                address(kind, integer.value as u64, name)?
            }
            (_, Value::Integer(integer)) => self.number(integer.value, width, precision)?,
            // Its width is a number of bytes.
            (kind, _) => return pointee(kind, value.bytes()?, width),
        };
        let width = width.unwrap_or(0).min(MAX_WIDTH);
        Some(match self.flags.contains('-') {
            true => format!("{text:<width$}"),
            false => format!("{text:>width$}"),
        })
    }

    fn number(
        &self,
        value: i128,
        width: Option<usize>,
        precision: Option<usize>,
    ) -> Option<String> {
        let (bits, is_signed) = (self.bits, matches!(&*self.kind, "d" | "i"));
        let value = Type { bits, is_signed }.of(value).value;
        let (size, has) = (value.unsigned_abs(), |flag| self.flags.contains(flag));
        let (prefix, digits) = match &*self.kind {
            "c" => return Some(char::from(value as u8).to_string()),
            "d" | "i" if value < 0 => ("-", size.to_string()),
            "d" | "i" if has('+') => ("+", size.to_string()),
            "d" | "i" | "u" => ("", size.to_string()),
            "x" => (if has('#') { "0x" } else { "" }, format!("{size:x}")),
            "X" => (if has('#') { "0X" } else { "" }, format!("{size:X}")),
            "o" => (if has('#') { "0" } else { "" }, format!("{size:o}")),
            _ => return None,
        };
        let filled = width.filter(|_| has('0') && !has('-'));
        let least = precision.or(filled.map(|width| width.saturating_sub(prefix.len())));
        let least = least.unwrap_or(0).min(MAX_WIDTH);
        Some(format!("{prefix}{digits:0>least$}"))
    }
}

fn address(kind: &str, address: u64, name: impl FnOnce(u64) -> Option<Frame>) -> Option<String> {
    let frame = match kind {
        "pS" | "pF" | "pB" | "pSR" | "ps" | "pf" => name(address),
        // The string that a `%s` points to is in the kernel.
        "p" | "px" | "pK" | "s" => None,
        _ => return None,
    };
    Some(
        match frame
            .as_ref()
            .and_then(|frame| Some((frame.function(), frame.function_offset()?)))
        {
            Some((function, _)) if matches!(kind, "ps" | "pf") => function.to_owned(),
            Some((function, offset)) => format!("{function}+{offset:#x}"),
            None if address == 0 => "(nil)".to_owned(),
            None => format!("{address:#x}"),
        },
    )
}

fn pointee(kind: &str, bytes: &[u8], length: Option<usize>) -> Option<String> {
    let joined = |size: usize, length: usize, separator: &str| {
        let parts = bytes.get(..length)?.chunks(size).map(hex);
        Some(parts.collect::<Vec<_>>().join(separator))
    };
    match kind {
        "pM" => joined(1, 6, ":"),
        "pI4" => Some(Ipv4Addr::from(*bytes.first_chunk::<4>()?).to_string()),
        "pI6" => joined(2, 16, ":"),
        "pI6c" => Some(Ipv6Addr::from(*bytes.first_chunk::<16>()?).to_string()),
        "ph" => joined(1, length?, " "),
        "phC" => joined(1, length?, ":"),
        "phD" => joined(1, length?, "-"),
        "phN" => joined(1, length?, ""),
        _ => None,
    }
}
