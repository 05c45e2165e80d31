//! From a symbol to the name that its author would use.

use std::fmt::{self, Write};

/// A short symbol can stand for a name of any length. Beyond this, the symbol is shown.
const MAX_NAME_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Language {
    Cpp,
    Rust,
}

/// Without a C++ function's parameters or a Rust function's hash, as perf shows it.
pub(super) fn readable(symbol: &str) -> String {
    let symbol = bare(symbol);
    demangle(symbol, false).map_or_else(|| symbol.to_owned(), |(_, name)| name)
}

/// With them; `None` if it is not mangled.
pub(super) fn in_full(symbol: &str) -> Option<(Language, String)> {
    demangle(bare(symbol), true)
}

/// Drops the symbol's version, and the prefix of glibc's internal aliases.
fn bare(symbol: &str) -> &str {
    let versioned = symbol
        .split_once("@@")
        .or_else(|| symbol.split_once("@GLIBC"));
    let symbol = versioned.map_or(symbol, |(name, _)| name);
    symbol.strip_prefix("__GI_").unwrap_or(symbol)
}

fn demangle(symbol: &str, in_full: bool) -> Option<(Language, String)> {
    // Or else a C function `b` would pass for the C++ type `bool`.
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return None;
    }
    let mut name = Bounded::default();
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        let written = if in_full {
            write!(name, "{rust}")
        } else {
            write!(name, "{rust:#}")
        };
        return written.ok().map(|()| (Language::Rust, name.0));
    }
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let options = if in_full {
        options
    } else {
        options.no_params()
    };
    let cpp = cpp_demangle::Symbol::new(symbol).ok()?;
    cpp.structured_demangle(&mut name, &options).ok()?;
    Some((Language::Cpp, without_empty_packs(name.0)))
}

/// cpp_demangle leaves the comma before a parameter pack that is empty.
fn without_empty_packs(name: String) -> String {
    let is_empty = |part: &str| part.is_empty() || part.starts_with(['>', ')']);
    if !name.split(", ").any(is_empty) {
        return name;
    }
    let mut kept = String::with_capacity(name.len());
    for part in name.split(", ") {
        if !kept.is_empty() && !is_empty(part) {
            kept.push_str(", ");
        }
        kept.push_str(part);
    }
    kept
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
            // With empty parameter packs.
            ("_ZN1AI1BIiJEEJEE3runEv", "A<B<int>>::run"),
            ("_ZN1AIiJEJEcE3runEv", "A<int, char>::run"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
