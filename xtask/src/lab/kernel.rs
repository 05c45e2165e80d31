//! Debian's kernels, as QEMU boots them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::guest::{Architecture, Guest};
use crate::debian::Archive;
use crate::system;

pub fn obtain(guest: &Guest) -> Result<PathBuf> {
    let architecture = guest.architecture.debian_name();
    let name = format!("linux-{}-{architecture}", guest.suite);
    let image = system::cached(&name, |directory| download(guest, directory))?.join("vmlinuz");
    if guest.architecture != Architecture::X86_64 {
        return Ok(image);
    }
    let unpacked = system::cached(&format!("{name}-elf"), |directory| {
        decompress(&fs::read(&image)?, &directory.join("vmlinux"))
    })?;
    Ok(unpacked.join("vmlinux"))
}

fn download(guest: &Guest, directory: &Path) -> Result<()> {
    let architecture = guest.architecture.debian_name();
    let archive = Archive::open(directory, guest.suite, architecture)?;
    let metapackage = format!("linux-image-cloud-{architecture}");
    let package = archive
        .dependency(&metapackage, "linux-image-")?
        .with_context(|| format!("{metapackage} names no kernel"))?;
    // Newer releases keep the image in a package of its own.
    let package = archive
        .dependency(&package, "linux-binary-")?
        .unwrap_or(package);
    let unpacked = directory.join("package");
    archive.unpack(&package, &unpacked)?;
    let files = system::files_under(&unpacked)?;
    let is_image = |path: &&PathBuf| path.to_string_lossy().contains("/vmlinuz");
    let image = files.iter().find(is_image);
    let image = image.with_context(|| format!("{package} holds no kernel"))?;
    fs::copy(image, directory.join("vmlinuz"))?;
    Ok(fs::remove_dir_all(unpacked)?)
}

/// Takes the ELF file out of a bzImage, which an emulated CPU would need seconds for at each boot.
fn decompress(image: &[u8], destination: &Path) -> Result<()> {
    let payload = payload(image).context("the kernel is no bzImage")?;
    let (program, package) = match payload {
        [0x28, 0xb5, ..] => ("zstd", "zstd"),
        [0x02, 0x21, ..] => ("lz4", "lz4"),
        [0xfd, b'7', ..] => ("xz", "xz-utils"),
        _ => bail!("the kernel's compression is unknown"),
    };
    system::require(&[(program, package)])?;
    fs::write(
        destination,
        system::filter(Command::new(program).arg("-dc"), payload)?,
    )?;
    Ok(())
}

/// The offsets are those of Linux's x86 boot protocol.
fn payload(image: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let setup_sectors = usize::from(*image.get(0x1f1)?) + 1;
    let start = setup_sectors * 512 + word(0x248)?;
    // The last four bytes give the decompressed size.
    image.get(start..start + word(0x24c)?.checked_sub(4)?)
}
