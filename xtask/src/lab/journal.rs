//! What tests asked of the machine when they ran on it, as perfev-testkit recorded it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Names the directory that tests write to.
pub const VARIABLE: &str = "PERFEV_JOURNAL";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    Function {
        package: String,
        /// The name of the executable's crate.
        target: String,
        name: String,
    },
    Doctest {
        package: String,
        /// The variables and the copied executable that run it again, as env(1) takes them.
        command: Vec<String>,
    },
}

impl Test {
    pub fn package(&self) -> &str {
        let (Self::Function { package, .. } | Self::Doctest { package, .. }) = self;
        package
    }

    pub fn title(&self) -> String {
        match self {
            Self::Function { name, .. } => name.clone(),
            Self::Doctest { package, .. } => format!("a doctest of {package}"),
        }
    }
}

/// One `require!`, or the like.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub needs: Vec<String>,
    /// Those of `needs` that the host lacks.
    pub unmet: Vec<String>,
}

pub type Journal = BTreeMap<Test, BTreeSet<Request>>;

pub fn read(directory: &Path) -> Result<Journal> {
    let path = directory.join("needs");
    let text = fs::read_to_string(&path)
        .with_context(|| format!("no test has recorded its needs in {}", path.display()))?;
    parse(&text)
}

pub fn parse(text: &str) -> Result<Journal> {
    let words = |list: &str| list.split_whitespace().map(str::to_owned).collect();
    let mut journal = Journal::new();
    for line in text.lines() {
        let fields: Vec<_> = line.split('\t').collect();
        let (needs, unmet, test) = match fields[..] {
            [needs, unmet, package, "test", target, name] => {
                let [package, target, name] = [package, target, name].map(str::to_owned);
                let test = Test::Function {
                    package,
                    target,
                    name,
                };
                (needs, unmet, test)
            }
            [needs, unmet, package, "doctest", ref command @ ..] => {
                let test = Test::Doctest {
                    package: package.to_owned(),
                    command: command.iter().map(|&word| word.to_owned()).collect(),
                };
                (needs, unmet, test)
            }
            _ => bail!("the journal of needs has the broken line {line:?}"),
        };
        journal.entry(test).or_default().insert(Request {
            needs: words(needs),
            unmet: words(unmet),
        });
    }
    Ok(journal)
}
