//! A vendor's JSON file, and errors that name the place in it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use perfev::{Error, ErrorKind, Result};
use serde_json::Value;

use super::Tables;
use crate::text::{cite, failed, number, printable, shown};

pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Malformed, format!("{}: {cause}", shown(path)))
        .with_hint("get a fresh copy of the file")
}

/// No more than a table may have.
pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(Tables::MAX_FILE as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|error| failed("read", path, &error))?;
    Ok(bytes)
}

/// The text of a file, without a byte-order mark.
pub(super) fn text<'a>(path: &Path, bytes: &'a [u8]) -> Result<&'a str> {
    if bytes.len() > Tables::MAX_FILE {
        let cause = format!("it is larger than {} MiB", Tables::MAX_FILE >> 20);
        return Err(damaged(path, cause).with_hint("name a table, or a folder of tables"));
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let cause = format!("byte {} is not UTF-8", error.valid_up_to() + 1);
        damaged(path, cause).with_hint("name a table in JSON, saved as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// The files and folders in `folder`, sorted.
pub(super) fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn json_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = children(folder);
    files.retain(|path| path.extension().is_some_and(|it| it == "json") && path.is_file());
    files
}

#[derive(Debug)]
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) root: Value,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_bytes(path)?)
    }

    pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        Ok(Self {
            root: serde_json::from_str(text(path, bytes)?).map_err(|error| damaged(path, error))?,
            path: path.to_owned(),
        })
    }

    /// The objects in a part of the file, which is an array or an object of them.
    pub(super) fn entries<'a>(&'a self, what: &str, part: &'a Value) -> Result<Vec<Entry<'a>>> {
        let keyed: Vec<_> = match part {
            Value::Array(values) => values.iter().map(|value| (None, value)).collect(),
            Value::Object(values) => values.iter().map(|(key, it)| (Some(&**key), it)).collect(),
            _ => return Err(damaged(&self.path, format!("it has no list of {what}"))),
        };
        if keyed.len() > Tables::MAX_ENTRIES {
            let cause = format!("it has more than {} {what}", Tables::MAX_ENTRIES);
            return Err(damaged(&self.path, cause));
        }
        let entry = |(index, (key, value))| {
            let entry = Entry {
                path: &self.path,
                index,
                key,
                value,
            };
            match value.is_object() {
                true => Ok(entry),
                false => Err(entry.damaged("it is not an object")),
            }
        };
        keyed.into_iter().enumerate().map(entry).collect()
    }
}

/// One event or metric of a file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'a> {
    path: &'a Path,
    index: usize,
    pub(super) key: Option<&'a str>,
    pub(super) value: &'a Value,
}

impl<'a> Entry<'a> {
    pub(super) fn path(self) -> &'a Path {
        self.path
    }

    /// The same place in the file, with other fields.
    pub(super) fn with_value(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    pub(super) fn damaged(self, cause: impl std::fmt::Display) -> Error {
        let names = ["EventName", "MetricName", "ArchStdEvent"].map(|key| self.text(key));
        let name = self.key.or(names.into_iter().flatten().next());
        let name = name.map_or(String::new(), |name| format!(" ({})", cite(name)));
        damaged(
            self.path,
            format!("entry {}{name}: {cause}", self.index + 1),
        )
    }

    /// A field that is text and says something.
    pub(super) fn text(self, key: &str) -> Option<&'a str> {
        let text = self.value[key].as_str()?.trim();
        (!["", "null", "na", "NA", "#NA"].contains(&text)).then_some(text)
    }

    pub(super) fn required(self, key: &str) -> Result<&'a str> {
        (self.text(key)).ok_or_else(|| self.damaged(format!("it has no {key}")))
    }

    /// A field as one line that is safe to print.
    pub(super) fn prose(self, key: &str) -> String {
        let words: Vec<_> = self
            .text(key)
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        printable(&words.join(" "))
    }

    /// A number, or the first of a list.
    pub(super) fn number(self, key: &str) -> Result<Option<u64>> {
        let (value, text) = (&self.value[key], self.text(key));
        if value.is_null() || value.is_string() && text.is_none() {
            return Ok(None);
        }
        let first = text.and_then(|list| list.split(',').next());
        match value.as_u64().or_else(|| number(first?)) {
            Some(number) => Ok(Some(number)),
            None => Err(self.damaged(format!(
                "{key} is {}, which is not a number",
                cite(text.unwrap_or(&value.to_string()))
            ))),
        }
    }

    /// The strings of an array.
    pub(super) fn strings(self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let values = self.value[key].as_array().into_iter().flatten();
        values.filter_map(Value::as_str)
    }
}
