//! `--sort`: the order of a table's rows, and what a row stands for.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use clap::builder::{EnumValueParser, PossibleValue, TypedValueParser};
use perfev_data::record::SampleFlag;
use perfev_profile::Split;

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
    /// A row for each CPU
    Cpu,
    /// A row for each kind of core of a hybrid CPU
    Pmu,
    /// A row for each data address
    #[value(alias = "daddr", alias = "symbol_daddr")]
    Address,
    /// A row for each mapping that holds the data
    #[value(alias = "dso_daddr")]
    Mapping,
    /// A row for each level of memory that had the data
    #[value(alias = "mem")]
    Level,
    /// A row for each doubling of the latency
    #[value(alias = "weight", alias = "local_weight")]
    Latency,
}

/// Takes a key in any case, and with blanks around it.
#[derive(Clone)]
pub struct KeyParser;

impl TypedValueParser for KeyParser {
    type Value = Key;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Key, clap::Error> {
        let text = text.to_string_lossy().trim().to_lowercase();
        EnumValueParser::new().parse_ref(command, flag, text.as_ref())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let keys = <Key as clap::ValueEnum>::value_variants().iter();
        Some(Box::new(
            keys.filter_map(clap::ValueEnum::to_possible_value),
        ))
    }
}

pub struct Sort {
    pub order: Key,
    pub columns: Vec<Key>,
}

impl Sort {
    pub fn new(keys: &[Key], default_order: Key) -> Result<Self> {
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
            order: orders.pop().unwrap_or(default_order),
            columns,
        })
    }

    /// For each column that needs a field of the samples: its name, its split, and that field.
    pub fn splits(&self) -> impl Iterator<Item = (&'static str, Split, SampleFlag)> {
        self.columns.iter().filter_map(|key| {
            Some(match key {
                Key::Cpu => ("cpu", Split::Cpu, SampleFlag::CPU),
                Key::Address => ("address", Split::DataAddress, SampleFlag::ADDR),
                Key::Mapping => ("mapping", Split::DataMapping, SampleFlag::ADDR),
                Key::Level => ("level", Split::MemoryLevel, SampleFlag::DATA_SRC),
                Key::Latency => (
                    "latency",
                    Split::Latency,
                    SampleFlag::WEIGHT | SampleFlag::WEIGHT_STRUCT,
                ),
                _ => return None,
            })
        })
    }

    pub fn is_about_data(&self) -> bool {
        self.splits().any(|(_, split, _)| split != Split::Cpu)
    }

    pub fn has(&self, column: Key) -> bool {
        self.columns.contains(&column)
    }
}
