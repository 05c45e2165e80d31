//! Where the kernel and its modules lie, for which it writes no records itself.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

#[derive(Debug, PartialEq, Eq)]
pub struct Region {
    pub name: String,
    pub start: u64,
    pub len: u64,
    pub page_offset: u64,
}

/// The kernel, then its modules. Empty if their addresses are hidden from us.
pub fn regions() -> Vec<Region> {
    let Ok(symbols) = File::open("/proc/kallsyms") else {
        return Vec::new();
    };
    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    parse(BufReader::new(symbols), &modules).unwrap_or_default()
}

fn parse(symbols: impl BufRead, modules: &str) -> Option<Vec<Region>> {
    // The whole list takes longer to read than a short recording does, so stop at the first.
    let (symbol, start) = symbols.lines().map_while(Result::ok).find_map(|line| {
        let symbol = ["_text", "_stext"]
            .into_iter()
            .find(|&name| line.rsplit(' ').next() == Some(name))?;
        Some((
            symbol,
            u64::from_str_radix(line.split(' ').next()?, 16).ok()?,
        ))
    })?;
    let modules: Vec<_> = modules.lines().filter_map(module).collect();
    let above = modules
        .iter()
        .map(|module| module.start)
        .filter(|&address| address > start);
    let kernel = Region {
        name: format!("[kernel.kallsyms]{symbol}"),
        start,
        len: above.min().unwrap_or(u64::MAX) - start,
        // perf finds out from this where the kernel was loaded.
        page_offset: start,
    };
    (start != 0).then(|| [kernel].into_iter().chain(modules).collect())
}

fn module(line: &str) -> Option<Region> {
    let [name, len, _users, _dependents, _state, address, ..] =
        line.split(' ').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let start = u64::from_str_radix(address.strip_prefix("0x")?, 16)
        .ok()
        .filter(|&start| start != 0)?;
    Some(Region {
        name: format!("[{name}]"),
        start,
        len: len.parse().ok()?,
        page_offset: 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_ends_where_its_first_module_begins() {
        let symbols = "0000000000000000 A fixed_percpu_data\nffffffff81000000 T _stext\n";
        let modules =
            "tun 65536 2 - Live 0xffffffffc0400000 (E)\nloop 4096 0 - Live 0xffffffffc0000000\n";
        let regions = parse(symbols.as_bytes(), modules).unwrap();
        let found: Vec<_> = regions
            .iter()
            .map(|region| (region.name.as_str(), region.len))
            .collect();
        assert_eq!(
            found,
            [
                ("[kernel.kallsyms]_stext", 0x3f00_0000),
                ("[tun]", 65_536),
                ("[loop]", 4096)
            ]
        );
    }

    #[test]
    fn hidden_addresses_give_no_regions() {
        assert_eq!(parse(&b"0000000000000000 T _text\n"[..], ""), None);
    }
}
