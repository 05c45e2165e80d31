//! Probes that the kernel plants for as long as their event is open.

use std::ffi::CString;
use std::path::Path;

use super::Event;
use super::pmu::Pmu;
use super::text::{cite, quote};
use crate::host::Host;
use crate::{Error, Result};

/// Executions of an instruction in the kernel, or returns from one of its functions.
///
/// Opening it needs `CAP_PERFMON`.
///
/// ```
/// use perfev::{Builder, events::KProbe};
/// # perfev_testkit::require!(Kprobes);
///
/// let reads = Builder::new(KProbe::probe("vfs_read", 0)?).enabled(true).build()?;
/// std::fs::read("/proc/version")?;
/// assert!(reads.read()? > 0);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// Every constructor fails with [`UnsupportedEvent`](crate::ErrorKind::UnsupportedEvent) on a kernel
/// without kprobes, and with [`InvalidInput`](crate::ErrorKind::InvalidInput) for a name that
/// contains NUL. Whether the function exists shows when the event is opened.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KProbe(Event);

impl KProbe {
    /// The instruction `offset` bytes into `function`.
    pub fn probe(function: impl AsRef<[u8]>, offset: u64) -> Result<Self> {
        Self::for_function(false, c_string(function.as_ref())?, offset)
    }

    /// Returns from `function`. The kernel wants an `offset` of 0.
    pub fn retprobe(function: impl AsRef<[u8]>, offset: u64) -> Result<Self> {
        Self::for_function(true, c_string(function.as_ref())?, offset)
    }

    /// Either of those.
    pub fn for_function(retprobe: bool, function: CString, offset: u64) -> Result<Self> {
        kernel(&Host::current(), retprobe, Some(function), offset).map(Self)
    }

    /// Either of those, at an address.
    pub fn for_addr(retprobe: bool, addr: u64) -> Result<Self> {
        kernel(&Host::current(), retprobe, None, addr).map(Self)
    }
}

/// Executions of an instruction in a program or library, or returns from one of its functions.
///
/// Opening it needs `CAP_SYS_ADMIN`. A function is not seen where it was inlined. Within one's own
/// process an [execute breakpoint](super::Breakpoint::execute) needs no privilege.
///
/// ```no_run
/// use perfev::{Builder, Target, events::UProbe};
///
/// let probe = UProbe::probe("/usr/bin/server", 0x1a40)?;
/// let calls = Builder::new(probe).target(Target::process(1234)).enabled(true).build()?;
/// println!("{} calls", calls.read()?);
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// # Errors
///
/// Every constructor fails with [`UnsupportedEvent`](crate::ErrorKind::UnsupportedEvent) on a kernel
/// without uprobes, and with [`InvalidInput`](crate::ErrorKind::InvalidInput) for a path that is
/// empty or contains NUL. Those that take a function's name also fail if the file is not ELF, or
/// does not define exactly one such function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UProbe(Event);

impl UProbe {
    /// The instruction at `offset` in the file. That is not its address, and it must be where an
    /// instruction starts: anywhere else, the probe corrupts the programs that it watches.
    pub fn probe(path: impl AsRef<Path>, offset: u64) -> Result<Self> {
        user(
            &Host::current(),
            false,
            path.as_ref(),
            Place::Offset(offset),
        )
        .map(Self)
    }

    /// Returns from the function that starts at `offset` in the file.
    pub fn retprobe(path: impl AsRef<Path>, offset: u64) -> Result<Self> {
        user(&Host::current(), true, path.as_ref(), Place::Offset(offset)).map(Self)
    }

    /// Either of those.
    pub fn new(retprobe: bool, path: CString, offset: u64) -> Result<Self> {
        let path = path_of(path.into_bytes());
        user(&Host::current(), retprobe, &path, Place::Offset(offset)).map(Self)
    }

    /// Calls of the function that the file's symbol table, mangled, calls `name`.
    #[cfg(feature = "symbols")]
    pub fn symbol(path: impl AsRef<Path>, name: &str) -> Result<Self> {
        user(
            &Host::current(),
            false,
            path.as_ref(),
            Place::Function(name, 0),
        )
        .map(Self)
    }

    /// Returns from that function.
    #[cfg(feature = "symbols")]
    pub fn symbol_return(path: impl AsRef<Path>, name: &str) -> Result<Self> {
        user(
            &Host::current(),
            true,
            path.as_ref(),
            Place::Function(name, 0),
        )
        .map(Self)
    }
}

impl From<KProbe> for Event {
    fn from(probe: KProbe) -> Self {
        probe.0
    }
}

impl From<UProbe> for Event {
    fn from(probe: UProbe) -> Self {
        probe.0
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Offset(u64),
    /// A name, and an offset from it.
    Function(&'a str, u64),
}

pub(crate) fn kernel(
    host: &Host,
    retprobe: bool,
    function: Option<CString>,
    offset: u64,
) -> Result<Event> {
    let place = match &function {
        Some(function) => spell_function(function.as_bytes(), offset),
        None => format!("{offset:#x}"),
    };
    event(host, 'k', retprobe, &place, function, offset)
}

pub(crate) fn user(host: &Host, retprobe: bool, path: &Path, place: Place<'_>) -> Result<Event> {
    // The kernel looks the path up at each open, by which time the directory may have changed.
    let path =
        std::path::absolute(path).map_err(|error| Error::io("find the file to probe", &error))?;
    let file = c_string(path.as_os_str().as_encoded_bytes())?;
    let (place, offset) = match place {
        Place::Offset(offset) => (format!("{offset:#x}"), offset),
        Place::Function(name, offset) => (
            spell_function(name.as_bytes(), offset),
            file_offset(&path, name, offset)?,
        ),
    };
    let place = format!("{}:{place}", quote(file.as_bytes(), b"/._-+@"));
    event(host, 'u', retprobe, &place, Some(file), offset)
}

#[cfg(feature = "symbols")]
use super::symbol::file_offset;

#[cfg(not(feature = "symbols"))]
fn file_offset(_: &Path, name: &str, _: u64) -> Result<u64> {
    let cause = format!("this build cannot look up the function {}", cite(name));
    Err(Error::new(crate::ErrorKind::Unsupported, cause)
        .with_hint("enable perfev's feature `symbols`, or give the offset in the file"))
}

fn spell_function(name: &[u8], offset: u64) -> String {
    let name = match quote(name, b"_.$") {
        // Without quotes it would be read as an address.
        bare if bare.starts_with(|c: char| c.is_ascii_digit()) => format!("'{bare}'"),
        name => name,
    };
    match offset {
        0 => name,
        _ => format!("{name}+{offset:#x}"),
    }
}

fn event(
    host: &Host,
    side: char,
    retprobe: bool,
    place: &str,
    probe: Option<CString>,
    offset: u64,
) -> Result<Event> {
    let pmu = Pmu::named(host, &format!("{side}probe"))?;
    let spelling = format!("{side}{}probe:{place}", if retprobe { "ret" } else { "" });
    let mut event =
        Event::named(spelling, pmu.instance.encoding.event_type, 0).with_modes(pmu.modes());
    event.encoding.config[2] = offset;
    if retprobe {
        pmu.field("retprobe")?.set(&mut event.encoding.config, 1);
    }
    event.probe = probe;
    event.is_software = true;
    Ok(event)
}

pub(crate) fn c_string(bytes: &[u8]) -> Result<CString> {
    CString::new(bytes).map_err(|_| {
        let cause = format!(
            "{} contains a NUL byte",
            cite(&String::from_utf8_lossy(bytes))
        );
        Error::invalid(cause, "remove it")
    })
}

pub(crate) fn path_of(bytes: Vec<u8>) -> std::path::PathBuf {
    #[cfg(unix)]
    let path: std::ffi::OsString = std::os::unix::ffi::OsStringExt::from_vec(bytes);
    #[cfg(not(unix))]
    let path = String::from_utf8_lossy(&bytes).into_owned();
    path.into()
}
