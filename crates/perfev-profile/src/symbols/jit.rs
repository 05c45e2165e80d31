//! Names for generated code, from the `perf-PID.map` that its runtime wrote.

use std::io::{BufRead, BufReader, Read};

use super::Symbol;
use crate::binary::{self, open};
use crate::intern::Slices;
use crate::module::Module;
use crate::options::Options;
use crate::ranges::RangeMap;
use crate::warning::{Problem, WarningKind};

const MAX_MAP_BYTES: u64 = 1 << 30;
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Default)]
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
        let (mut symbols, mut line) = (Self::default(), Vec::new());
        loop {
            line.clear();
            match reader
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)? as u64
            {
                0 => return Ok(symbols),
                MAX_LINE_BYTES => {
                    return Err(WarningKind::Unreadable
                        .because("not a perf map: a line is longer than 1 MiB"));
                }
                _ => symbols.add(line.trim_ascii()),
            };
        }
    }

    /// Adds a line of the form `START SIZE NAME`, and skips any other.
    fn add(&mut self, line: &[u8]) -> Option<()> {
        let mut fields = line.splitn(3, |&byte| byte == b' ');
        let mut number = || {
            u64::from_str_radix(
                str::from_utf8(fields.next()?)
                    .ok()?
                    .trim_start_matches("0x"),
                16,
            )
            .ok()
        };
        let (start, size) = (number()?, number()?);
        let name = self.names.push(fields.next()?.iter().copied());
        self.functions
            .set(start..start.saturating_add(size), Some((start, name)));
        Some(())
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        let (start, name) = self.functions.get(address)?;
        Some(Symbol::plain(self.names.get(name), address - start))
    }
}
