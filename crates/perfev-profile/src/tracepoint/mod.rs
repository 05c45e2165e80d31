//! A tracepoint's fields as the kernel prints them, by the `print fmt` of its format.

mod evaluate;
mod parse;
mod print;

use std::fmt::Write;

use perfev_record::tracepoint::{Format, Payload};

use self::parse::{Expression, Token};
use self::print::{Conversion, Piece};
use crate::symbols::Frame;
use crate::text::Printable;

/// The kernel's longest have some fifty.
const MAX_ARGUMENTS: usize = 256;

/// Prints a tracepoint's fields as people know them from perf and ftrace: `prev_state=R+`, flags
/// by name, and kernel addresses as symbols.
///
/// A format may need what only the kernel has, such as a variable or a helper. That one value is
/// printed as `?` with the fields that it is made from: `page=?(pfn=4660)`.
///
/// ```
/// use perfev_profile::TracepointPrinter;
/// use perfev_profile::record::{Endian, tracepoint::Format};
///
/// let format = Format::parse(
///     r#"name: open
///     ID: 1
///     format:
///         field:u8 mode; offset:0; size:1; signed:0;
///     print fmt: "mode=%s", __print_flags(REC->mode, "|", { 1, "READ" }, { 2, "WRITE" })"#,
/// )?;
/// let payload = format.decode(&[3], Endian::Little)?;
/// assert_eq!(TracepointPrinter::new(&format).print(&payload, |_| None), "mode=READ|WRITE");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct TracepointPrinter {
    /// `None` if the format has no text that can be followed.
    plan: Option<(Vec<Piece>, Vec<Argument>)>,
}

#[derive(Clone, Debug)]
struct Argument {
    expression: Option<Expression>,
    /// The fields that it mentions.
    fields: Vec<String>,
}

impl TracepointPrinter {
    /// Prepares for one tracepoint. If its format cannot be followed, fields are `name=value`.
    #[must_use]
    pub fn new(format: &Format) -> Self {
        Self { plan: plan(format) }
    }

    /// One hit, with control characters escaped. `name` gives the frame of a kernel address, as
    /// [`Tracker::locate_in_kernel`](crate::Tracker::locate_in_kernel) and a
    /// [`Symbolizer`](crate::Symbolizer) do.
    pub fn print(
        &self,
        payload: &Payload<'_>,
        mut name: impl FnMut(u64) -> Option<Frame>,
    ) -> String {
        let Some((pieces, arguments)) = &self.plan else {
            return payload.to_string();
        };
        let (mut text, mut arguments) = (String::new(), &arguments[..]);
        for piece in pieces {
            let conversion: &Conversion = match piece {
                Piece::Text(plain) => {
                    text += plain;
                    continue;
                }
                Piece::Conversion(conversion) => conversion,
            };
            let own;
            (own, arguments) = arguments.split_at(conversion.arguments());
            let values = own
                .iter()
                .map(|each| each.expression.as_ref()?.evaluate(payload));
            let values: Option<Vec<_>> = values.collect();
            match values.and_then(|values| conversion.print(&values, &mut name)) {
                Some(printed) => text += &printed,
                None => unknown(&mut text, &own[own.len() - 1].fields, payload),
            }
        }
        Printable::new(text.trim_end_matches('\n')).to_string()
    }
}

fn plan(format: &Format) -> Option<(Vec<Piece>, Vec<Argument>)> {
    let tokens = parse::tokens(format.print_format()?)?;
    let mut parts = parse::arguments(&tokens);
    let [Token::Text(text)] = parts.next()? else {
        return None;
    };
    let pieces = print::pieces(text)?;
    let arguments = parts.take(MAX_ARGUMENTS).map(|tokens| {
        let mut fields = Vec::new();
        for token in tokens {
            if let Token::Word(word) = token
                && !fields.iter().any(|field| field == word)
                && format.field(word).is_some()
            {
                fields.push((*word).to_owned());
            }
        }
        Argument {
            expression: parse::expression(tokens),
            fields,
        }
    });
    let arguments: Vec<_> = arguments.collect();
    let needed = pieces.iter().map(|piece| match piece {
        Piece::Text(_) => 0,
        Piece::Conversion(conversion) => conversion.arguments(),
    });
    (needed.sum::<usize>() == arguments.len()).then_some((pieces, arguments))
}

fn unknown(text: &mut String, fields: &[String], payload: &Payload<'_>) {
    text.push('?');
    for (number, field) in fields.iter().enumerate() {
        if let Some(value) = payload.get(field) {
            let _ = write!(
                text,
                "{}{field}={value}",
                if number == 0 { '(' } else { ' ' }
            );
        }
    }
    text.extend((!fields.is_empty()).then_some(')'));
}
