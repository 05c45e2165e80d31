//! Words and numbers as tables and users write them, and errors that quote them.

use std::io;
use std::path::Path;

use perfev::record::Printable;
use perfev::{Error, ErrorKind};

/// A decimal number, or a hexadecimal one after `0x`.
pub(crate) fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Someone else's text, safe to print.
pub(crate) fn printable(text: &str) -> String {
    Printable::new(text).to_string()
}

/// The same in backquotes, and cut if it is long.
pub(crate) fn cite(word: &str) -> String {
    match word.char_indices().nth(80) {
        Some((end, _)) => format!("`{}...`", Printable::new(&word[..end])),
        None => format!("`{}`", Printable::new(word)),
    }
}

/// Intel's descriptions are full of "i.e." and "e.g.", which end no sentence.
pub(crate) fn first_sentence(text: &str) -> &str {
    let mut starts = text.match_indices(". ").map(|(end, _)| &text[..=end]);
    let is_cut_short = |start: &str| {
        ["i.e.", "e.g.", " vs."]
            .iter()
            .any(|it| start.ends_with(it))
    };
    starts.find(|start| !is_cut_short(start)).unwrap_or(text)
}

pub(crate) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub(crate) fn invalid(cause: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_hint(hint)
}

pub(crate) fn failed(action: &str, path: &Path, error: &io::Error) -> Error {
    let kind = match error.kind() {
        io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    Error::new(kind, format!("cannot {action} {}: {error}", shown(path)))
}

/// "did you mean ...?", if `word` looks like a slip for one of `known`.
pub(crate) fn did_you_mean(
    word: &str,
    known: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<String> {
    let word = word.to_ascii_lowercase();
    let most = (word.len() / 4).min(3);
    let is_near = |name: &str| name.len().abs_diff(word.len()) <= most;
    let near = known.into_iter().filter(|name| is_near(name.as_ref()));
    let rated = near.map(|name| {
        let distance = strsim::osa_distance(&word, &name.as_ref().to_ascii_lowercase());
        (distance, name)
    });
    let (distance, name) = rated.min_by_key(|&(distance, _)| distance)?;
    (distance <= most).then(|| format!("did you mean {}?", cite(name.as_ref())))
}
