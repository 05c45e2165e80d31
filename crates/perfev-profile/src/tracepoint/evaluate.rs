//! The value of an expression for one hit: C's integers, and the kernel's printing helpers.

use std::borrow::Cow;

use perfev_record::tracepoint::{self, Array, Payload};

use super::parse::Expression;
use crate::text::hex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Type {
    pub bits: u32,
    pub is_signed: bool,
}

impl Type {
    pub const INT: Self = Self {
        bits: 32,
        is_signed: true,
    };
    pub const U64: Self = Self {
        bits: 64,
        is_signed: false,
    };

    /// `None` if the words are no type, and `Some(None)` if its size is unknown.
    pub fn named(words: &[&str]) -> Option<Option<Self>> {
        let last = words.last()?.trim_start_matches('_');
        let has = |word| words.contains(&word);
        let bits = match last {
            "*" | "size_t" | "uintptr_t" => return Some(Some(Self::U64)),
            "u8" | "s8" | "char" => 8,
            "u16" | "s16" | "short" => 16,
            "u64" | "s64" | "long" => 64,
            "int" if has("long") => 64,
            "u32" | "s32" | "int" | "unsigned" => 32,
            _ => {
                let is_type =
                    last.ends_with("_t") || last == "bool" || has("enum") || has("__force");
                return is_type.then_some(None);
            }
        };
        let is_signed = !has("unsigned") && !last.starts_with('u');
        Some(Some(Self { bits, is_signed }))
    }

    pub fn of(self, value: i128) -> Integer {
        let spare = 128 - self.bits;
        let value = match self.is_signed {
            true => value << spare >> spare,
            false => ((value << spare).cast_unsigned() >> spare).cast_signed(),
        };
        Integer { value, of: self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Integer {
    pub value: i128,
    of: Type,
}

impl Integer {
    pub fn cast(self, to: Option<Type>) -> Self {
        to.unwrap_or(self.of).of(self.value)
    }

    fn promoted(self) -> Type {
        if self.of.bits < 32 {
            Type::INT
        } else {
            self.of
        }
    }

    pub fn apply(self, sign: &str, other: Self) -> Option<Self> {
        let types = [self.promoted(), other.promoted()];
        let common = types
            .into_iter()
            .max_by_key(|of| (of.bits, !of.is_signed))?;
        let (a, b) = (common.of(self.value).value, common.of(other.value).value);
        let truth = |is_true: bool| Some(Type::INT.of(is_true.into()));
        let shift = u32::try_from(other.value).ok().filter(|&by| by < 64);
        Some(common.of(match sign {
            "<<" => return Some(types[0].of(self.value << shift?)),
            ">>" => return Some(types[0].of(self.value >> shift?)),
            "==" => return truth(a == b),
            "!=" => return truth(a != b),
            "<" => return truth(a < b),
            ">" => return truth(a > b),
            "<=" => return truth(a <= b),
            ">=" => return truth(a >= b),
            "&&" => return truth(a != 0 && b != 0),
            "||" => return truth(a != 0 || b != 0),
            "+" => a + b,
            "-" => a - b,
            "*" => a.wrapping_mul(b),
            "/" => a.checked_div(b)?,
            "%" => a.checked_rem(b)?,
            "&" => a & b,
            "|" => a | b,
            _ => a ^ b,
        }))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Integer(Integer),
    Text(Cow<'a, str>),
    Array(Array<'a>),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    pub fn integer(&self) -> Option<Integer> {
        match self {
            Self::Integer(integer) => Some(*integer),
            _ => None,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Array(array) => Some(array.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

fn convert(value: tracepoint::Value<'_>, bytes: usize) -> Option<Value<'_>> {
    use tracepoint::Value as Field;
    let bits = 8 * bytes.clamp(1, 8) as u32;
    let integer = |is_signed, value| Value::Integer(Type { bits, is_signed }.of(value));
    Some(match value {
        Field::Signed(value) => integer(true, value.into()),
        Field::Unsigned(value) | Field::Pointer(value) => integer(false, value.into()),
        Field::Text(text) => Value::Text(String::from_utf8_lossy(text.as_bytes())),
        Field::Array(array) => Value::Array(array),
        Field::Bytes(bytes) => Value::Bytes(bytes),
        _ => return None,
    })
}

fn field<'a>(name: &str, payload: &Payload<'a>) -> Option<Value<'a>> {
    let field = payload.format().field(name)?;
    convert(payload.value(field)?, field.size())
}

impl Expression {
    /// `None` if it needs what only the kernel has.
    pub(super) fn evaluate<'a>(&'a self, payload: &Payload<'a>) -> Option<Value<'a>> {
        let integer = |inner: &'a Self| inner.evaluate(payload)?.integer();
        Some(Value::Integer(match self {
            Self::Text(text) => return Some(Value::Text(text.into())),
            Self::Field(name) => return field(name, payload),
            Self::Word(_) | Self::List(_) => return None,
            Self::Call(name, arguments) => return call(name, arguments, payload),
            Self::Choice(parts) => {
                return parts[if integer(&parts[0])?.value != 0 { 1 } else { 2 }].evaluate(payload);
            }
            Self::Index(parts) => {
                let index = usize::try_from(integer(&parts[1])?.value).ok()?;
                let byte =
                    |bytes: &[u8]| Type::INT.of(bytes.get(index).map_or(0, |&byte| byte.into()));
                match parts[0].evaluate(payload)? {
                    Value::Array(array) => {
                        return convert(array.get(index)?, array.as_bytes().len() / array.len());
                    }
                    Value::Text(text) => byte(text.as_bytes()),
                    other => byte(other.bytes()?),
                }
            }
            Self::Cast(to, inner) => match inner.evaluate(payload)? {
                Value::Integer(value) => value.cast(*to),
                other => return Some(other),
            },
            // The address of an array is the array.
            Self::Unary("&", inner) => {
                return inner.evaluate(payload).filter(|it| it.bytes().is_some());
            }
            Self::Unary(sign, inner) => {
                let inner = integer(inner)?;
                match *sign {
                    "-" => inner.promoted().of(-inner.value),
                    "~" => inner.promoted().of(!inner.value),
                    "!" => Type::INT.of((inner.value == 0).into()),
                    _ => inner,
                }
            }
            Self::Binary(sign, parts) => integer(&parts[0])?.apply(sign, integer(&parts[1])?)?,
            Self::Number(value) => *value,
        }))
    }
}

fn call<'a>(name: &str, arguments: &'a [Expression], payload: &Payload<'a>) -> Option<Value<'a>> {
    let number =
        |of: &'a Expression| Some(Type::U64.of(of.evaluate(payload)?.integer()?.value).value);
    let count = |of| usize::try_from(number(of)?).ok();
    // Entries whose constant the kernel did not expand are passed over.
    let table = |entries: &'a [Expression]| {
        entries.iter().filter_map(move |entry| match entry {
            Expression::List(pair) => match &pair[..] {
                [key, Expression::Text(name)] => Some((number(key)?, name.as_str())),
                _ => None,
            },
            _ => None,
        })
    };
    let name = name.trim_start_matches('_').trim_end_matches("_u64");
    Some(Value::Text(match (name, arguments) {
        (
            "get_str" | "get_rel_str" | "get_dynamic_array" | "get_rel_dynamic_array",
            [Expression::Word(name)],
        ) => {
            return field(name, payload);
        }
        ("get_dynamic_array_len" | "get_rel_dynamic_array_len", [Expression::Word(name)]) => {
            let length = field(name, payload)?.bytes()?.len();
            return Some(Value::Integer(Type::INT.of(length as i128)));
        }
        ("builtin_expect", [value, _]) => return value.evaluate(payload),
        ("print_symbolic", [value, entries @ ..]) => {
            let value = number(value)?;
            let found = table(entries).find(|&(key, _)| key == value);
            found.map_or_else(|| format!("{value:#x}").into(), |(_, name)| name.into())
        }
        ("print_flags", [value, Expression::Text(separator), entries @ ..]) => {
            let (mut left, mut names) = (number(value)?, Vec::<Cow<'_, str>>::new());
            for (mask, name) in table(entries) {
                if mask != 0 && left & mask == mask {
                    left &= !mask;
                    names.push(name.into());
                }
            }
            names.extend((left != 0).then(|| format!("{left:#x}").into()));
            names.join(separator).into()
        }
        ("print_hex" | "print_hex_str", [data, length]) => {
            let data = data.evaluate(payload)?;
            let digits = data.bytes()?.chunks(1).take(count(length)?).map(hex);
            let separator = if name == "print_hex" { " " } else { "" };
            digits.collect::<Vec<_>>().join(separator).into()
        }
        ("print_array", [data, length, _]) => {
            let Value::Array(array) = data.evaluate(payload)? else {
                return None;
            };
            let items = array
                .iter()
                .take(count(length)?)
                .map(|item| item.to_string());
            items.collect::<Vec<_>>().join(" ").into()
        }
        _ => return None,
    }))
}
