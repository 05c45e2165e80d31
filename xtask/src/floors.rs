//! The floors inside the `perfev` crate: each module may use only those below it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::system;

/// From the top. Within a floor, a module may use those to its right.
const FLOORS: &[&[&str]] = &[
    &["lib", "events", "serialize", "mock"],
    &["doctor", "budget", "future", "set"],
    &["sample"],
    &["count"],
    &["open"],
    &["spec"],
    &["builder", "command", "target"],
    &["event"],
    &["host"],
    &["cpu_set", "caveat", "error"],
];

/// What reaches the machine, and so is for `host` alone.
const DOORS: &[&str] = &["Descriptor::open(", "(\"/proc", "(\"/sys"];

/// The rules that the crate in `source` breaks.
pub fn violations(source: &Path) -> Result<Vec<String>> {
    let exported = exports(&fs::read_to_string(source.join("lib.rs"))?);
    let mut violations = Vec::new();
    for path in system::files_under(source)? {
        let file = path.strip_prefix(source)?.to_string_lossy().into_owned();
        if file.ends_with(".rs") && !file.ends_with("tests.rs") {
            violations.extend(check(&file, &fs::read_to_string(&path)?, &exported));
        }
    }
    Ok(violations)
}

/// The module behind each name that the crate's root exports.
fn exports(root: &str) -> BTreeMap<String, String> {
    let mut exported = BTreeMap::new();
    for statement in code(root).split("pub use ").skip(1) {
        let mut names = words(statement.split(';').next().unwrap_or_default());
        let module = names.next().unwrap_or_default();
        exported.extend(names.map(|name| (name.to_owned(), module.to_owned())));
    }
    exported
}

fn check(file: &str, text: &str, exported: &BTreeMap<String, String>) -> Vec<String> {
    let height = |module: &str| FLOORS.concat().iter().position(|&name| name == module);
    let module = file.split(['/', '.']).next().unwrap_or_default();
    let Some(own) = height(module) else {
        return vec![format!("perfev's module `{module}` is on no floor")];
    };
    let code = code(text);
    // This many `super`s reach the crate's root.
    let depth = file.matches('/').count() + usize::from(!file.ends_with("mod.rs"));
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let mut violations = Vec::new();
    for name in code.split("crate::").skip(1).flat_map(first_segments) {
        let used = exported.get(name).map_or(name, String::as_str);
        if height(used).is_some_and(|used| used < own) {
            violations.push(format!("perfev's {file} uses `{name}`, from a floor above"));
        }
    }
    for door in DOORS {
        if module != "host" && code.contains(door) {
            violations.push(format!("perfev's {file} has `{door}`: go through `Host`"));
        }
    }
    violations
}

/// A file without its comments and its closing module of tests.
fn code(text: &str) -> String {
    let is_tests = |line: &str| line.ends_with("mod tests {");
    let lines = text.lines().take_while(|line| !is_tests(line));
    Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The first name of the path that `text` starts with, or of each path in its braces.
fn first_segments(text: &str) -> Vec<&str> {
    let Some(list) = text.strip_prefix('{') else {
        return words(text).take(1).collect();
    };
    let mut depth = 0;
    let is_between_paths = |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    };
    let paths = list.split(';').next().unwrap_or_default();
    let paths = paths.split(is_between_paths);
    paths.filter_map(|path| words(path).next()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_of_a_higher_floor_is_found_however_it_is_written() {
        let exported = exports("pub use count::{\n    Counter, Group,\n};\npub use error::Error;");
        for (file, text, found) in [
            ("open/plan.rs", "use crate::{Error, host::{Fd, Host}};", 0),
            ("open/plan.rs", "use super::Request;", 0),
            ("open/plan.rs", "/// [`crate::Counter`]", 0),
            ("open/plan.rs", "mod tests {\n    use crate::Group;\n}", 0),
            ("host/fd.rs", "Descriptor::open(attr)", 0),
            ("open/plan.rs", "use crate::{host::{Fd, Host}, Group};", 1),
            ("open/plan.rs", "let most = crate::Group::MAX_EVENTS;", 1),
            ("open/plan.rs", "use super::super::count::Reading;", 1),
            ("open/mod.rs", "use super::Counter;", 1),
            ("target.rs", "use crate::events::Event;", 1),
            ("budget/mod.rs", "fs::read(\"/proc/self/maps\")", 1),
            ("attic.rs", "", 1),
        ] {
            assert_eq!(check(file, text, &exported).len(), found, "{file}: {text}");
        }
    }
}
