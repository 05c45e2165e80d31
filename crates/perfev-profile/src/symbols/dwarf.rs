//! Inlined functions, files and lines, from DWARF wherever it has been moved.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, DwoId, Reader, SectionId};
use hashbrown::HashSet;
use perfev_binary::{below, path_from_bytes};

use super::{Function, Name, Source};
use crate::binary::{Binary, Bytes, debug, store};
use crate::module::Module;
use crate::options::Options;
use crate::warning::{Problem, WarningKind};

type Failure = Box<dyn Error>;

pub(super) struct Dwarf {
    context: Context<Bytes>,
    split: SplitFiles,
    functions: hashbrown::HashMap<String, Arc<Function>>,
    files: HashSet<Arc<str>>,
    pub problem: Option<Problem>,
}

/// What DWARF says about an address.
#[derive(Default)]
pub(super) struct Described {
    /// Innermost first.
    pub inlined: Vec<Name>,
    /// The function that they are in.
    pub function: Option<Arc<Function>>,
    pub source: Option<Source>,
}

impl Dwarf {
    /// Adds the further files that it reads to `used`, under their names in an archive.
    pub fn load(
        module: &Module,
        file: &Binary,
        options: &Options,
        used: &mut Vec<(String, Arc<Binary>)>,
    ) -> Result<Self, Problem> {
        let (supplement, problem) = match debug::find_supplement(module, file, options) {
            Ok(supplement) => (supplement, None),
            Err(name) => (None, Some(missing(&name))),
        };
        let context = || {
            let mut sections = gimli::Dwarf::load(|id| section(file, id, Some(id.name())))?;
            if let Some(file) = &supplement {
                sections.load_sup(|id| section(file, id, Some(id.name())))?;
            }
            Ok::<_, Failure>(Context::from_dwarf(sections)?)
        };
        let context = context().map_err(|error| problem.clone().unwrap_or(unreadable(&*error)))?;
        used.extend(supplement.map(|file| ("supplement".to_owned(), file)));
        Ok(Self {
            context,
            split: SplitFiles::default(),
            functions: hashbrown::HashMap::new(),
            files: HashSet::new(),
            problem,
        })
    }

    pub fn find(
        &mut self,
        (module, address): (&Module, u64),
        options: &Options,
        used: &mut Vec<(String, Arc<Binary>)>,
    ) -> Described {
        self.frames((module, address), options, used)
            .unwrap_or_else(|error| {
                self.problem.get_or_insert_with(|| unreadable(&error));
                Described::default()
            })
    }

    fn frames(
        &mut self,
        (module, address): (&Module, u64),
        options: &Options,
        used: &mut Vec<(String, Arc<Binary>)>,
    ) -> gimli::Result<Described> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames?,
                LookupResult::Load { load, continuation } => {
                    let unit = self.split.load(&load, module, options, used);
                    let unit = unit.map_err(|problem| self.problem.get_or_insert(problem));
                    lookup = continuation.resume(unit.ok().map(Arc::new));
                }
            }
        };
        let mut described = Described::default();
        while let Some(frame) = frames.next()? {
            if let Some(function) = described.function.take() {
                let source = described.source.take();
                described.inlined.push(Name { function, source });
            }
            if let Some(function) = &frame.function {
                let symbol = function.raw_name()?;
                let known = self.functions.entry_ref(&*symbol);
                let known = known.or_insert_with(|| Function::of_symbol(&symbol, None, None));
                described.function = Some(Arc::clone(known)).filter(|_| !symbol.is_empty());
            }
            described.source = frame.location.and_then(|location| {
                let file = self
                    .files
                    .get_or_insert_with(location.file?, |file| file.into());
                Some((Arc::clone(file), location.line))
            });
        }
        Ok(described)
    }
}

/// The `.dwo` files of `-gsplit-dwarf`, and the `.dwp` that packs them.
#[derive(Default)]
struct SplitFiles {
    /// `None` until they have been looked for. A stale one merely lacks the unit.
    packages: Option<Vec<(Arc<Binary>, DwarfPackage<Bytes>)>>,
}

impl SplitFiles {
    fn load(
        &mut self,
        unit: &SplitDwarfLoad<Bytes>,
        module: &Module,
        options: &Options,
        used: &mut Vec<(String, Arc<Binary>)>,
    ) -> Result<gimli::Dwarf<Bytes>, Problem> {
        let binary = path_from_bytes(&module.raw_path);
        let candidates = |archived: &str, paths: Vec<PathBuf>| {
            let roots = debug::roots(module, options);
            let below_roots =
                roots.flat_map(|root| Vec::from_iter(paths.iter().map(|path| below(&root, path))));
            Vec::from_iter(
                store::archived(module, archived, options)
                    .into_iter()
                    .chain(below_roots),
            )
        };
        let packages = self.packages.get_or_insert_with(|| {
            let path = path_from_bytes(&[&*module.raw_path, b".dwp"].concat());
            let files = candidates("dwp", vec![path]).into_iter();
            files
                .filter_map(|path| package(Binary::open(&path).ok()?))
                .collect()
        });
        for (file, package) in packages {
            if let Ok(Some(found)) = package.find_cu(unit.dwo_id, &unit.parent) {
                if used.iter().all(|(name, _)| name != "dwp") {
                    used.push(("dwp".to_owned(), Arc::clone(file)));
                }
                return Ok(found);
            }
        }

        let path = |text: &Option<Bytes>| Some(path_from_bytes(&text.as_ref()?.to_slice().ok()?));
        let name = path(&unit.path).unwrap_or_default();
        let built = path(&unit.comp_dir).unwrap_or_default().join(&name);
        let beside = binary.with_file_name(name.file_name().unwrap_or_default());
        let archived = format!("{:016x}.dwo", unit.dwo_id.0);
        let mut files = candidates(&archived, vec![built.clone(), beside]).into_iter();
        let found = files.find_map(|path| {
            let file = Binary::open_in_memory(&path).ok()?;
            let mut dwarf = gimli::Dwarf::load(|id| section(&file, id, id.dwo_name())).ok()?;
            dwarf.make_dwo(&unit.parent);
            (dwo_id(&dwarf)? == unit.dwo_id).then_some((file, dwarf))
        });
        let (file, dwarf) = found.ok_or_else(|| missing(&built))?;
        used.push((archived, Arc::new(file)));
        Ok(dwarf)
    }
}

fn package(file: Binary) -> Option<(Arc<Binary>, DwarfPackage<Bytes>)> {
    let load = |id: SectionId| section(&file, id, id.dwo_name());
    let package = DwarfPackage::load(load, file.bytes(None).ok()?).ok()?;
    Some((Arc::new(file), package))
}

fn dwo_id(dwarf: &gimli::Dwarf<Bytes>) -> Option<DwoId> {
    dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id
}

/// Sections about variables and macros are left out, so that they are not unpacked.
fn section(file: &Binary, id: SectionId, name: Option<&str>) -> Result<Bytes, Failure> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    // A package needs them all, since its index must lie within its sections.
    let is_unused = name == Some(id.name())
        && matches!(
            id,
            DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes
        );
    let section = name
        .filter(|_| !is_unused)
        .and_then(|name| file.section(name));
    Ok(file.bytes(section)?)
}

fn missing(path: &std::path::Path) -> Problem {
    WarningKind::Missing.because(format!(
        "inlined functions are not shown, because part of its DWARF is in {}, which is missing, unreadable or of another build",
        path.display()
    ))
}

fn unreadable(error: &dyn Error) -> Problem {
    WarningKind::Unreadable.because(format!(
        "inlined functions and lines are not shown, because its DWARF cannot be read: {error}"
    ))
}
