//! `--sort`: the order of a table's rows, and what a row stands for.

use anyhow::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Key {
    /// Order by self cost (the default)
    #[value(name = "self", alias = "overhead")]
    Own,
    /// Order by total cost
    #[value(alias = "children")]
    Total,
    /// Order by the columns' text
    Name,
    /// A row for each function
    #[value(alias = "sym", alias = "symbol")]
    Function,
    /// A row for each binary
    #[value(alias = "dso")]
    Module,
    /// A row for each source line
    #[value(alias = "srcline")]
    Line,
    /// A row for each thread name
    #[value(alias = "thread")]
    Comm,
    /// A row for each process
    Pid,
    /// A row for each thread
    Tid,
}

pub struct Sort {
    pub order: Key,
    pub columns: Vec<Key>,
}

impl Sort {
    pub fn new(keys: &[Key]) -> Result<Self> {
        let (mut orders, mut columns) = (Vec::new(), Vec::new());
        for &key in keys {
            let list = if matches!(key, Key::Own | Key::Total | Key::Name) {
                &mut orders
            } else {
                &mut columns
            };
            if !list.contains(&key) {
                list.push(key);
            }
        }
        ensure!(
            orders.len() <= 1,
            "--sort takes only one of self, total and name"
        );
        if columns.is_empty() {
            columns = vec![Key::Module, Key::Function];
        }
        Ok(Self {
            order: orders.pop().unwrap_or(Key::Own),
            columns,
        })
    }

    pub fn has(&self, column: Key) -> bool {
        self.columns.contains(&column)
    }
}
