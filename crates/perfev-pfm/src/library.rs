//! libpfm4's C interface, loaded at run time.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use libloading::Library;
use perfev::{Attr, Error, ErrorKind, Result};

const FILE: &str = "libpfm.so.4";

const PLM_USER: c_int = 8;
const OS_PERF_EVENT_EXT: c_int = 2;
const PMU_TYPE_CORE: c_int = 1;
const PMU_TYPE_UNCORE: c_int = 2;
/// Above the number of any PMU so far, which is under 1000.
const PMU_NUMBERS: c_int = 4096;
const ATTR_UMASK: c_int = 1;
const SUCCESS: c_int = 0;
const ERR_NOT_SUPPORTED: c_int = -1;
const ERR_NOT_FOUND: c_int = -4;

/// What comes before each unit mask or modifier.
pub(crate) const SEPARATORS: [char; 2] = [':', '.'];
/// libpfm collects an event's attributes in an array of 64 on its stack, and overflows that with
/// unit masks. The rest is for those that it adds itself, at most 5 in its tables of 4.13.
const MAX_ATTRIBUTES: usize = 48;

/// `pfm_perf_encode_arg_t`. In this struct and in [`Info`], a `size` of 0 asks for the first
/// version of the layout.
#[repr(C)]
struct EncodeArgument {
    attr: *mut c_void,
    full_name: *mut *mut c_char,
    size: usize,
    index: c_int,
    cpu: c_int,
    flags: c_int,
    padding: c_int,
}

/// The start of one of the `pfm_*_info_t` structs, and room for more than the rest.
#[repr(C)]
struct Info<Start> {
    start: Start,
    rest: [u64; 16],
}

/// How `pfm_event_info_t` and `pfm_event_attr_info_t` start.
#[repr(C)]
#[derive(Default)]
struct Named {
    name: *const c_char,
    description: *const c_char,
    equivalent: *const c_char,
    size: usize,
    code: u64,
    /// An event's PMU, or an attribute's type.
    class: c_int,
}

/// How `pfm_pmu_info_t` starts.
#[repr(C)]
#[derive(Default)]
struct Pmu {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    id: c_int,
    kind: c_int,
    sizes: [c_int; 5],
    /// The first bit says that the machine has it.
    flags: c_int,
}

impl<Start: Default> Info<Start> {
    fn new() -> Self {
        Self {
            start: Start::default(),
            rest: [0; 16],
        }
    }
}

/// A unit mask or a modifier.
struct Attribute {
    name: String,
    /// The attributes that libpfm puts in its place. Usually there are none.
    stands_for: String,
    is_unit_mask: bool,
}

/// Whether `list`, together with all that its aliases stand for, is short enough for libpfm.
fn fits(list: &str, known: &[Attribute]) -> bool {
    let (mut lists, mut count) = (vec![list], 0);
    while let Some(list) = lists.pop() {
        for name in list.split(SEPARATORS) {
            count += 1;
            if count > MAX_ATTRIBUTES {
                return false;
            }
            let attribute = known.iter().find(|a| a.name.eq_ignore_ascii_case(name));
            let stands_for = attribute.map(|attribute| &*attribute.stands_for);
            lists.extend(stands_for.filter(|list| !list.is_empty()));
        }
    }
    true
}

/// The event with its PMU, and the list of attributes, divided as libpfm does.
fn split(name: &str) -> (&str, &str) {
    let start = name.find("::").map_or(0, |at| at + 2);
    match name[start..].find(SEPARATORS) {
        Some(at) => (&name[..start + at], &name[start + at + 1..]),
        None => (name, ""),
    }
}

pub(crate) struct Encoded {
    pub(crate) attr: Attr,
    pub(crate) cpu: Option<usize>,
    pub(crate) is_uncore: bool,
    /// libpfm's name for the PMU.
    pub(crate) pmu: String,
}

/// The initialised library. It makes no promise about threads, so it is used under a lock.
pub(crate) struct Libpfm {
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut EncodeArgument) -> c_int,
    find_event: unsafe extern "C" fn(*const c_char) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut Info<Named>) -> c_int,
    attribute_info: unsafe extern "C" fn(c_int, c_int, c_int, *mut Info<Named>) -> c_int,
    pmu_info: unsafe extern "C" fn(c_int, *mut Info<Pmu>) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    /// Keeps the functions mapped.
    _library: Library,
}

impl Libpfm {
    pub(crate) fn shared() -> Result<MutexGuard<'static, Self>> {
        static SHARED: OnceLock<Result<Mutex<Libpfm>>> = OnceLock::new();
        let shared = SHARED.get_or_init(|| Self::load(FILE).map(Mutex::new));
        let lock = shared.as_ref().map_err(Error::clone)?;
        Ok(lock.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn load(file: &str) -> Result<Self> {
        let missing = |error: libloading::Error| {
            let detail = std::error::Error::source(&error)
                .map_or_else(|| error.to_string(), ToString::to_string);
            let cause =
                format!("vendors' event names need libpfm4, which cannot be loaded ({detail})");
            Error::new(ErrorKind::Unsupported, cause)
                .with_hint("install it: `apt install libpfm4` or `dnf install libpfm`")
        };
        // SAFETY: loading libpfm4 runs no code with preconditions. The types are those of its
        // header, which the 4 in the file's name fixes, and the library outlives the pointers.
        let (libpfm, status) = unsafe {
            let library = Library::new(file).map_err(missing)?;
            let initialize: unsafe extern "C" fn() -> c_int =
                *library.get("pfm_initialize").map_err(missing)?;
            let libpfm = Self {
                encode: *library.get("pfm_get_os_event_encoding").map_err(missing)?,
                find_event: *library.get("pfm_find_event").map_err(missing)?,
                event_info: *library.get("pfm_get_event_info").map_err(missing)?,
                attribute_info: *library.get("pfm_get_event_attr_info").map_err(missing)?,
                pmu_info: *library.get("pfm_get_pmu_info").map_err(missing)?,
                describe: *library.get("pfm_strerror").map_err(missing)?,
                _library: library,
            };
            (libpfm, initialize())
        };
        if status != SUCCESS {
            let cause = format!("libpfm4 does not start: {}", libpfm.describe(status));
            return Err(
                Error::new(ErrorKind::Unsupported, cause).with_hint("check the LIBPFM_* variables")
            );
        }
        Ok(libpfm)
    }

    pub(crate) fn encode(&mut self, name: &str) -> Result<Option<Encoded>> {
        /// Several times the size of any `perf_event_attr` so far.
        #[repr(C, align(8))]
        struct Room([u8; 1024]);

        let Ok(text) = CString::new(name) else {
            return Ok(None);
        };
        let (event, list) = split(name);
        let known = self.attributes(event);
        if !fits(list, &known) {
            let cause =
                format!("it stands for more than {MAX_ATTRIBUTES} unit masks and modifiers");
            return Err(Error::new(ErrorKind::InvalidInput, cause).with_hint("give each only once"));
        }
        let mut attr = Room([0; 1024]);
        // The attr's `size`. At 0, libpfm would return nothing from `config2` on.
        attr.0[4..8].copy_from_slice(&(size_of::<Room>() as u32).to_ne_bytes());
        let mut argument = EncodeArgument {
            attr: (&raw mut attr).cast(),
            full_name: ptr::null_mut(),
            size: 0,
            index: 0,
            cpu: -1,
            flags: 0,
            padding: 0,
        };
        // SAFETY: the string ends in NUL and its attributes fit libpfm's array. `argument` points
        // only to `attr`, which is as large as it says.
        let status = unsafe {
            (self.encode)(
                text.as_ptr(),
                PLM_USER,
                OS_PERF_EVENT_EXT,
                &raw mut argument,
            )
        };
        let pmu = self.pmu_of(argument.index);
        match status {
            SUCCESS => Ok(Some(Encoded {
                pmu: pmu.as_ref().map(|pmu| pmu.0.clone()).unwrap_or_default(),
                attr: Attr::from_bytes(&attr.0)
                    .map_err(|error| Error::new(ErrorKind::Unsupported, error.to_string()))?,
                cpu: argument.cpu.try_into().ok(),
                is_uncore: pmu.is_some_and(|pmu| pmu.1.kind == PMU_TYPE_UNCORE),
            })),
            ERR_NOT_FOUND => Ok(None),
            ERR_NOT_SUPPORTED => Err(no_pmu()),
            _ => {
                let cause = format!("libpfm4 says: {}", self.describe(status));
                let masks = known.iter().filter(|attribute| attribute.is_unit_mask);
                let hint = match &masks.map(|mask| &*mask.name).collect::<Vec<_>>()[..] {
                    [] => "check what follows the event's name".to_owned(),
                    masks => format!("its unit masks are {}", masks.join(", ")),
                };
                Err(Error::new(ErrorKind::InvalidInput, cause).with_hint(hint))
            }
        }
    }

    fn pmu_of(&mut self, index: c_int) -> Option<(String, Pmu)> {
        let mut event = Info::new();
        // SAFETY: the struct is zeroed and large enough, and libpfm checks the number.
        let status = unsafe { (self.event_info)(index, OS_PERF_EVENT_EXT, &raw mut event) };
        self.pmu(Some(event.start.class).filter(|_| status == SUCCESS)?)
    }

    fn pmu(&mut self, number: c_int) -> Option<(String, Pmu)> {
        let mut pmu = Info::new();
        // SAFETY: the struct is zeroed and large enough, and libpfm checks the number. The name is
        // a string that the library keeps.
        unsafe {
            ((self.pmu_info)(number, &raw mut pmu) == SUCCESS)
                .then(|| (text(pmu.start.name), pmu.start))
        }
    }

    /// Its names for the core PMUs of this machine.
    pub(crate) fn core_pmus(&mut self) -> Vec<String> {
        let present = if cfg!(target_endian = "big") {
            c_int::MIN
        } else {
            1
        };
        let pmus = (0..PMU_NUMBERS).filter_map(|number| self.pmu(number));
        pmus.filter(|(_, pmu)| pmu.kind == PMU_TYPE_CORE && pmu.flags & present != 0)
            .map(|(name, _)| name)
            .collect()
    }

    /// The unit masks and modifiers that `event`, a name without any, can have.
    fn attributes(&mut self, event: &str) -> Vec<Attribute> {
        let event = CString::new(event).unwrap_or_default();
        // SAFETY: the string ends in NUL, and has no attributes to overflow libpfm's array.
        let index = unsafe { (self.find_event)(event.as_ptr()) };
        let mut attributes = Vec::new();
        for number in (0..).take_while(|_| index >= 0) {
            let mut info = Info::new();
            // SAFETY: the struct is zeroed and large enough, and libpfm checks the numbers.
            if unsafe { (self.attribute_info)(index, number, OS_PERF_EVENT_EXT, &raw mut info) }
                != SUCCESS
            {
                break;
            }
            // SAFETY: each is null or a string that the library keeps.
            let (name, stands_for) =
                unsafe { (text(info.start.name), text(info.start.equivalent)) };
            attributes.push(Attribute {
                name,
                stands_for,
                is_unit_mask: info.start.class == ATTR_UMASK,
            });
        }
        attributes
    }

    fn describe(&self, status: c_int) -> String {
        // SAFETY: it takes any number, and returns a constant string.
        unsafe { text((self.describe)(status)) }
    }
}

/// # Safety
///
/// `string` is null or ends in NUL.
unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }
        .to_string_lossy()
        .into_owned()
}

pub(crate) fn no_pmu() -> Error {
    Error::new(
        ErrorKind::UnsupportedEvent,
        "libpfm4 knows the event, but this kernel does not have its PMU",
    )
    .with_hint("`perfev list pmu` shows what it has")
}

#[cfg(test)]
mod tests {
    use perfev::events::EventList;

    use super::*;

    fn parse_without_the_library(text: &str) -> perfev::events::ParseEventError {
        EventList::parse_with(text, |_| Libpfm::load("libpfm-absent.so.4").map(|_| None))
            .unwrap_err()
    }

    #[test]
    fn a_missing_library_says_what_to_install() {
        let error = parse_without_the_library("cycles,MEM_LOAD_RETIRED:L3_MISS");
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_eq!(error.word(), "MEM_LOAD_RETIRED:L3_MISS");
        assert!(error.to_string().contains("apt install libpfm4"), "{error}");
    }

    #[test]
    fn a_missing_library_does_not_hide_a_slip() {
        let error = parse_without_the_library("page-fualts:u");
        assert_eq!(error.suggestion(), Some("page-faults"));
    }
}
