//! Small jobs on text: numbers, quoting, wildcards and near misses.

use std::fmt::Write;

use perfev_record::Printable;

/// A decimal number, or a hexadecimal one after `0x`.
pub(crate) fn number(text: &str) -> Option<u64> {
    match strip_prefix(text, "0x") {
        Some(digits) => hex(digits),
        None if text.starts_with('+') => None,
        None => text.parse().ok(),
    }
}

pub(crate) fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16)
        .ok()
        .filter(|_| !digits.starts_with('+'))
}

/// Like [`str::strip_prefix`], in either letter case.
pub(crate) fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

pub(crate) fn printable(text: &str) -> String {
    Printable::new(text).to_string()
}

/// A user's word for a message: printable, short, and in backquotes.
pub(crate) fn cite(word: &str) -> String {
    match word.char_indices().nth(120) {
        Some((end, _)) => format!("`{}...`", printable(&word[..end])),
        None => format!("`{}`", printable(word)),
    }
}

/// The bytes as the parser reads them back: bare if they are letters, digits and `also_bare`.
pub(crate) fn quote(bytes: &[u8], also_bare: &[u8]) -> String {
    let is_bare = |byte: &u8| byte.is_ascii_alphanumeric() || also_bare.contains(byte);
    if !bytes.is_empty() && bytes.iter().all(is_bare) {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let mut quoted = String::from("'");
    let escape = |quoted: &mut String, bytes: &[u8]| {
        for byte in bytes {
            _ = write!(quoted, "\\x{byte:02x}");
        }
    };
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\'' | '\\' => quoted.extend(['\\', c]),
                _ if Printable::escapes(c) => escape(&mut quoted, c.to_string().as_bytes()),
                _ => quoted.push(c),
            }
        }
        escape(&mut quoted, chunk.invalid());
    }
    quoted + "'"
}

pub(crate) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// Matches as a shell does, with `*`, `?` and `[a-z]`, but in either letter case.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    // Going back to the latest `*` is enough, which keeps the time quadratic at worst.
    let mut retry = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            pattern = rest;
            retry = Some((rest, name));
            continue;
        }
        let [byte, tail @ ..] = name else {
            return pattern.is_empty();
        };
        (pattern, name) = match (match_one(pattern, byte.to_ascii_lowercase()), retry) {
            (Some(rest), _) => (rest, tail),
            (None, Some((rest, [_, later @ ..]))) => {
                retry = Some((rest, later));
                (rest, later)
            }
            (None, _) => return false,
        };
    }
}

/// The rest of the pattern, if its first item matches the lower-case `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (&first, rest) = pattern.split_first()?;
    if first != b'[' {
        return (first == b'?' || first.to_ascii_lowercase() == byte).then_some(rest);
    }
    let end = rest.iter().position(|&c| c == b']')?;
    let is_negated = matches!(rest[0], b'!' | b'^');
    let mut class = &rest[usize::from(is_negated)..end];
    let mut is_member = false;
    while let [low, b'-', high, more @ ..] | [low @ high, more @ ..] = class {
        is_member |= (low.to_ascii_lowercase()..=high.to_ascii_lowercase()).contains(&byte);
        class = more;
    }
    (is_member != is_negated).then_some(&rest[end + 1..])
}

/// The candidate that `word` is most likely a slip for.
pub(crate) fn nearest(word: &str, candidates: &[String]) -> Option<String> {
    let fold = |text: &str| -> Vec<char> {
        let text = text.to_ascii_lowercase().replace('_', "-");
        text.chars().collect()
    };
    let word = fold(word);
    let mut allowed = (word.len() / 3).min(4) + 1;
    let mut best = None;
    for candidate in candidates {
        let folded = fold(candidate);
        if folded.len().abs_diff(word.len()) < allowed {
            let distance = distance(&word, &folded);
            if distance < allowed {
                (allowed, best) = (distance, Some(candidate));
            }
        }
    }
    best.cloned()
}

/// How many insertions, deletions, replacements and swaps of neighbours turn `a` into `b`.
fn distance(a: &[char], b: &[char]) -> usize {
    let mut last: Vec<usize> = (0..=b.len()).collect();
    let (mut before_last, mut row) = (last.clone(), last.clone());
    for i in 0..a.len() {
        row[0] = i + 1;
        for j in 0..b.len() {
            let mut cost = (last[j] + usize::from(a[i] != b[j])).min(last[j + 1].min(row[j]) + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                cost = cost.min(before_last[j - 1] + 1);
            }
            row[j + 1] = cost;
        }
        (before_last, last, row) = (last, row, before_last);
    }
    last[b.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_as_in_a_shell() {
        for (pattern, name, expected) in [
            ("sys_*_write", "sys_enter_write", true),
            ("sys_*_write", "sys_enter_writev", false),
            ("*", "", true),
            ("?", "", false),
            ("a*b*c", "abxbxc", true),
            ("IMC_[0-2]", "imc_1", true),
            ("imc_[!0-2]", "imc_1", false),
            ("imc_[14]", "imc_4", true),
            ("imc_[", "imc_[", false),
            ("[]", "a", false),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} {name}");
        }
        assert!(!matches(&"*a".repeat(100), &("a".repeat(99) + "b")));
    }
}
