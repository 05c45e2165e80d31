//! Functions, and how those of one name are told apart.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::Frame;
use super::demangle::{self, Language};

/// What the frames of one function share.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub name: Arc<str>,
    /// Before demangling; empty if that is the name.
    symbol: Box<str>,
    /// Its address, unless it is inlined, or is one function wherever it is, as generated code is.
    start: Option<u64>,
    /// The source file of a static function.
    file: Option<Box<str>>,
}

impl Function {
    pub(super) fn of_symbol(symbol: &str, start: Option<u64>, file: Option<String>) -> Arc<Self> {
        let name = demangle::readable(symbol);
        Arc::new(Self {
            symbol: if name == symbol { "" } else { symbol }.into(),
            name: name.into(),
            start,
            file: file.map(Box::from),
        })
    }

    pub(super) fn plain(name: &str, start: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            symbol: Box::default(),
            start,
            file: None,
        })
    }
}

/// Marks the names that several of these frames' functions have within one module: with the
/// parameters or the hash, or else the source file, or else the address.
pub(crate) fn tell_apart(frames: &mut [Frame]) {
    let key = |frame: &Frame| Some((Arc::as_ptr(&frame.module), Arc::as_ptr(frame.of.as_ref()?)));
    let (mut seen, mut namesakes) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
    for frame in &*frames {
        if let Some((key, function)) = key(frame).zip(frame.of.as_deref())
            && seen.insert(key)
        {
            let group = namesakes.entry((&*frame.module, &*function.name));
            group.or_default().push((key, function));
        }
    }
    let mut marked = HashMap::new();
    for group in namesakes.into_values().filter(|group| group.len() > 1) {
        let functions: Vec<_> = group.iter().map(|&(_, function)| function).collect();
        let keys = group.iter().map(|&(key, _)| key);
        marked.extend(keys.zip(distinct_names(&functions)));
    }
    if marked.is_empty() {
        return;
    }
    for frame in frames {
        if let Some(name) = key(frame).and_then(|key| marked.get(&key)) {
            frame.function = Arc::clone(name);
        }
    }
}

fn distinct_names(namesakes: &[&Function]) -> Vec<Arc<str>> {
    // Rust's instances of a generic function are too many to mark where they are inlined.
    let in_full = |function: &Function| match demangle::in_full(&function.symbol) {
        Some((Language::Rust, _)) if function.start.is_none() => None,
        full => full,
    };
    let full: Vec<_> = namesakes.iter().map(|function| in_full(function)).collect();
    let differ = full.iter().flatten().collect::<HashSet<_>>().len() > 1;
    let names: Vec<&str> = (namesakes.iter().zip(&full))
        .map(|(function, full)| match full {
            Some((_, name)) if differ => name,
            _ => &*function.name,
        })
        .collect();

    // A Rust symbol is one function, however many copies of it there are.
    let start = |at: usize| match &full[at] {
        Some((Language::Rust, _)) => None,
        _ => namesakes[at].start,
    };
    let mut starts = HashMap::<_, HashSet<u64>>::new();
    let mut starts_in_file = HashMap::<_, HashSet<u64>>::new();
    for (at, function) in namesakes.iter().enumerate() {
        starts.entry(names[at]).or_default().extend(start(at));
        let in_file = starts_in_file.entry((names[at], &function.file));
        in_file.or_default().extend(start(at));
    }
    let marked = namesakes.iter().enumerate().map(|(at, function)| {
        let (name, file) = (names[at], &function.file);
        let is_alone_in_file = starts_in_file[&(name, file)].len() == 1;
        match (start(at).filter(|_| starts[name].len() > 1), file) {
            (None, _) => name.into(),
            (Some(_), Some(file)) if is_alone_in_file => format!("{name} ({file})").into(),
            (Some(start), _) => format!("{name} ({start:#x})").into(),
        }
    });
    marked.collect()
}
