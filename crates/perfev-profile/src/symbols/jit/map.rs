//! `perf-PID.map`: a line of text for each function.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use super::{MAX_FUNCTIONS, MAX_NAME_BYTES, too_many};
use crate::intern::Slices;
use crate::ranges::RangeMap;
use crate::symbols::Symbol;
use crate::warning::{Problem, WarningKind};

const MAX_FILE_BYTES: u64 = 1 << 30;

pub(super) struct Map {
    /// Each function's start and name. Runtimes reuse memory; the last line wins.
    functions: RangeMap<(u64, u32)>,
    names: Slices<u8>,
}

impl Map {
    pub fn read(file: File) -> Result<Self, Problem> {
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Err(WarningKind::Unreadable
                .because("not read, so generated code has no names: it is larger than 1 GiB"));
        }
        let mut reader = BufReader::new(file.take(MAX_FILE_BYTES));
        let (mut names, mut functions, mut line) = (Slices::default(), Vec::new(), Vec::new());
        for _ in 0..=MAX_FUNCTIONS {
            line.clear();
            let mut limited = reader.by_ref().take(MAX_NAME_BYTES);
            match limited.read_until(b'\n', &mut line)? as u64 {
                0 if functions.is_empty() => {
                    return Err(WarningKind::Unreadable.because(
                        "generated code has no names, because no line has the form START SIZE NAME, with hexadecimal numbers",
                    ));
                }
                0 => return Ok(Self::new(functions, names)),
                MAX_NAME_BYTES => {
                    return Err(WarningKind::Unreadable
                        .because("not a perf map: a line is longer than 1 MiB"));
                }
                _ if functions.len() > MAX_FUNCTIONS => break,
                _ => functions.extend(
                    (line.split(|&byte| byte == b'\r').filter_map(parse))
                        .map(|(range, name)| (range, names.push(name.iter().copied()))),
                ),
            }
        }
        Err(too_many())
    }

    fn new(lines: Vec<(Range<u64>, u32)>, names: Slices<u8>) -> Self {
        let mut functions = RangeMap::default();
        for (range, name) in lines {
            functions.set(range.clone(), Some((range.start, name)));
        }
        Self { functions, names }
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        let (start, name) = self.functions.get(address)?;
        Some(Symbol::plain(self.names.get(name), None, address - start))
    }
}

/// A line of the form `START SIZE NAME`, with any spaces and tabs in between.
fn parse(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let mut rest = line
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii();
    let mut number = || {
        let (field, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = after.trim_ascii_start();
        let ([b'0', b'x' | b'X', digits @ ..] | digits) = field;
        u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (start, size) = (number()?, number()?);
    Some((start..start.saturating_add(size), rest))
}
