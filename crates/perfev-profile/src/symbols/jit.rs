//! Names for generated code, from the `perf-PID.map` that its runtime wrote.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use super::Symbol;
use crate::binary::{self, open};
use crate::intern::Slices;
use crate::module::Module;
use crate::options::Options;
use crate::ranges::RangeMap;
use crate::warning::{Problem, WarningKind};

const MAX_MAP_BYTES: u64 = 1 << 30;
const MAX_LINE_BYTES: u64 = 1 << 20;
/// A function takes some 100 bytes, however short its line.
const MAX_LINES: usize = 1 << 23;

pub(super) struct JitSymbols {
    /// Each function's start and name. Runtimes reuse memory; the last line wins.
    functions: RangeMap<(u64, u32)>,
    names: Slices<u8>,
}

impl JitSymbols {
    pub fn load(module: &Module, options: &Options) -> Result<Self, Problem> {
        if options.has_foreign_paths() {
            return Err(binary::other_machine());
        }
        let file = open::regular_file(&options.local_path(module.path().as_ref()), MAX_MAP_BYTES)
            .map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => WarningKind::Missing.because(
                "not found, so generated code has no names; tell the runtime to write a perf map",
            ),
            _ => error.into(),
        })?;
        let mut reader = BufReader::new(file.take(MAX_MAP_BYTES));
        let (mut names, mut functions, mut line) = (Slices::default(), Vec::new(), Vec::new());
        for _ in 0..=MAX_LINES {
            line.clear();
            let mut limited = reader.by_ref().take(MAX_LINE_BYTES);
            match limited.read_until(b'\n', &mut line)? as u64 {
                0 => return Ok(Self::new(functions, names)),
                MAX_LINE_BYTES => {
                    return Err(WarningKind::Unreadable
                        .because("not a perf map: a line is longer than 1 MiB"));
                }
                _ => functions.extend(
                    parse(line.trim_ascii())
                        .map(|(range, name)| (range, names.push(name.iter().copied()))),
                ),
            }
        }
        Err(WarningKind::Unreadable.because(format!(
            "not read, so generated code has no names: it has more than {MAX_LINES} lines"
        )))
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
        Some(Symbol::plain(self.names.get(name), address - start))
    }
}

/// A line of the form `START SIZE NAME`.
fn parse(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let mut fields = line.splitn(3, |&byte| byte == b' ');
    let mut number = || {
        let digits = str::from_utf8(fields.next()?).ok()?;
        u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
    };
    let (start, size) = (number()?, number()?);
    Some((start..start.saturating_add(size), fields.next()?))
}
