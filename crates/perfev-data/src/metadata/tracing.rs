//! Tracing data: copies of the tracefs files that describe the recorded tracepoints.

use std::collections::BTreeMap;

use perfev_record::Endian;
use perfev_record::tracepoint::Format;

use crate::wire::{self, Input, Output};
use crate::{Error, Result, limits};

const MAGIC: &[u8] = b"\x17\x08Dtracing";

/// A tracepoint and the format of its samples' raw data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    system: String,
    text: String,
    format: Format,
}

impl Tracepoint {
    /// A tracepoint of `system`, such as `sched`, from the text of its tracefs `format` file.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the text is no format, or `system` has
    /// a NUL.
    pub fn new(system: impl Into<String>, format_text: impl Into<String>) -> Result<Self> {
        let (system, text) = (system.into(), format_text.into());
        if system.contains('\0') {
            return Err(Error::invalid("a tracepoint's system has a NUL"));
        }
        let format = Format::parse(&text).map_err(Error::invalid)?;
        Ok(Self {
            system,
            text,
            format,
        })
    }

    /// One whose own fields are not known, named after its event.
    pub(super) fn without_fields(event_name: &str, id: u64) -> Result<Self> {
        let is_word = |word: &&str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let mut words = event_name.split([':', '/']).take_while(is_word);
        let (system, name) = words
            .next()
            .zip(words.next())
            .unwrap_or(("unknown", "unknown"));
        let text = format!(
            "name: {name}\nID: {id}\nformat:\n\
             \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
             \tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n\
             \tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n\
             \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\n\
             print fmt: \"\"\n"
        );
        Self::new(system, text)
    }

    /// Its system, such as `sched`.
    #[must_use]
    pub fn system(&self) -> &str {
        &self.system
    }

    /// Its name, id and fields.
    #[must_use]
    pub fn format(&self) -> &Format {
        &self.format
    }
}

/// The tracepoints in `bytes`, by id. One whose format is not understood is left out, so that its
/// samples keep their raw data and the others are not lost with it.
pub(super) fn decode(bytes: &[u8]) -> Option<BTreeMap<u64, Tracepoint>> {
    let mut start = Input::new(bytes.strip_prefix(MAGIC)?, Endian::Little);
    let _version = start.c_string()?;
    let endian = if start.bytes(1)? == [0] {
        Endian::Little
    } else {
        Endian::Big
    };
    let (long_size, _page_size) = (start.bytes(1)?[0], start.bytes(4)?);

    let mut input = Input::new(start.rest(), endian);
    for name in [&b"header_page"[..], b"header_event"] {
        input.c_string().filter(|found| *found == name)?;
        file(&mut input)?;
    }
    let (mut tracepoints, mut room) = (BTreeMap::new(), limits::EVENTS);
    let mut read_system = |input: &mut Input<'_>, system: &[u8]| {
        // Each tracepoint keeps a copy, and a directory's name is no longer than this.
        let system = wire::text(&system[..system.len().min(255)]);
        for _ in 0..input.u32()? {
            room = room.checked_sub(1)?;
            if let Ok(mut tracepoint) = Tracepoint::new(&system, wire::text(file(input)?)) {
                tracepoint.format.set_long_size(long_size);
                tracepoints.insert(tracepoint.format.id(), tracepoint);
            }
        }
        Some(())
    };
    read_system(&mut input, b"ftrace")?;
    for _ in 0..input.u32()? {
        let system = input.c_string()?;
        read_system(&mut input, system)?;
    }
    Some(tracepoints)
}

fn file<'a>(input: &mut Input<'a>) -> Option<&'a [u8]> {
    let len = input.u64()?;
    input.bytes(len)
}

pub(super) fn encode<'a>(
    tracepoints: impl Iterator<Item = &'a Tracepoint>,
    endian: Endian,
) -> Vec<u8> {
    fn put_file(out: &mut Output, text: &str) {
        out.u64(text.len() as u64).bytes(text.as_bytes());
    }

    const LONG: usize = size_of::<usize>();
    let mut out = Output::new(endian);
    out.bytes(MAGIC).c_string(b"0.6");
    out.bytes(&[u8::from(endian == Endian::Big), LONG as u8])
        .u32(4096);

    // perf events never lie in ftrace's pages, but perf takes the size of `long` from `commit`.
    let page = format!(
        "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
         \tfield: local_t commit;\toffset:8;\tsize:{LONG};\tsigned:1;\n\
         \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
         \tfield: char data;\toffset:{};\tsize:{};\tsigned:0;\n",
        8 + LONG,
        4096 - 8 - LONG,
    );
    put_file(out.c_string(b"header_page"), &page);
    put_file(out.c_string(b"header_event"), "");

    let mut systems = BTreeMap::<&str, Vec<&str>>::new();
    for tracepoint in tracepoints {
        systems
            .entry(&tracepoint.system)
            .or_default()
            .push(&tracepoint.text);
    }
    let put_formats = |out: &mut Output, formats: &[&str]| {
        out.count(formats.len());
        formats.iter().for_each(|text| put_file(out, text));
    };
    put_formats(&mut out, &systems.remove("ftrace").unwrap_or_default());
    out.count(systems.len());
    for (system, formats) in &systems {
        put_formats(out.c_string(system.as_bytes()), formats);
    }
    // No kernel symbols, printk formats or saved command lines.
    out.u32(0).u32(0).u64(0).finish()
}
