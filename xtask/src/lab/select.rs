//! Decides which of a package's tests a guest runs, by reading the needs that their source names.
//!
//! Emulation and cross builds are slow, so a guest leaves out what a host proves just as well.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;

use super::guest::{self, Guest};
use crate::metadata::Package;
use crate::system;

/// The packages that face the kernel. Every test of theirs could break on another one.
const KERNEL_FACING: &[&str] = &["perfev", "perfev-core"];
/// Checks a guest's promises, so it runs in all of them.
const TESTKIT: &str = "perfev-testkit";
/// A module of this name asks for the lab whatever its tests need.
const LAB_MODULE: &str = "lab";

/// The words that declare a need.
const DECLARATIONS: &[&str] = &["require", "needs_met", "Need"];

/// Which tests of a package to run.
#[derive(Debug, PartialEq, Eq)]
pub enum Selection {
    All,
    /// Those that match one of these libtest filters.
    Matching(BTreeSet<String>),
    /// Every integration test, and the unit tests that match.
    IntegrationAnd(BTreeSet<String>),
}

impl Selection {
    /// The libtest filters for one executable, or `None` if it has nothing to run.
    pub fn filters(&self, is_integration_test: bool) -> Option<Vec<String>> {
        match self {
            Self::All => Some(Vec::new()),
            Self::IntegrationAnd(_) if is_integration_test => Some(Vec::new()),
            Self::Matching(filters) | Self::IntegrationAnd(filters) => {
                (!filters.is_empty()).then(|| filters.iter().cloned().collect())
            }
        }
    }
}

/// The Rust source of one package.
pub struct Source {
    package: String,
    functions: Vec<Function>,
    has_lab_module: bool,
    /// The words of its doc comments, and of the pages that it includes as documentation.
    documentation: BTreeSet<String>,
}

/// A function or macro, with every word of its body.
struct Function {
    name: String,
    is_test: bool,
    /// Whether other files can call it.
    is_shared: bool,
    file: usize,
    words: BTreeSet<String>,
}

impl Source {
    pub fn read(package: &Package) -> Result<Self> {
        let mut source = Self::new(&package.name);
        let files = system::files_under(&package.directory)?;
        for (number, path) in files.iter().enumerate() {
            if path.extension().is_none_or(|extension| extension != "rs") {
                continue;
            }
            let text = fs::read_to_string(path)?;
            source.add(number, &text);
            for included in text.split("doc = include_str!(\"").skip(1) {
                let page = path.with_file_name(included.split('"').next().unwrap_or_default());
                let page = fs::read_to_string(page).unwrap_or_default();
                source.documentation.extend(words(&page));
            }
        }
        Ok(source)
    }

    fn new(package: &str) -> Self {
        let (functions, documentation) = Default::default();
        Self {
            package: package.to_owned(),
            functions,
            has_lab_module: false,
            documentation,
        }
    }

    /// Relies on rustfmt, which starts each attribute and each function on its own line.
    fn add(&mut self, file: usize, text: &str) {
        let mut is_test = false;
        // The line that ends the function being read.
        let mut closing: Option<String> = None;
        for indented in text.lines() {
            let line = indented.trim_start();
            if line.starts_with("//") {
                self.documentation.extend(words(line));
                continue;
            }
            if closing.is_none() {
                is_test |= line.starts_with("#[") && words(line).take(2).any(|word| word == "test");
                self.has_lab_module |= words(line).eq(["mod", LAB_MODULE]);
                let Some(name) = defined_name(line) else {
                    continue;
                };
                let is_shared = line.starts_with("pub") || line.starts_with("macro_rules");
                let words = BTreeSet::new();
                self.functions.push(Function {
                    name,
                    is_test,
                    is_shared,
                    file,
                    words,
                });
                is_test = false;
                if !line.ends_with([';', '}']) {
                    closing = Some(format!("{}}}", &indented[..indented.len() - line.len()]));
                }
            }
            if let Some(function) = self.functions.last_mut() {
                function.words.extend(words(line));
            }
            closing.take_if(|closing| closing == indented);
        }
    }

    /// The tests that `guest` runs by default, if any.
    pub fn tests_for(&self, guest: &Guest) -> Option<Selection> {
        let is_kernel_facing = KERNEL_FACING.contains(&self.package.as_str());
        if self.package == TESTKIT {
            return Some(Selection::All);
        }
        if is_kernel_facing && !guest.is_hybrid {
            // A unit test without needs can differ by architecture, but not by kernel.
            return Some(if guest.architecture.is_native() {
                Selection::IntegrationAnd(self.tests_naming(DECLARATIONS))
            } else {
                Selection::All
            });
        }
        let mut filters = self.tests_naming(&guest::words(guest.attracts).collect::<Vec<_>>());
        if self.has_lab_module && !guest.is_hybrid {
            filters.insert(format!("{LAB_MODULE}::"));
        }
        (!filters.is_empty()).then_some(Selection::Matching(filters))
    }

    /// Whether a doctest needs a hardware PMU.
    pub fn has_hardware_doctests(&self) -> bool {
        let names = |word| self.documentation.contains(word);
        self.package != TESTKIT
            && (names("require") || names("needs_met"))
            && ["HardwarePmu", "ExactInstructions", "UserReads"]
                .into_iter()
                .any(names)
    }

    /// The tests that name one of `needs`, themselves or through the helpers that they call.
    fn tests_naming(&self, needs: &[&str]) -> BTreeSet<String> {
        let declares = |function: &Function| {
            DECLARATIONS
                .iter()
                .any(|&word| function.words.contains(word))
                && needs.iter().any(|&need| function.words.contains(need))
        };
        let (mut found, mut rest): (Vec<_>, Vec<_>) =
            self.functions.iter().partition(|f| declares(f));
        let mut next = 0;
        while let Some(&helper) = found.get(next) {
            let calls_helper = |caller: &mut &Function| {
                !helper.is_test
                    && (helper.is_shared || helper.file == caller.file)
                    && caller.words.contains(&helper.name)
            };
            found.extend(rest.extract_if(.., calls_helper));
            next += 1;
        }
        found
            .iter()
            .filter(|function| function.is_test)
            .map(|test| test.name.clone())
            .collect()
    }
}

fn defined_name(line: &str) -> Option<String> {
    const MODIFIERS: &[&str] = &[
        "pub", "crate", "super", "const", "async", "unsafe", "extern", "C",
    ];
    let mut words = words(line).skip_while(|word| MODIFIERS.contains(&word.as_str()));
    matches!(words.next()?.as_str(), "fn" | "macro_rules").then(|| words.next())?
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    words.filter(|word| !word.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(package: &str, guest: &str) -> Option<Selection> {
        let mut source = Source::new(package);
        source.add(0, include_str!("select_example.txt"));
        source.tests_for(Guest::named(guest)[0])
    }

    fn matching(names: &[&str]) -> Option<Selection> {
        Some(Selection::Matching(
            names.iter().map(|&name| name.to_owned()).collect(),
        ))
    }

    #[test]
    fn a_test_runs_where_its_need_is_met() {
        assert_eq!(
            selected("perfev-cli", "aarch64"),
            matching(&["direct", "through_a_helper"])
        );
        assert_eq!(
            selected("perfev-cli", "x86-5.10"),
            matching(&["after_a_nested_function"])
        );
        assert_eq!(selected("perfev-cli", "hybrid-6.1"), None);
    }

    #[test]
    fn kernel_facing_crates_run_every_integration_test_except_on_hybrid_guests() {
        for guest in ["aarch64", "x86-5.10"] {
            assert_eq!(
                selected("perfev", guest).unwrap().filters(true),
                Some(Vec::new())
            );
        }
        assert_eq!(selected("perfev", "hybrid-6.12"), matching(&["direct"]));
    }
}
