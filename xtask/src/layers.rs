//! `cargo xtask layers`: checks that dependencies point one way and unsafe code stays in its place.

use std::fs;
use std::process::ExitCode;

use anyhow::Result;

use crate::metadata::{Package, Workspace};
use crate::{floors, system};

/// What one published crate may do. Unpublished packages may do anything.
struct Layer {
    name: &'static str,
    /// The only crates that it may always depend on.
    required: &'static [&'static str],
    /// Those that it may depend on behind a feature.
    optional: &'static [&'static str],
    allows_unsafe: bool,
    is_no_std: bool,
}

const fn layer(name: &'static str, required: &'static [&'static str]) -> Layer {
    Layer {
        name,
        required,
        optional: &[],
        allows_unsafe: false,
        is_no_std: false,
    }
}

#[rustfmt::skip]
const LAYERS: &[Layer] = &[
    Layer { is_no_std: true, ..layer("perfev-sys", &[]) },
    Layer { allows_unsafe: true, ..layer("perfev-core", &["perfev-sys", "libc", "memmap2"]) },
    Layer {
        optional: &["bytes", "serde"],
        is_no_std: true,
        ..layer("perfev-record", &["perfev-sys", "bitflags", "zerocopy"])
    },
    Layer {
        optional: &["bytes", "futures-core", "object", "serde", "tokio"],
        ..layer("perfev", &["perfev-core", "perfev-record", "perfev-sys", "bitflags", "libc"])
    },
    Layer {
        optional: &["serde", "zstd"],
        ..layer("perfev-data", &["perfev-record", "thiserror"])
    },
    layer("perfev-binary", &["perfev-record", "libc", "object", "twox-hash"]),
    Layer { optional: &["perfev-data", "tar", "tempfile"], ..layer("perfev-profile", &[
        "perfev-binary", "perfev-record", "addr2line", "cpp_demangle", "flate2", "framehop", "gimli", "hashbrown",
        "lzma-rust2", "object", "prost", "rustc-demangle", "ruzstd", "serde_json",
    ]) },
    Layer { allows_unsafe: true, ..layer("perfev-pfm", &["perfev", "libloading", "thiserror"]) },
    Layer {
        optional: &["perfev-pfm"],
        ..layer("perfev-metrics", &["perfev", "regex-lite", "serde", "serde_json", "strsim"])
    },
    layer("perfev-criterion", &["perfev", "perfev-metrics", "criterion", "thiserror"]),
    layer("perfev-harness", &["perfev", "perfev-metrics", "harness", "serde_json", "thiserror"]),
    layer("perfev-tracing", &["perfev", "tracing-core", "tracing-subscriber"]),
    Layer {
        optional: &["perfev-profile"],
        ..layer("perfev-recorder", &["perfev", "perfev-binary", "perfev-data", "rustix", "thiserror"])
    },
    layer("perfev-compare", &["perfev", "fastrand", "rustix", "serde", "serde_json", "tempfile", "wait4"]),
    layer("perfev-cli", &["perfev", "perfev-compare", "perfev-data", "perfev-metrics", "perfev-profile", "perfev-recorder", ANY_THIRD_PARTY]),
];

/// For the command, which nothing depends on.
const ANY_THIRD_PARTY: &str = "*";

pub fn run() -> Result<ExitCode> {
    let workspace = Workspace::load()?;
    let mut violations = Vec::new();
    for package in workspace.published() {
        let mut roots = Vec::new();
        for target in package
            .targets
            .iter()
            .filter(|target| matches!(&*target.kind, "lib" | "bin"))
        {
            roots.push(fs::read_to_string(&target.source)?);
        }
        violations.extend(check(package, &roots));
    }
    let facade = system::workspace().join("crates/perfev/src");
    violations.extend(floors::violations(&facade)?);
    for violation in &violations {
        eprintln!("error: {violation}");
    }
    if violations.is_empty() {
        println!(
            "{} published crates keep to their layers, and perfev to its floors",
            workspace.published().count()
        );
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("The rules are in {}, and in floors.rs beside it.", file!());
    Ok(ExitCode::FAILURE)
}

/// The rules that a published package breaks, given the text of its crate roots.
fn check(package: &Package, roots: &[String]) -> Vec<String> {
    let name = &package.name;
    let Some(layer) = LAYERS.iter().find(|layer| layer.name == name) else {
        return vec![format!("{name} is published and belongs to no layer")];
    };
    let mut violations = Vec::new();
    for dependency in package
        .dependencies
        .iter()
        .filter(|dependency| !dependency.is_for_tests)
    {
        let other = dependency.name.as_str();
        let is_ours = other.starts_with("perfev") || other == "xtask";
        if layer.required.contains(&other) || !is_ours && layer.required.contains(&ANY_THIRD_PARTY)
        {
            continue;
        }
        if !layer.optional.contains(&other) {
            violations.push(format!("{name} may not depend on {other}"));
        } else if !dependency.is_optional {
            violations.push(format!(
                "{name} may depend on {other} only behind a feature"
            ));
        }
    }
    if package
        .targets
        .iter()
        .any(|target| target.kind == "custom-build")
    {
        violations.push(format!("{name} may not have a build script"));
    }
    for (attribute, is_needed) in [
        ("#![forbid(unsafe_code)]", !layer.allows_unsafe),
        ("#![no_std]", layer.is_no_std),
    ] {
        if is_needed
            && !roots
                .iter()
                .all(|root| root.lines().any(|line| line == attribute))
        {
            violations.push(format!("{name} must declare {attribute}"));
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Dependency;

    const SAFE: &str = "#![no_std]\n#![forbid(unsafe_code)]\n";

    fn violations(name: &str, dependencies: &[&str], root: &str) -> Vec<String> {
        let dependencies = dependencies.iter().map(|spec| Dependency {
            name: spec.split(' ').next_back().unwrap().to_owned(),
            is_optional: spec.starts_with("optional "),
            is_for_tests: spec.starts_with("dev "),
        });
        let package = Package {
            name: name.into(),
            dependencies: dependencies.collect(),
            ..Package::default()
        };
        check(&package, &[root.to_owned()])
    }

    #[test]
    fn downward_optional_and_test_dependencies_pass() {
        let dependencies = ["perfev-sys", "optional bytes", "dev perfev"];
        assert_eq!(violations("perfev-record", &dependencies, SAFE), [""; 0]);
        assert_eq!(violations("perfev-core", &["libc"], ""), [""; 0]);
    }

    #[test]
    fn an_edge_across_layers_fails_even_behind_a_feature() {
        assert_eq!(
            violations("perfev-record", &["optional perfev-core"], SAFE),
            ["perfev-record may not depend on perfev-core"]
        );
        assert_eq!(
            violations("perfev-cli", &["clap", "perfev-sys"], SAFE),
            ["perfev-cli may not depend on perfev-sys"]
        );
    }

    #[test]
    fn a_heavy_dependency_must_be_optional() {
        assert_eq!(
            violations("perfev", &["tokio"], SAFE),
            ["perfev may depend on tokio only behind a feature"]
        );
    }

    #[test]
    fn attributes_in_comments_do_not_count() {
        assert_eq!(
            violations("perfev-sys", &[], "// #![forbid(unsafe_code)]\n"),
            [
                "perfev-sys must declare #![forbid(unsafe_code)]",
                "perfev-sys must declare #![no_std]"
            ]
        );
    }

    #[test]
    fn a_new_published_crate_needs_a_layer() {
        assert_eq!(violations("perfev-new", &[], SAFE).len(), 1);
    }
}
