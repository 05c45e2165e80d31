//! From a symbol to the name that its author would use.
//!
//! blazesym can demangle, but takes a C function `b` for the C++ type `bool`.

use std::fmt::{self, Write};

/// A short symbol can stand for a name of any length. Beyond this, the symbol is shown.
const MAX_NAME_BYTES: usize = 64 << 10;

pub(super) fn readable(symbol: &str) -> String {
    // Drop the symbol's version, and the prefix of glibc's internal aliases.
    let versioned = symbol
        .split_once("@@")
        .or_else(|| symbol.split_once("@GLIBC"));
    let symbol = versioned.map_or(symbol, |(name, _)| name);
    let symbol = symbol.strip_prefix("__GI_").unwrap_or(symbol);
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    let demangled = is_mangled.then(|| rust(symbol).or_else(|| cpp(symbol)));
    demangled.flatten().unwrap_or_else(|| symbol.to_owned())
}

fn rust(symbol: &str) -> Option<String> {
    let mut name = Bounded::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(name.0)
}

/// Without parameters and return type, as perf shows it.
fn cpp(symbol: &str) -> Option<String> {
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let mut name = Bounded::default();
    cpp_demangle::Symbol::new(symbol)
        .ok()?
        .structured_demangle(&mut name, &options)
        .ok()?;
    Some(name.0)
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn only_mangled_symbols_change() {
        for (symbol, name) in [
            ("b", "b"),
            ("_Zebra", "_Zebra"),
            ("clock_gettime@@GLIBC_2.17", "clock_gettime"),
            ("_ZN3geo4areaEd", "geo::area"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
