//! Runs bindgen over the headers and reduces its output to names, values and layouts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use syn::{Expr, ImplItem, Item, Lit, Type};

use crate::system;

const IOCTL_PREFIX: &str = "PERF_EVENT_IOC_";
/// Names the variables through which clang evaluates the macros that bindgen cannot.
const MACRO_PREFIX: &str = "VALUE_OF_";

/// A name and its value.
pub type Constant = (String, u64);

/// Everything that perfev-sys holds.
pub struct Uapi {
    pub release: String,
    pub sha256: String,
    pub constants: Vec<Constant>,
    pub structs: Vec<Struct>,
    pub words: Vec<Word>,
    pub ioctls: Vec<Ioctl>,
    /// Each architecture's constants, by the kernel's name for the architecture.
    pub registers: Vec<(String, Vec<Constant>)>,
}

pub struct Struct {
    pub name: String,
    pub members: Vec<Member>,
}

pub struct Member {
    pub name: String,
    /// The other members of the union that this one stands for.
    pub aliases: Vec<String>,
    pub integer: String,
    pub array_length: Option<u64>,
}

/// The bitfields that share one integer.
pub struct Word {
    /// The named C type that holds the integer.
    pub owner: String,
    pub bits: u64,
    pub fields: Vec<Bitfield>,
}

pub struct Bitfield {
    pub name: String,
    pub width: u64,
    pub little_shift: u64,
    pub big_shift: u64,
}

pub struct Ioctl {
    pub name: String,
    pub group: u64,
    pub number: u64,
    pub reads: bool,
    pub writes: bool,
    /// The argument's size, or `None` where it is a pointer's.
    pub size: Option<u64>,
}

impl Uapi {
    /// Reads `header` and its neighbours in an unpacked `linux-libc-dev`.
    pub fn read(header: &Path) -> Result<Self> {
        let include = header
            .ancestors()
            .nth(2)
            .context("the header is in no include directory")?;
        let architectures = include.with_file_name("lib/linux/uapi");
        ensure!(
            architectures.is_dir(),
            "{} is missing: the header must be usr/include/linux/perf_event.h in an unpacked \
             linux-libc-dev package of Debian 13 or later, which holds every architecture",
            architectures.display(),
        );
        let headers = [header.to_owned(), header.with_file_name("hw_breakpoint.h")];
        let parse = |target, architecture: &str| {
            Parsed::new(
                &headers,
                target,
                &[include, &architectures.join(architecture)],
            )
        };
        let little = parse("x86_64-linux-gnu", "x86")?;
        let narrow = parse("i686-linux-gnu", "x86")?;
        let big = parse("s390x-linux-gnu", "s390")?;

        let mut constants = little.constants()?;
        constants.retain(|(name, _)| !name.starts_with(IOCTL_PREFIX));
        Ok(Self {
            release: super::release(header)?,
            sha256: system::sha256(&std::fs::read(header)?)?,
            constants,
            structs: little.structs()?,
            words: words(&little, &big)?,
            ioctls: ioctls(&little, &narrow)?,
            registers: registers(&architectures)?,
        })
    }
}

/// The major and minor version only: stable updates do not change the interface.
fn registers(architectures: &Path) -> Result<Vec<(String, Vec<Constant>)>> {
    let mut registers = Vec::new();
    for entry in fs::read_dir(architectures)? {
        let entry = entry?;
        let header = entry.path().join("asm/perf_regs.h");
        if header.exists() {
            let constants = Parsed::new(&[header], "x86_64-linux-gnu", &[])?.constants()?;
            registers.push((entry.file_name().to_string_lossy().into_owned(), constants));
        }
    }
    registers.sort();
    Ok(registers)
}

/// Takes x86's request numbers apart, so that they can be encoded for any architecture.
fn ioctls(wide: &Parsed, narrow: &Parsed) -> Result<Vec<Ioctl>> {
    let requests = wide.constants()?.into_iter().zip(narrow.constants()?);
    let ioctls = requests.filter_map(|((name, request), (_, narrow_request))| {
        Some(Ioctl {
            name: name.strip_prefix(IOCTL_PREFIX)?.to_owned(),
            number: request & 0xff,
            group: (request >> 8) & 0xff,
            size: (request == narrow_request).then_some((request >> 16) & 0x3fff),
            writes: request & (1 << 30) != 0,
            reads: request & (1 << 31) != 0,
        })
    });
    Ok(ioctls.collect())
}

fn words(little: &Parsed, big: &Parsed) -> Result<Vec<Word>> {
    let mut words = Vec::new();
    for ((holder, fields), (_, big_fields)) in little.bitfields().into_iter().zip(big.bitfields()) {
        let bits = fields.iter().map(|&(_, _, width)| width).sum();
        let mut word = Word {
            owner: holder
                .split("__bindgen")
                .next()
                .unwrap_or_default()
                .to_owned(),
            bits,
            fields: Vec::new(),
        };
        for (name, offset, width) in fields {
            let twin = big_fields.iter().find(|field| field.0 == name);
            let (_, big_offset, _) = twin.with_context(|| format!("{name} has one byte order"))?;
            // Big-endian compilers allocate from the top bit down.
            let big_shift = bits - big_offset - width;
            word.fields.push(Bitfield {
                name,
                width,
                little_shift: offset,
                big_shift,
            });
        }
        words.push(word);
    }
    Ok(words)
}

/// A bitfield's name, its offset in allocation order, and its width.
type Allocation = (String, u64, u64);

/// What bindgen made of some headers for one target.
struct Parsed {
    items: Vec<Item>,
}

impl Parsed {
    fn new(headers: &[PathBuf], target: &str, includes: &[&Path]) -> Result<Self> {
        let mut wrapper = String::new();
        let mut builder = bindgen::builder();
        for header in headers {
            let text = fs::read_to_string(header)?;
            wrapper += &format!("#include \"{}\"\n", header.display());
            for name in macro_names(&text) {
                wrapper += &format!("const unsigned long long {MACRO_PREFIX}{name} = {name};\n");
            }
            let file = header.file_name().unwrap_or_default().to_string_lossy();
            builder = builder.allowlist_file(format!(".*/{file}"));
        }
        let builder = builder
            .header_contents("wrapper.h", &wrapper)
            .allowlist_var(format!("{MACRO_PREFIX}.*"))
            .clang_args([&format!("--target={target}"), "-nostdinc"])
            .clang_args(
                includes
                    .iter()
                    .map(|directory| format!("-I{}", directory.display())),
            )
            .detect_include_paths(false)
            .generate_comments(false)
            .layout_tests(false)
            .prepend_enum_name(false)
            .formatter(bindgen::Formatter::None);
        // bindgen panics where libclang is missing.
        let generated =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| builder.generate()));
        let Ok(bindings) = generated else {
            bail!("bindgen needs libclang; on Debian, run\n    sudo apt-get install libclang-dev");
        };
        Ok(Self {
            items: syn::parse_file(&bindings?.to_string())?.items,
        })
    }

    /// Enumerators, then macros, each in the header's order.
    fn constants(&self) -> Result<Vec<Constant>> {
        let mut constants: Vec<Constant> = Vec::new();
        for item in &self.items {
            let Item::Const(constant) = item else {
                continue;
            };
            let name = constant.ident.to_string();
            let name = name.strip_prefix(MACRO_PREFIX).unwrap_or(&name);
            let value = integer(&constant.expr).with_context(|| format!("{name} is no integer"))?;
            constants.retain(|(earlier, _)| earlier != name);
            constants.push((name.to_owned(), value));
        }
        Ok(constants)
    }

    /// The header's own structs and unions, with every union reduced to its first member.
    fn structs(&self) -> Result<Vec<Struct>> {
        let mut structs = Vec::new();
        for item in &self.items {
            let (name, members) = match item {
                Item::Struct(item) if is_public_name(&item.ident) => {
                    let members = item.fields.iter().filter(|field| !is_alignment(field));
                    (
                        &item.ident,
                        members.map(|field| self.member(field)).collect(),
                    )
                }
                Item::Union(item) if is_public_name(&item.ident) => {
                    (&item.ident, self.flatten(item).map(|member| vec![member]))
                }
                _ => continue,
            };
            let members = members.with_context(|| format!("in {name}"))?;
            structs.push(Struct {
                name: name.to_string(),
                members,
            });
        }
        Ok(structs)
    }

    fn flatten(&self, union: &syn::ItemUnion) -> Result<Member> {
        let mut fields = union.fields.named.iter();
        let mut first = self.member(fields.next().context("a union is empty")?)?;
        first.aliases = fields
            .map(field_name)
            .filter(|name| !name.starts_with('_'))
            .collect();
        Ok(first)
    }

    fn member(&self, field: &syn::Field) -> Result<Member> {
        let name = field_name(field);
        let member = |name: &str, integer: String, array_length| Member {
            name: name.to_owned(),
            aliases: Vec::new(),
            integer: integer.trim_start_matches('_').replace('s', "i"),
            array_length,
        };
        if let Type::Array(array) = &field.ty {
            return Ok(member(&name, type_name(&array.elem)?, integer(&array.len)));
        }
        let outer = type_name(&field.ty)?;
        let union = self.items.iter().find_map(|item| match item {
            Item::Union(union) if union.ident == outer => Some(union),
            _ => None,
        });
        match (union, type_argument(&field.ty)) {
            (Some(union), _) => self.flatten(union),
            (None, Some(Type::Array(bytes))) if outer == "__BindgenBitfieldUnit" => {
                let bytes = integer(&bytes.len).context("a bitfield has no size")?;
                Ok(member("flags", format!("u{}", bytes * 8), None))
            }
            (None, Some(element)) if outer == "__IncompleteArrayField" => {
                Ok(member(&name, type_name(element)?, Some(0)))
            }
            (None, None) if outer.starts_with("__u") || outer.starts_with("__s") => {
                Ok(member(&name, outer, None))
            }
            _ => bail!("the generator does not know the type of `{name}`"),
        }
    }

    /// Each type's bitfields. bindgen states their positions only in its accessors.
    fn bitfields(&self) -> Vec<(String, Vec<Allocation>)> {
        let mut holders = Vec::new();
        for item in &self.items {
            let Item::Impl(block) = item else { continue };
            let holder = type_name(&block.self_ty).unwrap_or_default();
            let fields: Vec<_> = block.items.iter().filter_map(getter_position).collect();
            if holder.starts_with("perf_") && !fields.is_empty() {
                holders.push((holder, fields));
            }
        }
        holders
    }
}

fn getter_position(item: &ImplItem) -> Option<Allocation> {
    struct Literals(Vec<u64>);
    impl syn::visit::Visit<'_> for Literals {
        fn visit_lit_int(&mut self, literal: &syn::LitInt) {
            self.0.extend(literal.base10_parse::<u64>());
        }
    }

    let ImplItem::Fn(function) = item else {
        return None;
    };
    if function.sig.receiver().is_none() || function.sig.inputs.len() != 1 {
        return None;
    }
    let mut literals = Literals(Vec::new());
    syn::visit::visit_block(&mut literals, &function.block);
    let [offset, width] = literals.0[..] else {
        return None;
    };
    Some((function.sig.ident.to_string(), offset, width))
}

/// The macros that stand for a value: neither include guards nor functions.
fn macro_names(header: &str) -> impl Iterator<Item = &str> {
    header.lines().filter_map(|line| {
        let name = line.strip_prefix("#define")?.split_whitespace().next()?;
        (!name.starts_with('_') && !name.contains('(')).then_some(name)
    })
}

fn integer(expression: &Expr) -> Option<u64> {
    match expression {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Int(literal),
            ..
        }) => literal.base10_parse().ok(),
        Expr::Unary(negation) => Some(integer(&negation.expr)?.wrapping_neg()),
        _ => None,
    }
}

fn is_public_name(name: &syn::Ident) -> bool {
    let name = name.to_string();
    name.starts_with("perf_") && !name.contains("__bindgen")
}

fn is_alignment(field: &syn::Field) -> bool {
    let name = field_name(field);
    name.starts_with("_bitfield_align") || name.starts_with("_bindgen_align")
}

fn field_name(field: &syn::Field) -> String {
    field
        .ident
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    let Type::Path(path) = ty else { return None };
    path.path.segments.last()
}

fn type_name(ty: &Type) -> Result<String> {
    Ok(last_segment(ty)
        .context("a type has no name")?
        .ident
        .to_string())
}

fn type_argument(ty: &Type) -> Option<&Type> {
    let syn::PathArguments::AngleBracketed(arguments) = &last_segment(ty)?.arguments else {
        return None;
    };
    match arguments.args.first()? {
        syn::GenericArgument::Type(argument) => Some(argument),
        _ => None,
    }
}
